"""A bag's `Imu` and `Odometry` messages as arrays."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.recordings.bags.fields import pose_of, stamp_ns_of, vector_of
from feature_matching_ros.recordings.motion import ImuSamples, WheelSamples
from feature_matching_ros.support.errors import InputError


def imu_samples(messages: Sequence[Any]) -> ImuSamples | None:
    """A covariance that starts with -1 marks a quantity that the sensor lacks."""
    messages = [each for each in messages if each.angular_velocity_covariance[0] != -1]
    if not messages:
        return None
    acceleration = np.array([vector_of(each.linear_acceleration) for each in messages])
    is_gyro = messages[0].linear_acceleration_covariance[0] == -1 or not acceleration.any()
    return ImuSamples(
        np.array([stamp_ns_of(each) for each in messages], np.int64),
        np.array([vector_of(each.angular_velocity) for each in messages]),
        None if is_gyro else acceleration,
    )


class WheelReader:
    """Some drivers fill in only the pose. Its changes then serve for the twist."""

    def __init__(self) -> None:
        self._has_twist = False
        self._last: tuple[int, np.ndarray] | None = None

    def samples(self, messages: Sequence[Any]) -> WheelSamples | None:
        stamps_ns, twists = [], []
        for message in messages:
            if (twist := self._twist(message)) is not None:
                stamps_ns.append(stamp_ns_of(message))
                twists.append(twist)
        if not twists:
            return None
        table = np.array(twists)
        return WheelSamples(np.array(stamps_ns, np.int64), table[:, :2], table[:, 5])

    def _twist(self, message: Any) -> np.ndarray | None:
        given = message.twist.twist
        twist = np.array([*vector_of(given.linear), *vector_of(given.angular)])
        self._has_twist |= bool(twist.any())
        if not self._has_twist:
            with contextlib.suppress(InputError):  # no pose either: the vehicle stands still
                stamp_ns, pose = stamp_ns_of(message), pose_of(message.pose.pose)
                last, self._last = self._last, (stamp_ns, pose)
                if last is None or stamp_ns <= last[0]:
                    return None
                return poses.log(poses.inverse(last[1]) @ pose) * 1e9 / (stamp_ns - last[0])
        return twist
