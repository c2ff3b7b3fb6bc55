"""The base class of the models that need a calibrated camera."""

import math

import numpy as np

from feature_matching_ros.geometry.camera import Camera
from feature_matching_ros.ransac.model import CompiledModel
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.kernels import kernel

# As a normalised distance this is some 15 degrees, so it can only have been meant in pixels.
_LARGEST_NORMALISED_THRESHOLD = 0.25


class CalibratedModel(CompiledModel):
    """Image points and the threshold are in pixels with a camera, and normalised without one."""

    image_rows: tuple[int, ...]  # where in the data each image's (u, v) begins
    rejects_collinear = True

    def __init__(self, camera: Camera | None = None) -> None:
        if not (camera is None or isinstance(camera, Camera)):
            raise InputError(f"camera must be a geometry.Camera, not {type(camera).__name__}")
        self.camera = camera

    def prepare(self, data: np.ndarray, threshold: float) -> float:
        if self.camera is None:
            if threshold > _LARGEST_NORMALISED_THRESHOLD:
                raise InputError(
                    f"a threshold of {threshold:g} is in pixels, "
                    f"which needs {type(self).__name__}(camera)"
                )
            return threshold
        fx, fy, cx, cy = map(
            float, (self.camera.fx, self.camera.fy, self.camera.cx, self.camera.cy)
        )
        for row in self.image_rows:
            _normalise(data, row, fx, fy, cx, cy)
        return threshold / math.sqrt(fx * fy)


@kernel
def _normalise(data: np.ndarray, row: int, fx: float, fy: float, cx: float, cy: float) -> None:
    for pair in range(data.shape[1]):
        data[row, pair] = (data[row, pair] - cx) / fx
        data[row + 1, pair] = (data[row + 1, pair] - cy) / fy
