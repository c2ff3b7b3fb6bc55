"""The keyframes of the present drive, each with the odometry that it was taken at."""

import dataclasses

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.mapping.keyframe_graph import KeyframeGraph
from feature_matching_ros.mapping.odometry_history import OdometryState
from feature_matching_ros.mapping.trajectory import TRAJECTORY
from feature_matching_ros.optimization.pose_graph import RelativePose


@dataclasses.dataclass
class Visit:
    node: int
    odometry: OdometryState
    base_from_camera: np.ndarray
    continues: bool  # the odometry is unbroken since the keyframe before
    loop_node: int | None = None

    @property
    def camera_from_base(self) -> RelativePose:
        return RelativePose(poses.inverse(self.base_from_camera), np.zeros((6, 6)))


def trajectory_of(visits: list[Visit], graph: KeyframeGraph) -> np.ndarray:
    """A TRAJECTORY row for each visit."""
    table = np.zeros(len(visits), TRAJECTORY)
    for index, visit in enumerate(visits):
        camera_from_base = visit.camera_from_base.pose
        pose = (graph.poses[visit.node] @ camera_from_base)[:3].ravel()
        loop_end = np.nan
        if visit.loop_node is not None:
            loop_end = (graph.poses[visit.loop_node] @ camera_from_base)[:3, 3]
        table[index] = (
            visit.odometry.stamp,
            np.nan if graph.nodes[visit.node].part else pose,
            visit.odometry.odom_from_base[:3].ravel(),
            loop_end,
            visit.continues,
            visit.node,
        )
    return table
