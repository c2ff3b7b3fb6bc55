"""Folders of numbered images, from one camera or a pair."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path

import natsort

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.imaging.encodings import encoding_of
from feature_matching_ros.imaging.images import IMAGE_SUFFIXES, as_stored, read_image
from feature_matching_ros.recordings.recording import (
    MAX_STAMP_NS,
    Frame,
    RawImage,
    Recording,
    Request,
    pairing_tolerance_s,
)
from feature_matching_ros.recordings.text_tables import read_numbers
from feature_matching_ros.support.errors import InputError

ASSUMED_RATE_HZ = 10
_PAIR_FOLDERS = (("left", "right"), ("cam0/data", "cam1/data"))
_NANOSECONDS, _SECONDS = re.compile(r"1\d{18}"), re.compile(r"1\d{9}\.\d+")  # Unix times


def image_files(folder: Path) -> list[Path]:
    """In natural order, so that 2.png comes before 10.png, or in the order of their stamps."""
    files = [
        file
        for file in folder.iterdir()
        if file.suffix.lower() in IMAGE_SUFFIXES and not file.name.startswith(".")
    ]
    if stamps_ns := _named_stamps_ns(files):  # as a fraction, .5 is later than .25
        return [file for _, file in sorted(zip(stamps_ns, files, strict=True))]
    return natsort.natsorted(files, key=lambda file: file.name, alg=natsort.ns.IGNORECASE)


def read_frame(
    stamp_ns: int,
    files: Sequence[Path],
    sensor: str,
    calibrations: Sequence[Calibration],
    colour: bool,
) -> Frame:
    """From the left image's file, and that of the right image or of the depth."""
    try:
        image, second = (*(_read_raw(file, colour) for file in files), None)[:2]
    except (InputError, OSError) as error:
        return Frame(files[0].stem, stamp_ns, fault=str(error))
    left, right = (*calibrations, None, None)[:2]
    frame = Frame(
        files[0].stem, stamp_ns, image, left, colour_image=lambda: _read_raw(files[0], colour=True)
    )
    if sensor == "stereo":
        return dataclasses.replace(frame, right=second, right_calibration=right)
    return dataclasses.replace(frame, depth=second)


def _read_raw(file: Path, colour: bool) -> RawImage:
    pixels = read_image(file, as_stored(colour))
    return RawImage(pixels, encoding_of(pixels))


class ImageFiles:
    """The files of a camera, or of both cameras, checked for gaps before any is played."""

    def __init__(self, left: Path, right: Path | None, request: Request) -> None:
        has_right = right is not None and right.is_dir()
        self.sensor = request.sensor or ("stereo" if has_right else "mono")
        if self.sensor == "rgbd" or (self.sensor == "stereo" and not has_right):
            lacking = right if right and self.sensor == "stereo" else "a second camera"
            raise InputError(f"{left} is no {self.sensor} recording: {lacking} is missing")
        self._request, self.warnings = request, list[str]()
        self.folders = [left, right] if right and self.sensor == "stereo" else [left]
        self.sides = [image_files(folder) for folder in self.folders]
        if not self.sides[0]:
            raise InputError(f"{left} holds no images, bags or KITTI folders")
        self._check_pairs()
        self._check_exposures()

    def check_stamps(self, stamps_ns: Sequence[int], source: Path) -> None:
        files = self.sides[0]
        if len(stamps_ns) != len(files):
            raise InputError(
                f"unequal frame counts: {source} has {len(stamps_ns)} stamps, and "
                f"{self.folders[0]} has {len(files)} images{_first_gap(files, len(stamps_ns))}"
            )
        for file, before_ns, stamp_ns in zip(files, [-1, *stamps_ns], stamps_ns, strict=False):
            if not before_ns < stamp_ns <= MAX_STAMP_NS:
                raise InputError(
                    f"{source} stamps {file.name} with {stamp_ns / 1e9:g}: "
                    "stamps are seconds, from 0 to 2^31, and each is later than the one before"
                )

    def stamps_ns(self, times: Path) -> list[int]:
        """From a file of seconds, or else from names that are stamps, or else at a set rate."""
        if times.exists():
            stamps = [
                round(Decimal(str(s)) * 10**9) for s in read_numbers(times, [1])[:, 0].tolist()
            ]
            self.check_stamps(stamps, times)
            return stamps
        if stamps := _named_stamps_ns(self.sides[0]):
            return stamps
        self.warnings.append(
            f"{times} does not exist: speeds assume {ASSUMED_RATE_HZ} frames a second"
        )
        return [number * 10**9 // ASSUMED_RATE_HZ for number in range(len(self.sides[0]))]

    def image_size(self) -> tuple[int, int]:
        height, width = read_image(self.sides[0][0]).shape
        return width, height

    def recording(
        self, path: Path, stamps_ns: Sequence[int], calibrations: Sequence[Calibration]
    ) -> Recording:
        def frames() -> Iterator[Frame]:
            for stamp_ns, *files in zip(stamps_ns, *self.sides, strict=True):
                yield read_frame(stamp_ns, files, self.sensor, calibrations, self._request.colour)

        recording = Recording(str(path), self.sensor, frames, len(stamps_ns), must_be_whole=True)
        recording.warnings += self.warnings
        if len(calibrations) < len(self.sides):
            recording.missing_calibration = f"{self.folders[len(calibrations)]} has no calibration"
        return recording

    def _check_pairs(self) -> None:
        """Files pair by their order. Where the sides share names, those must agree."""
        stems = [{file.stem for file in side} for side in self.sides]
        counts = " and ".join(
            f"{folder} has {len(side)} images"
            for folder, side in zip(self.folders, self.sides, strict=True)
        )
        unequal = (
            f"unequal frame counts: {counts}" if len(self.sides[0]) != len(self.sides[-1]) else ""
        )
        if stems[0] & stems[-1]:
            for side, other_stems, other in zip(
                self.sides, stems[::-1], self.folders[::-1], strict=True
            ):
                if alone := next((file for file in side if file.stem not in other_stems), None):
                    raise InputError(
                        f"{other / alone.name} is missing" + (unequal and f" ({unequal})")
                    )
        if unequal:
            raise InputError(unequal)

    def _check_exposures(self) -> None:
        """If each camera lost a different frame, the counts are equal but the stamps differ."""
        left_ns, right_ns = map(_named_stamps_ns, (self.sides[0], self.sides[-1]))
        tolerance_ns = 1e9 * pairing_tolerance_s(left_ns, self._request)
        for index, stamps_ns in enumerate(zip(left_ns, right_ns, strict=False)):
            if (gap_ns := abs(stamps_ns[0] - stamps_ns[1])) > tolerance_ns:
                raise InputError(
                    f"{self.sides[0][index]} and {self.sides[-1][index]} would be a pair, but are "
                    f"stamped {gap_ns / 1e6:.1f} ms apart: remove the images that have no partner, "
                    "or raise sync_tolerance_s"
                )


def open_image_folder(path: Path, request: Request) -> Recording:
    """Images in the folder itself, or in a `left` and a `right` one."""
    pairs = ((path / left, path / right) for left, right in _PAIR_FOLDERS)
    left, right = next((pair for pair in pairs if pair[0].is_dir()), (path, None))
    files = ImageFiles(left, right, request)
    return files.recording(path, files.stamps_ns(path / "times.txt"), request.calibrations)


def _named_stamps_ns(files: Sequence[Path]) -> list[int]:
    """Empty unless every name is a Unix time."""
    for pattern, unit_ns in ((_NANOSECONDS, 1), (_SECONDS, 10**9)):
        if all(pattern.fullmatch(file.stem) for file in files):
            return [round(Decimal(file.stem) * unit_ns) for file in files]
    return []


def _first_gap(files: Sequence[Path], expected_count: int) -> str:
    """Names the first file that a numbering from 0 lacks."""
    if not all(file.stem.isdecimal() for file in files):
        return ""
    first, missing = files[0], set(range(expected_count)) - {int(file.stem) for file in files}
    if not missing or len(files) > expected_count:
        return ""
    return f": {first.with_stem(str(min(missing)).zfill(len(first.stem)))} is missing"
