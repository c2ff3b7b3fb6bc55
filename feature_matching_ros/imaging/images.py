"""Reading and writing pictures, and the grey image that the algorithms work on."""

from pathlib import Path

import cv2
import numpy as np

from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.files import written_whole

MAX_SIDE_PX = 8192


def check_size(width: int, height: int) -> None:
    if not (0 < width <= MAX_SIDE_PX and 0 < height <= MAX_SIDE_PX):
        raise InputError(f"the image is {width}x{height}: each side must be 1 to {MAX_SIDE_PX} px")


def to_grey(image: np.ndarray) -> np.ndarray:
    """A grey, BGR or BGRA image of 8 bits as contiguous grey, copied only if it must be."""
    image = np.asarray(image)
    channels = image.shape[2] if image.ndim == 3 else 1
    if image.dtype != np.uint8 or image.ndim not in (2, 3) or channels not in (1, 3, 4):
        raise InputError(f"an image must be 8-bit grey or BGR, not {image.dtype} of {image.shape}")
    height, width = image.shape[:2]
    check_size(width, height)
    if channels == 1:
        return np.ascontiguousarray(image.reshape(height, width))
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def read_image(path: str | Path, flags: int = cv2.IMREAD_GRAYSCALE) -> np.ndarray:
    if not Path(path).is_file():
        raise InputError(f"{path} does not exist")
    image = cv2.imread(str(path), flags)
    if image is None:
        raise InputError(f"{path} is not a readable image")
    return image


def write_image(path: str | Path, image: np.ndarray) -> None:
    if not cv2.haveImageWriter(str(path)):
        raise InputError(f"{path} names no picture format: end it in .png or .jpg")
    with written_whole(path) as partial:
        partial.write_bytes(cv2.imencode(partial.suffix, image)[1].tobytes())
