"""Which objects of two views are the same, from one moment alone."""

import dataclasses
import math

import numpy as np

from feature_matching_ros.correspondence.alignment import pair_cost, pair_probabilities
from feature_matching_ros.correspondence.graph import Graphs, graphs_of, regularity
from feature_matching_ros.correspondence.search import best_fans
from feature_matching_ros.correspondence.terms import ALL_TERMS, Terms
from feature_matching_ros.correspondence.verification import MIN_PAIRS, verify
from feature_matching_ros.correspondence.view import View
from feature_matching_ros.support.settings import Settings, setting

TOO_FEW = "too few objects are shared"
THIN = "chance could explain the objects that fit"
SYMMETRIC = "the objects fit in more than one way"

# The best rival shows what chance earns in this very scene, as in Lowe's ratio test.
_RIVAL_RATIO = 1.5
_RIVAL_MARGIN = math.log(10)


@dataclasses.dataclass(frozen=True)
class MatcherSettings(Settings):
    min_odds: float = setting(
        1.2,
        "How many times likelier than unrelated views a match must be. Higher is more cautious.",
        limits=(1e-3, 1e30),
    )
    aligned_share: float = setting(
        0.5,
        "How often the two vehicles head along parallel or perpendicular roads. 0 off the road.",
        limits=(0, 0.99),
    )


@dataclasses.dataclass(frozen=True)
class Correspondences:
    """False, with a `cause` and no pairs, where the views do not settle the question."""

    pairs: np.ndarray  # k x 2: an index into our view, and one into the other's
    probabilities: np.ndarray  # of each pair, given the pose
    pose: np.ndarray  # x, y and yaw of the other observer in our frame; NaN if unknown
    covariance: np.ndarray  # 3x3, of the pose
    evidence: float  # the log of the odds against unrelated views
    cause: str = ""

    def __bool__(self) -> bool:
        return not self.cause


_DEFAULTS = MatcherSettings()


def correspond(
    ego: View, other: View, settings: MatcherSettings = _DEFAULTS, terms: Terms = ALL_TERMS
) -> Correspondences:
    """Raises InputError if the two views' attributes differ in length."""
    return match_graphs(graphs_of(ego, other, terms), settings, terms)


def match_graphs(graphs: Graphs, settings: MatcherSettings, terms: Terms) -> Correspondences:
    if min(len(graphs.ego), len(graphs.other)) < MIN_PAIRS:
        return _no_answer(TOO_FEW)
    fans = best_fans(graphs, terms)
    evidence, partners, poses, covariances = verify(
        fans, *graphs, settings.aligned_share, terms.pair_cost
    )
    best = evidence.argmax()
    if not evidence[best] > math.log(settings.min_odds):
        return _no_answer(THIN if evidence[best] > -math.inf else TOO_FEW, evidence[best])
    is_paired = partners[best] >= 0
    paired = int(np.count_nonzero(is_paired))
    is_rival = 2 * ((partners == partners[best]) & is_paired).sum(axis=1) <= paired
    rival = evidence[is_rival].max(initial=-math.inf)
    if evidence[best] < max(rival, _RIVAL_RATIO * rival) + _RIVAL_MARGIN:
        return _no_answer(SYMMETRIC, evidence[best])
    cost = terms.pair_cost * pair_cost(paired, len(graphs.ego), len(graphs.other))
    probabilities = pair_probabilities(poses[best], covariances[best], *graphs, cost)[:-1, :-1]
    pairs = likely_pairs(probabilities)
    chosen = tuple(pairs.T)
    looks = max(graphs.attributes[chosen].sum(), 0.0)
    unearned = max(len(pairs) * regularity(graphs) - looks / 2, 0.0)
    log_odds = float(evidence[best] - unearned)
    if log_odds <= math.log(settings.min_odds) + unearned:  # a margin, as that estimate is rough
        return _no_answer(THIN, log_odds)
    return Correspondences(pairs, probabilities[chosen], poses[best], covariances[best], log_odds)


def likely_pairs(probabilities: np.ndarray, above: float = 0.5) -> np.ndarray:
    """One-to-one, even where the probabilities, which are approximate, add up to more than one."""
    ours = np.flatnonzero(probabilities.max(axis=1) > above)
    theirs = probabilities.argmax(axis=1)[ours]
    return np.column_stack([ours, theirs])[probabilities.argmax(axis=0)[theirs] == ours]


def warm_up() -> None:
    """Compiles the kernels, or loads them from the cache."""
    corners = np.array([[10.0, 0], [20, 5], [15, -8], [30, 1], [4, 9]])
    correspond(View.of(corners, 0.1, corners), View.of(corners + 3, 0.1, corners))


def _no_answer(cause: str, evidence: float = -math.inf) -> Correspondences:
    pose, covariance = np.full(3, np.nan), np.full((3, 3), np.nan)
    pairs = np.zeros((0, 2), int)
    return Correspondences(pairs, np.zeros(0), pose, covariance, float(evidence), cause)
