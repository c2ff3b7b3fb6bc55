"""Default settings on real cameras."""

import dataclasses

import numpy as np
import pytest

from benchmarks.drives import CHI_SQUARE_95, Footage
from feature_matching_ros.recordings.pose_files import read_poses


def end_chi_squared(run):
    """With the GPS/INS's own error: 0.3 m, half a percent of the distance, and 0.3°."""
    sigmas = np.repeat([0.3 + 0.005 * np.linalg.norm(run.truth[-1, :3, 3]), np.radians(0.3)], 3)
    covariance = run.estimates[-1].covariance + np.diag(sigmas**2)
    return run.end_error @ np.linalg.solve(covariance, run.end_error)


@pytest.fixture(scope="module")
def street(shared_data):
    return Footage.recorded(shared_data / "drives/street")


def test_street(street):
    run = street.follow()
    assert not run.untracked
    assert run.drift().translation_percent <= 0.76
    assert run.drift().rotation_deg_per_100m <= 0.15
    assert not run.warnings and end_chi_squared(run) < CHI_SQUARE_95
    np.testing.assert_array_equal(street.follow().poses, run.poses)


@pytest.mark.parametrize(
    "frames", [range(376, -1, -1), range(0, 377, 2), range(1, 377, 4), range(93, 377)], ids=str
)
def test_street_cut_in_other_ways(street, frames):
    run = street.cut(frames).follow()
    assert not run.untracked
    assert run.drift().translation_percent < 1


def test_street_with_one_camera(street):
    run = street.follow("mono")
    assert not run.untracked
    assert run.drift().translation_percent <= 1.05
    assert run.drift().rotation_deg_per_100m <= 0.15


def test_a_pixel_of_disparity_offset_is_learnt(street):
    knocked = dataclasses.replace(street.camera, disparity_at_infinity_px=1.0)
    run = dataclasses.replace(street, camera=knocked).follow()
    assert run.drift().translation_percent < 1  # it would be about 3.5


def test_turn(shared_data):
    run = Footage.recorded(shared_data / "drives/turn").follow()
    assert not run.untracked
    assert run.drift([25]).rotation_deg_per_100m <= 2.3
    assert end_chi_squared(run) < CHI_SQUARE_95


def test_suburb_with_its_imu(shared_data):
    folder = shared_data / "drives/suburb"
    suburb = Footage.recorded(folder, read_poses(folder / "poses.txt").poses)
    run = suburb.follow()
    assert not run.untracked and not run.warnings
    assert run.ate_m <= suburb.follow(use_imu=False).ate_m
    dark = suburb.blanked(10, 2).follow()
    assert len(dark.with_pose) == len(dark.estimates)
    assert np.linalg.norm(dark.end_error[:3] - run.end_error[:3]) < 2


def test_a_room_with_a_depth_camera(shared_data):
    truth = read_poses(shared_data / "bags/rgbd_room.poses.txt").poses
    run = Footage.recorded(shared_data / "bags/rgbd_room", truth).follow("rgbd")
    assert not run.untracked
    assert run.drift([0.5, 1]).translation_percent <= 7.2
