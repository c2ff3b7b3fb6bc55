"""Convolution layers on feature maps of rows x columns x channels, with a border of zeros.

The products are our own kernel: ROS machines often have the slow reference BLAS, and OpenBLAS's
idle threads would use more CPU than the whole detector.
"""

import math
from typing import Any

import numpy as np
from numpy import float32

from feature_matching_ros.support import lanes
from feature_matching_ros.support.kernels import borrowing, inlined
from feature_matching_ros.vehicles.hog import CHANNELS

BLOCK = 16  # output channels that are computed together
_CELLS = 6  # and cells: their sums fill 12 of AVX2's 16 registers


def empty_maps(shapes: dict[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    """Feature maps with these rows, columns and channels inside their borders."""
    padded = {name: (r + 2, c + 2, channels) for name, (r, c, channels) in shapes.items()}
    block = np.zeros(sum(map(math.prod, padded.values())) + BLOCK, float32)
    start, maps = -block.ctypes.data // block.itemsize % BLOCK, {}  # at a cache line
    for name, shape in padded.items():
        maps[name] = block[start : (start := start + math.prod(shape))].reshape(shape)
    return maps


def packed(weights: np.ndarray) -> np.ndarray:
    """Weights of outputs x inputs x rows x columns, in the order in which `convolve` reads them."""
    blocks = weights.reshape(-1, BLOCK, *weights.shape[1:])
    return np.ascontiguousarray(blocks.transpose(0, 3, 4, 2, 1), float32)


@borrowing
def standardise(cells: np.ndarray, mean: float, spread: float, output: np.ndarray) -> None:
    """Writes HOG features of channels x rows x columns into a feature map."""
    gain, offset = float32(1 / spread), float32(mean)
    for row in range(cells.shape[1]):
        for column in range(cells.shape[2]):
            for channel in range(CHANNELS):
                value = float32(cells[channel, row, column])
                output[row + 1, column + 1, channel] = (value - offset) * gain


def convolve(
    source: np.ndarray,
    weights: np.ndarray,
    biases: np.ndarray,
    stride: int,
    added: np.ndarray | None,
    relu: bool,
    output: np.ndarray,
) -> None:
    """output = relu(source * weights + biases + added), for `packed` weights.

    `added` may have half the output's rows and columns: each of its cells then serves four.
    """
    shift = -1 if added is None else int(added.shape != output.shape)
    added = output if added is None else added
    _convolve(source, weights, biases, stride, added, shift, 0.0 if relu else -np.inf, output)


@borrowing
def _convolve(
    source: np.ndarray,
    weights: np.ndarray,
    biases: np.ndarray,
    stride: int,
    added: np.ndarray,
    added_shift: int,
    floor: float,
    output: np.ndarray,
) -> None:
    """The last cell is repeated to fill the last group."""
    blocks, size = weights.shape[:2]
    _, pitch, channels = source.shape
    columns, taps, margin = output.shape[1] - 2, size * channels, 1 - size // 2
    count = (output.shape[0] - 2) * columns
    for first in range(0, count, _CELLS):
        places = (
            divmod(first, columns),
            divmod(min(first + 1, count - 1), columns),
            divmod(min(first + 2, count - 1), columns),
            divmod(min(first + 3, count - 1), columns),
            divmod(min(first + 4, count - 1), columns),
            divmod(min(first + 5, count - 1), columns),
        )
        at_a, at_b = _start(source, places[0], stride), _start(source, places[1], stride)
        at_c, at_d = _start(source, places[2], stride), _start(source, places[3], stride)
        at_e, at_f = _start(source, places[4], stride), _start(source, places[5], stride)
        for block in range(blocks):
            a = b = c = d = e = f = lanes.load(biases, block * BLOCK, BLOCK)
            for row in range(size):
                corner = ((row + margin) * pitch + margin) * channels
                weight_at = ((block * size + row) * taps - corner) * BLOCK
                for tap in range(corner, corner + taps):
                    weight = lanes.load(weights, weight_at + tap * BLOCK, BLOCK)
                    a += weight * _value(source, at_a + tap)
                    b += weight * _value(source, at_b + tap)
                    c += weight * _value(source, at_c + tap)
                    d += weight * _value(source, at_d + tap)
                    e += weight * _value(source, at_e + tap)
                    f += weight * _value(source, at_f + tap)
            for index, total in enumerate((a, b, c, d, e, f)):
                y, x = places[index]
                if added_shift >= 0:
                    at = _inner(added, y >> added_shift, x >> added_shift)
                    total += lanes.load(added, at + block * BLOCK, BLOCK)
                total = lanes.maximum(total, floor)
                lanes.store(output, _inner(output, y, x) + block * BLOCK, total)


@inlined
def _start(source: np.ndarray, place: tuple[int, int], stride: int) -> int:
    return (place[0] * source.shape[1] + place[1]) * stride * source.shape[2]


@inlined
def _inner(feature_map: np.ndarray, row: int, column: int) -> int:
    return ((row + 1) * feature_map.shape[1] + column + 1) * feature_map.shape[2]


@inlined
def _value(feature_map: np.ndarray, at: int) -> Any:
    return lanes.total(lanes.load(feature_map, at, 1))
