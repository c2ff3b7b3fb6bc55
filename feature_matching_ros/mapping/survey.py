"""A map of keyframes whose poses are given, as by GNSS/INS or a lidar."""

import collections
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.rectification import RectifiedImages
from feature_matching_ros.localization.photos import MIN_LANDMARKS
from feature_matching_ros.mapping.keyframe_graph import KeyframeGraph, Node
from feature_matching_ros.mapping.keyframes import Keyframe, KeyframeFactory, share_landmarks
from feature_matching_ros.mapping.links import KeyframeMatcher
from feature_matching_ros.mapping.map_store import MapStore
from feature_matching_ros.mapping.settings import MapperSettings
from feature_matching_ros.mapping.triangulation import triangulate
from feature_matching_ros.support.errors import InputError

# A survey need not keep up with a camera, so it can afford more keyframes and features.
_DENSE = MapperSettings(
    keyframe_features=2000,
    keyframe_distance=0.08,
    keyframe_forward_distance=0.08,
    keyframe_angle=0.175,
)
_LAST_SPACING = 0.3  # of a keyframe: the drive's last frame is one if it is this far on
_WRONG_STEP = 0.7  # of a step's size: real poses miss by 0.01 to 0.4, and a body frame's by 1.4
_MIN_EPIPOLAR_INLIERS = 0.25
_CLEAR_LEAD = 10  # contradicted steps over confirmed ones, at which it stops at once
_RECENT_NODES = 8
_COMMIT_EVERY = 50  # keyframes


class PosedImages(NamedTuple):
    stamp: float  # seconds
    map_from_camera: np.ndarray  # 4x4, of the rectified optical frame
    images: RectifiedImages


class ContradictedPosesError(InputError):
    """The images show another motion than the poses do."""


def write_survey(
    path: str | Path,
    drive: Iterable[PosedImages],
    source: str = "the drive",
    settings: MapperSettings | None = None,
) -> None:
    """Creates the map file, or extends it. `source` names the poses, in the file and in errors."""
    store = MapStore(Path(path), f"the frame of {source}")
    try:
        survey = _Survey(KeyframeGraph(store), settings or _DENSE)
        posed = None
        for posed in drive:
            survey.add(posed)
            if survey.verdicts[False] > survey.verdicts[True] + _CLEAR_LEAD:
                break
        if posed:
            survey.add(posed, _LAST_SPACING)
        survey.store_last()
        survey.keyframes.commit()
    finally:
        store.close()
    if (wrong := survey.verdicts[False]) > (right := survey.verdicts[True]):
        raise ContradictedPosesError(
            f"the poses of {source} contradict the images in {wrong} of {wrong + right} steps: "
            "each must be the left optical frame (x right, y down, z forward) in the map, or the "
            "base frame if the camera's mount is known, in metres"
        )


class _Survey:
    def __init__(self, keyframes: KeyframeGraph, settings: MapperSettings) -> None:
        self.keyframes = keyframes
        self.verdicts = collections.Counter[bool | None]()
        self._factory = KeyframeFactory(keyframes.store.describer, settings)
        self._first_node = len(keyframes.nodes)
        self._last: Keyframe | None = None
        self._is_last_new = False

    def add(self, posed: PosedImages, min_spacings: float = 1.0) -> None:
        graph, pose, step = self.keyframes, posed.map_from_camera, np.eye(4)
        if self._last:
            step = poses.inverse(graph.poses[-1]) @ pose
            if self._factory.spacings(step, self._last.scene_depth_m) < min_spacings:
                return
        keyframe = self._factory.make(posed.images, self._last)
        if len(keyframe.query.features) < MIN_LANDMARKS:
            return
        node = Node(posed.stamp, keyframe.scene_depth_m, 0, is_fixed=True)
        if self._last:
            self.verdicts[self._compare(self._last, keyframe, step, node)] += 1
        self.store_last()
        count, matcher = len(graph.nodes), KeyframeMatcher(graph, self._factory, keyframe)
        recent = set(range(max(self._first_node, count - _RECENT_NODES), count))
        is_known = matcher.shows_nothing_new(pose, 0, list(matcher.near(pose, 0, recent)))
        graph.add_node(node, pose)
        self._last, self._is_last_new = keyframe, not is_known

    def store_last(self) -> None:
        if self._last and self._is_last_new:
            graph, landmarks = self.keyframes, self._last.static_landmarks()
            graph.nodes[-1].depth_m = self._last.scene_depth_m
            if len(landmarks) >= MIN_LANDMARKS:
                graph.finish_node(len(graph.nodes) - 1, landmarks)
            if graph.store.uncommitted >= _COMMIT_EVERY:
                graph.commit()

    def _compare(self, last: Keyframe, new: Keyframe, given: np.ndarray, node: Node) -> bool | None:
        """Whether the images bear out the given step; None if they cannot tell.

        Poses from GNSS or odometry jitter. Fixes inherit that, so their covariance must know it.
        """
        step, agrees, fix = given, None, self._factory.measure_step(last, new, given)
        error = poses.inverse(given) @ fix.map_from_camera if fix else np.eye(4)
        explained = fix.covariance.diagonal() if fix else np.zeros(6)
        node.inherit_jitter(self.keyframes.nodes[-1], poses.log(error), explained)
        if fix:
            seen = fix.map_from_camera
            *sizes, miss = (
                self._factory.spacings(each, last.scene_depth_m) for each in (given, seen, error)
            )
            agrees = bool(miss < _WRONG_STEP * min(sizes))
            step = seen if agrees and not new.is_mono else given
        if new.is_mono and (found := triangulate(last.query, new.query, given)):
            agrees = agrees is not False and found.inlier_ratio >= _MIN_EPIPOLAR_INLIERS
        share_landmarks(last, new, step, bool(fix))
        return agrees
