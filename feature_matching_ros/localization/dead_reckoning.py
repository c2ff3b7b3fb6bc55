"""Turns any odometry into motions, and knows a reset or a loss from driving."""

import dataclasses
import math

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.poses import UNKNOWN_VARIANCE
from feature_matching_ros.localization.filter_settings import FilterSettings
from feature_matching_ros.localization.filter_state import OdometryStep

# Each pair is for metres, then radians.
_JUMP = np.array([0.25, 0.15])  # a step this far from the expected one is no motion, ...
_HARDEST_ACCELERATION = np.array([10.0, 3.0])  # ... unless accelerating explains it
_FASTEST = np.array([1000.0, 100.0])  # a second
_IDLE_NOISE = np.repeat(np.square([0.003, 0.0003]), 3)  # a second, even at rest
_UNMEASURED_NOISE = np.repeat(np.square([0.05, 0.03]), 3)  # a second: bumps, slopes and sway
_TURN_NOISE = 0.003**2  # a radian turned
_OUT_OF_PLANE = slice(2, 5)  # z, roll and pitch


@dataclasses.dataclass(frozen=True)
class OdometryReading:
    """The fields of a nav_msgs/Odometry. Sources that give no twist or covariance leave zeros."""

    stamp: float
    odom_from_base: np.ndarray
    twist: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(6))
    twist_variances: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(6))
    pose_variances: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(6))

    @property
    def is_lost(self) -> bool:
        return bool(min(self.pose_variances[0], self.twist_variances[0]) >= UNKNOWN_VARIANCE)

    def is_fresh_after(self, previous: "OdometryReading") -> bool:
        """Whether the source has just started again: it is at its origin, or has no speed yet."""
        offsets = [abs(each.odom_from_base - np.eye(4)).max() for each in (self, previous)]
        lost_speed = self.twist_variances[0] >= UNKNOWN_VARIANCE > previous.twist_variances[0]
        return bool(lost_speed or offsets[0] < 1e-9 <= offsets[1])


class DeadReckoning:
    def __init__(self) -> None:
        self.latest: OdometryReading | None = None
        self._rate: np.ndarray | None = None

    def motion_to(self, reading: OdometryReading, settings: FilterSettings) -> OdometryStep | None:
        """The motion since the last reading, or None where the odometry does not know it."""
        previous, previous_rate = self.latest, self._rate
        self.latest, self._rate = reading, None
        if previous is None or previous.is_lost or reading.is_lost:
            return None
        if reading.is_fresh_after(previous):
            return None
        seconds = reading.stamp - previous.stamp
        step = poses.log(poses.inverse(previous.odom_from_base) @ reading.odom_from_base)
        if not is_possible(step / seconds):
            return None
        self._rate = step / seconds
        expected = [(previous.twist + reading.twist) / 2, previous_rate]
        if not any(_explains(rate, step, seconds) for rate in expected if rate is not None):
            return None
        variances = reading.twist_variances
        stated = np.where((variances > 0) & (variances < UNKNOWN_VARIANCE), variances, 0)
        noise = _noise(self._rate, stated * seconds, settings)
        velocity = reading.twist if reading.twist.any() else self._rate
        return OdometryStep(self._rate, noise, velocity, noise / seconds)


def is_possible(twist: np.ndarray) -> bool:
    return bool(np.all(abs(twist).reshape(2, 3).max(axis=1) < _FASTEST))


def _explains(rate: np.ndarray, step: np.ndarray, seconds: float) -> bool:
    """After a long silence anything could be explained, so the allowance stops growing."""
    miss = np.linalg.norm((step - rate * seconds).reshape(2, 3), axis=1)
    size = np.linalg.norm((rate * seconds).reshape(2, 3), axis=1)
    return bool(
        np.all(miss < _JUMP + 0.2 * size + _HARDEST_ACCELERATION * min(seconds, 1) ** 2 / 2)
    )


def _noise(rate: np.ndarray, stated: np.ndarray, settings: FilterSettings) -> np.ndarray:
    """The variance gained a second: the source's own figure, but no less than the settings'."""
    speed, turn = math.hypot(*rate[:3]), math.hypot(*rate[3:])
    least = (
        speed * settings.position_noise**2,
        speed * settings.heading_noise**2 + turn * _TURN_NOISE,
    )
    noise = np.fmax(np.repeat(least, 3) + _IDLE_NOISE, np.minimum(stated, 1.0))
    if abs(rate[_OUT_OF_PLANE]).max() < 1e-9:  # wheels, which know only the plane
        noise[_OUT_OF_PLANE] = _UNMEASURED_NOISE[_OUT_OF_PLANE] * min(1.0, 0.01 + speed + turn)
    return noise
