"""The estimator on exact tracks, and on rows that make no sense."""

import numpy as np
import pytest

from feature_matching_ros.geometry.poses import exp, inverse, transform
from feature_matching_ros.matching.tracks import MATCH
from feature_matching_ros.odometry.estimator import PoseEstimator
from feature_matching_ros.odometry.window import link
from feature_matching_ros.support.errors import InputError


def matches_of(points, world_from_camera):
    x, y, z = transform(inverse(world_from_camera), points).T
    matches = np.zeros(len(points), MATCH)
    matches["track_id"] = np.arange(len(points)) + (2**32 - 50)  # they wrap around
    matches["x"], matches["y"], matches["inverse_depth"] = x / z, y / z, 1 / z
    matches["sigma"], matches["inverse_depth_sigma"] = 3e-4, 2e-3
    return matches


def scene(random):
    return random.uniform((-15, -4, 10), (15, 2, 50), (300, 3))


@pytest.mark.parametrize("seed", range(10))
def test_any_motion_is_recovered_despite_outliers_and_shuffled_rows(seed):
    random, estimator, truth = np.random.default_rng(seed), PoseEstimator(), np.eye(4)
    points = scene(random)
    for stamp in range(5):
        matches = matches_of(points, truth)
        wrong = random.random(len(points)) < 0.15
        matches["x"][wrong] += random.uniform(0.02, 0.2, wrong.sum())
        order = random.permutation(len(points))
        estimate = estimator.update(matches[order], stamp)
        np.testing.assert_allclose(estimate.pose, truth, atol=1e-3)
        assert estimate.inliers[wrong[order]].mean() < 0.1
        truth = truth @ exp(random.normal(0, (0.3, 0.3, 0.6, 0.03, 0.05, 0.05)))


@pytest.mark.parametrize("seed", range(20))
def test_rows_of_nonsense_never_give_a_wrong_or_broken_pose(seed):
    random, estimator = np.random.default_rng(seed), PoseEstimator()
    points = scene(random)
    for stamp in (0.0, 0.0, 1.0, -5.0, np.nan, 2.0):
        matches = matches_of(points, np.eye(4))[: random.choice([0, 5, 13, 300])]
        for field in MATCH.names[2:]:
            spoilt = random.random(len(matches)) < random.choice([0, 0, 0.1, 1])
            matches[field][spoilt] = random.choice([np.nan, np.inf, -1e30, 0], spoilt.sum())
        estimate = estimator.update(matches, stamp, random.choice([None, np.nan, 0.0, 1e9]))
        for matrix in (estimate.pose, estimate.covariance, estimate.step_covariance):
            assert np.isfinite(matrix).all()
        assert estimate.step_seconds >= 0


def test_another_table_is_refused():
    with pytest.raises(InputError, match="rows of MATCH"):
        PoseEstimator().update(np.zeros(5), 0.0)


def test_linking_agrees_with_a_dictionary():
    random = np.random.default_rng(0)
    for count in (0, 1, 17, 3000):
        old = np.unique(random.integers(0, 2**32, count, np.uint32) >> random.integers(0, 20))
        old = old.astype(np.uint32)
        new = np.concatenate([old[::2], random.integers(0, 2**32, 50, np.uint32)])
        columns = {track_id: column for column, track_id in enumerate(old.tolist())}
        assert link(old, new).tolist() == [columns.get(each, -1) for each in new.tolist()]
