"""Faulty and cheap IMUs, through the real nodes. Each test replays one drive, as a bag loops."""

import numpy as np
import pytest
from motion_rig import FRAMES, IMU_MOUNT, ImuRig, assert_follows, bend, imu_samples, position_error
from odometry_rig import START, assert_near, true_motion
from ros_harness import header

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.imu import ImuNoise
from feature_matching_ros.ros.messages.imu_topics import IMU, ImuSample

QUARTER_TURN = poses.rotation_from_rpy(np.pi / 2, 0, 0)
GRAVITY_AT_REST = 9.81 * poses.rotation_from_rpy(*IMU_MOUNT[3:])[2]


@pytest.fixture(scope="module")
def rig():
    with ImuRig(drive=bend(sway_rad=0.03, speed_mps=6)) as rig:
        rig.connect()
        yield rig


def drive(rig, samples, **options):
    """The odometry of each frame, and the last one's status."""
    rig.use_samples(*samples)
    return [rig.step(index, **options) for index in range(FRAMES)], rig.values(FRAMES - 1)


@pytest.mark.parametrize(("offset_s", "rate_hz"), [(0.1, 1000), (-0.1, 50), (-0.03, 200)])
def test_the_time_offset_is_estimated_and_shown(rig, offset_s, rate_hz):
    samples = imu_samples(rig.drive, time_offset_s=offset_s, rate_hz=rate_hz)
    odometry, values = drive(rig, samples, lead_s=max(offset_s, 0) + 0.02)
    offset_ms = float(rig.diagnostic_values()["imu_time_offset_ms"])
    assert offset_ms == pytest.approx(1000 * offset_s, abs=8)
    assert "not used" not in values.get("warnings", "")
    assert_follows(rig, odometry)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda rates, forces: (rates @ QUARTER_TURN, forces @ QUARTER_TURN), "mount"),
        (lambda rates, forces: (rates * (1, 1, -1), forces * (1, 1, -1)), "flipped"),
        (lambda rates, forces: (np.degrees(rates), forces), "degrees a second"),
        (lambda rates, forces: (rates, forces / 9.81), "is it in g"),
        (lambda rates, forces: (rates, forces - GRAVITY_AT_REST), "gravity"),
    ],
    ids=["mount", "axis", "degrees", "g", "no gravity"],
)
def test_a_faulty_imu_is_named_and_does_no_harm(rig, spoil, cause):
    stamps, *vectors = imu_samples(rig.drive)
    odometry, values = drive(rig, (stamps, *spoil(*vectors)))
    assert values["state"] == "tracking"
    assert "IMU is not used" in values["warnings"] and cause in values["warnings"]
    assert_follows(rig, odometry)
    assert odometry[-1].pose[2, 2] > 0.98  # the odometry frame is not levelled by a wrong gravity


def test_a_cheap_imu_that_vibrates_and_saturates_is_covered_by_the_covariance(rig):
    noise = ImuNoise(1e-3, 1e-4, 1e-2, 5e-3)
    stamps, rates, forces = imu_samples(rig.drive, noise=noise, vibration_mps2=1.5)
    forces[np.abs(stamps - 1.45) < 0.01, 2] = -4 * 9.81  # a bump, clipped on one side
    rig.use_samples(stamps, rates, forces)
    odometry = [rig.step(index, dark=index >= 25) for index in range(FRAMES)]
    assert rig.values(FRAMES - 1)["state"] == "dead_reckoning"
    assert_follows(rig, odometry[:25])
    error_m, sigmas = position_error(rig, odometry)
    assert error_m < 0.5 and sigmas < 4


def test_an_imu_that_starts_late_and_stops_is_taken_up_with_no_jump(rig):
    rig.use_samples(*imu_samples(rig.drive))
    odometry = [rig.step(index, with_imu=4 <= index < 10) for index in range(22)]
    assert "older than the image" in rig.values(21)["warnings"]
    assert float(rig.values(21)["imu_wait_ms"]) == 0
    odometry += [rig.step(index) for index in range(22, FRAMES)]
    assert "warnings" not in rig.values(FRAMES - 1)
    np.testing.assert_allclose(odometry[0].pose, np.eye(4), atol=1e-9)
    for index in range(1, FRAMES):
        step = poses.inverse(odometry[index - 1].pose) @ odometry[index].pose
        assert_near(step, true_motion(*rig.frames[index - 1 : index + 1]), radians=0.003)


def test_bad_samples_are_skipped_and_named(rig):
    rig.use_samples(*imu_samples(rig.drive))
    odometry = [rig.step(index) for index in range(5)]
    bad = ImuSample((np.nan, 0, 0), (0, 0, 1e9))
    rig.imu.publish(IMU.encode(header(START + 0.401, "imu_link"), bad))
    rig.imu.publish(b"\0\1\0\0" + bytes(20))
    odometry.append(rig.step(5))
    assert "IMU is not finite" in rig.values(5)["warnings"] and rig.values(5)["state"] == "tracking"
    assert rig.wait(lambda: "imu: the message is cut short" in rig.log())
    odometry += [rig.step(index) for index in range(6, 10)]
    assert_follows(rig, odometry)
