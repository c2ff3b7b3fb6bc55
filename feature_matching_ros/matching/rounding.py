"""The nearest floats by SSD, found among the same rows rounded to int16, which is twice as quick.

Rounding moves a distance by no more than a known amount. The few queries whose answer that could
change are searched again in floats, so the result is exact.
"""

import math

import numpy as np

from feature_matching_ros.matching.brute_force import (
    FAR_WHOLE,
    Neighbours,
    improve_by_short_ssd,
    improve_by_ssd,
    two_nearest,
)
from feature_matching_ros.support.kernels import kernel
from feature_matching_ros.support.lanes import load, lowest, minimum

_LANES = 16


def two_nearest_by_rounding(query: np.ndarray, train: np.ndarray, ratio: float) -> Neighbours:
    """The second distance is only close enough to give the right answer to this ratio's test."""
    short_query, short_train, unit = _rounded_alike(query, train)
    nearest, _, runner_up = two_nearest(short_query, short_train, improve_by_short_ssd, FAR_WHOLE)
    neighbours, doubtful = _settled(query, train, nearest, runner_up, unit, ratio)
    improve_by_ssd(query, doubtful, train, 0, neighbours)
    return neighbours


@kernel
def _rounded_alike(query: np.ndarray, train: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Both in the finest unit in which no distance overflows, and that unit."""
    (low, high), (train_low, train_high) = _range(query), _range(train)
    low, high = min(low, train_low), max(high, train_high)
    steps = min(2**15 - 1, int(math.sqrt((FAR_WHOLE - 1) / query.shape[1])))
    unit = max(high - low, 1e-150) / steps
    return _rounded(query, low, unit), _rounded(train, low, unit), unit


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
def _rounded(rows: np.ndarray, low: float, unit: float) -> np.ndarray:
    count, width = rows.shape
    shorts = np.zeros((count, width + width % 2), np.int16)
    for row in range(count):
        for column in range(width):
            shorts[row, column] = np.int32((rows[row, column] - low) / unit + 0.5)
    return shorts.view(np.int32)


@kernel
def _settled(
    query: np.ndarray,
    train: np.ndarray,
    nearest: np.ndarray,
    rounded_runner_up: np.ndarray,
    unit: float,
    ratio: float,
) -> tuple[Neighbours, np.ndarray]:
    """The neighbours that are beyond doubt, and the queries that have none yet."""
    count, width = query.shape
    distance, runner_up = np.empty(count, query.dtype), np.empty(count, query.dtype)
    doubtful, doubts = np.empty(count, np.uint32), 0
    # Each difference is off by one unit at most. The rest is for the floats' own rounding.
    slack = 1.1 * unit * math.sqrt(width)
    for row in range(count):
        best = query.dtype.type(0)
        for column in range(width):
            difference = query[row, column] - train[np.uint64(nearest[row]), column]
            best += difference * difference
        second = unit * math.sqrt(rounded_runner_up[row])
        least, most = max(second - slack, 0.0) ** 2, (second + slack) ** 2
        if best < ratio * least or ratio * most < best < least:
            distance[row], runner_up[row] = best, second * second
        else:
            distance[row] = runner_up[row] = np.inf
            doubtful[doubts] = row
            doubts += 1
    return (nearest, distance, runner_up), doubtful[:doubts]
