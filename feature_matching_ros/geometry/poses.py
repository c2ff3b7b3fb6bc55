"""Rigid poses as 4x4 matrices, named by their frames: `odom_from_camera`.

Twists and covariances are ordered x, y, z, then the three rotations. A pose's covariance is as in
ROS: of its position, and of small rotations about the fixed axes, both in the parent frame. A
step's covariance is of a twist applied on the right: `true = step @ exp(twist)`.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.support.errors import InputError

UNKNOWN_VARIANCE = 1e6
# A body frame is x forward, y left, z up; an optical frame is x right, y down, z forward.
BODY_FROM_OPTICAL = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def pose_from(rotation: ArrayLike, position: ArrayLike) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation, position
    return pose


def inverse(pose: np.ndarray) -> np.ndarray:
    rotation = pose[:3, :3].T
    return pose_from(rotation, -rotation @ pose[:3, 3])


def transform(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ pose[:3, :3].T + pose[:3, 3]


def skew(vector: np.ndarray) -> np.ndarray:
    x, y, z = vector.tolist()
    return np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]])


def rotation_from_quaternion(x: float, y: float, z: float, w: float) -> np.ndarray:
    squared_length = x * x + y * y + z * z + w * w
    if not 1e-12 < squared_length < math.inf:
        raise InputError(f"the quaternion {(x, y, z, w)} is no rotation")
    cross = skew(np.array([x, y, z], float))
    return np.eye(3) + 2 / squared_length * (w * cross + cross @ cross)


def quaternion(rotation: np.ndarray) -> tuple[float, float, float, float]:
    """x, y, z and a non-negative w. By hand, as SciPy's takes longer than publishing a pose."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation[:3, :3].tolist()
    candidates = (
        (1 + xx - yy - zz, xy + yx, xz + zx, zy - yz),
        (xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx),
        (xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy),
        (zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz),
    )
    x, y, z, w = candidates[max(range(4), key=lambda index: candidates[index][index])]
    length = math.copysign(math.hypot(x, y, z, w), w)
    return x / length, y / length, z / length, w / length


def rotation_from_vector(vector: np.ndarray) -> np.ndarray:
    angle = math.hypot(*vector)
    x, y, z = vector * (math.sin(angle / 2) / angle if angle else 0.5)
    return rotation_from_quaternion(x, y, z, math.cos(angle / 2))


def rotation_vector(rotation: np.ndarray) -> np.ndarray:
    *axis, cosine = quaternion(rotation)
    sine = math.hypot(*axis)
    return np.array(axis) * (2 * math.atan2(sine, cosine) / sine if sine else 2.0)


def rotation_from_rpy(roll: float, pitch: float, yaw: float) -> np.ndarray:
    """Radians about the fixed x, y and z axes, as in URDF."""
    about_x, about_y, about_z = map(rotation_from_vector, np.diag([roll, pitch, yaw]))
    return about_z @ about_y @ about_x


def base_from_optical(mount: Sequence[float]) -> np.ndarray:
    """`mount` is x, y, z, roll, pitch and yaw of the camera's body frame."""
    return pose_from(rotation_from_rpy(*mount[3:]), mount[:3]) @ BODY_FROM_OPTICAL


def exp(twist: np.ndarray) -> np.ndarray:
    """The pose reached by moving at a constant twist for unit time."""
    return pose_from(rotation_from_vector(twist[3:]), _left_jacobian(twist[3:]) @ twist[:3])


def log(pose: np.ndarray) -> np.ndarray:
    turn = rotation_vector(pose)
    return np.concatenate([np.linalg.solve(_left_jacobian(turn), pose[:3, 3]), turn])


def adjoint(a_from_b: np.ndarray) -> np.ndarray:
    """The 6x6 matrix that carries a twist from frame b to frame a."""
    matrix = np.zeros((6, 6))
    matrix[:3, :3] = matrix[3:, 3:] = a_from_b[:3, :3]
    matrix[:3, 3:] = skew(a_from_b[:3, 3]) @ a_from_b[:3, :3]
    return matrix


def _left_jacobian(turn: np.ndarray) -> np.ndarray:
    angle, cross = math.hypot(*turn), skew(turn)
    if angle < 1e-4:
        first, second = 1 / 2, 1 / 6
    else:
        first, second = (1 - math.cos(angle)) / angle**2, (angle - math.sin(angle)) / angle**3
    return np.eye(3) + first * cross + second * cross @ cross
