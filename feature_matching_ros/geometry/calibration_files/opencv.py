"""The YAML of ROS's `camera_calibration`, and files of OpenCV's `FileStorage`.

OpenCV has no fixed names, so these are the names of its samples and of the usual tutorials.
"""

import re
from typing import Any

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.calibration_files.contents import (
    CameraEntry,
    Contents,
    numbers,
    rigid_pose,
    sized,
)

# In lower case, without underscores.
_MATRIX = "cameramatrix|intrinsics?|mtx|m|k"
_DISTORTION = "distortioncoefficients|distortioncoeffs|distortion|distcoeffs?|dist|d"
_SIDES = "1|l|left", "2|r|right"


class _Fields:
    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = {re.sub(r"[_ .]", "", str(key).lower()): fields[key] for key in fields}

    def find(self, names: str, side: str = "") -> Any:
        pattern = f"({names})({side})|({side})({names})"
        return next((v for key, v in self._fields.items() if re.fullmatch(pattern, key)), None)

    def need(self, usual_name: str, names: str, side: str = "") -> Any:
        if (entry := self.find(names, side)) is None:
            raise KeyError(usual_name)
        return entry


def read_matrices(given: dict[str, Any]) -> Contents:
    """One camera, a pair, or only the R and T of a pair, as in the sample's `extrinsics.yml`."""
    fields, contents = _Fields(given), Contents()
    if fields.find(_MATRIX, _SIDES[0]) is not None:
        contents.cameras = [
            CameraEntry(_camera(fields, side), has_projection=False) for side in _SIDES
        ]
    elif fields.find("t|translation") is None or fields.find(_MATRIX) is not None:
        camera = _camera(fields)
        return Contents([CameraEntry(camera, fields.find("projectionmatrix|p") is not None)])
    if (translation := fields.find("t|translation")) is not None:
        rotation = sized("R", fields.need("R", "r|rotation"), 9, 3)
        if rotation.size == 3:
            rotation = poses.rotation_from_vector(rotation)
        matrix = np.column_stack([rotation.reshape(3, 3), sized("T", translation, 3)])
        contents.right_from_left = rigid_pose("R with T", matrix)
    return contents


def _camera(fields: _Fields, side: str = "") -> Calibration:
    is_fisheye = str(fields.find("fisheyemodel|fisheye")).lower() in ("1", "true")
    model = fields.find("distortionmodel") or ("equidistant" if is_fisheye else "")
    return Calibration.from_matrices(
        *_size(fields),
        k=numbers(fields.need("camera_matrix", _MATRIX, side)),
        d=numbers(fields.need("distortion_coefficients", _DISTORTION, side)),
        r=() if side else numbers(fields.find("rectificationmatrix|r") or ()),
        p=() if side else numbers(fields.find("projectionmatrix|p") or ()),
        distortion_model=str(model),
    )


def _size(fields: _Fields) -> tuple[int, int]:
    size = fields.find("imagesize|size|resolution")
    if size is None:
        size = [fields.find(f"(image)?{name}") or 0 for name in ("width", "height")]
    width, height = sized("the image size", size, 2)
    return int(width), int(height)
