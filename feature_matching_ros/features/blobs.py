"""Blobs in scale space: the maxima of the Hessian's determinant, spread evenly over the image."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy import float32

from feature_matching_ros.support.formulas import peak_offset
from feature_matching_ros.support.kernels import inlined, kernel

LEVELS_PER_OCTAVE = 3
FIRST_SIGMA_PX = 1.2
_CAMERA_SIGMA_PX = 0.5  # the blur that any image is taken to have already
_SIGMAS_PX = FIRST_SIGMA_PX * 2 ** (np.arange(LEVELS_PER_OCTAVE + 2) / LEVELS_PER_OCTAVE)
_BLURS_PX = np.sqrt(np.diff(np.square([_CAMERA_SIGMA_PX, *_SIGMAS_PX])))
_TAPS = [cv2.getGaussianKernel(2 * round(2.6 * blur) + 1, blur, cv2.CV_32F) for blur in _BLURS_PX]
_NORMALISERS = (_SIGMAS_PX**4).astype(np.float32)
_SMALLEST_SIDE_PX = 24
_BORDER_PX = 5
_CELL_PX = 40
_WEAKEST = 0.02  # in grey levels squared: about what rounding to 8 bits gives


def octaves(image: np.ndarray) -> Iterator[np.ndarray]:
    """Stacks of ever more blurred copies. Pixel (u, v) of one is (2u, 2v) of the one before."""
    levels = np.empty((len(_TAPS), *image.shape), np.float32)
    cv2.sepFilter2D(image, cv2.CV_32F, _TAPS[0], _TAPS[0], dst=levels[0])
    while min(levels.shape[1:]) >= _SMALLEST_SIDE_PX:
        for level, taps in enumerate(_TAPS[1:]):
            cv2.sepFilter2D(levels[level], cv2.CV_32F, taps, taps, dst=levels[level + 1])
        yield levels
        halved = levels[LEVELS_PER_OCTAVE, ::2, ::2]
        levels = np.empty((len(_TAPS), *halved.shape), np.float32)
        levels[0] = halved


def find_blobs(levels: np.ndarray, count: int, usable: np.ndarray | None = None) -> np.ndarray:
    """Rows of u, v and fractional level. Every cell of the image gives its strongest first, so
    that the choice depends on neither the exposure nor what else is in view."""
    blobs = _maxima(levels, _NORMALISERS)
    u, v = blobs[:, :2].T.astype(np.intp)
    if usable is not None:
        keep = usable[v, u] != 0
        blobs, u, v = blobs[keep], u[keep], v[keep]
    cells = v // _CELL_PX * (levels.shape[2] // _CELL_PX + 1) + u // _CELL_PX
    chosen = _in_turns(np.argsort(-blobs[:, 3]), cells, count)
    return np.ascontiguousarray(blobs[chosen, :3])


@kernel
def _in_turns(strongest_first: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    """Marks `count` rows: the best of each cell, then the second best of each, and so on."""
    rows = len(cells)
    taken = np.zeros(cells.max() + 1 if rows else 0, np.int64)
    turns, turn_sizes = np.zeros(rows, np.int64), np.zeros(rows + 1, np.int64)
    for row in strongest_first:
        turns[row] = taken[cells[row]]
        taken[cells[row]] += 1
        turn_sizes[turns[row]] += 1
    for turn in range(rows):
        turn_sizes[turn] = min(turn_sizes[turn], count)
        count -= turn_sizes[turn]
    chosen = np.zeros(rows, np.bool_)
    for row in strongest_first:
        chosen[row] = turn_sizes[turns[row]] > 0
        turn_sizes[turns[row]] -= 1
    return chosen


@kernel
def _maxima(levels: np.ndarray, normalisers: np.ndarray) -> np.ndarray:
    """Rows of u, v, level and strength, from one sweep that keeps three rows of each level."""
    depth, height, width = levels.shape
    response = np.zeros((depth, 3, width), np.float32)
    peaks = np.zeros(width + 8, np.uint8)
    eight_peaks = peaks[: len(peaks) // 8 * 8].view(np.uint64)
    blobs = np.empty((height * width // 16, 4), np.float32)
    found = 0
    for v in range(_BORDER_PX - 2, height - _BORDER_PX):
        above, here, below = (v - 1) % 3, v % 3, (v + 1) % 3
        for level in range(depth):
            _determinants(levels[level], v + 1, normalisers[level], response[level, below])
        for level in range(1, depth - 1 if v >= _BORDER_PX else 0):
            _mark_peaks(response, level, above, here, below, peaks)
            for group in range(len(eight_peaks)):
                if eight_peaks[group] == 0:
                    continue
                for u in range(max(8 * group, _BORDER_PX), min(8 * group + 8, width - _BORDER_PX)):
                    if peaks[u] and found < len(blobs):
                        found += _refine(response, level, v, u, blobs[found])
    return blobs[:found]


@inlined
def _determinants(image: np.ndarray, v: int, normaliser: float, out: np.ndarray) -> None:
    above, here, below, inner = image[v - 1], image[v], image[v + 1], out[1:]
    for u in range(len(here) - 2):
        twice = here[u + 1] + here[u + 1]
        uu, vv = here[u] + here[u + 2] - twice, above[u + 1] + below[u + 1] - twice
        uv = float32(0.25) * (above[u] + below[u + 2] - above[u + 2] - below[u])
        inner[u] = normaliser * (uu * vv - uv * uv)


@inlined
def _mark_peaks(
    response: np.ndarray, level: int, above: int, here: int, below: int, peaks: np.ndarray
) -> None:
    top, row, bottom = response[level, above], response[level, here], response[level, below]
    finer, coarser, inner = response[level - 1, here], response[level + 1, here], peaks[1:]
    for u in range(len(row) - 2):
        value = row[u + 1]
        inner[u] = (
            (value > float32(_WEAKEST))
            & ((value > top[u]) & (value > top[u + 1]) & (value > top[u + 2]))
            & ((value > row[u]) & (value >= row[u + 2]))
            & ((value >= bottom[u]) & (value >= bottom[u + 1]) & (value >= bottom[u + 2]))
            & ((value > finer[u + 1]) & (value >= coarser[u + 1]))
        )


@kernel
def _refine(response: np.ndarray, level: int, v: int, u: int, blob: np.ndarray) -> int:
    """Fits a quadratic around a peak. Returns how many blobs that gave: 1, or 0 on a ridge."""
    above, here, below = (v - 1) % 3, v % 3, (v + 1) % 3
    value = response[level, here, u]
    for row in range(3):
        for column in range(u - 1, u + 2):
            if max(response[level - 1, row, column], response[level + 1, row, column]) > value:
                return 0
    left, right = response[level, here, u - 1], response[level, here, u + 1]
    up, down = response[level, above, u], response[level, below, u]
    uu, vv = left + right - 2 * value, up + down - 2 * value
    uv = (response[level, above, u - 1] + response[level, below, u + 1]) / 4
    uv -= (response[level, above, u + 1] + response[level, below, u - 1]) / 4
    determinant = uu * vv - uv * uv
    shift_u = (uv * (down - up) - vv * (right - left)) / (2 * determinant)
    shift_v = (uv * (right - left) - uu * (down - up)) / (2 * determinant)
    if not (determinant > 0 and abs(shift_u) < 1 and abs(shift_v) < 1):
        return 0
    finer, coarser = response[level - 1, here, u], response[level + 1, here, u]
    blob[0], blob[1] = u + shift_u, v + shift_v
    blob[2], blob[3] = level + peak_offset(finer, value, coarser), value
    return 1
