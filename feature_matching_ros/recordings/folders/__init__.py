"""Folders of images: plain ones, and the layouts of KITTI, EuRoC and TUM RGB-D."""

from feature_matching_ros.recordings.folders.images import ASSUMED_RATE_HZ, image_files

__all__ = ["ASSUMED_RATE_HZ", "image_files"]
