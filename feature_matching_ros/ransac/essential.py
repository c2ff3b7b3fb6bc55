"""The motion between two calibrated views, but for its length.

Inside the loop it is a rotation and a unit shift, so that pairs which would meet behind a camera
count as outliers. That settles most of the cases in which two matrices fit one plane.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.geometry.poses import skew
from feature_matching_ros.ransac.calibrated import CalibratedModel
from feature_matching_ros.ransac.epipolar import sampson_step, squared_sampson
from feature_matching_ros.ransac.fitting import as_data
from feature_matching_ros.ransac.five_point import essential_matrices
from feature_matching_ros.ransac.loop import Found, Rules, assemble_compiled
from feature_matching_ros.ransac.motions import as_pose, axes_along, stepped, store_motion
from feature_matching_ros.ransac.vectors import (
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
    """Of a matrix's four motions, writes the one with most pairs in front, and returns how many."""
    matrix = matrix_of(essential)
    scale = math.sqrt(2 / inner(matrix, matrix))
    matrix = scaled(matrix[0], scale), scaled(matrix[1], scale), scaled(matrix[2], scale)
    shift = unit(longest(transposed(cofactors(matrix))))
    most = -1
    for twist in (-1.0, 1.0):  # Horn's closed form
        rotation = blend(cofactors(matrix), twist, product(cross_matrix(shift), matrix))
        for sign in (-1.0, 1.0):
            in_front = 0
            for pair in range(pairs.shape[1]):
                turned = times(rotation, ray_at(pairs, 0, pair))
                in_front += _meet_in_front(turned, ray_at(pairs, 2, pair), scaled(shift, sign))
            if in_front > most:
                most = in_front
                store_motion(axes_along(rotation[0], rotation[1]), scaled(shift, sign), motion)
    return most


@inlined
def _meet_in_front(turned: Vector, target: Vector, shift: Vector) -> bool:
    normal = cross(turned, target)
    return (dot(normal, cross(target, shift)) > 0) & (dot(normal, cross(turned, shift)) > 0)


@borrowing
def _measure(motion: np.ndarray, data: np.ndarray, count: int, errors: np.ndarray) -> None:
    """A pair that meets behind the cameras is as far off as it is from meeting at infinity."""
    rotation, shift = matrix_of(motion), vector_at(motion, 9)
    matrix = product(cross_matrix(shift), rotation)
    for pair in range(count):
        source, target = ray_at(data, 0, pair), ray_at(data, 2, pair)
        turned = times(rotation, source)
        parallax = plus(target, -1 / abs(turned[2]), turned)
        sampson, to_infinity = squared_sampson(matrix, source, target), dot(parallax, parallax) / 2
        errors[pair] = sampson if _meet_in_front(turned, target, shift) else to_infinity


@kernel
def _refit(motion: np.ndarray, inliers: np.ndarray) -> np.ndarray:
    rotation, shift = matrix_of(motion), vector_at(motion, 9)
    axes = axes_along(shift, longest(cross_matrix(shift)))
    directions = np.empty((5, 9))
    for axis in range(3):
        turning = product(cross_matrix(axes[axis]), rotation)
        store(product(cross_matrix(shift), turning), directions[axis])
        if axis:
            store(turning, directions[2 + axis])
    weights = sampson_step(product(cross_matrix(shift), rotation), directions, inliers)
    sideways = times(transposed(axes), (0.0, weights[3], weights[4]))
    step = np.empty(6)
    step[0], step[1], step[2] = plus(unit(plus(shift, 1.0, sideways)), -1.0, shift)
    step[3], step[4], step[5] = times(transposed(axes), vector_at(weights, 0))
    return stepped(motion, step)


_loop = assemble_compiled(_solve, _measure, _refit)


@kernel
def _search(data: np.ndarray, candidates: np.ndarray, rules: Rules) -> Found:
    return _loop(data, candidates, rules)


class Essential(CalibratedModel):
    """The 3x3 matrix E = [t]x R for which target^T E source = 0 in normalised coordinates."""

    sample_size = 5
    widths = (2, 2)
    image_rows = (0, 2)
    max_iterations = 30_000
    candidates_shape = (10, 12)
    search, measure = _search, _measure

    def finish(self, found: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return skew(found[9:]) @ found[:9].reshape(3, 3)

    def relative_pose(self, matrix: ArrayLike, source: ArrayLike, target: ArrayLike) -> np.ndarray:
        """The 4x4 `target_from_source`, with a shift of length 1. Give it the inliers only."""
        data = as_data(self, source, target)[0]
        values, motion = np.array(matrix, float).ravel(), np.empty(12)
        if len(values) != 9 or not data.size:
            raise InputError("a relative pose needs a 3x3 essential matrix and its inliers")
        self.prepare(data, 0.0)
        _decompose(values, data, motion)
        if not np.isfinite(motion).all():
            raise InputError("the matrix is no essential matrix")
        return as_pose(motion, np.zeros(3))
