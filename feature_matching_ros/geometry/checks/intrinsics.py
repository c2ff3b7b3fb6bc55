"""What a calibration's numbers alone show to be wrong."""

import numpy as np

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.support.errors import InputError

_SENSOR_SHAPES = np.array([5 / 4, 4 / 3, 3 / 2, 16 / 10, 16 / 9])
_MAX_OFFSET = 0.08  # of the principal point from the centre, as a share of the image's side
_MAX_OFFSETS = _MAX_OFFSET, 0.1  # across and down: images are cropped in height more often


def check_resolution(calibration: Calibration) -> None:
    """Refuses a principal point that is the centre of a whole image of another size.

    A crop moves the principal point too, but rarely leaves both sizes the shape of a sensor.
    """
    size = np.array([calibration.width, calibration.height])
    offset = _offset(calibration.camera_matrix, size)
    implied = 2 * size * (offset + 0.5)
    if not calibration.width or (abs(offset) < _MAX_OFFSETS).all() or implied.min() <= 0:
        return
    cx, cy = calibration.camera_matrix[:2, 2]
    finding = (
        f"the principal point ({cx:.0f}, {cy:.0f}) is the centre of an image of about "
        f"{implied[0]:.0f}x{implied[1]:.0f}, not of {size[0]}x{size[1]}"
    )
    cropped = "if the image really is cropped so, set check_calibration to false"
    shape, implied_shape = size[0] / size[1], implied[0] / implied[1]
    is_scaled = abs(np.log(implied_shape / shape)) < _MAX_OFFSET
    if is_scaled or (_is_sensor_shape(shape, 0.02) and _is_sensor_shape(implied_shape, 0.05)):
        raise InputError(
            f"{finding}: the intrinsics are from another resolution. Calibrate at this one, or, "
            + cropped
        )
    is_half = np.allclose(np.sort(offset), (-0.25, 0), atol=_MAX_OFFSET / 2)
    if is_half and shape > implied_shape and _is_sensor_shape(implied_shape, 0.05):
        raise InputError(
            f"{finding}: the image may hold two views side by side. Give a calibration of one "
            f"view's size for each, or, {cropped}"
        )


def has_lens_of_a_larger_image(calibration: Calibration) -> bool:
    """Whether P fits the image and K does not: it was rectified and cropped, as KITTI's are."""
    size = np.array([calibration.width, calibration.height])
    raw, rectified = (_offset(m, size) for m in (calibration.camera_matrix, calibration.projection))
    is_centred = abs(rectified).max() < _MAX_OFFSET
    return bool(is_centred and raw.min() > 0 and (raw - rectified).max() > _MAX_OFFSET)


def _offset(matrix: np.ndarray, size: np.ndarray) -> np.ndarray:
    return (matrix[:2, 2] + 0.5) / np.maximum(size, 1) - 0.5


def _is_sensor_shape(shape: float, tolerance: float) -> bool:
    return bool(abs(np.log(_SENSOR_SHAPES / max(shape, 1 / shape))).min() < tolerance)
