import cv2
import numpy as np
import pytest

from feature_matching_ros.geometry import poses
from feature_matching_ros.optimization import refine_pose, reprojection_chi_squared
from feature_matching_ros.support.errors import InputError

SIGMA = 1e-3


def scene(random, count=60):
    """A true pose, one near it, world points, and their noisy observations."""
    truth = poses.exp(random.normal(0, 0.5, 6))
    in_camera = random.uniform((-4, -3, 5), (4, 3, 15), (count, 3))
    observations = in_camera[:, :2] / in_camera[:, 2:] + random.normal(0, SIGMA, (count, 2))
    start = poses.exp(random.normal(0, SIGMA, 6)) @ truth
    return truth, start, poses.transform(poses.inverse(truth), in_camera), observations


def test_the_pose_is_opencvs_despite_outliers_and_points_behind_the_camera():
    truth, start, points, observations = scene(np.random.default_rng(0))
    observations[:10] += 0.05
    points[10] = poses.inverse(truth)[:3] @ (0, 0, -5, 1)
    refined = refine_pose(start, points, observations, np.full(60, 3 * SIGMA))
    _, rotation, translation = cv2.solvePnP(points[11:], observations[11:], np.eye(3), None)
    expected = poses.pose_from(cv2.Rodrigues(rotation)[0], translation.ravel())
    np.testing.assert_allclose(refined.camera_from_world, expected, atol=1e-3)
    assert refined.inliers.tolist() == [False] * 11 + [True] * 49


def test_the_covariance_fits_the_errors_when_the_points_are_uncertain_too():
    random, normalised_errors = np.random.default_rng(1), []
    for _ in range(200):
        truth, start, points, observations = scene(random)
        point_errors = random.normal(0, 0.05, points.shape)
        points += point_errors * random.normal(size=(60, 1))
        refined = refine_pose(start, points, observations, np.full(60, SIGMA), point_errors)
        error = poses.log(refined.camera_from_world @ poses.inverse(truth))
        normalised_errors.append(error @ np.linalg.solve(refined.covariance, error))
    assert np.mean(normalised_errors) == pytest.approx(6, rel=0.25)


def test_too_few_or_identical_points_give_no_pose():
    _, start, points, observations = scene(np.random.default_rng(2))
    sigmas = np.full(60, 0.01)
    assert refine_pose(start, points[:6], observations[:6], sigmas[:6]) is None
    assert refine_pose(start, points[[0] * 60], observations[[0] * 60], sigmas) is None
    with pytest.raises(InputError, match="needs one observation"):
        reprojection_chi_squared(start, points, observations[:5], sigmas)
