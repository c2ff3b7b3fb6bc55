"""The layout of the TUM RGB-D benchmark: `rgb/` and `depth/`, with their two lists."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from feature_matching_ros.recordings.folders.stamped import (
    StampedFile,
    listed_files,
    named_files,
    paired_recording,
)
from feature_matching_ros.recordings.recording import Frame, RawImage, Recording, Request
from feature_matching_ros.recordings.truth_files import add_truth_file
from feature_matching_ros.support.errors import InputError

_METRES_PER_UNIT = 1 / 5000
_TOLERANCE_S = 0.02  # its cameras are unsynchronised; this is the benchmark's limit


def open_tum(path: Path, request: Request) -> Recording | None:
    """None if the folder has another layout. Without the lists, the depth's unit is unknown."""
    if not (path / "rgb.txt").is_file():
        return None
    sensor = request.sensor or ("rgbd" if (path / "depth").is_dir() else "mono")
    if sensor == "stereo":
        raise InputError(f"{path} is no stereo recording: TUM's layout has one camera")
    sides = [_files(path, name) for name in ("rgb", "depth")[: 1 + (sensor == "rgbd")]]
    if len(sides) == 2:
        tolerance_s = max(_TOLERANCE_S, request.sync_tolerance_s)
        sides[1] = _nearest_depths(sides[0], sides[1], tolerance_s)
    recording = paired_recording(path, sensor, sides, request.calibrations, request)
    in_units = recording.frames

    def frames() -> Iterator[Frame]:
        for frame in in_units():
            if frame.depth and frame.depth.encoding == "mono16":
                metres = frame.depth.pixels * np.float32(request.depth_unit_m or _METRES_PER_UNIT)
                yield dataclasses.replace(frame, depth=RawImage(metres, "32FC1"))
            else:
                yield frame

    recording.frames, recording.depth_unit_m = frames, 1.0
    if (path / "groundtruth.txt").is_file():
        add_truth_file(recording, path / "groundtruth.txt")
    return recording


def _files(path: Path, name: str) -> list[StampedFile]:
    if (path / f"{name}.txt").is_file():
        return listed_files(path / f"{name}.txt", path, 10**9)
    return named_files(path / name, 10**9)


def _nearest_depths(
    images: list[StampedFile], depths: list[StampedFile], tolerance_s: float
) -> list[StampedFile]:
    """Under the images' stamps. The usual limit of a third of the period would drop many."""
    stamps_ns = np.array([depth.stamp_ns for depth in depths])
    nearest = [depths[np.abs(stamps_ns - image.stamp_ns).argmin()] for image in images]
    paired = [
        StampedFile(image.stamp_ns, depth.path)
        for image, depth in zip(images, nearest, strict=True)
        if abs(depth.stamp_ns - image.stamp_ns) <= 1e9 * tolerance_s
    ]
    if not paired:
        raise InputError(
            f"no depth of {depths[0].path.parent} is stamped within {1000 * tolerance_s:.0f} ms "
            "of an image (sync_tolerance_s)"
        )
    return paired
