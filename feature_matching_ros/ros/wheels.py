"""The speed that wheel odometry gives a single camera."""

import collections

import numpy as np
from std_msgs.msg import Header

from feature_matching_ros.ros.frames import CameraMount
from feature_matching_ros.ros.pose_topics import Motion
from feature_matching_ros.ros.topics import seconds

MAX_AGE_S = 0.5


class WheelSpeed:
    def __init__(self) -> None:
        self._twists: collections.deque[tuple[float, np.ndarray]] = collections.deque(maxlen=200)
        self._asked_at = -np.inf

    def add(self, header: Header, motion: Motion) -> None:
        stamp = seconds(header)
        if self._twists and stamp < self._twists[-1][0]:
            self._twists.clear()
        self._twists.append((stamp, motion.twist))

    def speed_at(self, stamp: float, mount: CameraMount) -> float | None:
        """The camera's speed midway between the last frame and this one, if the wheels tell it."""
        since, self._asked_at = self._asked_at, stamp
        if not self._twists:
            return None
        midway = (since + stamp) / 2 if 0 < stamp - since < 2 * MAX_AGE_S else stamp
        stamps, twists = (np.array(column) for column in zip(*self._twists, strict=True))
        if np.abs(stamps - midway).min() > MAX_AGE_S:
            return None
        twist = np.array([np.interp(midway, stamps, column) for column in twists.T])
        return float(np.linalg.norm(twist[:3] + np.cross(twist[3:], mount.base_from_camera[:3, 3])))
