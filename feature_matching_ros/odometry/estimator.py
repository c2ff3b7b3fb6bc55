"""One estimator for the camera, the IMU and the wheels. docs/odometry.md has its equations."""

import contextlib
import dataclasses
import math

import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.imu import ImuCalibration
from feature_matching_ros.odometry import calibration_states
from feature_matching_ros.odometry.estimate import Estimate, Status
from feature_matching_ros.odometry.inertial.gravity import up_direction
from feature_matching_ros.odometry.prediction import Interval, Predictor
from feature_matching_ros.odometry.settings import EstimatorSettings
from feature_matching_ros.odometry.smoother import Smoother
from feature_matching_ros.odometry.visual.frame import Frame, count_depths, read_frame
from feature_matching_ros.odometry.visual.sampling import MIN_INLIERS
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.tracking.keypoints import MAX_KEYPOINTS
from feature_matching_ros.tracking.tracker import MATCH

_LONGEST_STEP_S = 10.0
_BASELINES_M = 1e-3, 10.0
_MANY_KEYPOINTS = 100


class PoseEstimator:
    """From each frame's matches, and the IMU's and the wheels' samples, to the camera's pose."""

    def __init__(self, settings: EstimatorSettings | None = None) -> None:
        self._predictor = Predictor()
        self._smoother = Smoother(settings or EstimatorSettings(), self._predictor)
        self.base_from_camera = None
        self.reset()

    @property
    def settings(self) -> EstimatorSettings:
        return self._smoother.settings

    @settings.setter
    def settings(self, settings: EstimatorSettings) -> None:
        self._smoother.settings = settings

    @property
    def base_from_camera(self) -> np.ndarray:
        """The optical frame on the vehicle, 4x4. None means level and facing forward."""
        return self._predictor.base_from_camera

    @base_from_camera.setter
    def base_from_camera(self, pose: ArrayLike | None) -> None:
        mount = poses.BODY_FROM_OPTICAL if pose is None else np.asarray(pose, float)
        if mount.shape != (4, 4) or not np.isfinite(mount).all():
            raise InputError("base_from_camera must be a 4x4 pose of finite numbers")
        self._predictor.base_from_camera, self._predictor.is_mount_known = mount, pose is not None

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
        return self._predictor.imu.time_offset_s(self._smoother.state)

    def reset(self) -> None:
        """Forgets everything but the settings, the mount and the IMU's calibration."""
        self._predictor.reset()
        self._smoother = Smoother(self.settings, self._predictor)
        self._stamp, self._period_s = math.nan, 0.1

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
        if matches.dtype != MATCH or len(matches) > MAX_KEYPOINTS:
            raise InputError(f"matches must be at most {MAX_KEYPOINTS} rows of MATCH")
        smoother, interval = self._smoother, self._interval(stamp)
        if speed_mps is not None:
            with contextlib.suppress(InputError):  # the frame is worth more than the sample
                self.add_wheels(stamp, (speed_mps, 0.0))
        baseline_m = float(matches["baseline"][0]) if len(matches) else 0.0
        if _BASELINES_M[0] < baseline_m < _BASELINES_M[1]:
            smoother.window.baseline_m = baseline_m
        frame = read_frame(np.require(matches, requirements=["C", "A", "W"]))
        if smoother.keyframes:
            estimate = smoother.update(frame, smoother.keyframes, interval)
        else:
            is_mono = bool(np.isnan(matches["inverse_depth_sigma"]).all())
            estimate = smoother.start(frame, self._stamp, is_mono)
        smoother.status = estimate.status
        up = up_direction(smoother.state) if self._predictor.imu.has_gravity else None
        if up is not None:
            estimate = dataclasses.replace(estimate, up=up)
        return estimate.with_warnings(self._warnings(matches, frame))

    def propagate(self, since_stamp: float) -> list[tuple[float, Estimate]]:
        """The estimate at each IMU sample after both `since_stamp` and the last frame."""
        predictor, smoother, offset_s = self._predictor, self._smoother, self.imu_time_offset_s
        if not predictor.imu.has_gravity or smoother.status in (Status.LOST, Status.NO_SCALE):
            return []
        state, now, estimates = smoother.state, self._stamp, []
        for stamp in predictor.imu.stamps_after(max(since_stamp, now + offset_s) + 1e-6):
            seconds = stamp - offset_s - now
            state, _ = predictor.advance(state, Interval(now, seconds), with_imu=True)
            step_seconds, now = min(seconds, stamp - since_stamp), stamp - offset_s
            estimate = smoother.trajectory.propagated(state, step_seconds, smoother.status)
            estimates.append((stamp, estimate))
        return estimates

    def calibration_states(self) -> dict[str, float]:
        """How far each estimated calibration is from the given one, named with its unit."""
        state = self._smoother.state
        return calibration_states.as_diagnostics(state) | self._predictor.imu.as_diagnostics(state)

    def _interval(self, stamp: float) -> Interval:
        start, self._stamp = self._stamp, float(stamp)
        if 0 < (seconds := self._stamp - start) <= _LONGEST_STEP_S:
            self._period_s = seconds
            return Interval(start, seconds)
        if seconds < -1:  # the samples' clock has jumped back too
            self._predictor.imu.clear_samples()
            self._predictor.wheels.buffer.clear()
        return Interval(math.nan, self._period_s)

    def _warnings(self, matches: np.ndarray, frame: Frame) -> tuple[str, ...]:
        smoother, predictor = self._smoother, self._predictor
        texts = calibration_states.warnings(smoother.state, smoother.window.baseline_m > 0)
        is_blind = len(matches) >= _MANY_KEYPOINTS and count_depths(frame)[0] < MIN_INLIERS
        if is_blind and not np.isnan(matches["inverse_depth_sigma"][0]):
            texts.append(
                "almost no keypoints have a depth: is the right or the depth camera covered?"
            )
        if predictor.imu.fault:
            texts.append(f"the IMU is not used, since {predictor.imu.fault}")
        if predictor.wheel_fault:
            texts.append(f"the wheels are not used, since {predictor.wheel_fault}")
        return tuple(texts)


def warm_up(with_mono: bool = True) -> None:
    """Compiles or loads the kernels, by passing a few points with their depths and without."""
    x, y, inverse_depth = np.random.default_rng(0).uniform(0.1, 0.5, (3, 100))
    imu_stamps, at_rest = np.arange(-1, 80) / 100, np.tile([0.0, -9.81, 0.0], (81, 1))
    for depth_sigma in (1e-3, math.nan) if with_mono else (1e-3,):
        estimator, matches = PoseEstimator(EstimatorSettings(window=2)), np.zeros(len(x), MATCH)
        estimator.imu = ImuCalibration(np.eye(4))
        estimator.add_imu(imu_stamps, np.zeros_like(at_rest), at_rest)
        matches["track_id"], matches["y"], matches["sigma"] = range(len(x)), y, 1e-4
        matches["inverse_depth"], matches["inverse_depth_sigma"] = inverse_depth, depth_sigma
        for frame in range(7):
            matches["x"] = x + 0.1 * frame * inverse_depth
            matches["x"][::2] += 0.1 * y[::-2] * (frame == 4)  # outliers, which call for RANSAC
            if frame == 6:  # these sensors may fail at any time
                matches["inverse_depth_sigma"], estimator.imu = math.inf, None
            estimator.update(matches, frame / 10)
        estimator.add_wheels(0.0, (0.0, 0.0))
