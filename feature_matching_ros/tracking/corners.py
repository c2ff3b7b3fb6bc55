"""Shi-Tomasi corners, each the strongest within a radius, which spreads them over the image.

Unlike the best of each grid cell, that choice moves with the scene, so corners are found again.
"""

import numpy as np

from feature_matching_ros.support.formulas import peak_offset
from feature_matching_ros.support.kernels import inlined, kernel
from feature_matching_ros.support.lanes import bits, convert, first_bit, load, maximum, root, store

BORDER = 9  # room for a descriptor and a patch
_RUN = 16
_WEIGHT = 4 * 9  # a central difference is twice the gradient, and 3x3 of their squares are summed


@kernel
def corner_strength(image: np.ndarray) -> np.ndarray:
    """The smaller eigenvalue of the mean 3x3 structure tensor; zero near the edges."""
    height, width = image.shape
    strength = np.zeros((height, width), np.float32)
    products = np.zeros(3 * width, np.float32)
    row_sums = np.zeros((3, 3 * width), np.float32)  # rolling: the last three rows' xx, xy and yy
    for y in range(1, height - 1):
        for start in range(1, width - 1, _RUN):
            x = min(start, width - 1 - _RUN)
            across = _difference(image, y * width + x, 1)
            down = _difference(image, y * width + x, width)
            store(products, x, across * across)
            store(products, width + x, across * down)
            store(products, 2 * width + x, down * down)
        for start in range(1, 3 * width - 1, _RUN):
            x = min(start, 3 * width - 1 - _RUN)
            store(row_sums, y % 3 * 3 * width + x, _sum_of_three(products, x - 1, 1))
        if y < 3:
            continue
        for start in range(2, width - 2, _RUN):
            x = min(start, width - 2 - _RUN)
            xx = _sum_of_three(row_sums, x, 3 * width)
            xy = _sum_of_three(row_sums, width + x, 3 * width)
            yy = _sum_of_three(row_sums, 2 * width + x, 3 * width)
            smaller = xx + yy - root((xx - yy) * (xx - yy) + 4 * xy * xy)
            store(strength, (y - 1) * width + x, smaller * (0.5 / _WEIGHT))
    return strength


@kernel
def find_peaks(strength: np.ndarray, radius: int, least: float) -> np.ndarray:
    """Rows of x, y (to a fraction of a pixel) and strength, from the top of the image down."""
    height, width = strength.shape
    peaks = np.empty(((height // radius + 1) * (width // radius + 1), 3), np.float32)
    column_best = np.zeros(width + 2 * radius + _RUN, np.float32)
    next_free_row = np.zeros(width + 2 * radius, np.int64)
    count = 0
    for y in range(BORDER, height - BORDER):
        top, bottom = max(y - radius, 0), min(y + radius + 1, height)
        for start in range(0, width, _RUN):
            x = min(start, width - _RUN)
            store(column_best, radius + x, _best_of(strength, top * width + x, width, bottom - top))
        for start in range(BORDER, width - BORDER, _RUN):
            best = maximum(_best_of(column_best, start, 1, 2 * radius + 1), least)
            found = bits(load(strength, y * width + start, _RUN) >= best)
            while found:
                x = start + first_bit(found)
                found &= found - 1
                # Equal strengths, as on a chessboard, all pass the test above.
                if x < width - BORDER and y >= next_free_row[x + radius]:
                    for near in range(x, x + 2 * radius + 1):
                        next_free_row[near] = y + radius + 1
                    peak = strength[y, x]
                    peaks[count, 0] = x + peak_offset(strength[y, x - 1], peak, strength[y, x + 1])
                    peaks[count, 1] = y + peak_offset(strength[y - 1, x], peak, strength[y + 1, x])
                    peaks[count, 2] = peak
                    count += 1
    return peaks[:count]


def strongest_peaks(peaks: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the rows of `find_peaks`, sorted by y."""
    least = float(np.partition(peaks[:, 2], -count)[-count]) if len(peaks) > count else 0.0
    return _sorted_above(peaks, least, count)


@kernel
def _sorted_above(peaks: np.ndarray, least: float, most: int) -> np.ndarray:
    """An insertion sort, as the rows are in order but for their fractions of a pixel."""
    kept, count, ties = np.empty((min(most, len(peaks)), 3), np.float32), 0, most
    for index in range(len(peaks)):
        ties -= peaks[index, 2] > least
    for index in range(len(peaks)):
        ties -= peaks[index, 2] == least
        if peaks[index, 2] > least or (peaks[index, 2] == least and ties >= 0):
            at, count = count, count + 1
            while at and kept[at - 1, 1] > peaks[index, 1]:
                kept[at, 0], kept[at, 1], kept[at, 2] = (
                    kept[at - 1, 0],
                    kept[at - 1, 1],
                    kept[at - 1, 2],
                )
                at -= 1
            kept[at, 0], kept[at, 1], kept[at, 2] = (
                peaks[index, 0],
                peaks[index, 1],
                peaks[index, 2],
            )
    return kept[:count]


@inlined
def _difference(image: np.ndarray, at: int, step: int) -> np.ndarray:
    after, before = load(image, at + step, _RUN), load(image, at - step, _RUN)
    return convert(after, np.float32) - convert(before, np.float32)


@inlined
def _sum_of_three(values: np.ndarray, at: int, step: int) -> np.ndarray:
    return (
        load(values, at, _RUN) + load(values, at + step, _RUN) + load(values, at + 2 * step, _RUN)
    )


@inlined
def _best_of(values: np.ndarray, at: int, step: int, count: int) -> np.ndarray:
    best = load(values, at, _RUN)
    for index in range(1, count):
        best = maximum(best, load(values, at + index * step, _RUN))
    return best
