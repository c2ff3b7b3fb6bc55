"""Bilinear remapping of 8-bit grey images with a fixed-point table.

It is several times faster than `cv2.remap`, as it splits each coordinate and tests the image's
border only once, when the table is made.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from feature_matching_ros.support.kernels import inlined, kernel
from feature_matching_ros.support.lanes import Lanes, convert, load, store, where

_LANES = 16
_BITS = 7  # of a position's fraction; 8 bits of a pixel times 7 fit 16-bit lanes
_ONE = 1 << _BITS
_OUTSIDE = 0xFFFF  # in place of the two fractions


class RemapTable:
    """`columns` and `rows` give each output pixel's position in an input image of the same size.

    Positions are kept to 1/128 px. Pixels from outside the input are black.
    """

    def __init__(self, columns: np.ndarray, rows: np.ndarray) -> None:
        self._shape = height, width = columns.shape
        if min(height, width) < 2:
            raise ValueError("an image to remap needs two rows and two columns")
        is_inside = (abs(columns - (width - 1) / 2) <= width / 2) & (
            abs(rows - (height - 1) / 2) <= height / 2
        )
        x, y = (
            np.rint(np.where(is_inside, place, 0) * _ONE)
            .clip(0, (size - 1) * _ONE - 1)
            .astype(np.uint32)
            for place, size in ((columns, width), (rows, height))
        )
        offsets = (y >> _BITS) * np.uint32(width) + (x >> _BITS)
        fractions = np.where(is_inside, x % _ONE | y % _ONE << 8, _OUTSIDE).astype(np.uint16)
        padding = 0, -columns.size % _LANES
        self._offsets, self._fractions = (np.pad(a.ravel(), padding) for a in (offsets, fractions))

    def apply(self, image: np.ndarray) -> np.ndarray:
        if image.shape != self._shape or image.dtype != np.uint8:
            raise ValueError(
                f"the table is for uint8 {self._shape}, not {image.dtype} {image.shape}"
            )
        pixels = np.ascontiguousarray(image).reshape(-1)
        pixels.flags.writeable = False  # of this view only, so that one compiled kernel serves all
        result = np.empty(len(self._offsets), np.uint8)
        _remap(pixels, pixels[image.shape[1] :], self._offsets, self._fractions, result)
        return result[: image.size].reshape(self._shape)


def warm_up() -> None:
    RemapTable(*np.zeros((2, 2, 2), np.float32)).apply(np.zeros((2, 2), np.uint8))


@intrinsic
def _gather_pairs(_: Any, pixels: Any, offsets: Any, at: Any) -> Any:
    """For each of the offsets from `at` on, that pixel and the next as one 16-bit lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        image = context.make_array(pixels)(context, builder, values[0]).data
        table = context.make_array(offsets)(context, builder, values[1]).data
        pair_type, start = ir.IntType(16), values[2]
        pairs = ir.VectorType(pair_type, _LANES)(ir.Undefined)
        for lane in range(_LANES):
            offset = builder.load(builder.gep(table, [builder.add(start, start.type(lane))]))
            address = builder.gep(image, [builder.zext(offset, start.type)])
            pair = builder.load(builder.bitcast(address, pair_type.as_pointer()), align=1)
            pairs = builder.insert_element(pairs, pair, ir.IntType(32)(lane))
        return pairs

    return Lanes(types.uint16, _LANES)(pixels, offsets, types.intp), generate


@inlined
def _blend(first: Any, second: Any, fraction: Any) -> Any:
    """A negative difference wraps around, and the sum wraps back."""
    return (first * _ONE + (second - first) * fraction + _ONE // 2) >> _BITS


@kernel
def _remap(
    pixels: np.ndarray,
    pixels_below: np.ndarray,
    offsets: np.ndarray,
    fractions: np.ndarray,
    result: np.ndarray,
) -> None:
    for at in range(0, len(result), _LANES):
        top, bottom = _gather_pairs(pixels, offsets, at), _gather_pairs(pixels_below, offsets, at)
        both = load(fractions, at, _LANES)
        x, y = both & 0xFF, both >> 8
        value = _blend(_blend(top & 0xFF, top >> 8, x), _blend(bottom & 0xFF, bottom >> 8, x), y)
        store(result, at, convert(where(both < _OUTSIDE, value, 0), np.uint8))
