"""A blob's orientation and its descriptor of gradient histograms, after SIFT and RootSIFT.

Each gradient is assigned to orientation bins by a clipped dot product, not by its angle, and is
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
    select_by_grid,
)
from feature_matching_ros.support import lanes
from feature_matching_ros.support.formulas import peak_offset
from feature_matching_ros.support.kernels import borrowing, inlined, kernel

HISTOGRAM_SIZE = 128  # 4 x 4 cells of 8 directions
_SIDE = 16  # gradients along a patch
_PITCH = _SIDE + 2
_SPACING_SIGMAS = 1.0
_ORIENTATION_SIDE = 10  # the same two, for the patch that gives the orientation
_ORIENTATION_SPACING_SIGMAS = 1.1
_ORIENTATION_BINS = 16
_SECOND_PEAK = 0.85  # an orientation this strong, relative to the best, gets a row of its own
_LEAST_COSINE = float32(0.6)  # a gradient's vote for a direction falls to zero at 53°
_LANES = 16


def _unit_vectors(count: int) -> np.ndarray:
    angles = 2 * np.pi * np.arange(count) / count
    return np.array([np.cos(angles), np.sin(angles)], np.float32)


def _gaussian(side: int, sigma: float) -> np.ndarray:
    return np.exp(-0.5 * np.square((np.arange(side) - (side - 1) / 2) / sigma))


_DIRECTIONS, _BIN_DIRECTIONS = _unit_vectors(8), _unit_vectors(_ORIENTATION_BINS)
_ORIENTATION_WINDOW = _gaussian(_ORIENTATION_SIDE, _ORIENTATION_SIDE / 4)
# Gradients are laid out as their patch is, so two columns of each row are unused.
_ORIENTATION_WEIGHTS = (
    np.outer(_ORIENTATION_WINDOW, [*_ORIENTATION_WINDOW, 0, 0]).astype(np.float32).ravel()
)
_TRIANGLES = np.maximum(0, 1 - abs(np.arange(_SIDE) - np.linspace(1.8, 13.2, 4)[:, None]) / 3.8)
_POOLING = (_TRIANGLES * _gaussian(_SIDE, _SIDE / 2)).astype(np.float32)


def described_blobs(
    image: np.ndarray, count: int, mask: np.ndarray | None = None, octave_count: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Finds about `count` blobs in a (height, width) grey image, where `mask` is not zero.

    Returns (n, 4) keypoints of u, v, sigma (pixels) and angle (radians), and their (n, 128)
    descriptors of unit length.

    Each octave gets half of what is left of the count. That favours large blobs, which are all
    that the image votes with a coarser one.
    """
    keypoints = [np.empty((0, 4), np.float32)]
    histograms = [np.empty((0, HISTOGRAM_SIZE), np.float32)]
    for octave, (levels, blobs) in enumerate(itertools.islice(octaves(image), octave_count)):
        step = 2**octave
        blobs = select_by_grid(blobs, count // 2, None if mask is None else mask[::step, ::step])
        count -= len(blobs)
        oriented = _orient(levels, blobs)
        keypoints.append(oriented[:, :4] * np.array([step, step, step, 1], np.float32))
        histograms.append(_histograms(levels, oriented))
    return np.vstack(keypoints), np.vstack(histograms)


@kernel
def _orient(levels: np.ndarray, blobs: np.ndarray) -> np.ndarray:
    """Rows of u, v, sigma, angle and the level to sample."""
    keypoints = np.empty((2 * len(blobs), 5), np.float32)
    pitch = _ORIENTATION_SIDE + 2
    sampler, patch = _sampler(pitch), np.zeros(pitch * pitch + _LANES, np.float32)
    gradients = np.empty((3, _ORIENTATION_SIDE * pitch), np.float32)
    dx, dy, length = gradients[0], gradients[1], gradients[2]
    votes = np.empty(_ORIENTATION_BINS, np.float32)
    found = 0
    for row in range(len(blobs)):
        u, v, level = blobs[row, 0], blobs[row, 1], round(blobs[row, 2])
        sigma = FIRST_SIGMA_PX * 2 ** (blobs[row, 2] / LEVELS_PER_OCTAVE)
        _sample(
            levels[level],
            u,
            v,
            float32(_ORIENTATION_SPACING_SIGMAS * sigma),
            float32(0),
            sampler,
            patch,
        )
        _gradients(patch, pitch, gradients)
        best = float32(0)
        for orientation in range(_ORIENTATION_BINS):
            cosine, sine = _BIN_DIRECTIONS[0, orientation], _BIN_DIRECTIONS[1, orientation]
            total = float32(0)
            for at in range(_ORIENTATION_SIDE * pitch):
                vote = dx[at] * cosine + dy[at] * sine - _LEAST_COSINE * length[at]
                total += _ORIENTATION_WEIGHTS[at] * max(vote, float32(0))
            votes[orientation], best = total, max(best, total)
        for orientation in range(_ORIENTATION_BINS):
            before, vote, after = (
                votes[orientation - 1],
                votes[orientation],
                votes[orientation + 1 - _ORIENTATION_BINS],
            )
            if before < vote >= after and vote >= _SECOND_PEAK * best and found < len(keypoints):
                angle = (
                    (orientation + peak_offset(before, vote, after))
                    * 2
                    * math.pi
                    / _ORIENTATION_BINS
                )
                keypoints[found, 0], keypoints[found, 1], keypoints[found, 2] = u, v, sigma
                keypoints[found, 3], keypoints[found, 4] = angle, level - 1
                found += 1
    return keypoints[:found]


@kernel
def _histograms(levels: np.ndarray, keypoints: np.ndarray) -> np.ndarray:
    """For each keypoint: 4 rows of cells x 8 directions x 4 columns of cells."""
    histograms = np.empty((len(keypoints), HISTOGRAM_SIZE), np.float32)
    sampler, patch = _sampler(_PITCH), np.zeros(_PITCH * _PITCH + _LANES, np.float32)
    gradients = np.empty((3, _SIDE * _PITCH), np.float32)
    lines, cells = np.empty((_SIDE, 4 * 8), np.float32), np.empty((4, 4, 8), np.float32)
    for row in range(len(keypoints)):
        image, u, v = levels[int(keypoints[row, 4])], keypoints[row, 0], keypoints[row, 1]
        spacing, angle = _SPACING_SIGMAS * keypoints[row, 2], keypoints[row, 3]
        step_u, step_v = float32(spacing * math.cos(angle)), float32(spacing * math.sin(angle))
        _sample(image, u, v, step_u, step_v, sampler, patch)
        _gradients(patch, _PITCH, gradients)
        _pool(gradients, lines, cells)
        total = float32(1e-12)
        for value in cells.flat:
            total += value
        for at in range(HISTOGRAM_SIZE):
            histograms[row, at] = math.sqrt(cells[at // 32, at % 4, at // 4 % 8] / total)
    return histograms


@borrowing
def _pool(gradients: np.ndarray, lines: np.ndarray, cells: np.ndarray) -> None:
    """Sums the votes along each line of the patch, and then down. The lanes are the directions."""
    cosines, sines = lanes.load(_DIRECTIONS, 0, 8), lanes.load(_DIRECTIONS, 8, 8)
    for line in range(_SIDE):
        a = b = c = d = cosines * 0
        for column in range(_SIDE):
            at = line * _PITCH + column
            along = cosines * gradients[0, at] + sines * gradients[1, at]
            votes = lanes.maximum(along - _LEAST_COSINE * gradients[2, at], 0)
            a, b = a + votes * _POOLING[0, column], b + votes * _POOLING[1, column]
            c, d = c + votes * _POOLING[2, column], d + votes * _POOLING[3, column]
        for cell, sums in enumerate((a, b, c, d)):
            lanes.store(lines[line], 8 * cell, sums)
    for cell in range(4):
        total = lanes.load(lines, 0, 32) * _POOLING[cell, 0]
        for line in range(1, _SIDE):
            total += lanes.load(lines, 32 * line, 32) * _POOLING[cell, line]
        lanes.store(cells, 32 * cell, total)


@inlined
def _gradients(patch: np.ndarray, pitch: int, out: np.ndarray) -> None:
    left, right, above, below = patch[pitch:], patch[pitch + 2 :], patch[1:], patch[2 * pitch + 1 :]
    dx, dy, length = out[0], out[1], out[2]
    for at in range(len(dx)):
        x, y = right[at] - left[at], below[at] - above[at]
        dx[at], dy[at], length[at] = x, y, math.sqrt(x * x + y * y)


@inlined
def _sampler(side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each point of a square grid: its offsets from the middle and, for `_sample` to fill, its
    offsets from a pixel, that pixel's index, and the four values around it."""
    count = -(-side * side // _LANES) * _LANES
    offsets = np.empty((4, count), np.float32)
    for at in range(count):
        offsets[0, at], offsets[1, at] = at % side - (side - 1) / 2, at // side - (side - 1) / 2
    return offsets, np.empty(count, np.uint32), np.empty((2, 2 * count), np.float32)


@borrowing
def _sample(
    image: np.ndarray, u: float, v: float, step_u: Any, step_v: Any, sampler: Any, out: np.ndarray
) -> None:
    """A rotated square grid around (u, v), bilinear, with the image's edge repeated outwards.

    In three loops, as the first and last vectorise and gathers are slower than plain loads.
    """
    offsets, corners, around = sampler
    height, width = image.shape
    last_u, last_v, count = float32(width - 1.01), float32(height - 1.01), len(corners)
    for at in range(count):
        dx, dy = offsets[0, at], offsets[1, at]
        x = min(max(u + dx * step_u - dy * step_v, float32(0)), last_u)
        y = min(max(v + dx * step_v + dy * step_u, float32(0)), last_v)
        column, row = int32(x), int32(y)
        corners[at] = row * int32(width) + column
        offsets[2, at], offsets[3, at] = x - float32(column), y - float32(row)
    tops, bottoms = around[0], around[1]
    for at in range(count):
        lanes.store(tops, 2 * at, lanes.load(image, corners[at], 2))
        lanes.store(bottoms, 2 * at, lanes.load(image, corners[at] + width, 2))
    for at in range(count):
        top = tops[2 * at] + offsets[2, at] * (tops[2 * at + 1] - tops[2 * at])
        bottom = bottoms[2 * at] + offsets[2, at] * (bottoms[2 * at + 1] - bottoms[2 * at])
        out[at] = top + offsets[3, at] * (bottom - top)
