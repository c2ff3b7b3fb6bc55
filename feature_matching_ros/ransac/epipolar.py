"""What the fundamental and essential matrices share: target^T @ matrix @ source = 0."""

import math

import numpy as np

from feature_matching_ros.ransac.algebra import least_squares, robustly_weighed
from feature_matching_ros.ransac.vectors import (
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
    """To first order, the squared distance that the pair must move to fit."""
    line, back = times(matrix, source), times(transposed(matrix), target)
    misfit = dot(target, line)
    return misfit * misfit / (line[0] ** 2 + line[1] ** 2 + back[0] ** 2 + back[1] ** 2)


@kernel
def sampson_step(matrix: Matrix, directions: np.ndarray, inliers: np.ndarray) -> np.ndarray:
    """A Gauss-Newton step on Sampson's distance, along matrices given as rows of nine.

    A wrong pair that happens to lie near its line has a long disparity, so it bends the model to
    itself. Hence each is weighed by how far it would be from a model fitted without it.
    """
    count = inliers.shape[1]
    terms = np.empty((len(directions) + 1, count))
    for row in range(len(terms)):
        is_residual = row == len(directions)
        direction = matrix if is_residual else matrix_of(directions[row])
        for pair in range(count):
            source, target = ray_at(inliers, 0, pair), ray_at(inliers, 2, pair)
            line, back = times(matrix, source), times(transposed(matrix), target)
            across, across_back = (line[0], line[1], 0.0), (back[0], back[1], 0.0)
            misfit, size = dot(target, line), dot(across, across) + dot(across_back, across_back)
            pull, scale = misfit / size, 1 / math.sqrt(size)
            slope = dot(plus(target, -pull, across), times(direction, source))
            slope -= dot(target, times(direction, scaled(across_back, pull)))
            terms[row, pair] = scale * (-misfit if is_residual else slope)
    return least_squares(robustly_weighed(terms))


@kernel
def fitting_matrices(sample: np.ndarray) -> np.ndarray:
    """Orthonormal rows of nine that span the matrices which fit the sample; NaN if degenerate."""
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
    # Gram-Schmidt leaves of the arbitrary rows only what is across all of the sample's.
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
