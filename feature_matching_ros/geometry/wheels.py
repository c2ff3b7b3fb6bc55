"""From wheel odometry, as drivers fill it in, to the base's velocity and yaw rate."""

from typing import NamedTuple

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.poses import UNKNOWN_VARIANCE

MAX_PERIOD_S = 1.0  # between two poses whose difference serves as a velocity


class WheelSample(NamedTuple):
    """In the base frame. Its fields are the arguments of `VisualOdometry.add_wheels`."""

    stamp: float  # seconds
    velocity_mps: np.ndarray  # (2,) forward and left
    yaw_rate: float | None  # rad/s; None if the driver does not give it


class WheelVelocities:
    """Uses the twist where the driver fills it in, and otherwise the change of the pose.

    An unset field is zero, as it is at rest. So a field is used only once it has been nonzero.
    """

    def __init__(self) -> None:
        self._previous: tuple[float, np.ndarray] | None = None
        self._has_velocity = self._has_yaw_rate = self._has_heading = False

    def add(
        self, stamp: float, pose: np.ndarray, twist: np.ndarray, twist_covariance: np.ndarray
    ) -> WheelSample | None:
        """Takes an `Odometry`'s 4x4 pose, (6,) twist and its 6x6 covariance.

        Returns None if this message gives no velocity.
        """
        previous, self._previous = self._previous, (stamp, pose)
        variances = twist_covariance.diagonal()
        has_variance = 0 <= variances[0] < UNKNOWN_VARIANCE, 0 <= variances[5] < UNKNOWN_VARIANCE
        self._has_velocity = has_variance[0] and (self._has_velocity or bool(twist[:2].any()))
        self._has_yaw_rate = has_variance[1] and (self._has_yaw_rate or bool(twist[5]))
        yaw_rate = float(twist[5]) if self._has_yaw_rate else None
        if self._has_velocity and self._has_yaw_rate:
            return WheelSample(stamp, twist[:2], yaw_rate)
        if previous is None or not 0 < (period_s := stamp - previous[0]) <= MAX_PERIOD_S:
            return WheelSample(stamp, twist[:2], yaw_rate) if self._has_velocity else None
        mean_twist = poses.log(poses.inverse(previous[1]) @ pose) / period_s
        self._has_heading |= not np.array_equal(previous[1][:3, :3], pose[:3, :3])
        if yaw_rate is None and self._has_heading:
            yaw_rate = float(mean_twist[5])
        if self._has_velocity:
            return WheelSample(stamp, twist[:2], yaw_rate)
        return WheelSample(stamp - period_s / 2, mean_twist[:2], yaw_rate)
