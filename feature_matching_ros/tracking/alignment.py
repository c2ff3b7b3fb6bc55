"""Lucas-Kanade alignment of 8x8 windows, whatever their brightness and contrast.

Besides the shift it fits one small deformation: the slant of the ground between a stereo pair, or
the growth of what comes nearer between frames. Left out, either would bias the shift.
"""

from typing import NamedTuple

import numpy as np

from feature_matching_ros.support.formulas import invert_symmetric
from feature_matching_ros.support.kernels import inlined
from feature_matching_ros.support.lanes import WINDOW, convert, load, load_window, total

Single = float | np.float32

AREA = WINDOW * WINDOW
_DOWN, _ACROSS = (np.indices((WINDOW, WINDOW), np.float32) - np.float32(3.5)).reshape(2, AREA)
_MAX_ITERATIONS = 6
_CONVERGED_PX = np.float32(0.06)
# Smoothing leaves a window about this many times fewer independent pixels than it has.
_NOISE_CORRELATION = np.float32(6)
_LEAST_VARIANCE = np.float32(0.3)  # grey levels squared: rounding alone


class AlignmentPrior(NamedTuple):
    """What is known before aligning. Sigmas are in pixels, or pixels a pixel."""

    y_sigma: float
    shear: float  # the deformation moves a pixel at (x, y) by (shear * y + growth * x, growth * y)
    growth: float
    amount: float  # how much of that deformation is expected
    amount_sigma: float


class Alignment(NamedTuple):
    x: Single  # of the window's top left pixel in the target
    y: Single
    variance_x: Single
    variance_y: Single
    amount: Single
    correlation: Single  # -1 where the window left the target or did not converge


@inlined
def align(
    source: np.ndarray,
    at: int,
    source_width: int,
    target: np.ndarray,
    target_shape: tuple[int, int],
    start: tuple[Single, Single],
    prior: AlignmentPrior,
) -> Alignment:
    """Finds the source's window, whose top left pixel is at a flat index, in the target."""
    one, half = np.float32(1), np.float32(0.5)
    template = _centred(_window(source, at, source_width))
    across = _window(source, at + 1, source_width) - _window(source, at - 1, source_width)
    down = _window(source, at + source_width, source_width)
    down -= _window(source, at - source_width, source_width)
    offset_x, offset_y = load(_ACROSS, 0, AREA), load(_DOWN, 0, AREA)
    deformation = across * (offset_y * prior.shear + offset_x * prior.growth)
    deformation = _centred(deformation + down * offset_y * prior.growth) * half
    across, down = _centred(across) * half, _centred(down) * half
    template -= deformation * prior.amount
    energy = total(template * template) + one

    # The priors are weighed against a typical mismatch, as this one's is not known yet.
    noise = _NOISE_CORRELATION * (_LEAST_VARIANCE + energy * np.float32(0.02 / AREA))
    y_information = noise / np.float32(prior.y_sigma) ** 2
    xx, xy, xa = total(across * across) + one, total(across * down), total(across * deformation)
    yy, ya = total(down * down) + y_information, total(down * deformation)
    aa = total(deformation * deformation) + noise / np.float32(prior.amount_sigma) ** 2
    xx, xy, xa, yy, ya, aa = invert_symmetric(xx, xy, xa, yy, ya, aa)

    height, width = target_shape
    x, y = np.float32(start[0]), np.float32(start[1])
    for _ in range(_MAX_ITERATIONS):
        if not (0 <= x < width - WINDOW and 0 <= y < height - WINDOW):
            break
        seen = _centred(_interpolated(target, width, x, y))
        error = template - seen * np.sqrt(energy / (total(seen * seen) + one))
        gradient_x, gradient_a = total(error * across), total(error * deformation)
        gradient_y = total(error * down) + y_information * (np.float32(start[1]) - y)
        step_x = xx * gradient_x + xy * gradient_y + xa * gradient_a
        step_y = xy * gradient_x + yy * gradient_y + ya * gradient_a
        x, y = x + step_x, y + step_y
        if max(abs(step_x), abs(step_y)) < _CONVERGED_PX:
            extra = xa * gradient_x + ya * gradient_y + aa * gradient_a
            error -= deformation * extra + across * step_x + down * step_y
            mismatch = total(error * error)
            noise = _NOISE_CORRELATION * (_LEAST_VARIANCE + mismatch / np.float32(AREA))
            amount = np.float32(prior.amount) + extra
            return Alignment(x, y, noise * xx, noise * yy, amount, one - half * mismatch / energy)
    return Alignment(x, y, one, one, one, -one)


@inlined
def _window(image: np.ndarray, at: int, width: int) -> np.ndarray:
    return convert(load_window(image, at, width), np.float32)


@inlined
def _centred(window: np.ndarray) -> np.ndarray:
    return window - total(window) * np.float32(1 / AREA)


@inlined
def _interpolated(image: np.ndarray, width: int, x: Single, y: Single) -> np.ndarray:
    column, row = int(x), int(y)
    right, low = x - np.float32(column), y - np.float32(row)
    at = row * width + column
    upper, lower = _window(image, at, width), _window(image, at + width, width)
    upper += (_window(image, at + 1, width) - upper) * right
    lower += (_window(image, at + width + 1, width) - lower) * right
    return upper + (lower - upper) * low
