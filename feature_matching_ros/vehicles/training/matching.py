"""What the labels of a view say about a window."""

import dataclasses

import numpy as np

from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.training.views import View

BACKGROUND_OVERLAP = 0.3


@dataclasses.dataclass(frozen=True)
class Truth:
    overlaps: np.ndarray  # with the nearest vehicle
    vehicles: np.ndarray  # that vehicle's box
    exact: np.ndarray
    known: np.ndarray  # false where the labels cannot tell


def truth_of(view: View, boxes: np.ndarray) -> Truth:
    # A far-off box stands in where there is no vehicle.
    vehicles = np.vstack([view.vehicles, [-2, -2, -1, -1]])
    overlaps = box.overlaps(boxes, vehicles)
    nearest, overlap = overlaps.argmax(axis=1), overlaps.max(axis=1)
    doubt = box.overlaps(boxes, view.ignored).max(axis=1, initial=0)
    inside = box.shared_areas(boxes, view.ignored).max(axis=1, initial=0) > 0.7 * box.areas(boxes)
    small = box.sizes(boxes)[:, 1] < view.labelled_from_px
    known = (doubt < np.maximum(overlap, BACKGROUND_OVERLAP)) & (
        (overlap > BACKGROUND_OVERLAP) | ~(small | inside)
    )
    return Truth(overlap, vehicles[nearest], np.append(view.exact, False)[nearest], known)
