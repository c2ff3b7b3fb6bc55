"""HOG vehicle detection, tracking and training."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from feature_matching_ros.vehicles.detector import Detections, DetectorSettings, VehicleDetector
    from feature_matching_ros.vehicles.ground import Ground
    from feature_matching_ros.vehicles.tracking import VehicleTracker

__all__ = ["Detections", "DetectorSettings", "Ground", "VehicleDetector", "VehicleTracker"]
_MODULES = {"Ground": "ground", "VehicleTracker": "tracking"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that those who need only `objects` do not load Numba."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES.get(name, 'detector')}"), name)
