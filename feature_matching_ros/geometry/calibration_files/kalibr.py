"""Kalibr's camchain and IMU files, and the `sensor.yaml` files of EuRoC."""

import dataclasses
from typing import Any

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.calibration_files.contents import (
    CameraEntry,
    Contents,
    numbers,
    rigid_pose,
    sized,
)
from feature_matching_ros.geometry.imu import ImuNoise
from feature_matching_ros.support.errors import InputError


def read_camchain(fields: dict[str, Any]) -> Contents:
    """`cam0` and `cam1`. The body is the IMU. OpenVINS writes `T_imu_cam` for `T_cam_imu`."""
    cameras = [fields[name] for name in ("cam0", "cam1") if name in fields]
    contents = Contents([CameraEntry(_lens(each), False, _imu_from(each)) for each in cameras])
    if contents.cameras[0].body_from_camera is not None:
        contents.body_from_imu = np.eye(4)
        shift = cameras[0].get("timeshift_cam_imu", "0")  # t_imu = t_cam + shift
        contents.time_offset_s = float(sized("timeshift_cam_imu", shift, 1)[0])
    if len(cameras) == 2 and "T_cn_cnm1" in cameras[1]:
        contents.right_from_left = rigid_pose("T_cn_cnm1", cameras[1]["T_cn_cnm1"])
    if "imu0" in fields:
        contents.add(read_imu(fields["imu0"]))
    return contents


def read_euroc_camera(fields: dict[str, Any]) -> Contents:
    return Contents([CameraEntry(_lens(fields), False, _body_from_sensor(fields))])


def read_imu(fields: dict[str, Any]) -> Contents:
    """Kalibr and EuRoC use the same names. Only EuRoC's file places the IMU."""
    figures = {
        field.name: float(sized(field.name, fields[field.name], 1)[0])
        for field in dataclasses.fields(ImuNoise)
        if field.name in fields
    }
    for name, value in figures.items():
        if value < 0:
            raise InputError(f"{name} is negative")
    known = {name: value for name, value in figures.items() if value}  # simulators write zeros
    return Contents(
        body_from_imu=_body_from_sensor(fields), noise=ImuNoise(**known) if known else None
    )


def _lens(fields: dict[str, Any]) -> Calibration:
    if (model := str(fields.get("camera_model", "pinhole")).lower()) != "pinhole":
        raise InputError(
            f"the camera model {model!r} is not supported: "
            "calibrate with pinhole-radtan or pinhole-equi"
        )
    fx, fy, cx, cy = sized("intrinsics", fields["intrinsics"], 4)
    width, height = sized("resolution", fields["resolution"], 2)
    name = "distortion_coeffs" if "distortion_coeffs" in fields else "distortion_coefficients"
    distortion_model = str(fields["distortion_model"]).lower()
    return Calibration.from_matrices(
        width,
        height,
        k=[fx, 0, cx, 0, fy, cy, 0, 0, 1],
        d=() if distortion_model == "none" else numbers(fields[name]),
        distortion_model=distortion_model,
    )


def _imu_from(camera: dict[str, Any]) -> np.ndarray | None:
    if "T_cam_imu" in camera:
        return poses.inverse(rigid_pose("T_cam_imu", camera["T_cam_imu"]))
    return rigid_pose("T_imu_cam", camera["T_imu_cam"]) if "T_imu_cam" in camera else None


def _body_from_sensor(fields: dict[str, Any]) -> np.ndarray | None:
    return rigid_pose("T_BS", fields["T_BS"]) if "T_BS" in fields else None
