"""Vehicle detection on HOG features, tracking, range estimation and training."""

from typing import TYPE_CHECKING

from feature_matching_ros.support.imports import lazy_exports

if TYPE_CHECKING:
    from feature_matching_ros.vehicles.detections import Detections
    from feature_matching_ros.vehicles.detector import DetectorSettings, VehicleDetector
    from feature_matching_ros.vehicles.ground import Ground
    from feature_matching_ros.vehicles.model_file import load_model
    from feature_matching_ros.vehicles.objects import OBJECT
    from feature_matching_ros.vehicles.tracking import TrackingSettings, VehicleTracker

__all__ = [
    "OBJECT",
    "Detections",
    "DetectorSettings",
    "Ground",
    "TrackingSettings",
    "VehicleDetector",
    "VehicleTracker",
    "load_model",
]
__getattr__ = lazy_exports(__name__)
