"""Extraction's two resolutions: it searches the coarse one and measures in the fine one."""

from typing import NamedTuple

import numpy as np

from feature_matching_ros.imaging.images import to_grey
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.kernels import kernel
from feature_matching_ros.support.lanes import convert, load, store

MAX_FINE_PIXELS = 1_000_000  # beyond this, lenses and not pixels limit the precision
MAX_UNHALVED_PIXELS = 200_000
MIN_SIDE_PX = 80  # room for the widest vector and its borders
_PIXELS_A_CORNER = 36
_RUN = 32


class Pyramid(NamedTuple):
    fine: np.ndarray
    coarse: np.ndarray
    fine_step: int  # image pixels to a fine one
    coarse_step: int  # fine pixels to a coarse one


def build_pyramid(image: np.ndarray, corners: int = 0) -> Pyramid:
    """The coarse level is the fine one where half of that has no room for so many corners."""
    image, fine_step = to_grey(image), 1
    if min(image.shape) < MIN_SIDE_PX:
        height, width = image.shape
        raise InputError(f"the image is {width}x{height}: tracking needs {MIN_SIDE_PX} px a side")
    while image.size > MAX_FINE_PIXELS and min(image.shape) >= 2 * MIN_SIDE_PX:
        image, fine_step = _halve(_read_only(image)), 2 * fine_step
    fine = _smooth(_read_only(image))
    has_room = image.size > max(MAX_UNHALVED_PIXELS, 4 * _PIXELS_A_CORNER * corners)
    if has_room and min(image.shape) >= 2 * MIN_SIDE_PX:
        return Pyramid(fine, _halve(_read_only(fine)), fine_step, 2)
    return Pyramid(fine, fine, fine_step, 1)


def _read_only(image: np.ndarray) -> np.ndarray:
    """As a message's pixels are, so that one compiled kernel serves all, with no copy."""
    view = image.view()
    view.flags.writeable = False
    return view


@kernel
def _smooth(image: np.ndarray) -> np.ndarray:
    """A 3x3 binomial blur, without which interpolation pulls measurements to whole pixels."""
    height, width = image.shape
    smooth = np.empty((height, width), np.uint8)
    sums = np.empty(width + 2, np.uint16)
    for y in range(height):
        above, here, below = max(y - 1, 0) * width, y * width, min(y + 1, height - 1) * width
        for start in range(0, width, _RUN):
            x = min(start, width - _RUN)
            outer = convert(load(image, above + x, _RUN), np.uint16)
            outer += convert(load(image, below + x, _RUN), np.uint16)
            store(sums, x + 1, outer + 2 * convert(load(image, here + x, _RUN), np.uint16))
        sums[0], sums[width + 1] = sums[1], sums[width]
        for start in range(0, width, _RUN):
            x = min(start, width - _RUN)
            summed = load(sums, x, _RUN) + 2 * load(sums, x + 1, _RUN) + load(sums, x + 2, _RUN)
            store(smooth, here + x, convert((summed + 8) >> 4, np.uint8))
    return smooth


@kernel
def _halve(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[0] // 2, image.shape[1] // 2
    half = np.empty((height, width), np.uint8)
    for y in range(height):
        upper, lower, row = image[2 * y], image[2 * y + 1], half[y]
        for x in range(width):
            summed = np.uint16(
                upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1] + 2
            )
            row[x] = summed >> 2
    return half
