"""The speed that wheel odometry gives a single camera."""

import collections
import math

import numpy as np
from std_msgs.msg import Header

from feature_matching_ros.ros.messages.pose_topics import OdometrySample
from feature_matching_ros.ros.messages.topics import seconds

MAX_AGE_S = 0.5


class WheelSpeed:
    def __init__(self) -> None:
        self._speeds: collections.deque[tuple[float, float]] = collections.deque(maxlen=200)

    def add(self, header: Header, motion: OdometrySample) -> None:
        stamp = seconds(header)
        if self._speeds and stamp < self._speeds[-1][0]:
            self._speeds.clear()
        self._speeds.append((stamp, math.hypot(*motion.twist[:3])))

    def speed_at(self, stamp: float) -> float | None:
        """The base's speed, if the wheels tell it. The estimator allows for the camera's lever."""
        if not self._speeds:
            return None
        stamps, speeds = np.transpose(self._speeds)
        if np.abs(stamps - stamp).min() > MAX_AGE_S:
            return None
        return float(np.interp(stamp, stamps, speeds))
