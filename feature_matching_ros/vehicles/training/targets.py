"""Label assignment: which points of the network's grids should predict which vehicle."""

from typing import NamedTuple

import numpy as np

from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.layers import grid_points
from feature_matching_ros.vehicles.training.examples import Frame

# The sizes of the boxes (the root of the area, in pixels) that each point spacing predicts.
SIZE_RANGES_PX = {8: (0, 60), 16: (44, 136), 32: (100, np.inf)}
CENTRE_SHARE = 0.22  # of a box's size: points this near its centre predict it
MIN_CENTRE_SPACINGS = 0.75
FULL_WEIGHT_HEIGHT_PX = 24  # smaller vehicles count less
POINTS_PER_VEHICLE = 5  # a vehicle with more points shares its weight among them


class Targets(NamedTuple):
    """For a batch of views of one size. Points are numbered through the whole batch."""

    weights: np.ndarray  # of every point in the loss of the scores; 0 where the labels cannot tell
    positives: np.ndarray  # the points that predict a vehicle. For each of these:
    distances: np.ndarray  # to the vehicle's four sides, in point spacings
    is_truck: np.ndarray


def assign(views: list[Frame]) -> Targets:
    points = grid_points(*views[0].grey.shape[::-1])
    parts = [_assign(view, points, index * len(points)) for index, view in enumerate(views)]
    return Targets(*map(np.concatenate, zip(*parts, strict=True)))


def _assign(view: Frame, points: np.ndarray, first_point: int) -> Targets:
    x, y, spacing = points.T
    weights = np.ones(len(points), np.float32)
    left, top, right, bottom = view.ignored.T[..., None]
    weights[((left < x) & (x < right) & (top < y) & (y < bottom)).any(axis=0)] = 0

    left, top, right, bottom = view.vehicles.T[..., None]
    vehicle, point = np.nonzero((left < x) & (x < right) & (top < y) & (y < bottom))
    boxes, spacing = view.vehicles[vehicle], spacing[point, None]
    reach = np.maximum(CENTRE_SHARE * box.sizes(boxes), MIN_CENTRE_SPACINGS * spacing)
    offsets = np.abs(points[point, :2] - box.centres(boxes)) / reach
    size, fits = np.sqrt(box.areas(boxes)), np.zeros(len(boxes), bool)
    for level_spacing, (smallest, largest) in SIZE_RANGES_PX.items():
        fits |= (spacing[:, 0] == level_spacing) & (smallest <= size) & (size < largest)
    candidates = np.flatnonzero(fits & (offsets.max(axis=1) <= 1))
    # A point that several vehicles claim goes to the one whose centre is nearest.
    candidates = candidates[np.argsort(np.hypot(*offsets[candidates].T), kind="stable")]
    chosen = candidates[np.unique(point[candidates], return_index=True)[1]]

    vehicle, point, boxes = vehicle[chosen], point[chosen], boxes[chosen]
    importance = np.minimum(box.sizes(boxes)[:, 1] / FULL_WEIGHT_HEIGHT_PX, 1) ** 2
    weights[point] = importance * np.sqrt(POINTS_PER_VEHICLE / np.bincount(vehicle)[vehicle])
    distances = np.abs(boxes - np.tile(points[point, :2], 2)) / spacing[chosen]
    return Targets(
        weights,
        first_point + point,
        distances.astype(np.float32),
        view.is_truck[vehicle].astype(np.float32),
    )
