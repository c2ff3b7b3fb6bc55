"""From a camera's estimates to the vehicle's odometry, as REP 105 has it."""

import math
from typing import NamedTuple

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.poses import UNKNOWN_VARIANCE
from feature_matching_ros.odometry.estimate import Estimate, Status
from feature_matching_ros.odometry.path import unobserved_distance_m, unobserved_rotation_rad
from feature_matching_ros.ros.messages.pose_topics import OdometrySample

_UNKNOWN = UNKNOWN_VARIANCE * np.eye(6)
_FLOOR = 1e-12 * np.eye(6)  # filters invert a covariance, even that of the first pose


class LastObserved(NamedTuple):
    """The base, in the last frame that was not lost."""

    stamp: float  # NaN if the pose was given and not seen
    speed_mps: float
    pose: np.ndarray
    covariance: np.ndarray

    def numbers(self) -> np.ndarray:
        return np.concatenate([self[:2], self.pose.ravel(), self.covariance.ravel()])

    @classmethod
    def of(cls, numbers: np.ndarray) -> "LastObserved":
        return cls(numbers[0], numbers[1], numbers[2:18].reshape(4, 4), numbers[18:].reshape(6, 6))


class BaseOdometry:
    """Keeps the odometry frame, whose origin is where the base frame first stood."""

    def __init__(self) -> None:
        self.restart(np.eye(4))

    def restart(self, odom_from_base: np.ndarray) -> None:
        """The next estimate is a new estimator's first, with the base at this pose."""
        self.carry_on(LastObserved(math.nan, 0.0, odom_from_base, _FLOOR), 0.0)

    def carry_on(self, last: LastObserved, unseen_s: float) -> None:
        """As `restart`, from where the base was last seen, owning up to how it may have moved."""
        sigmas = np.repeat(
            [unobserved_distance_m(last.speed_mps, unseen_s), unobserved_rotation_rad(unseen_s)], 3
        )
        self.last = last
        self._start, self._inherited = last.pose, last.covariance + np.diag(sigmas**2)
        self._odom_from_first: np.ndarray | None = None
        self._frame: str | None = None
        self._base_from_camera = self._camera_from_base = np.eye(4)

    def motion(
        self, estimate: Estimate, stamp: float, frame: str, base_from_camera: np.ndarray
    ) -> OdometrySample:
        previous_base_from_camera = self._base_from_camera
        is_new_frame = frame != self._frame
        if base_from_camera is not self._base_from_camera:
            self._base_from_camera = base_from_camera
            self._camera_from_base = poses.inverse(base_from_camera)
            self._base_from_camera_twist = poses.adjoint(base_from_camera)
        if self._odom_from_first is None or is_new_frame:
            self._frame, previous_base_from_camera = frame, base_from_camera
            self._odom_from_first = self._start @ base_from_camera
        if estimate.status is Status.LOST:
            return OdometrySample(frame, self.last.pose, _UNKNOWN, np.zeros(6), _UNKNOWN)
        odom_from_camera = self._odom_from_first @ estimate.pose
        pose = odom_from_camera @ self._camera_from_base
        # An error of heading also moves the base, by its lever: from the camera, or from the start.
        lever = odom_from_camera[:3, 3] - pose[:3, 3]
        covariance = _levered(self._odom_from_first[:3, :3], lever, estimate.covariance)
        if self._inherited[5, 5] > _FLOOR[5, 5]:
            covariance += _levered(np.eye(3), self._start[:3, 3] - pose[:3, 3], self._inherited)
        else:
            covariance += self._inherited
        twist, twist_covariance, speed_mps = np.zeros(6), _UNKNOWN, self.last.speed_mps
        if estimate.step_seconds > 0:
            step = previous_base_from_camera @ estimate.step @ self._camera_from_base
            twist = poses.log(step) / estimate.step_seconds
            per_second = self._base_from_camera_twist / estimate.step_seconds
            twist_covariance = _carried(per_second, estimate.step_covariance) + _FLOOR
            speed_mps = math.hypot(*twist[:3].tolist())
        self.last = LastObserved(stamp, speed_mps, pose, covariance)
        return OdometrySample(frame, pose, covariance, twist, twist_covariance)


def _levered(rotation: np.ndarray, lever: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    return _carried(poses.adjoint(poses.pose_from(rotation, lever)), covariance)


def _carried(jacobian: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    carried = jacobian @ covariance @ jacobian.T
    return (carried + carried.T) / 2
