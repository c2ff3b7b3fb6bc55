"""A node's camera input: from the driver's topics to rectified images."""

from typing import TYPE_CHECKING

from feature_matching_ros.support.imports import lazy_exports

if TYPE_CHECKING:
    from feature_matching_ros.ros.camera.input import CameraFrame, CameraInput
    from feature_matching_ros.ros.camera.settings import (
        CameraSettings,
        PairSettings,
        SensorSettings,
    )

__all__ = ["CameraFrame", "CameraInput", "CameraSettings", "PairSettings", "SensorSettings"]
__getattr__ = lazy_exports(__name__)
