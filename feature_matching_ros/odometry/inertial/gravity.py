"""Starts the filter's estimate of gravity, and levels the pose again after a blind rotation."""

import math

import numpy as np

from feature_matching_ros.geometry.poses import rotation_from_vector, skew
from feature_matching_ros.odometry.error_state import (
    ACCELEROMETER_BIAS,
    ANCHOR,
    ANCHOR_POSE,
    BODY,
    GRAVITY,
)
from feature_matching_ros.odometry.state import POSTERIOR, State

GRAVITY_MPS2 = 9.81
_BIAS_SIGMA, _MAGNITUDE_SIGMA = 0.15, 0.06  # m/s²


def up_direction(state: State) -> np.ndarray:
    """In the first frame of all."""
    gravity = state.poses[ANCHOR_POSE, :3, :3] @ state.values[GRAVITY : GRAVITY + 3]
    return gravity / -math.hypot(*gravity.tolist())


def reset(state: State, upward: np.ndarray, sigma_mps2: float) -> None:
    """`upward` is in the local frame, and the sigma is across it."""
    up = upward / np.linalg.norm(upward)
    state.values[GRAVITY : GRAVITY + 3] = -GRAVITY_MPS2 * up
    state.reset(ACCELEROMETER_BIAS, np.array([_BIAS_SIGMA] * 3 + [0.0] * 3))
    tilt = sigma_mps2**2 * (np.eye(3) - np.outer(up, up)) + _MAGNITUDE_SIGMA**2 * np.eye(3)
    state.covariances[:, GRAVITY : GRAVITY + 3, GRAVITY : GRAVITY + 3] = tilt
    # It was measured in the body's axes, so it shares the error of their rotation.
    jacobian = np.eye(3, state.size, GRAVITY)
    jacobian[:, BODY + 3 : BODY + 6] = skew(GRAVITY_MPS2 * up)
    state.transform(GRAVITY, jacobian)


def level_anchor(state: State, first_up: np.ndarray) -> None:
    """Tilts the local frame so that gravity has its earlier direction in the first frame.

    The tilt's error is then gravity's. The heading stays as uncertain as it was.
    """
    anchor, up = (
        state.poses[ANCHOR_POSE, :3, :3],
        state.values[GRAVITY : GRAVITY + 3] / -GRAVITY_MPS2,
    )
    wanted = first_up @ anchor
    axis = np.cross(up, wanted)
    sine = float(np.linalg.norm(axis)) + 1e-12
    anchor[:] = anchor @ rotation_from_vector(axis / sine * math.atan2(sine, up @ wanted))
    # Linearised over so large an angle, any measurement would seem to tell the heading.
    covariance = state.covariances[POSTERIOR, ANCHOR:BODY, ANCHOR:BODY].copy()
    state.reset(ANCHOR, np.zeros(6))
    state.covariances[:, ANCHOR:BODY, ANCHOR:BODY] = covariance
    jacobian = np.zeros((3, state.size))
    jacobian[:, ANCHOR + 3 : ANCHOR + 6] = np.outer(up, up)
    jacobian[:, GRAVITY : GRAVITY + 3] = skew(up) / GRAVITY_MPS2
    state.transform(ANCHOR + 3, jacobian)
