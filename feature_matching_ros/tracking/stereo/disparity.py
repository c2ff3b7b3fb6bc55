"""Disparity of keypoints: a search along the coarse row, then alignment in the fine images."""

import numpy as np

from feature_matching_ros.support.kernels import inlined, kernel
from feature_matching_ros.support.lanes import (
    WINDOW,
    bits,
    convert,
    first_bit,
    load,
    lowest,
    maximum,
    minimum,
    store,
    where,
)
from feature_matching_ros.tracking.alignment import AlignmentPrior, align
from feature_matching_ros.tracking.pyramid import Pyramid

_RUN = 64  # disparities tried at once
_LANE = np.arange(_RUN, dtype=np.uint16)
_BEYOND_INFINITY = 6  # coarse pixels; noise or a knock puts far points there
_GRADIENT_CAP = 15  # so that a row of eight differences fits in a byte
_UNIQUENESS = 0.8  # the best cost over the next best
_MIN_CORRELATION = 0.85
_ROW_SIGMA_PX = 0.3  # how well rectified rows line up
_SLANT_SIGMA = 0.15  # disparity a row; for the ground it is the baseline over the camera's height


def measure_disparity(
    left: Pyramid, right: Pyramid, windows: np.ndarray, plane: np.ndarray, least: float, most: float
) -> np.ndarray:
    """Rows of disparity, its variance and the row's offset from `plane`; NaN where unmatched.

    `windows` are the top left pixels of the keypoints' windows. `plane` is the expected offset of
    the right image's rows, as `RowOffset` has it. All is in fine pixels.
    """
    step = left.coarse_step
    first = round(least / step) - _BEYOND_INFINITY
    runs = int((most - least) / step + _BEYOND_INFINITY) // _RUN + 1
    margin = runs * _RUN + abs(first)
    gradients = _gradients(left.coarse, margin), _gradients(right.coarse, margin)
    offsets = _row_offsets(windows, plane, *left.fine.shape)
    initial_disparities = _search_rows(*gradients, margin, windows, offsets, step, first, runs)
    return _refine(left.fine, right.fine, windows, offsets, initial_disparities)


@kernel
def _row_offsets(windows: np.ndarray, plane: np.ndarray, height: int, width: int) -> np.ndarray:
    offsets = np.empty(len(windows), np.float32)
    for index in range(len(windows)):
        x, y = 2 * windows[index, 0] / width - 1, 2 * windows[index, 1] / height - 1
        offsets[index] = plane[0] + plane[1] * x + plane[2] * y
    return offsets


@kernel
def _gradients(image: np.ndarray, margin: int) -> np.ndarray:
    """The capped horizontal gradient, which two cameras agree on better than on brightness."""
    height, width = image.shape
    stride = width + 2 * margin
    gradients = np.zeros((height, stride), np.uint8)
    for y in range(height):
        for start in range(1, width - 1, _RUN):
            x = min(start, width - 1 - _RUN)
            after, before = (
                load(image, y * width + x + 1, _RUN),
                load(image, y * width + x - 1, _RUN),
            )
            low = minimum(after, before)
            gradient = (
                minimum(after - low, _GRADIENT_CAP)
                + _GRADIENT_CAP
                - minimum(before - low, _GRADIENT_CAP)
            )
            store(gradients, y * stride + margin + x, gradient)
    return gradients


@kernel
def _search_rows(
    left: np.ndarray,
    right: np.ndarray,
    margin: int,
    windows: np.ndarray,
    offsets: np.ndarray,
    step: int,
    first: int,
    runs: int,
) -> np.ndarray:
    """Each window's disparity in fine pixels, or NaN where no place stands out."""
    stride, span = left.shape[1], runs * _RUN
    initial_disparities = np.full(len(windows), np.nan, np.float32)
    costs = np.empty(span, np.uint16)  # from the largest disparity down
    largest = first + span - 1
    for index in range(len(windows)):
        x = (windows[index, 0] + WINDOW // 2) // step - WINDOW // 2
        y = (windows[index, 1] + WINDOW // 2) // step - WINDOW // 2
        right_y = y + int(np.floor(offsets[index] / step + 0.5))
        if not 0 <= right_y <= len(right) - WINDOW:
            continue
        at, right_at = y * stride + margin + x, right_y * stride + margin + x - largest
        best_cost, best = np.int64(0xFFFF), 0
        for run in range(0, span, _RUN):
            cost = _row_costs(left, right, at, right_at + run)
            for row in range(stride, WINDOW * stride, stride):
                cost += _row_costs(left, right, at + row, right_at + row + run)
            store(costs, run, cost)
            least = np.int64(lowest(cost))
            if least < best_cost:
                best_cost, best = least, run + first_bit(bits(cost < least + 1))
        rival_cost = np.int64(0xFFFF)
        for run in range(0, span, _RUN):
            is_neighbour = load(_LANE, 0, _RUN) + (run - best + 2) < 5
            rivals = where(is_neighbour, 0xFFFF, load(costs, run, _RUN))
            rival_cost = min(rival_cost, np.int64(lowest(rivals)))
        if 0 < best < span - 1 and best_cost < _UNIQUENESS * rival_cost:
            before, after = np.float32(costs[best - 1]), np.float32(costs[best + 1])
            shift = (before - after) / (2 * (max(before, after) - best_cost) + 1e-6)
            initial_disparities[index] = step * (largest - best - shift)
    return initial_disparities


@inlined
def _row_costs(left: np.ndarray, right: np.ndarray, left_at: int, right_at: int) -> np.ndarray:
    cost = load(right, right_at, _RUN) * 0
    for column in range(WINDOW):
        ours, theirs = lowest(load(left, left_at + column, 1)), load(right, right_at + column, _RUN)
        cost += maximum(theirs, ours) - minimum(theirs, ours)
    return convert(cost, np.uint16)


@kernel
def _refine(
    left: np.ndarray,
    right: np.ndarray,
    windows: np.ndarray,
    offsets: np.ndarray,
    initial_disparities: np.ndarray,
) -> np.ndarray:
    measured = np.full((len(windows), 3), np.nan, np.float32)
    prior = AlignmentPrior(_ROW_SIGMA_PX, 1.0, 0.0, 0.0, _SLANT_SIGMA)
    width = left.shape[1]
    for index in range(len(windows)):
        x, y = windows[index, 0], windows[index, 1]
        start = (np.float32(x) - initial_disparities[index], np.float32(y) + offsets[index])
        if np.isnan(start[0]):
            continue
        found = align(left, y * width + x, width, right, right.shape, start, prior)
        if found.correlation > _MIN_CORRELATION and abs(found.x - start[0]) < 2:
            measured[index, 0] = x - found.x
            measured[index, 1] = found.variance_x
            measured[index, 2] = found.y - start[1]
    return measured
