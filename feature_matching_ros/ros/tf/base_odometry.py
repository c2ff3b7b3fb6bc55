"""From the camera's estimates to the odometry of the base frame, as REP 105 defines it."""

import math
from typing import NamedTuple

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.frames import levelled
from feature_matching_ros.geometry.poses import UNKNOWN_VARIANCE
from feature_matching_ros.odometry.estimate import Estimate, Status
from feature_matching_ros.odometry.inertial.motion_model import (
    unobserved_distance_m,
    unobserved_rotation_rad,
)
from feature_matching_ros.ros.messages.pose_topics import OdometrySample

_UNKNOWN = UNKNOWN_VARIANCE * np.eye(6)
_FLOOR = 1e-12 * np.eye(6)  # filters invert a covariance, even that of the first pose


class BaseState(NamedTuple):
    """The base, in the last frame that was not lost."""

    stamp: float  # seconds; NaN if the pose was set and not estimated
    speed_mps: float
    pose: np.ndarray  # odom_from_base, 4x4
    covariance: np.ndarray  # 6x6

    def to_array(self) -> np.ndarray:
        return np.concatenate([self[:2], self.pose.ravel(), self.covariance.ravel()])

    @classmethod
    def from_array(cls, numbers: np.ndarray) -> "BaseState":
        return cls(numbers[0], numbers[1], numbers[2:18].reshape(4, 4), numbers[18:].reshape(6, 6))


class BaseOdometry:
    """Keeps the odometry frame, whose origin is the base frame's first position."""

    def __init__(self) -> None:
        self.restart()

    def restart(self, odom_from_base: np.ndarray | None = None) -> None:
        """The next estimate is a new estimator's first, with the base at this pose.

        Without a pose, the base starts at the origin, and gravity may level the odometry frame.
        """
        pose = np.eye(4) if odom_from_base is None else odom_from_base
        self.resume(BaseState(math.nan, 0.0, pose, _FLOOR), 0.0)
        self._may_level = odom_from_base is None

    def resume(self, last: BaseState, gap_s: float) -> None:
        """As `restart`, from the last known state. The covariance grows by the gap's motion."""
        sigmas = np.repeat(
            [unobserved_distance_m(last.speed_mps, gap_s), unobserved_rotation_rad(gap_s)], 3
        )
        self.last = last
        self.odom_from_first_camera: np.ndarray | None = None
        self._start, self._start_covariance = last.pose, last.covariance + np.diag(sigmas**2)
        self._may_level = False
        self._first_up: np.ndarray | None = None
        self._frame = ""
        self._base_from_camera = self._camera_from_base = np.eye(4)

    def update(
        self,
        estimate: Estimate,
        stamp: float,
        frame: str,
        base_from_camera: np.ndarray,
        up: np.ndarray | None = None,
    ) -> OdometrySample:
        """The odometry of `frame`, the base, at a camera frame.

        `up` points against gravity, in the first camera frame. Only the first pose's is used.
        """
        previous_mount = self._base_from_camera
        if base_from_camera is not self._base_from_camera:
            self._base_from_camera = base_from_camera
            self._camera_from_base = poses.inverse(base_from_camera)
            self._base_from_camera_twist = poses.adjoint(base_from_camera)
        if estimate.status is Status.LOST:
            return OdometrySample(frame, self.last.pose, _UNKNOWN, np.zeros(6), _UNKNOWN)
        if self.odom_from_first_camera is None and self._may_level:
            self._first_up = up
        if self.odom_from_first_camera is None or frame != self._frame:
            if self._first_up is not None:
                self._start = levelled(base_from_camera[:3, :3] @ self._first_up)
            self._frame, previous_mount = frame, base_from_camera
            self.odom_from_first_camera = self._start @ base_from_camera
        odometry = self._odometry(estimate, self.odom_from_first_camera, previous_mount)
        has_twist = estimate.step_seconds > 0
        speed_mps = math.hypot(*odometry.twist[:3].tolist()) if has_twist else self.last.speed_mps
        self.last = BaseState(stamp, speed_mps, odometry.pose, odometry.covariance)
        return odometry

    def between_frames(self, estimate: Estimate) -> OdometrySample | None:
        """The odometry of an estimate that was propagated from the last frame, if there was one."""
        if self.odom_from_first_camera is None:
            return None
        return self._odometry(estimate, self.odom_from_first_camera, self._base_from_camera)

    def _odometry(
        self, estimate: Estimate, odom_from_first: np.ndarray, previous_mount: np.ndarray
    ) -> OdometrySample:
        odom_from_camera = odom_from_first @ estimate.pose
        pose = odom_from_camera @ self._camera_from_base
        # A rotation error also moves the base, by its lever arm from the camera or from the start.
        lever_arm = odom_from_camera[:3, 3] - pose[:3, 3]
        covariance = _transformed(odom_from_first[:3, :3], lever_arm, estimate.covariance)
        if self._start_covariance[5, 5] > _FLOOR[5, 5]:
            lever_arm = self._start[:3, 3] - pose[:3, 3]
            covariance += _transformed(np.eye(3), lever_arm, self._start_covariance)
        else:
            covariance += self._start_covariance
        twist, twist_covariance = np.zeros(6), _UNKNOWN
        if estimate.step_seconds > 0:
            step = previous_mount @ estimate.step @ self._camera_from_base
            twist = poses.log(step) / estimate.step_seconds
            jacobian = self._base_from_camera_twist / estimate.step_seconds
            twist_covariance = _propagated(jacobian, estimate.step_covariance) + _FLOOR
        return OdometrySample(self._frame, pose, covariance, twist, twist_covariance)


def _transformed(rotation: np.ndarray, lever_arm: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    return _propagated(poses.adjoint(poses.pose_from(rotation, lever_arm)), covariance)


def _propagated(jacobian: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    product = jacobian @ covariance @ jacobian.T
    return (product + product.T) / 2
