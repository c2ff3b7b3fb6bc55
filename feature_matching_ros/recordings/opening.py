"""Detects a recording's format, and opens it."""

import dataclasses
from pathlib import Path

from feature_matching_ros.recordings import packed_pairs
from feature_matching_ros.recordings.folders.euroc import open_euroc
from feature_matching_ros.recordings.folders.images import open_image_folder
from feature_matching_ros.recordings.folders.kitti import open_kitti
from feature_matching_ros.recordings.folders.tum import open_tum
from feature_matching_ros.recordings.recording import Recording, Request
from feature_matching_ros.recordings.truth_files import add_truth_file, find_truth_file
from feature_matching_ros.recordings.videos import open_video
from feature_matching_ros.support.errors import InputError

_BAG_ENDINGS = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd", ".bag")


def open_recording(path: str | Path, request: Request | None = None) -> Recording:
    """A bag, a folder of KITTI, EuRoC or TUM RGB-D, a folder of images, or a video."""
    path, request = Path(path), request or Request()
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if len(request.calibrations) > 2:
        raise InputError("give one calibration, or two: the left camera's, then the right one's")
    if path.name == "metadata.yaml":
        path = path.parent
    recording = _open(path, request)
    recording.imu_calibration = request.imu_calibration or recording.imu_calibration
    recording.depth_unit_m = recording.depth_unit_m or request.depth_unit_m
    recording.is_raw |= any(each.is_raw for each in request.calibrations)
    if "truth" not in request.topics and (file := find_truth_file(path.resolve())):
        recording.stamped_truth = None
        add_truth_file(recording, file)
    return recording


def _open(path: Path, request: Request) -> Recording:
    if files := _bag_files(path):
        # The libraries for bags take a fifth of a second to import.
        from feature_matching_ros.recordings.bags.opening import open_bag

        return open_bag(path, files, request)
    if request.topics:
        raise InputError(f"{path} is not a bag, so it has no topics to choose from")
    if len(request.calibrations) == 2 and request.sensor in (None, "stereo"):
        as_one = _open_files(path, dataclasses.replace(request, sensor="mono"))
        if packed_pairs.is_packed(as_one, request.calibrations[0]):
            return packed_pairs.unpacked(as_one, *request.calibrations)
    return _open_files(path, request)


def _open_files(path: Path, request: Request) -> Recording:
    if not path.is_dir():
        return open_video(path, request)
    layouts = (layout(path, request) for layout in (open_kitti, open_euroc, open_tum))
    return next(filter(None, layouts), None) or open_image_folder(path, request)


def _bag_files(path: Path) -> list[Path]:
    candidates = path.iterdir() if path.is_dir() else [path]
    files = [
        file for file in candidates if file.name.endswith(_BAG_ENDINGS) and file.name[0] != "."
    ]
    # A recorder that stopped while it was compressing leaves a file in both forms.
    return [file for file in files if file.suffix != ".zstd" or file.with_suffix("") not in files]
