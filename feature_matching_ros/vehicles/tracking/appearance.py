"""A small appearance descriptor, on which two cameras that see one vehicle should agree."""

import cv2
import numpy as np

from feature_matching_ros.vehicles.objects import APPEARANCE_SIZE

VIEW_SIGMA = 0.08  # the error from another viewpoint and exposure, which does not average out

_SIDE = 12
_RANKS = ((np.arange(APPEARANCE_SIZE // 2) + 0.5) * _SIDE**2 / APPEARANCE_SIZE).astype(int)


def scene_brightness(grey: np.ndarray) -> float:
    """The mean of the lower half, which leaves out the sky."""
    return float(grey[len(grey) // 2 :: 8, ::8].mean()) + 1


def appearance(grey: np.ndarray, box: np.ndarray, brightness: float) -> np.ndarray:
    """Quantiles of the upper and the lower half of the body, from 0 to 1; the scene is 0.5.

    Quantiles ignore which side is seen, and the ratio to the scene ignores the exposure.
    """
    left, top, right, bottom = box.tolist()
    margin_x, margin_y = 0.15 * (right - left), 0.1 * (bottom - top)
    x, y = (
        int(min(max(at, 0), end - 1))
        for at, end in ((left + margin_x, grey.shape[1]), (top + margin_y, len(grey)))
    )
    body = grey[y : max(int(bottom - margin_y), y + 1), x : max(int(right - margin_x), x + 1)]
    halves = cv2.resize(body, (_SIDE, _SIDE)).reshape(2, -1)
    quantiles = np.sort(halves.astype(np.float32))[:, _RANKS].ravel()
    return quantiles / (quantiles + brightness)
