"""Calibration files: ROS, Kalibr, EuRoC, OpenCV and KITTI."""

from feature_matching_ros.geometry.calibration_files.reading import (
    euroc_sensor_files,
    read_calibration,
    read_rig,
)

__all__ = ["euroc_sensor_files", "read_calibration", "read_rig"]
