"""The normal equations of reprojection and depth errors, with the landmarks eliminated.

A landmark is (x, y, inverse depth) in the camera frame of its newest observation, its host. For
the linearisation that frame is held still, so an observation involves one pose only.
"""

from typing import NamedTuple

import numpy as np

from feature_matching_ros.odometry.visual.camera_model import (
    DEPTH_SCALE,
    PARAMETERS,
    calibration_effect,
    calibration_jacobian,
)
from feature_matching_ros.optimization.kalman import BLOCK, add_product
from feature_matching_ros.optimization.lie import rotation_of, translation_of
from feature_matching_ros.optimization.vectors import (
    Matrix,
    Vector,
    cross,
    plus,
    scaled,
    times,
    transposed,
)
from feature_matching_ros.support.formulas import dot, invert_symmetric
from feature_matching_ros.support.kernels import inlined, kernel
from feature_matching_ros.support.lanes import load, store

# The columns of an observation. Weights are inverse variances, and zero where there is none.
X, Y, INVERSE_DEPTH, WEIGHT, DEPTH_WEIGHT, OBSERVATION_COLUMNS = range(6)
# A landmark has the first three, the variance of its inverse depth, and its newest chi squared.
DEPTH_VARIANCE, CHI_SQUARED, LANDMARK_COLUMNS = 3, 4, 5
RESIDUAL = PARAMETERS  # the system's column after the calibration's; the slots' poses follow
UNKNOWN_DEPTH_VARIANCE = 4.0  # (1/m)²
# Below this many variances, parallax may be noise, and would invent information on translation.
SIGNIFICANT_DEPTH = 9.0
# Triangulation cannot tell a point with a smaller inverse depth from a vehicle that keeps pace.
LEAST_PARALLAX = 1 / 200

_SHARED, _ROW = RESIDUAL + 1, 20
_CAUCHY_CHI_SQUARED = 6.0
_BATCH = 16  # landmarks whose Schur complements are subtracted together


class Problem(NamedTuple):
    observations: np.ndarray  # landmarks x slots x OBSERVATION_COLUMNS
    landmarks: np.ndarray  # landmarks x LANDMARK_COLUMNS
    hosts: np.ndarray  # a slot for each landmark
    poses: np.ndarray  # slots x 4 x 4, local_from_camera
    twists: np.ndarray  # slots x 6
    calibration: np.ndarray  # the errors of `camera_model`
    baseline_m: float
    image_weight: float  # these two multiply the observations' weights
    depth_weight: float


class _Terms(NamedTuple):
    """One observation's three rows: x, y and the inverse depth."""

    residual: Vector
    weights: Vector
    by_point: Matrix  # of the homogeneous point in the local frame
    by_landmark: Matrix
    predicted: Vector
    ray: Vector  # from the camera to the point, in the local frame


@kernel
def linearize(
    problem: Problem, chosen: np.ndarray, size: int, with_refit: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The upper triangle of the poses' normal equations. It may first refit the chosen landmarks.

    Also returns the sums of chi squared and of its degrees of freedom, for images and for depths.
    """
    slots = len(problem.poses)
    system, statistics = np.zeros((size, size)), np.zeros((2, 2))
    blocks, rows = np.zeros((slots, _ROW, _ROW)), np.zeros((3, _ROW))
    couplings, used = np.zeros((3 * _BATCH, size)), 0
    for index in chosen:
        count = 0
        for slot in range(slots):
            count += problem.observations[index, slot, WEIGHT] > 0
        if count > 1:
            if with_refit:
                _refit(problem, index)
            coupling = couplings[used : used + 3]
            _accumulate(problem, index, rows, blocks, coupling, statistics)
            used += 3
        if used == len(couplings) or index == chosen[-1]:
            add_product(system, couplings[:used], couplings[:used], -1.0, True)
            used = 0
    for slot in range(slots):
        for row in range(_SHARED + 6):
            for column in range(row, _SHARED + 6):
                at = row + 6 * slot * (row >= _SHARED), column + 6 * slot * (column >= _SHARED)
                system[at] += blocks[slot, row, column]
    return system, statistics


@inlined
def _terms(problem: Problem, index: int, slot: int) -> _Terms:
    landmarks, observed, host = problem.landmarks, problem.observations, problem.hosts[index]
    inverse_depth = landmarks[index, INVERSE_DEPTH]
    host_rotation, axes = (
        rotation_of(problem.poses, host),
        transposed(rotation_of(problem.poses, slot)),
    )
    baseline = plus(translation_of(problem.poses, host), -1.0, translation_of(problem.poses, slot))
    bearing = times(host_rotation, (landmarks[index, X], landmarks[index, Y], 1.0))
    ray = plus(bearing, inverse_depth, baseline)
    point = times(axes, ray)
    is_in_front = point[2] > 0.05
    scale = 1 / point[2] if is_in_front else 0.0
    x, y, depth_row = point[0] * scale, point[1] * scale, inverse_depth * scale
    of_x, of_y, of_depth = calibration_jacobian(
        x, y, depth_row, problem.twists, slot, problem.baseline_m
    )
    residual = (
        observed[index, slot, X] - x - calibration_effect(of_x, problem.calibration),
        observed[index, slot, Y] - y - calibration_effect(of_y, problem.calibration),
        observed[index, slot, INVERSE_DEPTH]
        - depth_row
        - calibration_effect(of_depth, problem.calibration),
    )
    weight = observed[index, slot, WEIGHT] * problem.image_weight * is_in_front
    weight /= 1 + weight * (residual[0] ** 2 + residual[1] ** 2) / _CAUCHY_CHI_SQUARED
    depth_weight = observed[index, slot, DEPTH_WEIGHT] * problem.depth_weight * is_in_front
    depth_weight /= 1 + depth_weight * residual[2] ** 2 / _CAUCHY_CHI_SQUARED
    by_point = (
        scaled(plus(axes[0], -x, axes[2]), scale),
        scaled(plus(axes[1], -y, axes[2]), scale),
        scaled(axes[2], -depth_row * scale),
    )
    host_axes = transposed(host_rotation)
    point_by_landmark = host_axes[0], host_axes[1], baseline
    by_landmark = (
        times(point_by_landmark, by_point[0]),
        times(point_by_landmark, by_point[1]),
        plus(times(point_by_landmark, by_point[2]), scale, (0.0, 0.0, 1.0)),
    )
    weights = weight, weight, depth_weight
    return _Terms(residual, weights, by_point, by_landmark, (x, y, depth_row), ray)


@inlined
def _add_outer(matrix: Matrix, weight: float, row: Vector) -> Matrix:
    return (
        plus(matrix[0], weight * row[0], row),
        plus(matrix[1], weight * row[1], row),
        plus(matrix[2], weight * row[2], row),
    )


@inlined
def _refit(problem: Problem, index: int) -> None:
    """One Gauss-Newton step on a landmark."""
    landmarks, gradient = problem.landmarks, (0.0, 0.0, 0.0)
    normal = (1e-3, 0.0, 0.0), (0.0, 1e-3, 0.0), (0.0, 0.0, 1 / UNKNOWN_DEPTH_VARIANCE)
    for slot in range(len(problem.poses)):
        if problem.observations[index, slot, WEIGHT] > 0:
            terms = _terms(problem, index, slot)
            for row in range(3):
                weight, jacobian = terms.weights[row], terms.by_landmark[row]
                normal = _add_outer(normal, weight, jacobian)
                gradient = plus(gradient, weight * terms.residual[row], jacobian)
    (xx, xy, xz), (_, yy, yz), (_, _, zz) = normal
    xx, xy, xz, yy, yz, zz = invert_symmetric(xx, xy, xz, yy, yz, zz)
    # Without parallax the depth goes to infinity. With it, that prior would bias the scale.
    if zz > 0.1 * UNKNOWN_DEPTH_VARIANCE:
        pull = (0.0, 0.0, 1 / UNKNOWN_DEPTH_VARIANCE)
        gradient = plus(gradient, -landmarks[index, INVERSE_DEPTH], pull)
    step = times(((xx, xy, xz), (xy, yy, yz), (xz, yz, zz)), gradient)
    for axis in range(3):
        landmarks[index, axis] += step[axis]
    landmarks[index, DEPTH_VARIANCE] = zz


@inlined
def _accumulate(
    problem: Problem,
    index: int,
    rows: np.ndarray,
    blocks: np.ndarray,
    coupling: np.ndarray,
    statistics: np.ndarray,
) -> None:
    """Adds a landmark's observations to their slots' blocks, and writes its whitened coupling."""
    size, inverse_depth = coupling.shape[1], problem.landmarks[index, INVERSE_DEPTH]
    variance = problem.landmarks[index, DEPTH_VARIANCE]
    lever = inverse_depth if inverse_depth > np.sqrt(SIGNIFICANT_DEPTH * variance) else 0.0
    normal = (1e-3, 0.0, 0.0), (0.0, 1e-3, 0.0), (0.0, 0.0, 1e-3)
    measured_share = 0.0  # of what is known of the depth
    for at in range(0, 3 * size, BLOCK):
        store(coupling, at, load(rows, 0, BLOCK) * 0.0)
    for slot in range(len(problem.poses)):
        if not problem.observations[index, slot, WEIGHT] > 0:
            continue
        terms = _terms(problem, index, slot)
        x, y, predicted_depth = terms.predicted
        by_calibration = calibration_jacobian(
            x, y, predicted_depth, problem.twists, slot, problem.baseline_m
        )
        point = plus(terms.ray, lever, translation_of(problem.poses, slot))
        for row in range(3):
            for column in range(PARAMETERS):
                rows[row, column] = by_calibration[row][column]
            rows[row, RESIDUAL] = terms.residual[row]
            by_rotation = cross(terms.by_point[row], point)
            for axis in range(3):
                rows[row, _SHARED + axis] = -lever * terms.by_point[row][axis]
                rows[row, _SHARED + 3 + axis] = by_rotation[axis]
            normal = _add_outer(normal, terms.weights[row], terms.by_landmark[row])
        first = load(rows, 0, _ROW) * terms.weights[0]
        second = load(rows, _ROW, _ROW) * terms.weights[1]
        third = load(rows, 2 * _ROW, _ROW) * terms.weights[2]
        at = slot * _ROW * _ROW
        for column in range(DEPTH_SCALE):
            summed = first * rows[0, column] + second * rows[1, column] + third * rows[2, column]
            _add_row(blocks, at + column * _ROW, summed)
        for column in range(DEPTH_SCALE, PARAMETERS):  # these act on the depth alone
            _add_row(blocks, at + column * _ROW, third * rows[2, column])
        summed = first * rows[0, RESIDUAL] + second * rows[1, RESIDUAL] + third * rows[2, RESIDUAL]
        _add_row(blocks, at + RESIDUAL * _ROW, summed)
        _add_pose_block(blocks, at, rows, terms.weights)
        for axis, (a, b, c) in enumerate(transposed(terms.by_landmark)):
            store(rows, axis * _ROW, first * a + second * b + third * c)
            shared = load(coupling, axis * size, _SHARED) + load(rows, axis * _ROW, _SHARED)
            store(coupling, axis * size, shared)
            store(coupling, axis * size + _SHARED + 6 * slot, load(rows, axis * _ROW + _SHARED, 6))

        chi_squared = terms.weights[0] * (terms.residual[0] ** 2 + terms.residual[1] ** 2)
        statistics[0, 0] += chi_squared
        statistics[0, 1] += 2
        statistics[1, 0] += terms.weights[2] * terms.residual[2] ** 2
        statistics[1, 1] += terms.weights[2] > 0
        measured_share += terms.weights[2] * variance
        if slot == problem.hosts[index]:
            unweighted = chi_squared / max(1 - chi_squared / _CAUCHY_CHI_SQUARED, 1e-6)
            problem.landmarks[index, CHI_SQUARED] = unweighted
    statistics[0, 1] -= 3 - min(measured_share + variance / UNKNOWN_DEPTH_VARIANCE, 1.0)
    statistics[1, 1] -= min(measured_share, 1.0)
    _whiten(normal, coupling)


@inlined
def _add_row(blocks: np.ndarray, at: int, row: np.ndarray) -> None:
    store(blocks, at, load(blocks, at, _ROW) + row)


@inlined
def _add_pose_block(blocks: np.ndarray, start: int, rows: np.ndarray, weights: Vector) -> None:
    """Of the pose's rows, only its own columns are in the upper triangle."""
    first = load(rows, _SHARED, BLOCK) * weights[0]
    second = load(rows, _ROW + _SHARED, BLOCK) * weights[1]
    third = load(rows, 2 * _ROW + _SHARED, BLOCK) * weights[2]
    for column in range(_SHARED, _SHARED + 6):
        at = start + column * _ROW + _SHARED
        summed = load(blocks, at, BLOCK) + first * rows[0, column] + second * rows[1, column]
        store(blocks, at, summed + third * rows[2, column])


@inlined
def _whiten(normal: Matrix, coupling: np.ndarray) -> None:
    """Multiplies by the inverse of the landmark's Cholesky factor."""
    size, first = coupling.shape[1], 1 / np.sqrt(normal[0][0])
    l10, l20 = normal[0][1] * first, normal[0][2] * first
    second = 1 / np.sqrt(normal[1][1] - l10 * l10)
    l21 = (normal[1][2] - l20 * l10) * second
    third = 1 / np.sqrt(max(normal[2][2] - dot((l20, l21, 0.0), (l20, l21, 0.0)), 1e-3))
    for at in range(0, size, BLOCK):
        a = load(coupling, at, BLOCK) * first
        b = (load(coupling, size + at, BLOCK) - a * l10) * second
        c = (load(coupling, 2 * size + at, BLOCK) - a * l20 - b * l21) * third
        store(coupling, at, a)
        store(coupling, size + at, b)
        store(coupling, 2 * size + at, c)
