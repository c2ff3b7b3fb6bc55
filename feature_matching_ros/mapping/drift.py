"""How far the pose graph may have drifted between two of its nodes."""

import dataclasses
import heapq
from typing import NamedTuple

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.mapping.keyframe_graph import KeyframeGraph
from feature_matching_ros.optimization import pose_arrays
from feature_matching_ros.optimization.pose_graph import Edge, EdgeKind, RelativePose

# Errors of calibration, which are the same along the whole path and so do not average out.
_SCALE_SIGMA = 0.02
_ROTATION_SCALE_SIGMA = 0.007  # a focal length that is 1 % off makes each rotation 1 % off
_HEADING_DRIFT_SIGMA = 2e-4  # rad/m, about each axis
_SEARCH_EVERY_SHARE = 0.1  # of all nodes
_BEARABLE_CHI_SQUARED = 16.8  # of 6 degrees of freedom: 99 %
_MAX_STIFFENING = 1e4


class Drift(NamedTuple):
    relative_pose: RelativePose  # as the graph has it
    path_m: float
    crosses_gap: bool
    random_covariance: np.ndarray  # the part of its covariance that the graph's edges state
    systematic: np.ndarray  # (6, 5): what one sigma of each error of calibration does to it


class MapDrift:
    """How far the newest keyframe may be off, from the map's first one."""

    def __init__(self, keyframes: KeyframeGraph) -> None:
        self._keyframes = keyframes
        self._node = self._searched_node = -1
        self._random, self._systematic = np.zeros((6, 6)), np.zeros((6, 5))

    @property
    def covariance(self) -> np.ndarray:
        """Of a twist in that keyframe's optical frame."""
        return self._random + self._systematic @ self._systematic.T

    def move_to(self, node: int, closes_loop: bool = False) -> None:
        """`node` is in the map. Adding up the steps never understates the drift, so a shorter path
        is sought only so often that the time per keyframe stays constant."""
        keyframes, before, self._node = self._keyframes, self._node, node
        steps = [edge for edge in keyframes.nodes[node].edges if edge.first == before == node - 1]
        is_due = node - self._searched_node > _SEARCH_EVERY_SHARE * node
        if steps and not (closes_loop or is_due):
            step = min(steps, key=lambda edge: edge.variance).measurement
            carried = poses.adjoint(poses.inverse(step.pose))
            self._random = carried @ self._random @ carried.T + step.covariance
            self._systematic = carried @ self._systematic + _biases(poses.log(step.pose)[None])[0]
        elif keyframes.stored:
            drift, self._searched_node = drift_between(keyframes, keyframes.stored[0], node), node
            self._random, self._systematic = drift.random_covariance, drift.systematic


def drift_between(keyframes: KeyframeGraph, first: int, second: int) -> Drift:
    """Along the most certain path between two nodes of one part."""
    nodes, edges = _shortest_path(keyframes, first, second)
    path = keyframes.poses[nodes]
    to_end = pose_arrays.adjoint(pose_arrays.between(path[-1:], path))
    steps = pose_arrays.error(pose_arrays.between(path[:-1], path[1:]))
    is_measured = np.array([edge is not None for edge in edges], bool)
    steps[~is_measured] = 0
    systematic = (to_end[1:] @ _biases(steps)).sum(axis=0)
    random = np.zeros((6, 6))
    if measured := [(at, edge) for at, edge in enumerate(edges) if edge]:
        jacobians = to_end[[at + (edge.second == nodes[at + 1]) for at, edge in measured]]
        noises = np.array([edge.measurement.covariance for _, edge in measured])
        random += (jacobians @ noises @ jacobians.transpose(0, 2, 1)).sum(axis=0)
    pose = pose_arrays.between(path[:1], path[-1:])[0]
    crosses_gap = any(edge.kind is EdgeKind.GAP for _, edge in measured)
    relative_pose = RelativePose(pose, random + systematic @ systematic.T)
    path_m = float(np.linalg.norm(steps[:, :3], axis=1).sum())
    return Drift(relative_pose, path_m, crosses_gap, random, systematic)


def _biases(steps: np.ndarray) -> np.ndarray:
    """(n, 6, 5): what one sigma of each error of calibration does to each of (n, 6) twists."""
    biases, lengths = np.zeros((len(steps), 6, 5)), np.linalg.norm(steps[:, :3], axis=1)
    biases[:, :3, 0] = _SCALE_SIGMA * steps[:, :3]
    biases[:, 3:, 1] = _ROTATION_SCALE_SIGMA * steps[:, 3:]
    biases[:, 3:, 2:] = _HEADING_DRIFT_SIGMA * lengths[:, None, None] * np.eye(3)
    return biases


def stiffened(keyframes: KeyframeGraph, loop: Edge) -> Edge:
    """The loop edge, with enough weight to hold against a calibration error.

    The graph takes its edges' errors as independent, so a long chain of them is too stiff to give
    way to an error that they share. It would leave a seam, and later drop the loop as an outlier.
    """
    drift, measured = drift_between(keyframes, loop.first, loop.second), loop.measurement
    as_stated = RelativePose(drift.relative_pose.pose, drift.random_covariance)
    if measured.chi_squared(as_stated) < _BEARABLE_CHI_SQUARED:
        return loop
    rigid = RelativePose(measured.pose, measured.covariance / _MAX_STIFFENING)
    due = np.clip(rigid.chi_squared(drift.relative_pose), 1, 6)
    factor = np.clip(rigid.chi_squared(as_stated) / due, 1, _MAX_STIFFENING)
    return dataclasses.replace(
        loop, measurement=RelativePose(measured.pose, measured.covariance / factor)
    )


def _shortest_path(
    keyframes: KeyframeGraph, first: int, second: int
) -> tuple[list[int], list[Edge | None]]:
    """Dijkstra's, by the edges' variances. Fixed nodes are joined to each other exactly: None."""
    came_from: dict[int, tuple[int, Edge | None]] = {}
    queue: list[tuple[float, int, int, int, Edge | None]] = [(0.0, 0, second, second, None)]
    pushes, has_met_fixed = 1, False
    while queue and first not in came_from:
        cost, _, node, before, via = heapq.heappop(queue)
        if node in came_from:
            continue
        came_from[node] = before, via
        onward: list[tuple[float, int, Edge | None]] = [
            (edge.variance, edge.first + edge.second - node, edge)
            for edge in keyframes.nodes[node].edges
        ]
        if keyframes.nodes[node].is_fixed and not has_met_fixed:
            has_met_fixed = True
            onward += [(0.0, at, None) for at, each in enumerate(keyframes.nodes) if each.is_fixed]
        for variance, other, edge in onward:
            if other not in came_from:
                heapq.heappush(queue, (cost + variance, pushes := pushes + 1, other, node, edge))
    if first not in came_from:  # the nodes that joined them were lost in a power failure
        return [first, second], [None]
    nodes, edges = [first], list[Edge | None]()
    while nodes[-1] != second:
        edges.append(came_from[nodes[-1]][1])
        nodes.append(came_from[nodes[-1]][0])
    return nodes, edges
