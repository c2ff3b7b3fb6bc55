"""Files of true poses. They serve only to score the result, so a bad one stops nothing."""

from pathlib import Path

import numpy as np

from feature_matching_ros.recordings.pose_files import read_poses
from feature_matching_ros.recordings.recording import Recording, StampedTruth
from feature_matching_ros.support.errors import InputError


def find_truth_file(path: Path) -> Path | None:
    """The file in or beside a recording that holds poses of its left optical frame."""
    name = path.name if path.is_dir() else path.stem
    places = (
        path / "poses.txt",
        path.parent / f"{name}.poses.txt",
        path.parent.parent / "poses" / f"{path.name}.txt",  # as KITTI's archives unpack
        path.parent / f"{name}-groundtruth.txt",  # as TUM RGB-D offers it beside a bag
        *([path.parent / "poses.txt"] if path.name == "mav0" else []),
    )
    return next((place for place in places if place.is_file()), None)


def add_truth_file(
    recording: Recording, file: Path, tracked_from_camera: np.ndarray | None = None
) -> None:
    """`tracked_from_camera` is the 4x4 optical frame in the frame whose poses the file has."""
    try:
        poses, stamps = read_poses(file)
        if tracked_from_camera is not None:
            poses = poses @ tracked_from_camera
        if len(poses) == recording.frame_count:
            recording.truth = poses
        elif stamps is None:
            raise InputError(f"{file} has {len(poses)} poses for {recording.frame_count} frames")
        else:
            stamps_ns, rows = np.unique(np.round(1e9 * stamps).astype(np.int64), return_index=True)
            truth = StampedTruth(stamps_ns, poses[rows], recording.frame_id, str(file))
            recording.stamped_truth = truth
    except (InputError, OSError) as error:
        recording.warnings.append(f"the result is not scored: {error}")
