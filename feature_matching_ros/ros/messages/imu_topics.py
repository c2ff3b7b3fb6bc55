"""The IMU's samples and its calibration."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from sensor_msgs.msg import Imu
from std_msgs.msg import Header

from feature_matching_ros.geometry.imu import ImuCalibration, ImuNoise
from feature_matching_ros.ros.messages.cdr import Reader, Writer
from feature_matching_ros.ros.messages.tables import table_topic
from feature_matching_ros.ros.messages.topics import Topic
from feature_matching_ros.support.errors import InputError

Vector = tuple[float, ...]

_NOT_MEASURED = -1.0  # as the first element of a covariance
_NOISE_FIELDS = tuple(field.name for field in dataclasses.fields(ImuNoise))
_CALIBRATION = np.dtype(
    [
        ("camera_from_imu", "f8", (16,)),
        *((name, "f8") for name in ("time_offset_s", *_NOISE_FIELDS)),
    ]
)
_CALIBRATION_TABLE = table_topic("imu/calibration", _CALIBRATION, max_rows=1)


class ImuSample(NamedTuple):
    """x, y and z in the IMU's frame. None for what the IMU does not measure."""

    angular_velocity: Vector | None  # rad/s
    linear_acceleration: Vector | None  # m/s², including the reaction to gravity


def _encode_sample(header: Header, sample: ImuSample) -> bytes:
    writer = Writer().header(header).numbers("d", 0, 0, 0, 1, _NOT_MEASURED, *[0] * 8)
    for vector in sample:
        writer.numbers("d", *((0, 0, 0, _NOT_MEASURED) if vector is None else (*vector, 0)))
        writer.numbers("d", *[0] * 8)
    return writer.message()


def _decode_sample(message: bytes) -> tuple[Header, ImuSample]:
    reader = Reader(message)
    header, numbers = reader.header(), reader.numbers("d", 37)
    # The orientation, then each vector followed by its covariance. A RealSense's gyro topic leaves
    # the acceleration at zero, which no accelerometer reads, and does not mark it.
    return header, ImuSample(
        None if numbers[16] == _NOT_MEASURED else numbers[13:16],
        None if numbers[28] == _NOT_MEASURED or not any(numbers[25:28]) else numbers[25:28],
    )


def _encode_calibration(header: Header, calibration: ImuCalibration) -> bytes:
    noise = dataclasses.astuple(calibration.noise) if calibration.noise else (math.nan,) * 4
    row = calibration.camera_from_imu.ravel(), calibration.time_offset_s, *noise
    message: bytes = _CALIBRATION_TABLE.encode(header, np.array([row], _CALIBRATION))
    return message


def _decode_calibration(message: bytes) -> tuple[Header, ImuCalibration]:
    header, rows = _CALIBRATION_TABLE.decode(message)
    if not len(rows):
        raise InputError("the table is empty")
    pose, offset_s = rows["camera_from_imu"].reshape(4, 4), float(rows["time_offset_s"][0])
    is_finite = np.isfinite(pose).all() and math.isfinite(offset_s) and np.abs(pose).max() < 1e3
    if not (is_finite and np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=1e-3)):
        raise InputError("camera_from_imu must be a pose, and time_offset_s a number")
    densities = [float(rows[name][0]) for name in _NOISE_FIELDS]
    noise = ImuNoise(*densities) if all(0 < each < math.inf for each in densities) else None
    return header, ImuCalibration(pose, offset_s, noise)


IMU = Topic("imu", Imu, _encode_sample, _decode_sample)
# What `camera_info` is to a camera. Its pose is relative to the left optical frame.
IMU_CALIBRATION = Topic(
    _CALIBRATION_TABLE.name,
    _CALIBRATION_TABLE.message_type,
    _encode_calibration,
    _decode_calibration,
    latched=True,
)
