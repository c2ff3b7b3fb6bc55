"""Fits a rigid transform to each candidate, and tests it against unrelated views."""

import heapq
import math

import numpy as np

from feature_matching_ros.correspondence.alignment import (
    initial_pose,
    pair_cost,
    pair_gains,
    refine_pose,
)
from feature_matching_ros.correspondence.graph import mean_square_range
from feature_matching_ros.support.kernels import inlined, kernel

MIN_PAIRS = 3  # any two pairs of about the same length fit some motion
_FANS, _SHIFTED = 10, 4  # candidates from the search, and the best of them moved along by one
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

    Evidence is the log of the Bayes factor, and -inf for a candidate with too few pairs left.
    """
    size = _FANS + _SHIFTED
    evidence, partners = np.full(size, -np.inf), np.full((size, len(ego)), -1)
    poses, covariances = np.zeros((size, 3)), np.zeros((size, 3, 3))
    best = next_fan = 0
    for slot in range(size):
        pairs, pose, covariance = partners[slot], poses[slot], covariances[slot]
        if slot < _FANS:
            while next_fan < len(fans) and _is_known(fans[next_fan], partners[:slot]):
                next_fan += 1
            if next_fan == len(fans):
                continue
            _start_from_fan(fans[next_fan], pairs, pose, covariance, ego, other)
            next_fan += 1
        elif evidence[best] > -np.inf:
            # In a car park all fans score alike, and the second best may not be among them.
            x, y = _step_to_neighbour(ego, partners[best], slot - _FANS)
            pose[0], pose[1], pose[2] = poses[best, 0] + x, poses[best, 1] + y, poses[best, 2]
            for row in range(3):
                for column in range(3):
                    covariance[row, column] = covariances[best, row, column]
        else:
            break
        fit = _refine(pairs, pose, covariance, ego, other, attributes, has_pair_cost)
        if fit > -np.inf:
            evidence[slot] = (
                fit
                + _sharing_evidence(pairs, pose, ego, other)
                + _pose_prior(pose, covariance, ego, other, aligned_share)
            )
        if evidence[slot] > evidence[best]:
            best = slot
    return evidence, partners, poses, covariances


@inlined
def _start_from_fan(
    fan: np.ndarray,
    pairs: np.ndarray,
    pose: np.ndarray,
    covariance: np.ndarray,
    ego: np.ndarray,
    other: np.ndarray,
) -> None:
    for index in range(len(fan)):
        if fan[index, 0] >= 0:
            pairs[fan[index, 0]] = fan[index, 1]
    initial_pose(pose, ego, other, pairs)
    refine_pose(pose, covariance, pose, _any_pose(), ego, other, pairs)


@inlined
def _step_to_neighbour(ego: np.ndarray, pairs: np.ndarray, attempt: int) -> tuple[float, float]:
    """From one of our paired nodes, another at each attempt, to the nearest that is paired too."""
    paired = np.nonzero(pairs >= 0)[0]
    start, least, step = paired[attempt * len(paired) // _SHIFTED], np.inf, (0.0, 0.0)
    for end in paired:
        x, y = ego[end].x - ego[start].x, ego[end].y - ego[start].y
        if end != start and x * x + y * y < least:
            least, step = x * x + y * y, (x, y)
    return step


@inlined
def _any_pose() -> np.ndarray:
    """A prior that says nothing, but keeps objects that stand in one place from being singular."""
    information = np.zeros((3, 3))
    information[2, 2] = 1 / math.pi**2
    return information


@inlined
def _is_known(fan: np.ndarray, partners: np.ndarray) -> bool:
    """Whether the apex and the base, which fix the motion, are both in an earlier candidate."""
    is_known = False
    for pairs in partners:
        is_known |= pairs[fan[0, 0]] == fan[0, 1] and pairs[fan[1, 0]] == fan[1, 1]
    return is_known


@kernel
def _refine(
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
    any_pose, before = _any_pose(), 0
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
            fit += attributes[ours, theirs] + (ego[ours].surprisal + other[theirs].surprisal) / 2
    return fit


@inlined
def _assign(
    pairs: np.ndarray, gains: list[tuple[float, int, int]], their_count: int, has_pair_cost: bool
) -> int:
    """Takes the best free pair while its gain exceeds its cost. Returns how many."""
    taken = np.zeros(their_count, np.bool_)
    pairs.fill(-1)
    heap, paired = [(-gain, ours, theirs) for gain, ours, theirs in gains], 0
    heapq.heapify(heap)  # Numba takes two seconds longer to compile a sort
    while heap:
        loss, ours, theirs = heapq.heappop(heap)
        is_charged = has_pair_cost and paired >= MIN_PAIRS
        if is_charged and -loss < pair_cost(paired, len(pairs), their_count):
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

    An object that stands near the other observer, and that it does not report, is evidence against.
    """
    rotation, translation = complex(math.cos(pose[2]), math.sin(pose[2])), complex(pose[0], pose[1])
    ours_seen = _visibility(ego, -translation, mean_square_range(other))
    theirs_seen = _visibility(other, translation * rotation.conjugate(), mean_square_range(ego))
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
    log_density = -(pose[0] ** 2 + pose[1] ** 2) / (2 * variance) - math.log(math.tau * variance)
    off_axis = (pose[2] + math.pi / 4) % (math.pi / 2) - math.pi / 4
    variance = _ALIGNED_SIGMA_RAD**2 + covariance[2, 2]
    aligned = math.exp(-(off_axis**2) / (2 * variance)) / math.sqrt(math.tau * variance) / 4
    return log_density + math.log(aligned_share * aligned + (1 - aligned_share) / math.tau)
