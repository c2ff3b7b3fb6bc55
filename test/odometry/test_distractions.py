"""The pose follows the world, or says that it cannot."""

import dataclasses

import distractions
import numpy as np
import pytest

from benchmarks.drives import Footage
from feature_matching_ros.simulation import LORRY, Drive, Traffic


def with_paint(footage, paint_at):
    shots = []
    for at, shot in enumerate(footage.shots):
        if paint := paint_at(at):
            left, right = distractions.painted(shot, paint, footage.camera)
            shot = shot._replace(left=left, right=right)
        shots.append(shot)
    return dataclasses.replace(footage, shots=shots)


@pytest.fixture(scope="module")
def town():
    return Footage.simulated(Drive(45, start_m=25))


@pytest.mark.parametrize("sensor", ["stereo", "mono with wheels"])
@pytest.mark.parametrize("paint", [distractions.hood, distractions.dirt])
def test_what_travels_with_the_camera_is_ignored(town, paint, sensor):
    run = with_paint(town, lambda _: paint).follow(sensor)
    assert not run.untracked and run.end_error_share < 0.005


def test_a_projectors_dots_are_ignored():
    slow = Footage.simulated(Drive(60, speed_mps=3, rate_hz=20, baseline_m=0.12, start_m=33))
    run = with_paint(slow, lambda _: distractions.projected_dots).follow()
    assert not run.untracked and run.end_error_share < 0.02


@pytest.mark.parametrize("sensor", ["stereo", "mono with wheels"])
def test_the_hood_alone_is_not_standing_still(town, sensor):
    def paint_at(at):
        return distractions.hood_in_the_dark if 10 <= at < 20 else distractions.hood

    run = with_paint(town, paint_at).follow(sensor)
    assert run.untracked == list(range(10, 21))
    assert "travels with the camera" in run.estimates[15].cause


def test_a_short_glare_is_bridged(town):
    run = with_paint(town, lambda at: at in (10, 11) and distractions.glare).follow()
    assert run.untracked == [10, 11] and run.end_error_share < 0.005
    assert run.estimates[12].step_seconds == pytest.approx(0.3)


def test_a_long_glare_holds_the_pose_and_is_owned_up_to(town):
    run = with_paint(town, lambda at: 3 <= at < 16 and distractions.glare).follow()
    assert run.untracked == list(range(3, 17))
    for lost in run.estimates[3:17]:
        np.testing.assert_array_equal(lost.pose, run.poses[2])
        assert (lost.covariance.diagonal() == 1e6).all() and lost.status == "lost"
    assert run.scale == pytest.approx(1, abs=0.005)
    assert run.end_error @ np.linalg.solve(run.estimates[-1].covariance, run.end_error) < 22.5


@pytest.mark.parametrize("stops", [(), ((0, 1),)], ids=["at speed", "from rest"])
def test_a_lorry_that_keeps_pace(stops):
    run = Footage.simulated(Drive(45, start_m=20, stops=stops, traffic=(LORRY,))).follow()
    assert not run.untracked and run.end_error_share < 0.005


@pytest.mark.parametrize(
    "lorry",
    [Traffic(7, speed_mps=1.0, is_lorry=True), Traffic(-2, 1.3, speed_mps=2.0, is_lorry=True)],
    ids=["pulls away", "passes"],
)
def test_parked_while_a_lorry_moves(lorry):
    footage = Footage.simulated(Drive(40, speed_mps=0, traffic=(lorry,)))
    for sensor in ("stereo", "mono with wheels"):
        run = footage.follow(sensor)
        assert not run.untracked and np.abs(run.poses[:, :3, 3]).max() < 0.005


def test_a_lorry_that_is_all_there_is_to_match_after_a_glare_is_not_followed():
    footage = Footage.simulated(Drive(35, traffic=(LORRY,)))
    run = with_paint(footage, lambda at: 20 <= at < 28 and distractions.glare).follow()
    assert run.untracked == list(range(20, 29))
    assert run.scale == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize(
    ("sensor", "speed_mps", "ahead_m"),
    [("stereo", 8, 6), ("stereo", 1.5, 6), ("mono with wheels", 5, 6.5)],
)
def test_a_lorry_that_leaves_only_strips_of_the_world_is_not_followed(sensor, speed_mps, ahead_m):
    lorry = Traffic(ahead_m, is_lorry=True)
    run = Footage.simulated(Drive(30, speed_mps=speed_mps, traffic=(lorry,))).follow(sensor)
    assert len(run.untracked) < 10
    for each in run.estimates:
        assert each.step[2, 3] == pytest.approx(speed_mps * each.step_seconds, rel=0.1)
