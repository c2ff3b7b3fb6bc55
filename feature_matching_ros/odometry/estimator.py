"""One estimator for the camera, the IMU and the wheels. docs/odometry.md has its equations."""

import contextlib
import dataclasses
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.imu import ImuCalibration
from feature_matching_ros.odometry import (
    calibration_states,
    drift,
    error_state,
    factors,
    mono_scale,
)
from feature_matching_ros.odometry.estimate import Estimate, Status
from feature_matching_ros.odometry.inertial import motion_model
from feature_matching_ros.odometry.prediction import Interval, Predicted, Predictor
from feature_matching_ros.odometry.settings import EstimatorSettings
from feature_matching_ros.odometry.state import POSTERIOR, PRIOR, State
from feature_matching_ros.odometry.trajectory import Trajectory, up_direction
from feature_matching_ros.odometry.visual import landmarks, pose_solver
from feature_matching_ros.odometry.visual.consensus import MIN_INLIERS, Consensus, have_depth
from feature_matching_ros.odometry.visual.frame import (
    Correspondences,
    Frame,
    correspond,
    read_frame,
)
from feature_matching_ros.odometry.visual.ground_scale import measure_scale
from feature_matching_ros.odometry.visual.moving_objects import Expectation, Scene, find_world
from feature_matching_ros.odometry.visual.reprojection import DEPTH_WEIGHT
from feature_matching_ros.odometry.visual.window import MAX_LANDMARKS, Window
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.tracking.keypoints import MAX_KEYPOINTS
from feature_matching_ros.tracking.tracker import BRIDGE_S, MATCH, TOO_FEW_KEYPOINTS

_KEYFRAME_PARALLAX = 0.02  # radians
_KEYFRAME_SHARE = 0.5  # of the landmarks, which must have been seen in the last keyframe
_KEYFRAME_S = 1.0
_REST_S = 0.3
_LONGEST_STEP_S = 10.0
_USELESS_SPEED_SIGMA = 5.0  # m/s: dead reckoning ends here
_WHEEL_MOUNT_SIGMAS = 0.02, 0.3  # radians, where the camera's mount is known and where it is not
_NO_SOURCE = "one camera has no scale: give camera_height, wheel odometry or an IMU"
_NO_SCALE_YET = "neither the ground, the wheels nor the IMU have given a scale yet"


class _Reference(NamedTuple):
    """The frame that the next one is matched with: usually the newest."""

    frame: Frame
    slot: int


class PoseEstimator:
    """A fixed-lag smoother: a Kalman filter's prior, and sliding-window bundle adjustment."""

    def __init__(self, settings: EstimatorSettings | None = None) -> None:
        self.settings = settings or EstimatorSettings()
        self._predictor = Predictor()
        self.base_from_camera = None
        self.reset()

    @property
    def base_from_camera(self) -> np.ndarray:
        """The optical frame on the vehicle, 4x4. None means level and facing forward."""
        return self._predictor.base_from_camera

    @base_from_camera.setter
    def base_from_camera(self, pose: ArrayLike | None) -> None:
        mount = poses.BODY_FROM_OPTICAL if pose is None else np.asarray(pose, float)
        if mount.shape != (4, 4) or not np.isfinite(mount).all():
            raise InputError("base_from_camera must be a 4x4 pose of finite numbers")
        self._predictor.base_from_camera, self._mount_sigma = (
            mount,
            _WHEEL_MOUNT_SIGMAS[pose is None],
        )

    @property
    def imu(self) -> ImuCalibration | None:
        """Relative to the rectified camera. Without it, IMU samples are not used."""
        return self._predictor.imu.calibration

    @imu.setter
    def imu(self, calibration: ImuCalibration | None) -> None:
        self._predictor.imu.calibration = calibration

    @property
    def imu_time_offset_s(self) -> float:
        """A frame needs the IMU's samples up to its stamp plus this."""
        return self._predictor.imu.time_offset_s(self._state)

    def reset(self) -> None:
        """Forgets everything but the settings, the mount and the IMU's calibration."""
        self._predictor.reset()
        slots = self.settings.window + 2  # the keyframes, the frame before, and the present one
        self._state, self._window, self._trajectory = State(slots), Window(slots), Trajectory()
        self._reference: _Reference | None = None
        self._keyframes: list[int] = []
        self._observability = calibration_states.Observability()
        self._stamp, self._period_s, self._seen_seconds = math.nan, 0.1, 0.0
        self._status, self._wants_keyframe, self._is_arbitrary = Status.LOST, False, False
        self._disputed_m, self._has_had_scale = 0.0, False

    def add_imu(
        self, stamp: ArrayLike, angular_velocity: ArrayLike, linear_acceleration: ArrayLike | None
    ) -> None:
        """One sample or n of them: seconds, (3,) rad/s and (3,) m/s², in the IMU's frame.

        The acceleration includes gravity; None is a gyro alone. Bad samples raise InputError.
        """
        self._predictor.imu.add(stamp, angular_velocity, linear_acceleration)

    def add_wheels(
        self, stamp: ArrayLike, velocity_mps: ArrayLike, yaw_rate: ArrayLike | None = None
    ) -> None:
        """One sample or n of them: seconds, (forward, left) m/s and rad/s, in the base frame."""
        self._predictor.wheels.add(stamp, velocity_mps, yaw_rate)

    def update(self, matches: np.ndarray, stamp: float, speed_mps: float | None = None) -> Estimate:
        """Takes a frame's `MATCH` rows. `speed_mps` is a wheel sample at its stamp."""
        frame, interval = self._read(matches), self._interval(stamp)
        if speed_mps is not None:
            with contextlib.suppress(InputError):  # the frame is worth more than the sample
                self.add_wheels(stamp, (speed_mps, 0.0))
        if self._reference is None:
            estimate = self._start(frame, matches)
        else:
            estimate = self._follow(frame, self._reference, interval)
        self._status = estimate.status
        imu = self._predictor.imu
        return dataclasses.replace(
            estimate,
            up=up_direction(self._state) if imu.has_gravity else None,
            warnings=self._warnings(),
        )

    def propagate(self, since_stamp: float) -> list[tuple[float, Estimate]]:
        """The estimate at each IMU sample after both `since_stamp` and the last frame."""
        predictor, offset_s = self._predictor, self.imu_time_offset_s
        if not predictor.imu.has_gravity or self._status not in (
            Status.TRACKING,
            Status.DEAD_RECKONING,
        ):
            return []
        state, now, estimates = self._state, self._stamp, []
        for stamp in predictor.imu.stamps_after(max(since_stamp, now + offset_s) + 1e-6):
            seconds = stamp - offset_s - now
            state, _ = predictor.advance(state, Interval(now, seconds), with_imu=True)
            step_seconds, now = min(seconds, stamp - since_stamp), stamp - offset_s
            estimates.append(
                (stamp, self._trajectory.propagated(state, step_seconds, self._status))
            )
        return estimates

    def calibration_states(self) -> dict[str, float]:
        """How far each estimated calibration is from the given one, named with its unit."""
        states = calibration_states.as_diagnostics(self._state)
        return states | self._predictor.imu.as_diagnostics(self._state)

    def _start(self, frame: Frame, matches: np.ndarray) -> Estimate:
        no_inliers, state = np.zeros(len(matches), bool), self._state
        if len(matches) < MIN_INLIERS:
            return self._trajectory.lost(_blank_view(frame), no_inliers)
        state.reset(0, np.sqrt(calibration_states.PRIOR_VARIANCES))
        state.reset(error_state.WHEEL_ROTATION, np.full(3, self._mount_sigma))
        motion_model.forget_velocity(state)
        self._supervise_imu(self._stamp)
        state.add_clone(0.0)
        state.move_origin()
        state.reset(error_state.ANCHOR, np.zeros(6))
        self._keyframes, self._reference = [0], _Reference(frame, 0)
        self._window.correct(state, frame, 0)
        if np.isnan(matches["inverse_depth_sigma"]).all() and not self._has_source_of_scale():
            return self._trajectory.publish(state, None, Status.NO_SCALE, _NO_SOURCE, no_inliers)
        return self._trajectory.publish(state, None, Status.TRACKING, "", no_inliers)

    def _follow(self, frame: Frame, reference: _Reference, interval: Interval) -> Estimate:
        predictor, window = self._predictor, self._window
        self._supervise_imu(interval.start)
        if self._is_arbitrary and self._is_measured_in_metres(frame, interval):
            reference = self._restart_window(reference)
        rate = self._state.twists[self._state.slots[-1], 3:]
        is_levelled = predictor.imu.has_gravity or self.settings.planar
        self._state.considered = self._observability.considered(rate, interval.seconds, is_levelled)
        inertial = predictor.inertial(self._state, interval, reference.slot)
        predicted = fused = predictor.with_wheels(inertial, interval, reference.slot)
        previous, slot = fused.state.slots[-2:]
        window.correct(fused.state, frame, slot)
        tracks = correspond(reference.frame, frame)
        scene = self._find_world(frame, tracks, self._expectation(fused, inertial, reference))
        frame.scores[tracks.rows] = reference.frame.scores[tracks.old_rows] = scene.scores

        if scene.world is None:
            predicted = self._dead_reckoned(fused, inertial, scene, interval, reference)
        elif not scene.is_predicted:
            predicted = predictor.agreeing_with(
                scene.world, self._state, inertial, interval, reference.slot
            )
        self._state = state = predicted.state
        if scene.world:
            self._move_to(scene.world, reference, interval)
            self._record(fused, predicted, interval)
        is_keyframe = self._choose_keyframe(frame, reference, tracks, scene)
        gauge = self._observe(frame, reference, tracks, scene, predicted, is_keyframe)
        window.optimize(state, gauge)
        calibration_states.reopen_contradicted(state)
        self._drift = self._add_drift(previous, interval) if scene.world else 0.0

        estimate = self._publish(frame, reference, tracks, scene, predicted)
        self._reference = self._next_reference(frame, reference, tracks, scene)
        if previous not in self._keyframes:
            window.drop(state, previous, self._reference.slot)
        return estimate

    def _add_drift(self, previous: int, interval: Interval) -> np.ndarray:
        state, slot = self._state, self._state.slots[-1]
        variance, inverse_depth = landmarks.typical_landmark(self._window.problem(state), slot)
        added = drift.step_drift(
            state.twists, (previous, slot), interval.seconds, variance, inverse_depth
        )
        drift.add_drift(state.covariances, state.values, state.camera_poses[slot], added[1])
        return added[0]

    def _read(self, matches: np.ndarray) -> Frame:
        if matches.dtype != MATCH or len(matches) > MAX_KEYPOINTS:
            raise InputError(f"matches must be at most {MAX_KEYPOINTS} rows of MATCH")
        if len(matches):
            baseline_m = float(matches["baseline"][0])
            self._window.baseline_m = (
                baseline_m if 1e-3 < baseline_m < 10 else self._window.baseline_m
            )
        self._trajectory.floor_mount = self.base_from_camera if self.settings.planar else None
        return read_frame(np.require(matches, requirements=["C", "A", "W"]))

    def _interval(self, stamp: float) -> Interval:
        start, self._stamp = self._stamp, float(stamp)
        if 0 < (seconds := self._stamp - start) <= _LONGEST_STEP_S:
            self._period_s = seconds
            return Interval(start, seconds)
        if seconds < -1:  # the samples' clock has jumped back too
            self._predictor.imu.clear_samples()
            self._predictor.wheels.buffer.clear()
        return Interval(math.nan, self._period_s)

    def _supervise_imu(self, stamp: float) -> None:
        imu = self._predictor.imu
        if imu.calibration:
            self._predictor.noise = self.settings.imu_noise(imu.calibration.noise)
        if math.isfinite(stamp):
            imu.supervise(self._state, stamp, self.settings.use_imu)

    def _expectation(
        self, fused: Predicted, inertial: Predicted, reference: _Reference
    ) -> Expectation:
        seconds, predictor = fused.state.seconds, self._predictor
        now = seconds[fused.state.slots[-1]]
        return Expectation(
            fused.step,
            inertial.step,
            now - seconds[reference.slot],
            has_trusted_imu=fused.has_gyro and predictor.imu.is_trusted,
            has_new_imu=fused.has_gyro and not predictor.imu.is_trusted,
            has_wheels=fused.wheels is not None,
            has_trusted_wheels=fused.wheels is not None and predictor.has_trusted_wheels,
            unseen_s=now - self._seen_seconds,
        )

    def _find_world(self, frame: Frame, tracks: Correspondences, expected: Expectation) -> Scene:
        if len(frame.scores) < MIN_INLIERS:
            return Scene(None, False, False, tracks.scores, _blank_view(frame), None)
        return find_world(tracks, expected)

    def _dead_reckoned(
        self,
        fused: Predicted,
        inertial: Predicted,
        scene: Scene,
        interval: Interval,
        reference: _Reference,
    ) -> Predicted:
        if fused.wheels is None:
            return fused
        if not fused.has_gyro:
            fused = self._predictor.with_wheels(inertial, interval, reference.slot, with_tilt=True)
        if scene.rejected and not self._predictor.has_trusted_wheels:
            # Nothing has confirmed the wheels, so the camera may be right after all.
            before = self._disputed_m
            self._disputed_m += math.dist(scene.rejected.step[:3, 3], fused.step.step[:3, 3])
            fused.state.variances[:, :3] += (self._disputed_m**2 - before**2) / 4
        return fused

    def _move_to(self, world: Consensus, reference: _Reference, interval: Interval) -> None:
        """Starts the bundle adjustment from the consensus."""
        state = self._state
        state.update(POSTERIOR, *factors.consensus_factor(state, reference.slot, world))
        state.retract(state.means[POSTERIOR].copy())
        state.measure_twist()
        self._seen_seconds = state.seconds[state.slots[-1]]

    def _record(self, offered: Predicted, used: Predicted, interval: Interval) -> None:
        """Notes which sensors have agreed with the camera."""
        self._predictor.record_wheels(offered, used.wheels is not None, interval.seconds)
        if self.imu and self._status is not Status.LOST and math.isfinite(interval.start):
            rotation = self._state.twists[self._state.slots[-1], 3:] * interval.seconds
            agreed = used.has_gyro if offered.has_gyro else None
            self._predictor.imu.record(interval.start, self._stamp, rotation, agreed)

    def _choose_keyframe(
        self, frame: Frame, reference: _Reference, tracks: Correspondences, scene: Scene
    ) -> bool:
        """The frame before becomes a keyframe if it has parallax, or if the view has changed."""
        state, window = self._state, self._window
        if reference.slot in self._keyframes:
            return False
        has_knock, was_seen = False, self._status in (Status.TRACKING, Status.NO_SCALE)
        waited_s = state.seconds[reference.slot] - state.seconds[self._keyframes[-1]]
        if not (
            scene.world
            or was_seen
            or waited_s > _KEYFRAME_S
            or len(frame.scores) < TOO_FEW_KEYPOINTS <= len(reference.frame.scores)
        ):
            return False
        if scene.world:
            rows = tracks.old_rows[scene.world.inliers]
            shared = window.count_observed(reference.frame.landmarks[rows], self._keyframes[-1])
            offset = landmarks.depth_offset(frame, tracks, scene.world.inliers, scene.world.depths)
            has_knock = offset != 0
            is_connected = shared >= _KEYFRAME_SHARE * min(len(rows), MAX_LANDMARKS)
            if is_connected and not (self._wants_keyframe or has_knock or _lacks_depths(reference)):
                return False
        self._keyframes.append(reference.slot)
        if len(self._keyframes) > min(self.settings.window, len(state.seconds) - 2):
            window.marginalize_oldest(state, reference.slot)
            del self._keyframes[0]
        if has_knock:
            window.forget_depths(state, reference.frame, reference.slot)
            calibration_states.reopen_stereo_yaw(state, offset * (window.baseline_m or 1.0))
        return True

    def _observe(
        self,
        frame: Frame,
        reference: _Reference,
        tracks: Correspondences,
        scene: Scene,
        predicted: Predicted,
        is_keyframe: bool,
    ) -> factors.Factor | None:
        """Adds the frame's measurements. Returns the factor that holds a scale that none gives."""
        state, window, world = self._state, self._window, scene.world
        slot, keyframe, gauge = state.slots[-1], self._keyframes[-1], None
        if self.settings.planar:
            state.update(PRIOR, *factors.planar_factor(state, self.base_from_camera))
        if world is None:
            self._wants_keyframe = True
            return None
        if not _has_depths(frame):
            gauge = self._measure_scale(reference, tracks, scene, world, predicted, is_keyframe)
        problem = window.problem(state)
        landmarks.observe(
            problem, *reference, frame, slot, tracks, world.inliers, world.depths, MAX_LANDMARKS
        )
        parallax, angle, inverse_depth = landmarks.compare_views(problem, keyframe, slot)
        waited_s = state.seconds[slot] - state.seconds[keyframe]
        is_rolling = predicted.wheels is not None and predicted.wheels.distance_m > 0
        is_resting = scene.is_still and parallax + angle < factors.REST_ANGLE and not is_rolling
        if is_resting and waited_s >= _REST_S:
            state.update(PRIOR, *factors.zero_motion_factor(state, keyframe, inverse_depth))
        self._wants_keyframe = parallax > _KEYFRAME_PARALLAX or (
            waited_s > _KEYFRAME_S and not is_resting
        )
        return gauge

    def _measure_scale(
        self,
        reference: _Reference,
        tracks: Correspondences,
        scene: Scene,
        world: Consensus,
        predicted: Predicted,
        is_keyframe: bool,
    ) -> factors.Factor | None:
        state = self._state
        if is_keyframe and not predicted.has_accelerometer:
            mono_scale.add_drift(state, self._is_arbitrary)
        if predicted.wheels or scene.is_still:
            return None
        is_known = self._status is not Status.NO_SCALE and mono_scale.is_known(
            state, reference.slot
        )
        is_known &= self._has_had_scale
        if self.settings.camera_height and (is_keyframe or not is_known):
            points = np.column_stack([tracks.now[:, :2], world.depths])[world.inliers]
            travel = world.step[:3, 3] @ world.step[:3, :3]
            if ground := measure_scale(
                points, travel, self.settings.camera_height, self.base_from_camera
            ):
                if not is_known:
                    self._rescale(ground.factor, world)
                    ground = ground._replace(factor=1.0)
                mono_scale.apply_ground(state, reference.slot, ground)
                self._has_had_scale = True
                return None
        if is_known or not have_depth_count(world):
            return None
        self._is_arbitrary = not predicted.has_accelerometer
        return mono_scale.gauge_factor(state, reference.slot)

    def _rescale(self, factor: float, world: Consensus) -> None:
        state = self._state
        mono_scale.rescale(state, factor, forget=self._is_arbitrary)
        self._window.landmarks[:, pose_solver.INVERSE_DEPTH] /= factor
        world.depths[:] /= factor, factor**2
        if self._is_arbitrary:
            self._trajectory.resume_in_metres(state, math.hypot(*state.twists[state.slots[-1], :3]))
            self._is_arbitrary = False

    def _restart_window(self, reference: _Reference) -> _Reference:
        """Keeps only the newest pose, when a source of metres meets a window in another unit."""
        state, newest = self._state, self._state.slots[-1]
        self._window.hosts[:] = -1
        for slot in state.slots[:-1]:
            state.drop_clone(slot)
        motion_model.forget_velocity(state)
        self._trajectory.resume_in_metres(state, motion_model.INITIAL_SPEED_SIGMA)
        frame = reference.frame if reference.slot == newest else read_frame(np.empty(0, MATCH))
        self._window.correct(state, frame, newest)
        self._keyframes, self._is_arbitrary = [newest], False
        return _Reference(frame, newest)

    def _is_measured_in_metres(self, frame: Frame, interval: Interval) -> bool:
        wheels = self._predictor.wheels.motion(interval.start, self._stamp)
        return _has_depths(frame) or wheels is not None or self._predictor.imu.has_gravity

    def _has_source_of_scale(self) -> bool:
        predictor = self._predictor
        has_wheels = len(predictor.wheels.buffer.rows) > 0
        return bool(self.settings.camera_height or has_wheels or predictor.imu.has_gravity)

    def _publish(
        self,
        frame: Frame,
        reference: _Reference,
        tracks: Correspondences,
        scene: Scene,
        predicted: Predicted,
    ) -> Estimate:
        state, inliers = self._state, np.zeros(len(frame.scores), bool)
        step_from = reference.slot if self._status is Status.LOST else state.slots[-2]
        if scene.world is None:
            speed_variance = state.variances[POSTERIOR, error_state.VELOCITY :][:3].sum()
            is_inertial = predicted.has_accelerometer and speed_variance < _USELESS_SPEED_SIGMA**2
            if not (predicted.wheels or is_inertial):
                return self._trajectory.lost(scene.cause, inliers)
            return self._trajectory.publish(
                state, state.slots[-2], Status.DEAD_RECKONING, scene.cause, inliers
            )
        inliers[tracks.rows] = scene.world.inliers
        status, cause = Status.TRACKING, ""
        if _has_depths(frame) or predicted.wheels:
            self._has_had_scale = True
        elif not (self._has_had_scale or self._has_source_of_scale()):
            status, cause = Status.NO_SCALE, _NO_SOURCE
        elif self._is_arbitrary or not (
            scene.is_still or mono_scale.is_known(state, reference.slot)
        ):
            status, cause = Status.NO_SCALE, _NO_SCALE_YET
        elif not scene.is_still:
            self._has_had_scale = True
        estimate = self._trajectory.publish(state, step_from, status, cause, inliers)
        estimate.step_covariance[:] += self._drift
        return estimate

    def _next_reference(
        self, frame: Frame, reference: _Reference, tracks: Correspondences, scene: Scene
    ) -> _Reference:
        """The old one stays through a few blank frames, and while one camera gathers parallax."""
        state, slot = self._state, self._state.slots[-1]
        if scene.world is None:
            is_recent = state.seconds[slot] - state.seconds[reference.slot] < BRIDGE_S
            if (
                len(frame.scores) < TOO_FEW_KEYPOINTS
                and is_recent
                and reference.slot in self._keyframes
            ):
                return reference
        state.measure_twist()
        self._window.correct(state, frame, slot)
        if scene.world:
            problem, world = self._window.problem(state), scene.world
            landmarks.refine_points(problem, frame, tracks.rows, world.inliers, world.depths)
            is_shared = np.count_nonzero(world.inliers) > _KEYFRAME_SHARE * len(frame.scores) / 2
            if is_shared and _lacks_depths(reference) and _lacks_depths(_Reference(frame, slot)):
                return reference
        return _Reference(frame, slot)

    def _warnings(self) -> tuple[str, ...]:
        texts, predictor = calibration_states.warnings(self._state), self._predictor
        if predictor.imu.fault:
            texts.append(f"the IMU is not used, since {predictor.imu.fault}")
        if predictor.wheel_fault:
            texts.append(f"the wheels are not used, since {predictor.wheel_fault}")
        return tuple(texts)


def have_depth_count(world: Consensus) -> bool:
    inverse_depth, variance = world.depths[world.inliers].T
    return bool(np.count_nonzero(inverse_depth**2 > 9 * variance) >= MIN_INLIERS)


def _has_depths(frame: Frame) -> bool:
    return bool(np.count_nonzero(frame.observations[:, DEPTH_WEIGHT]) >= MIN_INLIERS)


def _lacks_depths(reference: _Reference) -> bool:
    return bool(np.count_nonzero(have_depth(reference.frame.points)) < 2 * MIN_INLIERS)


def _blank_view(frame: Frame) -> str:
    return f"only {len(frame.scores)} keypoints: a blank view"


def warm_up(with_mono: bool = True) -> None:
    """Compiles or loads the kernels, by passing a few points with their depths and without."""
    x, y, inverse_depth = np.random.default_rng(0).uniform(0.1, 0.5, (3, 100))
    for depth_sigma in (1e-3, math.nan) if with_mono else (1e-3,):
        estimator, matches = PoseEstimator(EstimatorSettings(window=2)), np.zeros(len(x), MATCH)
        matches["track_id"], matches["y"], matches["sigma"] = range(len(x)), y, 1e-4
        matches["inverse_depth"], matches["inverse_depth_sigma"] = inverse_depth, depth_sigma
        for stamp in range(6):
            matches["x"] = x + 0.1 * stamp * inverse_depth
            matches["x"][::2] += 0.1 * y[::-2] * (stamp == 4)  # outliers, which call for RANSAC
            estimator.update(matches, stamp)
        estimator.add_wheels(0.0, (0.0, 0.0))
