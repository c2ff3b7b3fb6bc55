"""A recording's IMU and wheel samples. They are as recorded: the estimator checks them."""

from typing import NamedTuple

import numpy as np


class ImuSamples(NamedTuple):
    """In the IMU's frame, and on its clock."""

    stamps_ns: np.ndarray  # (n,) int64
    angular_velocity: np.ndarray  # (n, 3) rad/s
    linear_acceleration: np.ndarray | None  # (n, 3) m/s², with gravity; None for a gyro alone

    @property
    def stamps(self) -> np.ndarray:
        """In seconds."""
        return self.stamps_ns / 1e9


class WheelSamples(NamedTuple):
    """In the base frame."""

    stamps_ns: np.ndarray  # (n,) int64
    velocity_mps: np.ndarray  # (n, 2) forward and left, signed
    yaw_rate: np.ndarray  # (n,) rad/s

    @property
    def stamps(self) -> np.ndarray:
        """In seconds."""
        return self.stamps_ns / 1e9
