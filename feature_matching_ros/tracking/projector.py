"""The dots of a depth camera's projector. They help stereo matching, but travel with the camera."""

import cv2
import numpy as np

from feature_matching_ros.support.kernels import kernel
from feature_matching_ros.tracking.pyramid import Pyramid

WARNING = (
    "a projector's dots fill the image, and are not tracked, as they travel with the camera: "
    "switch the emitter off"
)
_PROBES, _LEAST_CORNERS = 64, 200
_SPOT_SHARE = 0.5  # of the corners; lamps at night make up to 0.4
_FIXED_SHARE = 0.4
_SEARCH_PX = 3
_RING = np.array([[3, 0], [2, 2], [0, 3], [-2, 2], [-3, 0], [-2, -2], [0, -3], [2, -2]])
_WINDOW = np.ones((7, 7), np.uint8)
_LEAST_CONTRAST = 16  # grey levels


class DotDetector:
    """Notices when most corners are small bright spots that stay in place in the image."""

    def __init__(self) -> None:
        self._spots = np.empty((0, 3), np.float32)  # the corners of the last frame that had spots

    def has_dots(self, pyramid: Pyramid, corners: np.ndarray) -> bool:
        """`corners` are rows of x, y and strength in the coarse image."""
        if len(corners) < _LEAST_CORNERS:
            return False
        if _share_of_spots(pyramid.fine, corners, pyramid.coarse_step) <= _SPOT_SHARE:
            return False
        before, self._spots = self._spots, corners
        offsets = np.abs(corners[:: len(corners) // _PROBES, None, :2] - before[:, :2])
        # A dot moves along its row when the surface comes nearer.
        return bool((offsets < (2.0, 0.7)).all(axis=2).any(axis=1).mean() > _FIXED_SHARE)


def clear_of_dots(pyramid: Pyramid, corners: np.ndarray) -> np.ndarray:
    """For each corner, whether its window has no small bright detail, by the top-hat transform."""
    details = cv2.dilate(cv2.morphologyEx(pyramid.fine, cv2.MORPH_TOPHAT, _WINDOW), _WINDOW)
    columns, rows = ((corners[:, :2].T + 0.5) * pyramid.coarse_step).astype(int)
    return details[rows, columns] < _LEAST_CONTRAST


@kernel
def _share_of_spots(fine: np.ndarray, corners: np.ndarray, step: int) -> float:
    spots = 0
    for probe in range(_PROBES):
        index = probe * len(corners) // _PROBES
        column, row = int((corners[index, 0] + 0.5) * step), int((corners[index, 1] + 0.5) * step)
        peak, peak_x, peak_y = 0.0, column, row
        for y in range(row - _SEARCH_PX, row + _SEARCH_PX + 1):
            for x in range(column - _SEARCH_PX, column + _SEARCH_PX + 1):
                if fine[y, x] > peak:
                    peak, peak_x, peak_y = fine[y, x] * 1.0, x, y
        darkest, darker = peak, 0
        for at in range(len(_RING)):
            darkest = min(darkest, fine[peak_y + _RING[at, 1], peak_x + _RING[at, 0]] * 1.0)
        for at in range(len(_RING)):
            darker += fine[peak_y + _RING[at, 1], peak_x + _RING[at, 0]] < (peak + darkest) / 2
        is_bright = peak > max(1.25 * darkest, darkest + _LEAST_CONTRAST)  # unlike noise
        spots += is_bright and darker >= len(_RING) - 2  # a neighbour may light part of the ring
    return spots / _PROBES
