"""The determinant-of-Hessian blob detector, in a Gaussian scale space."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from feature_matching_ros.support import lanes
from feature_matching_ros.support.formulas import peak_offset
from feature_matching_ros.support.kernels import borrowing, inlined, kernel

LEVELS_PER_OCTAVE = 3
FIRST_SIGMA_PX = 1.2
_CAMERA_SIGMA_PX = 0.5  # the blur that any image is taken to have already
_SIGMAS_PX = FIRST_SIGMA_PX * 2 ** (np.arange(LEVELS_PER_OCTAVE + 2) / LEVELS_PER_OCTAVE)
_BLURS_PX = np.sqrt(np.diff(np.square([_CAMERA_SIGMA_PX, *_SIGMAS_PX])))
_RADII = np.rint(2.6 * _BLURS_PX).astype(np.int64)
_STEPS = np.arange(_RADII.max() + 1)
_GAUSSIANS = np.exp(-0.5 * np.square(_STEPS / _BLURS_PX[:, None])) * (_RADII[:, None] >= _STEPS)
_TAPS = (_GAUSSIANS / (2 * _GAUSSIANS.sum(axis=1, keepdims=True) - 1)).astype(
    np.float32
)  # from the middle
_NORMALISERS = (_SIGMAS_PX**4).astype(np.float32)
_SMALLEST_SIDE_PX = 24
_BORDER_PX = 5
_CELL_PX = 40
_MIN_RESPONSE = 0.02  # in grey levels squared: about what rounding to 8 bits gives
_BLUR_LANES, _LANES = 64, 16


def octaves(image: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each octave's (levels, height, width) stack, and its (n, 4) blobs: u, v, level, response.

    Pixel (u, v) of one stack is (2u, 2v) of the one before.
    """
    depth, first_blurred = len(_TAPS), 0
    while min(image.shape) >= _SMALLEST_SIDE_PX:
        # Vectors read beyond the end of a row, so there is a level to spare.
        levels = np.empty((depth + 1, *image.shape), np.float32)[:depth]
        levels[first_blurred - 1] = image  # the last level is not written until this has been read
        pitch = (image.shape[1] // _BLUR_LANES + 2) * _BLUR_LANES
        line, response = np.zeros(pitch, np.float32), np.zeros((depth, 3, pitch), np.float32)
        blobs = np.empty((image.size // 16, 4), np.float32)
        yield levels, blobs[: _sweep(levels, first_blurred, line, response, blobs)]
        image, first_blurred = levels[LEVELS_PER_OCTAVE, ::2, ::2], 1


def select_by_grid(blobs: np.ndarray, count: int, usable: np.ndarray | None = None) -> np.ndarray:
    """Grid bucketing: every cell gives its strongest blobs first. The selection then depends on
    neither the exposure nor the rest of the image."""
    u, v = blobs[:, :2].T.astype(np.int32)
    if usable is not None:
        keep = usable[v, u] != 0
        blobs, u, v = blobs[keep], u[keep], v[keep]
    cells = v // _CELL_PX * (u.max(initial=0) // _CELL_PX + 1) + u // _CELL_PX
    return blobs[_round_robin(np.argsort(-blobs[:, 3]), cells, count)]


@kernel
def _round_robin(strongest_first: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    """Marks `count` rows: the best of each cell, then the second best of each, and so on."""
    rows = len(cells)
    taken = np.zeros(cells.max() + 1 if rows else 0, np.int64)
    ranks, rank_sizes = np.zeros(rows, np.int64), np.zeros(rows + 1, np.int64)
    for row in strongest_first:
        ranks[row] = taken[cells[row]]
        taken[cells[row]] += 1
        rank_sizes[ranks[row]] += 1
    for rank in range(rows):
        rank_sizes[rank] = min(rank_sizes[rank], count)
        count -= rank_sizes[rank]
    chosen = np.zeros(rows, np.bool_)
    for row in strongest_first:
        chosen[row] = rank_sizes[ranks[row]] > 0
        rank_sizes[ranks[row]] -= 1
    return chosen


@borrowing
def _sweep(
    levels: np.ndarray,
    first_blurred: int,
    line: np.ndarray,
    response: np.ndarray,
    blobs: np.ndarray,
) -> int:
    """Blurs the levels and counts the blobs. Each step trails the one before by only a few rows,
    which are then still in the cache."""
    depth, height, _ = levels.shape
    found = 0
    for front in range(height + depth * _TAPS.shape[1]):
        v = front
        for level in range(first_blurred, depth):
            v -= _RADII[level]
            if 0 <= v < height:
                _blur_row(levels[level - 1], v, level, line, levels[level, v])
        if _BORDER_PX <= v <= height - _BORDER_PX + 1:
            _hessian_row(levels, v - 1, response)
            if v - 2 >= _BORDER_PX:
                found = _add_peaks(response, v - 2, levels.shape[2], blobs, found)
    return found


@inlined
def _blur_row(image: np.ndarray, v: int, level: int, line: np.ndarray, out: np.ndarray) -> None:
    """Down the columns and then along the row, with the image mirrored about its edges."""
    height, width = image.shape
    radius, taps, bottom = _RADII[level], _TAPS[level], height - 1
    for u in range(0, width, _BLUR_LANES):
        total = lanes.load(image, v * width + u, _BLUR_LANES) * taps[0]
        for step in range(1, radius + 1):
            above, below = abs(v - step) * width, (bottom - abs(bottom - v - step)) * width
            total += _both(image, above + u, below + u) * taps[step]
        lanes.store(line, radius + u, total)
    last = radius + width - 1
    for step in range(1, radius + 1):
        line[radius - step], line[last + step] = line[radius + step], line[last - step]
    for u in range(0, width, _BLUR_LANES):
        total = lanes.load(line, u + radius, _BLUR_LANES) * taps[0]
        for step in range(1, radius + 1):
            total += _both(line, u + radius - step, u + radius + step) * taps[step]
        if u + _BLUR_LANES <= width:
            lanes.store(out, u, total)
        else:
            lanes.store(line, 0, total)
            rest = out[u:]
            for at in range(len(rest)):
                rest[at] = line[at]


@inlined
def _both(values: np.ndarray, first: int, second: int) -> Any:
    return lanes.load(values, first, _BLUR_LANES) + lanes.load(values, second, _BLUR_LANES)


@inlined
def _hessian_row(levels: np.ndarray, v: int, response: np.ndarray) -> None:
    """The Hessian's determinant along one row. `response` keeps three rows of each level."""
    width = levels.shape[2]
    for level in range(len(levels)):
        image, out = levels[level], response[level, v % 3]
        for u in range(1, width - 1, _LANES):
            at = v * width + u
            up, down, twice = at - width, at + width, _at(image, at) * 2
            uu = _at(image, at - 1) + _at(image, at + 1) - twice
            vv = _at(image, up) + _at(image, down) - twice
            uv = _at(image, up - 1) + _at(image, down + 1)
            uv = (uv - _at(image, up + 1) - _at(image, down - 1)) * 0.25
            lanes.store(out, u, (uu * vv - uv * uv) * _NORMALISERS[level])


@inlined
def _add_peaks(response: np.ndarray, v: int, width: int, blobs: np.ndarray, found: int) -> int:
    depth, _, pitch = response.shape
    above, here, below = (v - 1) % 3 * pitch, v % 3 * pitch, (v + 1) % 3 * pitch
    for level in range(1, depth - 1):
        for first in range(_BORDER_PX, width - _BORDER_PX, _LANES):
            at = 3 * level * pitch + first
            peaks = _peaks(response, at + above, at + here, at + below, 3 * pitch)
            while peaks:
                u = first + lanes.first_bit(peaks)
                peaks &= peaks - 1
                if u < width - _BORDER_PX and found < len(blobs):
                    found += _refine(response, level, v, u, blobs[found])
    return found


@inlined
def _at(values: np.ndarray, index: int) -> Any:
    return lanes.load(values, index, _LANES)


@inlined
def _greatest(values: np.ndarray, at: int) -> Any:
    """Of three columns."""
    return lanes.maximum(lanes.maximum(_at(values, at - 1), _at(values, at + 1)), _at(values, at))


@inlined
def _peaks(response: np.ndarray, above: int, here: int, below: int, level_step: int) -> Any:
    """A bit for each value over its 26 neighbours. Of equal ones, the first is the peak."""
    value = _at(response, here)
    before = lanes.maximum(_greatest(response, above), _at(response, here - 1))
    after = lanes.maximum(_greatest(response, below), _at(response, here + 1))
    before = lanes.maximum(lanes.maximum(before, _at(response, here - level_step)), _MIN_RESPONSE)
    after = lanes.maximum(after, _at(response, here + level_step))
    peaks = lanes.bits((value > before) & (value >= after))
    if peaks:
        for row in (above, here, below):
            after = lanes.maximum(after, _greatest(response, row - level_step))
            after = lanes.maximum(after, _greatest(response, row + level_step))
        peaks &= lanes.bits(value >= after)
    return peaks


@inlined
def _refine(response: np.ndarray, level: int, v: int, u: int, blob: np.ndarray) -> int:
    """Fits a quadratic around a peak. Returns how many blobs that gave: 1, or 0 on a ridge."""
    above, here, below = (v - 1) % 3, v % 3, (v + 1) % 3
    value = response[level, here, u]
    left, right = response[level, here, u - 1], response[level, here, u + 1]
    up, down = response[level, above, u], response[level, below, u]
    uu, vv = left + right - 2 * value, up + down - 2 * value
    uv = (response[level, above, u - 1] + response[level, below, u + 1]) / 4
    uv -= (response[level, above, u + 1] + response[level, below, u - 1]) / 4
    determinant = uu * vv - uv * uv
    offset_u = (uv * (down - up) - vv * (right - left)) / (2 * determinant)
    offset_v = (uv * (right - left) - uu * (down - up)) / (2 * determinant)
    if not (determinant > 0 and abs(offset_u) < 1 and abs(offset_v) < 1):
        return 0
    finer, coarser = response[level - 1, here, u], response[level + 1, here, u]
    blob[0], blob[1] = u + offset_u, v + offset_v
    blob[2], blob[3] = level + peak_offset(finer, value, coarser), value
    return 1
