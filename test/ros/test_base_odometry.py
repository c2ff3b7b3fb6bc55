import numpy as np
import pytest

from feature_matching_ros.geometry import poses
from feature_matching_ros.odometry.estimate import Estimate, Status
from feature_matching_ros.ros.tf.base_odometry import BaseOdometry, BaseState

MOUNT = poses.exp(np.array([2.0, -1, 1.5, 0.1, 0.3, 2])) @ poses.BODY_FROM_OPTICAL
START = poses.exp(np.array([5.0, 3, 0, 0, 0, 1]))


def motion_of(pose, step, covariance):
    odometry = BaseOdometry()
    odometry.restart(START)
    estimate = Estimate(pose, covariance, Status.TRACKING, "", step, covariance, 0.1, np.zeros(0))
    return odometry.update(estimate, 1.0, "base_link", MOUNT)


def test_both_covariances_fit_the_spread_that_the_cameras_errors_cause():
    random = np.random.default_rng(0)
    root = 1e-3 * random.normal(size=(6, 6))
    pose, step = poses.exp(np.array([9.0, 1, 20, 0.2, 1, 0])), poses.exp(np.full(6, 0.01))
    exact, pose_errors, twist_errors = motion_of(pose, step, root @ root.T), [], []
    for error in random.normal(size=(3000, 6)) @ root.T:
        turned = poses.rotation_from_vector(error[3:]) @ pose[:3, :3]
        off_pose = poses.pose_from(turned, pose[:3, 3] + error[:3])
        off = motion_of(off_pose, step @ poses.exp(error), root @ root.T)
        rotation = poses.rotation_vector(off.pose[:3, :3] @ exact.pose[:3, :3].T)
        pose_errors.append([*(off.pose - exact.pose)[:3, 3], *rotation])
        twist_errors.append(off.twist - exact.twist)
    for errors, stated in ((pose_errors, exact.covariance), (twist_errors, exact.twist_covariance)):
        sigmas = np.sqrt(np.diag(stated))
        assert (
            np.abs((np.cov(np.transpose(errors)) - stated) / np.outer(sigmas, sigmas)).max() < 0.1
        )


def test_the_covariance_after_a_gap_covers_a_bend_that_was_missed_however_far_the_drive_goes_on():
    speed_mps, gap_s = 8.0, 1.0
    missed = poses.exp(gap_s * np.array([speed_mps, 0, 0, 0, 0, 0.3]))
    last = BaseState.from_array(BaseState(0.0, speed_mps, START, 1e-6 * np.eye(6)).to_array())
    odometry, exact = BaseOdometry(), 1e-9 * np.eye(6)
    odometry.resume(last, gap_s)
    for distance_m in (0.0, 20.0, 500.0):
        driven = poses.pose_from(np.eye(3), (distance_m, 0, 0))
        of_camera = poses.inverse(MOUNT) @ driven @ MOUNT
        estimate = Estimate(of_camera, exact, Status.TRACKING, "", np.eye(4), exact, 0, np.zeros(0))
        motion = odometry.update(estimate, 1.0, "base_link", MOUNT)
        np.testing.assert_allclose(motion.pose, START @ driven, atol=1e-9)
        error = (START @ missed @ driven - motion.pose)[:3, 3]
        assert 0.1 < error @ np.linalg.solve(motion.covariance[:3, :3], error) < 7.8


def test_gravity_levels_the_odometry_frame_once_at_the_first_pose():
    def pose_after(odometry, status, up):
        estimate = Estimate(np.eye(4), np.eye(6), status, "", np.eye(4), np.eye(6), 0, np.zeros(0))
        return odometry.update(estimate, 1.0, "base_link", MOUNT, up).pose

    on_a_slope = poses.pose_from(poses.rotation_from_rpy(0.2, -0.3, 0), 0)
    up, odometry = (on_a_slope @ MOUNT)[2, :3], BaseOdometry()
    assert pose_after(odometry, Status.LOST, None) == pytest.approx(np.eye(4))
    assert pose_after(odometry, Status.TRACKING, up) == pytest.approx(on_a_slope)
    assert pose_after(odometry, Status.TRACKING, MOUNT[2, :3]) == pytest.approx(on_a_slope)
    odometry.restart(START)
    assert pose_after(odometry, Status.TRACKING, up) == pytest.approx(START)
    odometry.restart()
    for late_up in (None, up):
        assert pose_after(odometry, Status.TRACKING, late_up) == pytest.approx(np.eye(4))
