"""The essential matrix: the relative pose of two calibrated views, up to scale.

Inside the loop it is a rotation and a unit translation, so that pairs which triangulate behind a
camera are outliers (the cheirality check). That resolves most of a planar scene's ambiguity.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.geometry.poses import skew
from feature_matching_ros.optimization.vectors import (
    Vector,
    blend,
    cofactors,
    cross,
    cross_matrix,
    inner,
    longest,
    matrix_of,
    plus,
    product,
    ray_at,
    scaled,
    store,
    times,
    transposed,
    unit,
    vector_at,
)
from feature_matching_ros.ransac.calibrated import CalibratedModel
from feature_matching_ros.ransac.epipolar import sampson_step, squared_sampson
from feature_matching_ros.ransac.fitting import as_data
from feature_matching_ros.ransac.five_point import essential_matrices
from feature_matching_ros.ransac.loop import Options, SearchResult, assemble_compiled
from feature_matching_ros.ransac.motions import as_pose, axes_along, stepped, store_motion
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.formulas import dot
from feature_matching_ros.support.kernels import borrowing, inlined, kernel


@kernel
def _solve(sample: np.ndarray, candidates: np.ndarray) -> int:
    matrices, count = essential_matrices(sample), 0
    for index in range(len(matrices)):
        count += _decompose(matrices[index], sample, candidates[count]) >= 3
    return count


@borrowing
def _decompose(essential: np.ndarray, pairs: np.ndarray, motion: np.ndarray) -> int:
    """Of a matrix's four poses, writes the one with most points in front. Returns their count."""
    matrix = matrix_of(essential)
    scale = math.sqrt(2 / inner(matrix, matrix))
    matrix = scaled(matrix[0], scale), scaled(matrix[1], scale), scaled(matrix[2], scale)
    translation = unit(longest(transposed(cofactors(matrix))))
    most = -1
    for twist in (-1.0, 1.0):  # Horn's closed form
        rotation = blend(cofactors(matrix), twist, product(cross_matrix(translation), matrix))
        for sign in (-1.0, 1.0):
            in_front = 0
            for pair in range(pairs.shape[1]):
                rotated = times(rotation, ray_at(pairs, 0, pair))
                in_front += _is_in_front(rotated, ray_at(pairs, 2, pair), scaled(translation, sign))
            if in_front > most:
                most = in_front
                store_motion(
                    axes_along(rotation[0], rotation[1]), scaled(translation, sign), motion
                )
    return most


@inlined
def _is_in_front(rotated: Vector, target: Vector, translation: Vector) -> bool:
    normal = cross(rotated, target)
    return (dot(normal, cross(target, translation)) > 0) & (
        dot(normal, cross(rotated, translation)) > 0
    )


@borrowing
def _measure(motion: np.ndarray, data: np.ndarray, count: int, errors: np.ndarray) -> None:
    """The Sampson distance; behind the cameras, the reprojection error of a point at infinity."""
    rotation, translation = matrix_of(motion), vector_at(motion, 9)
    matrix = product(cross_matrix(translation), rotation)
    for pair in range(count):
        source, target = ray_at(data, 0, pair), ray_at(data, 2, pair)
        rotated = times(rotation, source)
        parallax = plus(target, -1 / abs(rotated[2]), rotated)
        sampson, to_infinity = squared_sampson(matrix, source, target), dot(parallax, parallax) / 2
        errors[pair] = sampson if _is_in_front(rotated, target, translation) else to_infinity


@kernel
def _refit(motion: np.ndarray, inliers: np.ndarray) -> np.ndarray:
    rotation, translation = matrix_of(motion), vector_at(motion, 9)
    axes = axes_along(translation, longest(cross_matrix(translation)))
    directions = np.empty((5, 9))
    for axis in range(3):
        rotation_derivative = product(cross_matrix(axes[axis]), rotation)
        store(product(cross_matrix(translation), rotation_derivative), directions[axis])
        if axis:
            store(rotation_derivative, directions[2 + axis])
    weights = sampson_step(product(cross_matrix(translation), rotation), directions, inliers)
    sideways = times(transposed(axes), (0.0, weights[3], weights[4]))
    step = np.empty(6)
    step[0], step[1], step[2] = plus(unit(plus(translation, 1.0, sideways)), -1.0, translation)
    step[3], step[4], step[5] = times(transposed(axes), vector_at(weights, 0))
    return stepped(motion, step)


_loop = assemble_compiled(_solve, _measure, _refit)


@kernel
def _search(data: np.ndarray, candidates: np.ndarray, options: Options) -> SearchResult:
    return _loop(data, candidates, options)


class Essential(CalibratedModel):
    """The 3x3 matrix E = [t]x R for which target^T E source = 0 in normalised coordinates."""

    sample_size = 5
    widths = (2, 2)
    image_rows = (0, 2)
    max_iterations = 30_000
    candidates_shape = (10, 12)
    search, measure = _search, _measure

    def finish(self, parameters: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return skew(parameters[9:]) @ parameters[:9].reshape(3, 3)

    def relative_pose(self, matrix: ArrayLike, source: ArrayLike, target: ArrayLike) -> np.ndarray:
        """The 4x4 `target_from_source` between optical frames, with a translation of length 1.

        `matrix` is the fitted 3x3 matrix. `source` and `target` are its (n, 2) inliers only.
        """
        data = as_data(self, source, target)[0]
        values, motion = np.array(matrix, float).ravel(), np.empty(12)
        if len(values) != 9 or not data.size:
            raise InputError("a relative pose needs a 3x3 essential matrix and its inliers")
        self.prepare(data, 0.0)
        _decompose(values, data, motion)
        if not np.isfinite(motion).all():
            raise InputError("the matrix is not an essential matrix")
        return as_pose(motion, np.zeros(3))
