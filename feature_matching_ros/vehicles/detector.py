"""Finds the vehicles in one image."""

import dataclasses
import os

import numpy as np

from feature_matching_ros.imaging.images import to_grey
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.settings import Settings, setting
from feature_matching_ros.vehicles.cascade.model import CascadeModel
from feature_matching_ros.vehicles.detections import Detections
from feature_matching_ros.vehicles.model import Model
from feature_matching_ros.vehicles.model_file import SHIPPED_MODEL, load_model

__all__ = ["Detections", "DetectorSettings", "VehicleDetector"]

SMALLEST_HEIGHT_PX = 16


@dataclasses.dataclass(frozen=True)
class DetectorSettings(Settings):
    vehicle_model: str = setting(
        "", "A model file from `feature-matching train`. Empty: the shipped one.", live=False
    )
    min_vehicle_height_px: float = setting(
        0.0,
        f"The height of the smallest vehicle to look for, from {SMALLEST_HEIGHT_PX}. Twice the "
        "height takes a third of the time. 0: 24 px up to 960x540, and in proportion above.",
        limits=(0, 2000),
    )
    min_vehicle_score: float = setting(
        0.1, "Boxes that score less in their frame are dropped.", limits=(0, 1)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.min_vehicle_height_px < SMALLEST_HEIGHT_PX:
            raise InputError(
                f"min_vehicle_height_px must be 0 or at least {SMALLEST_HEIGHT_PX}, "
                f"not {self.min_vehicle_height_px:g}"
            )


class VehicleDetector:
    """Finds cars, trucks and buses. It keeps no state from one image to the next.

    `settings` may also be just the path of a model file. A loaded `model` replaces the file.
    """

    def __init__(
        self,
        settings: DetectorSettings | str | os.PathLike[str] | None = None,
        model: Model | CascadeModel | None = None,
    ) -> None:
        if isinstance(settings, (str, os.PathLike)):
            settings = DetectorSettings(vehicle_model=os.fspath(settings))
        if not isinstance(settings, (DetectorSettings, type(None))):
            raise InputError(
                f"settings must be DetectorSettings or a path, not {type(settings).__name__}"
            )
        self.settings = settings or DetectorSettings()
        self.model = model or load_model(self.settings.vehicle_model or SHIPPED_MODEL)

    def detect(self, image: np.ndarray) -> Detections:
        """`image` is upright and 8-bit: grey (height, width) or BGR (height, width, 3)."""
        found = self.model.detect(to_grey(image), self.settings.min_vehicle_height_px or None)
        return found.only(found.scores >= self.settings.min_vehicle_score)

    def warm_up(self) -> None:
        """Compiles every kernel that the model needs, or loads it from the cache."""
        self.model.warm_up()
