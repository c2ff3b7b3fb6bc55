"""From a camera's estimates to the vehicle's odometry, as REP 105 has it."""

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.poses import UNKNOWN_VARIANCE
from feature_matching_ros.odometry.estimate import Estimate, Status
from feature_matching_ros.ros.pose_topics import Motion

_UNKNOWN = UNKNOWN_VARIANCE * np.eye(6)
_FLOOR = 1e-12 * np.eye(6)  # filters invert a covariance, even that of the first pose


class BaseOdometry:
    """Keeps the odometry frame, whose origin is where the base frame first stood."""

    def __init__(self) -> None:
        self.restart(np.eye(4))

    def restart(self, odom_from_base: np.ndarray, covariance: np.ndarray | None = None) -> None:
        """The next estimate is a new estimator's first, with the base at this pose."""
        self._pose = odom_from_base
        self._covariance = self._inherited = _FLOOR if covariance is None else covariance + _FLOOR
        self._odom_from_first: np.ndarray | None = None
        self._frame: str | None = None
        self._base_from_camera = self._camera_from_base = np.eye(4)

    def carry_on(self) -> None:
        """As `restart`, from where the base last was."""
        self.restart(self._pose, self._covariance)

    def motion(self, estimate: Estimate, frame: str, base_from_camera: np.ndarray) -> Motion:
        previous_base_from_camera = self._base_from_camera
        is_new_frame = frame != self._frame
        if base_from_camera is not self._base_from_camera:
            self._base_from_camera = base_from_camera
            self._camera_from_base = poses.inverse(base_from_camera)
            self._base_from_camera_twist = poses.adjoint(base_from_camera)
        if self._odom_from_first is None:
            self._start = self._pose
        if self._odom_from_first is None or is_new_frame:
            self._frame, previous_base_from_camera = frame, base_from_camera
            self._odom_from_first = self._start @ base_from_camera
        if estimate.status is Status.LOST:
            return Motion(frame, self._pose, _UNKNOWN, np.zeros(6), _UNKNOWN)
        odom_from_camera = self._odom_from_first @ estimate.pose
        self._pose = odom_from_camera @ self._camera_from_base
        self._covariance = self._inherited + self._pose_covariance(estimate, odom_from_camera)
        twist, twist_covariance = np.zeros(6), _UNKNOWN
        if estimate.step_seconds > 0:
            step = previous_base_from_camera @ estimate.step @ self._camera_from_base
            twist = poses.log(step) / estimate.step_seconds
            per_second = self._base_from_camera_twist / estimate.step_seconds
            twist_covariance = _carried(per_second, estimate.step_covariance) + _FLOOR
        return Motion(frame, self._pose, self._covariance, twist, twist_covariance)

    def _pose_covariance(self, estimate: Estimate, odom_from_camera: np.ndarray) -> np.ndarray:
        """An error in the camera's heading also moves the base, by the lever between them."""
        assert self._odom_from_first is not None
        rotation = self._odom_from_first[:3, :3]
        lever = odom_from_camera[:3, 3] - self._pose[:3, 3]
        return _carried(poses.adjoint(poses.pose_from(rotation, lever)), estimate.covariance)


def _carried(jacobian: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    carried = jacobian @ covariance @ jacobian.T
    return (carried + carried.T) / 2
