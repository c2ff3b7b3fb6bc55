"""Tells which kind of recording a path is."""

from pathlib import Path

from feature_matching_ros.recordings.folders import open_image_folder
from feature_matching_ros.recordings.kitti import open_kitti
from feature_matching_ros.recordings.pose_files import read_poses
from feature_matching_ros.recordings.recording import Recording, Request
from feature_matching_ros.recordings.videos import open_video
from feature_matching_ros.support.errors import InputError

_BAG_ENDINGS = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd", ".bag")


def open_recording(path: str | Path, request: Request | None = None) -> Recording:
    """A bag, a KITTI folder, a folder of images or a video."""
    path, request = Path(path), request or Request()
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if len(request.calibrations) > 2:
        raise InputError("give one calibration, or two: the left camera's, then the right one's")
    if path.name == "metadata.yaml":
        path = path.parent
    if files := _bag_files(path):
        # The libraries for bags take a fifth of a second to import.
        from feature_matching_ros.recordings.bags import open_bag

        recording = open_bag(path, files, request)
    elif request.topics:
        raise InputError(f"{path} is not a bag, so it has no topics to choose from")
    elif path.is_dir():
        recording = open_kitti(path, request) or open_image_folder(path, request)
    else:
        recording = open_video(path, request)
    _add_truth(recording, path.resolve())
    return recording


def _bag_files(path: Path) -> list[Path]:
    candidates = path.iterdir() if path.is_dir() else [path]
    files = [
        file for file in candidates if file.name.endswith(_BAG_ENDINGS) and file.name[0] != "."
    ]
    # A recorder that stopped while it was compressing leaves a file in both forms.
    return [file for file in files if file.suffix != ".zstd" or file.with_suffix("") not in files]


def _add_truth(recording: Recording, path: Path) -> None:
    """True poses serve only to score the result, so a bad file of them stops nothing."""
    places = (
        path / "poses.txt",
        path.parent / f"{path.name if path.is_dir() else path.stem}.poses.txt",
        path.parent.parent / "poses" / f"{path.name}.txt",  # as KITTI's archives unpack
    )
    if file := next((place for place in places if place.is_file()), None):
        try:
            truth = read_poses(file).poses
            if len(truth) != recording.frame_count:
                raise InputError(
                    f"{file} has {len(truth)} poses for {recording.frame_count} frames"
                )
            recording.truth = truth
        except (InputError, OSError) as error:
            recording.warnings.append(f"the result is not scored: {error}")
