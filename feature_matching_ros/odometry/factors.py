"""Factors on camera poses, each as a whitened Jacobian and residual."""

import math

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.odometry.error_state import GROUND_HEIGHT
from feature_matching_ros.odometry.state import State
from feature_matching_ros.odometry.visual.consensus import Consensus
from feature_matching_ros.odometry.visual.ground_scale import ScaleMeasurement
from feature_matching_ros.odometry.visual.pose_solver import twist_between

Factor = tuple[np.ndarray, np.ndarray]

REST_ANGLE = 0.002  # radians: less motion in the image than this is rest
_TYPICAL_INVERSE_DEPTH = 0.1
_PLANAR_SIGMAS = np.array([0.02, 0.02, 0.02])  # height in metres, roll and pitch: bumps, springs
_IDENTITY = np.eye(4)


def consensus_factor(state: State, slot: int, found: Consensus) -> Factor:
    """The motion from a slot to the newest frame, as two frames alone give it."""
    step, jacobian = state.relative_pose(slot, state.slots[-1])
    return found.whitening @ jacobian, found.whitening @ twist_between(step, found.step)


def zero_motion_factor(state: State, slot: int, inverse_depth: float) -> Factor:
    """The newest frame has not moved from a slot, as far as a still image shows that."""
    step, jacobian = state.relative_pose(slot, state.slots[-1])
    sigmas = np.repeat([REST_ANGLE / max(inverse_depth, _TYPICAL_INVERSE_DEPTH), REST_ANGLE], 3)
    return jacobian / sigmas[:, None], twist_between(step, _IDENTITY) / sigmas


def planar_factor(state: State, base_from_camera: np.ndarray) -> Factor:
    """The base has the roll and pitch of the first frame, and the height of the window's oldest."""
    camera_from_base, adjoint = poses.inverse(base_from_camera), poses.adjoint(base_from_camera)
    pose, of_pose = state.relative_pose(-1, state.slots[-1])
    step, of_step = state.relative_pose(state.slots[0], state.slots[-1])
    pose, step = base_from_camera @ (pose, step) @ camera_from_base
    jacobian = np.vstack([adjoint[2] @ of_step, adjoint[3:5] @ of_pose])
    residual = np.array([-step[2, 3], -pose[2, 1], pose[2, 0]])
    return jacobian / _PLANAR_SIGMAS[:, None], residual / _PLANAR_SIGMAS


def scale_factor(
    state: State, slots: tuple[int, int], measured: ScaleMeasurement, is_ground: bool = False
) -> Factor:
    """The distance between two slots is `measured.factor` times its estimate."""
    step, jacobian = state.relative_pose(*slots)
    along = step[:3, 3] @ step[:3, :3]
    row, logarithm = along @ jacobian[:3] / (along @ along + 1e-12), math.log(measured.factor)
    if is_ground:
        row[GROUND_HEIGHT], logarithm = -1.0, logarithm + state.values[GROUND_HEIGHT]
    return row[None] / measured.sigma, np.array([logarithm / measured.sigma])
