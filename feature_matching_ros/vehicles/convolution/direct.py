"""Convolutions of any stride, as plain sums of products."""

import numpy as np

from feature_matching_ros.support import lanes
from feature_matching_ros.support.kernels import borrowing, inlined
from feature_matching_ros.vehicles.convolution import feature_maps
from feature_matching_ros.vehicles.convolution.feature_maps import BLOCK, CELLS


def packed(weights: np.ndarray) -> np.ndarray:
    """Weights of outputs x inputs x rows x columns, in the order in which `convolve` reads them."""
    blocks = weights.reshape(-1, BLOCK, *weights.shape[1:])
    return feature_maps.aligned_copy(blocks.transpose(0, 3, 4, 2, 1))


@borrowing
def convolve(
    source: np.ndarray,
    weights: np.ndarray,
    stride: int,
    biases: np.ndarray,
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
    for first in range(0, count, CELLS):
        places = (
            divmod(first, columns),
            divmod(min(first + 1, count - 1), columns),
            divmod(min(first + 2, count - 1), columns),
            divmod(min(first + 3, count - 1), columns),
            divmod(min(first + 4, count - 1), columns),
            divmod(min(first + 5, count - 1), columns),
        )
        starts = (
            _start(source, places[0], stride),
            _start(source, places[1], stride),
            _start(source, places[2], stride),
            _start(source, places[3], stride),
            _start(source, places[4], stride),
            _start(source, places[5], stride),
        )
        for block in range(blocks):
            bias = lanes.load(biases, block * BLOCK, BLOCK)
            sums = bias, bias, bias, bias, bias, bias
            for row in range(size):
                corner = ((row + margin) * pitch + margin) * channels
                at = (block * size + row) * taps * BLOCK
                sums = feature_maps.add_products(sums, source, starts, corner, weights, at, taps)
            for index, total in enumerate(sums):
                y, x = places[index]
                feature_maps.write(output, y, x, block * BLOCK, total, added, added_shift, floor)


@inlined
def _start(source: np.ndarray, place: tuple[int, int], stride: int) -> int:
    return (place[0] * source.shape[1] + place[1]) * stride * source.shape[2]
