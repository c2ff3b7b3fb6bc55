"""Motion, scale and covariance against exact truth."""

import dataclasses
import functools

import numpy as np
import pytest
from synthetic_tracks import base_at

from benchmarks.drives import CHI_SQUARE_5_SIGMA, CHI_SQUARE_95, SENSORS, Footage, varied_drives
from feature_matching_ros.geometry.poses import inverse
from feature_matching_ros.odometry import VisualOdometry
from feature_matching_ros.simulation import Drive, Light, SimulatedImu, Street
from feature_matching_ros.support.errors import InputError


@functools.cache
def footage(frames, **options):
    return Footage.simulated(Drive(frames, **options))


@pytest.fixture(scope="module")
def varied():
    return [Footage.simulated(drive) for drive in varied_drives(frames=60, seed=3).values()]


def test_a_lap_drifts_little_and_ends_inside_its_own_ellipsoid():
    run = Footage.simulated(Drive()).follow()
    assert not run.untracked
    assert run.drift().translation_percent <= 0.3
    covariance = run.estimates[-1].covariance
    assert run.end_error @ np.linalg.solve(covariance, run.end_error) < 22.5
    assert np.sqrt(covariance.diagonal()[:3]).max() < 1


@pytest.mark.parametrize("sensor", SENSORS)
def test_scale_and_covariance_fit_the_real_error(varied, sensor):
    runs = [each.follow(sensor) for each in varied]
    for run in runs:
        assert len(run.untracked) <= (5 if sensor == "mono" else 0)
        # One camera's first metres have little parallax, and give the ground's height poorly.
        mono_tolerance = 0.03 + 0.2 / np.linalg.norm(run.truth[-1, :3, 3])
        assert run.scale == pytest.approx(1, abs=mono_tolerance if sensor == "mono" else 0.01)
        for estimate in run.estimates:
            for covariance in (estimate.covariance, estimate.step_covariance):
                assert np.linalg.eigvalsh(covariance).min() > 0
    for chi_squares in ([run.chi_squares for run in runs], [run.pose_chi_squares for run in runs]):
        assert np.mean(np.concatenate(chi_squares) < CHI_SQUARE_95) >= 0.9
    # The simulated lens is exact, so some of the covariance is not needed here.
    assert np.median(np.concatenate([run.chi_squares for run in runs])) > 0.1


def test_motorway_speed():
    run = footage(30, street=Street(straight_m=400), speed_mps=38).follow()
    assert not run.untracked and run.end_error_share < 0.005


def test_a_sharp_turn():
    run = footage(25, speed_mps=22, start_m=25).follow()
    assert not run.untracked and run.end_error_share < 0.005


def test_a_blurred_turn_is_tracked_with_the_gyro():
    drive, imu = Drive(20, speed_mps=22, start_m=30, exposure_s=0.015), SimulatedImu()
    blurred = Footage.simulated(drive)
    first = blurred.shots[0]._replace(imu=(imu.samples(drive.world_from_base, -0.1, 2.1),))
    calibration = imu.calibration(drive.base_from_camera)
    run = dataclasses.replace(blurred, shots=[first, *blurred.shots[1:]], imu=calibration).follow()
    assert not run.untracked and run.end_error_share < 0.02
    assert run.pose_chi_squares.max() < CHI_SQUARE_5_SIGMA


def test_the_covariance_covers_the_blur_of_a_sudden_spin():
    class Spinning(Drive):
        def world_from_base(self, seconds):
            yaw = np.radians(180) * np.clip(seconds - 0.4, 0, 0.5)
            return super().world_from_base(min(seconds, 0.4)) @ base_at(yaw=yaw)

    run = Footage.simulated(Spinning(13, speed_mps=2.5, exposure_s=0.015)).follow()
    assert len(run.untracked) <= 5 and run.pose_chi_squares.max() < CHI_SQUARE_5_SIGMA


def test_dropped_frames():
    run = footage(60, start_m=20).cut(i for i in range(60) if i % 10 < 6).follow()
    assert not run.untracked and run.end_error_share < 0.005


@pytest.mark.parametrize("sensor", ["stereo", "mono with wheels"])
def test_a_leap_past_like_houses_is_measured_or_lost_but_never_wrong(sensor):
    motorway = footage(60, street=Street(straight_m=600), speed_mps=35, light=Light(noise=2))
    run = motorway.cut(i for i in range(60) if i % 10 < 7).follow(sensor)
    assert len(run.untracked) <= 7
    assert run.scale == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("sensor", SENSORS)
def test_standing_still_and_starting_again(sensor):
    run = footage(110, speed_mps=5, stops=((0, 1), (5.5, 8))).follow(sensor)
    assert len(run.untracked) <= 3 and run.end_error_share < 0.01
    np.testing.assert_allclose(run.poses[8], np.eye(4), atol=1e-3)
    assert np.ptp(run.poses[56:80, :3, 3], axis=0).max() < 0.005


def test_one_camera_with_no_source_of_scale_gives_only_the_rotation():
    run = footage(60, start_m=20).follow("mono", camera_height=0)
    for estimate in run.estimates:
        assert estimate.status == "no_scale" and "camera_height" in estimate.cause
        assert not estimate.pose[:3, 3].any()
        assert (estimate.covariance.diagonal()[:3] >= 1e6).all()
        assert (estimate.step_covariance.diagonal()[:3] >= 1e6).all()
    assert np.abs(run.end_error[3:]).max() < 0.005


@pytest.mark.parametrize("sensor", ["mono", "mono with wheels"])
def test_one_camera_that_is_tilted_and_faces_back(sensor):
    run = footage(40, start_m=30, mount=(-1.0, 0.4, 1.2, 0.02, 0.2, 3.0)).follow(sensor)
    assert run.scale == pytest.approx(1, abs=0.02)


def test_a_failed_right_camera_is_named_while_the_left_one_carries_the_scale():
    town = footage(60, start_m=20)
    blind = [shot._replace(right=shot.right * (at < 10)) for at, shot in enumerate(town.shots[:35])]
    run = dataclasses.replace(town, shots=blind).follow()
    assert "have a depth" in run.estimates[-1].warnings[0]
    assert not run.untracked and run.scale == pytest.approx(1, abs=0.02)
    assert run.pose_chi_squares.max() < CHI_SQUARE_5_SIGMA


def test_catching_up_once_the_scale_is_known_is_no_burst_of_speed():
    run = footage(40, speed_mps=0.5, rate_hz=30, light=Light(noise=4)).follow("mono")
    assert run.untracked and run.estimates[-1].status == "tracking"
    for each in run.estimates[1:]:
        excess_m = np.linalg.norm(each.step[:3, 3]) - 0.5 * each.step_seconds
        assert excess_m < 4 * np.sqrt(each.step_covariance[:3, :3].trace())


def test_one_image_given_twice_is_named_and_never_tracked():
    town = footage(60, start_m=20)
    run = dataclasses.replace(town, shots=[s._replace(right=s.left) for s in town.shots]).follow()
    assert run.untracked == list(range(1, 60))
    assert "one image" in run.estimates[-1].cause


def causes_and_estimates(town, lefts, rights):
    odometry, outcomes = VisualOdometry(town.camera), []
    for shot, left, right in zip(town.shots, lefts, rights, strict=False):
        pair = town.shots[left].left, town.shots[right].right
        try:
            outcomes.append(odometry.track(*pair, stamp=shot.stamp))
        except InputError as error:
            outcomes.append(str(error))
    return outcomes


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    ("shown", "cause"),
    [([9] * 20, "is frozen"), (range(9, 29), "is a frame older")],
    ids=["frozen", "late"],
)
def test_a_side_that_shows_another_moment_is_named_until_it_catches_up(side, shown, cause):
    town, sound = footage(60, start_m=20), range(40)
    faulty = [*sound[:10], *shown, *sound[30:]]
    outcomes = causes_and_estimates(town, *((faulty, sound) if side == "left" else (sound, faulty)))
    assert all(f"the {side} image {cause}" in outcome for outcome in outcomes[12:30])
    assert all(outcome.status == "tracking" for outcome in outcomes[32:])
    step = inverse(town.shots[38].truth) @ town.shots[39].truth
    np.testing.assert_allclose(outcomes[-1].step, step, atol=0.01)


@pytest.mark.parametrize("yaw", [-np.pi / 2, np.pi / 2])
def test_moving_one_baseline_sideways_a_frame_is_no_lag(yaw):
    run = footage(20, speed_mps=5.4, mount=(0, 0, 1.6, 0, 0, yaw)).follow()
    assert not run.untracked and run.end_error_share < 0.01
