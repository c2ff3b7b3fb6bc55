"""The topics that join the three odometry nodes."""

import numpy as np
from sensor_msgs.msg import CameraInfo

from feature_matching_ros.geometry.poses import pose_from
from feature_matching_ros.imaging.images import MAX_SIDE_PX
from feature_matching_ros.ros.messages.pose_topics import odometry_topic, pose_topic
from feature_matching_ros.ros.messages.tables import table_topic
from feature_matching_ros.ros.messages.topics import message_topic
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.tracking.keypoints import KEYPOINT, MAX_KEYPOINTS
from feature_matching_ros.tracking.tracker import MATCH

MAX_TANGENT = 100.0  # of the angle from the optical axis
INLIER = np.dtype([("track_id", "u4"), ("inlier", "u4")])  # some readers mistake padded rows

_LIMITS = {
    "u": (-MAX_SIDE_PX, 2 * MAX_SIDE_PX),
    "v": (-MAX_SIDE_PX, 2 * MAX_SIDE_PX),
    "x": (-MAX_TANGENT, MAX_TANGENT),
    "y": (-MAX_TANGENT, MAX_TANGENT),
    "sigma": (1e-9, MAX_TANGENT),
}

_ADDED = {"baseline": 0.0}  # tables of version 1 may lack it
# The tracker checks the keypoints' rows.
KEYPOINTS = table_topic("keypoints", KEYPOINT, max_rows=MAX_KEYPOINTS, defaults=_ADDED)
MATCHES = table_topic("matches", MATCH, max_rows=MAX_KEYPOINTS, limits=_LIMITS, defaults=_ADDED)
INLIERS = table_topic("inliers", INLIER, max_rows=MAX_KEYPOINTS)
# The camera of the keypoints: its R rotates the images' optical frame to that of their x and y.
RECTIFIED_CAMERA = message_topic("keypoints/camera_info", CameraInfo, latched=True)
WHEEL_ODOMETRY = odometry_topic("wheel_odometry")
IMU_RATE_ODOMETRY = odometry_topic("odometry/imu_rate")
SET_POSE = pose_topic("~/set_pose")


def optical_from_rectified(info: CameraInfo) -> np.ndarray:
    """The 4x4 pose that a message of RECTIFIED_CAMERA gives."""
    rotation = np.reshape(info.r, (3, 3))
    if not (np.abs(rotation) < 2).all() or not np.allclose(rotation @ rotation.T, np.eye(3)):
        raise InputError(f"{RECTIFIED_CAMERA.name}: R is no rotation")
    return pose_from(rotation.T, 0)
