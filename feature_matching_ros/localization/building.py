"""Builds a map from whatever a user has: recordings, or overhead photos."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from feature_matching_ros.geometry.poses import BODY_FROM_OPTICAL
from feature_matching_ros.localization.describer import Describer
from feature_matching_ros.localization.photos import Photo
from feature_matching_ros.mapping.frame_poses import PoseFile, posed_by_odometry
from feature_matching_ros.mapping.keyframes import keyframe_photos
from feature_matching_ros.mapping.overhead.files import find_photos, holds_overhead_photos
from feature_matching_ros.mapping.overhead.writer import write_map
from feature_matching_ros.recordings.opening import open_recording
from feature_matching_ros.recordings.recording import Frame, Recording, Request
from feature_matching_ros.recordings.rectified import RectifiedFrame, rectified_frames
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.files import check_output

_bar = functools.partial(tqdm, leave=False)
_Source = tuple[Iterator[Photo], str]  # the photos, and what their coordinates are


@dataclasses.dataclass(frozen=True)
class Built:
    photo_count: int  # keyframes, or tiles of overhead photos
    frame: str  # what the map's coordinates are, in words
    warnings: list[str]


def build_map(
    inputs: Sequence[str | Path],
    out: str | Path,
    poses: str | Path | None = None,
    request: Request | None = None,
    base_from_camera: Callable[[Recording], np.ndarray] = lambda _: BODY_FROM_OPTICAL,
) -> Built:
    """What `feature-matching map` does. A file at `out` stays as it is unless all goes well.

    Without poses, the map's frame is the base's at the first frame.
    """
    paths, out = list(dict.fromkeys(map(Path, inputs))), Path(out)
    _check_output(out, paths + ([Path(poses)] if poses else []))
    recordings = [_with_depth(path, request) for path in paths if not holds_overhead_photos(path)]
    describer, warnings = Describer.for_new_map(), list[str]()
    if len(recordings) < len(paths):
        if recordings or poses:
            raise InputError("overhead photos place themselves: give no recording and no --poses")
        photos, frame = _from_overhead(paths, describer)
    elif poses:
        photos, frame = _from_poses(recordings, Path(poses), describer, warnings)
    elif len(recordings) == 1:
        drive = posed_by_odometry(
            _frames(recordings, warnings), base_from_camera(recordings[0]), warnings
        )
        photos, frame = keyframe_photos(drive, describer), "the vehicle's frame at the start"
    else:
        raise InputError("several recordings need --poses, to put them in one frame")
    count = write_map(out, photos, describer, frame, functools.partial(_bar, desc="indexing"))
    return Built(count, frame, warnings)


def _check_output(out: Path, inputs: list[Path]) -> None:
    check_output(out, inputs)
    if out.exists() and holds_overhead_photos(out):  # as after `--out photos/*`
        raise InputError(f"{out} is a photo, or belongs to one: choose another --out")


def _with_depth(path: Path, request: Request | None) -> Recording:
    recording = open_recording(path, request)
    if recording.sensor == "mono":
        raise InputError(f"{path} has one camera and no depth: a map needs stereo or RGB-D")
    return recording


def _from_overhead(inputs: list[Path], describer: Describer) -> _Source:
    try:  # rasterio is an extra, which a vehicle does not need
        from feature_matching_ros.mapping.overhead.georeference import Georeference, GroundFrame
        from feature_matching_ros.mapping.overhead.tiles import ground_photos
    except ModuleNotFoundError as error:
        raise InputError(f"overhead photos need {error.name}: pip install {error.name}") from error
    references = [Georeference.read(path) for path in _bar(find_photos(inputs), desc="checking")]
    frame = GroundFrame.of(references)

    def photos() -> Iterator[Photo]:
        with _bar(total=len(references), desc="describing", unit="photo", unit_scale=True) as bar:
            for reference in references:
                for photo, share in ground_photos(reference, frame, describer):
                    bar.update(min(share, len(references) - bar.n))
                    yield photo

    return photos(), str(frame)


def _from_poses(
    recordings: list[Recording], path: Path, describer: Describer, warnings: list[str]
) -> _Source:
    pose_file = PoseFile(path)
    if all(recording.must_be_whole for recording in recordings):  # a bag's count may be off
        pose_file.check_length(sum(recording.frame_count or 0 for recording in recordings))
    drive = pose_file.posed(_frames(recordings, warnings, pose_file.check_length), warnings)
    return keyframe_photos(drive, describer, str(path)), f"the frame of {path.name}"


def _frames(
    recordings: list[Recording],
    warnings: list[str],
    check_count: Callable[[int], None] = lambda _: None,
) -> Iterator[RectifiedFrame]:
    """Numbered on from one recording to the next, as the rows of a pose file are."""
    count = 0

    def counted(recording: Recording) -> Iterator[Frame]:
        """A bag's bad frames are skipped, but they too have their rows."""
        nonlocal count
        for frame in recording.frames():
            count += 1
            yield frame

    for recording in recordings:
        first = count
        frames = rectified_frames(
            dataclasses.replace(recording, frames=functools.partial(counted, recording))
        )
        for frame in _bar(frames, total=recording.frame_count, desc="describing", unit="frame"):
            yield dataclasses.replace(frame, number=first + frame.number)
        warnings += recording.warnings
    check_count(count)
