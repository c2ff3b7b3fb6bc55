"""Builds a map from whatever a user has: recordings, or overhead photos."""

import contextlib
import dataclasses
import functools
import itertools
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from feature_matching_ros.localization.describer import Describer
from feature_matching_ros.localization.map_file import PhotoMap
from feature_matching_ros.localization.map_format import MapDatabase, journal_of
from feature_matching_ros.localization.photos import Photo
from feature_matching_ros.mapping.map_store import locked
from feature_matching_ros.mapping.offline import map_recording
from feature_matching_ros.mapping.overhead.files import find_photos, holds_overhead_photos
from feature_matching_ros.mapping.overhead.writer import write_tiles
from feature_matching_ros.mapping.pose_file import PoseFile
from feature_matching_ros.mapping.slam import Mapper
from feature_matching_ros.mapping.survey import ContradictedPosesError, write_survey
from feature_matching_ros.odometry import EstimatorSettings
from feature_matching_ros.recordings.opening import open_recording
from feature_matching_ros.recordings.recording import Frame, Recording, Request
from feature_matching_ros.recordings.rectified import RectifiedFrame, rectified_frames
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.files import check_output, written_whole

_bar = functools.partial(tqdm, leave=False)


@dataclasses.dataclass
class Built:
    photo_count: int = 0  # keyframes, or tiles of overhead photos, that give fixes
    frame: str = ""  # what the map's coordinates are, in words
    warnings: list[str] = dataclasses.field(default_factory=list)
    loop_closures: int = 0  # joins of two parts count too
    unjoined_parts: int = 0  # they stay in the file, and give no fixes until a drive joins them


def build_map(
    inputs: Sequence[str | Path],
    out: str | Path,
    poses: str | Path | None = None,
    request: Request | None = None,
    *,
    extend: str | Path | None = None,
    base_from_camera: np.ndarray | None = None,
    odometry: EstimatorSettings | None = None,
) -> Built:
    """What `feature-matching map` does. A file at `out` stays as it is unless all goes well.

    `extend` is a map to start from. `base_from_camera` is the 4x4 mount of the left optical frame,
    in place of the recordings' own. Without poses, a new map's frame is the base's at the first
    frame.
    """
    paths, out, built = list(dict.fromkeys(map(Path, inputs))), Path(out), Built()
    _check_output(out, paths + ([Path(poses)] if poses else []))
    old = PhotoMap(extend) if extend else None
    recordings = [
        open_recording(path, request) for path in paths if not holds_overhead_photos(path)
    ]
    if len(recordings) < len(paths) and (recordings or poses):
        raise InputError("overhead photos place themselves: give no recording and no --poses")
    if old and old.is_overhead == bool(recordings):
        kind = "overhead photos" if old.is_overhead else "recordings"
        raise InputError(f"{old.path} is a map of {kind}, and only those can extend it")
    for recording in recordings if base_from_camera is not None else ():
        recording.base_from_camera = base_from_camera
    with _replacing(out) as partial:
        if not recordings:
            _from_overhead(partial, paths, old)
        elif poses:
            _from_poses(partial, recordings, PoseFile(Path(poses)), old, built.warnings)
        else:
            _by_slam(partial, recordings, odometry, old, built)
        photo_map = PhotoMap(partial)
        built.photo_count, built.frame = photo_map.photo_count, photo_map.frame
        if not built.photo_count:
            raise InputError("no landmarks were found: the images are blank, or have no depth")
    return built


def _check_output(out: Path, inputs: list[Path]) -> None:
    check_output(out, inputs)
    if out.exists() and holds_overhead_photos(out):  # as after `--out photos/*`
        raise InputError(f"{out} is a photo, or belongs to one: choose another --out")


@contextlib.contextmanager
def _replacing(out: Path) -> Iterator[Path]:
    with contextlib.ExitStack() as stack:
        if out.exists():
            stack.enter_context(locked(out))
        if journal_of(out).exists():  # SQLite would apply it to the new file
            with contextlib.suppress(InputError):
                MapDatabase(out).connection.close()  # rolls it back into the old one
            journal_of(out).unlink(missing_ok=True)
        partial = stack.enter_context(written_whole(out))
        try:
            yield partial
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"{out} cannot be written: {error}") from error


def _start_from(path: Path, old: PhotoMap | None) -> None:
    path.unlink(missing_ok=True)
    if old:
        with contextlib.closing(sqlite3.connect(path)) as copy:
            MapDatabase(old.path).connection.backup(copy)


def _by_slam(
    path: Path,
    recordings: list[Recording],
    odometry: EstimatorSettings | None,
    old: PhotoMap | None,
    built: Built,
) -> None:
    _start_from(path, old)
    with Mapper(path) as mapper:
        for recording in recordings:
            frames = (frame for frame, _ in _frames([recording], built.warnings))
            built.warnings += map_recording(mapper, recording, frames, odometry)
        if not old:  # the odometry is levelled at its first frame, where gravity is least certain
            mapper.save()
            mapper.keyframes.level()
    built.loop_closures, built.unjoined_parts = mapper.loop_closures, mapper.unjoined_parts


def _from_poses(
    path: Path,
    recordings: list[Recording],
    file: PoseFile,
    old: PhotoMap | None,
    warnings: list[str],
) -> None:
    """The poses are of the optical frame, or else of the base: the images tell which."""
    if all(recording.must_be_whole for recording in recordings):  # a bag's count may be off
        file.check_length(sum(recording.frame_count or 0 for recording in recordings))

    def write(mount_of: Callable[[Recording], np.ndarray]) -> None:
        _start_from(path, old)
        frames = _frames(recordings, warnings, file.check_length)
        mounted = ((frame, mount_of(recording)) for frame, recording in frames)
        write_survey(path, file.posed(mounted, warnings), file.path.name)

    try:
        write(lambda _: np.eye(4))
    except ContradictedPosesError:
        if any(recording.base_from_camera is None for recording in recordings):
            raise
        warnings.clear()
        write(lambda recording: np.asarray(recording.base_from_camera))


def _from_overhead(path: Path, inputs: list[Path], old: PhotoMap | None) -> None:
    try:  # rasterio is an extra, which a vehicle does not need
        from feature_matching_ros.mapping.overhead.georeference import Georeference, GroundFrame
        from feature_matching_ros.mapping.overhead.tiles import ground_photos
    except ModuleNotFoundError as error:
        raise InputError(f"overhead photos need {error.name}: pip install {error.name}") from error
    references = [Georeference.read(path) for path in _bar(find_photos(inputs), desc="checking")]
    frame, describer = GroundFrame.of(references), old.describer if old else Describer.for_new_map()
    if old and old.frame != str(frame):
        raise InputError(f"{old.path} is in {old.frame}, but the new photos are in {frame}")

    def new_tiles() -> Iterator[Photo]:
        with _bar(total=len(references), desc="describing", unit="photo", unit_scale=True) as bar:
            for reference in references:
                for photo, share in ground_photos(reference, frame, describer):
                    bar.update(min(share, len(references) - bar.n))
                    yield photo

    tiles = itertools.chain(map(old.photo, range(old.photo_count)) if old else (), new_tiles())
    path.unlink(missing_ok=True)
    write_tiles(path, tiles, describer, str(frame), functools.partial(_bar, desc="indexing"))


def _frames(
    recordings: list[Recording],
    warnings: list[str],
    check_count: Callable[[int], None] = lambda _: None,
) -> Iterator[tuple[RectifiedFrame, Recording]]:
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
        for frame in _bar(frames, total=recording.frame_count, desc="mapping", unit="frame"):
            yield dataclasses.replace(frame, number=first + frame.number), recording
        warnings += dict.fromkeys(recording.warnings)
    check_count(count)
