"""The IMU's samples, its states in the filter, and whether it can be believed."""

import collections
import math

import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.geometry.imu import ImuCalibration, ImuNoise
from feature_matching_ros.geometry.poses import rotation_from_vector
from feature_matching_ros.odometry.error_state import (
    ACCELEROMETER_BIAS,
    ANCHOR_POSE,
    BODY,
    BODY_POSE,
    GRAVITY,
    GYRO_BIAS,
    IMU_ROTATION,
    TIME_OFFSET,
    VELOCITY,
)
from feature_matching_ros.odometry.inertial import gravity, gyro_alignment
from feature_matching_ros.odometry.inertial.gravity import GRAVITY_MPS2
from feature_matching_ros.odometry.inertial.motion_model import NO_SAMPLES
from feature_matching_ros.odometry.state import POSTERIOR, State
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.tracking.samples import SampleBuffer

MAX_ANGULAR_VELOCITY, MAX_ACCELERATION = 2000.0, 400.0  # degrees a second pass, to be named later
_GYRO_BIAS_SIGMA = 0.05
_ROTATION_SIGMA, _TIME_OFFSET_SIGMA = 0.01, 0.015
_START_ACCELERATION_SIGMA = 2.0  # what is taken for gravity may be the vehicle's acceleration
_ALIGNED_GRAVITY_SIGMA = 0.3  # m/s²
_MAX_ACCELEROMETER_BIAS, _MAX_ROTATION = 1.5, 0.2
_CHECK_EVERY_S, _CHECK_TRUSTED_EVERY_S, _HISTORY_FRAMES = 0.5, 2.0, 60
_TRUSTED_AFTER, _MOST_CREDIT = 10, 20  # frames that agree with the camera
_DISAGREEMENT_COST, _DROPPED_AT = 4, -10
_PRIOR_RESIDUALS, _MOST_GYRO_NOISE = 10, 1e4


class Imu:
    """A faulty IMU is dropped, and taken up again once it agrees with the camera."""

    def __init__(self) -> None:
        self.calibration: ImuCalibration | None = None
        self._buffer = SampleBuffer("IMU", (MAX_ANGULAR_VELOCITY,) * 3 + (MAX_ACCELERATION,) * 3)
        self._rotations: collections.deque[tuple[float, ...]] = collections.deque(
            maxlen=_HISTORY_FRAMES
        )
        self.reset()

    def reset(self) -> None:
        self._buffer.clear()
        self._rotations.clear()
        self.fault, self.has_gravity = "", False
        self._fused: ImuCalibration | None = None  # the calibration that the state is made for
        self._first_up: np.ndarray | None = None  # as it was before a blind rotation
        self._credit, self._has_gyro_fault = 0, False
        self._gyro_noise = 1.0  # the factor on its variance
        self._checked_at, self._retry_at, self._retry_after_s = -math.inf, -math.inf, 2.0

    def clear_samples(self) -> None:
        self._buffer.clear()
        self._rotations.clear()
        self._checked_at = self._retry_at = -math.inf

    def add(
        self, stamp: ArrayLike, angular_velocity: ArrayLike, linear_acceleration: ArrayLike | None
    ) -> None:
        if angular_velocity is None:
            raise InputError("a sample of the IMU has no angular velocity")
        self._buffer.add(stamp, (angular_velocity, 3), (linear_acceleration, 3))

    @property
    def is_fused(self) -> bool:
        return self._fused is not None

    @property
    def is_trusted(self) -> bool:
        """Only then can it overrule the camera."""
        return self.is_fused and self._credit >= _TRUSTED_AFTER

    @property
    def is_agreeing(self) -> bool:
        return self.is_fused and self._credit > 0

    def time_offset_s(self, state: State) -> float:
        calibrated = self.calibration.time_offset_s if self.calibration else 0.0
        return calibrated + float(state.values[TIME_OFFSET])

    def as_diagnostics(self, state: State) -> dict[str, float]:
        if not self.is_fused:
            return {}
        gyro, accelerometer, _, rotation = np.linalg.norm(
            state.values[GYRO_BIAS:TIME_OFFSET].reshape(4, 3), axis=1
        ).tolist()
        return {
            "imu_time_offset_ms": 1000 * self.time_offset_s(state),
            "imu_rotation_deg": math.degrees(rotation),
            "gyro_bias_deg_per_s": math.degrees(gyro),
            "accelerometer_bias_m_per_s2": accelerometer,
        }

    def stamps_after(self, stamp: float) -> list[float]:
        return self._buffer.between(stamp, stamp + 1.0)[:, 0].tolist()

    def samples(self, start: float, end: float) -> np.ndarray:
        """Those around an interval of the IMU's clock, in the camera's axes."""
        if self.calibration is None:
            return NO_SAMPLES
        rows = self._buffer.rows
        first, last = rows[:, 0].searchsorted((start, end)).tolist()
        rows = rows[max(first - 1, 0) : last + 1].copy()
        imu_from_camera = self.calibration.camera_from_imu[:3, :3].T
        rows[:, 1:4], rows[:, 4:] = rows[:, 1:4] @ imu_from_camera, rows[:, 4:] @ imu_from_camera
        return rows

    def noise(self, stated: ImuNoise) -> ImuNoise:
        """The stated figures, or more where the camera has shown more."""
        density = stated.gyroscope_noise_density * math.sqrt(self._gyro_noise)
        return ImuNoise(**vars(stated) | {"gyroscope_noise_density": density})

    def adapt_noise(self, state: State, chi_squared: float) -> None:
        """Scales the gyro's noise to fit the innovation of a frame's rotation."""
        ratio = (chi_squared + _PRIOR_RESIDUALS) / (3 + _PRIOR_RESIDUALS)
        self._gyro_noise = min(max(self._gyro_noise * ratio, 1.0), _MOST_GYRO_NOISE)
        if ratio > 1:  # the bias was estimated with too little noise
            variances = state.variances[:, GYRO_BIAS : GYRO_BIAS + 3]
            variances += np.minimum((ratio - 1) * variances[POSTERIOR], _GYRO_BIAS_SIGMA**2)

    def add_bias_drift(self, state: State, noise: ImuNoise, seconds: float) -> None:
        if self.is_fused:
            walks = noise.gyroscope_random_walk, noise.accelerometer_random_walk * self.has_gravity
            variances = state.variances
            variances[:, GYRO_BIAS : GYRO_BIAS + 3] += walks[0] ** 2 * seconds
            variances[:, ACCELEROMETER_BIAS : ACCELEROMETER_BIAS + 3] += walks[1] ** 2 * seconds

    def start_again(self, state: State) -> None:
        """Forgets what a camera that has proved wrong said of the IMU."""
        self._stop(state)
        self._rotations.clear()
        self.fault, self._has_gyro_fault, self._retry_at = "", False, -math.inf

    def forget_gravity(self, state: State) -> None:
        """After a rotation that nothing measured, until the camera sees the world again."""
        if self.has_gravity and self._first_up is None:
            self._first_up = gravity.up_direction(state)
        self.has_gravity, self._checked_at = False, -math.inf

    def set_gravity(self, state: State, aligned: np.ndarray) -> None:
        """As the visual-inertial alignment found it, in the first frame."""
        upward = -aligned @ state.poses[ANCHOR_POSE, :3, :3]
        self._reset_gravity(state, upward, _ALIGNED_GRAVITY_SIGMA)

    def record(
        self, start: float, end: float, rotation: np.ndarray, variance: float, agreed: bool | None
    ) -> None:
        """Notes a rotation that the camera measured between two of its stamps."""
        self._rotations.append((start, end, *rotation.tolist(), variance))
        if agreed is not None:
            change = 1 if agreed else -_DISAGREEMENT_COST
            self._credit = min(self._credit + change, _MOST_CREDIT)

    def supervise(self, state: State, stamp: float, is_wanted: bool, is_lost: bool) -> None:
        """Starts or stops fusing. `stamp` is that of the state's newest frame."""
        if self._fused is not None and (self._fused is not self.calibration or not is_wanted):
            if not is_wanted or not _are_alike(self._fused, self.calibration):
                self._stop(state)
            else:
                self._fused = self.calibration
        if self.calibration is None or not is_wanted:
            self.fault = ""
            return
        if self.is_fused and self._credit <= _DROPPED_AT:
            self._drop(state, stamp, "it disagrees with the camera: is an axis flipped?")
        is_waiting = not (self.is_fused or self.fault)
        period_s = _CHECK_TRUSTED_EVERY_S if self._credit == _MOST_CREDIT else _CHECK_EVERY_S
        if not is_waiting and stamp - self._checked_at < period_s:
            return
        now = stamp + self.time_offset_s(state)
        recent = self.samples(now - _CHECK_EVERY_S, now)
        if not len(recent) or abs(recent[-1, 0] - now) > _CHECK_EVERY_S:
            return
        self._checked_at, force = stamp, recent[:, 4:].mean(axis=0)
        if fault := self._gyro_fault(state, now) or _accelerometer_fault(recent[:, 4:]):
            self.fault = fault
            self._stop(state)
        elif self.is_fused and (fault := _implausible_state(state)):
            self._drop(state, stamp, fault)
        elif stamp >= self._retry_at:
            self.fault = ""
            if not self.is_fused:
                self._start(state, self.calibration)
            if self.has_gravity or not np.isfinite(force).all():
                return
            if is_lost:  # nothing would correct its error, or the velocity that comes of it
                self._checked_at = -math.inf
            else:
                upward = state.poses[BODY_POSE, :3, :3] @ force
                self._reset_gravity(state, upward, _START_ACCELERATION_SIGMA)

    def _gyro_fault(self, state: State, now: float) -> str:
        if self._rotations:
            rotations = np.array(self._rotations)
            rotations[:, :2] += self.time_offset_s(state)
            samples = self.samples(rotations[0, 0] - gyro_alignment.MAX_TIME_OFFSET_S, now)
            if alignment := gyro_alignment.align(samples, rotations):
                self._has_gyro_fault = bool(alignment.fault)
                if alignment.offset_s:
                    self._stop(state)
                    state.values[TIME_OFFSET] += alignment.offset_s
                    state.body_time_offset_s += alignment.offset_s
                    self._retry_at = -math.inf
                return alignment.fault
        return self.fault if self._has_gyro_fault else ""

    def _drop(self, state: State, stamp: float, fault: str) -> None:
        self.fault, self._retry_at = fault, stamp + self._retry_after_s
        self._retry_after_s *= 4
        self._stop(state)

    def _start(self, state: State, calibration: ImuCalibration) -> None:
        """The body moves from the camera to the IMU, whose rotation and clock are uncertain."""
        self._fused, self._credit = calibration, 0
        self._move_body(state, calibration.camera_from_imu[:3, 3].copy())  # contiguous, for Numba
        state.reset(GYRO_BIAS, np.full(3, _GYRO_BIAS_SIGMA))
        state.reset(IMU_ROTATION, np.array([_ROTATION_SIGMA] * 3 + [_TIME_OFFSET_SIGMA]))
        jacobian = state.camera_jacobian(state.free_slot())
        jacobian[:, IMU_ROTATION:] *= -1
        state.transform(BODY, jacobian)

    def _reset_gravity(self, state: State, upward: np.ndarray, sigma_mps2: float) -> None:
        gravity.reset(state, upward, sigma_mps2)
        if self._first_up is not None:
            gravity.level_anchor(state, self._first_up)
        self.has_gravity = True

    def _stop(self, state: State) -> None:
        if self._fused is None:
            return
        self._fused, self.has_gravity, self._first_up = None, False, None
        state.transform(BODY, state.camera_jacobian(state.free_slot()))
        correction = rotation_from_vector(state.values[IMU_ROTATION : IMU_ROTATION + 3])
        self._move_body(state, np.zeros(3))
        state.poses[BODY_POSE, :3, :3] = state.poses[BODY_POSE, :3, :3] @ correction
        state.values[GYRO_BIAS:TIME_OFFSET] = 0.0
        state.reset(GYRO_BIAS, np.zeros(TIME_OFFSET + 1 - GYRO_BIAS))

    @staticmethod
    def _move_body(state: State, position: np.ndarray) -> None:
        offset = position - state.imu_position
        state.poses[BODY_POSE, :3, 3] += state.poses[BODY_POSE, :3, :3] @ offset
        state.imu_position = position
        state.variances[:, VELOCITY : VELOCITY + 3] += offset @ offset  # its lever, at 1 rad/s


def _are_alike(one: ImuCalibration, other: ImuCalibration | None) -> bool:
    return (
        other is not None
        and one.time_offset_s == other.time_offset_s
        and np.allclose(one.camera_from_imu, other.camera_from_imu, atol=1e-4)
    )


def _accelerometer_fault(forces: np.ndarray) -> str:
    typical = float(np.median(np.linalg.norm(forces, axis=1)))
    if not typical < GRAVITY_MPS2 / 2:  # also NaN, for a gyro alone
        return ""
    if 0.8 < np.linalg.norm(forces.mean(axis=0)) < 1.2:
        return f"its accelerometer reads {typical:.1f}: is it in g, and not in m/s²?"
    return f"its accelerometer reads {typical:.1f} m/s²: has gravity been removed from it?"


def _implausible_state(state: State) -> str:
    if np.linalg.norm(state.values[IMU_ROTATION : IMU_ROTATION + 3]) > _MAX_ROTATION:
        return "its mount is wrong by more than ten degrees"
    magnitude = np.linalg.norm(state.values[GRAVITY : GRAVITY + 3])
    bias = np.linalg.norm(state.values[ACCELEROMETER_BIAS : ACCELEROMETER_BIAS + 3])
    if max(bias, abs(magnitude - GRAVITY_MPS2) if magnitude else 0.0) > _MAX_ACCELEROMETER_BIAS:
        return "its accelerometer disagrees with the camera: is an axis flipped?"
    return ""
