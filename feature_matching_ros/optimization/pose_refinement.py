"""Motion-only bundle adjustment: a camera's pose that minimises the reprojection error.

RANSAC's local optimisation takes plain Gauss-Newton steps on `linearize_reprojection`.
`refine_pose` whitens the same terms by each observation's noise, and weights them robustly.
"""

import dataclasses

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.optimization.vectors import (
    cross,
    matrix_of,
    plus,
    point_at,
    scaled,
    times,
    vector_at,
)
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.kernels import kernel

INLIER_CHI_SQUARED = 12.0  # of 2 degrees of freedom: 99.75 %
_MAX_ITERATIONS = 4
_CONVERGED = 0.5**2  # a step of half a sigma
_IDENTITY = np.append(np.eye(3), np.zeros(3))


@dataclasses.dataclass(frozen=True, eq=False)
class RefinedPose:
    """A pose with its uncertainty, and how well each observation fits."""

    camera_from_world: np.ndarray  # 4x4, of the optical frame
    covariance: np.ndarray  # 6x6, of a twist in the camera frame: translation, then rotation
    chi_squared: np.ndarray  # (n,) whitened squared reprojection errors, before the last step

    @property
    def inliers(self) -> np.ndarray:
        return self.chi_squared < INLIER_CHI_SQUARED


def refine_pose(
    camera_from_world: np.ndarray,
    points: np.ndarray,
    observations: np.ndarray,
    sigmas: np.ndarray,
    point_errors: np.ndarray | None = None,
    *,
    min_inliers: int = 7,
) -> RefinedPose | None:
    """Gauss-Newton with the Geman-McClure loss, from a 4x4 initial pose.

    `points` are (n, 3), in the world frame. `observations` (n, 2) and their `sigmas` (n,) are in
    normalised image coordinates (x / z, y / z). `point_errors` (n, 3) is each point's one-sigma
    error along its least certain direction, in the world frame.

    Returns None if too few observations fit, or if they do not determine the pose.
    """
    for _ in range(_MAX_ITERATIONS):
        terms, chi_squared = _weighted_terms(
            camera_from_world, points, observations, sigmas, point_errors
        )
        if np.count_nonzero(chi_squared < INLIER_CHI_SQUARED) < min_inliers:
            return None
        products = terms @ terms.T
        information, gradient = products[:6, :6], products[:6, 6]
        eigenvalues, eigenvectors = np.linalg.eigh(information)
        if eigenvalues[0] <= 1e-14 * eigenvalues[-1]:
            return None
        covariance = eigenvectors / eigenvalues @ eigenvectors.T
        step = covariance @ gradient
        camera_from_world = poses.exp(step) @ camera_from_world
        if step @ gradient < _CONVERGED:
            break
    return RefinedPose(camera_from_world, covariance, chi_squared)


def reprojection_chi_squared(
    camera_from_world: np.ndarray,
    points: np.ndarray,
    observations: np.ndarray,
    sigmas: np.ndarray,
    point_errors: np.ndarray | None = None,
) -> np.ndarray:
    """The (n,) whitened squared errors, infinite behind the camera. Arguments as `refine_pose`."""
    return _weighted_terms(camera_from_world, points, observations, sigmas, point_errors)[1]


def _weighted_terms(
    camera_from_world: np.ndarray,
    points: np.ndarray,
    observations: np.ndarray,
    sigmas: np.ndarray,
    point_errors: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    count, rotation = len(points), camera_from_world[:3, :3]
    data = np.zeros((9, count))
    try:
        data[:3] = rotation @ points.T + camera_from_world[:3, 3:]
        data[3:5], data[5] = observations.T, sigmas
        if point_errors is not None:
            data[6:] = rotation @ point_errors.T
    except ValueError as error:
        raise InputError(f"each of {count} points needs one observation: {error}") from None
    # With the points in the camera frame, a step from the identity is a twist in that frame.
    terms = linearize_reprojection(_IDENTITY, data)
    chi_squared = _apply_weights(terms, data)
    return terms.reshape(7, 2 * count), chi_squared


@kernel
def linearize_reprojection(pose: np.ndarray, data: np.ndarray) -> np.ndarray:
    """The (7, 2, n) terms of `least_squares`: six rows of the Jacobian, and the residuals.

    `pose` is the rotation row by row and then the translation. `data` has the rows x, y, z and the
    normalised u, v. A step adds to the translation, and then multiplies the rotation on the left.
    """
    count, rotation, translation = data.shape[1], matrix_of(pose), vector_at(pose, 9)
    terms = np.empty((7, 2, count))
    for axis in range(2):
        for index in range(count):
            rotated = times(rotation, point_at(data, 0, index))
            x, y, z = plus(rotated, 1.0, translation)
            projected = (y if axis else x) / z
            by_translation = scaled((1.0 - axis, float(axis), -projected), 1 / z)
            for row, derivative in enumerate(by_translation + cross(rotated, by_translation)):
                terms[row, axis, index] = derivative
            terms[6, axis, index] = data[3 + axis, index] - projected
    return terms


@kernel
def _apply_weights(terms: np.ndarray, data: np.ndarray) -> np.ndarray:
    """Whitens and robustly weights the terms, in place. Returns each observation's chi squared."""
    chi_squared = np.empty(data.shape[1])
    for index in range(data.shape[1]):
        (x, y, z), sigma = point_at(data, 0, index), data[5, index]
        if not z > 0:
            chi_squared[index] = np.inf
            for row in range(7):
                terms[row, 0, index] = terms[row, 1, index] = 0.0
            continue
        # The point's own error projects to a line in the image, and adds noise along it only.
        error_x, error_y, error_z = point_at(data, 6, index)
        du, dv = (error_x - x / z * error_z) / z, (error_y - y / z * error_z) / z
        length = np.sqrt(du * du + dv * dv)
        cosine, sine = (du / length, dv / length) if length > 0 else (1.0, 0.0)
        along, across = 1 / np.sqrt(sigma * sigma + length * length), 1 / sigma
        weight = 1.0
        for row in range(6, -1, -1):  # the residual first, since it gives the weight
            u, v = terms[row, 0, index], terms[row, 1, index]
            first, second = along * (cosine * u + sine * v), across * (cosine * v - sine * u)
            if row == 6:
                chi_squared[index] = first * first + second * second
                weight = 1 / (1 + chi_squared[index] / INLIER_CHI_SQUARED)  # the weight's root
            terms[row, 0, index], terms[row, 1, index] = weight * first, weight * second
    return chi_squared
