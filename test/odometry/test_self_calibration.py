"""A pair that is knocked or badly synchronised."""

import dataclasses

import cv2
import numpy as np
import pytest
from synthetic_tracks import Scenario, base_at, circling, flying

from benchmarks.drives import CHI_SQUARE_5_SIGMA, Footage
from feature_matching_ros.simulation import Drive


@pytest.mark.parametrize("from_s", [0, 2])
@pytest.mark.parametrize("degrees", [-0.4, 0.6])
def test_a_knock_is_learnt_and_named(degrees, from_s):
    def knock(seconds):  # about the optical frame's y, which is vertical
        return base_at(pitch=np.radians(degrees) * (seconds >= from_s))

    run = Scenario(circling(4), rate_hz=10, right_from_true=knock).run()
    assert not run.untracked and run.end_error_share < 0.02
    assert run.calibration_states["stereo_yaw_deg"] == pytest.approx(-degrees, abs=0.03)
    assert "stereo yaw" in run.estimates[-1].warnings[0]


@pytest.mark.parametrize("lag_s", [-0.008, 0.002, 0.02])
def test_a_lag_between_the_cameras_is_learnt(lag_s):
    run = Scenario(circling(3, radius_m=6), baseline_m=0.1, right_lag_s=lag_s).run()
    assert len(run.untracked) <= 1 and run.end_error_share < 0.02
    assert run.calibration_states["stereo_lag_ms"] == pytest.approx(1000 * lag_s, abs=1.5)
    assert run.pose_chi_squares[20:].max() < CHI_SQUARE_5_SIGMA


@pytest.mark.parametrize("percent", [-8, 5])
def test_a_focal_length_that_is_far_off_is_learnt_and_named(percent):
    run = Scenario(flying, focal_factor=1 + percent / 100).run()
    assert run.calibration_states["focal_length_percent"] == pytest.approx(percent, rel=0.15)
    assert "focal length" in run.estimates[-1].warnings[0]
    assert len(run.untracked) <= 1 and run.pose_chi_squares[-1] < CHI_SQUARE_5_SIGMA


@pytest.fixture(scope="module")
def town():
    return Footage.simulated(Drive(30, start_m=20))


@pytest.mark.parametrize(
    ("across_px", "down_px", "roll_deg", "first"),
    [(0, 3, 0, 0), (0, -4, 0, 12), (0, 0, 0.4, 0), (1, 0, 0, 0)],
    ids=["rows", "rows in mid-drive", "roll", "principal point"],
)
def test_a_displaced_right_image_is_corrected(town, across_px, down_px, roll_deg, first):
    warp = cv2.getRotationMatrix2D((town.camera.cx, town.camera.cy), roll_deg, 1)
    warp[:, 2] += across_px, down_px
    shots = town.shots[:first] + [
        shot._replace(right=cv2.warpAffine(shot.right, warp, shot.right.shape[::-1]))
        for shot in town.shots[first:]
    ]
    run = dataclasses.replace(town, shots=shots).follow()
    assert not run.untracked and run.scale == pytest.approx(1, abs=0.01)
