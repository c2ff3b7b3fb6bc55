"""Wheel odometry, through the real nodes."""

import numpy as np
import pytest
from motion_rig import FRAMES, MOUNT, assert_follows, bend, publish_wheels
from odometry_rig import Rig

from feature_matching_ros.ros.messages.odometry_topics import WHEEL_ODOMETRY


def reverse_through_a_blackout(rig, wheels, has_twist):
    rig.drive, rig.frames = bend(start_m=56, speed_mps=-4, sway_rad=0)
    publish_wheels(rig, wheels, has_twist)
    odometry = [rig.step(index, dark=index >= 10) for index in range(25)]
    assert rig.values(24)["state"] == "dead_reckoning"
    odometry += [rig.step(index) for index in range(25, FRAMES)]
    assert_follows(rig, odometry, share=0.03, radians=0.03)


class TestWithATwist:
    """The tests share their nodes. Each starts at the same stamp, as a bag that loops."""

    @pytest.fixture(scope="class")
    def vehicle(self):
        with Rig({"camera_mount": MOUNT}, drive=bend()) as rig:
            wheels = rig.advertise(WHEEL_ODOMETRY)
            rig.connect()
            yield rig, wheels

    def test_the_wheels_carry_a_reversing_vehicle_through_a_blackout_in_a_bend(self, vehicle):
        reverse_through_a_blackout(*vehicle, has_twist=True)

    @pytest.mark.parametrize(
        ("speed_mps", "excess"),
        [(4, (2, 0, 0, 0, 0, 0)), (0, (1, 0, 0, 0, 0, 0)), (0, (0.001, 0, 0, 0, 0, 0.5))],
        ids=["slipping", "stuck", "stuck while turning"],
    )
    def test_the_camera_wins_over_wheels_that_slip(self, vehicle, speed_mps, excess):
        rig, wheels = vehicle
        rig.drive, rig.frames = bend(speed_mps=speed_mps)
        publish_wheels(rig, wheels, excess=lambda seconds: np.multiply(excess, 1 < seconds < 2))
        odometry = [rig.step(index) for index in range(16)]
        assert rig.values(15)["state"] == "tracking" and "slip" in rig.values(15)["warnings"]
        odometry += [rig.step(index) for index in range(16, FRAMES)]
        assert "warnings" not in rig.values(FRAMES - 1)
        assert_follows(rig, odometry)


def test_the_changes_of_the_pose_serve_for_a_missing_twist():
    with Rig({"camera_mount": MOUNT}, drive=bend()) as rig:
        wheels = rig.advertise(WHEEL_ODOMETRY)
        rig.connect()
        reverse_through_a_blackout(rig, wheels, has_twist=False)


def test_wheels_are_named_if_the_cameras_mount_is_unknown():
    with Rig(drive=bend()) as rig:
        wheels = rig.advertise(WHEEL_ODOMETRY)
        rig.connect()
        publish_wheels(rig, wheels)
        rig.send(0)
        warnings = rig.values(0)["warnings"]
    assert "wheel_odometry is not used, as the camera's mount is unknown" in warnings
