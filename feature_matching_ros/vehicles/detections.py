"""What the detector finds in one image."""

import dataclasses

import numpy as np

from feature_matching_ros.vehicles.objects import objects_at

CLASS_ERROR_RATE = 0.05  # assumed for a class that comes without a probability


@dataclasses.dataclass(frozen=True)
class Detections:
    """The vehicles of one image, best first. Boxes are left, top, right and bottom, in pixels."""

    boxes: np.ndarray  # (n, 4)
    scores: np.ndarray  # (n,), from 0 to 1
    windows: np.ndarray  # (m, 4): the boxes before non-maximum suppression
    window_scores: np.ndarray  # (m,): the heat that each adds to the heatmap
    # (n,) integers: 0 for a car, 1 for a truck or bus. Without them, all are cars.
    class_ids: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, int))
    # (n,), from 0 to 1. By default, they follow from the classes.
    truck_probabilities: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))

    def __post_init__(self) -> None:
        if not len(self.class_ids):
            object.__setattr__(self, "class_ids", np.zeros(len(self), int))
        if not len(self.truck_probabilities):
            probabilities = np.where(self.class_ids, 1 - CLASS_ERROR_RATE, CLASS_ERROR_RATE)
            object.__setattr__(self, "truck_probabilities", probabilities)

    def __len__(self) -> int:
        return len(self.scores)

    def only(self, chosen: np.ndarray) -> "Detections":
        """The vehicles that a mask or an array of indices selects."""
        return dataclasses.replace(
            self,
            boxes=self.boxes[chosen],
            scores=self.scores[chosen],
            class_ids=self.class_ids[chosen],
            truck_probabilities=self.truck_probabilities[chosen],
        )

    def as_objects(self) -> np.ndarray:
        """Rows of OBJECT with no position or appearance, numbered from 1."""
        return objects_at(self.boxes, np.arange(1, len(self) + 1), self.scores, self.class_ids)
