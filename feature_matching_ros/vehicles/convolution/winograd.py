"""3x3 convolutions in a quarter of the multiplications: F(4x4, 3x3) of Lavin and Gray (2016).

Each tile of 6x6 inputs is transformed. There, the convolution is 36 separate matrix products over
the channels. The inverse transform gives 4x4 outputs.
"""

import functools
import threading
from typing import Any

import numpy as np

from feature_matching_ros.support import lanes
from feature_matching_ros.support.kernels import borrowing, inlined
from feature_matching_ros.vehicles.convolution import feature_maps
from feature_matching_ros.vehicles.convolution.feature_maps import BLOCK, CELLS

_INPUTS, _OUTPUTS = 6, 4  # along a side of a tile
_PLANES = _INPUTS**2
_BATCH = 3 * CELLS  # tiles that are transformed together, and stay in the cache
_WEIGHT_TRANSFORM = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)


def packed(weights: np.ndarray) -> np.ndarray:
    """Weights of outputs x inputs x 3 x 3, as planes x blocks x inputs x BLOCK."""
    planes = np.einsum("pk,wk->pw", np.kron(*[_WEIGHT_TRANSFORM] * 2), weights.reshape(-1, 9))
    blocks = planes.reshape(_PLANES, -1, BLOCK, weights.shape[1])
    return feature_maps.aligned_copy(blocks.transpose(0, 1, 3, 2))


def workspace(channels: int) -> tuple[np.ndarray, ...]:
    """The last arguments of `convolve`, which each thread reuses."""
    return _workspace(channels, threading.get_ident())


@functools.lru_cache(maxsize=16)
def _workspace(channels: int, thread: int) -> tuple[np.ndarray, ...]:
    # An odd number of cache lines for each plane spreads the planes over the cache's sets.
    planes = _PLANES, _BATCH * channels + BLOCK
    return tuple(map(feature_maps.aligned_zeros, (planes, planes, (_PLANES, BLOCK))))


@borrowing
def convolve(
    source: np.ndarray,
    weights: np.ndarray,
    biases: np.ndarray,
    added: np.ndarray,
    added_shift: int,
    floor: float,
    output: np.ndarray,
    inputs: np.ndarray,
    products: np.ndarray,
    scratch: np.ndarray,
) -> None:
    rows, columns, pitch = output.shape[0] - 2, output.shape[1] - 2, inputs.shape[1]
    across, channels, outputs = -(-columns // _OUTPUTS), source.shape[2], output.shape[2]
    tiles = across * -(-rows // _OUTPUTS)
    for first in range(0, tiles, _BATCH):
        count = min(_BATCH, tiles - first)
        for tile in range(count):
            top, left = (first + tile) // across * _OUTPUTS, (first + tile) % across * _OUTPUTS
            for channel in range(0, channels, BLOCK):
                for row in range(_INPUTS):
                    # Beyond the map, the zeros of its border are read again.
                    at = (min(top + row, rows + 1) * (columns + 2) + left) * channels + channel
                    last = columns + 1 - left
                    _transform(source, at, channels, last, scratch, row * BLOCK, _INPUTS * BLOCK)
                for column in range(_INPUTS):
                    at, to = column * _INPUTS * BLOCK, column * pitch + tile * channels + channel
                    _transform(scratch, at, BLOCK, _INPUTS, inputs, to, _INPUTS * pitch)
        _multiply(inputs, weights, count, products)
        for tile in range(count):
            top, left = (first + tile) // across * _OUTPUTS, (first + tile) % across * _OUTPUTS
            for channel in range(0, outputs, BLOCK):
                for column in range(_INPUTS):
                    at = column * pitch + tile * outputs + channel
                    for row, value in enumerate(_inverse(products, at, _INPUTS * pitch)):
                        lanes.store(scratch, (row * _INPUTS + column) * BLOCK, value)
                bias = lanes.load(biases, channel, BLOCK)
                for y in range(top, min(top + _OUTPUTS, rows)):
                    values = _inverse(scratch, (y - top) * _INPUTS * BLOCK, BLOCK)
                    for x in range(left, min(left + _OUTPUTS, columns)):
                        total = values[x - left] + bias
                        feature_maps.write(output, y, x, channel, total, added, added_shift, floor)


@inlined
def _multiply(inputs: np.ndarray, weights: np.ndarray, count: int, products: np.ndarray) -> None:
    """The last group of tiles may include stale ones, whose products are never read."""
    planes, blocks, channels, _ = weights.shape
    pitch, outputs = inputs.shape[1], blocks * BLOCK
    for plane in range(planes):
        for block in range(blocks):
            weight_at = (plane * blocks + block) * channels * BLOCK
            for tile in range(0, count, CELLS):
                at, step = plane * pitch + tile * channels, channels
                starts = at, at + step, at + 2 * step, at + 3 * step, at + 4 * step, at + 5 * step
                zero = lanes.load(weights, 0, BLOCK) * 0
                sums = feature_maps.add_products(
                    (zero, zero, zero, zero, zero, zero),
                    inputs,
                    starts,
                    0,
                    weights,
                    weight_at,
                    channels,
                )
                to = plane * pitch + tile * outputs + block * BLOCK
                for index, total in enumerate(sums):
                    lanes.store(products, to + index * outputs, total)


@inlined
def _transform(
    source: np.ndarray, at: int, step: int, last: int, target: np.ndarray, to: int, to_step: int
) -> None:
    """Of six vectors along one axis. None is read beyond the one with the index `last`."""
    a, b = lanes.load(source, at, BLOCK), lanes.load(source, at + step, BLOCK)
    c = lanes.load(source, at + 2 * step, BLOCK)
    d = lanes.load(source, at + min(3, last) * step, BLOCK)
    e = lanes.load(source, at + min(4, last) * step, BLOCK)
    f = lanes.load(source, at + min(5, last) * step, BLOCK)
    even_1, odd_1, even_2, odd_2 = e - c * 4, d - b * 4, e - c, (d - b) * 2
    lanes.store(target, to, (a - c) * 4 + even_2)
    lanes.store(target, to + to_step, even_1 + odd_1)
    lanes.store(target, to + 2 * to_step, even_1 - odd_1)
    lanes.store(target, to + 3 * to_step, even_2 + odd_2)
    lanes.store(target, to + 4 * to_step, even_2 - odd_2)
    lanes.store(target, to + 5 * to_step, f - d - odd_2 * 2)


@inlined
def _inverse(source: np.ndarray, at: int, step: int) -> tuple[Any, Any, Any, Any]:
    a, b = lanes.load(source, at, BLOCK), lanes.load(source, at + step, BLOCK)
    c, d = lanes.load(source, at + 2 * step, BLOCK), lanes.load(source, at + 3 * step, BLOCK)
    e, f = lanes.load(source, at + 4 * step, BLOCK), lanes.load(source, at + 5 * step, BLOCK)
    even_1, odd_1, even_2, odd_2 = b + c, b - c, d + e, d - e
    return a + even_1 + even_2, odd_1 + odd_2 * 2, even_1 + even_2 * 4, odd_1 + odd_2 * 8 + f
