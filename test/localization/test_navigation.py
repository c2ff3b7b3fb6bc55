import contextlib

import numpy as np
import pytest
from drifting_odometry import drifting_poses
from map_scenes import distance

from feature_matching_ros.geometry import poses
from feature_matching_ros.localization.dead_reckoning import OdometryReading
from feature_matching_ros.localization.navigation import NavigationFilter, Verdict
from feature_matching_ros.support.errors import InputError

TWIST = np.array([8.0, 0, 0, 0, 0, 0.1])
START = poses.pose_from(poses.rotation_from_rpy(0, 0, 2), (571_000, 6_698_000, 10))
SIGMAS = np.repeat([0.05, 0.003], 3)
COVARIANCE = np.diag(SIGMAS**2)
UNKNOWN = np.full(6, 1e6)


def truth(stamp):
    return START @ poses.exp(TWIST * stamp)


def reading(stamp, since=0.0, with_twist=True):
    return OdometryReading(stamp, poses.exp(TWIST * (stamp - since)), TWIST * with_twist)


def shifted(pose, metres):
    return poses.pose_from(np.eye(3), (metres, 0, 0)) @ pose


def noisy(pose, random):
    noise = random.normal(0, SIGMAS)
    return poses.pose_from(
        poses.rotation_from_vector(noise[3:]) @ pose[:3, :3], pose[:3, 3] + noise[:3]
    )


def tracking(until=5.0, with_twist=True):
    navigation = NavigationFilter()
    for stamp in np.arange(0, round(10 * until) + 1) / 10:
        navigation.add_odometry(reading(stamp, with_twist=with_twist))
        navigation.add_fix(stamp, truth(stamp), COVARIANCE)
    return navigation


@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_arrival_does_not_matter(seed):
    random = np.random.default_rng(seed)
    fixes = [(stamp, noisy(truth(stamp), random)) for stamp in np.arange(0.23, 7, 0.31)]
    states = []
    for delays in (np.zeros(len(fixes)), random.uniform(-0.2, 0.9, len(fixes))):
        navigation = NavigationFilter()
        arrivals = [(stamp, stamp, None) for stamp in np.arange(80) / 10]
        arrivals += [(fix[0] + delay, *fix) for fix, delay in zip(fixes, delays, strict=True)]
        for _, stamp, fix in sorted(arrivals, key=lambda arrival: arrival[0]):
            if fix is None:
                navigation.add_odometry(reading(stamp))
            else:
                navigation.add_fix(stamp, fix, COVARIANCE)
        states.append(navigation.belief)
    assert np.allclose(states[0].map_from_base, states[1].map_from_base, rtol=0, atol=1e-6)
    assert np.allclose(states[0].covariance, states[1].covariance)
    assert distance(states[1].map_from_base, truth(7.9)) < 0.3


def test_it_learns_the_drift_and_its_covariance_fits_its_error():
    stamps, inside, worst_m = np.arange(600) / 10, [], 0.0
    truths = np.array([truth(stamp) for stamp in stamps])
    for seed in range(8):
        navigation, random = NavigationFilter(), np.random.default_rng(seed + 100)
        for stamp, pose, odometry in zip(
            stamps, truths, drifting_poses(truths, 0.03, seed), strict=True
        ):
            navigation.add_odometry(OdometryReading(stamp, odometry))
            if stamp % 20 < 10:
                navigation.add_fix(stamp, noisy(pose, random), COVARIANCE)
            error = navigation.belief.map_from_base[:3, 3] - pose[:3, 3]
            inside.append(
                error @ np.linalg.solve(navigation.belief.covariance[:3, :3], error) < 7.815
            )
            worst_m = max(worst_m, np.linalg.norm(error))
    assert 0.90 <= np.mean(inside) <= 0.99
    assert worst_m < 1.5  # 3 % of a gap's 80 m is 2.4 m


def test_an_error_that_the_fixes_share_is_not_averaged_away():
    distances = []
    for seed in range(40):
        navigation, random = NavigationFilter(), np.random.default_rng(seed)
        shared = random.normal(0, 0.95 * SIGMAS)
        for stamp in np.arange(50) / 10:
            navigation.add_odometry(reading(stamp))
            error = poses.exp(shared + random.normal(0, 0.3 * SIGMAS))
            navigation.add_fix(stamp, truth(stamp) @ error, COVARIANCE)
        error = (navigation.belief.map_from_base - truth(stamp))[:3, 3]
        distances.append(error @ np.linalg.solve(navigation.belief.covariance[:3, :3], error))
    assert 1.5 < np.mean(distances) < 4  # 3, for three degrees of freedom


def test_without_odometry_it_goes_on_at_constant_velocity():
    navigation = NavigationFilter()
    verdicts = [navigation.add_fix(stamp, truth(stamp), COVARIANCE) for stamp in np.arange(9) / 2]
    assert verdicts == [Verdict.STARTED] + [Verdict.APPLIED] * 8
    assert navigation.belief.velocity == pytest.approx(TWIST, abs=0.02)
    later = navigation.belief_at(6.0)
    assert distance(later.map_from_base, truth(6.0)) < 0.1
    assert later.covariance[0, 0] > 100 * navigation.belief.covariance[0, 0]
    assert navigation.map_from_odom is None


def test_wrong_fixes_are_refused():
    navigation = tracking()
    for step, metres in enumerate([3, 3, 0, -40, 25, 90, -7, 12, -30, 0], 51):
        navigation.add_odometry(reading(step / 10))
        verdict = navigation.add_fix(step / 10, shifted(truth(step / 10), metres), COVARIANCE)
        assert verdict is (Verdict.REFUSED if metres else Verdict.APPLIED)
        assert distance(navigation.belief.map_from_base, truth(step / 10)) < 0.01


def test_fixes_on_one_moved_truck_are_not_followed_against_the_odometry():
    navigation = tracking()
    for step in range(51, 100):
        navigation.add_odometry(reading(stamp := step / 10))
        if 60 <= step < 85:  # for 20 m, they agree with each other
            verdict = navigation.add_fix(stamp, shifted(truth(stamp), 100), COVARIANCE)
            assert verdict is Verdict.REFUSED
        assert distance(navigation.belief.map_from_base, truth(stamp)) < 0.05
    assert navigation.add_fix(stamp, truth(stamp), COVARIANCE) is Verdict.APPLIED


def test_it_recovers_once_the_fixes_have_agreed_for_longer_than_a_truck():
    navigation, verdicts = tracking(), []
    for stamp in np.arange(51, 90) / 10:
        navigation.add_odometry(reading(stamp))
        verdicts.append(navigation.add_fix(stamp, shifted(truth(stamp), 70), COVARIANCE))
    assert verdicts.count(Verdict.RECOVERED) == 1
    assert distance(navigation.belief.map_from_base, shifted(truth(8.9), 70)) < 0.01


@pytest.mark.parametrize("variances", [np.zeros(6), UNKNOWN], ids=["wheels at rest", "lost"])
def test_it_recovers_in_half_a_second_when_it_was_carried(variances):
    navigation, verdicts = NavigationFilter(), []
    for step in range(30):
        stated = variances if 10 <= step < 20 else np.zeros(6)
        navigation.add_odometry(OdometryReading(step / 10, np.eye(4), np.zeros(6), stated, stated))
        if not 10 <= step < 20:
            pose = shifted(START, 70 * (step >= 20))
            verdicts.append(navigation.add_fix(step / 10, pose, COVARIANCE))
    assert verdicts.index(Verdict.RECOVERED) == 15
    assert distance(navigation.belief.map_from_base, pose) < 0.01


def test_a_correction_from_slam_is_taken_at_once():
    navigation = tracking()
    navigation.add_odometry(reading(5.1)), navigation.add_odometry(latest := reading(5.2))
    navigation.add_fused_pose(5.1, shifted(truth(5.1), 4), COVARIANCE)
    assert distance(navigation.map_from_odom @ latest.odom_from_base, shifted(truth(5.2), 4)) < 1e-3


def test_the_first_step_counts_though_the_first_twist_is_unknown():
    navigation = NavigationFilter()
    navigation.add_odometry(OdometryReading(0.0, np.eye(4), np.zeros(6), UNKNOWN))
    navigation.add_fix(0.0, truth(0.0), COVARIANCE)
    navigation.add_odometry(reading(0.1))
    assert distance(navigation.belief.map_from_base, truth(0.1)) < 0.01


@pytest.mark.parametrize("with_twist", [True, False])
@pytest.mark.parametrize("since", [5.1, 5.05, -30.0], ids=["at origin", "near origin", "set pose"])
def test_it_survives_a_reset_of_the_odometry(since, with_twist):
    navigation = tracking(with_twist=with_twist)
    for stamp in np.arange(51, 70) / 10:
        navigation.add_odometry(latest := reading(stamp, since, with_twist))
        assert distance(navigation.belief.map_from_base, truth(stamp)) < 0.05
        assert distance(navigation.map_from_odom @ latest.odom_from_base, truth(stamp)) < 0.05


def test_lost_odometry_is_not_standing_still():
    navigation = tracking()
    for stamp in np.arange(51, 60) / 10:
        frozen = reading(5.0).odom_from_base
        navigation.add_odometry(OdometryReading(stamp, frozen, np.zeros(6), UNKNOWN, UNKNOWN))
    assert distance(navigation.belief.map_from_base, truth(5.9)) < 0.05
    assert navigation.belief.covariance[0, 0] > 0.3


def test_wheels_know_nothing_of_the_bodys_sway():
    navigation = NavigationFilter()
    for stamp in np.arange(100) / 10:
        navigation.add_odometry(reading(stamp))
        sway = poses.exp(np.array([0, 0, 0.03, 0.02, 0.03, 0]) * np.sin(4 * stamp))
        assert (
            navigation.add_fix(stamp, truth(stamp) @ sway, COVARIANCE / 10) is not Verdict.REFUSED
        )


def test_an_initial_pose_from_rviz_starts_and_overrides():
    from_rviz = np.diag([0.25, 0.25, 0, 0, 0, 0.07])
    for navigation in (NavigationFilter(), tracking()):
        navigation.add_odometry(reading(5.1))
        navigation.set_pose(1e9, shifted(truth(5.1), 50), from_rviz)
        navigation.add_odometry(reading(5.2))
        assert distance(navigation.belief.map_from_base, shifted(truth(5.2), 50)) < 0.9
        assert np.linalg.eigvalsh(navigation.belief.covariance).min() > 1e-3


@pytest.mark.parametrize("clock", [-50.0, 1e9])
def test_an_initial_pose_waits_for_the_first_odometry(clock):
    navigation = NavigationFilter()
    navigation.set_pose(clock, truth(3.0), COVARIANCE)
    for stamp in (3.0, 3.1, 3.2):
        navigation.add_odometry(reading(stamp))
    assert distance(navigation.belief.map_from_base, truth(3.2)) < 0.01
    assert navigation.belief.covariance[0, 0] < 0.01


def test_a_wrong_fix_is_refused_after_seconds_without_any_input():
    navigation = tracking()
    assert navigation.add_fix(10.0, shifted(truth(10.0), 900), COVARIANCE) is Verdict.REFUSED
    assert navigation.add_fix(10.1, shifted(truth(10.1), 9), COVARIANCE) is Verdict.APPLIED


def test_odometry_that_starts_again_in_time_starts_the_filter_again():
    navigation = tracking()
    navigation.add_odometry(reading(0.0))
    assert navigation.belief is None
    assert navigation.add_fix(0.0, truth(0.0), COVARIANCE) is Verdict.STARTED


def test_a_fix_after_hours_of_silence_is_taken():
    navigation = tracking()
    navigation.add_fix(9000.0, START, COVARIANCE)
    assert np.allclose(navigation.belief.map_from_base, START, rtol=0, atol=1e-3)


def test_bad_input_is_named_and_changes_nothing():
    navigation = tracking(8.0)
    before = navigation.belief
    for add, cause in (
        (lambda: navigation.add_odometry(reading(8.0)), "repeated or out of order"),
        (lambda: navigation.add_odometry(OdometryReading(8.1, START * np.nan)), "NaN"),
        (lambda: navigation.add_fix(8.0, START, COVARIANCE), "repeated"),
        (lambda: navigation.add_fix(1.0, START, COVARIANCE), "7.0 s behind the odometry"),
        (lambda: navigation.add_fix(8.1, START, -COVARIANCE), "not positive definite"),
    ):
        with pytest.raises(InputError, match=cause):
            add()
    assert navigation.belief is before


@pytest.mark.parametrize("unknown", [1e6, 1e20, 1e308])
def test_a_huge_variance_means_unknown(unknown):
    navigation, lifted = tracking(), poses.pose_from(np.eye(3), (0, 0, 30)) @ truth(5.1)
    navigation.add_odometry(reading(5.1))
    with pytest.raises(InputError, match="position is unknown"):
        navigation.add_fix(5.1, START, unknown * np.eye(6))
    covariance = COVARIANCE + np.diag([0, 0, unknown, 0, 0, 0])
    assert navigation.add_fix(5.1, lifted, covariance) is Verdict.APPLIED
    assert distance(navigation.belief.map_from_base, truth(5.1)) < 0.01


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(20))
def test_absurd_numbers_are_named_or_survived(seed):
    random = np.random.default_rng(seed)
    navigation = tracking(0.5) if seed % 2 else NavigationFilter()

    def spoiled(values):
        values = np.array(values, float)
        if random.random() < 0.15:
            size = random.choice([0, 1e-320, 1e-12, 99, 9e5, 9e7, 9e9, 1e20, 1e160, 1.7e308])
            values[random.random(values.shape) < random.random()] = random.choice([-size, size])
        return values

    for stamp in np.arange(6, 60) / 10:
        pose, sound = truth(stamp), reading(stamp)
        for each in (pose, sound.odom_from_base):
            each[:3, :3], each[:3, 3] = spoiled(each[:3, :3]), spoiled(each[:3, 3])
        covariance = spoiled(np.diag(spoiled(SIGMAS**2)))
        rest = spoiled(TWIST), spoiled(SIGMAS), spoiled(SIGMAS)
        with contextlib.suppress(InputError):
            odometry = OdometryReading(float(spoiled(stamp)), sound.odom_from_base, *rest)
            navigation.add_odometry(odometry)
        with contextlib.suppress(InputError):
            add = navigation.set_pose if random.random() < 0.1 else navigation.add_fix
            add(float(spoiled(stamp)), pose, covariance)
        if state := navigation.belief:
            assert np.isfinite(state.map_from_base).all()
            assert np.linalg.eigvalsh(state.covariance).min() > 0
    for stamp in np.arange(60, 80) / 10:
        navigation.add_odometry(reading(stamp))
        navigation.add_fix(stamp, truth(stamp), COVARIANCE)
    assert distance(navigation.belief.map_from_base, truth(stamp)) < 0.5


def test_the_history_stays_short():
    assert len(tracking(30.0)._events) == len(tracking(10.0)._events)
