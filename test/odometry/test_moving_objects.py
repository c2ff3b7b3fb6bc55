"""The pose follows the world, or says that it cannot."""

import dataclasses

import distractions
import numpy as np
import pytest
from synthetic_tracks import Scenario, base_at

from benchmarks import faults
from benchmarks.drives import CHI_SQUARE_5_SIGMA, Footage
from feature_matching_ros.odometry.estimator import PoseEstimator
from feature_matching_ros.odometry.visual.coherence import inlier_shares
from feature_matching_ros.simulation import LORRY, Drive, Light, Street, Traffic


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
    assert not run.untracked and run.end_error_share < 0.03


@pytest.mark.parametrize("sensor", ["stereo", "mono with wheels"])
def test_the_hood_alone_is_not_standing_still(town, sensor):
    def paint_at(at):
        return distractions.hood_in_the_dark if 10 <= at < 20 else distractions.hood

    painted, random = with_paint(town, paint_at), np.random.default_rng(0)
    noisy = [  # or the dark frames would repeat exactly
        shot._replace(left=shot.left ^ random.integers(0, 2, shot.left.shape, np.uint8))
        for shot in painted.shots
    ]
    run = dataclasses.replace(painted, shots=noisy).follow(sensor)
    assert set(range(11, 20)) <= set(run.untracked) <= set(range(10, 21))
    assert run.pose_chi_squares.max() < CHI_SQUARE_5_SIGMA
    assert "travels with the camera" in run.estimates[15].cause


def test_a_short_glare_is_bridged(town):
    run = with_paint(town, lambda at: at in (10, 11) and distractions.glare).follow()
    assert run.untracked == [10, 11] and run.end_error_share < 0.005
    assert run.estimates[12].step_seconds == pytest.approx(0.3)


def test_a_long_glare_holds_the_pose_and_inflates_the_covariance(town):
    run = with_paint(town, lambda at: 3 <= at < 16 and distractions.glare).follow()
    assert run.untracked == list(range(3, 17))
    for lost in run.estimates[3:17]:
        np.testing.assert_array_equal(lost.pose, run.poses[2])
        assert (lost.covariance.diagonal() == 1e6).all() and lost.status == "lost"
    assert run.scale == pytest.approx(1, abs=0.005)
    assert run.end_error @ np.linalg.solve(run.estimates[-1].covariance, run.end_error) < 22.5


@pytest.mark.parametrize("stops", [(), ((0, 1),)], ids=["at speed", "from rest"])
def test_a_truck_that_keeps_pace(stops):
    run = Footage.simulated(Drive(45, start_m=20, stops=stops, traffic=(LORRY,))).follow()
    assert not run.untracked and run.end_error_share < 0.01


@pytest.mark.parametrize(
    "truck",
    [Traffic(7, speed_mps=1.0, is_lorry=True), Traffic(-2, 1.3, speed_mps=2.0, is_lorry=True)],
    ids=["pulls away", "passes"],
)
def test_parked_while_a_truck_moves(truck):
    footage = Footage.simulated(Drive(40, speed_mps=0, traffic=(truck,)))
    for sensor in ("stereo", "mono with wheels"):
        run = footage.follow(sensor)
        assert not run.untracked and np.abs(run.poses[:, :3, 3]).max() < 0.01


def test_a_truck_that_is_all_there_is_to_match_after_a_glare_is_not_followed():
    footage = Footage.simulated(Drive(35, traffic=(LORRY,)))
    run = with_paint(footage, lambda at: 20 <= at < 28 and distractions.glare).follow()
    assert run.untracked == list(range(20, 29))
    assert run.scale == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("sensor", "speed_mps", "ahead_m"),
    [("stereo", 8, 6), ("stereo", 1.5, 6), ("mono with wheels", 5, 6.5)],
)
def test_a_truck_that_leaves_only_strips_of_the_world_is_not_followed(sensor, speed_mps, ahead_m):
    truck = Traffic(ahead_m, is_lorry=True)
    run = Footage.simulated(Drive(30, speed_mps=speed_mps, traffic=(truck,))).follow(sensor)
    assert len(run.untracked) < 10 and run.pose_chi_squares[-1] < CHI_SQUARE_5_SIGMA
    assert run.scale == pytest.approx(1, abs=0.12)  # one strip of wall gives little


@pytest.mark.parametrize(
    ("speed_mps", "ahead_m", "start_m", "seed"), [(8, 6, 10, 2), (8, 6, 20, 0), (13, 7, 40, 1)]
)
def test_tracks_on_a_truck_that_fit_the_world_by_chance_do_not_pull_the_pose(
    speed_mps, ahead_m, start_m, seed
):
    traffic = (Traffic(ahead_m, is_lorry=True),)
    drive = Drive(15, Street(seed=seed), speed_mps=speed_mps, start_m=start_m, traffic=traffic)
    run = Footage.simulated(drive).follow()
    assert len(run.untracked) < 5 and run.pose_chi_squares.max() < CHI_SQUARE_5_SIGMA


@pytest.mark.parametrize("seed", range(5))
def test_inlier_shares_are_those_of_the_counted_neighbours(seed):
    random = np.random.default_rng(seed)
    points = random.uniform(-1, 1, (800, 5)) * random.uniform(0.3, 3, 5)
    x, is_counted = points[:, 0] / points[:, 0].max(), random.random(800) < 0.8
    shares = inlier_shares(points, (x > 0) == is_counted, is_counted)
    assert (shares[x > 0.7] == 1).all() and (shares[x < -0.7] == 0).all()
    assert 0.3 < shares[abs(x) < 0.05].mean() < 0.7
    assert (inlier_shares(0 * points, is_counted, is_counted) == 1).all()


@pytest.mark.parametrize("seed", [0, 8])
@pytest.mark.parametrize(
    ("speed_mps", "height_m", "tolerance_m"),
    [(3, 1.9, 0.1), (3, 4, 1), (-6, 4, 0.5)],  # it drifts for as long as the world is hidden
)
def test_parked_while_a_crossing_truck_hides_most_or_all_of_the_world(
    speed_mps, height_m, tolerance_m, seed
):
    random, estimator = np.random.default_rng(seed), PoseEstimator()
    parked = Scenario(lambda _: base_at(), baseline_m=0.5)
    world = random.uniform((15, -12, 0), (29, 12, 7), (300, 3))
    side = random.uniform((4, -4, 0), (4.1, 4, height_m), (400, 3))
    for stamp in np.arange(0, 18 / abs(speed_mps), 0.1):
        middle_y = speed_mps * stamp - 9 * np.sign(speed_mps)
        truck = parked.matches(side + np.array([0, middle_y, 0]), stamp, random)
        truck["track_id"] += 1000
        seen = parked.matches(world, stamp, random)
        is_hidden = (abs(0.1 - 3.7 * seen["x"] - middle_y) < 4) & (1 - 3.7 * seen["y"] < height_m)
        estimate = estimator.update(np.concatenate([seen[~is_hidden], truck]), stamp)
        position, covariance = estimate.pose[:3, 3], estimate.covariance[:3, :3]
        assert np.linalg.norm(position) < tolerance_m
        assert position @ np.linalg.solve(covariance, position) < 3**2
    assert estimate.status == "tracking"


def test_one_camera_behind_a_truck_that_hides_the_road_claims_no_scale():
    run = Footage.simulated(
        Drive(50, Street(straight_m=300), traffic=(Traffic(6, is_lorry=True),))
    ).follow("mono")
    assert run.with_pose == [0]


@pytest.mark.parametrize("sensor", ["stereo", "mono"])
def test_a_frozen_camera_is_no_standstill(town, sensor):
    frozen = [
        town.shots[19]._replace(stamp=shot.stamp, truth=shot.truth) for shot in town.shots[20:30]
    ]
    run = dataclasses.replace(town, shots=town.shots[:20] + frozen).follow(sensor)
    assert run.untracked == list(range(20, 30))


def test_in_slow_motion_one_repeated_frame_passes_but_a_freeze_does_not():
    slow = Footage.simulated(Drive(24, speed_mps=0.6, rate_hz=30, baseline_m=0.12))
    shown = [*range(6), 5, *range(7, 12), *[11] * 8, *range(20, 24)]
    shots = [
        slow.shots[at]._replace(stamp=shot.stamp, truth=shot.truth)
        for at, shot in zip(shown, slow.shots, strict=True)
    ]
    run = dataclasses.replace(slow, shots=shots).follow()
    assert run.untracked == list(range(13, 20)) and "frozen" in run.estimates[15].cause
    assert run.end_error_share < 0.05 and run.pose_chi_squares.max() < CHI_SQUARE_5_SIGMA


def frozen_after(footage, last_live):
    live = footage.shots[last_live]
    shots = [
        shot._replace(left=live.left, right=live.right) if at > last_live else shot
        for at, shot in enumerate(footage.shots)
    ]
    return dataclasses.replace(footage, shots=shots)


@pytest.mark.parametrize(
    "drive",
    [
        Drive(30, speed_mps=0.2, rate_hz=30, baseline_m=0.12),
        Drive(30, stops=((0, 1),)),
        Drive(25, size=(320, 120), rate_hz=2, speed_mps=1.2),
    ],
    ids=["creeping", "parked, and then driving off", "for 10 s"],
)
def test_a_camera_that_freezes_is_lost_however_slow_it_was_and_however_long_that_lasts(drive):
    run = frozen_after(Footage.simulated(drive), 6).follow()
    assert set(run.untracked) >= set(range(8, len(drive)))
    assert run.pose_chi_squares.max() < CHI_SQUARE_5_SIGMA


def test_a_codec_that_repeats_a_still_scene_is_at_rest_once_a_new_image_confirms_that():
    parked = Footage.simulated(Drive(40, speed_mps=0))
    shown = [0, 1, 2, *(at // 10 * 10 + 2 for at in range(1, 38))]
    shots = [parked.shots[at]._replace(stamp=0.1 * n) for n, at in enumerate(shown)]
    run = dataclasses.replace(parked, shots=shots).follow()
    assert run.untracked == list(range(4, 12)) and np.abs(run.poses[:, :3, 3]).max() < 0.005


def test_a_camera_without_noise_that_brakes_to_a_stop_is_not_frozen():
    footage = Footage.simulated(Drive(40, stops=((2.5, 9),), light=Light(noise=0)))
    assert np.array_equal(footage.shots[-1].left, footage.shots[-10].left)
    assert not footage.follow().untracked


def test_a_freeze_just_as_the_camera_has_fixed_on_the_far_scene_is_no_standstill():
    random, estimator = np.random.default_rng(0), PoseEstimator()
    wall = random.uniform((5, -1.5, 0.5), (5.1, 1.5, 1.5), (320, 3))
    points = np.vstack([wall, random.uniform((2, -0.6, 0.8), (2.5, 0.6, 1.2), (80, 3))])
    flows = np.array([0.02, 0.02, 0.02, 0.02, 0.01, 0.003])  # of the wall, in each step
    yaws = np.cumsum([0, *(flows - 0.03 / 5)])
    for index, yaw in enumerate(yaws):
        scenario = Scenario(lambda _, y=0.03 * index, yaw=yaw: base_at(y=y, yaw=yaw))
        matches = scenario.matches(points, 0.05 * index, random)
        assert estimator.update(matches, 0.05 * index).status == "tracking"
    for index in range(len(yaws), len(yaws) + 3):
        estimate = estimator.update(matches, 0.05 * index)
    assert estimate.status == "lost" and "frozen" in estimate.cause


@pytest.mark.parametrize("sensor", ["stereo", "rgbd"])
def test_dirt_that_lands_on_the_glass_before_a_pale_scene_is_no_standstill(sensor):
    footage = Footage.simulated(Drive(30, speed_mps=3, rate_hz=20, baseline_m=0.12, start_m=25))
    pale = [s._replace(left=s.left // 4 + 120, right=s.right // 4 + 120) for s in footage.shots]
    for seed in range(4):
        shots = pale[:8] + faults.dirt(pale[8:], np.random.default_rng(seed))
        run = dataclasses.replace(footage, shots=shots).follow(sensor)
        assert run.pose_chi_squares.max() < CHI_SQUARE_5_SIGMA


def test_a_sensors_fixed_pattern_in_the_dark_is_no_standstill(town):
    random = np.random.default_rng(0)
    pattern = random.normal(12, 3, town.shots[0].left.shape)
    dark = [
        shot._replace(left=random.normal(pattern, 1).clip(0, 255).astype(np.uint8))
        for shot in town.shots[15:]
    ]
    run = dataclasses.replace(town, shots=town.shots[:15] + dark).follow("mono")
    assert run.untracked == list(range(15, 45))


def test_dots_that_fill_the_image_are_named_and_are_no_standstill():
    footage = Footage.simulated(Drive(12, speed_mps=0.5, rate_hz=30, baseline_m=0.05))
    run = with_paint(footage, lambda _: distractions.dense_dots).follow()
    assert any("projector" in text for text in run.warnings)
    assert not run.with_pose[1:] or run.pose_chi_squares.max() < CHI_SQUARE_5_SIGMA
