"""Where a recording's sensors are on the vehicle, at each frame. This module does not need ROS."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from feature_matching_ros.evaluation.results import FrameResult
from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.frames import CameraMount, FrameTree
from feature_matching_ros.geometry.imu import ImuCalibration
from feature_matching_ros.recordings.recording import Frame, Recording, StampedTruth
from feature_matching_ros.ros.tf.extrinsics import optical_from_frame
from feature_matching_ros.support.errors import InputError


class Mounts:
    """From the recording's TF and calibration, unless the parameter `camera_mount` is given."""

    def __init__(
        self,
        recording: Recording,
        base_frame: str = "base_link",
        camera_mount: Sequence[float] = (),
    ) -> None:
        self._recording, self._tree = recording, FrameTree(recording.transforms)
        self._base_frame, self._numbers = base_frame.lstrip("/"), camera_mount
        self._joints: dict[str, np.ndarray] = {}  # the latest pose of each that has moved
        self.camera, self.imu = self._find()

    def moves_at(self, frame: Frame) -> bool:
        """Whether a joint is elsewhere at this frame than at the last one that was followed."""
        links = frame.transforms.items()
        return any(
            not np.array_equal(pose, self._joints.get(name, ())) for name, (_, pose) in links
        )

    def follow(self, frame: Frame) -> bool:
        """Moves the joints to this frame's stamp. Returns whether `camera` and `imu` are new."""
        if not self.moves_at(frame):
            return False
        for child, (parent, pose) in frame.transforms.items():
            self._tree.add(parent, child, pose)
            self._joints[child] = pose
        self.camera, self.imu = self._find()
        return True

    def truth_from_camera(self, truth: StampedTruth, frames: Sequence[FrameResult]) -> np.ndarray:
        """The optical frame in the frame whose poses the truth holds: 4x4, or one for each frame.

        A truth that names no frame is taken to be of the base.
        """
        image_frame, truth_frame = self._recording.frame_id, truth.frame_id or self.camera.frame
        if truth.frame_id == image_frame and Path(truth.source).is_file():
            return np.eye(4)
        pose = optical_from_frame(self._tree, truth_frame, image_frame, self.camera)
        if pose is None:
            raise InputError(
                f"{truth.source} has poses of {truth.frame_id or self._base_frame}, and there is "
                f"no transform from that to {image_frame}: set base_frame and camera_mount"
            )
        if not self._has_joint_between(truth_frame):
            return poses.inverse(pose)
        truth_from_base = poses.inverse(self.camera.base_from_camera @ pose)
        return truth_from_base @ np.array([frame.base_from_camera for frame in frames])

    def _find(self) -> tuple[CameraMount, ImuCalibration | None]:
        recording = self._recording
        if self._numbers:
            camera = CameraMount(self._base_frame, poses.base_from_optical(self._numbers), True)
        else:
            camera = self._tree.mount(self._base_frame, recording.frame_id)
        imu, imu_frame = recording.imu_calibration, recording.imu_frame_id
        if imu is None or self._has_joint_between(imu_frame):
            pose = optical_from_frame(self._tree, imu_frame, recording.frame_id, camera)
            if pose is not None:
                imu = dataclasses.replace(imu or ImuCalibration(pose), camera_from_imu=pose)
        return camera, imu

    def _has_joint_between(self, frame: str) -> bool:
        """Between this frame and the camera."""
        frames = self._tree.with_prefix(frame, self._recording.frame_id)
        return not self._tree.between(*frames).isdisjoint(self._joints)
