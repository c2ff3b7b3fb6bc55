"""Converts the nodes' messages for a frame to its `FrameResult`."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from feature_matching_ros.evaluation.results import FrameResult, NodeStatus, Results
from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.poses import UNKNOWN_VARIANCE
from feature_matching_ros.nodes.image_motion import MOTION
from feature_matching_ros.replay.outputs.pending_frames import PendingFrame
from feature_matching_ros.ros.messages.map_topics import MAP_ODOMETRY, MAP_POSE
from feature_matching_ros.ros.messages.peer_topics import CORRESPONDENCES, PEER_POSE, UNSEEN_OBJECTS
from feature_matching_ros.ros.messages.pose_topics import ODOMETRY, OdometrySample
from feature_matching_ros.ros.messages.topics import Topic
from feature_matching_ros.ros.node.status import DROPPED
from feature_matching_ros.ros.object_topics import OBJECTS
from feature_matching_ros.ros.visualization.view_topics import DEBUG_IMAGE

# What is kept of each node's output.
TOPICS: dict[str, tuple[Topic[Any], ...]] = {
    "pose_estimator": (ODOMETRY,),
    "vehicle_detector": (OBJECTS,),
    "map_localizer": (MAP_POSE,),
    "mapper": (MAP_POSE,),  # only to be relayed
    "navigation_filter": (MAP_ODOMETRY,),
    "object_matcher": (CORRESPONDENCES, UNSEEN_OBJECTS, PEER_POSE),
    "image_motion": (MOTION,),
    "visualizer": (DEBUG_IMAGE,),
}
_OVERWRITTEN = NodeStatus(DROPPED, "it was overwritten while the node was busy", 0.0, {})
_NOT_COUNTS = {"state", "cause", "warnings", "milliseconds", "epoch", "published"}


class ResultCollector:
    """Appends each finished frame to `results`. Frames must come in order."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._first_camera_from_odom: np.ndarray | None = None
        self._epoch, self._odometry_stamp_ns = "", 0

    def add(self, pending: PendingFrame) -> FrameResult:
        frame, values, mount = pending.frame, pending.values, pending.base_from_camera
        result = FrameResult(pending.number, frame.name, frame.stamp_ns, frame.fault)
        result.base_from_camera = mount
        for node in self._results.nodes:
            if node in pending.statuses:
                result.statuses[node] = _node_status(pending.statuses[node])
            elif node in pending.expected:
                result.statuses[node] = _OVERWRITTEN
        if odometry := values.get(ODOMETRY.name):
            self._add_odometry(result, odometry, mount, pending.statuses.get("pose_estimator", {}))
        if "map_localizer" in self._results.nodes and (fix := values.get(MAP_POSE.name)):
            result.fix = fix.pose @ mount
        if map_odometry := values.get(MAP_ODOMETRY.name):
            result.map_pose = map_odometry.pose @ mount
        if peer := values.get(PEER_POSE.name):
            result.peer_pose = peer.pose
        result.objects = values.get(OBJECTS.name)
        result.correspondences = values.get(CORRESPONDENCES.name)
        result.unseen_objects = values.get(UNSEEN_OBJECTS.name)
        result.image_motion = values.get(MOTION.name)
        self._results.frames.append(result)
        return result

    def _add_odometry(
        self,
        result: FrameResult,
        odometry: OdometrySample,
        base_from_camera: np.ndarray,
        status: Mapping[str, str],
    ) -> None:
        self._follow_restart(result, status.get("epoch", self._epoch))
        state, odom_from_camera = status.get("state", "lost"), odometry.pose @ base_from_camera
        # The odometry frame may be levelled by gravity, so the mount alone does not give this.
        if self._first_camera_from_odom is None and state != "lost":
            self._first_camera_from_odom = poses.inverse(odom_from_camera)
        origin = self._first_camera_from_odom
        result.pose = np.eye(4) if origin is None else origin @ odom_from_camera
        result.odom_from_base = odometry.pose
        result.tracked, result.dead_reckoned = state == "tracking", state == "dead_reckoning"
        if result.metric_pose is not None:
            result.position_sigma_m = math.sqrt(odometry.covariance[:3, :3].trace())
            if odometry.twist_covariance[0, 0] < UNKNOWN_VARIANCE:
                result.speed_mps = math.hypot(*odometry.twist[:3])

    def _follow_restart(self, result: FrameResult, epoch: str) -> None:
        """The odometry restarts after a gap in the stamps or in the usable frames."""
        if self._epoch and epoch != self._epoch:
            gap_s = (result.stamp_ns - self._odometry_stamp_ns) / 1e9
            period_s = result.stamp - self._results.frames[-1].stamp
            if gap_s <= 0:
                self._first_camera_from_odom = None
            cause = f"no frame was usable for {gap_s:.1f} s before"
            if gap_s <= 0 or period_s > gap_s / 2:
                cause = "the stamps jump at"
            self._results.warnings.append(
                f"{cause} frame {result.name}: the odometry started afresh there"
            )
        self._epoch, self._odometry_stamp_ns = epoch, result.stamp_ns


def _node_status(status: Mapping[str, str]) -> NodeStatus:
    counts = {}
    for name in status.keys() - _NOT_COUNTS:
        with contextlib.suppress(ValueError):
            counts[name] = float(status[name])
    warnings = tuple(status.get("warnings", "").splitlines())
    milliseconds = float(status["milliseconds"])
    return NodeStatus(status["state"], status["cause"], milliseconds, counts, warnings)
