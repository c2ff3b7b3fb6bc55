"""Tells a calibration file's format by its content, and joins the files of a rig."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.calibration_files import kalibr, opencv, text
from feature_matching_ros.geometry.calibration_files.contents import Contents
from feature_matching_ros.geometry.camera import MAX_BASELINE_M
from feature_matching_ros.geometry.imu import ImuCalibration
from feature_matching_ros.geometry.rig import RigCalibration, mono_rectify, stereo_rectify
from feature_matching_ros.support.errors import InputError

MAX_FILE_BYTES = 1 << 20
# How the name of a tool's first file ends, and how that of its second file does.
_COMPANIONS = {
    "camchain-imucam": "imu",  # Kalibr
    "kalibr_imucam_chain": "kalibr_imu_chain",  # OpenVINS
    "intrinsics": "extrinsics",  # OpenCV's stereo sample
}


def read_rig(*paths: str | os.PathLike[str]) -> RigCalibration:
    """Reads one camera or a pair, and its IMU, from calibration files or from a EuRoC folder.

    Give the left camera's file before the right one's. An IMU file may stand anywhere. A file that
    its tool saved beside a given one, as Kalibr does its IMU file, is found. A pair that has only
    extrinsics is stereo-rectified.
    """
    files = [file for path in paths for file in _files_of(Path(path))]
    contents = Contents()
    for file in files:
        contents.add(_read_file(file))
    for file in files:
        if companion := _companion(file, files):
            contents.add(_read_file(companion))
    try:
        return _rig(contents)
    except InputError as error:
        named = " with ".join(map(str, paths))
        raise InputError(f"the calibration {named} cannot be used: {error}") from error


def read_calibration(path: str | Path) -> Calibration:
    """The left or only camera of a file that `read_rig` reads."""
    return read_rig(path).left


def euroc_sensor_files(folder: Path) -> list[Path]:
    """The `sensor.yaml` files of `cam0`, `cam1` and `imu0`, in the folder or in its `mav0`."""
    root = folder / "mav0" if (folder / "mav0").is_dir() else folder
    files = [root / name / "sensor.yaml" for name in ("cam0", "cam1", "imu0")]
    return [file for file in files if file.is_file()] if files[0].is_file() else []


def _files_of(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"the calibration {path} does not exist")
    if files := euroc_sensor_files(path):
        return files
    for names in (["left.yaml", "right.yaml"], ["ost.yaml"], ["calib.txt"]):
        if (path / names[0]).is_file():
            return [path / name for name in names if (path / name).is_file()]
    raise InputError(f"the folder {path} has no cam0/sensor.yaml, left.yaml or calib.txt")


def _companion(file: Path, given: Sequence[Path]) -> Path | None:
    for first, second in _COMPANIONS.items():
        other = file.with_name(file.name.replace(first, second))
        if other.is_file() and not any(map(other.samefile, given)):
            return other
    return None


def _read_file(path: Path) -> Contents:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError("it is far too large")
        return _parse(path.read_text("utf-8-sig", errors="replace"))
    except KeyError as error:
        raise InputError(f"the calibration {path} has no {error.args[0]}") from error
    except (yaml.YAMLError, SyntaxError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"the calibration {path} cannot be used: {error}") from error


def _parse(content: str) -> Contents:
    if text.is_ost(content):
        return text.read_ost(content)
    if text.is_kitti(content):
        return text.read_kitti(content)
    if content.lstrip().startswith("<"):
        fields = _xml_fields(ElementTree.fromstring(content.lstrip()))
    else:
        # OpenCV's first line is not YAML. BaseLoader ignores its tags, and builds only text.
        plain = re.sub(r"^\s*%YAML:.*", "", content).expandtabs()
        fields = yaml.load(plain, yaml.BaseLoader)
    if not isinstance(fields, dict):
        raise InputError("it is not a YAML file of ROS, Kalibr, EuRoC or OpenCV, nor an ost.txt")
    if isinstance(fields.get("cam0"), dict):
        return kalibr.read_camchain(fields)
    if isinstance(fields.get("imu0"), dict):
        return kalibr.read_imu(fields["imu0"])
    if "gyroscope_noise_density" in fields or fields.get("sensor_type") == "imu":
        return kalibr.read_imu(fields)
    if "intrinsics" in fields and "distortion_model" in fields:
        return kalibr.read_euroc_camera(fields)
    return opencv.read_matrices(fields)


def _xml_fields(element: ElementTree.Element) -> Any:
    return {child.tag: _xml_fields(child) for child in element} or (element.text or "").strip()


def _rig(contents: Contents) -> RigCalibration:
    if len(contents.cameras) not in (1, 2):
        raise InputError(f"it has {len(contents.cameras)} cameras: give one, or left and right")
    cameras = [entry.calibration for entry in contents.cameras]
    left_place, right_place = (*(entry.body_from_camera for entry in contents.cameras), None)[:2]
    right_from_left = contents.right_from_left
    if right_from_left is None and left_place is not None and right_place is not None:
        right_from_left = poses.inverse(right_place) @ left_place
    if right_from_left is not None and len(cameras) == 2:
        if (baseline := abs(right_from_left[:3, 3]).max()) > MAX_BASELINE_M:
            raise InputError(
                f"the baseline is {baseline:g}, which cannot be metres: scale T to metres, "
                "or calibrate with the size of a square in metres"
            )
        cameras = list(stereo_rectify(cameras[0], cameras[1], right_from_left))
    elif len(cameras) == 1 and not contents.cameras[0].has_projection:
        cameras = [mono_rectify(cameras[0])] if cameras[0].has_distortion else cameras
    imu = None
    if contents.body_from_imu is not None and left_place is not None:
        camera_from_imu = poses.inverse(left_place) @ contents.body_from_imu
        imu = ImuCalibration(camera_from_imu, contents.time_offset_s or 0.0, contents.noise)
    return RigCalibration(cameras[0], cameras[1] if len(cameras) == 2 else None, imu)
