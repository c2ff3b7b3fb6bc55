"""KITTI's two layouts: the odometry benchmark's sequences, and the raw drives."""

from pathlib import Path

import numpy as np

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.stereo_layout import Orientation
from feature_matching_ros.recordings.folders.images import ImageFiles
from feature_matching_ros.recordings.recording import Recording, Request
from feature_matching_ros.recordings.text_tables import Row, read_rows
from feature_matching_ros.support.errors import InputError

_LEFT_CAMERAS = (0, 2)  # the grey pair, then the colour pair; each right camera is the next


def open_kitti(path: Path, request: Request) -> Recording | None:
    """None if the folder has neither layout."""
    for camera in _LEFT_CAMERAS:
        if (path / f"image_{camera}").is_dir():
            return _open_sequence(path, camera, request)
        if (path / f"image_0{camera}" / "data").is_dir():
            return _open_drive(path, camera, request)
    if (path / "calib.txt").exists() or (path / "image_1").exists():
        raise InputError(f"{path / 'image_0'} does not exist")
    return None


class _CalibrationFile:
    """Lines of a name and its numbers. It is read only where no other calibration is given."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._rows: dict[str, Row] = {
            row.cells[0].rstrip(":").lower(): row for row in read_rows(path)
        }

    def __getitem__(self, name: str) -> list[float]:
        if name.lower() not in self._rows:
            raise InputError(f"it has no line for {name}")
        return self._rows[name.lower()].numbers(1)

    def of_sequence(self, camera: int, size: tuple[int, int]) -> Calibration:
        return Calibration.from_matrices(*size, p=self[f"P{camera}"])

    def of_drive(self, camera: int, size: tuple[int, int]) -> Calibration:
        """The image size shows whether a drive is rectified (`sync`) or raw (`extract`)."""
        projection = self[f"P_rect_0{camera}"]
        if list(size) != self[f"S_0{camera}"]:
            return Calibration.from_matrices(*size, p=projection)
        k, d, r = (self[f"{name}_0{camera}"] for name in ("K", "D", "R_rect"))
        return Calibration.from_matrices(*size, k=k, d=d, r=r, p=projection)


def _open_sequence(path: Path, camera: int, request: Request) -> Recording:
    right = path / f"image_{camera + 1}"
    files = ImageFiles(path / f"image_{camera}", right, request)
    stamps_ns = files.stamps_ns(path / "times.txt")
    recording = _recording(path, files, stamps_ns, path / "calib.txt", camera, request)
    if (
        not request.sensor
        and files.sensor == "mono"
        and _calibrates(path / "calib.txt", camera + 1)
    ):
        recording.warnings.append(f"{right} does not exist: only one camera is used")
    return recording


def _open_drive(path: Path, camera: int, request: Request) -> Recording:
    left, right = path / f"image_0{camera}", path / f"image_0{camera + 1}"
    files = ImageFiles(left / "data", right / "data", request)
    stamps_ns = [_stamp_ns(row) for row in read_rows(left / "timestamps.txt")]
    files.check_stamps(stamps_ns, left / "timestamps.txt")
    calibration = path / "calib_cam_to_cam.txt"
    if not calibration.exists():
        calibration = path.resolve().parent / calibration.name  # one for all of a day's drives
    return _recording(path, files, stamps_ns, calibration, camera, request)


def _recording(
    path: Path,
    files: ImageFiles,
    stamps_ns: list[int],
    calibration: Path,
    camera: int,
    request: Request,
) -> Recording:
    if request.calibrations or not calibration.exists():
        recording = files.recording(path, stamps_ns, request.calibrations)
        if not request.calibrations:
            recording.missing_calibration = f"{calibration} does not exist"
        return recording
    file, size = _CalibrationFile(calibration), files.image_size()
    read = file.of_sequence if calibration.name == "calib.txt" else file.of_drive
    try:
        calibrations = [read(camera + side, size) for side in range(len(files.sides))]
        left, right = calibrations[0], calibrations[1] if len(calibrations) == 2 else None
        Orientation.of(left, right).camera(left, right)
    except InputError as error:
        raise InputError(f"the calibration {calibration} cannot be used: {error}") from error
    recording = files.recording(path, stamps_ns, calibrations)
    recording.is_rectified = calibrations[0].looks_rectified
    return recording


def _calibrates(file: Path, camera: int) -> bool:
    return file.is_file() and f"P{camera}".encode() in file.read_bytes()


def _stamp_ns(row: Row) -> int:
    try:
        return int(np.datetime64("T".join(row.cells), "ns").astype(np.int64))
    except ValueError as error:
        raise row.error("this is no time like 2011-09-26 13:02:25.964389445") from error
