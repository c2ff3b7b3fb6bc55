"""Bags, folders of images and videos, as camera frames with their IMU and wheel samples."""

from typing import TYPE_CHECKING

from feature_matching_ros.support.imports import lazy_exports

if TYPE_CHECKING:
    from feature_matching_ros.recordings.motion import ImuSamples
    from feature_matching_ros.recordings.opening import open_recording
    from feature_matching_ros.recordings.pose_files import (
        Trajectory,
        read_poses,
        write_kitti,
        write_tum,
    )
    from feature_matching_ros.recordings.recording import Frame, RawImage, Recording, Request
    from feature_matching_ros.recordings.rectified import RectifiedFrame, rectified_frames

__all__ = [
    "Frame",
    "ImuSamples",
    "RawImage",
    "Recording",
    "RectifiedFrame",
    "Request",
    "Trajectory",
    "open_recording",
    "read_poses",
    "rectified_frames",
    "write_kitti",
    "write_tum",
]
__getattr__ = lazy_exports(__name__)
