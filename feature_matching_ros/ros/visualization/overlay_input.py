"""Collects the other nodes' results for an image, for the visualizer to draw."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from feature_matching_ros.drawing.overlay import Overlay
from feature_matching_ros.ros.camera.input import CameraFrame
from feature_matching_ros.ros.messages.odometry_topics import (
    INLIERS,
    MATCHES,
    RECTIFIED_CAMERA,
    optical_from_rectified,
)
from feature_matching_ros.ros.messages.peer_topics import CORRESPONDENCES
from feature_matching_ros.ros.node.backlog import Backlog
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.node.inputs import Input
from feature_matching_ros.ros.node.status import DROPPED, SKIPPED, status_topic
from feature_matching_ros.ros.object_topics import HEATMAP, OBJECTS

Status = Mapping[str, str]


class OverlayInput:
    """`nodes` gives each node with its input topic, upstream nodes first."""

    def __init__(
        self,
        node: PerceptionNode,
        nodes: Mapping[str, str],
        when: Callable[[], bool],
        with_heatmap: Callable[[], bool],
    ) -> None:
        self._nodes = nodes
        self._statuses = {
            name: Backlog(node, status_topic(f"{name}/status"), when) for name in nodes
        }
        tables = (MATCHES, INLIERS, OBJECTS, CORRESPONDENCES)
        self._backlogs = {topic.name: Backlog(node, topic, when) for topic in tables}
        self._backlogs[HEATMAP.name] = Backlog(node, HEATMAP, lambda: when() and with_heatmap())
        self._camera_input = Input(
            node, [node.source_of(RECTIFIED_CAMERA)], depth=1, latched=True, when=when
        )
        self._keypoints_camera: CameraInfo | None = None
        node.inputs.append(self._camera_input)

    def of(self, header: Header, frame: CameraFrame) -> Overlay:
        """Waits for the nodes that are still at work on this image."""
        statuses, published = self._statuses_of(header)
        is_incomplete = any(each.get("state") in (DROPPED, SKIPPED) for each in statuses.values())
        values: dict[str, Any] = {}
        for name, backlog in self._backlogs.items():
            # A user's own node gives no status, so a topic is awaited unless one rules it out.
            if message := backlog.at(header, wait=name in published or not is_incomplete):
                values[name] = message[1]
        for serialised in self._camera_input.take():
            self._keypoints_camera = RECTIFIED_CAMERA.decode(serialised)[1]
        matches = values.get(MATCHES.name)
        if matches is not None and self._keypoints_camera and frame.camera:
            matches = reprojected(matches, self._keypoints_camera, frame)
        flags, pairs = values.get(INLIERS.name), values.get(CORRESPONDENCES.name)
        state, cause = _state(statuses)
        return Overlay(
            matches=matches,
            inlier_ids=None if flags is None else flags["track_id"][flags["inlier"] != 0],
            objects=values.get(OBJECTS.name),
            shared_ids=None if pairs is None else np.array(pairs["track_id"]),
            heatmap=values.get(HEATMAP.name),
            state=state,
            cause=cause,
            notes=_notes(statuses),
        )

    def _statuses_of(self, header: Header) -> tuple[dict[str, Status], set[str]]:
        statuses, published = {}, {"image"}
        for name, trigger in self._nodes.items():
            if message := self._statuses[name].at(header, wait=trigger in published):
                for report in message[1]:
                    statuses[name] = report.values
                    published.update(report.values.get("published", "").split(","))
        return statuses, published


def reprojected(
    matches: np.ndarray, keypoints_camera: CameraInfo, frame: CameraFrame
) -> np.ndarray:
    """The matches in this frame's pixels. A pair's rectification may differ from ours."""
    assert frame.camera
    rotation = (frame.optical_from_rectified.T @ optical_from_rectified(keypoints_camera))[:3, :3]
    homography = frame.camera.matrix @ rotation @ np.linalg.pinv(keypoints_camera.k.reshape(3, 3))
    matches = matches.copy()
    with np.errstate(all="ignore"):
        for u, v in (("u", "v"), ("previous_u", "previous_v")):
            x, y, z = homography @ [matches[u], matches[v], np.ones(len(matches))]
            matches[u], matches[v] = x / z, y / z
    return matches


def _state(statuses: Mapping[str, Status]) -> tuple[str, str]:
    """The odometry's state and its cause; or why a node could not use the image."""
    for name, status in statuses.items():
        if status.get("state") == SKIPPED:
            return f"{name} {SKIPPED}", status.get("cause", "")
    odometry = statuses.get("pose_estimator", {})
    return odometry.get("state", ""), odometry.get("cause", "")


def _notes(statuses: Mapping[str, Status]) -> tuple[str, ...]:
    if "keyframes" in (mapper := statuses.get("mapper", {})):
        return f"keyframes: {mapper['keyframes']}", f"loop closures: {mapper['loop_closures']}"
    if (localizer := statuses.get("map_localizer")) is None:
        return ()
    return (f"map fix: {localizer['inliers']} inliers" if "inliers" in localizer else "no map fix",)
