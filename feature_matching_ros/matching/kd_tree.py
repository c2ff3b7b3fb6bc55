"""The approximate two nearest neighbours, from the few leaves of a k-d tree nearest to each query.

The tree splits along principal axes, since no single value of a descriptor says much. Its leaves
are large, and each is searched by brute force for all the queries that visit it at once.
"""

import heapq
import math

import numpy as np

from feature_matching_ros.matching.brute_force import Neighbours, no_neighbours
from feature_matching_ros.matching.distances import Space
from feature_matching_ros.support.kernels import kernel

LEAF_ROWS = 256  # at most, and at least half as many
_AXES = 24
_SURVEYED_ROWS = 2048
_SURVEYED_COLUMNS = 512
_CHUNK_ROWS = 8192


def two_nearest_in_tree(space: Space, leaves: int) -> Neighbours:
    """Each query visits this many leaves, best bin first."""
    axes = _principal_axes(space)
    depth = max(0, math.ceil(math.log2(len(space.train) / LEAF_ROWS)))
    split_axis, split_at, members = _grow(_projected(space, space.train, axes), depth)
    places = _projected(space, space.query, axes)
    visitors, starts = _by_leaf(
        _nearest_leaves(places, split_axis, split_at, min(leaves, len(members))), len(members)
    )
    neighbours, first = no_neighbours(len(space.query), space.far), 0
    for leaf, rows in enumerate(members):
        visiting = visitors[starts[leaf] : starts[leaf + 1]]
        space.improve(space.query, visiting, space.train[rows], first, neighbours)
        first += len(rows)
    nearest, distance, runner_up = neighbours
    return np.concatenate(members)[nearest], distance, runner_up


def _coordinates(space: Space, rows: np.ndarray) -> np.ndarray:
    values = space.values_of(np.ascontiguousarray(rows))
    return values[:, :: math.ceil(values.shape[1] / _SURVEYED_COLUMNS)].astype(np.float32)


def _principal_axes(space: Space) -> np.ndarray:
    rows = space.train[:: math.ceil(len(space.train) / _SURVEYED_ROWS)]
    survey = _coordinates(space, rows).astype(float)
    survey -= survey.mean(axis=0)
    return np.linalg.eigh(survey.T @ survey)[1][:, -_AXES:].astype(np.float32)


def _projected(space: Space, rows: np.ndarray, axes: np.ndarray) -> np.ndarray:
    chunks = (rows[at : at + _CHUNK_ROWS] for at in range(0, len(rows), _CHUNK_ROWS))
    return np.concatenate([_coordinates(space, chunk) @ axes for chunk in chunks])


def _grow(places: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Each inner node's axis and median, and each leaf's rows. Node n leads to 2n and 2n + 1."""
    split_axis, split_at = np.zeros(2**depth, np.int64), np.zeros(2**depth)
    level = [np.arange(len(places), dtype=np.int32)]
    for _ in range(depth):
        below = []
        for node, rows in enumerate(level, start=len(level)):
            axis = places[rows[:: 1 + len(rows) // LEAF_ROWS]].var(axis=0).argmax()
            half = len(rows) // 2
            rows = rows[np.argpartition(places[rows, axis], half)]
            split_axis[node], split_at[node] = axis, places[rows[half], axis]
            below += [rows[:half], rows[half:]]
        level = below
    return split_axis, split_at, level


@kernel
def _nearest_leaves(
    places: np.ndarray, split_axis: np.ndarray, split_at: np.ndarray, leaves: int
) -> np.ndarray:
    visits, first_leaf = np.empty((len(places), leaves), np.int32), len(split_axis)
    for query in range(len(places)):
        waiting = [(0.0, 1)]
        for visit in range(leaves):
            cost, node = heapq.heappop(waiting)
            while node < first_leaf:
                offset = places[query, split_axis[node]] - split_at[node]
                node = 2 * node + (offset >= 0)
                heapq.heappush(waiting, (cost + offset * offset, node ^ 1))
            visits[query, visit] = node - first_leaf
    return visits


@kernel
def _by_leaf(visits: np.ndarray, leaf_count: int) -> tuple[np.ndarray, np.ndarray]:
    """The queries sorted by the leaves that they visit, and where each leaf's begin."""
    starts = np.zeros(leaf_count + 2, np.int64)
    for leaf in visits.flat:
        starts[leaf + 2] += 1
    for leaf in range(leaf_count):
        starts[leaf + 2] += starts[leaf + 1]
    visitors = np.empty(visits.size, np.uint32)
    for query in range(len(visits)):
        for leaf in visits[query]:
            visitors[starts[leaf + 1]] = query
            starts[leaf + 1] += 1
    return visitors, starts
