"""Scenes that mislead an odometry, through the real nodes."""

import distractions
import numpy as np
import pytest
from odometry_rig import MOUNT, START, Rig, assert_near, street, true_motion
from ros_harness import header

from feature_matching_ros.ros.messages.odometry_topics import WHEEL_ODOMETRY
from feature_matching_ros.ros.messages.pose_topics import OdometrySample
from feature_matching_ros.simulation import Light, Traffic


def test_the_pose_follows_the_world_past_a_truck():
    with Rig(
        {"camera_mount": MOUNT}, drive=street(12, traffic=(Traffic(8, is_lorry=True),))
    ) as rig:
        rig.connect()
        rig.drive_through(range(12))


def test_what_travels_with_the_camera_never_reads_as_standing_still():
    with Rig({"camera_mount": MOUNT}) as rig:
        rig.connect()
        motions, random = [], np.random.default_rng(0)
        paints = [distractions.hood] * 6 + [distractions.hood_in_the_dark] * 3
        for frame, paint in zip(rig.frames, paints, strict=False):
            images = distractions.painted(frame, paint, rig.drive.camera)
            images[0][:] ^= random.integers(0, 2, images[0].shape, np.uint8)  # a live sensor
            rig.driver.send(START + frame.stamp, *images)
            motions.append(rig.at(rig.odometry, START + frame.stamp))
        report = rig.status("pose_estimator", START + frame.stamp)
    assert_near(motions[5].pose, true_motion(rig.frames[0], rig.frames[5]))
    assert report.values["state"] == "lost" and "travels with" in report.values["cause"]


def test_a_parked_vehicle_does_not_drift():
    with Rig({"camera_mount": MOUNT}, drive=street(25, speed_mps=0, light=Light(noise=4))) as rig:
        rig.connect()
        motion = rig.drive_through(range(25))[-1]
    np.testing.assert_allclose(motion.pose, np.eye(4), atol=1e-3)


def test_a_robot_with_a_narrow_baseline_on_a_flat_floor():
    mount = (0.2, 0.0, 0.6, 0.0, 0.1, 0.0)
    walk = street(30, mount, speed_mps=1.2, rate_hz=30, baseline_m=0.05, sway_rad=0, start_m=42)
    with Rig({"camera_mount": mount, "planar": True}, drive=walk) as rig:
        rig.connect()
        motion = rig.drive_through(range(30))[-1]
    np.testing.assert_allclose(motion.pose[2], [0, 0, 1, 0], atol=1e-9)
    error_m = abs(motion.pose[0, 3] - true_motion(rig.frames[0], rig.frames[29])[0, 3])
    assert max(0.003, error_m / 3) < np.sqrt(motion.covariance[0, 0]) < 0.2  # the depth is poor


@pytest.mark.parametrize("camera_height", [1.65, 0.0])
def test_one_camera_gives_metres_or_says_that_it_has_no_scale(camera_height):
    parameters = {"sensor": "mono", "camera_mount": MOUNT, "camera_height": camera_height}
    with Rig(parameters, second=None) as rig:
        rig.connect()
        motion = [rig.step(index) for index in range(10)][-1]
        state = rig.status("pose_estimator", START + 0.9).values["state"]
    if camera_height:
        assert state == "tracking"
        assert_near(motion.pose, true_motion(rig.frames[0], rig.frames[9]), share=0.03)
    else:
        assert state == "no_scale" and motion.covariance[0, 0] >= 1e6
        assert np.abs(motion.pose[:3, 3]).max() < 0.05


def test_the_wheels_give_metres_to_one_camera_that_swings_wide_in_a_bend():
    mount = (2.0, -0.9, 1.65, 0.0, 0.0, 0.0)
    bend = street(12, mount, start_m=42)
    with Rig({"sensor": "mono", "camera_mount": mount}, drive=bend, second=None) as rig:
        wheels = rig.advertise(WHEEL_ODOMETRY)
        rig.connect()
        for frame in rig.frames:
            twist = np.array([frame.speed_mps, 0, 0, 0, 0, 0.6])
            motion = OdometrySample("base_link", np.eye(4), np.eye(6), twist, np.eye(6))
            wheels.publish(header(START + frame.stamp), motion)
        rig.flush()
        motion = [rig.step(index) for index in range(12)][-1]
    assert_near(motion.pose, true_motion(rig.frames[0], rig.frames[11]), share=0.01)
