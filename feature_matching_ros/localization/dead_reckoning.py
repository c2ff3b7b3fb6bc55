"""Turns any odometry into steps, and tells a reset or a loss from real motion."""

import dataclasses
import math

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.poses import UNKNOWN_VARIANCE
from feature_matching_ros.localization.filter_settings import FilterSettings
from feature_matching_ros.localization.filter_state import MAX_COORDINATE_M, OdometryStep
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.stamps import check_stamp

# Each pair is for metres, then radians.
_JUMP = np.array([0.25, 0.15])  # a step this far from the expected one is no motion, ...
_MAX_ACCELERATION = np.array([10.0, 3.0])  # ... unless accelerating explains it
_MAX_SPEEDS = np.array([1000.0, 100.0])  # a second
_IDLE_NOISE = np.repeat(np.square([0.003, 0.0003]), 3)  # a second, even at rest
_UNMEASURED_NOISE = np.repeat(np.square([0.05, 0.03]), 3)  # a second: bumps, slopes and sway
_ROTATION_NOISE = 0.003**2  # per radian
_TRUSTED_FLOOR = 0.1
_CORRELATION = 2.0  # successive steps share errors, so their sum is less certain than they state
_OUT_OF_PLANE = slice(2, 5)  # z, roll and pitch


@dataclasses.dataclass(frozen=True)
class OdometryReading:
    """The fields of a nav_msgs/Odometry. Sources that give no twist or covariance leave zeros."""

    stamp: float
    odom_from_base: np.ndarray  # 4x4
    # The next three are x, y, z, then the rotations. The twist is per second, in the base frame.
    twist: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(6))
    twist_variances: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(6))
    pose_variances: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(6))

    @property
    def is_lost(self) -> bool:
        return bool(min(self.pose_variances[0], self.twist_variances[0]) >= UNKNOWN_VARIANCE)

    def is_restarted_after(self, previous: "OdometryReading") -> bool:
        """Whether the source has just started again: it is at its origin, or has no speed yet."""
        offsets = [abs(each.odom_from_base - np.eye(4)).max() for each in (self, previous)]
        lost_speed = self.twist_variances[0] >= UNKNOWN_VARIANCE > previous.twist_variances[0]
        return bool(lost_speed or offsets[0] < 1e-9 <= offsets[1])


class DeadReckoning:
    def __init__(self, trusts_covariance: bool = False) -> None:
        """With `trusts_covariance`, a source that states one may be better than the settings."""
        self._trusts_covariance = trusts_covariance
        self.latest: OdometryReading | None = None
        self._rate: np.ndarray | None = None

    def step_to(self, reading: OdometryReading, settings: FilterSettings) -> OdometryStep | None:
        """The step since the last reading, or None where the odometry does not know it."""
        previous, previous_rate = self.latest, self._rate
        self.latest, self._rate = reading, None
        if previous is None or previous.is_lost or reading.is_lost:
            return None
        if reading.is_restarted_after(previous):
            return None
        seconds = reading.stamp - previous.stamp
        step = poses.log(poses.inverse(previous.odom_from_base) @ reading.odom_from_base)
        if not _is_possible(step / seconds):
            return None
        self._rate = step / seconds
        has_twist = previous.twist_variances[0] < UNKNOWN_VARIANCE
        mean_twist = (previous.twist + reading.twist) / 2 if has_twist else reading.twist
        expected = [mean_twist, previous_rate]
        if not any(_explains(rate, step, seconds) for rate in expected if rate is not None):
            return None
        variances = reading.twist_variances
        stated = np.where((variances > 0) & (variances < UNKNOWN_VARIANCE), variances, 0)
        if self._trusts_covariance and stated.all():
            noise = _noise(self._rate, _CORRELATION * stated * seconds, settings, _TRUSTED_FLOOR)
        else:
            noise = _noise(self._rate, stated * seconds, settings)
        velocity = reading.twist if reading.twist.any() else self._rate
        return OdometryStep(self._rate, noise, velocity, noise / seconds)


def check_pose(name: str, stamp: float, pose: np.ndarray, *others: np.ndarray) -> None:
    if not (np.isfinite(stamp) and all(np.isfinite(each).all() for each in (pose, *others))):
        raise InputError(f"the {name} holds NaN or infinity")
    check_stamp(stamp, f"the {name}'s stamp")
    if (distance := abs(pose[:3, 3]).max()) > MAX_COORDINATE_M:
        raise InputError(f"the {name} is {distance:g} m from the origin, which is not on Earth")
    rotation = pose[:3, :3].clip(-2, 2)
    if abs(rotation @ rotation.T - np.eye(3)).max() > 0.01 or np.linalg.det(rotation) < 0:
        raise InputError(f"the {name}'s orientation is no rotation")


def check_reading(reading: OdometryReading) -> None:
    check_pose("odometry", reading.stamp, reading.odom_from_base, reading.twist)
    if not _is_possible(reading.twist):
        raise InputError(f"the odometry's twist is beyond any vehicle: {reading.twist}")


def _is_possible(twist: np.ndarray) -> bool:
    return bool(np.all(abs(twist).reshape(2, 3).max(axis=1) < _MAX_SPEEDS))


def _explains(rate: np.ndarray, step: np.ndarray, seconds: float) -> bool:
    """After a long silence anything could be explained, so the allowance stops growing."""
    error = np.linalg.norm((step - rate * seconds).reshape(2, 3), axis=1)
    size = np.linalg.norm((rate * seconds).reshape(2, 3), axis=1)
    return bool(np.all(error < _JUMP + 0.2 * size + _MAX_ACCELERATION * min(seconds, 1) ** 2 / 2))


def _noise(
    rate: np.ndarray, stated: np.ndarray, settings: FilterSettings, floor: float = 1.0
) -> np.ndarray:
    """The variance gained a second: the source's, but at least `floor` times the settings'."""
    speed, angular_speed = math.hypot(*rate[:3]), math.hypot(*rate[3:])
    least = (
        speed * settings.position_noise**2,
        speed * settings.heading_noise**2 + angular_speed * _ROTATION_NOISE,
    )
    noise = np.fmax(floor * (np.repeat(least, 3) + _IDLE_NOISE), np.minimum(stated, 1.0))
    if abs(rate[_OUT_OF_PLANE]).max() < 1e-9:  # wheels, which know only the plane
        noise[_OUT_OF_PLANE] = _UNMEASURED_NOISE[_OUT_OF_PLANE] * min(
            1.0, 0.01 + speed + angular_speed
        )
    return noise
