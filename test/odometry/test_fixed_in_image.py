"""Specks on the glass and frozen images, as tracks, while the camera goes on moving."""

import numpy as np
import pytest
from synthetic_tracks import MOUNT, SIGMA, Scenario, base_at

from benchmarks.drives import CHI_SQUARE_5_SIGMA, Outcome
from feature_matching_ros.geometry import poses
from feature_matching_ros.odometry.estimator import PoseEstimator

STAMPS = np.arange(0, 1.5, 0.05)
CLEAN_FRAMES = 10


def panning(seconds):
    return base_at(yaw=0.6 * seconds)


def driving(seconds):
    return base_at(x=1.8 * seconds)


def follow(motion, spoil, seed):
    """`spoil` gives each frame's matches, from the true ones and those of the last clean frame."""
    scenario, estimator = Scenario(motion, baseline_m=0.1), PoseEstimator()
    random, estimates = np.random.default_rng(seed), []
    room = random.uniform((-5, -9, -2), (9, 9, 4), (2500, 3))
    for at, stamp in enumerate(STAMPS):
        matches = scenario.matches(room, stamp, random)
        if at < CLEAN_FRAMES:
            clean = matches
        else:
            matches = spoil(matches, clean, random)
        estimates.append(estimator.update(matches, stamp))
    truth = np.array([motion(stamp) @ MOUNT for stamp in STAMPS])
    return Outcome(estimates, poses.inverse(truth[0]) @ truth, 0.0)


def specks(clean, random):
    """They take the depth of what is behind them, as in a depth camera."""
    fixed = clean.copy()
    fixed["track_id"] += 10_000
    for axis in "xy":
        fixed[axis] += random.normal(0, SIGMA / 2, len(fixed))
    return fixed


@pytest.mark.parametrize("seed", range(3))
def test_specks_that_the_world_drags_a_little_do_not_slow_a_rotation(seed):
    def spoil(matches, clean, random):
        fixed = specks(clean, random)
        fixed["x"][::2] += random.uniform(0, 10 * SIGMA, len(fixed[::2]))
        matches["track_id"] += 20_000 * random.integers(0, 2, len(matches), np.uint32)
        return np.concatenate([matches[:120], fixed])

    run = follow(panning, spoil, seed)
    assert len(run.untracked) < 5 and run.pose_chi_squares.max() < CHI_SQUARE_5_SIGMA


@pytest.mark.parametrize("seed", range(3))
def test_specks_that_hide_the_world_at_once_are_no_sudden_stop(seed):
    run = follow(driving, lambda _, clean, random: specks(clean, random), seed)
    assert run.untracked == list(range(CLEAN_FRAMES, len(STAMPS)))


def test_a_camera_that_freezes_just_as_a_rotation_reverses_is_not_at_rest():
    def swaying(seconds):
        turning_s = STAMPS[CLEAN_FRAMES - 1]
        return base_at(yaw=0.01 * np.sin(2 * np.pi * 2.5 * (seconds - turning_s) + 1.85))

    run = follow(swaying, lambda _, clean, __: clean.copy(), seed=0)
    assert run.untracked == list(range(CLEAN_FRAMES + 1, len(STAMPS)))
