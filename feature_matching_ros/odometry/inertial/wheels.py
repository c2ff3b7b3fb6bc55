"""Wheel odometry as a factor between two camera poses."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.geometry import poses
from feature_matching_ros.odometry.error_state import WHEEL_ROTATION, WHEEL_SCALE, WHEEL_YAW_SCALE
from feature_matching_ros.odometry.state import State
from feature_matching_ros.tracking.samples import SampleBuffer

MAX_SPEED_MPS, MAX_YAW_RATE = 150.0, 50.0
_LONGEST_HOLD_S, _LONGEST_GAP_S = 0.5, 2.0
_SPEED_SIGMA, _SLIP_SHARE, _SIDESLIP_SHARE = 0.005, 0.02, 0.03  # m/s, and shares of the distance
_YAW_RATE_SIGMA, _YAW_SLIP_SHARE, _YAW_SIGMA_PER_M = 0.003, 0.05, 0.003
_INTERPOLATION_SHARE = 0.2  # of the change between two samples
_HOLD_ACCELERATION = 2.0  # m/s², and rad/s²
_PIVOT_SIGMA_M = 0.5  # from the base frame to the point that the vehicle turns about
_TILT_SIGMA_PER_M = 0.01  # of the ground's slope


class WheelMotion(NamedTuple):
    """Forward, left and yaw, integrated over an interval. The yaw is NaN if it is not measured."""

    amounts: np.ndarray
    sigmas: np.ndarray

    @property
    def distance_m(self) -> float:
        return math.hypot(self.amounts[0], self.amounts[1])


class Wheels:
    def __init__(self) -> None:
        self.buffer = SampleBuffer("wheels", (MAX_SPEED_MPS, MAX_SPEED_MPS, MAX_YAW_RATE))

    def add(self, stamp: ArrayLike, velocity_mps: ArrayLike, yaw_rate: ArrayLike | None) -> None:
        self.buffer.add(stamp, (velocity_mps, 2), (yaw_rate, 1))

    def motion(self, start: float, end: float) -> WheelMotion | None:
        """None unless the samples cover the interval."""
        if not len(self.buffer.rows) or not end - start <= _LONGEST_GAP_S:
            return None
        rows = self.buffer.between(start - _LONGEST_GAP_S, end + 1e-6)
        rows = rows[max(int(rows[:, 0].searchsorted(start, "right")) - 1, 0) :]
        if (
            not len(rows)
            or (held_s := max(rows[0, 0] - start, end - rows[-1, 0], 0)) > _LONGEST_HOLD_S
        ):
            return None
        stamps, seconds = rows[:, 0] - start, end - start
        knots = np.concatenate([[0], stamps[(stamps > 0) & (stamps < seconds)], [seconds]])
        rates = np.array([np.interp(knots, stamps, column) for column in rows.T[1:]])
        periods = np.diff(knots)
        amounts = (rates[:, 1:] + rates[:, :-1]) @ periods / 2
        distance_m = float(np.abs(rates[:2, 1:] + rates[:2, :-1]).sum(axis=0) @ periods / 2)
        sigmas = _INTERPOLATION_SHARE * np.abs(np.diff(rates)).max(axis=1) * periods.max()
        sigmas += _HOLD_ACCELERATION * held_s * min(held_s, seconds) / 2
        sigmas += np.array([_SPEED_SIGMA, _SPEED_SIGMA, _YAW_RATE_SIGMA]) * seconds
        sigmas += np.array([_SLIP_SHARE, _SIDESLIP_SHARE, _YAW_SIGMA_PER_M]) * distance_m
        sigmas[2] += _YAW_SLIP_SHARE * abs(amounts[2])
        return WheelMotion(amounts, sigmas)


def wheel_factor(
    state: State, motion: WheelMotion, base_from_camera: np.ndarray, with_tilt: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The whitened Jacobian and residual, between the two newest clones.

    The wheels measure an arc, whose chord lies along the base's heading at half time. With
    `with_tilt`, the vehicle also rolls and pitches no faster than the ground does.
    """
    step, step_jacobian = state.relative_pose(state.slots[-2], state.slots[-1])
    step = base_from_camera @ step @ poses.inverse(base_from_camera)
    step_jacobian = poses.adjoint(base_from_camera) @ step_jacobian
    rotation = poses.rotation_vector(step)
    half = poses.rotation_from_vector(rotation / 2)
    correction = poses.rotation_from_vector(state.values[WHEEL_ROTATION : WHEEL_ROTATION + 3])
    chord = correction @ half.T @ step[:3, 3]
    scale, yaw_scale = 1 + state.values[WHEEL_SCALE], 1 + state.values[WHEEL_YAW_SCALE]
    angle = math.hypot(*rotation)
    forward, left, yaw = motion.amounts.tolist()
    arc = np.array([forward, left, 0.0]) * (math.sin(angle / 2) / (angle / 2) if angle else 1.0)

    jacobian, cross = step_jacobian.copy(), poses.skew(arc / scale)
    jacobian[:3] = scale * (correction @ half @ step_jacobian[:3] + cross @ step_jacobian[3:] / 2)
    jacobian[:3, WHEEL_SCALE] = arc / scale
    jacobian[:3, WHEEL_ROTATION : WHEEL_ROTATION + 3] = -scale * cross
    jacobian[5] *= yaw_scale
    jacobian[5, WHEEL_YAW_SCALE] = yaw / yaw_scale
    residual = np.concatenate([arc - scale * chord, -rotation[:2], [yaw - yaw_scale * rotation[2]]])
    along, aside, of_yaw = motion.sigmas.tolist()
    pivot = _PIVOT_SIGMA_M * angle
    tilt = 1e-4 + _TILT_SIGMA_PER_M * math.sqrt(motion.distance_m)
    sigmas = np.array([along + pivot / 5, aside + pivot, aside + pivot, tilt, tilt, of_yaw])
    used = [0, 1, 2, *([3, 4] if with_tilt else []), *([] if math.isnan(yaw) else [5])]
    return (jacobian / sigmas[:, None])[used], (residual / sigmas)[used]
