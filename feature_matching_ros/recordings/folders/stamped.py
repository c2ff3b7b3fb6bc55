"""Data sets whose images each have a stamp, so that the two sides need not have equal counts."""

import dataclasses
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.recordings.exposures import exposures
from feature_matching_ros.recordings.folders.images import image_files, read_frame
from feature_matching_ros.recordings.recording import (
    MAX_STAMP_NS,
    Frame,
    Recording,
    Request,
    pairing_tolerance_s,
)
from feature_matching_ros.recordings.text_tables import read_stamped_rows
from feature_matching_ros.support.errors import InputError


@dataclasses.dataclass(eq=False)
class StampedFile:
    stamp_ns: int
    path: Path


def listed_files(listing: Path, folder: Path, unit_ns: int) -> list[StampedFile]:
    """From rows of a stamp and a file's name in `folder`."""
    files: list[StampedFile] = []
    for row in read_stamped_rows(listing)[1]:
        if len(row.cells) < 2:
            raise row.error("a row has a stamp and a file's name")
        stamp_ns = row.nanoseconds(0, unit_ns)
        if not (files[-1].stamp_ns if files else -1) < stamp_ns <= MAX_STAMP_NS:
            raise row.error(
                f"the stamp {row.cells[0]} is out of range, or no later than the one before"
            )
        files.append(StampedFile(stamp_ns, folder / row.cells[1].replace("\\", "/")))
    return files


def named_files(folder: Path, unit_ns: int) -> list[StampedFile]:
    """Where there is no list, the names are the stamps."""
    paths = image_files(folder) if folder.is_dir() else []
    if not paths or not all(path.stem.replace(".", "", 1).isdecimal() for path in paths):
        raise InputError(f"{folder} holds no images that are all named by their stamps")
    files = [StampedFile(round(Decimal(path.stem) * unit_ns), path) for path in paths]
    if (last := max(files, key=_stamp_ns)).stamp_ns > MAX_STAMP_NS:
        raise InputError(f"the name of {last.path} is too large for a stamp")
    return sorted(files, key=_stamp_ns)


def paired_recording(
    path: Path,
    sensor: str,
    sides: Sequence[Sequence[StampedFile]],
    calibrations: Sequence[Calibration],
    request: Request,
) -> Recording:
    """An image without a partner is left out, as the data sets' own tools do."""
    warnings: list[str] = []
    sides = [_existing(files, warnings) for files in sides]
    rows = [[file] for file in sides[0]]
    if len(sides) == 2:
        tolerance_s = pairing_tolerance_s([file.stamp_ns for file in sides[0]], request)
        arrivals = [(side, file) for side, files in enumerate(sides) for file in files]
        arrivals.sort(key=lambda arrival: arrival[1].stamp_ns)
        rows = [[first, second] for first, second in exposures(arrivals, tolerance_s) if second]
        if alone := len(sides[0]) - len(rows):
            warnings.append(
                f"{alone} of the {len(sides[0])} images of {sides[0][0].path.parent} are left out: "
                f"they have no partner within {1000 * tolerance_s:.1f} ms (sync_tolerance_s)"
            )
        if not rows:
            raise InputError(warnings[-1])

    def frames() -> Iterator[Frame]:
        for row in rows:
            paths = [file.path for file in row]
            yield read_frame(row[0].stamp_ns, paths, sensor, calibrations, request.colour)

    recording = Recording(str(path), sensor, frames, len(rows), warnings=warnings)
    recording.must_be_whole, recording.is_raw = True, any(each.is_raw for each in calibrations)
    if len(calibrations) < 1 + (sensor == "stereo"):
        folder = sides[len(calibrations)][0].path.parent
        recording.missing_calibration = f"{folder} has no calibration"
    return recording


def _existing(files: Sequence[StampedFile], warnings: list[str]) -> list[StampedFile]:
    """People shorten a data set by deleting images, and leave its lists as they are."""
    existing = [file for file in files if file.path.is_file()]
    if len(existing) < len(files):
        first = next(file.path for file in files if not file.path.is_file())
        warnings.append(
            f"{len(files) - len(existing)} listed images are missing, the first being {first}"
        )
        if not existing:
            raise InputError(warnings[-1])
    return existing


def _stamp_ns(file: StampedFile) -> int:
    return file.stamp_ns
