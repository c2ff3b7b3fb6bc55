"""REP 103 and 105: which frames the odometry is in, and what it says when it does not know."""

import dataclasses

import numpy as np
import pytest
from odometry_rig import MOUNT, START, Rig, assert_near, is_unknown, street, true_motion
from ros_harness import OPTICAL_FRAME, header
from std_srvs.srv import Empty

from feature_matching_ros.geometry import poses
from feature_matching_ros.ros.messages.odometry_topics import INLIERS, MATCHES, SET_POSE
from feature_matching_ros.ros.messages.pose_topics import (
    POSE,
    TF,
    TF_STATIC,
    Transform,
    UncertainPose,
)

needs_tf = pytest.mark.skipif(TF.message_type is None, reason="tf2_msgs is not installed")
BACKWARDS = (-0.8, 0.5, 1.4, 0.03, 0.15, 3.0)


def pose_of(mount):
    return poses.pose_from(poses.rotation_from_rpy(*mount[3:]), mount[:3])


def publish_static(rig, *transforms):
    rig.advertise(TF_STATIC).publish(header(0), [Transform(*each) for each in transforms])


def test_a_camera_that_faces_back_gives_the_motion_of_the_base():
    with Rig({"camera_mount": BACKWARDS}, drive=street(14, BACKWARDS, start_m=38)) as rig:
        heard_poses = rig.record(POSE)
        rig.connect()
        motions = rig.drive_through(range(14))
        assert rig.odometry[-1][0] == header(START + 1.3, "odom")
        np.testing.assert_array_equal(rig.at(heard_poses, START + 1.3).pose, motions[-1].pose)
    assert motions[-1].child_frame == "base_link"
    np.testing.assert_allclose(motions[0].pose, np.eye(4), atol=1e-9)
    assert is_unknown(motions[0].twist_covariance) and not is_unknown(motions[0].covariance)
    true_twist = poses.log(true_motion(*rig.frames[-2:])) / 0.1
    assert abs(true_twist[5]) > 0.1  # in the bend, where the lever to the camera matters
    np.testing.assert_allclose(motions[-1].twist, true_twist, atol=0.2)
    np.testing.assert_allclose(motions[-1].twist[3:], true_twist[3:], atol=0.02)
    for covariance in (c for m in motions for c in (m.covariance, m.twist_covariance)):
        assert (covariance == covariance.T).all() and np.linalg.eigvalsh(covariance).min() > 0


def test_without_a_mount_the_cameras_body_frame_is_named():
    with Rig() as rig:
        rig.connect()
        motion = [rig.step(index) for index in range(5)][-1]
        assert "camera_mount" in rig.warning(f"no transform from {OPTICAL_FRAME} to base_link")
    assert motion.child_frame == "camera_frame"
    assert_near(motion.pose, poses.pose_from(np.eye(3), [3.2, 0, 0]), share=0.03, radians=0.02)


@needs_tf
def test_the_mount_comes_from_tf_and_an_ekf_that_starts_later_takes_over():
    with Rig(drive=street(14, BACKWARDS, start_m=38)) as rig:
        heard, ekf = rig.record(TF), rig.advertise(TF)
        publish_static(
            rig,
            ("base_link", "camera_link", pose_of(BACKWARDS)),
            ("camera_link", OPTICAL_FRAME, poses.BODY_FROM_OPTICAL),
        )
        rig.connect()
        motion = rig.drive_through(range(8))[-1]
        (transform,) = rig.at(heard, START + 0.7)
        assert (transform.parent, transform.child) == ("odom", "base_link")
        np.testing.assert_allclose(transform.parent_from_child, motion.pose, atol=1e-9)

        def run_ekf():
            ekf.publish(header(1), [Transform("odom", "base_link", np.eye(4))])
            rig.keep_sending()

        rig.warning("another node publishes odom -> base_link", meanwhile=run_ekf)
        rig.step(0, stamp=200)
        rig.step(0, stamp=200.1)
        rig.spin(0.5)
        assert not [stamped for stamped, _ in heard if stamped.stamp.sec == 200]


@needs_tf
def test_a_base_with_a_parent_and_images_that_name_a_body_frame():
    with Rig() as rig:
        heard, rig.driver.frame_id = rig.record(TF), "camera_link"
        publish_static(
            rig,
            ("base_footprint", "base_link", np.eye(4)),
            ("base_link", "camera_link", pose_of(MOUNT)),
        )
        rig.connect()
        rig.drive_through(range(6))
        rig.warning("publishes base_footprint -> base_link", meanwhile=rig.keep_sending)
        rig.warning("taking it as a body frame")
        assert not heard


def test_a_covered_lens_is_said_at_once_and_tracking_resumes():
    with Rig({"camera_mount": MOUNT}) as rig:
        rig.connect()
        last = rig.drive_through(range(5))[-1]
        for index, grey in ((5, 0), (6, 255)):
            blank, stamp = np.full_like(rig.frames[0].left, grey), START + index / 10
            rig.driver.send(stamp, blank, blank)
            motion, status = rig.at(rig.odometry, stamp), rig.status("pose_estimator", stamp)
            assert is_unknown(motion.covariance) and is_unknown(motion.twist_covariance)
            np.testing.assert_allclose(motion.pose, last.pose, atol=1e-12)
            assert status.values["state"] == "lost" and status.values["cause"] == status.message
        rig.warning(status.message, "pose_estimator")
        rig.step(7)
        resumed = rig.drive_through(range(8, 12))[-1]
        assert not is_unknown(resumed.covariance) and resumed.pose[0, 3] > last.pose[0, 3] + 2


def test_reset_set_pose_and_inlier_flags():
    with Rig({"camera_mount": MOUNT}) as rig:
        set_pose = rig.advertise(dataclasses.replace(SET_POSE, name="pose_estimator/set_pose"))
        rig.connect()
        rig.drive_through(range(3))
        first_epoch = rig.epoch(START + 0.2)
        assert "inliers" not in rig.status("pose_estimator", START + 0.2).values["published"]

        rig.call("pose_estimator/reset", Empty)
        np.testing.assert_allclose(rig.drive_through(range(3, 6))[0].pose, np.eye(4), atol=1e-9)
        assert rig.epoch(START + 0.5) != first_epoch

        place = pose_of([5, -2, 0, 0, 0, 1.0])
        set_pose.publish(header(0, "odom"), UncertainPose(place, np.zeros((6, 6))))
        set_pose.publish(header(0, "map"), UncertainPose(np.eye(4), np.zeros((6, 6))))
        rig.warning("set_pose must be in odom, not map")
        flags, matches = rig.record(INLIERS), rig.record(MATCHES)
        rig.connect()
        np.testing.assert_allclose(rig.drive_through(range(6, 9))[0].pose, place, atol=1e-9)
        rows, last_flags = rig.at(matches, START + 0.8), rig.at(flags, START + 0.8)
        assert (last_flags["track_id"] == rows["track_id"]).all()
        assert last_flags["inlier"][rows["age"] > 0].mean() > 0.5
        assert not last_flags["inlier"][rows["age"] == 0].any()


@needs_tf
def test_a_camera_on_a_joint_turns_while_the_base_stands_still():
    with Rig(drive=street(14, start_m=42)) as rig:
        joint = rig.advertise(TF)
        publish_static(rig, ("head", OPTICAL_FRAME, poses.BODY_FROM_OPTICAL))
        rig.connect()

        def step(frame):
            base_from_head = true_motion(rig.frames[0], frame) @ pose_of(MOUNT)
            joint.publish(header(1), [Transform("base_link", "head", base_from_head)])
            rig.spin(0.3)
            return rig.step(frame.index, rig.next_stamp())

        rig.wait(lambda: step(rig.frames[0]).child_frame == "base_link", "the joint to be found")
        motion = [step(frame) for frame in rig.frames[1:5]][-1]
    assert np.abs(poses.log(motion.pose)).max() < 0.06 and np.abs(motion.twist).max() < 0.4
