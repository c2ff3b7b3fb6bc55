"""The layout of EuRoC and TUM-VI: `mav0/{cam0,cam1,imu0}`, each with a `data.csv`."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.calibration_files import euroc_sensor_files, read_rig
from feature_matching_ros.recordings.folders.stamped import (
    StampedFile,
    listed_files,
    named_files,
    paired_recording,
)
from feature_matching_ros.recordings.motion import ImuSamples
from feature_matching_ros.recordings.recording import Frame, Recording, Request
from feature_matching_ros.recordings.text_tables import read_stamped_rows
from feature_matching_ros.recordings.truth_files import add_truth_file
from feature_matching_ros.support.errors import InputError

_TRUTH_FOLDERS = ("state_groundtruth_estimate0", "mocap0")  # both hold poses of the IMU
_IMU_COLUMNS = (
    "time|stamp",
    *(rf"(^w|gyr|omega|angular).*{axis}$" for axis in "xyz"),
    *(rf"(^a(?!ng)|acc).*{axis}$" for axis in "xyz"),
)


def open_euroc(path: Path, request: Request) -> Recording | None:
    """None if the folder has another layout, or only the images."""
    root = path / "mav0" if (path / "mav0").is_dir() else path
    marks = ("cam0/data.csv", "cam0/sensor.yaml", "imu0/data.csv")
    if root == path and not any((root / mark).exists() for mark in marks):
        return None
    sensor = request.sensor or ("stereo" if (root / "cam1").is_dir() else "mono")
    if sensor == "rgbd":
        raise InputError(f"{path} is no rgbd recording: EuRoC's layout has no depth")
    sides = [_files(root / name) for name in ("cam0", "cam1")[: 1 + (sensor == "stereo")]]
    calibrations, imu_calibration = request.calibrations, request.imu_calibration
    if files := euroc_sensor_files(root):
        try:
            rig = read_rig(
                *(file for file in files if len(sides) == 2 or file.parent.name != "cam1")
            )
            calibrations, imu_calibration = calibrations or rig.cameras, imu_calibration or rig.imu
        except InputError:
            if not calibrations:  # otherwise they replace these files
                raise
    recording = paired_recording(path, sensor, sides, calibrations, request)
    if (imu_file := root / "imu0/data.csv").is_file():
        try:
            _add_imu(recording, imu_file, sides[0])
            recording.imu_calibration = imu_calibration
        except InputError as error:
            recording.warnings.append(f"the IMU is not used: {error}")
    for file in (root / name / "data.csv" for name in _TRUTH_FOLDERS):
        if imu_calibration and file.is_file():
            add_truth_file(recording, file, poses.inverse(imu_calibration.camera_from_imu))
            break
    return recording


def read_imu_samples(path: Path) -> ImuSamples:
    """Samples that are not finite, or out of order, are kept for the estimator to name."""
    headings, rows = read_stamped_rows(path)
    columns, width = _imu_columns(headings)
    for row in rows:
        if len(row.cells) != width:
            raise row.error(
                f"{len(row.cells)} values, not {width}: "
                "a stamp in nanoseconds, the angular velocity and the acceleration"
            )
    stamps_ns = np.array([row.nanoseconds(columns[0], 1) for row in rows], np.int64)
    table = np.array([[row.number(each, finite=False) for each in columns[1:]] for row in rows])
    return ImuSamples(stamps_ns, table[:, :3], table[:, 3:])


def _imu_columns(headings: list[list[str]]) -> tuple[list[int], int]:
    """The places of EuRoC's seven columns, as a header gives them, and the number of columns."""
    for cells in headings:
        names = [re.sub(r"#|\[.*\]|\(.*\)", "", cell).strip().lower() for cell in cells]
        found = [
            [column for column, name in enumerate(names) if re.search(pattern, name)]
            for pattern in _IMU_COLUMNS
        ]
        if all(len(columns) == 1 for columns in found):
            return [columns[0] for columns in found], len(cells)
    return list(range(len(_IMU_COLUMNS))), len(_IMU_COLUMNS)


def _files(camera: Path) -> list[StampedFile]:
    if (camera / "data.csv").is_file():
        return listed_files(camera / "data.csv", camera / "data", 1)
    return named_files(camera / "data", 1)


def _add_imu(recording: Recording, file: Path, files: list[StampedFile]) -> None:
    stamps_ns, angular_velocity, acceleration = read_imu_samples(file)
    assert acceleration is not None
    if stamps_ns.max() < files[0].stamp_ns or stamps_ns.min() > files[-1].stamp_ns:
        raise InputError(f"the stamps of {file}, as nanoseconds, are not in the time of the images")
    # The smallest stamp from each row on: one stamp far in the future then holds no others back.
    due_ns, images = np.minimum.accumulate(stamps_ns[::-1])[::-1], recording.frames

    def frames() -> Iterator[Frame]:
        start = 0
        for number, frame in enumerate(images(), 1):
            is_last = number == recording.frame_count
            end = len(due_ns) if is_last else int(np.searchsorted(due_ns, frame.stamp_ns, "right"))
            rows, start = slice(start, end), end
            samples = ImuSamples(stamps_ns[rows], angular_velocity[rows], acceleration[rows])
            yield dataclasses.replace(frame, imu=samples) if len(samples.stamps_ns) else frame

    recording.frames, recording.sources["imu"] = frames, str(file)
