"""Views in which translation and rotation look alike, so that a few false tracks can decide."""

import numpy as np
import pytest
from synthetic_tracks import MOUNT, Scenario, base_at

from benchmarks.drives import CHI_SQUARE_5_SIGMA, Outcome
from feature_matching_ros.geometry import poses
from feature_matching_ros.odometry.estimator import PoseEstimator
from feature_matching_ros.simulation import SimulatedImu
from feature_matching_ros.tracking.tracker import MATCH

STAMPS = np.arange(0, 3, 0.05)
CLEAN_FRAMES = 25


def sliding(seconds):
    return base_at(
        y=0.4 * np.sin(seconds), z=0.2 * np.sin(1.3 * seconds), yaw=0.1 * np.sin(seconds)
    )


def along_a_wall(seed, spoil, with_imu=False):
    """`spoil` changes each frame's matches, after some clean frames."""
    scenario, estimator = Scenario(sliding, baseline_m=0.1), PoseEstimator()
    random = np.random.default_rng(seed)
    wall = random.uniform((3, -1.5, 0), (3.1, 1.5, 2), (30, 3))
    if with_imu:
        imu = SimulatedImu()
        estimator.imu = imu.calibration(MOUNT)
        estimator.add_imu(*imu.samples(sliding, -0.3, STAMPS[-1] + 0.3))
    estimates = []
    for at, stamp in enumerate(STAMPS):
        matches = scenario.matches(wall, stamp, random)
        matches = spoil(matches, random) if at >= CLEAN_FRAMES else matches
        matches["track_id"] += 2000 * ((matches["track_id"] + at) // 3)  # poor texture ends tracks
        estimates.append(estimator.update(matches, stamp))
    truth = np.array([sliding(stamp) @ MOUNT for stamp in STAMPS])
    return Outcome(estimates, poses.inverse(truth[0]) @ truth, 0.0)


def with_noise_tracks(matches, random):
    """The right camera confirms none of these, and their errors are beyond their sigmas."""
    noise = np.tile(matches, 3)[:60]
    noise["track_id"] = 1000 + np.arange(len(noise))
    for axis in "xy":
        noise[axis] += random.normal(0, 10 * noise["sigma"])
    noise["inverse_depth"], noise["inverse_depth_sigma"] = np.nan, np.inf
    return np.concatenate([matches, noise], dtype=MATCH)


def with_false_depths(*inverse_depths):
    def spoil(matches, _):
        matches["inverse_depth"][: len(inverse_depths)] = inverse_depths
        return matches

    return spoil


@pytest.mark.parametrize("seed", range(4))
def test_noise_that_only_one_camera_sees_does_not_decide_the_translation(seed):
    run = along_a_wall(seed, with_noise_tracks)
    assert not run.untracked and run.pose_chi_squares.max() < CHI_SQUARE_5_SIGMA


@pytest.mark.parametrize("seed", range(4))
def test_a_few_false_depths_do_not_overrule_the_imu(seed):
    run = along_a_wall(seed, with_false_depths(0.0, 0.0), with_imu=True)
    assert not run.warnings and run.pose_chi_squares.max() < CHI_SQUARE_5_SIGMA
    assert np.linalg.norm(run.end_error[:3]) < 0.1


@pytest.mark.parametrize("seed", range(4))
def test_a_few_tracks_that_seem_very_near_do_not_decide_the_translation(seed):
    run = along_a_wall(seed, with_false_depths(2.0, 2.0, 2.0))
    assert not run.untracked and run.pose_chi_squares.max() < CHI_SQUARE_5_SIGMA
