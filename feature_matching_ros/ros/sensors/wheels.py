"""From `wheel_odometry` to the base's velocity and yaw rate."""

from typing import NamedTuple

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.poses import UNKNOWN_VARIANCE
from feature_matching_ros.ros.messages.odometry_topics import WHEEL_ODOMETRY
from feature_matching_ros.ros.messages.pose_topics import OdometrySample
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.sensors.sample_queue import SampleQueue

MAX_PERIOD_S = 1.0  # between two poses whose difference serves as a velocity


class WheelSample(NamedTuple):
    """In the base frame."""

    stamp: float  # seconds
    velocity_mps: np.ndarray  # forward and left
    yaw_rate: float | None  # rad/s; None if the driver does not give it


class WheelInput:
    """A node's `wheel_odometry`."""

    def __init__(self, node: PerceptionNode) -> None:
        self._queue = SampleQueue(node, WHEEL_ODOMETRY)
        self._velocities = WheelVelocities()

    def take(self, stamp: float) -> list[WheelSample]:
        """The samples up to this stamp, each only once."""
        self._queue.drain()
        samples = [self._velocities.add(*message) for message in self._queue.release(stamp)]
        self._queue.check_clock(stamp)
        return [sample for sample in samples if sample]


class WheelVelocities:
    """Uses the twist where the driver fills it in, and otherwise the change of the pose.

    A field that is left out is zero, as it is at rest. So it counts once it has been anything else.
    """

    def __init__(self) -> None:
        self._previous: tuple[float, np.ndarray] | None = None
        self._has_velocity = self._has_yaw_rate = self._has_heading = False

    def add(self, stamp: float, odometry: OdometrySample) -> WheelSample | None:
        """None if this message does not tell the velocity."""
        previous, self._previous = self._previous, (stamp, odometry.pose)
        twist, variances = odometry.twist, odometry.twist_covariance.diagonal()
        has_variance = 0 <= variances[0] < UNKNOWN_VARIANCE, 0 <= variances[5] < UNKNOWN_VARIANCE
        self._has_velocity = has_variance[0] and (self._has_velocity or bool(twist[:2].any()))
        self._has_yaw_rate = has_variance[1] and (self._has_yaw_rate or bool(twist[5]))
        yaw_rate = float(twist[5]) if self._has_yaw_rate else None
        if self._has_velocity and self._has_yaw_rate:
            return WheelSample(stamp, twist[:2], yaw_rate)
        if previous is None or not 0 < (period_s := stamp - previous[0]) <= MAX_PERIOD_S:
            return WheelSample(stamp, twist[:2], yaw_rate) if self._has_velocity else None
        mean_twist = poses.log(poses.inverse(previous[1]) @ odometry.pose) / period_s
        self._has_heading |= not np.array_equal(previous[1][:3, :3], odometry.pose[:3, :3])
        if yaw_rate is None and self._has_heading:
            yaw_rate = float(mean_twist[5])
        if self._has_velocity:
            return WheelSample(stamp, twist[:2], yaw_rate)
        return WheelSample(stamp - period_s / 2, mean_twist[:2], yaw_rate)
