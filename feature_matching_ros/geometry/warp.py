"""One camera's rectification as look-up tables."""

import functools
from typing import TYPE_CHECKING

import cv2
import numpy as np

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.support.errors import InputError

if TYPE_CHECKING:
    from feature_matching_ros.geometry.remap import RemapTable

BORDER_MARGIN_PX = 8  # a corner nearer than this to the black border may be made by it


class Warp:
    """Takes raw images of the calibration's size, and gives rectified ones of that size."""

    def __init__(self, calibration: Calibration) -> None:
        self.calibration = calibration

    def image(self, raw: np.ndarray) -> np.ndarray:
        if raw.ndim == 2 and raw.dtype == np.uint8 and min(raw.shape) > 1:
            return self._table.apply(raw)
        return cv2.remap(raw, *self._raw_pixels, cv2.INTER_LINEAR)

    def nearest(self, raw: np.ndarray) -> np.ndarray:
        """For values that must not be interpolated."""
        return cv2.remap(raw, *self._raw_pixels, cv2.INTER_NEAREST)

    def depth(self, raw_m: np.ndarray) -> np.ndarray:
        return self.nearest(raw_m) / self._raw_depth_per_rectified

    def valid(self) -> np.ndarray:
        """Nonzero where the lens saw something. Far out, a polynomial folds back into the image."""
        columns, rows = self._raw_pixels
        seen = self.nearest(np.full(rows.shape, 255, np.uint8))
        across = [np.diff(table[1:], axis=1) for table in (columns, rows)]
        down = [np.diff(table[:, 1:], axis=0) for table in (columns, rows)]
        is_mirrored = across[0] * down[1] <= across[1] * down[0]
        seen[1:, 1:][is_mirrored] = 0
        seen[0], seen[:, 0] = seen[:2].min(axis=0), seen[:, :2].min(axis=1)
        _, labels = cv2.connectedComponents(seen, connectivity=4)
        centre = labels[labels.shape[0] // 2, labels.shape[1] // 2]
        if not centre:
            raise InputError("the calibration is wrong: the middle of the rectified image is empty")
        seen[labels != centre] = 0
        return cv2.erode(seen, np.ones((2 * BORDER_MARGIN_PX + 1,) * 2, np.uint8))

    @functools.cached_property
    def _raw_pixels(self) -> tuple[np.ndarray, np.ndarray]:
        return self.calibration.raw_pixels()

    @functools.cached_property
    def _table(self) -> "RemapTable":
        # Importing Numba is slow, and a process that only reads a recording does not need it.
        from feature_matching_ros.geometry.remap import RemapTable

        return RemapTable(*self.calibration.raw_pixels())

    @functools.cached_property
    def _raw_depth_per_rectified(self) -> np.ndarray:
        """Depth is along the optical axis, which rectification rotates."""
        calibration = self.calibration
        ray_from_pixel = np.linalg.inv(calibration.projection[:, :3])
        axis = calibration.rectified_from_optical[:, 2] @ ray_from_pixel
        rows, columns = np.ogrid[: calibration.height, : calibration.width]
        return (axis[0] * columns + axis[1] * rows + axis[2]).astype(np.float32)
