"""The checks of a depth camera's frames."""

import cv2
import numpy as np

from feature_matching_ros.geometry.checks.depth_edges import depth_scale
from feature_matching_ros.geometry.checks.depth_registration import unregistered
from feature_matching_ros.geometry.checks.depth_shape import is_range, ray_lengths
from feature_matching_ros.geometry.checks.schedule import Schedule

RANGE_WARNING = (
    "the depth is the range along each ray, and is converted: "
    "have the driver send the distance along the optical axis, as REP 118 asks"
)


class DepthCheck:
    """Refuses depth that is not aligned, and converts range to z. `matrix` is the 3x3 K."""

    def __init__(self, matrix: np.ndarray, width: int, height: int) -> None:
        self.is_range = False
        self._lengths = ray_lengths(matrix, width, height)
        self._scale = 1.0
        self._alignment, self._shape = Schedule(), Schedule()

    def corrected(self, image: np.ndarray, depth_m: np.ndarray) -> np.ndarray:
        if self._alignment.is_due():
            grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
            scale = depth_scale(grey, depth_m)
            self._scale, self._alignment.is_done = scale or self._scale, scale == 1
        if self._scale != 1:
            self._alignment.hurry()
            raise unregistered(f"its edges fit the image's only when scaled by {self._scale:.2f}")
        if self._shape.is_due() and (verdict := is_range(depth_m, self._lengths)) is not None:
            self.is_range, self._shape.is_done = verdict, not verdict
        return depth_m / self._lengths if self.is_range else depth_m
