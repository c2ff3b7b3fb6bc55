"""Poses, camera models, calibrations and rectification."""

from typing import TYPE_CHECKING

from feature_matching_ros.support.imports import lazy_exports

if TYPE_CHECKING:
    from feature_matching_ros.geometry.calibration import Calibration
    from feature_matching_ros.geometry.calibration_files import read_calibration, read_rig
    from feature_matching_ros.geometry.camera import Camera
    from feature_matching_ros.geometry.frames import FrameTree
    from feature_matching_ros.geometry.imu import ImuCalibration, ImuNoise
    from feature_matching_ros.geometry.rectification import RectifiedImages, Rectifier
    from feature_matching_ros.geometry.rig import RigCalibration, stereo_rectify

__all__ = [
    "Calibration",
    "Camera",
    "FrameTree",
    "ImuCalibration",
    "ImuNoise",
    "RectifiedImages",
    "Rectifier",
    "RigCalibration",
    "read_calibration",
    "read_rig",
    "stereo_rectify",
]
__getattr__ = lazy_exports(__name__)
