"""Drift: the relative pose error per distance, as KITTI's odometry benchmark defines it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

KITTI_LENGTHS_M = (100, 200, 300, 400, 500, 600, 700, 800)
_SHORT_LENGTHS_M = ((25, 50), (10, 20), (1, 2), (0.25, 0.5))


class Drift(NamedTuple):
    translation_percent: float
    rotation_deg_per_100m: float
    lengths_m: tuple[float, ...]  # those that fitted into the path


def drift(
    poses: np.ndarray, truth: np.ndarray | None, lengths_m: Sequence[float] | None = None
) -> Drift | None:
    """The mean error over all segments of these lengths, or None if the path is too short.

    `poses` and `truth` are (n, 4, 4) poses of the same frame, in metres. `poses` may stop early,
    and `truth` may have rows of NaN. The lengths are KITTI's by default, or less on a short path.
    """
    if truth is None:
        return None
    has_truth = np.flatnonzero(np.isfinite(truth[: len(poses)]).all(axis=(1, 2)))
    if len(has_truth) < 2:
        return None
    poses, truth = poses[has_truth], truth[has_truth]
    steps_m = np.linalg.norm(np.diff(truth[:, :3, 3], axis=0, prepend=truth[:1, :3, 3]), axis=1)
    path_m = np.cumsum(steps_m)
    for candidates in [lengths_m] if lengths_m else [KITTI_LENGTHS_M, *_SHORT_LENGTHS_M]:
        if fitting := tuple(length for length in candidates if length <= path_m[-1]):
            errors = [_errors(poses, truth, path_m, length) / length for length in fitting]
            translation, rotation = 100 * np.hstack(errors).mean(axis=1)
            return Drift(float(translation), float(rotation), fitting)
    return None


def _errors(
    poses: np.ndarray, truth: np.ndarray, path_m: np.ndarray, length_m: float
) -> np.ndarray:
    """Metres and degrees, for the segment that starts at each frame."""
    ends = np.searchsorted(path_m, path_m + length_m)
    starts = np.flatnonzero(ends < len(path_m))
    motion, true_motion = (
        np.linalg.solve(each[starts], each[ends[starts]]) for each in (poses, truth)
    )
    error = np.linalg.solve(motion, true_motion)
    cosines = (np.einsum("nii->n", error[:, :3, :3]) - 1) / 2
    angles = np.degrees(np.arccos(cosines.clip(-1, 1)))
    return np.array([np.linalg.norm(error[:, :3, 3], axis=1), angles])
