"""SSD search of float descriptors quantised to int16, which is twice as fast.

The quantisation error of a distance is bounded. The few queries whose answer that could
change are searched again in floats, so the result is exact.
"""

import math

import numpy as np

from feature_matching_ros.matching.brute_force import (
    MAX_INT_DISTANCE,
    Neighbours,
    search_int16_ssd,
    search_ssd,
    two_nearest,
)
from feature_matching_ros.support.kernels import kernel
from feature_matching_ros.support.lanes import load, lowest, minimum

_LANES = 16


def two_nearest_quantized(query: np.ndarray, train: np.ndarray, ratio: float) -> Neighbours:
    """The second distance is approximate, but gives the exact result in this ratio test."""
    short_query, short_train, unit = _quantized_together(query, train)
    nearest, _, second_distance = two_nearest(
        short_query, short_train, search_int16_ssd, MAX_INT_DISTANCE
    )
    neighbours, ambiguous = _verified(query, train, nearest, second_distance, unit, ratio)
    search_ssd(query, ambiguous, train, 0, neighbours)
    return neighbours


@kernel
def _quantized_together(
    query: np.ndarray, train: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Both in the finest unit in which no distance overflows, and that unit."""
    (low, high), (train_low, train_high) = _range(query), _range(train)
    low, high = min(low, train_low), max(high, train_high)
    steps = min(2**15 - 1, int(math.sqrt((MAX_INT_DISTANCE - 1) / query.shape[1])))
    unit = max(high - low, 1e-150) / steps
    return _quantized(query, low, unit), _quantized(train, low, unit), unit


@kernel
def _range(rows: np.ndarray) -> tuple[float, float]:
    values = rows.reshape(-1)
    low = high = values[0]
    whole = len(values) - len(values) % _LANES
    if whole:
        lows = load(values, 0, _LANES)
        negated_highs = 0 - lows
        for at in range(0, whole, _LANES):
            some = load(values, at, _LANES)
            lows, negated_highs = minimum(lows, some), minimum(negated_highs, 0 - some)
        low, high = lowest(lows), -lowest(negated_highs)
    for at in range(whole, len(values)):
        low, high = min(low, values[at]), max(high, values[at])
    return np.float64(low), np.float64(high)


@kernel
def _quantized(rows: np.ndarray, low: float, unit: float) -> np.ndarray:
    count, width = rows.shape
    shorts = np.zeros((count, width + width % 2), np.int16)
    for row in range(count):
        for column in range(width):
            shorts[row, column] = np.int32((rows[row, column] - low) / unit + 0.5)
    return shorts.view(np.int32)


@kernel
def _verified(
    query: np.ndarray,
    train: np.ndarray,
    nearest: np.ndarray,
    quantized_second_distance: np.ndarray,
    unit: float,
    ratio: float,
) -> tuple[Neighbours, np.ndarray]:
    """The neighbours that quantisation cannot have changed, and the other queries' indices."""
    count, width = query.shape
    distance, second_distance = np.empty(count, query.dtype), np.empty(count, query.dtype)
    ambiguous, ambiguous_count = np.empty(count, np.uint32), 0
    # Each difference is off by one unit at most. The rest is for the floats' own rounding.
    error_bound = 1.1 * unit * math.sqrt(width)
    for row in range(count):
        best = query.dtype.type(0)
        for column in range(width):
            difference = query[row, column] - train[np.uint64(nearest[row]), column]
            best += difference * difference
        second = unit * math.sqrt(quantized_second_distance[row])
        least, most = max(second - error_bound, 0.0) ** 2, (second + error_bound) ** 2
        if best < ratio * least or ratio * most < best < least:
            distance[row], second_distance[row] = best, second * second
        else:
            distance[row] = second_distance[row] = np.inf
            ambiguous[ambiguous_count] = row
            ambiguous_count += 1
    return (nearest, distance, second_distance), ambiguous[:ambiguous_count]
