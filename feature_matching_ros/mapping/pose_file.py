"""Gives a recording's frames their poses in the map, from a file."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.localization.filter_state import MAX_COORDINATE_M
from feature_matching_ros.mapping.survey import PosedImages
from feature_matching_ros.recordings.pose_files import read_poses
from feature_matching_ros.recordings.rectified import RectifiedFrame
from feature_matching_ros.support.errors import InputError

_LONGEST_GAP_S = 0.5  # between two stamped poses, if a frame is to lie between them
_SAME_STAMP_S = 0.002
_MAX_UNPOSED_SHARE = 0.1


class PoseFile:
    """Poses of the camera or of the base: one for each frame (KITTI), or with stamps (TUM)."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._poses, self._stamps = read_poses(path)
        if (far := np.flatnonzero(abs(self._poses).max(axis=(1, 2)) > MAX_COORDINATE_M)).size:
            raise InputError(f"{path}: pose {far[0] + 1} is not on Earth")
        if self._stamps is not None:
            self._stamps, first_rows = np.unique(self._stamps, return_index=True)
            self._poses = self._poses[first_rows]

    def check_length(self, frame_count: int) -> None:
        if self._stamps is None and len(self._poses) != frame_count:
            raise InputError(f"{self.path} has {len(self._poses)} poses for {frame_count} frames")

    def posed(
        self, frames: Iterable[tuple[RectifiedFrame, np.ndarray]], warnings: list[str]
    ) -> Iterator[PosedImages]:
        """Each frame comes with its raw optical frame's pose in the frame that the file follows."""
        stamps, unposed = [], 0
        for frame, posed_from_optical in frames:
            stamps.append(frame.stamp)
            if (map_from_posed := self._pose_of(frame)) is None:
                unposed += 1
            else:
                mount = posed_from_optical @ frame.images.optical_from_rectified
                yield PosedImages(frame.stamp, map_from_posed @ mount, frame.images)
        if unposed and self._stamps is not None:  # without stamps, `check_length` says it
            problem = (
                f"{self.path} has no pose for {unposed} of {len(stamps)} frames: "
                f"its stamps run from {self._stamps[0]:.3f} to {self._stamps[-1]:.3f} s, "
                f"and theirs from {min(stamps):.3f} to {max(stamps):.3f} s"
            )
            if unposed > _MAX_UNPOSED_SHARE * len(stamps):
                raise InputError(problem)
            warnings.append(problem)

    def _pose_of(self, frame: RectifiedFrame) -> np.ndarray | None:
        if self._stamps is None:
            return self._poses[frame.number] if frame.number < len(self._poses) else None
        after = int(np.searchsorted(self._stamps, frame.stamp - _SAME_STAMP_S))
        if after < len(self._stamps) and self._stamps[after] <= frame.stamp + _SAME_STAMP_S:
            return self._poses[after]
        if not 0 < after < len(self._stamps):
            return None
        start, end = self._stamps[after - 1 : after + 1]
        step = poses.log(poses.inverse(self._poses[after - 1]) @ self._poses[after])
        between = self._poses[after - 1] @ poses.exp(step * (frame.stamp - start) / (end - start))
        return between if end - start <= _LONGEST_GAP_S else None
