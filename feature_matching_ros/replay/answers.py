"""From the nodes' messages to a frame's result."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feature_matching_ros.evaluation.results import Answer, FrameResult
from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.poses import UNKNOWN_VARIANCE
from feature_matching_ros.nodes.image_motion import MOTION
from feature_matching_ros.odometry.estimate import Status
from feature_matching_ros.replay.exchanges import Exchange
from feature_matching_ros.ros.messages.map_topics import MAP_ODOMETRY
from feature_matching_ros.ros.messages.peer_topics import CORRESPONDENCES, PEER_POSE, UNSEEN_OBJECTS
from feature_matching_ros.ros.messages.pose_topics import ODOMETRY
from feature_matching_ros.ros.messages.topics import Topic
from feature_matching_ros.ros.node.status import DROPPED
from feature_matching_ros.ros.object_topics import OBJECTS
from feature_matching_ros.ros.visualization.view_topics import DEBUG_IMAGE

# What is kept of each node's output.
TOPICS: dict[str, tuple[Topic[Any], ...]] = {
    "pose_estimator": (ODOMETRY,),
    "vehicle_detector": (OBJECTS,),
    "navigation_filter": (MAP_ODOMETRY,),
    "object_matcher": (CORRESPONDENCES, UNSEEN_OBJECTS, PEER_POSE),
    "image_motion": (MOTION,),
    "visualizer": (DEBUG_IMAGE,),
}
_NEVER_CAME = Answer(DROPPED, "it was overwritten while the node was busy", 0.0, {})


def frame_result(
    exchange: Exchange, nodes: Sequence[str], base_from_camera: np.ndarray
) -> FrameResult:
    """`base_from_camera` is the mount of the optical frame, as the nodes know it."""
    frame, values = exchange.frame, exchange.values
    result = FrameResult(exchange.number, frame.name, frame.stamp_ns, frame.fault)
    for node in nodes:
        if node in exchange.statuses:
            result.answers[node] = _answer(exchange.statuses[node])
        elif node in exchange.awaited:
            result.answers[node] = _NEVER_CAME
    if motion := values.get(ODOMETRY.name):
        result.pose = poses.inverse(base_from_camera) @ motion.pose @ base_from_camera
        result.tracked = exchange.statuses.get("pose_estimator", {}).get("state") == Status.TRACKING
        if result.tracked:
            result.position_sigma_m = math.sqrt(motion.covariance[:3, :3].trace())
        if result.tracked and motion.twist_covariance[0, 0] < UNKNOWN_VARIANCE:
            result.speed_mps = math.hypot(*motion.twist[:3])
    if fix := exchange.statuses.get("map_localizer", {}).get("camera_pose"):
        x, y, z, *quaternion = map(float, fix.split())
        result.fix = poses.pose_from(poses.rotation_from_quaternion(*quaternion), (x, y, z))
    if filtered := values.get(MAP_ODOMETRY.name):
        result.filtered = filtered.pose @ base_from_camera
    if peer := values.get(PEER_POSE.name):
        result.peer_pose = peer.pose
    result.objects = values.get(OBJECTS.name)
    result.correspondences = values.get(CORRESPONDENCES.name)
    result.unseen_objects = values.get(UNSEEN_OBJECTS.name)
    result.image_motion = values.get(MOTION.name)
    return result


def _answer(status: Mapping[str, str]) -> Answer:
    counts = {}
    for name in status.keys() - {"state", "cause", "milliseconds", "epoch", "published"}:
        with contextlib.suppress(ValueError):
            counts[name] = float(status[name])
    return Answer(status["state"], status["cause"], float(status["milliseconds"]), counts)
