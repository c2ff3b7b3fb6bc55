"""Relative poses between a new keyframe and stored ones, measured in the images."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.localization.filter_state import rotated_covariance
from feature_matching_ros.localization.verification import Fix, Verifier
from feature_matching_ros.mapping.keyframe_graph import KeyframeGraph
from feature_matching_ros.mapping.keyframes import Keyframe, KeyframeFactory
from feature_matching_ros.optimization.pose_graph import Edge, EdgeKind, RelativePose

GATE_CHI_SQUARED = 27.9  # of 6 degrees of freedom: 99.99 %
_COVISIBLE = 1.0  # see `KeyframeGraph.covisible`
_MAX_LINKS = 3
_SAME_PASS = 3  # nodes this close in time add little to each other's links
_RECENT_NODES = 8
_MIN_COVERAGE = 0.3
# What a calibration's errors do to a relative pose, as shares of its translation and its rotation.
_SCALE_SIGMA, _LENS_SIGMA = 0.02, 0.005
_SAME_VIEW = 0.8  # keyframe spacings
_SAME_LIGHT = 0.2  # of a keyframe's landmarks are found again
_MAX_APPEARANCES = 3  # stored keyframes of one view


@dataclasses.dataclass(frozen=True, eq=False)
class Link:
    node: int
    fix: Fix  # the new camera, in that node's optical frame

    @functools.cached_property
    def measurement(self) -> RelativePose:
        pose = self.fix.map_from_camera
        translation, rotation = pose[:3, :3].T @ pose[:3, 3], poses.rotation_vector(pose)
        covariance = rotated_covariance(self.fix.covariance, pose[:3, :3].T)
        covariance[:3, :3] += _SCALE_SIGMA**2 * np.outer(translation, translation)
        covariance[:3, :3] += _LENS_SIGMA**2 * (translation @ translation) * np.eye(3)
        covariance[3:, 3:] += _LENS_SIGMA**2 * (rotation @ rotation) * np.eye(3)
        return RelativePose(pose, covariance)

    def edge_to(self, node: int, kind: EdgeKind = EdgeKind.COVISIBILITY) -> Edge:
        return Edge(self.node, node, self.measurement, kind)


@dataclasses.dataclass(frozen=True)
class KeyframeMatcher:
    """Compares one new keyframe with the stored ones."""

    keyframes: KeyframeGraph
    factory: KeyframeFactory
    keyframe: Keyframe

    def verifier(self, node: int) -> Verifier:
        photo = self.keyframes.photo(node)
        return Verifier(self.keyframe.query, lambda *_: [photo])

    def is_reliable(self, fix: Fix) -> bool:
        return fix.is_reliable(self.factory.settings.min_loop_inliers, _MIN_COVERAGE)

    def passed_lately(self, node: int) -> set[int]:
        """The last nodes, but for those whose view is back. A link to one of them would only repeat
        the edges in between, which come from the same images."""
        nodes, depth_m = self.keyframes.poses, self.keyframe.scene_depth_m
        recent = range(max(0, node - _RECENT_NODES), node)
        steps = poses.inverse(nodes[node]) @ nodes[recent]
        return {
            other
            for other, step in zip(recent, steps, strict=True)
            if other == node - 1 or self.factory.spacings(step, depth_m) > _SAME_VIEW
        }

    def near(self, pose: np.ndarray, part: int, skipped: set[int]) -> Iterator[Link]:
        """With the keyframes that should be in view from this pose, one of each earlier pass."""
        depth_m, tried = self.keyframe.scene_depth_m, list[int]()
        for node in self.keyframes.covisible(pose, depth_m, part, _COVISIBLE):
            if node in skipped or any(abs(node - other) <= _SAME_PASS for other in tried):
                continue
            tried.append(node)
            predicted = poses.inverse(self.keyframes.poses[node]) @ pose
            fix = self.verifier(node).near(predicted, depth_m)
            if fix and self.is_reliable(fix):
                yield Link(node, fix)
            if len(tried) == _MAX_LINKS:
                return

    def shows_nothing_new(self, pose: np.ndarray, part: int, links: list[Link]) -> bool:
        """Whether the map has this view in this light, or in as many lights as it keeps."""
        keyframes, depth_m = self.keyframes, self.keyframe.scene_depth_m
        for link in links:
            is_same_view = self.factory.spacings(link.fix.map_from_camera, depth_m) < _SAME_VIEW
            if is_same_view and keyframes.nodes[link.node].keyframe_id is not None:
                stored_count = len(keyframes.photo(link.node).landmarks)
                if len(link.fix.inliers) >= _SAME_LIGHT * stored_count:
                    return True
        nearest = keyframes.covisible(pose, depth_m, part, _COVISIBLE)[: 2 * _MAX_APPEARANCES]
        steps = poses.inverse(pose) @ keyframes.poses[nearest]
        alike = sum(self.factory.spacings(step, depth_m) < _SAME_VIEW for step in steps)
        return alike >= _MAX_APPEARANCES
