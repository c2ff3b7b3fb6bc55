"""The exact two nearest neighbours, in memory that is linear in the inputs.

Each lane of a vector is one query, and the train rows pass by one value at a time. So a query's
nearest and second nearest never leave their lane, and nothing is summed across lanes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core.codegen import get_host_cpu_features

from feature_matching_ros.matching.bits import popcount
from feature_matching_ros.support.kernels import compile_closure, inlined, kernel
from feature_matching_ros.support.lanes import absolute, load, maximum, minimum, store, where

# For each query: the nearest train row, its distance, and the distance of the second nearest.
Neighbours = tuple[np.ndarray, np.ndarray, np.ndarray]
Improver = Callable[..., None]

# Four train rows against this many queries stay in registers: of AVX-512, or of AVX2 and NEON.
_LANES = 32 if "+avx512f" in get_host_cpu_features() else 16


def _assemble(difference: Callable[[Any, Any], Any]) -> Improver:
    def improve(
        query: np.ndarray,
        visitors: np.ndarray,
        train: np.ndarray,
        first_index: int,
        neighbours: Neighbours,
    ) -> None:
        """Updates the neighbours of the visiting queries with these train rows."""
        width, last = query.shape[1], len(train) - 1
        panel = np.zeros((width, _LANES), query.dtype)
        indices, found = np.zeros(_LANES, np.int32), np.zeros((2, _LANES), query.dtype)
        for start in range(0, len(visitors), _LANES):
            group = visitors[start : start + _LANES]
            state = _enter(query, group, neighbours, panel, indices, found)
            for row in range(0, last + 1, 4):
                a, b = np.uint64(row), np.uint64(min(row + 1, last))
                c, d = np.uint64(min(row + 2, last)), np.uint64(min(row + 3, last))
                values = load(panel, 0, _LANES)
                to_a, to_b = difference(values, train[a, 0]), difference(values, train[b, 0])
                to_c, to_d = difference(values, train[c, 0]), difference(values, train[d, 0])
                for column in range(1, width):
                    values, at = load(panel, column * _LANES, _LANES), np.uint64(column)
                    to_a += difference(values, train[a, at])
                    to_b += difference(values, train[b, at])
                    to_c += difference(values, train[c, at])
                    to_d += difference(values, train[d, at])
                state = _ranked(state, to_a, first_index + row)
                if row + 1 <= last:
                    state = _ranked(state, to_b, first_index + row + 1)
                if row + 2 <= last:
                    state = _ranked(state, to_c, first_index + row + 2)
                if row + 3 <= last:
                    state = _ranked(state, to_d, first_index + row + 3)
            _leave(state, group, neighbours, indices, found)

    return compile_closure(improve, difference)


@inlined
def _enter(
    query: np.ndarray,
    group: np.ndarray,
    neighbours: Neighbours,
    panel: np.ndarray,
    indices: np.ndarray,
    found: np.ndarray,
) -> Any:
    """Lays a group's descriptors across the panel, and returns their neighbours as lanes."""
    nearest, distance, runner_up = neighbours
    for lane in range(len(group)):
        visitor = group[lane]
        for column in range(len(panel)):
            panel[column, lane] = query[visitor, column]
        indices[lane] = nearest[visitor]
        found[0, lane], found[1, lane] = distance[visitor], runner_up[visitor]
    return load(indices, 0, _LANES), load(found, 0, _LANES), load(found, _LANES, _LANES)


@inlined
def _leave(
    state: Any, group: np.ndarray, neighbours: Neighbours, indices: np.ndarray, found: np.ndarray
) -> None:
    store(indices, 0, state[0])
    store(found, 0, state[1])
    store(found, _LANES, state[2])
    nearest, distance, runner_up = neighbours
    for lane in range(len(group)):
        visitor = group[lane]
        nearest[visitor] = indices[lane]
        distance[visitor], runner_up[visitor] = found[0, lane], found[1, lane]


@inlined
def _ranked(state: Any, distances: Any, index: int) -> Any:
    nearest, best, second = state
    return (
        where(distances < best, index, nearest),
        minimum(distances, best),
        minimum(maximum(distances, best), second),
    )


@inlined
def _differing_bits(values: Any, value: Any) -> Any:
    return popcount(values ^ value)


@inlined
def _squared_difference(values: Any, value: Any) -> Any:
    return (values - value) * (values - value)


@inlined
def _absolute_difference(values: Any, value: Any) -> Any:
    return absolute(values - value)


_hamming = _assemble(_differing_bits)
_ssd = _assemble(_squared_difference)
_sad = _assemble(_absolute_difference)


@kernel
def improve_by_hamming(*arguments: Any) -> None:
    _hamming(*arguments)


@kernel
def improve_by_ssd(*arguments: Any) -> None:
    _ssd(*arguments)


@kernel
def improve_by_sad(*arguments: Any) -> None:
    _sad(*arguments)


@kernel
def no_neighbours(query: np.ndarray, far: float) -> Neighbours:
    """`far` is beyond every distance, in the type that the queries have."""
    count = len(query)
    nearest = np.empty(count, np.int32)
    distance, runner_up = np.empty(count, query.dtype), np.empty(count, query.dtype)
    for index in range(count):
        nearest[index], distance[index], runner_up[index] = 0, far, far
    return nearest, distance, runner_up


def two_nearest(query: np.ndarray, train: np.ndarray, improve: Improver, far: float) -> Neighbours:
    """Of train rows at the same distance, the first is the nearest."""
    neighbours = no_neighbours(query, far)
    improve(query, np.arange(len(query), dtype=np.uint32), train, 0, neighbours)
    return neighbours
