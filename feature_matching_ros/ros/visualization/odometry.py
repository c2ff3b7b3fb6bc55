"""The odometry's landmarks and path, in the odometry frame."""

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Path
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from feature_matching_ros.drawing.thinned_path import ThinnedPath
from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.poses import UNKNOWN_VARIANCE
from feature_matching_ros.ros.messages.map_topics import point_rows
from feature_matching_ros.ros.messages.odometry_topics import (
    INLIERS,
    MATCHES,
    RECTIFIED_CAMERA,
    optical_from_rectified,
)
from feature_matching_ros.ros.messages.pose_topics import ODOMETRY, OdometrySample
from feature_matching_ros.ros.messages.topics import nanoseconds
from feature_matching_ros.ros.node.backlog import Backlog
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.tf.mount import Mount
from feature_matching_ros.ros.visualization.markers import pose_message
from feature_matching_ros.ros.visualization.view_topics import LANDMARKS, PATH

MAX_DEPTH_SIGMA = 0.1  # of a landmark, as a share of its depth
MAX_PATH_POSES = 1000


class LandmarkView:
    """Publishes each frame's inliers whose depth is well known."""

    def __init__(self, node: PerceptionNode, mount: Mount) -> None:
        self._mount, self._output = mount, node.advertise(LANDMARKS)
        self._optical_from_rectified = np.eye(4)
        self._matches = Backlog(node, MATCHES, self._is_wanted)
        self._odometry = Backlog(node, ODOMETRY, self._is_wanted)
        node.subscribe(INLIERS, self._on_inliers, when=self._is_wanted)
        node.subscribe(RECTIFIED_CAMERA, self._on_camera, when=self._is_wanted)

    def _is_wanted(self) -> bool:
        return self._output.wanted

    def _on_camera(self, _: Header, info: CameraInfo) -> None:
        self._optical_from_rectified = optical_from_rectified(info)

    def _on_inliers(self, header: Header, flags: np.ndarray) -> None:
        tracks, odometry = self._matches.at(header), self._odometry.at(header)
        if not (tracks and odometry and _is_tracked(odometry[1])):
            return
        (_, matches), (in_odom, motion) = tracks, odometry
        has_good_depth = matches["inverse_depth_sigma"] < MAX_DEPTH_SIGMA * matches["inverse_depth"]
        rows = matches[
            has_good_depth & np.isin(matches["track_id"], flags["track_id"][flags["inlier"] != 0])
        ]
        rays = np.column_stack([rows["x"], rows["y"], np.ones(len(rows))])
        mount = self._mount.of(header.frame_id, self._optical_from_rectified)
        points = poses.transform(
            motion.pose @ mount.base_from_camera, rays / rows["inverse_depth"][:, None]
        )
        self._output.publish(in_odom, point_rows(points))


class PathView:
    """Publishes the trajectory since `path` got its subscriber, a few times a second."""

    def __init__(self, node: PerceptionNode) -> None:
        self._output = node.advertise(PATH)
        self._path: ThinnedPath[PoseStamped] = ThinnedPath(MAX_PATH_POSES)
        self._last: Header | None = None
        self._has_grown = False
        node.subscribe(ODOMETRY, self._on_odometry, when=lambda: self._output.wanted)
        node.checks.append(self._publish)

    def _on_odometry(self, header: Header, motion: OdometrySample) -> None:
        if not _is_tracked(motion):
            return
        if self._last is None or self._has_restarted(self._last, header, motion):
            self._path = ThinnedPath(MAX_PATH_POSES)
        self._path.add(
            motion.pose[:3, 3], PoseStamped(header=header, pose=pose_message(motion.pose))
        )
        self._last, self._has_grown = header, True

    @staticmethod
    def _has_restarted(last: Header, header: Header, motion: OdometrySample) -> bool:
        """Odometry that was reset has no step yet, and no accumulated uncertainty."""
        is_first = (
            motion.twist_covariance[0, 0] >= UNKNOWN_VARIANCE and motion.covariance[0, 0] < 1e-9
        )
        return (
            is_first or nanoseconds(header) < nanoseconds(last) or header.frame_id != last.frame_id
        )

    def _publish(self) -> None:
        if not self._output.wanted:
            self._last = None
        elif self._last is not None and self._has_grown:
            self._output.publish(self._last, Path(poses=self._path.items))
            self._has_grown = False


def _is_tracked(motion: OdometrySample) -> bool:
    """The pose's variance alone is not enough, as it grows without bound."""
    return bool(min(motion.covariance[0, 0], motion.twist_covariance[0, 0]) < UNKNOWN_VARIANCE)
