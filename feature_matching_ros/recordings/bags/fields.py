"""The fields of `rosbags`' messages as numbers."""

import math
from typing import Any

import numpy as np

from feature_matching_ros.geometry.poses import pose_from, rotation_from_quaternion
from feature_matching_ros.support.errors import InputError


def stamp_ns_of(message: Any) -> int:
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


def vector_of(vector: Any) -> tuple[float, float, float]:
    return vector.x, vector.y, vector.z


def pose_of(message: Any, may_be_unset: bool = False) -> np.ndarray:
    """A `Pose` or a `Transform` as a 4x4 matrix. An unset quaternion is all zeros."""
    is_pose = hasattr(message, "position")
    position = vector_of(message.position if is_pose else message.translation)
    quaternion = message.orientation if is_pose else message.rotation
    if not all(map(math.isfinite, position)):
        raise InputError(f"the position {position} is not finite")
    if may_be_unset and not (quaternion.w or any(vector_of(quaternion))):
        return pose_from(np.eye(3), position)
    return pose_from(rotation_from_quaternion(*vector_of(quaternion), quaternion.w), position)
