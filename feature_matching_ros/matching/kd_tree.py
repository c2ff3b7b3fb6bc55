"""Approximate two-nearest-neighbour search in a k-d tree, best bin first.

The tree splits along principal axes (PCA), since one element of a descriptor says little. Its
leaves are large, and each is searched by brute force for all the queries that visit it at once.
"""

import heapq
import math

import numpy as np

from feature_matching_ros.matching.brute_force import Neighbours, no_neighbours
from feature_matching_ros.matching.distances import DescriptorSets
from feature_matching_ros.support.kernels import kernel

LEAF_ROWS = 256  # at most, and at least half as many
_AXES = 24
_PCA_ROWS = 2048
_PCA_COLUMNS = 512
_CHUNK_ROWS = 8192


def two_nearest_in_tree(sets: DescriptorSets, leaves: int) -> Neighbours:
    """Each query visits this many leaves, best bin first."""
    axes = _principal_axes(sets)
    depth = max(0, math.ceil(math.log2(len(sets.train) / LEAF_ROWS)))
    split_axis, split_at, members = _build(_projected(sets, sets.train, axes), depth)
    projections = _projected(sets, sets.query, axes)
    query_indices, starts = _by_leaf(
        _nearest_leaves(projections, split_axis, split_at, min(leaves, len(members))), len(members)
    )
    neighbours, first = no_neighbours(len(sets.query), sets.infinity), 0
    for leaf, rows in enumerate(members):
        visiting = query_indices[starts[leaf] : starts[leaf + 1]]
        sets.update(sets.query, visiting, sets.train[rows], first, neighbours)
        first += len(rows)
    nearest, distance, second_distance = neighbours
    return np.concatenate(members)[nearest], distance, second_distance


def _coordinates(sets: DescriptorSets, rows: np.ndarray) -> np.ndarray:
    values = sets.values_of(np.ascontiguousarray(rows))
    return values[:, :: math.ceil(values.shape[1] / _PCA_COLUMNS)].astype(np.float32)


def _principal_axes(sets: DescriptorSets) -> np.ndarray:
    rows = sets.train[:: math.ceil(len(sets.train) / _PCA_ROWS)]
    sample = _coordinates(sets, rows).astype(float)
    sample -= sample.mean(axis=0)
    return np.linalg.eigh(sample.T @ sample)[1][:, -_AXES:].astype(np.float32)


def _projected(sets: DescriptorSets, rows: np.ndarray, axes: np.ndarray) -> np.ndarray:
    chunks = (rows[at : at + _CHUNK_ROWS] for at in range(0, len(rows), _CHUNK_ROWS))
    return np.concatenate([_coordinates(sets, chunk) @ axes for chunk in chunks])


def _build(projections: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Each inner node's axis and median, and each leaf's rows. Node n leads to 2n and 2n + 1."""
    split_axis, split_at = np.zeros(2**depth, np.int64), np.zeros(2**depth)
    level = [np.arange(len(projections), dtype=np.int32)]
    for _ in range(depth):
        below = []
        for node, rows in enumerate(level, start=len(level)):
            axis = projections[rows[:: 1 + len(rows) // LEAF_ROWS]].var(axis=0).argmax()
            half = len(rows) // 2
            rows = rows[np.argpartition(projections[rows, axis], half)]
            split_axis[node], split_at[node] = axis, projections[rows[half], axis]
            below += [rows[:half], rows[half:]]
        level = below
    return split_axis, split_at, level


@kernel
def _nearest_leaves(
    projections: np.ndarray, split_axis: np.ndarray, split_at: np.ndarray, leaves: int
) -> np.ndarray:
    visits, first_leaf = np.empty((len(projections), leaves), np.int32), len(split_axis)
    for query in range(len(projections)):
        queue = [(0.0, 1)]
        for visit in range(leaves):
            cost, node = heapq.heappop(queue)
            while node < first_leaf:
                offset = projections[query, split_axis[node]] - split_at[node]
                node = 2 * node + (offset >= 0)
                heapq.heappush(queue, (cost + offset * offset, node ^ 1))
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
    query_indices = np.empty(visits.size, np.uint32)
    for query in range(len(visits)):
        for leaf in visits[query]:
            query_indices[starts[leaf + 1]] = query
            starts[leaf + 1] += 1
    return query_indices, starts
