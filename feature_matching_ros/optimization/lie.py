"""SO(3) and 4x4 poses inside kernels. `geometry.poses` has the same for NumPy arrays."""

import math

import numpy as np

from feature_matching_ros.optimization.vectors import (
    Matrix,
    Vector,
    blend,
    cross_matrix,
    product,
    scaled,
)
from feature_matching_ros.support.formulas import dot
from feature_matching_ros.support.kernels import compile_kernel, inlined

IDENTITY = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))


def _rotation_exp(vector: Vector) -> Matrix:
    """Rodrigues' formula."""
    angle = math.sqrt(dot(vector, vector)) + 1e-150
    half_sinc, skew = math.sin(angle / 2) / angle, cross_matrix(vector)
    first_order = blend(IDENTITY, math.sin(angle) / angle, skew)
    return blend(first_order, 2 * half_sinc * half_sinc, product(skew, skew))


def _rotation_log(m: Matrix) -> Vector:
    """The rotation vector. Its axis loses precision within a microradian of half a turn."""
    axis = m[2][1] - m[1][2], m[0][2] - m[2][0], m[1][0] - m[0][1]
    twice_sine = math.sqrt(dot(axis, axis)) + 1e-150
    return scaled(axis, math.atan2(twice_sine, m[0][0] + m[1][1] + m[2][2] - 1) / twice_sine)


rotation_exp = compile_kernel(_rotation_exp, cache=False, no_cpython_wrapper=True)
rotation_log = compile_kernel(_rotation_log, cache=False, no_cpython_wrapper=True)


@inlined
def rotation_of(poses: np.ndarray, index: int) -> Matrix:
    return (
        (poses[index, 0, 0], poses[index, 0, 1], poses[index, 0, 2]),
        (poses[index, 1, 0], poses[index, 1, 1], poses[index, 1, 2]),
        (poses[index, 2, 0], poses[index, 2, 1], poses[index, 2, 2]),
    )


@inlined
def translation_of(poses: np.ndarray, index: int) -> Vector:
    return poses[index, 0, 3], poses[index, 1, 3], poses[index, 2, 3]


@inlined
def store_pose(rotation: Matrix, translation: Vector, poses: np.ndarray, index: int) -> None:
    """Leaves the last row as it is."""
    for row in range(3):
        poses[index, row, 0], poses[index, row, 1], poses[index, row, 2] = rotation[row]
        poses[index, row, 3] = translation[row]


@inlined
def store_block(block: Matrix, factor: float, matrix: np.ndarray, row: int, column: int) -> None:
    """Writes `factor * block` into a larger matrix, from its top left element on."""
    for down in range(3):
        for across in range(3):
            matrix[row + down, column + across] = factor * block[down][across]
