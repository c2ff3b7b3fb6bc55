"""What the odometry says of one frame."""

import dataclasses
import enum

import numpy as np


class Status(str, enum.Enum):
    """Compares equal to its text."""

    TRACKING = "tracking"
    LOST = "lost"  # the pose is the last good one
    NO_SCALE = "no_scale"  # one camera and no source of scale: only the rotation is known

    def __str__(self) -> str:
        return str(self.value)


@dataclasses.dataclass(frozen=True)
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
