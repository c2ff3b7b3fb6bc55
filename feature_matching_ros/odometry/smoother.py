"""A fixed-lag smoother: a Kalman filter's prior, and bundle adjustment over a sliding window."""

import math

import numpy as np

from feature_matching_ros.odometry import calibration_states, drift, error_state, factors
from feature_matching_ros.odometry.estimate import Estimate, Status
from feature_matching_ros.odometry.inertial import motion_model
from feature_matching_ros.odometry.keyframes import Keyframes, Reference, TrackedFrame
from feature_matching_ros.odometry.mono_scale import RECOVERABLE_SIGMA, SETTLED_SIGMA, MonoScale
from feature_matching_ros.odometry.prediction import Interval, Predicted, Predictor
from feature_matching_ros.odometry.settings import EstimatorSettings
from feature_matching_ros.odometry.state import POSTERIOR, PRIOR, State
from feature_matching_ros.odometry.trajectory import Trajectory
from feature_matching_ros.odometry.visual import landmarks
from feature_matching_ros.odometry.visual.consensus import Consensus
from feature_matching_ros.odometry.visual.frame import Frame, correspond, count_depths
from feature_matching_ros.odometry.visual.frozen import FROZEN, RepeatDetector
from feature_matching_ros.odometry.visual.moving_objects import blank_view, find_world, no_world
from feature_matching_ros.odometry.visual.sampling import MIN_INLIERS
from feature_matching_ros.odometry.visual.window import MAX_LANDMARKS, Window

_REST_S = 0.3
_USELESS_SPEED_SIGMA = 5.0  # m/s: dead reckoning ends here
_MOUNT_SIGMA, _UNKNOWN_MOUNT_SIGMA = 0.02, 0.3  # radians, between the wheels and the camera
_NO_SOURCE = "one camera has no scale: give camera_height, wheel odometry or an IMU"
_NO_SCALE_YET = "neither the ground, the wheels nor the IMU have given a scale yet"


class Smoother:
    def __init__(self, settings: EstimatorSettings, predictor: Predictor) -> None:
        slots = settings.window + 2  # the keyframes, the frame before, and the present one
        self.settings, self._predictor = settings, predictor
        self.state, self.window, self.trajectory = State(slots), Window(slots), Trajectory()
        self.keyframes: Keyframes | None = None  # until a frame has enough keypoints
        self.status = Status.LOST  # of the last frame
        self._scale = MonoScale(self.window, self.trajectory, predictor.imu)
        self._observability = calibration_states.Observability()
        self._heavy_tails, self._repeats = calibration_states.HeavyTails(), RepeatDetector()
        self._seen_seconds = 0.0  # when the world was last in view

    def start(self, frame: Frame, stamp: float, is_mono: bool) -> Estimate:
        """The first usable frame is the origin."""
        state, no_inliers = self.state, np.zeros(len(frame.scores), bool)
        if len(frame.scores) < MIN_INLIERS:
            return self.trajectory.lost(blank_view(frame), no_inliers)
        mount_sigma = _MOUNT_SIGMA if self._predictor.is_mount_known else _UNKNOWN_MOUNT_SIGMA
        is_depth_camera = not (is_mono or self.window.baseline_m)
        state.reset(0, calibration_states.prior_sigmas(is_depth_camera))
        state.reset(error_state.WHEEL_ROTATION, np.full(3, mount_sigma))
        motion_model.forget_velocity(state)
        self._predictor.supervise_imu(state, stamp, self.settings)
        state.add_clone(0.0)
        state.move_origin()
        state.reset(error_state.ANCHOR, np.zeros(6))
        self.window.correct(state, frame, 0)
        self.keyframes = Keyframes(self.window, Reference(frame, 0))
        if is_mono and not self._has_source_of_scale():
            return self.trajectory.publish(state, None, Status.NO_SCALE, _NO_SOURCE, no_inliers)
        return self.trajectory.publish(state, None, Status.TRACKING, "", no_inliers)

    def update(self, frame: Frame, keyframes: Keyframes, interval: Interval) -> Estimate:
        has_depths = count_depths(frame)[0] >= MIN_INLIERS
        self._prepare(keyframes, interval, has_depths)
        tracked, predicted = self._track(frame, keyframes.reference, interval)
        state, world, gauge = self.state, tracked.scene.world, None
        was_tracking = self.status in (Status.TRACKING, Status.NO_SCALE)
        is_keyframe = keyframes.promote_reference(state, tracked, was_tracking)
        if self.settings.planar:
            state.update(PRIOR, *factors.planar_factor(state, self._predictor.base_from_camera))
        if world:
            if not has_depths:
                gauge = self._measure_scale(tracked, world, predicted, is_keyframe)
            self._observe(tracked, world, keyframes, predicted)
        self.window.optimize(state, gauge)
        self._heavy_tails.reopen(state)
        if world:
            estimate = self._publish_tracked(tracked, world, interval, has_depths, predicted)
        else:
            estimate = self._publish_dead_reckoned(tracked, predicted)
        keyframes.advance(state, tracked)
        if not world and keyframes.has_lost_rotation(state):
            # Gravity or the next step would measure that rotation, far from its linearisation.
            state.means[PRIOR], state.covariances[PRIOR] = 0.0, state.covariances[POSTERIOR]
            keyframes.restart(state, frame)
            self._predictor.imu.forget_gravity(state)
        return estimate

    def _prepare(self, keyframes: Keyframes, interval: Interval, has_depths: bool) -> None:
        """Decides which sensors and which states take part in this frame."""
        state, predictor, scale = self.state, self._predictor, self._scale
        self.trajectory.floor_mount = predictor.base_from_camera if self.settings.planar else None
        predictor.supervise_imu(state, interval.start, self.settings, self.status is Status.LOST)
        if predictor.uses_accelerometer and predictor.imu.fault and not has_depths:
            scale.forget(state)  # either the IMU or the scale that it gave is wrong
        if not scale.is_metric and (has_depths or predictor.wheel_motion(interval)):
            if scale.has_moved:  # a source of metres meets a window in another unit
                motion_model.forget_velocity(state)
                keyframes.restart(state)
                self.trajectory.resume_in_metres(state, motion_model.INITIAL_SPEED_SIGMA)
            scale.set_metric()
        elif scale.should_start_again(state):
            motion_model.forget_velocity(state)
            keyframes.restart(state)
            predictor.imu.start_again(state)
        predictor.uses_accelerometer = scale.is_metric and predictor.imu.has_gravity
        state.is_scale_free = scale.is_metric and not has_depths
        if state.is_scale_free and predictor.uses_accelerometer and len(state.slots) > 1:
            state.is_scale_free = not scale.is_known(state, state.slots[0], SETTLED_SIGMA)
        is_levelled = predictor.uses_accelerometer or self.settings.planar
        rate = state.twists[state.slots[-1], 3:]
        state.considered = self._observability.considered(rate, interval.seconds, is_levelled)

    def _track(
        self, frame: Frame, reference: Reference, interval: Interval
    ) -> tuple[TrackedFrame, Predicted]:
        """Predicts the frame, finds the world in it, and moves the state there."""
        predictor, slot = self._predictor, reference.slot
        inertial = predictor.inertial(self.state, interval, slot)
        predicted = fused = predictor.with_wheels(inertial, interval, slot)
        self.window.correct(fused.state, frame, fused.state.slots[-1])
        tracks = correspond(reference.frame, frame)
        expected = predictor.expectation(fused, inertial, slot, self._seen_seconds)
        is_frozen = self._repeats.is_frozen(tracks, expected)
        scene = no_world(tracks, FROZEN) if is_frozen else find_world(frame, tracks, expected)
        frame.scores[tracks.rows] = reference.frame.scores[tracks.old_rows] = scene.scores
        if scene.world is None:
            predicted = predictor.dead_reckoned(fused, inertial, scene.rejected, interval, slot)
        elif not scene.is_predicted:
            predicted = predictor.agreeing_with(scene.world, self.state, inertial, interval, slot)
        self.state = state = predicted.state
        if scene.world:
            state.update(POSTERIOR, *factors.consensus_factor(state, slot, scene.world))
            state.retract(state.means[POSTERIOR].copy())
            state.measure_twist()
            self._seen_seconds = state.seconds[state.slots[-1]]
            has_step = self.status is not Status.LOST
            predictor.record_agreement(fused, predicted, scene.world, interval, has_step)
            if predicted.has_gyro:
                predictor.imu.adapt_noise(state, predicted.step.rotation_chi_squared(scene.world))
        else:
            state.is_scale_free = False  # the window does not reach this frame
        return TrackedFrame(frame, reference, tracks, scene), predicted

    def _measure_scale(
        self, tracked: TrackedFrame, world: Consensus, predicted: Predicted, is_keyframe: bool
    ) -> factors.Factor | None:
        """Returns the factor that holds a scale that nothing measures."""
        state, scale, slot = self.state, self._scale, tracked.reference.slot
        scale.note_reference(state, tracked.reference)
        if is_keyframe:
            scale.add_drift(state, predicted.has_accelerometer)
        if predicted.wheels or tracked.scene.is_still:
            return None
        is_known = self.status is not Status.NO_SCALE and scale.is_known(state, slot)
        if (height_m := self.settings.camera_height) and (is_keyframe or not is_known):
            mount = self._predictor.base_from_camera
            is_known |= scale.measure_ground(state, tracked, world, height_m, mount, is_known)
        if is_known or (
            predicted.has_accelerometer and scale.is_known(state, slot, RECOVERABLE_SIGMA)
        ):
            return None
        return scale.hold(state, tracked.reference, world)

    def _observe(
        self, tracked: TrackedFrame, world: Consensus, keyframes: Keyframes, predicted: Predicted
    ) -> None:
        """Adds the frame's observations, and the zero motion of a vehicle at rest."""
        state, (frame, reference, tracks, scene) = self.state, tracked
        problem, slot, keyframe = self.window.problem(state), state.slots[-1], keyframes.slots[-1]
        landmarks.reject_contradicted(frame, tracks.rows, world.inliers, world.depths)
        landmarks.observe(
            problem, *reference, frame, slot, tracks, world.inliers, world.depths, MAX_LANDMARKS
        )
        parallax, angle, inverse_depth = landmarks.compare_views(problem, keyframe, slot)
        waited_s = state.seconds[slot] - state.seconds[keyframe]
        is_rolling = predicted.wheels is not None and predicted.wheels.distance_m > 0
        is_resting = scene.is_still and parallax + angle < factors.REST_ANGLE and not is_rolling
        if is_resting and waited_s >= _REST_S:
            state.update(PRIOR, *factors.zero_motion_factor(state, keyframe, inverse_depth))
        keyframes.note_motion(parallax, 0.0 if is_resting else waited_s)

    def _publish_tracked(
        self,
        tracked: TrackedFrame,
        world: Consensus,
        interval: Interval,
        has_depths: bool,
        predicted: Predicted,
    ) -> Estimate:
        state, scale, imu = self.state, self._scale, self._predictor.imu
        frame, reference, tracks, _ = tracked
        step_drift = drift.add_to_state(state, self.window)
        if not scale.is_metric and math.isfinite(interval.start):
            stamp = interval.end + imu.time_offset_s(state)
            scale.compare_with_gyro(state, stamp - interval.seconds, stamp)
            if imu.has_gravity:
                scale.align_accelerometer(state, stamp, world)
        cause = "" if has_depths or predicted.wheels else self._why_no_scale(tracked)
        status = Status.NO_SCALE if cause else Status.TRACKING
        inliers = np.zeros(len(frame.scores), bool)
        inliers[tracks.rows] = world.inliers
        step_from = reference.slot if self.status is Status.LOST else state.slots[-2]
        estimate = self.trajectory.publish(state, step_from, status, cause, inliers, step_drift)
        return self._repeats.with_missed_motion(estimate)

    def _publish_dead_reckoned(self, tracked: TrackedFrame, predicted: Predicted) -> Estimate:
        state, cause = self.state, tracked.scene.cause
        no_inliers = np.zeros(len(tracked.frame.scores), bool)
        speed_variance = state.variances[POSTERIOR, error_state.VELOCITY :][:3].sum()
        is_inertial = predicted.has_accelerometer and speed_variance < _USELESS_SPEED_SIGMA**2
        if not (predicted.wheels or is_inertial):
            return self.trajectory.lost(cause, no_inliers)
        status = Status.DEAD_RECKONING
        return self.trajectory.publish(state, state.slots[-2], status, cause, no_inliers)

    def _why_no_scale(self, tracked: TrackedFrame) -> str:
        scale = self._scale
        if not (scale.is_metric or self._has_source_of_scale()):
            return _NO_SOURCE
        is_known = tracked.scene.is_still or scale.is_known(self.state, tracked.reference.slot)
        return "" if is_known and not scale.has_moved else _NO_SCALE_YET

    def _has_source_of_scale(self) -> bool:
        predictor = self._predictor
        has_wheels = len(predictor.wheels.buffer.rows) > 0
        return bool(self.settings.camera_height or has_wheels or predictor.imu.has_gravity)
