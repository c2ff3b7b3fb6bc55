"""Fusion of an IMU and wheels, sound and faulty, against exact truth."""

import functools
import tracemalloc

import numpy as np
import pytest
from synthetic_tracks import MOUNT, Scenario, base_at, circling, flying

from benchmarks.drives import CHI_SQUARE_5_SIGMA, CHI_SQUARE_95
from feature_matching_ros.odometry.estimator import PoseEstimator
from feature_matching_ros.odometry.inertial.scale_alignment import ScaleAlignment
from feature_matching_ros.simulation import SimulatedImu, SimulatedWheels
from feature_matching_ros.support.errors import InputError

IMU = SimulatedImu(rate_hz=100, mount=(0.1, -0.2, 0.4, np.pi, 0, np.pi / 2))
FLIGHT = Scenario(flying, seconds=4)


def error_m(run):
    return np.linalg.norm(run.end_error[:3])


def assert_never_confidently_wrong(run):
    assert run.pose_chi_squares.max() < CHI_SQUARE_5_SIGMA


def silent(start, end):
    def fault(stamps, *values):
        kept = (stamps < start) | (stamps > end)
        return stamps[kept], *(each[kept] for each in values)

    return fault


@functools.cache
def without_imu():
    return FLIGHT.run()


def test_gravity_and_the_gyro_bias_are_found():
    run = FLIGHT.run(IMU)
    assert not run.untracked and not run.warnings and error_m(run) < 0.03
    np.testing.assert_allclose(run.estimates[-1].up, (flying(0) @ MOUNT)[2, :3], atol=0.02)
    bias = np.degrees(np.linalg.norm(IMU.gyro_bias))
    assert run.calibration_states["gyro_bias_deg_per_s"] == pytest.approx(bias, abs=0.1)


@pytest.mark.parametrize(("rate_hz", "offset_s"), [(50, -0.1), (200, 0.03), (1000, 0.1)])
def test_the_time_offset_is_estimated(rate_hz, offset_s):
    run = FLIGHT.run(SimulatedImu(rate_hz, time_offset_s=offset_s))
    assert not run.untracked and not run.estimates[-1].warnings and error_m(run) < 0.05
    assert run.calibration_states["imu_time_offset_ms"] == pytest.approx(1000 * offset_s, abs=2)


@pytest.mark.parametrize("baseline_m", [0.2, 0], ids=["stereo", "mono"])
def test_a_blackout_is_dead_reckoned(baseline_m):
    run = Scenario(flying, seconds=7, baseline_m=baseline_m, dark_s=(4, 6)).run(IMU)
    assert {str(each.status) for each in run.estimates[80:120]} == {"dead_reckoning"}
    assert run.estimates[-1].status == "tracking"
    assert np.linalg.norm(run.end_error[:3] - run.error(79)[:3]) < 0.3
    assert_never_confidently_wrong(run)


@pytest.mark.parametrize("silent_s", [(-1, 2), (1, 3)], ids=["starts late", "stops"])
def test_an_imu_is_taken_up_again_with_no_jump(silent_s):
    run = FLIGHT.run(IMU, imu_fault=silent(*silent_s))
    errors = np.array([run.error(at)[:3] for at in range(len(run.estimates))])
    assert not run.untracked and np.abs(np.diff(errors, axis=0)).max() < 0.01
    assert run.estimates[-1].up is not None and not run.estimates[-1].warnings


@pytest.mark.parametrize("silent_s", [(2, 3.5), (1.8, 3)], ids=["together", "the IMU back first"])
def test_a_pause_of_camera_and_imu_keeps_the_heading_and_finds_the_tilt_again(silent_s):
    def pitching_up(seconds):
        return circling(3)(seconds) @ base_at(pitch=-0.4 * np.clip(seconds - 2.3, 0, 0.5))

    run = Scenario(pitching_up, seconds=7, dark_s=(2, 3.5)).run(IMU, imu_fault=silent(*silent_s))
    assert run.untracked == list(range(40, 71)) and not run.warnings
    errors = np.array([run.error(at)[3:] for at in range(71, 140)])
    about_vertical = errors @ MOUNT[2, :3]
    assert np.abs(about_vertical).max() < 0.3 and np.ptp(about_vertical) < 0.05
    assert np.linalg.norm(np.cross(errors[-1], MOUNT[2, :3])) < 0.04  # 0.2 without levelling
    assert_never_confidently_wrong(run)


def test_a_gyro_that_is_far_noisier_than_stated_is_covered_in_a_blackout():
    def wandering(stamps, rates, forces):
        return stamps, rates + 0.02 * np.sin(np.outer(stamps, (9, 13, 7)) + 1), forces

    run = Scenario(circling(2), 4, rate_hz=10, dark_s=(1.5, 3.5)).run(IMU, imu_fault=wandering)
    assert len(run.with_pose) == len(run.estimates)
    assert_never_confidently_wrong(run)


def without_gravity(stamps, rates, forces):
    axes = np.array([(flying(at) @ IMU.base_from_imu)[2, :3] for at in stamps])
    return stamps, rates, forces - 9.81 * axes


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda t, w, a: (t, w[:, [1, 0, 2]] * (1, -1, 1), a[:, [1, 0, 2]] * (1, -1, 1)), "mount"),
        (lambda t, w, a: (t, w * (1, 1, -1), a), "flipped"),
        (lambda t, w, a: (t, w, a * (-1, 1, 1)), "flipped"),
        (lambda t, w, a: (t, np.degrees(w), a), "degrees a second"),
        (lambda t, w, a: (t, w, a / 9.81), "in g"),
        (without_gravity, "gravity been removed"),
    ],
    ids=["turned by 90°", "gyro axis", "accelerometer axis", "degrees", "g", "no gravity"],
)
def test_a_faulty_imu_is_named_and_does_no_harm(fault, cause):
    run = FLIGHT.run(IMU, imu_fault=fault)
    assert any(cause in text for text in run.warnings)
    assert len(run.untracked) <= 1 and error_m(run) < error_m(without_imu()) + 0.03


def test_a_gyro_alone_is_used():
    run = FLIGHT.run(IMU, imu_fault=lambda stamps, rates, _: (stamps, rates, None))
    assert not run.untracked and not run.warnings and run.estimates[-1].up is None
    assert run.calibration_states["gyro_bias_deg_per_s"] > 1


def test_vibration_and_a_saturating_bump_are_covered():
    def bump(stamps, rates, forces):
        forces[abs(stamps - 2) < 0.025, 2] = -19.6
        return stamps, rates, forces

    run = FLIGHT.run(SimulatedImu(vibration_mps2=1.5), imu_fault=bump)
    assert not run.untracked and not run.estimates[-1].warnings and error_m(run) < 0.05
    assert_never_confidently_wrong(run)


def test_one_camera_gets_its_scale_from_the_accelerometer():
    run = Scenario(flying, seconds=6, baseline_m=0).run(IMU)
    assert run.untracked[-1] < 40 and run.scale == pytest.approx(1, abs=0.05)
    assert_never_confidently_wrong(run)


def test_the_first_push_of_a_take_off_gives_no_scale():
    """Until there is parallax, the camera takes most of a translation for a rotation."""
    stamps = np.arange(0, 5, 0.005)
    moving_s, samples = np.maximum(stamps - 1.5, 0), np.zeros((len(stamps), 7))
    true_x = 0.3 * (4 * moving_s - np.sin(4 * moving_s))
    samples[:, 0], samples[:, 4], samples[:, 6] = stamps, 4.8 * np.sin(4 * moving_s), 9.81
    seen_x = true_x - 0.95 * np.minimum(true_x, np.interp(1.85, stamps, true_x))
    alignment = ScaleAlignment()
    for stamp, x in zip(stamps[::10], seen_x[::10], strict=True):
        alignment.add(stamp, base_at(x))
        if found := alignment.solve(samples, np.zeros(3)):
            break
    assert found.factor == pytest.approx(1, abs=0.25)


def test_at_a_constant_speed_one_camera_claims_no_scale():
    run = Scenario(lambda seconds: base_at(4 * seconds), seconds=7, baseline_m=0).run(IMU)
    assert {str(each.status) for each in run.estimates[1:]} == {"no_scale"}


@pytest.mark.parametrize("speed_mps", [3, -2], ids=["forward", "reversing"])
@pytest.mark.parametrize("baseline_m", [0.2, 0], ids=["stereo", "mono"])
def test_the_wheels_carry_the_pose_through_the_dark(baseline_m, speed_mps):
    scenario = Scenario(circling(speed_mps), baseline_m=baseline_m, dark_s=(2, 4))
    run = scenario.run(wheels=SimulatedWheels())
    assert len(run.with_pose) == len(run.estimates) and run.end_error_share < 0.02
    assert_never_confidently_wrong(run)


def test_the_wheels_decide_between_like_shelves():
    """Most tracks go to the shelf that is nearest, which looks like a slow drive backwards."""
    random, estimator = np.random.default_rng(0), PoseEstimator()
    estimator.base_from_camera = MOUNT
    forward, backward = (Scenario(lambda t, v=v: base_at(v * t)) for v in (2, -1))
    floor = random.uniform((2, -2, 0), (11, 2, 0), (120, 3))
    shelves = random.uniform((0, 1.5, 0), (7, 1.5, 3), (400, 3))
    shelves[::2, 1] *= -1
    for stamp in np.arange(20) / 10:
        aliased = backward.matches(shelves, stamp, random)
        aliased["track_id"] += 1000
        matches = np.concatenate([forward.matches(floor, stamp, random), aliased])
        estimate = estimator.update(matches, stamp, speed_mps=2)
    assert estimate.pose[2, 3] == pytest.approx(3.8, rel=0.03)


def test_the_scale_of_the_wheels_is_learnt():
    run = Scenario(circling(3)).run(wheels=SimulatedWheels(scale=1.04))
    assert run.calibration_states["wheel_scale_percent"] == pytest.approx(4, abs=0.7)


@pytest.mark.parametrize("speed_mps", [2, 0], ids=["slip", "on the spot"])
def test_the_camera_wins_over_slip(speed_mps):
    run = Scenario(circling(speed_mps)).run(wheels=SimulatedWheels(slips=((2, 3.5, 1.5),)))
    assert not run.untracked and error_m(run) < 0.05
    assert "wheels are not used" in run.estimates[55].warnings[0] and not run.estimates[-1].warnings


@pytest.mark.parametrize(
    "motion",
    [
        lambda t: base_at(
            10 * min(t, 1) + 10 * np.clip(t - 1, 0, 1) - 5 * np.clip(t - 1, 0, 1) ** 2
        ),
        lambda t: base_at(4 * max(t - 1, 0) ** 2),
        lambda t: base_at(y=2 * max(t - 1, 0)),
    ],
    ids=["emergency braking", "a sharp start", "suddenly sideways"],
)
def test_abrupt_motion_is_no_moving_object(motion):
    run = Scenario(motion, seconds=3, rate_hz=10).run()
    assert not run.untracked and run.end_error_share < 0.01


def test_the_covariance_covers_the_steps_without_being_far_too_wide():
    runs = (Scenario(flying, 3, seed=seed).run(SimulatedImu(50, seed=seed)) for seed in range(4))
    chi_squares = np.concatenate([run.chi_squares for run in runs])
    assert np.mean(chi_squares < CHI_SQUARE_95) > 0.9
    assert np.median(chi_squares) > 1  # 5.3 if the lens had the errors that it allows for


@pytest.mark.parametrize(
    ("stamp", "value", "cause"),
    [(2, np.nan, "not finite"), (2, 1e9, "absurdly large"), (0.5, 0, "out of order")],
)
def test_a_bad_sample_is_skipped_and_named(stamp, value, cause):
    estimator = PoseEstimator()
    with pytest.raises(InputError, match=f"IMU .*{cause}"):
        estimator.add_imu([1, stamp, 3], [[0, 0, 0], [value, 0, 0], [0, 0, 0]], None)
    with pytest.raises(InputError, match=f"wheels .*{cause}"):
        estimator.add_wheels([1, stamp, 3], [[0, 0], [value, 0], [0, 0]])
    with pytest.raises(InputError, match="out of order"):  # so the last good one was kept
        estimator.add_wheels(2.5, (0, 0))


def test_an_hour_of_samples_takes_bounded_memory():
    estimator, second = PoseEstimator(), np.arange(1000) / 1000
    tracemalloc.start()
    for start in range(3600):
        estimator.add_imu(start + second, np.zeros((1000, 3)), np.ones((1000, 3)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6
