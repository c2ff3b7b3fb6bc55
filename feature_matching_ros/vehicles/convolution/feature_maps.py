"""Feature maps of rows x columns x channels with a border of zeros, and what kernels do to them."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy import float32, uint64

from feature_matching_ros.support import lanes
from feature_matching_ros.support.kernels import borrowing, inlined

BLOCK = 16  # output channels that are computed together
CELLS = 6  # and cells: their sums fill 12 of AVX2's 16 registers


def aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Starts at a cache line."""
    block = np.zeros(math.prod(shape) + BLOCK, float32)
    start = -block.ctypes.data // block.itemsize % BLOCK
    return block[start : start + math.prod(shape)].reshape(shape)


def aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(array.shape)
    copy[:] = array
    return copy


def empty_maps(shapes: dict[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    """Feature maps with these rows, columns and channels inside their borders."""
    return {name: aligned_zeros((r + 2, c + 2, depth)) for name, (r, c, depth) in shapes.items()}


def standardise(cells: np.ndarray, mean: float, spread: float, output: np.ndarray) -> None:
    """Writes uint8 features of BLOCK channels x rows x columns into a feature map."""
    words = np.empty(2 * cells.shape[2], uint64)
    _standardise(cells, mean, spread, words, words.view(np.uint8), output)


@borrowing
def _standardise(
    cells: np.ndarray,
    mean: float,
    spread: float,
    words: np.ndarray,
    word_bytes: np.ndarray,
    output: np.ndarray,
) -> None:
    """Packing eight channels into a word transposes them in a loop that vectorises."""
    _, rows, columns = cells.shape
    for row in range(rows):
        for column in range(columns):
            low = high = uint64(0)
            for channel in range(8):
                low |= uint64(cells[channel, row, column]) << uint64(8 * channel)
                high |= uint64(cells[channel + 8, row, column]) << uint64(8 * channel)
            words[2 * column], words[2 * column + 1] = low, high
        for column in range(columns):
            values = lanes.convert(lanes.load(word_bytes, column * BLOCK, BLOCK), float32)
            lanes.store(output, _inner(output, row, column), (values - mean) * (1 / spread))


@inlined
def add_products(
    sums: Any,
    source: np.ndarray,
    starts: tuple[int, ...],
    offset: int,
    weights: np.ndarray,
    weight_at: int,
    count: int,
) -> Any:
    """Adds to each of CELLS sums `count` values of the source, each times a BLOCK of weights."""
    a, b, c, d, e, f = sums
    for tap in range(count):
        weight = lanes.load(weights, weight_at + tap * BLOCK, BLOCK)
        _prefetch(weights, weight_at + (count + tap) * BLOCK)
        a += weight * _value(source, starts[0] + offset + tap)
        b += weight * _value(source, starts[1] + offset + tap)
        c += weight * _value(source, starts[2] + offset + tap)
        d += weight * _value(source, starts[3] + offset + tap)
        e += weight * _value(source, starts[4] + offset + tap)
        f += weight * _value(source, starts[5] + offset + tap)
    return a, b, c, d, e, f


@inlined
def write(
    output: np.ndarray,
    row: int,
    column: int,
    channel: int,
    total: Any,
    added: np.ndarray,
    added_shift: int,
    floor: float,
) -> None:
    """Finishes a BLOCK of one cell, whose `total` includes the biases.

    `added` is ignored if `added_shift` is negative, and has half the resolution if it is 1.
    """
    if added_shift >= 0:
        at = _inner(added, row >> added_shift, column >> added_shift)
        total += lanes.load(added, at + channel, BLOCK)
    lanes.store(output, _inner(output, row, column) + channel, lanes.maximum(total, floor))


@inlined
def _inner(feature_map: np.ndarray, row: int, column: int) -> int:
    return ((row + 1) * feature_map.shape[1] + column + 1) * feature_map.shape[2]


@inlined
def _value(feature_map: np.ndarray, at: int) -> Any:
    return lanes.total(lanes.load(feature_map, at, 1))


@intrinsic
def _prefetch(_: Any, array: Any, at: Any) -> Any:
    """Starts to load a flat index into the cache. It may lie beyond the array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), ir.IntType(8).as_pointer())
        for_reading, to_all_levels, as_data = map(ir.IntType(32), (0, 3, 1))
        options = for_reading, to_all_levels, as_data
        lanes.call_intrinsic(builder, "prefetch.p0i8", ir.VoidType(), address, *options)
        return context.get_dummy_value()

    return types.none(array, types.intp), generate
