"""The epipolar constraint of fundamental and essential matrices: target^T @ matrix @ source = 0."""

import math

import numpy as np

from feature_matching_ros.optimization.least_squares import least_squares, robustly_weighted
from feature_matching_ros.optimization.vectors import (
    Matrix,
    Vector,
    matrix_of,
    plus,
    ray_at,
    scaled,
    times,
    transposed,
)
from feature_matching_ros.support.formulas import dot
from feature_matching_ros.support.kernels import inlined, kernel

_ARBITRARY = np.sin(np.arange(81.0) ** 2).reshape(9, 9)


@inlined
def squared_sampson(matrix: Matrix, source: Vector, target: Vector) -> float:
    """The squared Sampson distance: the geometric error, to first order."""
    line, back_line = times(matrix, source), times(transposed(matrix), target)
    residual = dot(target, line)
    return (
        residual * residual / (line[0] ** 2 + line[1] ** 2 + back_line[0] ** 2 + back_line[1] ** 2)
    )


@kernel
def sampson_step(matrix: Matrix, directions: np.ndarray, inliers: np.ndarray) -> np.ndarray:
    """A Gauss-Newton step on Sampson's distance, along matrices given as rows of nine.

    An outlier that lies near its epipolar line by chance has a large disparity, and so a high
    leverage. Each pair is therefore weighted by its leave-one-out residual.
    """
    count = inliers.shape[1]
    terms = np.empty((len(directions) + 1, count))
    for row in range(len(terms)):
        is_residual = row == len(directions)
        direction = matrix if is_residual else matrix_of(directions[row])
        for pair in range(count):
            source, target = ray_at(inliers, 0, pair), ray_at(inliers, 2, pair)
            line, back_line = times(matrix, source), times(transposed(matrix), target)
            normal, back_normal = (line[0], line[1], 0.0), (back_line[0], back_line[1], 0.0)
            residual, size = dot(target, line), dot(normal, normal) + dot(back_normal, back_normal)
            correction, scale = residual / size, 1 / math.sqrt(size)
            derivative = dot(plus(target, -correction, normal), times(direction, source))
            derivative -= dot(target, times(direction, scaled(back_normal, correction)))
            terms[row, pair] = scale * (-residual if is_residual else derivative)
    return least_squares(robustly_weighted(terms))


@kernel
def epipolar_null_space(sample: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the constraints' null space, as rows of 9; NaN if degenerate."""
    count = sample.shape[1]
    rows = np.empty((9, 9))
    for row in range(9):
        if row < count:
            source, target = ray_at(sample, 0, row), ray_at(sample, 2, row)
            for at in range(3):
                rows[row, 3 * at] = target[at] * source[0]
                rows[row, 3 * at + 1], rows[row, 3 * at + 2] = target[at] * source[1], target[at]
        else:
            for at in range(9):
                rows[row, at] = _ARBITRARY[row, at]
    # Gram-Schmidt makes the arbitrary rows orthogonal to those of the sample.
    for row in range(9):
        length = 0.0
        for at in range(9):
            length += rows[row, at] ** 2
        scale = 1 / math.sqrt(length) if length > 1e-24 else np.nan
        for at in range(9):
            rows[row, at] *= scale
        for later in range(row + 1, 9):
            shared = 0.0
            for at in range(9):
                shared += rows[row, at] * rows[later, at]
            for at in range(9):
                rows[later, at] -= shared * rows[row, at]
    return rows[count:]
