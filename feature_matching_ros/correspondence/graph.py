"""Each view as a graph: a node for each object and one for the observer, and edges between."""

import math
import statistics
from typing import NamedTuple

import numpy as np

from feature_matching_ros.correspondence.attributes import attribute_evidence
from feature_matching_ros.correspondence.terms import Terms
from feature_matching_ros.correspondence.view import View
from feature_matching_ros.support.kernels import inlined, kernel

# `surprisal` is -log of the density, per m², with which an unrelated object would stand there.
NODE = np.dtype([(name, float) for name in ("x", "y", "xx", "xy", "yy", "surprisal")])
EDGE = np.dtype(
    [("end", np.int64)]
    + [(name, float) for name in ("length", "bearing", "length_variance", "bearing_variance")]
)

# Lengths are shares of the views' root mean square range, to suit a room as well as a street.
_OBSERVER_SIGMA = 0.04  # where on its body an observer has its origin: 1 m in a street
_CROWD_SIGMA = 0.11  # about a lane's width in a street
ROW_SIGMA = 0.01  # how straight cars park
_ROW_NEIGHBOURS = 6
_FLOOR_SHARE, _CROWD_SHARE, _ROW_SHARE = 0.35, 0.26, 0.13  # the crowd's counts for each view
# Mean deviations of the logarithm of the gap to the nearest neighbour.
_SCATTERED_GAPS, _EVENEST_GAPS = 0.36, 0.08


class Graphs(NamedTuple):
    """Each side's last node is its observer, whom the other may see as one of its objects."""

    ego: np.ndarray
    other: np.ndarray
    attributes: np.ndarray  # A - V, for each pair of nodes


def graphs_of(ego: View, other: View, terms: Terms) -> Graphs:
    nodes = np.zeros(len(ego) + len(other) + 2, NODE)
    ours, theirs = nodes[: len(ego) + 1], nodes[len(ego) + 1 :]
    for part, view in ((ours, ego), (theirs, other)):
        covariances = view.covariances
        if len(view) and not terms.position_sigmas:
            variance = np.trace(covariances.mean(axis=0)) / 2
            covariances = np.tile(variance * np.eye(2), (len(view), 1, 1))
        _fill_nodes(part, view.positions, covariances)
    extent = mean_square_range(nodes) + 1e-6  # both views may be empty
    for part, counterpart in ((ours, theirs), (theirs, ours)):
        part["xx"][-1] = part["yy"][-1] = _OBSERVER_SIGMA**2 * extent
        edges = edges_of(part, np.arange(len(part)), _ROW_NEIGHBOURS)
        _fill_surprisal(part, edges, counterpart, extent)
    return Graphs(ours, theirs, attribute_evidence(ego, other, terms))


def edges_of(nodes: np.ndarray, starts: np.ndarray, neighbours: int) -> np.ndarray:
    """A row for each of `starts`: the edges to its nearest neighbours, shortest first."""
    edges = np.empty((len(starts), min(neighbours, len(nodes) - 1)), EDGE)
    _fill_edges(edges, nodes, starts)
    return edges


def regularity(graphs: Graphs) -> float:
    """The log odds that a wrong pair gains among evenly spaced objects, such as parked cars.

    It is 0 for objects that are scattered at random. Each view must have two or more.
    """
    gaps = []
    for objects in (graphs.ego[:-1], graphs.other[:-1]):
        edges = edges_of(objects, np.arange(len(objects)), 1)[:, 0]
        gaps += (np.log(edges["length"] ** 2 + edges["length_variance"]) / 2).tolist()
    usual = statistics.median(gaps)
    spread = math.hypot(sum(abs(gap - usual) for gap in gaps) / len(gaps), _EVENEST_GAPS)
    return max(math.log(_SCATTERED_GAPS / spread), 0.0)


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
def _fill_surprisal(
    nodes: np.ndarray, edges: np.ndarray, theirs: np.ndarray, extent: float
) -> None:
    """The clutter density: where a chance fit is likely, a fit is weak evidence.

    It is likely in a crowd and along a row, and where the other view has an object at the same
    place in its own frame, since all junctions look alike from the stop line.
    """
    floor = _FLOOR_SHARE / (math.pi * math.e * extent)  # of a normal as wide as the views
    for index, node in enumerate(nodes):
        crowd = _crowd_density(node, nodes, index, extent)
        twin = len(theirs) - 1 if index == len(nodes) - 1 else -1  # both observers are at zero
        crowd += _crowd_density(node, theirs, twin, extent)
        row = _row_density(edges[index], extent)
        node.surprisal = -math.log(floor + _CROWD_SHARE * crowd + _ROW_SHARE * row)


@kernel
def _crowd_density(node: np.record, nodes: np.ndarray, left_out: int, extent: float) -> float:
    variance, total = _CROWD_SIGMA**2 * extent, 0.0
    for index, other in enumerate(nodes):
        square = ((node.x - other.x) ** 2 + (node.y - other.y) ** 2) / variance
        if square < 25 and index != left_out:
            total += math.exp(-square / 2)
    return total / (len(nodes) * math.tau * variance)


@inlined
def _row_density(edges: np.ndarray, extent: float) -> float:
    """Of standing in line with two of one's neighbours, anywhere across the view."""
    total, lines = 0.0, 0
    for second, b in enumerate(edges):
        for a in edges[:second]:
            angle, product = a.bearing - b.bearing, a.length * b.length
            gap = math.sqrt(abs(a.length**2 + b.length**2 - 2 * product * math.cos(angle))) + 1e-9
            offset = product / gap * math.sin(angle)
            variance = (a.bearing_variance + b.bearing_variance) / 2 * (product / gap) ** 2
            variance += ROW_SIGMA**2 * extent
            total += math.exp(-(offset**2) / (2 * variance)) / math.sqrt(math.tau * variance)
            lines += 1
    return total / max(lines, 1) / (2 * math.sqrt(extent))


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
