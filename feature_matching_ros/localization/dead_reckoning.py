"""Turns any odometry into steps, and tells a reset or a loss from real motion.

This runs for each message, and on six numbers plain floats are several times as fast as NumPy.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.poses import UNKNOWN_VARIANCE
from feature_matching_ros.localization.filter_settings import FilterSettings
from feature_matching_ros.localization.filter_state import MAX_COORDINATE_M, OdometryStep
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.stamps import check_stamp

# Each pair is for metres, then radians.
_JUMP = 0.25, 0.15  # a step this far from the expected one is no motion, ...
_MAX_ACCELERATION = 10.0, 3.0  # ... unless accelerating explains it
_MAX_SPEEDS = 1000.0, 100.0  # a second
_IDLE_NOISE = 0.003**2, 0.0003**2  # a second, even at rest
_UNMEASURED_NOISE = 0.05**2, 0.03**2  # a second: bumps, slopes and sway
_ROTATION_NOISE = 0.003**2  # per radian
_TRUSTED_FLOOR = 0.1
_CORRELATION = 2.0  # successive steps share errors, so their sum is less certain than they state
_OUT_OF_PLANE = 2, 3, 4  # z, roll and pitch
_ORIGIN = np.eye(4)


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
        lost_speed = self.twist_variances[0] >= UNKNOWN_VARIANCE > previous.twist_variances[0]
        return bool(lost_speed or (self._is_at_origin() and not previous._is_at_origin()))

    def _is_at_origin(self) -> bool:
        pose = self.odom_from_base
        return bool(abs(pose[0, 3]) < 1e-9 and abs(pose - _ORIGIN).max() < 1e-9)


class DeadReckoning:
    def __init__(self, trusts_covariance: bool = False) -> None:
        """With `trusts_covariance`, a source that states one may be better than the settings."""
        self._trusts_covariance = trusts_covariance
        self.latest: OdometryReading | None = None
        self._rate: Sequence[float] | None = None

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
        rate, twist = [value / seconds for value in step.tolist()], reading.twist.tolist()
        if not _is_possible(rate):
            return None
        self._rate, mean_twist = rate, twist
        if previous.twist_variances[0] < UNKNOWN_VARIANCE:
            mean_twist = [(a + b) / 2 for a, b in zip(previous.twist.tolist(), twist, strict=True)]
        if not any(_explains(each, rate, seconds) for each in (mean_twist, previous_rate) if each):
            return None
        variances = reading.twist_variances.tolist()
        stated = [seconds * each if 0 < each < UNKNOWN_VARIANCE else 0.0 for each in variances]
        if self._trusts_covariance and all(stated):
            noise = _noise(rate, [_CORRELATION * each for each in stated], settings, _TRUSTED_FLOOR)
        else:
            noise = _noise(rate, stated, settings)
        rows = rate, noise, twist if any(twist) else rate, [each / seconds for each in noise]
        return OdometryStep(*np.array(rows))


def check_pose(name: str, stamp: float, pose: np.ndarray, *others: np.ndarray) -> None:
    numbers = [stamp, *(number for each in (pose, *others) for number in each.ravel().tolist())]
    if not all(map(math.isfinite, numbers)):
        raise InputError(f"the {name} holds NaN or infinity")
    check_stamp(stamp, f"the {name}'s stamp")
    (*x_row, x), (*y_row, y), (*z_row, z) = pose.tolist()[:3]
    if (distance := max(abs(x), abs(y), abs(z))) > MAX_COORDINATE_M:
        raise InputError(f"the {name} is {distance:g} m from the origin, which is not on Earth")
    if not _is_rotation(x_row, y_row, z_row):
        raise InputError(f"the {name}'s orientation is no rotation")


def check_reading(reading: OdometryReading) -> None:
    check_pose("odometry", reading.stamp, reading.odom_from_base, reading.twist)
    if not _is_possible(reading.twist.tolist()):
        raise InputError(f"the odometry's twist is beyond any vehicle: {reading.twist}")


def _is_rotation(x: Sequence[float], y: Sequence[float], z: Sequence[float]) -> bool:
    """Rows of unit length whose third is the cross product of the first two."""
    has_unit_rows = all(abs(math.hypot(*row) - 1) < 0.005 for row in (x, y, z))
    is_square = abs(x[0] * y[0] + x[1] * y[1] + x[2] * y[2]) < 0.01
    return has_unit_rows and is_square and math.dist(poses.cross(x, y), z) < 0.02


def _is_possible(twist: Sequence[float]) -> bool:
    return all(abs(value) < _MAX_SPEEDS[axis // 3] for axis, value in enumerate(twist))


def _explains(expected: Sequence[float], rate: Sequence[float], seconds: float) -> bool:
    """After a long silence anything could be explained, so the allowance stops growing."""
    for kind, axes in enumerate((slice(3), slice(3, 6))):
        allowed = _JUMP[kind] + 0.2 * seconds * math.hypot(*expected[axes])
        allowed += _MAX_ACCELERATION[kind] * min(seconds, 1) ** 2 / 2
        if seconds * math.dist(expected[axes], rate[axes]) >= allowed:
            return False
    return True


def _noise(
    rate: Sequence[float], stated: Sequence[float], settings: FilterSettings, floor: float = 1.0
) -> list[float]:
    """The variance gained a second: the source's, but at least `floor` times the settings'."""
    speed, angular_speed = math.hypot(*rate[:3]), math.hypot(*rate[3:])
    least = (
        _IDLE_NOISE[0] + speed * settings.position_noise**2,
        _IDLE_NOISE[1] + speed * settings.heading_noise**2 + angular_speed * _ROTATION_NOISE,
    )
    noise = [max(floor * least[axis // 3], min(each, 1.0)) for axis, each in enumerate(stated)]
    if all(abs(rate[axis]) < 1e-9 for axis in _OUT_OF_PLANE):  # wheels, which know only the plane
        for axis in _OUT_OF_PLANE:
            noise[axis] = _UNMEASURED_NOISE[axis // 3] * min(1.0, 0.01 + speed + angular_speed)
    return noise
