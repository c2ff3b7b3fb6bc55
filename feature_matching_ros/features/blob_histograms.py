"""A blob's direction, and the histograms of the gradients around it, after Lowe's SIFT.

Each gradient is shared between directions by a clipped dot product and not by its angle, and is
taken on a resampled patch, so that every loop has a fixed length and vectorises.
"""

import itertools
import math
from typing import Any

import numpy as np
from numpy import float32, int32

from feature_matching_ros.features.blobs import (
    FIRST_SIGMA_PX,
    LEVELS_PER_OCTAVE,
    octaves,
    spread_out,
)
from feature_matching_ros.support import lanes
from feature_matching_ros.support.formulas import peak_offset
from feature_matching_ros.support.kernels import borrowing, inlined, kernel

HISTOGRAM_SIZE = 128  # 4 x 4 cells of 8 directions
_SIDE = 16  # gradients along a patch
_PITCH = _SIDE + 2
_SPACING_SIGMAS = 1.0
_COMPASS_SIDE = 10  # the same two, for the patch that gives the direction
_COMPASS_SPACING_SIGMAS = 1.1
_COMPASS_POINTS = 16
_SECOND_PEAK = 0.85  # a direction this strong, relative to the best, gets a row of its own
_LANES = 16


def _unit_vectors(count: int) -> np.ndarray:
    angles = 2 * np.pi * np.arange(count) / count
    return np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)


def _bell(side: int, sigma: float) -> np.ndarray:
    return np.exp(-0.5 * np.square((np.arange(side) - (side - 1) / 2) / sigma))


_DIRECTIONS, _COMPASS = _unit_vectors(8), _unit_vectors(_COMPASS_POINTS)
_COMPASS_BELL = _bell(_COMPASS_SIDE, _COMPASS_SIDE / 4)
# Gradients are laid out as their patch is, so two columns of each row are waste.
_COMPASS_WEIGHTS = np.outer(_COMPASS_BELL, [*_COMPASS_BELL, 0, 0]).astype(np.float32).ravel()
_TENTS = np.maximum(0, 1 - abs(np.arange(_SIDE) - np.linspace(1.8, 13.2, 4)[:, None]) / 3.8)
_POOLING = (_TENTS * _bell(_SIDE, _SIDE / 2)).astype(np.float32)


def described_blobs(
    image: np.ndarray, count: int, mask: np.ndarray | None = None, octave_count: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of u, v, sigma and angle, and for each a histogram of unit length.

    Each octave gets half of what is left of the count. That favours large blobs, which are all
    that the image shares with a coarser one.
    """
    frames = [np.empty((0, 4), np.float32)]
    histograms = [np.empty((0, HISTOGRAM_SIZE), np.float32)]
    for octave, (levels, blobs) in enumerate(itertools.islice(octaves(image), octave_count)):
        step = 2**octave
        blobs = spread_out(blobs, count // 2, None if mask is None else mask[::step, ::step])
        count -= len(blobs)
        found, described = _histograms(levels, blobs)
        frames.append(found * np.array([step, step, step, 1], np.float32))
        histograms.append(described)
    return np.vstack(frames), np.vstack(histograms)


def _histograms(levels: np.ndarray, blobs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    frames = _orient(levels, blobs)
    histograms = _pool_rows(levels, frames).reshape(-1, _SIDE) @ _POOLING.T
    histograms = histograms.reshape(-1, HISTOGRAM_SIZE)
    histograms /= histograms.sum(axis=1, keepdims=True) + np.float32(1e-12)
    return frames[:, :4], np.sqrt(histograms, out=histograms)


@kernel
def _orient(levels: np.ndarray, blobs: np.ndarray) -> np.ndarray:
    """Rows of u, v, sigma, angle and the level to sample."""
    frames = np.empty((2 * len(blobs), 5), np.float32)
    pitch = _COMPASS_SIDE + 2
    sampler, patch = _sampler(pitch), np.zeros(pitch * pitch + _LANES, np.float32)
    gradients = np.empty((3, _COMPASS_SIDE * pitch), np.float32)
    across, down, length = gradients[0], gradients[1], gradients[2]
    votes = np.empty(_COMPASS_POINTS, np.float32)
    found = 0
    for row in range(len(blobs)):
        u, v, level = blobs[row, 0], blobs[row, 1], round(blobs[row, 2])
        sigma = FIRST_SIGMA_PX * 2 ** (blobs[row, 2] / LEVELS_PER_OCTAVE)
        _sample(
            levels[level],
            u,
            v,
            float32(_COMPASS_SPACING_SIGMAS * sigma),
            float32(0),
            sampler,
            patch,
        )
        _gradients(patch, pitch, gradients)
        best = float32(0)
        for point in range(_COMPASS_POINTS):
            cosine, sine, total = _COMPASS[point, 0], _COMPASS[point, 1], float32(0)
            for at in range(_COMPASS_SIDE * pitch):
                share = _share(across[at], down[at], length[at], cosine, sine)
                total += _COMPASS_WEIGHTS[at] * share
            votes[point], best = total, max(best, total)
        for point in range(_COMPASS_POINTS):
            before, vote, after = votes[point - 1], votes[point], votes[point + 1 - _COMPASS_POINTS]
            if before < vote >= after and vote >= _SECOND_PEAK * best and found < len(frames):
                angle = (point + peak_offset(before, vote, after)) * 2 * math.pi / _COMPASS_POINTS
                frames[found, 0], frames[found, 1], frames[found, 2] = u, v, sigma
                frames[found, 3], frames[found, 4] = angle, level - 1
                found += 1
    return frames[:found]


@kernel
def _pool_rows(levels: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """For each frame: 4 rows of cells x 8 directions x the patch's columns."""
    pooled = np.zeros((len(frames), 4, 8 * _SIDE), np.float32)
    sampler, patch = _sampler(_PITCH), np.zeros(_PITCH * _PITCH + _LANES, np.float32)
    gradients = np.empty((3, _SIDE * _PITCH), np.float32)
    across, down, length = gradients[0], gradients[1], gradients[2]
    shares = np.empty((_SIDE, 8 * _SIDE), np.float32)
    for row in range(len(frames)):
        image, u, v = levels[int(frames[row, 4])], frames[row, 0], frames[row, 1]
        spacing, angle = _SPACING_SIGMAS * frames[row, 2], frames[row, 3]
        step_u, step_v = float32(spacing * math.cos(angle)), float32(spacing * math.sin(angle))
        _sample(image, u, v, step_u, step_v, sampler, patch)
        _gradients(patch, _PITCH, gradients)
        for line in range(_SIDE):
            for column in range(_SIDE):
                at = line * _PITCH + column
                x, y, size = across[at], down[at], length[at]
                for way in range(8):
                    share = _share(x, y, size, _DIRECTIONS[way, 0], _DIRECTIONS[way, 1])
                    shares[line, way * _SIDE + column] = share
        for cell in range(4):
            total = pooled[row, cell]
            for line in range(_SIDE):
                weight = _POOLING[cell, line]
                if weight > 0:
                    for at in range(8 * _SIDE):
                        total[at] += weight * shares[line, at]
    return pooled


@inlined
def _share(across: float, down: float, length: float, cosine: float, sine: float) -> Any:
    """A gradient's part in one direction, which falls to nothing at 53°."""
    return max(across * cosine + down * sine - float32(0.6) * length, float32(0))


@inlined
def _gradients(patch: np.ndarray, pitch: int, out: np.ndarray) -> None:
    left, right, above, below = patch[pitch:], patch[pitch + 2 :], patch[1:], patch[2 * pitch + 1 :]
    across, down, length = out[0], out[1], out[2]
    for at in range(len(across)):
        x, y = right[at] - left[at], below[at] - above[at]
        across[at], down[at], length[at] = x, y, math.sqrt(x * x + y * y)


@inlined
def _sampler(side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each point of a square grid: its offsets from the middle and, for `_sample` to fill, its
    offsets from a pixel, that pixel's index, and the four values around it."""
    count = -(-side * side // _LANES) * _LANES
    places = np.empty((4, count), np.float32)
    for at in range(count):
        places[0, at], places[1, at] = at % side - (side - 1) / 2, at // side - (side - 1) / 2
    return places, np.empty(count, np.uint32), np.empty((2, 2 * count), np.float32)


@borrowing
def _sample(
    image: np.ndarray, u: float, v: float, step_u: Any, step_v: Any, sampler: Any, out: np.ndarray
) -> None:
    """A turned square grid around (u, v), bilinear, with the image's edge repeated outwards.

    In three loops, as the first and last vectorise and gathers are slower than plain loads.
    """
    places, corners, around = sampler
    height, width = image.shape
    last_u, last_v, count = float32(width - 1.01), float32(height - 1.01), len(corners)
    for at in range(count):
        across, down = places[0, at], places[1, at]
        x = min(max(u + across * step_u - down * step_v, float32(0)), last_u)
        y = min(max(v + across * step_v + down * step_u, float32(0)), last_v)
        column, row = int32(x), int32(y)
        corners[at] = row * int32(width) + column
        places[2, at], places[3, at] = x - float32(column), y - float32(row)
    tops, bottoms = around[0], around[1]
    for at in range(count):
        lanes.store(tops, 2 * at, lanes.load(image, corners[at], 2))
        lanes.store(bottoms, 2 * at, lanes.load(image, corners[at] + width, 2))
    for at in range(count):
        top = tops[2 * at] + places[2, at] * (tops[2 * at + 1] - tops[2 * at])
        bottom = bottoms[2 * at] + places[2, at] * (bottoms[2 * at + 1] - bottoms[2 * at])
        out[at] = top + places[3, at] * (bottom - top)
