"""A recording's stamps and IMU samples. They are as recorded: the estimator checks them."""

from typing import Any, NamedTuple

import numpy as np


def to_seconds(stamps_ns: Any) -> Any:
    """An integer or an array of them, rounded as the nodes round a header's stamp."""
    whole, nanoseconds = divmod(stamps_ns, 10**9)
    return whole + 1e-9 * nanoseconds


class ImuSamples(NamedTuple):
    """In the IMU's frame, and on its clock."""

    stamps_ns: np.ndarray  # (n,) int64
    angular_velocity: np.ndarray  # (n, 3) rad/s
    linear_acceleration: np.ndarray | None  # (n, 3) m/s², with gravity; None for a gyro alone

    @property
    def stamps(self) -> np.ndarray:
        """In seconds."""
        return to_seconds(self.stamps_ns)
