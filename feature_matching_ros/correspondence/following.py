"""Tracks hypotheses over time: which tracks are the same, and where the peer is."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from feature_matching_ros.correspondence.alignment import initial_pose, pair_probabilities
from feature_matching_ros.correspondence.graph import Graphs
from feature_matching_ros.correspondence.matcher import Correspondences
from feature_matching_ros.correspondence.peer_motion import PeerMotion
from feature_matching_ros.correspondence.probabilities import calibrated, likely_pairs

OBSERVER_ID = -1
_CARRIED_EVIDENCE = math.log(100)  # a tracker seldom moves an id to another object
_NEW_PAIR_PROBABILITY = 0.9
_MEMORY_S = 2.0  # for a track that a few tables lack
_VAGUE_COVARIANCE = np.diag([10.0**2, 10.0**2, 0.5**2])
# Among fewer pairs, one that is wrong or drifts moves the pose and leaves no residual.
_SELF_CHECKING_PAIRS = 4
_UNCHECKED_VARIANCE = 3.0**2
_SUPPORT_KEPT = 0.8  # from one table to the next, so steady evidence counts five times


class Snapshot(NamedTuple):
    """Both views at one time. The ids are those of the nodes, or empty for untracked objects."""

    stamp: float
    graphs: Graphs
    our_ids: list[int]
    their_ids: list[int]


class Hypothesis:
    """One set of paired tracks, with the filter of the peer's pose."""

    def __init__(self, snapshot: Snapshot, match: Correspondences) -> None:
        self.motion = PeerMotion.near(snapshot.stamp, match.pose, match.covariance)
        self.support = self.best_support = 0.0
        self._checked_at = snapshot.stamp
        self.pairs = match.pairs  # of nodes, at the last snapshot
        self.probabilities = np.zeros((0, 0))
        self.pair_probabilities = np.zeros(0)  # calibrated, for each of `pairs`
        self._remembered: dict[tuple[int, int], float] = {}
        self._remember(snapshot)
        self._associate(snapshot, self._carried(snapshot), self.motion)

    def follow(self, snapshot: Snapshot) -> None:
        carried, prior = self._carried(snapshot), self.motion.at(snapshot.stamp)
        if not prior.is_known and len(carried) >= 2:  # as after a break in the link
            pose = np.empty(3)
            initial_pose(
                pose, snapshot.graphs.ego, snapshot.graphs.other, _partners(snapshot, carried)
            )
            prior = PeerMotion.near(snapshot.stamp, pose, _VAGUE_COVARIANCE)
        self._associate(
            snapshot, carried, prior.corrected(snapshot.graphs, _partners(snapshot, carried))
        )
        self.motion = prior.corrected(snapshot.graphs, _partners(snapshot, self.pairs))

    def add_evidence(self, match: Correspondences) -> bool:
        """Adds the evidence of the last single-frame match. Returns whether that agrees."""
        ours = set(map(tuple, self.pairs.tolist()))
        agrees = 2 * sum(tuple(pair) in ours for pair in match.pairs.tolist()) > len(match.pairs)
        self.support = _SUPPORT_KEPT * self.support + (match.evidence if agrees else 0.0)
        self.best_support = max(self.best_support, self.support)
        if agrees or len(self.pairs) >= _SELF_CHECKING_PAIRS:
            self._checked_at = self.motion.stamp
        return agrees

    def motion_at(self, stamp: float) -> PeerMotion:
        """For publishing: its covariance is inflated over the first second without a check."""
        inflation = (_UNCHECKED_VARIANCE - 1) * min(self.motion.stamp - self._checked_at, 1.0)
        motion = self.motion.at(stamp)
        added = inflation * np.pad(self.motion.covariance[:3, :3], (0, 3))
        return dataclasses.replace(motion, covariance=motion.covariance + added)

    @property
    def is_alive(self) -> bool:
        return self.motion.is_known or bool(self._remembered)

    def _carried(self, snapshot: Snapshot) -> np.ndarray:
        ours = {track: node for node, track in enumerate(snapshot.our_ids)}
        theirs = {track: node for node, track in enumerate(snapshot.their_ids)}
        pairs = [(ours[a], theirs[b]) for a, b in self._remembered if a in ours and b in theirs]
        return np.array(pairs, np.int64).reshape(-1, 2)

    def _associate(self, snapshot: Snapshot, carried: np.ndarray, motion: PeerMotion) -> None:
        """Keeps the carried pairs that still fit, and adds those that the pose makes likely."""
        ego, other, attributes = snapshot.graphs
        is_carried = np.zeros(attributes.shape, bool)
        is_carried[tuple(carried.T)] = True
        evidence = attributes + _CARRIED_EVIDENCE * is_carried
        # With the pose given, an object has even odds of being one of the other's.
        cost = math.log(attributes.size) / 2
        pose, covariance = motion.state[:3].copy(), motion.covariance[:3, :3].copy()
        self.probabilities = pair_probabilities(pose, covariance, ego, other, evidence, cost)
        is_allowed = is_carried | (motion.is_known & (self.probabilities > _NEW_PAIR_PROBABILITY))
        self.pairs = likely_pairs(self.probabilities * is_allowed)
        self.pair_probabilities = calibrated(self.probabilities, self.pairs, pose, snapshot.graphs)
        for ours, theirs in carried.tolist():
            del self._remembered[snapshot.our_ids[ours], snapshot.their_ids[theirs]]
        self._remember(snapshot)

    def _remember(self, snapshot: Snapshot) -> None:
        pairs = self.pairs.tolist() if snapshot.our_ids and snapshot.their_ids else []
        partners = {snapshot.our_ids[ours]: snapshot.their_ids[theirs] for ours, theirs in pairs}
        taken = set(partners.values())
        self._remembered = dict.fromkeys(partners.items(), snapshot.stamp) | {
            (ours, theirs): stamp
            for (ours, theirs), stamp in self._remembered.items()
            if snapshot.stamp - stamp < _MEMORY_S and ours not in partners and theirs not in taken
        }


@dataclasses.dataclass
class Hypotheses:
    """The confirmed hypothesis, and a candidate that may replace it."""

    confirmed: Hypothesis | None = None
    candidate: Hypothesis | None = None

    def update(self, snapshot: Snapshot, match: Correspondences, min_support: float) -> None:
        """Every table is another chance of a false match, so one must be strong or persist."""
        self.confirmed = _updated(self.confirmed, snapshot)
        if self.confirmed and self.confirmed.add_evidence(match):
            self.candidate = None
            return
        self.candidate = _updated(self.candidate, snapshot)
        if not (self.candidate and self.candidate.add_evidence(match)) and match:
            self.candidate = Hypothesis(snapshot, match)
            self.candidate.add_evidence(match)
        needed = min_support
        if self.confirmed and len(self.confirmed.pairs):
            needed = min(self.confirmed.best_support, 2 * min_support)
        if self.candidate and self.candidate.support >= needed:
            self.confirmed, self.candidate = self.candidate, None


def _updated(hypothesis: Hypothesis | None, snapshot: Snapshot) -> Hypothesis | None:
    if hypothesis:
        hypothesis.follow(snapshot)
    return hypothesis if hypothesis and hypothesis.is_alive else None


def _partners(snapshot: Snapshot, pairs: np.ndarray) -> np.ndarray:
    partners = np.full(len(snapshot.graphs.ego), -1)
    partners[pairs[:, 0]] = pairs[:, 1]
    return partners
