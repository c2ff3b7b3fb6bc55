"""A stereo camera's disparity offset, estimated by comparing its steps with the odometry's."""

import numpy as np

from feature_matching_ros.geometry import Camera
from feature_matching_ros.localization.verification import Fix
from feature_matching_ros.optimization.pose_graph import RelativePose

_ODOMETRY_SCALE_SIGMA = 0.005
_OFFSET_SIGMA_PX = 0.5
_OFFSET_WALK_PX = 0.01  # for each keyframe
_LEAST_RATIO_SIGMA = 0.01
_GATE = 4.0  # sigmas


class DisparityOffset:
    """A Kalman filter of the odometry's scale error and of the offset.

    A small yaw between the two cameras shifts every disparity. The landmarks then have another
    scale than the odometry, the more so the farther they are. That tells the two errors apart.
    """

    def __init__(self) -> None:
        self._state = np.zeros(2)
        self._covariance = np.diag(np.square([_ODOMETRY_SCALE_SIGMA, _OFFSET_SIGMA_PX]))

    @property
    def pixels(self) -> float:
        """To subtract from a measured disparity."""
        return float(self._state[1])

    def update(self, odometry: RelativePose, fix: Fix, applied_px: float, camera: Camera) -> None:
        """`fix` measures the same step, by landmarks from which `applied_px` was subtracted."""
        seen = fix.map_from_camera[:3, 3]
        direction = seen / max(seen @ seen, 1e-12)
        in_second = direction @ odometry.pose[:3, :3]
        variance = direction @ fix.covariance[:3, :3] @ direction + _LEAST_RATIO_SIGMA**2
        variance += in_second @ odometry.covariance[:3, :3] @ in_second
        # Near landmarks decide a translation, each by the square of its disparity.
        disparities = camera.fx * camera.baseline_m / fix.points[:, 2]
        jacobian = np.array([1.0, disparities.sum() / (disparities @ disparities)])
        expected = jacobian @ (self._state - (0, applied_px))
        innovation = odometry.pose[:3, 3] @ direction - 1 - expected
        self._covariance[1, 1] += _OFFSET_WALK_PX**2
        spread = self._covariance @ jacobian
        variance += jacobian @ spread
        if seen.any() and innovation**2 < _GATE**2 * variance:
            self._state += spread * innovation / variance
            self._covariance -= np.outer(spread, spread) / variance
