"""Data association between two views of one moment."""

import dataclasses
import math

import numpy as np

from feature_matching_ros.correspondence.alignment import pair_cost, pair_probabilities
from feature_matching_ros.correspondence.graph import Graphs, graphs_of, regularity
from feature_matching_ros.correspondence.lattice import lattice_members
from feature_matching_ros.correspondence.probabilities import calibrated, likely_pairs
from feature_matching_ros.correspondence.search import best_fans
from feature_matching_ros.correspondence.terms import ALL_TERMS, Terms
from feature_matching_ros.correspondence.verification import MIN_PAIRS, verify
from feature_matching_ros.correspondence.view import View
from feature_matching_ros.support.settings import Settings, setting

TOO_FEW = "too few objects are shared"
WEAK = "chance could explain the objects that fit"
AMBIGUOUS = "the objects fit in more than one way"

# The second best hypothesis shows what chance gives in this scene, as in Lowe's ratio test.
_SECOND_BEST_RATIO = 1.5
_SECOND_BEST_MARGIN = math.log(10)
_PRIOR_ODDS = 10.0  # that two vehicles which exchange tables share objects
_OFF_LATTICE_EVIDENCE = 3.5  # of a pair among scattered objects, about


@dataclasses.dataclass(frozen=True)
class MatcherSettings(Settings):
    min_odds: float = setting(
        1.2,
        "The least Bayes factor of a match against unrelated views. Higher is more cautious.",
        limits=(1e-3, 1e30),
    )
    aligned_share: float = setting(
        0.5,
        "How often the two vehicles head along parallel or perpendicular roads. 0 off the road.",
        limits=(0, 0.99),
    )


@dataclasses.dataclass(frozen=True)
class Correspondences:
    """False, with a `cause` and no pairs, if the views are ambiguous or unrelated."""

    pairs: np.ndarray  # (k, 2): an index into our view, and one into the other's
    probabilities: np.ndarray  # (k,) that each pair is right
    pose: (
        np.ndarray
    )  # x, y (metres) and yaw (radians) of the other observer in our frame; NaN if unknown
    covariance: np.ndarray  # 3x3, of the pose
    evidence: float  # the log of the odds against unrelated views
    cause: str = ""

    def __bool__(self) -> bool:
        return not self.cause


_DEFAULTS = MatcherSettings()


def correspond(
    ego: View, other: View, settings: MatcherSettings = _DEFAULTS, terms: Terms = ALL_TERMS
) -> Correspondences:
    """Pairs the objects of two views, and finds the other observer's pose in the ego frame.

    Raises InputError if the two views' attributes differ in length.
    """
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
        return _no_answer(WEAK if evidence[best] > -math.inf else TOO_FEW, evidence[best])
    is_paired = partners[best] >= 0
    paired = int(np.count_nonzero(is_paired))
    is_distinct = 2 * ((partners == partners[best]) & is_paired).sum(axis=1) <= paired
    second_best = evidence[is_distinct].max(initial=-math.inf)
    if evidence[best] < max(second_best, _SECOND_BEST_RATIO * second_best) + _SECOND_BEST_MARGIN:
        return _no_answer(AMBIGUOUS, evidence[best])
    cost = terms.pair_cost * pair_cost(paired, len(graphs.ego), len(graphs.other))
    probabilities = pair_probabilities(poses[best], covariances[best], *graphs, cost)[:-1, :-1]
    pairs = likely_pairs(probabilities)
    log_odds, cause = _discount_structure(
        float(evidence[best]), graphs, pairs, poses[best], settings
    )
    if cause:
        return _no_answer(cause, log_odds)
    confidences = calibrated(probabilities, pairs, poses[best], graphs)
    is_likely = confidences > 0.5
    confidences /= 1 + math.exp(-log_odds) / _PRIOR_ODDS
    return Correspondences(
        pairs[is_likely], confidences[is_likely], poses[best], covariances[best], log_odds
    )


def _discount_structure(
    evidence: float, graphs: Graphs, pairs: np.ndarray, pose: np.ndarray, settings: MatcherSettings
) -> tuple[float, str]:
    """The log odds that are left if objects are evenly spaced, and why that is too little."""
    by_attributes = max(float(graphs.attributes[pairs[:, 0], pairs[:, 1]].sum()), 0.0)
    discount = max(len(pairs) * regularity(graphs) - by_attributes / 2, 0.0)
    log_odds, needed = evidence - discount, math.log(settings.min_odds)
    if log_odds <= needed + discount:  # a margin, as the discount is a rough estimate
        return log_odds, WEAK
    if len(pairs) and (on_lattice := lattice_members(graphs, pairs, pose)).any():
        # Attributes, and objects outside the bays, must then single out one of the many fits.
        by_others = _OFF_LATTICE_EVIDENCE * int(np.count_nonzero(~on_lattice))
        fits = len(graphs.ego) * len(graphs.other)
        log_odds = min(log_odds, by_attributes + by_others - math.log(fits))
    return log_odds, "" if log_odds > needed else AMBIGUOUS


def warm_up() -> None:
    """Compiles the kernels, or loads them from the cache."""
    corners = np.array([[10.0, 0], [20, 5], [15, -8], [30, 1], [4, 9]])
    correspond(View.of(corners, 0.1, corners), View.of(corners + 3, 0.1, corners))


def _no_answer(cause: str, evidence: float = -math.inf) -> Correspondences:
    pose, covariance = np.full(3, np.nan), np.full((3, 3), np.nan)
    pairs = np.zeros((0, 2), int)
    return Correspondences(pairs, np.zeros(0), pose, covariance, float(evidence), cause)
