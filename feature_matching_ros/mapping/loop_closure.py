"""Loop closure: place recognition, geometric verification, and a check against the odometry."""

import dataclasses
import itertools
import math

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.localization.aliasing import AMBIGUOUS_SHARE, competes, repeats_of
from feature_matching_ros.localization.recognition.retrieval import best_photos, photo_votes
from feature_matching_ros.localization.verification import VEHICLE_LENGTH_M, is_within
from feature_matching_ros.mapping.drift import Drift, drift_between
from feature_matching_ros.mapping.keyframe_graph import KeyframeGraph
from feature_matching_ros.mapping.links import GATE_CHI_SQUARED, KeyframeMatcher, Link
from feature_matching_ros.optimization.pose_graph import Edge, EdgeKind, RelativePose

_LOCAL_HOPS = 8  # within this many edges there is no drift to speak of, and so no loop
_QUERY_FEATURES = 400
_CANDIDATES, _CANDIDATES_VERIFIED = 24, 3
_CANDIDATE_SHARE = 0.25  # of the best score, which is usually that of the keyframe before
_MIN_CONFIRMATIONS = 3
_MAX_MISSES = 3
_SAME_CORRECTION = 0.1  # of the scene's depth, and in radians
_MAX_DRIFT = 0.05  # of the path: a larger correction is another place that looks the same


@dataclasses.dataclass
class Hypothesis:
    """A loop that the odometry cannot vouch for. The next keyframes must confirm it."""

    edges: list[Edge]  # oldest first
    min_distance_m: float
    distance_m: float = 0.0
    misses: int = 0

    def pose_of(self, keyframes: KeyframeGraph, node: int) -> np.ndarray:
        """Where a node is if this is right, in the frame of the part that was recognised."""
        edge, nodes = self.edges[-1], keyframes.poses
        since = poses.inverse(nodes[edge.second]) @ nodes[node]
        return nodes[edge.first] @ edge.measurement.pose @ since


@dataclasses.dataclass
class Closure:
    """What one keyframe adds to the graph."""

    links: list[Link] = dataclasses.field(default_factory=list)  # with keyframes that are local
    loop: list[Edge] = dataclasses.field(default_factory=list)  # the last is the LOOP edge
    recognised: list[Link] = dataclasses.field(default_factory=list)  # believed, or not yet


class LoopCloser:
    def __init__(self, keyframes: KeyframeGraph) -> None:
        self._keyframes = keyframes
        self.hypothesis: Hypothesis | None = None

    def close(self, matcher: KeyframeMatcher, node: int) -> Closure:
        """For the newest node, which already has its edges from the one before."""
        keyframes, closure = self._keyframes, Closure()
        local, part = keyframes.neighbourhood(node, _LOCAL_HOPS), keyframes.nodes[node].part
        candidates = []
        for link in matcher.near(keyframes.poses[node], part, skipped=matcher.passed_lately(node)):
            if link.node not in local:
                candidates.append(link)
            elif self._fits_the_graph(link, node):
                closure.links.append(link)
        if self.hypothesis:
            self._follow(self.hypothesis, matcher, node, closure)
        is_revisit = any(link.node < node - _LOCAL_HOPS for link in closure.links)
        if not (candidates or self.hypothesis or closure.loop) and (
            not is_revisit or len(keyframes.parts) > 1
        ):
            candidates = self._recognise(matcher, local)
        if candidates and not closure.loop:
            self._judge(matcher, node, candidates, closure)
        if closure.loop:
            self.hypothesis = None
        return closure

    def _fits_the_graph(self, link: Link, node: int) -> bool:
        here = self._keyframes.poses[[link.node, node]]
        pose = poses.inverse(here[0]) @ here[1]
        if link.measurement.chi_squared(RelativePose(pose, np.zeros((6, 6)))) < GATE_CHI_SQUARED:
            return True
        return _is_explained(link, drift_between(self._keyframes, link.node, node))

    def _recognise(self, matcher: KeyframeMatcher, local: set[int]) -> list[Link]:
        features = matcher.keyframe.query.features[-_QUERY_FEATURES:]
        ranked = best_photos(photo_votes(self._keyframes.index, features), _CANDIDATES)
        good = (keyframe for keyframe, score in ranked if score >= _CANDIDATE_SHARE * ranked[0][1])
        nodes = [node for each in good if (node := self._keyframes.stored[each]) not in local]
        links: list[Link] = []
        for rank, node in enumerate(nodes):
            # After a first fix it goes on, to see whether the image fits elsewhere too.
            if rank >= _CANDIDATES_VERIFIED * (3 if links else 1):
                break
            fix = matcher.verifier(node).by_appearance(self._keyframes.photo(node))
            if fix and matcher.is_reliable(fix):
                links.append(Link(node, fix))
        return links

    def _judge(
        self, matcher: KeyframeMatcher, node: int, candidates: list[Link], closure: Closure
    ) -> None:
        """Closes the loop if the odometry bears it out. Otherwise it may become the hypothesis."""
        nodes = self._keyframes.nodes
        link = max(candidates, key=lambda each: len(each.fix.inliers))
        if link.fix.rests_on_one_object():
            return
        min_distance_m, rivals = 0.0, self._rivals(matcher, link, candidates)
        if nodes[link.node].part == nodes[node].part:
            drift = drift_between(self._keyframes, link.node, node)
            if _is_explained(link, drift):
                is_ambiguous = any(
                    _is_explained(rival, drift_between(self._keyframes, rival.node, node))
                    for rival in rivals
                )
                if not is_ambiguous:
                    closure.loop, closure.recognised = [link.edge_to(node, EdgeKind.LOOP)], [link]
                return
            if not drift.crosses_gap:
                error_m = math.dist(
                    link.fix.map_from_camera[:3, 3], drift.relative_pose.pose[:3, 3]
                )
                if error_m > _MAX_DRIFT * drift.path_m:
                    return
                min_distance_m = VEHICLE_LENGTH_M
        if not (self.hypothesis or rivals):
            self.hypothesis = Hypothesis([link.edge_to(node)], min_distance_m)
            closure.recognised = [link]

    def _rivals(self, matcher: KeyframeMatcher, link: Link, others: list[Link]) -> list[Link]:
        """Other places, in this keyframe or in another, that explain the image nearly as well."""
        keyframes, repeats = self._keyframes, repeats_of(matcher.verifier(link.node), link.fix)
        rivals = [Link(link.node, fix) for fix in repeats if competes(fix, link.fix)]
        pose = keyframes.poses[link.node] @ link.fix.map_from_camera
        for other in others:
            other_pose = keyframes.poses[other.node] @ other.fix.map_from_camera
            if (
                keyframes.nodes[other.node].part == keyframes.nodes[link.node].part
                and len(other.fix.inliers) > AMBIGUOUS_SHARE * len(link.fix.inliers)
                and not is_within(pose, other_pose, _SAME_CORRECTION, link.fix.depth_m)
            ):
                rivals.append(other)
        return rivals

    def _follow(
        self, hypothesis: Hypothesis, matcher: KeyframeMatcher, node: int, closure: Closure
    ) -> None:
        """Closes the loop once the hypothesis is confirmed, or gives it up."""
        keyframes, last = self._keyframes, hypothesis.edges[-1]
        pose, part = hypothesis.pose_of(keyframes, node), keyframes.nodes[last.first].part
        links = matcher.near(pose, part, skipped=keyframes.neighbourhood(node, _LOCAL_HOPS))
        for link in itertools.islice(links, 1):
            found = keyframes.poses[link.node] @ link.fix.map_from_camera
            agrees = is_within(pose, found, _SAME_CORRECTION, link.fix.depth_m)
            if (
                agrees
                and not link.fix.rests_on_one_object()
                and not self._rivals(matcher, link, [])
            ):
                hypothesis.distance_m += math.dist(*keyframes.poses[[last.second, node], :3, 3])
                is_long = hypothesis.distance_m >= hypothesis.min_distance_m
                if is_long and len(hypothesis.edges) + 1 >= _MIN_CONFIRMATIONS:
                    closure.loop = [*hypothesis.edges, link.edge_to(node, EdgeKind.LOOP)]
                hypothesis.edges.append(link.edge_to(node))
                hypothesis.misses, closure.recognised = 0, [link]
                return
        hypothesis.misses += 1
        if hypothesis.misses >= _MAX_MISSES:
            self.hypothesis = None


def _is_explained(link: Link, drift: Drift) -> bool:
    return link.measurement.chi_squared(drift.relative_pose) < GATE_CHI_SQUARED
