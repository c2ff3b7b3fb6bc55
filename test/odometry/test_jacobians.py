"""The estimator's Jacobians against numerical differentiation, and preintegration against truth."""

import numpy as np
import pytest
from synthetic_tracks import MOUNT, flying

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.imu import ImuNoise
from feature_matching_ros.odometry import error_state, factors
from feature_matching_ros.odometry.error_state import BODY_POSE, CAMERA, CLONES, GRAVITY, VELOCITY
from feature_matching_ros.odometry.inertial import motion_model
from feature_matching_ros.odometry.inertial.preintegration import preintegrate
from feature_matching_ros.odometry.inertial.wheels import WheelMotion, wheel_factor
from feature_matching_ros.odometry.state import State
from feature_matching_ros.odometry.visual import camera_model, reprojection
from feature_matching_ros.odometry.visual.ground_scale import ScaleMeasurement
from feature_matching_ros.odometry.visual.pose_solver import twist_between
from feature_matching_ros.odometry.visual.window import Window
from feature_matching_ros.simulation import SimulatedImu

STEP = 1e-6


@pytest.fixture(params=range(3))
def random(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def state(random):
    state = State(3)
    state.slots = [1, 2, 0]
    state.poses[:] = [poses.exp(random.normal(0, (1, 1, 1, 0.1, 0.1, 0.1))) for _ in state.poses]
    state.values[VELOCITY : GRAVITY + 3] = random.normal(0, 0.5, 15)
    state.values[GRAVITY + 1] += 9.8
    state.imu_position = random.normal(0, 0.3, 3)
    return state


def numerical_jacobian(function, state):
    columns = []
    for error in STEP * np.eye(state.size):
        ahead, behind = state.copy(), state.copy()
        ahead.retract(error)
        behind.retract(-error)
        columns.append((function(ahead) - function(behind)) / (2 * STEP))
    return np.array(columns).T


def pose_error(estimate, pose):
    """Right-invariant, as `error_state` defines it."""
    rotation = poses.rotation_vector(pose[:3, :3] @ estimate[:3, :3].T)
    return np.r_[pose[:3, 3] - estimate[:3, 3] - np.cross(rotation, estimate[:3, 3]), rotation]


def moving_error(estimate, state):
    error = pose_error(estimate.poses[BODY_POSE], state.poses[BODY_POSE])
    change = (state.values - estimate.values)[VELOCITY : VELOCITY + 6]
    change[:3] -= np.cross(error[3:], estimate.values[VELOCITY : VELOCITY + 3])
    return np.r_[error, change]


def test_preintegration_follows_the_true_motion():
    exact = SimulatedImu(200, (0,) * 6, ImuNoise(*[1e-12] * 4), (0,) * 3, (0,) * 3)
    state = State(3)
    state.poses[BODY_POSE], state.values[GRAVITY + 2] = flying(0), -9.81
    state.values[VELOCITY : VELOCITY + 3] = (flying(1e-4) - flying(-1e-4))[:3, 3] / 2e-4
    samples = np.column_stack(exact.samples(flying, -0.1, 1.1))
    motion_model.propagate(state, motion_model.integration_steps(samples, 0.0, 1.0, ImuNoise()))
    np.testing.assert_allclose(state.poses[BODY_POSE], flying(1), atol=1e-3)


@pytest.mark.parametrize("measured", [7, 4, 1], ids=["IMU", "gyro", "no sensor"])
def test_preintegration(state, random, measured):
    samples = np.column_stack([np.arange(12) * 0.005, random.normal(0, 1, (12, 6))])
    samples[:, measured:] = np.nan
    steps = motion_model.integration_steps(samples, 0.001, 0.05, ImuNoise())

    def moved(state):
        state = state.copy()
        return state, preintegrate(state.poses, state.values, steps, state.size)[0]

    end, jacobian = moved(state)
    expected = numerical_jacobian(lambda each: moving_error(end, moved(each)[0]), state)
    np.testing.assert_allclose(jacobian, expected, atol=1e-3)


@pytest.mark.parametrize("first", [-1, 1])
def test_relative_pose(state, first):
    pose, jacobian = state.relative_pose(first, 0)
    expected = numerical_jacobian(
        lambda each: twist_between(pose, each.relative_pose(first, 0)[0]), state
    )
    np.testing.assert_allclose(jacobian, expected, atol=1e-6)


def test_the_camera_on_the_body(state):
    def camera(state):
        """The time offset moves the body along its motion."""
        offset_s, body = state.values[error_state.TIME_OFFSET], state.poses[BODY_POSE]
        velocity, rate = offset_s * state.values[VELOCITY : VELOCITY + 6].reshape(2, 3)
        body[:] = poses.pose_from(
            body[:3, :3] @ poses.rotation_from_vector(rate), body[:3, 3] + velocity
        )
        state.camera_jacobian(0)
        return state.camera_poses[0]

    jacobian, pose = state.camera_jacobian(0), state.camera_poses[0].copy()
    expected = numerical_jacobian(lambda each: pose_error(pose, camera(each)), state)
    np.testing.assert_allclose(jacobian, expected, atol=1e-6)


def test_moving_the_origin_changes_no_published_uncertainty(state, random):
    root = random.normal(0, 0.1, (state.size, state.size))
    state.covariances[:] = root @ root.T

    def published():
        pairs = (state.relative_pose(first, 0) for first in (-1, 1, 2))
        return np.array(
            [np.r_[pose.ravel(), state.covariance_of(of).ravel()] for pose, of in pairs]
        )

    before = published()
    state.move_origin()
    np.testing.assert_allclose(published(), before, atol=1e-9)


def rolled(state):
    """Wheels that agree with the state, where the factor's Jacobian is exact to first order."""
    step = poses.exp(np.array([0.5, 0.02, 0, 0, 0, 0.02]))
    state.camera_poses[0] = state.camera_poses[2] @ poses.inverse(MOUNT) @ step @ MOUNT
    motion = WheelMotion(np.array([0.5, 0.02, 0.02]), np.ones(3))
    return lambda each: wheel_factor(each, motion, MOUNT)


def at_rest(state):
    state.camera_poses[0] = state.camera_poses[1]
    return lambda each: factors.zero_motion_factor(each, 1, 0.2)


def on_the_floor(state):
    for pose in range(len(state.poses)):
        step = poses.exp(pose * np.array([0.5, 0.1, 0, 0, 0, 0.1]))
        state.poses[pose] = poses.inverse(MOUNT) @ step @ MOUNT
    return lambda each: factors.planar_factor(each, MOUNT)


def at_its_scale(state):
    length = np.linalg.norm(state.relative_pose(1, 0)[0][:3, 3])

    def factor(each):
        measured = ScaleMeasurement(
            length / np.linalg.norm(each.relative_pose(1, 0)[0][:3, 3]), 0.1
        )
        return factors.scale_factor(each, (1, 0), measured, is_ground=True)

    return factor


@pytest.mark.parametrize("arrange", [rolled, at_rest, on_the_floor, at_its_scale])
def test_factors(state, arrange):
    factor = arrange(state)
    jacobian, residual = factor(state)
    np.testing.assert_allclose(residual, 0, atol=1e-5)
    expected = -numerical_jacobian(lambda each: factor(each)[1], state)
    np.testing.assert_allclose(jacobian, expected, atol=0.01 * np.abs(expected).max(axis=1).min())


def observed(point, twist, baseline_m, errors):
    """An exact pair with these errors: x, y and the inverse depth that it reports."""
    focal, aspect, center_x, center_y, radial, readout_s, scale, yaw, zoom, keystone, lag_s = errors

    def project(seconds, aside_m):
        at = poses.exp(twist * seconds) @ poses.pose_from(np.eye(3), (aside_m, 0, 0))
        x, y, z = poses.transform(poses.inverse(at), point[None])[0]
        ideal = np.array([x, y]) / z
        return ideal * (1 + focal + radial * ideal @ ideal + np.array([0, aspect]))

    row_s = readout_s * point[1] / point[2]
    left, (right_x, _) = project(row_s, 0), project(lag_s, baseline_m)
    right_x -= yaw * (1 + right_x**2) + zoom * right_x + keystone * right_x**2
    disparity = project(0, 0)[0] - right_x
    return np.r_[left + np.array([center_x, center_y]), disparity / baseline_m * (1 + scale)]


def test_calibration(random):
    point, twist = random.uniform((-3, -2, 5), (3, 2, 9)), random.normal(0, 0.5, 6)
    ideal = observed(point, twist, 0.1, np.zeros(camera_model.PARAMETERS))
    columns = [
        observed(point, twist, 0.1, error) for error in STEP * np.eye(camera_model.PARAMETERS)
    ]
    jacobian = camera_model.calibration_jacobian.py_func(*ideal, twist[None], 0, 0.1)
    np.testing.assert_allclose(jacobian, (columns - ideal).T / STEP, atol=2e-3, rtol=1e-3)


def test_the_window_equals_a_dense_schur_complement(state, random):
    points, window = random.uniform((-3, -2, 8), (3, 2, 12), (20, 3)), Window(3)

    def seen(state, points):
        views = np.array(
            [poses.transform(poses.inverse(pose), points) for pose in state.camera_poses]
        )
        return (np.dstack([views[..., :2], np.ones((3, 20))]) / views[..., 2:]).transpose(1, 0, 2)

    window.hosts[:20], window.observations[:20, :, :3] = 0, seen(state, points)
    window.observations[:20, :, 3:], window.landmarks[:20, :3] = 1e6, seen(state, points)[:, 0]
    system, _ = reprojection.linearize(
        window.problem(state), np.arange(20), state.size - CAMERA, True
    )

    by_poses = numerical_jacobian(lambda each: seen(each, points).ravel(), state)[
        :, CLONES : CLONES + 18
    ]
    changes = STEP * np.eye(60).reshape(60, 20, 3)
    by_points = np.array(
        [(seen(state, points + each) - seen(state, points)).ravel() for each in changes]
    ).T
    reduced = by_poses - by_points @ np.linalg.lstsq(by_points, by_poses, rcond=None)[0]
    block = slice(CLONES - CAMERA, CLONES - CAMERA + 18)
    np.testing.assert_allclose(
        np.triu(system[block, block]) / 1e6, np.triu(reduced.T @ reduced), atol=1e-3
    )
