"""The rotation between two frames by the gyro, which says where to look for each keypoint."""

import numpy as np

from feature_matching_ros.optimization.lie import IDENTITY, rotation_exp
from feature_matching_ros.optimization.vectors import plus, product, scaled, times, vector_at
from feature_matching_ros.support.kernels import kernel

_LONGEST_HOLD_S = 0.03


@kernel
def predict_pixels(
    samples: np.ndarray, start: float, end: float, keypoints: np.ndarray, pixels: np.ndarray
) -> bool:
    """Writes where each keypoint was at `start`, were it far away. False without samples.

    `samples` has rows of a stamp and an angular velocity.
    """
    if not (
        len(samples)
        and samples[0, 0] < start + _LONGEST_HOLD_S
        and start < end < samples[-1, 0] + _LONGEST_HOLD_S
    ):
        return False
    rotation, now = IDENTITY, start
    for index in range(len(samples) + 1):
        before, after = samples[max(index - 1, 0)], samples[min(index, len(samples) - 1)]
        until = min(after[0], end) if index < len(samples) else end
        if until > now:
            rate = plus(vector_at(before, 1), 1.0, vector_at(after, 1))
            rotation, now = product(rotation, rotation_exp(scaled(rate, (until - now) / 2))), until
    for index in range(len(keypoints)):
        row = keypoints[index]
        x, y, z = times(rotation, (float(row["x"]), float(row["y"]), 1.0))
        pixels[index, 0] = row["u"] + (x / max(z, 0.1) - row["x"]) * row["fx"]
        pixels[index, 1] = row["v"] + (y / max(z, 0.1) - row["y"]) * row["fy"]
    return True
