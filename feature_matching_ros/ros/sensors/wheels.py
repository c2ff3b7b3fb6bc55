"""A node's wheel odometry, in step with the frames."""

from feature_matching_ros.geometry.wheels import WheelSample, WheelVelocities
from feature_matching_ros.ros.messages.odometry_topics import WHEEL_ODOMETRY
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.sensors.sample_queue import SampleQueue


class WheelInput:
    """A node's `wheel_odometry`."""

    def __init__(self, node: PerceptionNode) -> None:
        self._queue = SampleQueue(node, WHEEL_ODOMETRY)
        self._velocities = WheelVelocities()

    def take(self, stamp: float) -> list[WheelSample]:
        """The samples up to this stamp, each only once."""
        self._queue.drain()
        samples = [
            self._velocities.add(at, message.pose, message.twist, message.twist_covariance)
            for at, message in self._queue.release(stamp)
        ]
        self._queue.check_clock(stamp)
        return [sample for sample in samples if sample]
