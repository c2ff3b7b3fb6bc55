"""The estimator on exact tracks, and on rows that make no sense."""

import numpy as np
import pytest
from synthetic_tracks import Scenario, flying

from benchmarks.drives import CHI_SQUARE_5_SIGMA
from feature_matching_ros.geometry import Camera
from feature_matching_ros.geometry.poses import BODY_FROM_OPTICAL, exp, inverse, log, transform
from feature_matching_ros.odometry import EstimatorSettings, VisualOdometry
from feature_matching_ros.odometry.estimator import PoseEstimator
from feature_matching_ros.odometry.visual.frame import find_tracks
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.tracking.tracker import MATCH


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
        np.testing.assert_allclose(estimate.pose, truth, atol=1e-2)
        assert estimate.inliers[wrong[order]].mean() < 0.1
        truth = truth @ exp(random.normal(0, (0.3, 0.3, 0.6, 0.03, 0.05, 0.05)))


@pytest.mark.parametrize("seed", range(20))
def test_rows_of_nonsense_never_give_a_wrong_or_broken_pose(seed):
    random, estimator = np.random.default_rng(seed), PoseEstimator()
    points = scene(random)
    for stamp in (0.0, 0.0, 1.0, -5.0, np.nan, 2.0):
        matches = matches_of(points, np.eye(4))[: random.choice([0, 5, 13, 300])]
        for field in MATCH.names[2:]:
            spoiled = random.random(len(matches)) < random.choice([0, 0, 0.1, 1])
            matches[field][spoiled] = random.choice([np.nan, np.inf, -1e30, 0], spoiled.sum())
        estimate = estimator.update(matches, stamp, random.choice([None, np.nan, 0.0, 1e9]))
        assert np.isfinite(estimate.pose).all()
        for matrix in (estimate.covariance, estimate.step_covariance):
            assert np.linalg.eigvalsh(matrix).min() > 0
        if estimate.status == "tracking":  # the camera has not moved
            assert (np.abs(log(estimate.pose)) <= 5 * np.sqrt(estimate.covariance.diagonal())).all()
        assert estimate.step_seconds >= 0


def test_another_table_is_refused():
    with pytest.raises(InputError, match="rows of MATCH"):
        PoseEstimator().update(np.zeros(5), 0.0)


def test_finding_tracks_agrees_with_a_dictionary():
    random = np.random.default_rng(0)
    for count in (0, 1, 17, 3000):
        old = np.unique(random.integers(0, 2**32, count, np.uint32) >> random.integers(0, 20))
        old = old.astype(np.uint32)
        new = np.concatenate([old[::2], random.integers(0, 2**32, 50, np.uint32)])
        columns = {track_id: column for column, track_id in enumerate(old.tolist())}
        assert find_tracks(old, new).tolist() == [columns.get(each, -1) for each in new.tolist()]


def straight_ahead(frames, step_m, depths_from):
    """Exact matches, which are those of one camera until the frame `depths_from`."""
    points = scene(np.random.default_rng(0))
    for index in range(frames):
        matches = matches_of(points, exp(np.array([0, 0, index * step_m, 0, 0, 0])))
        if index < depths_from:
            matches["inverse_depth"] = matches["inverse_depth_sigma"] = np.nan
        yield matches


@pytest.mark.parametrize("step_m", [0.5, 0.7, 0.9])
def test_a_second_camera_that_starts_late_inherits_no_arbitrary_scale(step_m):
    estimator, drive = PoseEstimator(), straight_ahead(9, step_m, depths_from=5)
    estimates = [estimator.update(matches, 0.1 * index) for index, matches in enumerate(drive)]
    assert estimates[-1].status == "tracking"
    for estimate in estimates:
        if estimate.status == "tracking":
            assert estimate.step[2, 3] == pytest.approx(step_m, rel=0.01)


@pytest.mark.parametrize(
    ("jump_s", "speed_mps"), [(0, np.inf), (0, np.nan), (1000, 5), (-1000, 5), (np.inf, 5)]
)
def test_a_broken_speed_or_a_jump_of_the_clock_leaves_one_cameras_scale(jump_s, speed_mps):
    estimator = PoseEstimator()
    for index, matches in enumerate(straight_ahead(9, 0.5, depths_from=9)):
        stamp = 0.1 * index + (jump_s if index >= 5 else 0)
        estimate = estimator.update(matches, stamp, speed_mps if index == 5 else 5)
    assert estimate.status == "tracking"
    assert estimate.pose[2, 3] == pytest.approx(4, rel=0.01)


def test_stamps_in_nanoseconds_give_one_camera_no_scale():
    estimator = PoseEstimator()
    for index, matches in enumerate(straight_ahead(3, 0.5, depths_from=3)):
        estimate = estimator.update(matches, index * 10**8, 5)
    assert estimate.status == "no_scale"


@pytest.mark.parametrize("first_lost", [0, 3])
def test_a_long_loss_is_bridged_by_the_motion_model_with_a_wide_covariance(first_lost):
    estimator, points = PoseEstimator(), scene(np.random.default_rng(0)) + np.array([0, 0, 30])
    for index in range(30):
        truth = exp(index * np.array([0, 0, 1, 0, 0.01, 0]))
        matches = matches_of(points, truth)
        if first_lost <= index < 25:  # no track lasts, as in spray or in the dark
            matches["track_id"] += 1000 * (index + 1)
        estimate = estimator.update(matches, index / 30)
    assert estimate.status == "tracking"
    error = truth[:3, 3] - estimate.pose[:3, 3]
    assert error @ np.linalg.solve(estimate.covariance[:3, :3], error) < 3**2
    if first_lost:  # the velocity was known, and has not changed
        assert np.linalg.norm(error) < 1
    assert 0.5 < np.sqrt(estimate.covariance[2, 2]) < 20
    assert 0.1 < np.sqrt(estimate.covariance[4, 4]) < 2


def test_the_covariance_covers_the_distance_before_one_camera_had_a_scale():
    estimator = PoseEstimator()
    for index, matches in enumerate(straight_ahead(9, 0.9, depths_from=9)):
        estimate = estimator.update(matches, index / 30, 27 if index >= 6 else None)
    missed_m = 8 * 0.9 - estimate.pose[2, 3]
    assert estimate.status == "tracking" and missed_m > 4
    assert np.sqrt(estimate.covariance[2, 2]) == pytest.approx(missed_m, rel=0.6)


def test_an_image_of_another_size_is_refused():
    odometry, image = VisualOdometry(Camera(100, 100, 80, 60)), np.zeros((120, 160), np.uint8)
    odometry.track(image, stamp=0.0)
    with pytest.raises(InputError, match="100x120, but those before were 160x120"):
        odometry.track(image[:, :100], stamp=0.1)
    assert odometry.track(image, stamp=0.2).status == "lost"


def test_a_mount_may_be_a_list_but_must_be_a_pose():
    estimator = PoseEstimator(EstimatorSettings(planar=True))
    estimator.base_from_camera = BODY_FROM_OPTICAL.tolist()
    for stamp, matches in enumerate(straight_ahead(2, 0.5, depths_from=0)):
        estimate = estimator.update(matches, stamp)
    assert estimate.pose[2, 3] == pytest.approx(0.5, rel=0.01)
    for wrong in (np.eye(3), np.full((4, 4), np.nan)):
        with pytest.raises(InputError, match="4x4"):
            estimator.base_from_camera = wrong


def test_a_bare_matrix_is_no_camera():
    with pytest.raises(InputError, match=r"must be a geometry\.Camera"):
        VisualOdometry(np.eye(3))


def test_a_view_that_stands_still_while_the_wheels_roll_is_not_tracked():
    estimator = PoseEstimator()
    for index, matches in enumerate(straight_ahead(3, 0.0, depths_from=3)):
        estimate = estimator.update(matches, 0.1 * index, 8.0)
    assert estimate.status == "dead_reckoning" and "frozen" in estimate.cause


@pytest.mark.parametrize("dark_s", [0.8, 1.1, 1.6])
def test_the_pose_does_not_jump_once_it_is_tracked_again_after_a_blackout(dark_s):
    run = Scenario(flying, seconds=2.5 + dark_s, dark_s=(1, 1 + dark_s)).run()
    assert run.estimates[-20].status == "tracking"
    assert (run.largest_jump < (0.03, np.radians(0.2))).all()
    assert run.pose_chi_squares.max() < CHI_SQUARE_5_SIGMA
