"""Overlapping windows add up to heat.

Heat is summed for each vehicle, not for each pixel, so neighbours never melt into one blob.
"""

import cv2
import numpy as np

from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.detections import Detections

SAME_VEHICLE_OVERLAP = 0.55
MAX_VEHICLES = 200
TRUCK_BIAS = 1.0  # log-odds: trucks are so rare that nearly half of them would be called cars
HEATMAP_CELL_PX = 4

_HEAT_UNIT = 2.0
# A vehicle's log-odds, from its best window's, from the logarithm of its heat, and from its overlap
# with a better vehicle. Chosen on the validation rides.
_BY_PEAK, _BY_HEAT, _BY_OVERLAP, _OFFSET = 1.0, 0.25, -1.5, 0.3


def merge(windows: np.ndarray, log_odds: np.ndarray, truck_log_odds: np.ndarray) -> Detections:
    """Non-maximum suppression, in which the windows of a group vote on its box and class.

    Many windows that agree make up for a weak best one, which near vehicles and trucks often have.
    """
    order = np.argsort(-log_odds, kind="stable")
    windows, log_odds, truck_log_odds = windows[order], log_odds[order], truck_log_odds[order]
    leader_of, window_scores = (
        box.group(windows, SAME_VEHICLE_OVERLAP, MAX_VEHICLES),
        _sigmoid(log_odds),
    )
    leaders = np.flatnonzero(leader_of == np.arange(len(windows)))
    votes = (leader_of == leaders[:, None]) * window_scores**2
    heats = votes.sum(axis=1)
    boxes = votes @ windows / heats[:, None]
    trucks = _sigmoid(votes @ truck_log_odds / heats + TRUCK_BIAS)
    overlaps = np.tril(box.overlaps(boxes, boxes) * window_scores[leaders], -1).max(
        axis=1, initial=0
    )
    scores = _sigmoid(
        _BY_PEAK * log_odds[leaders] + _BY_HEAT * np.log(heats) + _BY_OVERLAP * overlaps + _OFFSET
    )
    found = Detections(boxes, scores, windows, window_scores, (trucks > 0.5).astype(int), trucks)
    return found.only(np.argsort(-scores, kind="stable"))


def _sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(log_odds / 2)) / 2


def heatmap(boxes: np.ndarray, heats: np.ndarray, width: int, height: int) -> np.ndarray:
    """The heat of boxes as an 8-bit image a quarter as wide as the camera's."""
    heat = np.zeros((-(-height // HEATMAP_CELL_PX), -(-width // HEATMAP_CELL_PX)), np.float32)
    cells = np.rint(box.clipped(boxes, width, height) / HEATMAP_CELL_PX).astype(int)
    for (left, top, right, bottom), amount in zip(cells, heats, strict=True):
        heat[top:bottom, left:right] += amount
    return cv2.convertScaleAbs(1 - np.exp(-heat / _HEAT_UNIT), alpha=255)
