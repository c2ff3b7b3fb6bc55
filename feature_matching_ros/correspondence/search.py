"""Regularized graph matching: the correspondences that score best on A, D and T.

T is kept sparse. A candidate is a fan: an apex pair, a base pair, and further pairs that each make
the same signed angle with the base. Only edges of about the same length are ever compared.
"""

import math

import numpy as np

from feature_matching_ros.correspondence.graph import Graphs, edges_of
from feature_matching_ros.correspondence.terms import Terms
from feature_matching_ros.support.kernels import borrowing, inlined

# A scene of up to 12 objects a side is searched in full. These bound the work in larger ones.
_APEXES = 48
_NEIGHBOURS = 12
_MAX_TRIANGLES = 40_000_000
_GATE = 3.0**2
_LANES = 8

# Two edges of about the same length, one from each half of the apex pair.
_SPOKE = np.dtype(
    [("ours", np.int64), ("theirs", np.int64)]
    + [(name, float) for name in ("gain", "rotation", "rotation_variance")]
)


def best_fans(graphs: Graphs, terms: Terms) -> np.ndarray:
    """The best fan at each apex, best first: rows of (ours, theirs) nodes, padded with -1."""
    ego, other, attributes = graphs
    apexes = np.arange(len(ego))
    if len(ego) > _APEXES:  # spread over the view, wherever the overlap may be
        by_bearing = np.argsort(np.arctan2(ego["y"], ego["x"]))
        apexes = by_bearing[np.linspace(0, len(ego) - 1, _APEXES).astype(np.int64)]
    our_edges = edges_of(ego, apexes, _NEIGHBOURS)
    their_edges = edges_of(other, np.arange(len(other)), 2 * _NEIGHBOURS)
    count = len(apexes) * len(other)
    room = min(our_edges.shape[1] * their_edges.shape[1], math.isqrt(_MAX_TRIANGLES // count))
    fans = np.full((count, our_edges.shape[1] + 1, 2), -1, np.int16)
    scores = np.full(count, -np.inf)
    columns = np.empty((3, room + _LANES), np.float32)
    scratch = np.empty(room + 1, _SPOKE), columns, np.full(len(other), -1)
    _search(fans, scores, scratch, apexes, our_edges, their_edges, other, attributes, terms)
    return fans[np.argsort(-scores)[: np.count_nonzero(scores > -np.inf)]]


@borrowing
def _search(
    fans: np.ndarray,
    scores: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
    apexes: np.ndarray,
    our_edges: np.ndarray,
    their_edges: np.ndarray,
    other: np.ndarray,
    attributes: np.ndarray,
    terms: Terms,
) -> None:
    # The cost of a pair: the log of the number of partners that chance could have offered.
    cost = math.log(len(other)) if terms.pair_cost else -10.0
    spokes, columns, taken = scratch
    for row, ours in enumerate(apexes):
        for theirs in range(len(other)):
            count = _find_spokes(
                spokes, our_edges[row], their_edges[theirs], other, attributes, cost, terms
            )
            index = row * len(other) + theirs
            if count:
                base = _best_base(spokes, count, columns, terms)
                fans[index, 0, 0], fans[index, 0, 1] = ours, theirs
                scores[index] = attributes[ours, theirs] + _write_fan(
                    fans[index], spokes[:count], base, taken, index, terms
                )


@borrowing
def _find_spokes(
    spokes: np.ndarray,
    our_edges: np.ndarray,
    their_edges: np.ndarray,
    other: np.ndarray,
    attributes: np.ndarray,
    cost: float,
    terms: Terms,
) -> int:
    """Fills `spokes`, grouped by our node, each with its pair's gain without T."""
    count = 0
    for our_index in range(len(our_edges)):  # without a branch, as no CPU could predict it
        ours = our_edges[our_index]
        for their_index in range(len(their_edges)):
            theirs = their_edges[their_index]
            square = terms.distances * (ours.length - theirs.length) ** 2
            spokes[count].ours, spokes[count].theirs = our_index, their_index
            is_near = square < _GATE * (ours.length_variance + theirs.length_variance)
            count = min(count + is_near, len(spokes) - 1)
    kept = 0
    for index in range(count):
        ours, theirs = our_edges[spokes[index].ours], their_edges[spokes[index].theirs]
        spoke, variance = spokes[kept], ours.length_variance + theirs.length_variance
        spoke.ours, spoke.theirs = ours.end, theirs.end
        spoke.rotation = ours.bearing - theirs.bearing
        spoke.rotation_variance = ours.bearing_variance + theirs.bearing_variance
        area_squared = (
            math.tau**2 * variance * spoke.rotation_variance * ours.length * theirs.length
        )
        uncertainty = 0.5 * math.log(area_squared) - other[theirs.end].surprisal
        cost_of_length = terms.distances * 0.5 * (ours.length - theirs.length) ** 2 / variance
        spoke.gain = attributes[ours.end, theirs.end] - cost_of_length - uncertainty - cost
        kept += spoke.gain > 0
    return kept


@inlined
def _angle_cost(angle: float, variance: float) -> float:
    """-T: how badly the signed angles of two triangles agree, when they differ by `angle`."""
    angle -= np.float32(math.tau) * np.rint(angle * np.float32(1 / math.tau))
    return np.float32(0.5) * angle * angle / variance


@borrowing
def _best_base(spokes: np.ndarray, count: int, columns: np.ndarray, terms: Terms) -> int:
    """The spoke that gives the others the highest gain. All bases are scored at once (SIMD)."""
    rotations, variances, scores = columns[0], columns[1], columns[2]
    padded = (count + _LANES - 1) // _LANES * _LANES
    for base in range(padded):
        spoke = spokes[min(base, count - 1)]
        rotations[base], variances[base], scores[base] = (
            terms.angles * spoke.rotation,
            spoke.rotation_variance,
            0,
        )
    for index in range(count):
        rotation, variance, gain = (
            rotations[index],
            variances[index],
            np.float32(spokes[index].gain),
        )
        for base in range(padded):
            net_gain = gain - _angle_cost(rotation - rotations[base], variance + variances[base])
            scores[base] += net_gain if net_gain > 0 else np.float32(0)
    best = 0
    for base in range(count):
        if scores[base] > scores[best]:
            best = base
    return best


@borrowing
def _write_fan(
    fan: np.ndarray, spokes: np.ndarray, base: int, taken: np.ndarray, mark: int, terms: Terms
) -> float:
    """Gives each of our nodes its best partner that is still free. Returns the sum of gains."""
    fan[1, 0], fan[1, 1] = spokes[base].ours, spokes[base].theirs
    taken[spokes[base].theirs] = mark
    size, score, best, partner = 2, spokes[base].gain, 0.0, -1
    for index, spoke in enumerate(spokes):
        variance = spoke.rotation_variance + spokes[base].rotation_variance
        gain = spoke.gain - terms.angles * _angle_cost(
            spoke.rotation - spokes[base].rotation, variance
        )
        if gain > best and taken[spoke.theirs] != mark and spoke.ours != spokes[base].ours:
            best, partner = gain, spoke.theirs
        if partner >= 0 and (index + 1 == len(spokes) or spokes[index + 1].ours != spoke.ours):
            fan[size, 0], fan[size, 1], taken[partner] = spoke.ours, partner, mark
            size, score, best, partner = size + 1, score + best, 0.0, -1
    return score
