"""Regularized graph matching: the correspondences that score best on A, D and T.

T is kept sparse. A candidate is a fan: an apex pair, a base pair, and further pairs that each make
the same signed angle with the base. Only edges of about the same length are ever compared.
"""

import math

import numpy as np

from feature_matching_ros.correspondence.graph import Graphs, edges_of
from feature_matching_ros.correspondence.terms import Terms
from feature_matching_ros.support.kernels import inlined, kernel

# A scene of up to 16 objects a side is searched in full. These bound the work in larger ones.
_APEXES = 48
_NEIGHBOURS = 16
_MAX_TRIANGLES = 40_000_000
_GATE = 3.0**2

# Two edges of about the same length, one from each half of the apex pair.
_SPOKE = np.dtype(
    [("ours", np.int64), ("theirs", np.int64)]
    + [(name, float) for name in ("gain", "turn", "turn_variance")]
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
    spokes = np.empty(room, _SPOKE)
    _search(fans, scores, spokes, apexes, our_edges, their_edges, other, attributes, terms)
    return fans[np.argsort(-scores)[: np.count_nonzero(scores > -np.inf)]]


@kernel
def _search(
    fans: np.ndarray,
    scores: np.ndarray,
    spokes: np.ndarray,
    apexes: np.ndarray,
    our_edges: np.ndarray,
    their_edges: np.ndarray,
    other: np.ndarray,
    attributes: np.ndarray,
    terms: Terms,
) -> None:
    # The price of a pair: the log of the number of partners that chance could have offered.
    cost = math.log(len(other)) if terms.pair_cost else -10.0
    taken = np.full(len(other), -1)
    for row, ours in enumerate(apexes):
        for theirs in range(len(other)):
            count = _find_spokes(
                spokes, our_edges[row], their_edges[theirs], other, attributes, cost, terms
            )
            index = row * len(other) + theirs
            best, base = -np.inf, -1
            for candidate in range(count):
                score = _fan_score(spokes, count, candidate, terms)
                if score > best:
                    best, base = score, candidate
            if base >= 0:
                fans[index, 0, 0], fans[index, 0, 1] = ours, theirs
                scores[index] = attributes[ours, theirs] + _write_fan(
                    fans[index], spokes[:count], base, taken, index, terms
                )


@inlined
def _find_spokes(
    spokes: np.ndarray,
    our_edges: np.ndarray,
    their_edges: np.ndarray,
    other: np.ndarray,
    attributes: np.ndarray,
    cost: float,
    terms: Terms,
) -> int:
    """Fills `spokes`, grouped by our node, each with what its pair earns but for T."""
    count = 0
    for ours in our_edges:
        for theirs in their_edges:
            variance = ours.length_variance + theirs.length_variance
            square = terms.distances * (ours.length - theirs.length) ** 2
            if square > _GATE * variance:
                # Theirs only get longer, though a later one may be less certain.
                if theirs.length > ours.length and square > 4 * _GATE * variance:
                    break
                continue
            if count == len(spokes):
                return count
            spoke = spokes[count]
            spoke.ours, spoke.theirs = ours.end, theirs.end
            spoke.turn = ours.bearing - theirs.bearing
            spoke.turn_variance = ours.bearing_variance + theirs.bearing_variance
            area_squared = (
                math.tau**2 * variance * spoke.turn_variance * ours.length * theirs.length
            )
            uncertainty = 0.5 * math.log(area_squared) - other[theirs.end].rarity
            spoke.gain = attributes[ours.end, theirs.end] - 0.5 * square / variance
            spoke.gain -= uncertainty + cost
            count += spoke.gain > 0
    return count


@inlined
def _gain(spoke: np.record, base: np.record, terms: Terms) -> float:
    """What a pair adds to a fan, with T: how well its triangle's signed angle agrees."""
    angle = spoke.turn - base.turn
    angle -= math.tau * np.rint(angle * (1 / math.tau))
    misfit = 0.5 * angle * angle / (spoke.turn_variance + base.turn_variance)
    return spoke.gain - terms.angles * misfit


@inlined
def _fan_score(spokes: np.ndarray, count: int, base: int, terms: Terms) -> float:
    score = 0.0
    for index in range(count):
        score += max(_gain(spokes[index], spokes[base], terms), 0.0)
    return score


@inlined
def _write_fan(
    fan: np.ndarray, spokes: np.ndarray, base: int, taken: np.ndarray, mark: int, terms: Terms
) -> float:
    """Gives each of our nodes its best partner that is still free. Returns the sum of gains."""
    fan[1, 0], fan[1, 1] = spokes[base].ours, spokes[base].theirs
    taken[spokes[base].theirs] = mark
    size, score, best, partner = 2, spokes[base].gain, 0.0, -1
    for index, spoke in enumerate(spokes):
        gain = _gain(spoke, spokes[base], terms)
        if gain > best and taken[spoke.theirs] != mark and spoke.ours != spokes[base].ours:
            best, partner = gain, spoke.theirs
        if partner >= 0 and (index + 1 == len(spokes) or spokes[index + 1].ours != spoke.ours):
            fan[size, 0], fan[size, 1], taken[partner] = spoke.ours, partner, mark
            size, score, best, partner = size + 1, score + best, 0.0, -1
    return score
