"""What the odometry says of one frame."""

import dataclasses
import enum

import numpy as np


class Status(str, enum.Enum):
    """Compares equal to its text."""

    TRACKING = "tracking"
    DEAD_RECKONING = "dead_reckoning"  # the IMU or the wheels give the pose, without the camera
    LOST = "lost"  # the pose is the last good one
    NO_SCALE = "no_scale"  # one camera and no source of scale: only the rotation is known

    def __str__(self) -> str:
        return str(self.value)


@dataclasses.dataclass(frozen=True, repr=False)
class Estimate:
    """Poses are of the left optical frame; `geometry.poses` defines the covariances."""

    pose: np.ndarray  # first_from_current, 4x4
    covariance: np.ndarray  # of the pose, 6x6
    status: Status
    cause: str  # why the status is not TRACKING
    step: np.ndarray  # previous_from_current, 4x4
    step_covariance: np.ndarray  # 6x6
    step_seconds: float  # how long the step took; 0 where there is no step
    inliers: np.ndarray  # for each row of the matches, whether it fits the step
    up: np.ndarray | None = None  # against gravity, in the first frame; None without an IMU
    warnings: tuple[str, ...] = ()  # faulty sensors, and calibrations that have changed

    def in_frame(self, other_from_camera: np.ndarray) -> "Estimate":
        """The same motion for a frame that is rotated against the camera's, at the same place."""
        rotation, both = other_from_camera[:3, :3], np.zeros((6, 6))
        both[:3, :3] = both[3:, 3:] = rotation
        return dataclasses.replace(
            self,
            pose=other_from_camera @ self.pose @ other_from_camera.T,
            covariance=both @ self.covariance @ both.T,
            step=other_from_camera @ self.step @ other_from_camera.T,
            step_covariance=both @ self.step_covariance @ both.T,
            up=None if self.up is None else rotation @ self.up,
        )

    def with_warnings(self, warnings: tuple[str, ...]) -> "Estimate":
        return dataclasses.replace(self, warnings=warnings + self.warnings) if warnings else self

    def __repr__(self) -> str:
        x, y, z = self.pose[:3, 3]
        sigma_m = np.sqrt(self.covariance[:3, :3].trace())
        cause = f", cause={self.cause!r}" if self.cause else ""
        return (
            f"Estimate({self.status}, position=({x:.3f}, {y:.3f}, {z:.3f}) ± {sigma_m:.3g} m, "
            f"inliers={np.count_nonzero(self.inliers)}{cause})"
        )
