"""Rigid poses as 4x4 matrices, named by their frames: `odom_from_camera`.

Twists and covariances are ordered x, y, z, then the three rotations. A pose's covariance is as in
ROS: of its position, and of small rotations about the fixed axes, both in the parent frame. A
step's covariance is of a twist applied on the right: `true = step @ exp(twist)`.

The arithmetic is on plain floats: on arrays this small, each NumPy call costs more than all of it.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.support.errors import InputError

UNKNOWN_VARIANCE = 1e6
# A body frame is x forward, y left, z up; an optical frame is x right, y down, z forward.
BODY_FROM_OPTICAL = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
_IDENTITY = np.eye(4)

_Floats = Sequence[float]


def pose_from(rotation: ArrayLike, position: ArrayLike) -> np.ndarray:
    pose = _IDENTITY.copy()
    pose[:3, :3], pose[:3, 3] = rotation, position
    return pose


def inverse(pose: np.ndarray) -> np.ndarray:
    (xx, xy, xz, x), (yx, yy, yz, y), (zx, zy, zz, z) = pose.tolist()[:3]
    rows = (xx, yx, zx), (xy, yy, zy), (xz, yz, zz)
    return _pose(rows, [-(a * x + b * y + c * z) for a, b, c in rows])


def transform(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ pose[:3, :3].T + pose[:3, 3]


def skew(vector: np.ndarray) -> np.ndarray:
    x, y, z = vector.tolist()
    return np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]])


def cross(a: _Floats, b: _Floats) -> _Floats:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def rotation_from_quaternion(x: float, y: float, z: float, w: float) -> np.ndarray:
    return np.array(_rotation(x, y, z, w))


def pose_from_quaternion(position: _Floats, orientation: _Floats) -> np.ndarray:
    """`orientation` is x, y, z, w."""
    return _pose(_rotation(*orientation), position)


def quaternion(rotation: np.ndarray) -> tuple[float, float, float, float]:
    """x, y, z and a non-negative w. By hand, as SciPy's takes longer than publishing a pose."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation[:3, :3].tolist()
    candidates = (
        (1 + xx - yy - zz, xy + yx, xz + zx, zy - yz),
        (xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx),
        (xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy),
        (zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz),
    )
    diagonal = xx, yy, zz, xx + yy + zz
    x, y, z, w = candidates[diagonal.index(max(diagonal))]
    length = math.copysign(math.hypot(x, y, z, w), w)
    return x / length, y / length, z / length, w / length


def rotation_from_vector(vector: np.ndarray) -> np.ndarray:
    return np.array(_rotation_about(*vector.tolist()))


def rotation_vector(rotation: np.ndarray) -> np.ndarray:
    return np.array(_rotation_vector(rotation))


def rotation_from_rpy(roll: float, pitch: float, yaw: float) -> np.ndarray:
    """Radians about the fixed x, y and z axes, as in URDF."""
    about_x, about_y, about_z = map(rotation_from_vector, np.diag([roll, pitch, yaw]))
    return about_z @ about_y @ about_x


def base_from_optical(mount: Sequence[float]) -> np.ndarray:
    """`mount` is x, y, z, roll, pitch and yaw of the camera's body frame."""
    return pose_from(rotation_from_rpy(*mount[3:]), mount[:3]) @ BODY_FROM_OPTICAL


def exp(twist: np.ndarray) -> np.ndarray:
    """The pose reached by moving at a constant twist for unit time."""
    numbers = twist.tolist()
    rotation, angle = _rotation_about(*numbers[3:]), math.hypot(*numbers[3:])
    if angle < 1e-4:
        first, second = 1 / 2, 1 / 6
    else:
        first, second = (1 - math.cos(angle)) / angle**2, (angle - math.sin(angle)) / angle**3
    return _pose(rotation, _jacobian_times(numbers[3:], first, second, numbers[:3]))


def log(pose: np.ndarray) -> np.ndarray:
    axis = _rotation_vector(pose)
    angle = math.hypot(*axis)
    second = 1 / 12 if angle < 1e-4 else (1 - angle / 2 / math.tan(angle / 2)) / angle**2
    return np.array([*_jacobian_times(axis, -1 / 2, second, pose[:3, 3].tolist()), *axis])


def adjoint(a_from_b: np.ndarray) -> np.ndarray:
    """The 6x6 matrix that carries a twist from frame b to frame a."""
    rotation, matrix = a_from_b[:3, :3], np.zeros((6, 6))
    matrix[:3, :3] = matrix[3:, 3:] = rotation
    matrix[:3, 3:] = skew(a_from_b[:3, 3]).dot(rotation)
    return matrix


def _pose(rotation: Sequence[_Floats], position: _Floats) -> np.ndarray:
    (first, second, third), (x, y, z) = rotation, position
    return np.array([*first, x, *second, y, *third, z, 0.0, 0.0, 0.0, 1.0]).reshape(4, 4)


def _rotation(x: float, y: float, z: float, w: float) -> Sequence[_Floats]:
    squared_length = x * x + y * y + z * z + w * w
    if not 1e-12 < squared_length < math.inf:
        raise InputError(f"the quaternion {(x, y, z, w)} is no rotation")
    s = 2 / squared_length
    return (
        (1 - s * (y * y + z * z), s * (x * y - w * z), s * (x * z + w * y)),
        (s * (x * y + w * z), 1 - s * (x * x + z * z), s * (y * z - w * x)),
        (s * (x * z - w * y), s * (y * z + w * x), 1 - s * (x * x + y * y)),
    )


def _rotation_about(x: float, y: float, z: float) -> Sequence[_Floats]:
    angle = math.hypot(x, y, z)
    scale = math.sin(angle / 2) / angle if angle else 0.5
    return _rotation(scale * x, scale * y, scale * z, math.cos(angle / 2))


def _rotation_vector(rotation: np.ndarray) -> _Floats:
    x, y, z, cosine = quaternion(rotation)
    sine = math.hypot(x, y, z)
    scale = 2 * math.atan2(sine, cosine) / sine if sine else 2.0
    return scale * x, scale * y, scale * z


def _jacobian_times(axis: _Floats, first: float, second: float, vector: _Floats) -> _Floats:
    """(I + first K + second K²) vector, where K is skew(axis): the left Jacobian or its inverse."""
    once = cross(axis, vector)
    terms = zip(vector, once, cross(axis, once), strict=True)
    return [a + first * b + second * c for a, b, c in terms]
