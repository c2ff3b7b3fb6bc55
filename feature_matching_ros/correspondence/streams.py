"""Two vehicles' streams of objects, aligned in time and matched."""

import collections
import dataclasses
import math

import numpy as np

from feature_matching_ros.correspondence import answers
from feature_matching_ros.correspondence.answers import CORRESPONDENCE, Answer
from feature_matching_ros.correspondence.following import OBSERVER_ID, Hypotheses, Snapshot
from feature_matching_ros.correspondence.graph import graphs_of
from feature_matching_ros.correspondence.matcher import MatcherSettings, correspond, match_graphs
from feature_matching_ros.correspondence.sightings import Sighting
from feature_matching_ros.correspondence.terms import ALL_TERMS
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.settings import setting

_KEPT_TABLES = 128
_MAX_LEAD_S = 0.05  # a peer's table from further ahead waits until ours have caught up


@dataclasses.dataclass(frozen=True)
class StreamSettings(MatcherSettings):
    min_support: float = setting(
        18.0,
        "The log odds, added up over about five tables, that confirm a new match with the peer.",
        limits=(0, 1000),
    )
    max_peer_delay_s: float = setting(
        1.0,
        "The peer's objects are not used once their stamp is this far from ours.",
        limits=(0.05, 10),
    )


class ObjectStreams:
    """Give it each of the peer's tables with `hear`, and each of ours with `see`.

    A late table is matched with ours of the same time, so its delay adds no error to the match.
    Only the result is predicted to the present.
    """

    def __init__(self, settings: StreamSettings | None = None) -> None:
        self.settings = settings or StreamSettings()
        self.reset()

    def reset(self) -> None:
        self._ours: collections.deque[Sighting] = collections.deque(maxlen=_KEPT_TABLES)
        self._waiting: collections.deque[Sighting] = collections.deque(maxlen=_KEPT_TABLES)
        self._hypotheses = Hypotheses()
        self._matched: tuple[Sighting, Sighting] | None = None  # ours and theirs, most recently
        self._cause = ""  # why those did not match by themselves
        self._height_m = 0.0

    def hear(self, theirs: Sighting) -> None:
        """Takes a table of the peer's. Raises InputError if its stamp is stale."""
        lead_s = theirs.stamp - self._ours[-1].stamp if self._ours else 0.0
        if lead_s < -self.settings.max_peer_delay_s:
            raise InputError(
                f"the stamp is stale, {-lead_s:.2f} s behind ours: "
                "the link is slow, or the two clocks differ"
            )
        if self._matched and theirs.stamp <= self._matched[1].stamp:
            raise InputError("the stamp is stale: repeated, or out of order")
        self._waiting.append(theirs)

    def see(self, ours: Sighting) -> Answer:
        """What is known at the stamp of our table. Our stamps must go forward."""
        self._ours.append(ours)
        limit_s = self.settings.max_peer_delay_s
        leads_s = [(theirs.stamp - ours.stamp, theirs) for theirs in self._waiting]
        due = [theirs for lead_s, theirs in leads_s if -limit_s <= lead_s <= _MAX_LEAD_S]
        self._waiting.clear()
        self._waiting.extend(each for lead_s, each in leads_s if _MAX_LEAD_S < lead_s <= limit_s)
        if due:
            self._match(max(due, key=lambda theirs: theirs.stamp))
        if self._matched and ours.stamp - self._matched[1].stamp <= limit_s:
            answer = self._answer(ours, *self._matched)
        else:
            answer = Answer("no_peer", "no recent objects have come from the peer")
        lead_s = max((lead_s for lead_s, _ in leads_s), default=0.0)
        if abs(lead_s) > limit_s:
            warning = f"the peer's stamp is {lead_s:+.2f} s from ours: do the two clocks agree?"
            return dataclasses.replace(answer, warning=warning)
        return answer

    def _match(self, theirs: Sighting) -> None:
        ours = min(self._ours, key=lambda each: abs(each.stamp - theirs.stamp))
        self._matched = ours, theirs
        ego, other = ours.view_at(theirs.stamp), theirs.view
        # A box's size cannot be compared with a camera's colours.
        is_comparable = ego.attributes.shape[1] == other.attributes.shape[1]
        graphs = graphs_of(ego, other, ALL_TERMS._replace(attributes=is_comparable))
        match = match_graphs(graphs, self.settings, ALL_TERMS)
        snapshot = Snapshot(theirs.stamp, graphs, _ids(ours), _ids(theirs))
        self._hypotheses.update(snapshot, match, self.settings.min_support)
        self._cause = match.cause

    def _answer(self, now: Sighting, ours: Sighting, theirs: Sighting) -> Answer:
        hypothesis = self._hypotheses.confirmed
        if hypothesis is None:
            return Answer("unmatched", self._cause or "a match is waiting to be confirmed")
        is_of_objects = (hypothesis.pairs < (len(ours.view), len(theirs.view))).all(axis=1)
        our_rows, their_rows = hypothesis.pairs[is_of_objects].T
        pairs = np.zeros(len(our_rows), CORRESPONDENCE)
        pairs["track_id"] = ours.rows["track_id"][our_rows]
        pairs["peer_track_id"] = theirs.rows["track_id"][their_rows]
        pairs["probability"] = hypothesis.pair_probabilities[is_of_objects]
        if now is not ours:
            pairs = _with_current_ids(pairs, ours, now)
        answer = Answer("carried" if self._cause else "matched", pairs=pairs)
        motion = hypothesis.motion_at(now.stamp)
        if not (motion.is_known and len(hypothesis.pairs)):
            return answer
        if len(our_rows):
            rises_m = ours.view.positions[our_rows, 2] - theirs.view.positions[their_rows, 2]
            self._height_m = math.fsum(rises_m) / len(rises_m)
        pose, covariance = answers.spatial_pose(motion, self._height_m)
        is_unseen = hypothesis.probabilities.sum(axis=0)[:-1] < 0.5
        unseen = answers.in_our_frame(theirs, is_unseen, motion, pose)
        return dataclasses.replace(
            answer, unseen=unseen, base_from_peer=pose, covariance=covariance
        )


def _ids(sighting: Sighting) -> list[int]:
    return [*sighting.rows["track_id"].tolist(), OBSERVER_ID] if sighting.is_tracked else []


def _with_current_ids(pairs: np.ndarray, then: Sighting, now: Sighting) -> np.ndarray:
    """The pairs whose object of ours is in our newest table too, under its id there."""
    if then.is_tracked and now.is_tracked:
        successors = {track: track for track in now.rows["track_id"].tolist()}
    else:
        match = correspond(now.view, then.view)
        new, old = now.rows["track_id"][match.pairs[:, 0]], then.rows["track_id"][match.pairs[:, 1]]
        successors = dict(zip(old.tolist(), new.tolist(), strict=True))
    pairs = pairs[[track in successors for track in pairs["track_id"].tolist()]]
    pairs["track_id"] = [successors[track] for track in pairs["track_id"].tolist()]
    return pairs
