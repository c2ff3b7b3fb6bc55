"""The Kalman filter's kernels against textbook formulas, and the Lie algebra against SciPy."""

import numba
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from feature_matching_ros.optimization import kalman, lie

SIZE = 24


@pytest.fixture(params=range(4))
def random(request):
    return np.random.default_rng(request.param)


def gaussian(random):
    root = random.normal(size=(SIZE, SIZE))
    return random.normal(size=SIZE), root @ root.T


@pytest.mark.parametrize("considered", [[], [0, 5]])
def test_update(random, considered):
    (mean, covariance), rows = gaussian(random), random.integers(1, 20)
    jacobian, residual = random.normal(size=(rows, 16)), random.normal(size=rows)
    full = np.hstack([np.zeros((rows, SIZE - 16)), jacobian])
    gain = covariance @ full.T @ np.linalg.inv(full @ covariance @ full.T + np.eye(rows))
    gain[considered] = 0
    kept = np.eye(SIZE) - gain @ full
    expected = mean + gain @ (residual - full @ mean), kept @ covariance @ kept.T + gain @ gain.T
    kalman.update(mean, covariance, jacobian, residual, np.array(considered, np.int64))
    np.testing.assert_allclose(mean, expected[0], atol=1e-8)
    np.testing.assert_allclose(covariance, expected[1], atol=1e-8)


def test_transform_and_project(random):
    mean, covariance = gaussian(random)
    jacobian = random.normal(size=(6, SIZE)) * (random.random((6, SIZE)) < 0.3)
    np.testing.assert_allclose(
        kalman.project(covariance, jacobian), jacobian @ covariance @ jacobian.T
    )
    full = np.eye(SIZE)
    full[3:9] = jacobian
    expected = full @ mean, full @ covariance @ full.T
    kalman.transform(mean[None], covariance[None], 3, jacobian)
    np.testing.assert_allclose(mean, expected[0])
    np.testing.assert_allclose(covariance, expected[1])


def test_the_square_root_of_a_singular_system(random):
    rows = random.normal(size=(9, SIZE))
    jacobian, residual = kalman.square_root(np.triu(rows.T @ rows), 4)
    measured, rows[:, 4] = rows[:, 4].copy(), 0
    np.testing.assert_allclose(jacobian.T @ jacobian, rows.T @ rows, atol=1e-4)
    np.testing.assert_allclose(jacobian.T @ residual, rows.T @ measured, atol=1e-4)


@numba.njit
def exp_and_log(vector):
    """Inlined kernels can only be called from compiled code."""
    rotation = lie.rotation_exp(vector)
    return rotation, lie.rotation_log(rotation)


@pytest.mark.parametrize("angle", [0, 1e-9, 0.3, 3.0])
def test_exp_and_log(random, angle):
    vector = random.normal(size=3)
    vector *= angle / np.linalg.norm(vector)
    rotation, logarithm = exp_and_log(tuple(vector))
    np.testing.assert_allclose(rotation, Rotation.from_rotvec(vector).as_matrix(), atol=1e-12)
    np.testing.assert_allclose(logarithm, vector, atol=1e-9)
