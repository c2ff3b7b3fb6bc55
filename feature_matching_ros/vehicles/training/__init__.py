"""Trains a vehicle model from labelled frames and crops. Only `train` needs PyTorch."""

from typing import TYPE_CHECKING

from feature_matching_ros.support.imports import lazy_exports

if TYPE_CHECKING:
    from feature_matching_ros.vehicles.training.examples import Crops, Frame
    from feature_matching_ros.vehicles.training.labels import read_frames
    from feature_matching_ros.vehicles.training.trainer import train

__all__ = ["Crops", "Frame", "read_frames", "train"]
__getattr__ = lazy_exports(__name__)
