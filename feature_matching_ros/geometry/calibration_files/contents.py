"""What the readers of all formats give, and how they read numbers."""

import dataclasses
from typing import Any

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.imu import ImuNoise
from feature_matching_ros.support.errors import InputError


@dataclasses.dataclass(frozen=True)
class CameraEntry:
    calibration: Calibration
    has_projection: bool = True  # False if the file has intrinsics only
    body_from_camera: np.ndarray | None = (
        None  # 4x4; the body is any frame that a rig's files share
    )


@dataclasses.dataclass
class Contents:
    """What one or more files say. A format may spread a rig over several files."""

    cameras: list[CameraEntry] = dataclasses.field(default_factory=list)
    body_from_imu: np.ndarray | None = None
    time_offset_s: float | None = None
    noise: ImuNoise | None = None
    right_from_left: np.ndarray | None = None

    def add(self, other: "Contents") -> None:
        """Where both say something, the earlier file counts."""
        self.cameras += other.cameras
        for name, value in vars(other).items():
            if getattr(self, name) is None:
                setattr(self, name, value)


def numbers(entry: Any) -> np.ndarray:
    """A list, a list of rows, text, or a matrix with `data`, as a flat array."""
    if isinstance(entry, dict):
        entry = entry["data"]
    if isinstance(entry, str):
        entry = entry.split()
    return np.array(entry, float).ravel()


def sized(name: str, entry: Any, *counts: int) -> np.ndarray:
    values = numbers(entry)
    if values.size not in counts:
        raise InputError(f"{name} must have {counts[0]} numbers, not {values.size}")
    if not np.isfinite(values).all():
        raise InputError(f"{name} holds a number that is not finite")
    return values


def rigid_pose(name: str, entry: Any) -> np.ndarray:
    """A 4x4 or 3x4 matrix, with its rotation made exact."""
    matrix = sized(name, entry, 16, 12).reshape(-1, 4)
    left, lengths, right = np.linalg.svd(matrix[:3, :3])
    is_rotation = np.allclose(lengths, 1, atol=0.05) and np.linalg.det(left @ right) > 0
    if not is_rotation or matrix[3:, :3].any():
        raise InputError(f"{name} is no rotation with a translation, row by row")
    return poses.pose_from(left @ right, matrix[:3, 3])
