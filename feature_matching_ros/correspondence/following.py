"""Carries verified pairs of tracks from one moment to the next."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from feature_matching_ros.correspondence.alignment import pair_probabilities, start_pose
from feature_matching_ros.correspondence.graph import Graphs
from feature_matching_ros.correspondence.matcher import Correspondences, likely_pairs
from feature_matching_ros.correspondence.peer_motion import PeerMotion

OBSERVER_ID = -1
_CARRIED_EVIDENCE = math.log(100)  # a tracker seldom moves an id to another object
_NEW_PAIR_PROBABILITY = 0.9
_MEMORY_S = 2.0  # for a track that a few tables lack
_VAGUE = np.diag([10.0**2, 10.0**2, 0.5**2])
# Among fewer pairs, one that is wrong or drifts moves the pose and shows no misfit.
_SELF_CHECKING_PAIRS = 4
_UNCHECKED_VARIANCE = 3.0**2
_SUPPORT_KEPT = 0.8  # from one table to the next, so steady evidence counts five times


class Moment(NamedTuple):
    """Both views at one time. The ids are those of the nodes, or empty for untracked objects."""

    stamp: float
    graphs: Graphs
    our_ids: list[int]
    their_ids: list[int]


class Lock:
    """One account of which tracks are the same and of where the peer is."""

    def __init__(self, moment: Moment, match: Correspondences) -> None:
        self.motion = PeerMotion.near(moment.stamp, match.pose, match.covariance)
        self.support = self.best_support = 0.0
        self._checked_at = moment.stamp
        self.pairs = match.pairs  # of nodes, at the last moment
        self.probabilities = np.zeros((0, 0))
        self._remembered: dict[tuple[int, int], float] = {}
        self._remember(moment)
        self._pair_up(moment, self._carried(moment), self.motion)

    def follow(self, moment: Moment) -> None:
        carried, prior = self._carried(moment), self.motion.at(moment.stamp)
        if not prior.is_known and len(carried) >= 2:  # as after a break in the link
            pose = np.empty(3)
            start_pose(pose, moment.graphs.ego, moment.graphs.other, _partners(moment, carried))
            prior = PeerMotion.near(moment.stamp, pose, _VAGUE)
        self._pair_up(moment, carried, prior.corrected(moment.graphs, _partners(moment, carried)))
        self.motion = prior.corrected(moment.graphs, _partners(moment, self.pairs))

    def weigh(self, match: Correspondences) -> bool:
        """Counts what the last moment says by itself. Returns whether it bears this lock out."""
        ours = set(map(tuple, self.pairs.tolist()))
        agrees = 2 * sum(tuple(pair) in ours for pair in match.pairs.tolist()) > len(match.pairs)
        self.support = _SUPPORT_KEPT * self.support + (match.evidence if agrees else 0.0)
        self.best_support = max(self.best_support, self.support)
        if agrees or len(self.pairs) >= _SELF_CHECKING_PAIRS:
            self._checked_at = self.motion.stamp
        return agrees

    def motion_at(self, stamp: float) -> PeerMotion:
        """For others to rely on: its covariance widens over the first second without a check."""
        doubt = (_UNCHECKED_VARIANCE - 1) * min(self.motion.stamp - self._checked_at, 1.0)
        motion = self.motion.at(stamp)
        added = doubt * np.pad(self.motion.covariance[:3, :3], (0, 3))
        return dataclasses.replace(motion, covariance=motion.covariance + added)

    @property
    def is_alive(self) -> bool:
        return self.motion.is_known or bool(self._remembered)

    def _carried(self, moment: Moment) -> np.ndarray:
        ours = {track: node for node, track in enumerate(moment.our_ids)}
        theirs = {track: node for node, track in enumerate(moment.their_ids)}
        pairs = [(ours[a], theirs[b]) for a, b in self._remembered if a in ours and b in theirs]
        return np.array(pairs, np.int64).reshape(-1, 2)

    def _pair_up(self, moment: Moment, carried: np.ndarray, motion: PeerMotion) -> None:
        """Keeps the carried pairs that still fit, and adds those that the pose makes plain."""
        ego, other, attributes = moment.graphs
        is_carried = np.zeros(attributes.shape, bool)
        is_carried[tuple(carried.T)] = True
        evidence = attributes + _CARRIED_EVIDENCE * is_carried
        # With the pose given, an object has even odds of being one of the other's.
        cost = math.log(attributes.size) / 2
        pose, covariance = motion.state[:3].copy(), motion.covariance[:3, :3].copy()
        self.probabilities = pair_probabilities(pose, covariance, ego, other, evidence, cost)
        is_allowed = is_carried | (motion.is_known & (self.probabilities > _NEW_PAIR_PROBABILITY))
        self.pairs = likely_pairs(self.probabilities * is_allowed)
        for ours, theirs in carried.tolist():
            del self._remembered[moment.our_ids[ours], moment.their_ids[theirs]]
        self._remember(moment)

    def _remember(self, moment: Moment) -> None:
        pairs = self.pairs.tolist() if moment.our_ids and moment.their_ids else []
        partners = {moment.our_ids[ours]: moment.their_ids[theirs] for ours, theirs in pairs}
        taken = set(partners.values())
        self._remembered = dict.fromkeys(partners.items(), moment.stamp) | {
            (ours, theirs): stamp
            for (ours, theirs), stamp in self._remembered.items()
            if moment.stamp - stamp < _MEMORY_S and ours not in partners and theirs not in taken
        }


@dataclasses.dataclass
class Locks:
    """The lock that we answer with, and one that may come to replace it."""

    confirmed: Lock | None = None
    candidate: Lock | None = None

    def update(self, moment: Moment, match: Correspondences, min_support: float) -> None:
        """Ten tables a second are ten tries for chance: a match must be strong, or persist."""
        self.confirmed = _followed(self.confirmed, moment)
        if self.confirmed and self.confirmed.weigh(match):
            self.candidate = None
            return
        self.candidate = _followed(self.candidate, moment)
        if not (self.candidate and self.candidate.weigh(match)) and match:
            self.candidate = Lock(moment, match)
            self.candidate.weigh(match)
        needed = min_support
        if self.confirmed and len(self.confirmed.pairs):
            needed = min(self.confirmed.best_support, 2 * min_support)
        if self.candidate and self.candidate.support >= needed:
            self.confirmed, self.candidate = self.candidate, None


def _followed(lock: Lock | None, moment: Moment) -> Lock | None:
    if lock:
        lock.follow(moment)
    return lock if lock and lock.is_alive else None


def _partners(moment: Moment, pairs: np.ndarray) -> np.ndarray:
    partners = np.full(len(moment.graphs.ego), -1)
    partners[pairs[:, 0]] = pairs[:, 1]
    return partners
