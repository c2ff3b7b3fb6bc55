"""Finds the vehicles in one image."""

import dataclasses

import numpy as np

from feature_matching_ros.imaging.images import to_grey
from feature_matching_ros.support.settings import Settings, setting
from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles import heat
from feature_matching_ros.vehicles.cascade import look_twice, propose, refine, shortlist
from feature_matching_ros.vehicles.model import SHIPPED_MODEL, Model
from feature_matching_ros.vehicles.objects import objects_at
from feature_matching_ros.vehicles.pyramid import Pyramid

MIN_HEIGHT_PX = 24.0  # what the networks are trained for


@dataclasses.dataclass(frozen=True)
class DetectorSettings(Settings):
    vehicle_model: str = setting(
        "", "A model file from `feature-matching train`. Empty: the shipped one.", live=False
    )
    min_vehicle_height_px: float = setting(
        MIN_HEIGHT_PX,
        "The height of the smallest vehicle to look for. Twice this takes a third of the time.",
        limits=(16, 2000),
    )
    min_vehicle_score: float = setting(
        0.1, "Boxes that score less in their frame are dropped.", limits=(0, 1)
    )


@dataclasses.dataclass(frozen=True)
class Detections:
    """The vehicles of one image, best first."""

    boxes: np.ndarray  # left, top, right, bottom
    scores: np.ndarray  # 0 to 1
    windows: np.ndarray  # the boxes that voted
    warmths: np.ndarray  # the heat that each gave
    # (n,) integers: 0 for a car, 1 for a truck or bus. Without them, all are cars.
    class_ids: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, int))

    def __post_init__(self) -> None:
        if not len(self.class_ids):
            object.__setattr__(self, "class_ids", np.zeros(len(self), int))

    def __len__(self) -> int:
        return len(self.scores)

    def only(self, chosen: np.ndarray) -> "Detections":
        boxes, scores, class_ids = self.boxes[chosen], self.scores[chosen], self.class_ids[chosen]
        return dataclasses.replace(self, boxes=boxes, scores=scores, class_ids=class_ids)

    def as_objects(self) -> np.ndarray:
        """Rows of OBJECT with no position or appearance, numbered from 1."""
        return objects_at(self.boxes, np.arange(1, len(self) + 1), self.scores)


class VehicleDetector:
    """Remembers nothing from one image to the next."""

    def __init__(self, settings: DetectorSettings | None = None, model: Model | None = None):
        self.settings = settings or DetectorSettings()
        self.model = model or Model.load(self.settings.vehicle_model or SHIPPED_MODEL)
        self._mirrored = self.model.judge.mirrored()

    def detect(self, image: np.ndarray) -> Detections:
        """`image` is 8-bit grey or BGR."""
        pyramid = Pyramid(to_grey(image), self.settings.min_vehicle_height_px)
        windows = propose(pyramid, self.model.templates).boxes
        windows = shortlist(pyramid, *refine(pyramid, self.model.screen, windows))
        windows, log_odds = look_twice(pyramid, self.model.judge, self._mirrored, windows)
        warmths = (1 + np.tanh(log_odds / 2)) / 2 * (box.sizes(windows).min(axis=1) >= 1)
        boxes, scores = heat.merge(windows, warmths)
        return Detections(boxes, scores, windows, warmths).only(
            scores >= self.settings.min_vehicle_score
        )

    def warm_up(self) -> None:
        """Compiles every kernel, or loads it from the cache."""
        blank = np.zeros((64, 64), np.uint8)
        self.detect(blank)
        refine(Pyramid(blank, MIN_HEIGHT_PX), self.model.judge, np.array([[0.0, 0, 32, 32]]))
