"""The motion between two frames, from tracks whose depths are uncertain or unknown.

Each track's inverse depth is refitted and eliminated, so one with a known depth acts as in PnP,
and one without as an epipolar constraint.
"""

import numpy as np

from feature_matching_ros.odometry.visual.reprojection import SIGNIFICANT_DEPTH
from feature_matching_ros.optimization.kalman import BLOCK, factorize
from feature_matching_ros.optimization.lie import (
    rotation_exp,
    rotation_log,
    rotation_of,
    store_pose,
    translation_of,
)
from feature_matching_ros.optimization.vectors import (
    Matrix,
    Vector,
    cross,
    plus,
    product,
    times,
    transposed,
    vector_at,
)
from feature_matching_ros.support.kernels import inlined, kernel
from feature_matching_ros.support.lanes import load, store

# The columns of a point: a track in one frame.
X, Y, INVERSE_DEPTH, VARIANCE, DEPTH_VARIANCE, POINT_COLUMNS = range(6)
INLIER_CHI_SQUARED = 14.0
_MAX_ITERATIONS = 10


@kernel
def refine_step(
    before: np.ndarray, now: np.ndarray, initial: np.ndarray, information: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Robust Gauss-Newton on `before_from_now`. Returns it, its whitening and its covariance.

    `information` is that of the initial pose, which holds what the tracks do not determine. The
    Geman-McClure loss starts as wide as the typical residual, and narrows with it.
    """
    pose = initial.copy().reshape(1, 4, 4)
    offset, rows, normal = np.zeros(BLOCK), np.zeros((3, BLOCK)), np.zeros((7, BLOCK))
    width = INLIER_CHI_SQUARED
    while width < 1e7 and np.sum(fit_tracks(before, now, pose[0])[0] < width) < len(now) / 3:
        width *= 8
    width *= 8  # far tracks fit a wrong mix of rotation and translation too, so the near must pull
    for _ in range(_MAX_ITERATIONS):
        rotation, translation = rotation_of(pose, 0), translation_of(pose, 0)
        normal[:] = 0.0
        for index in range(len(now)):
            _accumulate(before, now, index, transposed(rotation), translation, width, rows, normal)
        for row in range(6):
            for column in range(6):
                normal[row, column] += information[row, column]
                normal[row, 6] -= information[row, column] * offset[column]
        factorize(normal[:6])
        step, decrease = rows[0], 0.0
        for row in range(5, -1, -1):
            remainder = normal[row, 6]
            decrease += remainder**2
            for column in range(row + 1, 6):
                remainder -= normal[row, column] * step[column]
            step[row] = remainder / normal[row, row] if normal[row, row] > 0 else 0.0
            offset[row] += step[row]
        translation = plus(translation, 1.0, times(rotation, vector_at(step, 0)))
        store_pose(product(rotation, rotation_exp(vector_at(step, 3))), translation, pose, 0)
        if width == INLIER_CHI_SQUARED and decrease < len(now) / 10:
            break
        width = max(width / 8, INLIER_CHI_SQUARED)
    whitening, inverse, covariance = np.empty((6, 6)), np.zeros((6, 6)), np.zeros((6, 6))
    for column in range(6):
        for row in range(5, -1, -1):
            whitening[row, column], remainder = normal[row, column], 1.0 * (row == column)
            for inner in range(row + 1, 6):
                remainder -= normal[row, inner] * inverse[inner, column]
            inverse[row, column] = remainder / max(normal[row, row], 1e-3)
        for row in range(6):
            for other in range(6):
                covariance[row, other] += inverse[row, column] * inverse[other, column]
    return pose[0], whitening, covariance


@kernel
def fit_tracks(
    before: np.ndarray, now: np.ndarray, before_from_now: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each track's chi squared under a motion, and its inverse depth now with the variance.

    The present depth measurement is not used, so that it can be compared.
    """
    pose = before_from_now.reshape(1, 4, 4)
    axes, translation = transposed(rotation_of(pose, 0)), translation_of(pose, 0)
    baseline = times(axes, translation)
    chi_squared, depths = np.empty(len(now)), np.empty((len(now), 2))
    for index in range(len(now)):
        bearing = times(axes, (before[index, X], before[index, Y], 1.0))
        point, inverse_depth, variance, cost = _triangulate(before, now, index, bearing, baseline)
        chi_squared[index] = cost
        depths[index, 0], depths[index, 1] = inverse_depth / point[2], variance / point[2] ** 2
    return chi_squared, depths


@kernel
def twist_between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The translation and the rotation vector that take one pose to another, on its right."""
    one, other = first.reshape(1, 4, 4), second.reshape(1, 4, 4)
    axes, twist = transposed(rotation_of(one, 0)), np.empty(6)
    twist[0], twist[1], twist[2] = times(
        axes, plus(translation_of(other, 0), -1.0, translation_of(one, 0))
    )
    twist[3], twist[4], twist[5] = rotation_log(product(axes, rotation_of(other, 0)))
    return twist


@inlined
def _triangulate(
    before: np.ndarray, now: np.ndarray, index: int, bearing: Vector, baseline: Vector
) -> tuple[Vector, float, float, float]:
    """The homogeneous point now, its inverse depth before with the variance, and chi squared."""
    x, y, prior = now[index, X], now[index, Y], before[index, INVERSE_DEPTH]
    weight = 1 / (now[index, VARIANCE] + before[index, VARIANCE])
    prior_weight = 1 / before[index, DEPTH_VARIANCE]
    # Multiplied by the point's z, the residual is linear in the inverse depth.
    offset_x, offset_y = bearing[0] - x * bearing[2], bearing[1] - y * bearing[2]
    jacobian_x, jacobian_y = baseline[0] - x * baseline[2], baseline[1] - y * baseline[2]
    scaled_weight = weight / max(bearing[2] - prior * baseline[2], 0.1) ** 2
    variance = 1 / (prior_weight + scaled_weight * (jacobian_x**2 + jacobian_y**2))
    pull = scaled_weight * (jacobian_x * offset_x + jacobian_y * offset_y)
    inverse_depth = max((prior_weight * prior + pull) * variance, 0.0)
    point = plus(bearing, -inverse_depth, baseline)
    if not point[2] > 0.1:
        return (0.0, 0.0, 1.0), 0.0, 1.0, 1e30
    squared = (point[0] / point[2] - x) ** 2 + (point[1] / point[2] - y) ** 2
    return (
        point,
        inverse_depth,
        variance,
        weight * squared + prior_weight * (inverse_depth - prior) ** 2,
    )


@inlined
def _accumulate(
    before: np.ndarray,
    now: np.ndarray,
    index: int,
    axes: Matrix,
    translation: Vector,
    width: float,
    rows: np.ndarray,
    normal: np.ndarray,
) -> None:
    """Adds a track's rows [Jacobian | residual | depth Jacobian], and eliminates the depth."""
    bearing, baseline = (
        times(axes, (before[index, X], before[index, Y], 1.0)),
        times(axes, translation),
    )
    point, inverse_depth, variance, chi_squared = _triangulate(
        before, now, index, bearing, baseline
    )
    robust, scale = 1 / (1 + chi_squared / width) ** 2, 1 / point[2]
    weight = robust / (now[index, VARIANCE] + before[index, VARIANCE])
    lever = inverse_depth if inverse_depth**2 > SIGNIFICANT_DEPTH * variance else 0.0
    for row in range(2):
        projected = point[row] * scale
        by_point = (1 - row) * scale, row * scale, -projected * scale
        by_rotation = cross(by_point, point)
        for axis in range(3):
            rows[row, axis], rows[row, 3 + axis] = -lever * by_point[axis], by_rotation[axis]
        rows[row, 6] = now[index, row] - projected
        rows[row, 7] = -(by_point[row] * baseline[row] + by_point[2] * baseline[2])
    first, second = load(rows, 0, BLOCK) * weight, load(rows, BLOCK, BLOCK) * weight
    store(rows, 2 * BLOCK, first * rows[0, 7] + second * rows[1, 7])
    prior_weight = robust / before[index, DEPTH_VARIANCE]
    rows[2, 6] += prior_weight * (before[index, INVERSE_DEPTH] - inverse_depth)
    third = load(rows, 2 * BLOCK, BLOCK) * (-1 / (rows[2, 7] + prior_weight + 1e-200))
    for row in range(6):
        summed = load(normal, row * BLOCK, BLOCK) + first * rows[0, row] + second * rows[1, row]
        store(normal, row * BLOCK, summed + third * rows[2, row])
