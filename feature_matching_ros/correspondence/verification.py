"""Fits a rigid motion to each candidate, and weighs it against "these views are unrelated"."""

import math

import numpy as np

from feature_matching_ros.correspondence.alignment import (
    pair_cost,
    pair_gains,
    refine_pose,
    start_pose,
)
from feature_matching_ros.correspondence.graph import mean_square_range
from feature_matching_ros.support.kernels import inlined, kernel

MIN_PAIRS = 3  # any two pairs of about the same length fit some motion
_CANDIDATES = 16
_ALIGNED_SIGMA_RAD = math.radians(1.5)  # of a vehicle's heading about its lane's
# An observer finds near objects at one of these rates, and half as many at its reach.
_DETECTION_RATES = (0.9, 0.5, 0.2)
_REACH = 1.4  # times the root mean square range of what it sees


@kernel
def verify(
    fans: np.ndarray,
    ego: np.ndarray,
    other: np.ndarray,
    attributes: np.ndarray,
    aligned_share: float,
    has_pair_cost: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The evidence, partners, pose and covariance of each of the best distinct candidates.

    Evidence is the log of the Bayes factor, and -inf for a candidate that fell apart.
    """
    evidence = np.full(_CANDIDATES, -np.inf)
    partners = np.full((_CANDIDATES, len(ego)), -1)
    poses, covariances = np.zeros((_CANDIDATES, 3)), np.zeros((_CANDIDATES, 3, 3))
    count = 0
    for fan in fans:
        if count == _CANDIDATES:
            break
        if _is_known(fan, partners[:count]):
            continue
        pairs, pose, covariance = partners[count], poses[count], covariances[count]
        for index in range(len(fan)):
            if fan[index, 0] >= 0:
                pairs[fan[index, 0]] = fan[index, 1]
        fit = _settle(pairs, pose, covariance, ego, other, attributes, has_pair_cost)
        if fit > -np.inf:
            evidence[count] = (
                fit
                + _sharing_evidence(pairs, pose, ego, other)
                + _pose_prior(pose, covariance, ego, other, aligned_share)
            )
        count += 1
    return evidence, partners, poses, covariances


@inlined
def _is_known(fan: np.ndarray, partners: np.ndarray) -> bool:
    """Whether the apex and the base, which fix the motion, are both in an earlier candidate."""
    is_known = False
    for pairs in partners:
        is_known |= pairs[fan[0, 0]] == fan[0, 1] and pairs[fan[1, 0]] == fan[1, 1]
    return is_known


@kernel
def _settle(
    pairs: np.ndarray,
    pose: np.ndarray,
    covariance: np.ndarray,
    ego: np.ndarray,
    other: np.ndarray,
    attributes: np.ndarray,
    has_pair_cost: bool,
) -> float:
    """Fits the pose to the pairs and the pairs to the pose in turn, until no more join.

    Returns the log-likelihood ratio of the pairs' positions and attributes.
    """
    start_pose(pose, ego, other, pairs)
    any_pose = np.zeros((3, 3))
    any_pose[2, 2] = 1 / math.pi**2  # keeps objects that stand in one place from being singular
    fit = refine_pose(pose, covariance, pose, any_pose, ego, other, pairs)
    before = 0
    for _ in range(5):
        gains = pair_gains(pose, covariance, ego, other, attributes)
        paired = _assign(pairs, gains, len(other), has_pair_cost)
        if paired < MIN_PAIRS:
            return -np.inf
        fit = refine_pose(pose, covariance, pose, any_pose, ego, other, pairs)
        if paired <= before:
            break
        before = paired
    for ours, theirs in enumerate(pairs):
        if theirs >= 0:
            fit += attributes[ours, theirs] + (ego[ours].rarity + other[theirs].rarity) / 2
    return fit


@inlined
def _assign(
    pairs: np.ndarray, gains: list[tuple[float, int, int]], their_count: int, has_pair_cost: bool
) -> int:
    """Takes the best free pair for as long as it earns more than it costs. Returns how many."""
    taken = np.zeros(their_count, np.bool_)
    pairs.fill(-1)
    gains.sort()
    paired = 0
    for gain, ours, theirs in gains[::-1]:
        is_charged = has_pair_cost and paired >= MIN_PAIRS
        if is_charged and gain < pair_cost(paired, len(pairs), their_count):
            break
        if pairs[ours] < 0 and not taken[theirs]:
            pairs[ours], taken[theirs] = theirs, True
            paired += 1
    return paired


@kernel
def _sharing_evidence(
    pairs: np.ndarray, pose: np.ndarray, ego: np.ndarray, other: np.ndarray
) -> float:
    """The log-likelihood ratio that just these objects are shared.

    An object that stands near the other observer, and that it does not report, speaks against.
    """
    turn, shift = complex(math.cos(pose[2]), math.sin(pose[2])), complex(pose[0], pose[1])
    ours_seen = _visibility(ego, -shift, mean_square_range(other))
    theirs_seen = _visibility(other, shift * turn.conjugate(), mean_square_range(ego))
    total = -np.inf
    for rate in _DETECTION_RATES:
        evidence = -math.log(len(_DETECTION_RATES))
        for side in (ours_seen, theirs_seen):
            for seen in side:  # the second term: a Poisson process has that many fewer to explain
                evidence += math.log(1 - rate * seen) + rate * seen / 2
        for ours, theirs in enumerate(pairs):
            if theirs >= 0:
                p, q = rate * ours_seen[ours], rate * theirs_seen[theirs]
                evidence -= math.log((1 - p) * (1 - q))
                if ours == len(ego) - 1:  # an observer does not have to detect itself
                    q = p
                if theirs == len(other) - 1:
                    p = q
                evidence += 0.5 * math.log(p * q / (len(ego) * len(other)))
        total = np.logaddexp(total, evidence)
    return total


@kernel
def _visibility(nodes: np.ndarray, offset: complex, extent: float) -> np.ndarray:
    """From 1 to 0 with the range from an observer at `-offset`, whose view has that extent."""
    seen = np.empty(len(nodes))
    for index, node in enumerate(nodes):
        square = (node.x + offset.real) ** 2 + (node.y + offset.imag) ** 2
        seen[index] = 1 / (1 + (square / (_REACH**2 * extent)) ** 2)
    return seen


@inlined
def _pose_prior(
    pose: np.ndarray,
    covariance: np.ndarray,
    ego: np.ndarray,
    other: np.ndarray,
    aligned_share: float,
) -> float:
    """The log density of this pose, for observers near enough that their views overlap."""
    variance = (mean_square_range(ego) + mean_square_range(other)) / 2
    shift = -(pose[0] ** 2 + pose[1] ** 2) / (2 * variance) - math.log(math.tau * variance)
    askew = (pose[2] + math.pi / 4) % (math.pi / 2) - math.pi / 4
    variance = _ALIGNED_SIGMA_RAD**2 + covariance[2, 2]
    aligned = math.exp(-(askew**2) / (2 * variance)) / math.sqrt(math.tau * variance) / 4
    return shift + math.log(aligned_share * aligned + (1 - aligned_share) / math.tau)
