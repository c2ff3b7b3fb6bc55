"""From the filter's state to the poses that are published."""

import math

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.poses import UNKNOWN_VARIANCE
from feature_matching_ros.odometry.error_state import (
    ANCHOR,
    ANCHOR_POSE,
    BODY_POSE,
    VELOCITY,
)
from feature_matching_ros.odometry.estimate import Estimate, Status
from feature_matching_ros.odometry.inertial.motion_model import unobserved_distance_m
from feature_matching_ros.odometry.state import LINEAR_ANGLE, State
from feature_matching_ros.support.kernels import kernel

_LEAST_VARIANCE = 1e-12  # keeps every covariance positive definite
_LEAST = _LEAST_VARIANCE * np.eye(6)
_LONGEST_UNSCALED_S, _UNSCALED_SHARE = 6.0, 0.25  # an arbitrary unit holds so long, to this sigma
_UNKNOWN = UNKNOWN_VARIANCE * np.eye(6)
_UNKNOWN_POSITION = np.diag([UNKNOWN_VARIANCE] * 3 + [0.0] * 3)


class Trajectory:
    def __init__(self) -> None:
        self.floor_mount: np.ndarray | None = None  # `base_from_camera`, to flatten the poses
        self._pose, self._position_covariance = np.eye(4), np.zeros((3, 3))
        self._metric_seconds, self._speed_mps = 0.0, 0.0
        self._is_continuous = True  # no frame has been lost since the last one in metres

    def lost(self, cause: str, inliers: np.ndarray) -> Estimate:
        pose, unknown = self._pose.copy(), _UNKNOWN.copy()
        self._is_continuous = False
        return Estimate(pose, unknown, Status.LOST, cause, np.eye(4), unknown, 0.0, inliers)

    def publish(
        self,
        state: State,
        step_from: int | None,
        status: Status,
        cause: str,
        inliers: np.ndarray,
        step_drift: np.ndarray = _LEAST,
    ) -> Estimate:
        """The newest clone's pose, and its step from another slot."""
        newest = state.slots[-1]
        step, step_covariance, seconds = np.eye(4), _UNKNOWN.copy(), 0.0
        if step_from is not None:
            step, jacobian = state.relative_pose(step_from, newest)
            step_covariance = state.covariance_of(jacobian) + step_drift + _LEAST
            seconds = state.seconds[newest] - state.seconds[step_from]
        pose, covariance = self.pose_of(state, newest)
        if status is Status.NO_SCALE:
            pose[:3, 3], step[:3, 3] = self._pose[:3, 3], 0.0
            for matrix in (covariance, step_covariance):
                matrix[:3], matrix[:, :3] = _UNKNOWN_POSITION[:3], _UNKNOWN_POSITION[:, :3]
        else:
            self._metric_seconds, self._is_continuous = state.seconds[newest], True
            self._position_covariance = covariance[:3, :3]
            self._speed_mps = math.hypot(*step[:3, 3].tolist()) / seconds if seconds else 0.0
        self._pose, step = pose, self._flattened(step)
        return Estimate(
            pose.copy(), covariance, status, cause, step, step_covariance, seconds, inliers
        )

    def propagated(self, state: State, seconds: float, status: Status) -> Estimate:
        """The body's pose between frames. Its step is its velocity over so many seconds."""
        state = state.copy()
        state.add_clone(0.0)
        pose, covariance = self.pose_of(state, state.slots[-1])
        axes, lever = state.poses[BODY_POSE, :3, :3].T, poses.skew(state.imu_position)
        velocity, rate = state.values[VELOCITY : VELOCITY + 6].reshape(2, 3)
        jacobian = np.eye(6, state.size, VELOCITY)
        jacobian[:3, VELOCITY : VELOCITY + 6] = np.hstack([axes, lever])
        step = poses.exp(np.concatenate([axes @ velocity + lever @ rate, rate]) * seconds)
        step_covariance = state.covariance_of(jacobian * seconds) + _LEAST * seconds**2
        return Estimate(
            pose, covariance, status, "", step, step_covariance, seconds, np.zeros(0, bool)
        )

    def pose_of(self, state: State, slot: int) -> tuple[np.ndarray, np.ndarray]:
        """With its covariance about the first frame's axes."""
        pose, jacobian = state.relative_pose(-1, slot)
        covariance = state.covariance_of((pose[:3, :3] @ jacobian.reshape(2, 3, -1)).reshape(6, -1))
        return self._flattened(pose), _with_second_order(covariance)

    def resume_in_metres(
        self, state: State, speed_mps: float, scaled: tuple[np.ndarray, float] | None = None
    ) -> None:
        """Places the window after a stretch with no scale, and allows for the error of that.

        `scaled` is how far the window has moved since a time, now that its unit is known.
        """
        if (missed_s := state.seconds[state.slots[0]] - self._metric_seconds) < 0:
            return
        anchor, speed_mps = state.poses[ANCHOR_POSE], max(speed_mps, self._speed_mps)
        anchor[:3, 3], missed_m = self._pose[:3, 3], unobserved_distance_m(speed_mps, missed_s)
        if scaled and self._is_continuous and missed_s < _LONGEST_UNSCALED_S:
            moved, since = scaled
            anchor[:3, 3] += moved
            missed_m = _UNSCALED_SHARE * math.hypot(*moved)
            missed_m += speed_mps * max(since - self._metric_seconds, 0.0)
        state.reset(ANCHOR, np.full(3, missed_m))
        state.covariances[:, :3, :3] += (
            anchor[:3, :3].T @ self._position_covariance @ anchor[:3, :3]
        )

    def _flattened(self, pose: np.ndarray) -> np.ndarray:
        """As if the base had only moved in x and y, and turned about z."""
        if self.floor_mount is None:
            return pose
        camera_from_base = poses.inverse(self.floor_mount)
        base = self.floor_mount @ pose @ camera_from_base
        yaw = math.atan2(base[1, 0] - base[0, 1], base[0, 0] + base[1, 1])
        flat = poses.pose_from(poses.rotation_from_rpy(0, 0, yaw), (base[0, 3], base[1, 3], 0))
        return camera_from_base @ flat @ self.floor_mount


@kernel
def _with_second_order(covariance: np.ndarray) -> np.ndarray:
    """A large error of rotation also shortens the path, and does not commute with a small one."""
    position = covariance[0, 0] + covariance[1, 1] + covariance[2, 2]
    rotation = covariance[3, 3] + covariance[4, 4] + covariance[5, 5]
    shortening = position * rotation / (8 + 4 * rotation**2)  # bounded by the path's length
    for axis in range(3):
        covariance[axis, axis] += shortening + _LEAST_VARIANCE
        covariance[3 + axis, 3 + axis] += (
            rotation * min(rotation, LINEAR_ANGLE**2) / 4 + _LEAST_VARIANCE
        )
    return covariance
