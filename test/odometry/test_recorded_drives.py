"""Default settings on real cameras."""

import dataclasses

import numpy as np
import pytest

from benchmarks.drives import Footage
from feature_matching_ros.recordings.pose_files import read_poses


@pytest.fixture(scope="module")
def street(shared_data):
    return Footage.recorded(shared_data / "drives/street")


def test_street(street):
    run = street.follow()
    assert not run.untracked
    assert run.drift().translation_percent <= 0.72
    assert run.drift().rotation_deg_per_100m <= 0.22
    sigmas = np.sqrt([each.step_covariance.diagonal() for each in run.estimates])
    assert sigmas[:, :3].min() > 1e-4 and sigmas[:, 3:].min() > 1e-5
    assert run.end_error @ np.linalg.solve(run.estimates[-1].covariance, run.end_error) < 22.5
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
    assert run.drift().translation_percent <= 2.5
    assert run.drift().rotation_deg_per_100m <= 0.3


def test_a_pixel_of_disparity_offset_is_learnt(street):
    knocked = dataclasses.replace(street.camera, disparity_at_infinity_px=1.0)
    run = dataclasses.replace(street, camera=knocked).follow()
    assert run.drift().translation_percent < 1  # it would be about 3.5


def test_turn(shared_data):
    run = Footage.recorded(shared_data / "drives/turn").follow()
    assert not run.untracked
    assert run.drift([25]).rotation_deg_per_100m <= 2.5
    assert run.end_error @ np.linalg.solve(run.estimates[-1].covariance, run.end_error) < 40


def test_a_room_with_a_depth_camera(shared_data):
    truth = read_poses(shared_data / "bags/rgbd_room.poses.txt").poses
    run = Footage.recorded(shared_data / "bags/rgbd_room", truth).follow("rgbd")
    assert not run.untracked
    assert run.drift([0.5, 1]).translation_percent <= 7
