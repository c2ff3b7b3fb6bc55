"""Each view as a graph: a node for each object and one for the observer, and edges between."""

import math
from typing import NamedTuple

import numpy as np

from feature_matching_ros.correspondence.attributes import attribute_evidence
from feature_matching_ros.correspondence.terms import Terms
from feature_matching_ros.correspondence.view import View
from feature_matching_ros.support.kernels import inlined, kernel

# `rarity` is -log of the density, per m², with which an unrelated object would stand there.
NODE = np.dtype([(name, float) for name in ("x", "y", "xx", "xy", "yy", "rarity")])
EDGE = np.dtype(
    [("end", np.int64)]
    + [(name, float) for name in ("length", "bearing", "length_variance", "bearing_variance")]
)

# Lengths are shares of a view's own extent, so that they suit a room as well as a junction.
_OBSERVER_SIGMA = 0.035  # where on its body an observer has its origin: 1 m in a street
_CROWD_SIGMA = 0.11  # about a lane's width in a street
_CROWD_SHARE = 0.3


class Graphs(NamedTuple):
    """Each side's last node is its observer, whom the other may see as one of its objects."""

    ego: np.ndarray
    other: np.ndarray
    attributes: np.ndarray  # A - V, for each pair of nodes


def graphs_of(ego: View, other: View, terms: Terms) -> Graphs:
    """Neither view may be empty."""
    nodes = np.zeros(len(ego) + len(other) + 2, NODE)
    ours, theirs = nodes[: len(ego) + 1], nodes[len(ego) + 1 :]
    for part, view in ((ours, ego), (theirs, other)):
        covariances = view.covariances
        if not terms.position_sigmas:
            variance = np.trace(covariances.mean(axis=0)) / 2
            covariances = np.tile(variance * np.eye(2), (len(view), 1, 1))
        _fill_nodes(part, view.positions, covariances)
    _fill_shared_scale(nodes, len(ours))
    return Graphs(ours, theirs, attribute_evidence(ego, other, terms))


def edges_of(nodes: np.ndarray, starts: np.ndarray, neighbours: int) -> np.ndarray:
    """A row for each of `starts`: the edges to its nearest neighbours, shortest first."""
    edges = np.empty((len(starts), min(neighbours, len(nodes) - 1)), EDGE)
    _fill_edges(edges, nodes, starts)
    return edges


@kernel
def mean_square_range(nodes: np.ndarray) -> float:
    total = 0.0
    for node in nodes:
        total += node.x**2 + node.y**2 + node.xx + node.yy
    return total / len(nodes)


@kernel
def _fill_nodes(nodes: np.ndarray, positions: np.ndarray, covariances: np.ndarray) -> None:
    for index in range(len(positions)):
        node, covariance = nodes[index], covariances[index]
        node.x, node.y = positions[index, 0], positions[index, 1]
        node.xx, node.xy, node.yy = covariance[0, 0], covariance[0, 1], covariance[1, 1]


@kernel
def _fill_shared_scale(nodes: np.ndarray, our_count: int) -> None:
    """The observers' uncertainty, and each node's rarity.

    A chance fit is easier to come by where objects crowd, as in a queue. It is also easier where
    the other has an object at the same place in its own frame: all junctions look alike from the
    stop line. So the density is smoothed from both views, over an even floor.
    """
    extent = mean_square_range(nodes)
    observers = our_count - 1, len(nodes) - 1
    for index in observers:
        nodes[index].xx = nodes[index].yy = _OBSERVER_SIGMA**2 * extent
    variance = _CROWD_SIGMA**2 * extent
    floor = (1 - 2 * _CROWD_SHARE) / (math.pi * math.e * extent)  # of a normal as wide as the view
    for index, node in enumerate(nodes):
        crowd = 0.0
        for other_index, other in enumerate(nodes):
            square = ((node.x - other.x) ** 2 + (node.y - other.y) ** 2) / variance
            is_self = other_index == index or (index in observers and other_index in observers)
            if square < 25 and not is_self:
                count = our_count if other_index < our_count else len(nodes) - our_count
                crowd += math.exp(-square / 2) / count
        node.rarity = -math.log(floor + _CROWD_SHARE * crowd / (math.tau * variance))


@kernel
def _fill_edges(edges: np.ndarray, nodes: np.ndarray, starts: np.ndarray) -> None:
    squares = np.empty(len(nodes))
    for row, start in enumerate(starts):
        for end, node in enumerate(nodes):
            squares[end] = (node.x - nodes[start].x) ** 2 + (node.y - nodes[start].y) ** 2
        squares[start] = np.inf
        for edge in edges[row]:
            edge.end = squares.argmin()
            squares[edge.end] = np.inf
            _measure(edge, nodes[start], nodes[edge.end])


@inlined
def _measure(edge: np.record, start: np.record, end: np.record) -> None:
    x, y = end.x - start.x + 1e-9, end.y - start.y  # two objects may stand in one place
    xx, xy, yy = start.xx + end.xx, start.xy + end.xy, start.yy + end.yy
    square = x * x + y * y
    edge.length, edge.bearing = math.sqrt(square), math.atan2(y, x)
    edge.length_variance = (x * x * xx + 2 * x * y * xy + y * y * yy) / square
    edge.bearing_variance = (xx + yy - edge.length_variance) / square
