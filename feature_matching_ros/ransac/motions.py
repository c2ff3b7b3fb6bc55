"""Rigid transforms inside kernels: 12 numbers, the rotation row by row and the translation."""

import numpy as np

from feature_matching_ros.optimization.vectors import (
    Matrix,
    Vector,
    cross,
    matrix_of,
    plus,
    product,
    store,
    times,
    transposed,
    unit,
    vector_at,
)
from feature_matching_ros.support.kernels import borrowing, kernel


@borrowing
def store_motion(rotation: Matrix, translation: Vector, motion: np.ndarray) -> None:
    store(rotation, motion)
    motion[9], motion[10], motion[11] = translation


@kernel
def axes_along(first: Vector, second: Vector) -> Matrix:
    """Right-handed unit axes: along the first vector, toward the second, and normal to both."""
    along, normal = unit(first), unit(cross(first, second))
    return along, cross(normal, along), normal


@borrowing
def align_triangles(source: Matrix, target: Matrix, motion: np.ndarray) -> None:
    """Writes the transform that aligns one triangle with another. The rows are corners."""
    source_axes = axes_along(plus(source[1], -1.0, source[0]), plus(source[2], -1.0, source[0]))
    target_axes = axes_along(plus(target[1], -1.0, target[0]), plus(target[2], -1.0, target[0]))
    rotation = product(transposed(target_axes), source_axes)
    thirds = (1 / 3, 1 / 3, 1 / 3)
    rotated_centroid = times(rotation, times(transposed(source), thirds))
    store_motion(rotation, plus(times(transposed(target), thirds), -1.0, rotated_centroid), motion)


@kernel
def stepped(motion: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Adds `step[:3]` to the translation, and applies the rotation `step[3:]` on the left."""
    x, y, z = step[3] / 2, step[4] / 2, step[5] / 2
    increment = (  # of the quaternion (x, y, z, 1), up to scale
        (1 + x * x - y * y - z * z, 2 * (x * y - z), 2 * (x * z + y)),
        (2 * (x * y + z), 1 - x * x + y * y - z * z, 2 * (y * z - x)),
        (2 * (x * z - y), 2 * (y * z + x), 1 - x * x - y * y + z * z),
    )
    rows = product(increment, matrix_of(motion))
    result = np.empty(12)
    translation = plus(vector_at(motion, 9), 1.0, vector_at(step, 0))
    store_motion(axes_along(rows[0], rows[1]), translation, result)
    return result


@kernel
def as_pose(motion: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The 4x4 matrix, with the centring of the sources on `centre[:3]` undone."""
    pose = np.zeros((4, 4))
    rotated_centre = times(matrix_of(motion), vector_at(centre, 0))
    for row in range(3):
        pose[row, 0], pose[row, 1], pose[row, 2] = vector_at(motion, 3 * row)
        pose[row, 3] = motion[9 + row] - rotated_centre[row]
    pose[3, 3] = 1.0
    return pose
