"""A node's IMU: its samples, in step with the frames, and its calibration."""

import dataclasses
import functools
import itertools
import math
import time
from typing import NamedTuple

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.calibration_files import read_rig
from feature_matching_ros.geometry.frames import CameraMount
from feature_matching_ros.geometry.imu import ImuCalibration
from feature_matching_ros.ros.messages.imu_topics import IMU, IMU_CALIBRATION
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.node.inputs import Input
from feature_matching_ros.ros.sensors.sample_queue import SampleQueue
from feature_matching_ros.ros.tf.extrinsics import optical_from_frame
from feature_matching_ros.ros.tf.mount import Mount
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.settings import Settings, setting

MAX_WAIT_S = 0.05
MAX_PERIOD_S = 0.025  # between the samples of a 50 Hz IMU, with jitter
POLL_S = 0.004


@dataclasses.dataclass(frozen=True)
class ImuSettings(Settings):
    use_imu: bool = setting(True, "Fuse the IMU, whenever it arrives and its mount is known.")
    imu_mount: tuple[float, ...] = setting(
        (),
        "x, y, z, roll, pitch, yaw of the IMU in `base_frame`, in metres and radians. Empty: take "
        "it from `calibration`, or else from TF.",
        live=False,
    )
    calibration: str = setting(
        "", "A calibration file or folder. That of Kalibr or EuRoC places the IMU.", live=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        mount = self.imu_mount
        if len(mount) not in (0, 6) or not all(map(math.isfinite, mount)):
            raise InputError(f"imu_mount must be x, y, z, roll, pitch, yaw, not {list(mount)}")


class ImuBatch(NamedTuple):
    """Consecutive samples, in the IMU's frame and on its clock."""

    stamps: np.ndarray  # (n,) seconds
    angular_velocity: np.ndarray  # (n, 3) rad/s
    linear_acceleration: np.ndarray | None  # (n, 3) m/s²; None for a gyro alone


class ImuInput:
    """The node lists `ImuSettings` in its SETTINGS. Call `update` at the start of each frame."""

    def __init__(self, node: PerceptionNode, mount: Mount) -> None:
        self.settings = node.declare_settings(ImuSettings)
        self.calibration: ImuCalibration | None = None  # relative to the rectified camera
        self.cause = ""  # why an IMU that sends samples has no calibration
        self.waited_s = 0.0  # in the latest frame
        self.queue = SampleQueue(node, IMU, lambda: self.settings.use_imu)
        self._node, self._mount = node, mount
        file = self.settings.calibration
        self._from_file = read_rig(file).imu if file else None
        self._from_topic: ImuCalibration | None = None
        self._topic = Input(node, [node.source_of(IMU_CALIBRATION)], depth=1, latched=True)
        self._asked: tuple[object, ...] = ()
        self._first_stamp: float | None = None
        node.inputs.append(self._topic)

    def update(self, image_frame: str, optical_from_rectified: np.ndarray) -> None:
        """Reads the new messages. `calibration` stays the same object until something changes."""
        self.queue.drain()
        if (imu_frame := self.queue.frame_id) is None:
            return
        for message in self._topic.take():
            self._node.attempt(functools.partial(self._read_calibration, message))
        camera = self._mount.of(image_frame, optical_from_rectified)
        changes = self._mount.transforms.changes
        asked = imu_frame, image_frame, changes, camera.frame, camera.base_from_camera.tobytes()
        if asked != self._asked:
            self._asked = asked
            base_from_optical = camera.base_from_camera @ poses.inverse(optical_from_rectified)
            optical = dataclasses.replace(camera, base_from_camera=base_from_optical)
            found = self._find_calibration(imu_frame, image_frame, optical)
            found = found and found.rectified(optical_from_rectified)
            if not _are_equal(found, self.calibration):
                self.calibration = found

    def wait_for(self, stamp: float) -> None:
        """Waits up to 50 ms for a sample at or after `stamp`, unless the IMU is too far behind."""
        queue = self.queue
        queue.drain()
        if self._first_stamp is None:  # its first sample may lag the first frame
            self._first_stamp = stamp
        lag_s = stamp - (self._first_stamp if queue.frame_id is None else queue.latest_stamp)
        is_coming = queue.input.has_publisher and 0 <= lag_s <= MAX_WAIT_S + MAX_PERIOD_S
        started, self.waited_s = time.monotonic(), 0.0
        if is_coming and self.settings.use_imu and not self.cause:
            while queue.latest_stamp < stamp and self.waited_s < MAX_WAIT_S:
                time.sleep(min(POLL_S, MAX_WAIT_S - self.waited_s))
                queue.drain()
                self.waited_s = time.monotonic() - started

    def take(self, stamp: float) -> list[ImuBatch]:
        """The samples up to the first one at or after `stamp`, each only once."""
        released = self.queue.release(stamp, MAX_PERIOD_S)
        rows = [(at, *sample) for at, sample in released if sample.angular_velocity]
        if len(rows) < len(released):
            self._node.warn(
                f"{IMU.name} has no angular velocity: it must be the topic of the gyro, or of "
                "both sensors (for a RealSense, set unite_imu_method to 2)"
            )
        batches = []
        for is_gyro_alone, group in itertools.groupby(rows, lambda row: row[2] is None):
            stamps, rates, accelerations = map(np.array, zip(*group, strict=True))
            batches.append(ImuBatch(stamps, rates, None if is_gyro_alone else accelerations))
        return batches

    def _read_calibration(self, message: bytes) -> None:
        try:
            self._asked, self._from_topic = (), IMU_CALIBRATION.decode(message)[1]
        except InputError as error:
            raise InputError(f"{IMU_CALIBRATION.name}: {error}") from error

    def _find_calibration(
        self, imu_frame: str, image_frame: str, camera: CameraMount
    ) -> ImuCalibration | None:
        """Relative to the optical frame, whose mount is `camera`."""
        calibration, self.cause = self._from_file or self._from_topic, ""
        if numbers := self.settings.imu_mount:
            if not camera.is_known:
                self.cause = "imu_mount also needs the camera's mount: set camera_mount"
                return None
            base_from_imu = poses.pose_from(poses.rotation_from_rpy(*numbers[3:]), numbers[:3])
            pose = poses.inverse(camera.base_from_camera) @ base_from_imu
            return dataclasses.replace(calibration or ImuCalibration(pose), camera_from_imu=pose)
        if calibration:
            return calibration
        transforms = self._mount.transforms
        transforms.follow(image_frame, imu_frame)
        found = optical_from_frame(transforms.tree, imu_frame, image_frame, camera)
        if found is not None:
            return ImuCalibration(found)
        self.cause = (
            f"there is no transform from {imu_frame or 'its messages, which name no frame,'} to "
            f"{image_frame}: publish one, set imu_mount, or give a calibration of Kalibr or EuRoC"
        )
        return None


def _are_equal(one: ImuCalibration | None, other: ImuCalibration | None) -> bool:
    """Rounding changes the pose when a joint moves that carries both sensors."""
    if one is None or other is None:
        return one is other
    is_same_pose = np.allclose(one.camera_from_imu, other.camera_from_imu, rtol=0, atol=1e-9)
    return is_same_pose and (one.time_offset_s, one.noise) == (other.time_offset_s, other.noise)
