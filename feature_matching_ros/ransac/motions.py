"""Rigid motions inside kernels: twelve numbers, the rotation row by row and then the shift."""

import numpy as np

from feature_matching_ros.ransac.vectors import (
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
def store_motion(rotation: Matrix, shift: Vector, motion: np.ndarray) -> None:
    store(rotation, motion)
    motion[9], motion[10], motion[11] = shift


@kernel
def axes_along(first: Vector, second: Vector) -> Matrix:
    """Right-handed unit axes: along the first vector, toward the second, and across both."""
    along, across = unit(first), unit(cross(first, second))
    return along, cross(across, along), across


@borrowing
def align_triangles(source: Matrix, target: Matrix, motion: np.ndarray) -> None:
    """Writes the motion that lays one triangle, given by its corners, on another."""
    source_axes = axes_along(plus(source[1], -1.0, source[0]), plus(source[2], -1.0, source[0]))
    target_axes = axes_along(plus(target[1], -1.0, target[0]), plus(target[2], -1.0, target[0]))
    rotation = product(transposed(target_axes), source_axes)
    thirds = (1 / 3, 1 / 3, 1 / 3)
    turned_middle = times(rotation, times(transposed(source), thirds))
    store_motion(rotation, plus(times(transposed(target), thirds), -1.0, turned_middle), motion)


@kernel
def stepped(motion: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Adds `step[:3]` to the shift, and turns the rotation by `step[3:]` on the left."""
    x, y, z = step[3] / 2, step[4] / 2, step[5] / 2
    turn = (  # of the quaternion (x, y, z, 1), but for its scale
        (1 + x * x - y * y - z * z, 2 * (x * y - z), 2 * (x * z + y)),
        (2 * (x * y + z), 1 - x * x + y * y - z * z, 2 * (y * z - x)),
        (2 * (x * z - y), 2 * (y * z + x), 1 - x * x - y * y + z * z),
    )
    rows = product(turn, matrix_of(motion))
    result = np.empty(12)
    shift = plus(vector_at(motion, 9), 1.0, vector_at(step, 0))
    store_motion(axes_along(rows[0], rows[1]), shift, result)
    return result


@kernel
def as_pose(motion: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The 4x4 matrix for sources from which `centre[:3]` has not been taken."""
    pose = np.zeros((4, 4))
    turned_centre = times(matrix_of(motion), vector_at(centre, 0))
    for row in range(3):
        pose[row, 0], pose[row, 1], pose[row, 2] = vector_at(motion, 3 * row)
        pose[row, 3] = motion[9 + row] - turned_centre[row]
    pose[3, 3] = 1.0
    return pose
