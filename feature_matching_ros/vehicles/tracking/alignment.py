"""Measures how a vehicle's image has moved and grown, by inverse compositional Lucas-Kanade.

Detected boxes jitter by several percent of their size. The image itself gives the scale to a few
tenths of a percent, which the time to collision needs. A patch is a grid of cell means, taken from
an integral image, so that it does not alias at any scale.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from feature_matching_ros.support.formulas import invert_symmetric
from feature_matching_ros.support.kernels import borrowing, inlined

_CELLS = (8, 20)  # along each side of the coarse and the fine patch
# In box sizes from its centre. That leaves out most background, but has the roof's edge, or some of
# the cargo that the box of a distant truck misses.
_BODY_SIDE, _BODY_TOP = 0.4, 0.6
_MIN_SIDE_PX = 10
_MIN_CONTRAST = 2.0  # grey levels
_MIN_CORRELATION = 0.7
_MAX_ITERATIONS = 8
_SEARCH_SIZES = 1.6
_MAX_AREA_PX = 2**23 / _SEARCH_SIZES**2  # so that the integral image fits 32 bits
_MIN_SCALE_SIGMA = 0.0015
_ALIASING_PX = 0.15  # sharp edges snap to the pixels, which the residuals hardly show
_CORRELATED_CELLS = 6.0  # neighbouring residuals are alike


class Warp(NamedTuple):
    """Where a template's box is in another image."""

    u: float  # of its centre
    v: float
    scale: float
    scale_sigma: float = math.inf  # relative


class Template:
    """A vehicle's appearance in one frame. Its box may reach beyond the image."""

    def __init__(self, grey: np.ndarray, u: float, v: float, width: float, height: float) -> None:
        left, right = (
            max(u - _BODY_SIDE * width, 0.0),
            min(u + _BODY_SIDE * width, float(grey.shape[1])),
        )
        top, bottom = (
            max(v - _BODY_TOP * height, 0.0),
            min(v + _BODY_SIDE * height, float(len(grey))),
        )
        middle_u, middle_v = (left + right) / 2, (top + bottom) / 2
        self._offset, self._size = (middle_u - u, middle_v - v), (right - left, bottom - top)
        self._patches: list[np.ndarray] = []
        if min(self._size) >= _MIN_SIDE_PX and math.prod(self._size) < _MAX_AREA_PX:
            integral, left, top = _integral(grey, middle_u, middle_v, *self._size)
            self._patches = [np.empty((cells, cells)) for cells in _CELLS]
            for patch in self._patches:
                _sample(integral, middle_u - left, middle_v - top, *self._size, patch)

    def align(self, grey: np.ndarray, guess: Warp) -> Warp | None:
        """Refines the guess. None if the vehicle has no texture, or no longer looks the same."""
        if not self._patches or math.prod(self._size) * guess.scale**2 > _MAX_AREA_PX:
            return None
        (offset_u, offset_v), (width, height), scale = self._offset, self._size, guess.scale
        u, v, reach = guess.u + scale * offset_u, guess.v + scale * offset_v, scale * _SEARCH_SIZES
        integral, left, top = _integral(grey, u, v, reach * width, reach * height)
        state, correlation, sigma = np.array([u - left, v - top, scale]), 0.0, 0.0
        for patch in self._patches:
            correlation, sigma = _align(integral, patch, width, height, state, np.empty_like(patch))
        if not (correlation > _MIN_CORRELATION and sigma < 1):
            return None
        u, v, scale = state.tolist()
        u, v = u + left - scale * offset_u, v + top - scale * offset_v
        by_aliasing = _ALIASING_PX / math.sqrt(width * height)
        return Warp(u, v, scale, math.hypot(sigma, _MIN_SCALE_SIGMA, by_aliasing))


def _integral(
    grey: np.ndarray, u: float, v: float, width: float, height: float
) -> tuple[np.ndarray, int, int]:
    """The integral image around (u, v), cut to the image and never empty, and its left and top."""
    left = int(min(max(u - width / 2, 0), grey.shape[1] - 1))
    top = int(min(max(v - height / 2, 0), len(grey) - 1))
    right, bottom = int(max(u + width / 2, left)) + 1, int(max(v + height / 2, top)) + 1
    return cv2.integral(grey[top:bottom, left:right]), left, top


@borrowing
def _sample(
    integral: np.ndarray, u: float, v: float, width: float, height: float, patch: np.ndarray
) -> None:
    """Fills the patch with the means of the cells around (u, v). NaN outside the image."""
    cells = len(patch)
    step_u, step_v = width / cells, height / cells
    for row in range(cells + 1):
        bottom, before = v + (row - cells / 2) * step_v, np.nan
        for column in range(cells + 1):
            corner = _sum_up_to(integral, u + (column - cells / 2) * step_u, bottom)
            if column:
                above = (corner - before) / (step_u * step_v)
                if row:
                    patch[row - 1, column - 1] += above
                if row < cells:
                    patch[row, column - 1] = -above
            before = corner


@inlined
def _sum_up_to(integral: np.ndarray, u: float, v: float) -> float:
    rows, columns = integral.shape
    if not (-1e-6 <= u <= columns - 1 + 1e-6 and -1e-6 <= v <= rows - 1 + 1e-6):
        return np.nan
    x, y = min(int(u), columns - 2), min(int(v), rows - 2)
    upper = integral[y, x] + (u - x) * (integral[y, x + 1] - integral[y, x])
    lower = integral[y + 1, x] + (u - x) * (integral[y + 1, x + 1] - integral[y + 1, x])
    return upper + (v - y) * (lower - upper)


@borrowing
def _align(
    integral: np.ndarray,
    template: np.ndarray,
    width: float,
    height: float,
    state: np.ndarray,
    patch: np.ndarray,
) -> tuple[float, float]:
    """Improves the state (u, v, scale) in place. Returns the correlation and the scale's sigma."""
    cells, correlation, sigma, variance = len(template), 0.0, math.inf, 1e4
    for _ in range(_MAX_ITERATIONS):
        _sample(integral, state[0], state[1], state[2] * width, state[2] * height, patch)
        gain, bias, correlation = _match_exposure(template, patch)
        if not correlation > 0:
            break
        uu = uv = us = vv = vs = ss = by_u = by_v = by_s = squares = weights = 0.0
        for row in range(1, cells - 1):
            for column in range(1, cells - 1):
                residual = gain * patch[row, column] + bias - template[row, column]
                if not abs(residual) < math.inf:
                    continue
                du = (template[row, column + 1] - template[row, column - 1]) / 2
                dv = (template[row + 1, column] - template[row - 1, column]) / 2
                ds = du * (column + 0.5 - cells / 2) + dv * (row + 0.5 - cells / 2)
                # Cauchy's weight, against background and reflections. Edges may misfit more.
                weight = 1 / (1 + residual * residual / (4 * variance + 0.04 * (du * du + dv * dv)))
                uu, uv, us = uu + weight * du * du, uv + weight * du * dv, us + weight * du * ds
                vv, vs, ss = vv + weight * dv * dv, vs + weight * dv * ds, ss + weight * ds * ds
                weighted = weight * residual
                by_u, by_v, by_s = by_u + weighted * du, by_v + weighted * dv, by_s + weighted * ds
                squares, weights = squares + weighted * residual, weights + weight
        a, b, c, d, e, f = invert_symmetric(uu + 1, uv, us, vv + 1, vs, ss + 1)
        step_u, step_v = a * by_u + b * by_v + c * by_s, b * by_u + d * by_v + e * by_s
        step_s = min(max(c * by_u + e * by_v + f * by_s, -0.2), 0.2)
        state[2] /= 1 + step_s
        state[0] -= state[2] * step_u * width / cells
        state[1] -= state[2] * step_v * height / cells
        variance = squares / weights + 0.1
        sigma = math.sqrt(_CORRELATED_CELLS * variance * f)
        if abs(step_u) + abs(step_v) + abs(step_s) * cells < 0.05:
            break
    return correlation, sigma


@inlined
def _match_exposure(template: np.ndarray, patch: np.ndarray) -> tuple[float, float, float]:
    """The gain and bias that give the patch the template's mean and contrast; the correlation."""
    count = t = p = tt = tp = pp = 0.0
    for row in range(len(patch)):
        for column in range(len(patch)):
            a, b = template[row, column], patch[row, column]
            if abs(b) < math.inf:
                count, t, p = count + 1, t + a, p + b
                tt, tp, pp = tt + a * a, tp + a * b, pp + b * b
    tt, tp, pp = tt - t * t / count, tp - t * p / count, pp - p * p / count
    if not (count > patch.size / 4 and min(tt, pp) > count * _MIN_CONTRAST**2):
        return 1.0, 0.0, 0.0
    gain = math.sqrt(tt / pp)
    return gain, (t - gain * p) / count, tp / math.sqrt(tt * pp)
