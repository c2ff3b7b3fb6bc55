"""Overlapping windows add up to heat.

Heat is summed for each vehicle, not for each pixel, so neighbours never melt into one blob.
"""

import cv2
import numpy as np

from feature_matching_ros.vehicles import boxes as box

SAME_VEHICLE_OVERLAP = 0.45
VOTING_OVERLAP = 0.55
PART_SHARE = 0.7  # a box with this much of it inside a hotter one is likely a wheel or a window
MIN_WARMTH = 0.02
HEATMAP_CELL_PX = 4

_HEAT_UNIT = 2.0


def merge(windows: np.ndarray, warmths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A box for each group of windows, and its score from 0 to 1; best first.

    A window's warmth is the chance that it holds a vehicle. A lone one scores 0.7 at most.
    """
    order = np.argsort(-warmths, kind="stable")[: np.count_nonzero(warmths > MIN_WARMTH)]
    windows, warmths = windows[order], warmths[order]
    leader_of = box.group(windows, SAME_VEHICLE_OVERLAP, len(windows))
    leaders = np.flatnonzero(leader_of == np.arange(len(windows)))
    heat = (leader_of == leaders[:, None]) * warmths
    votes = heat * warmths * (box.overlaps(windows[leaders], windows) > VOTING_OVERLAP)
    boxes = (votes[..., None] * windows).sum(axis=1) / votes.sum(axis=1, keepdims=True)
    scores = (warmths[leaders] + 1 - np.exp(-heat.sum(axis=1) / _HEAT_UNIT)) / 2
    areas = box.areas(boxes)
    nested = box.shared_areas(boxes, boxes) > PART_SHARE * np.minimum(areas[:, None], areas)
    scores *= 1 - (nested * (scores > scores[:, None]) * scores).max(axis=1, initial=0)
    order = np.argsort(-scores, kind="stable")
    return boxes[order], scores[order]


def heatmap(boxes: np.ndarray, heats: np.ndarray, width: int, height: int) -> np.ndarray:
    """The heat of boxes as an 8-bit picture of the whole image, a quarter as wide."""
    heat = np.zeros((-(-height // HEATMAP_CELL_PX), -(-width // HEATMAP_CELL_PX)), np.float32)
    cells = np.rint(box.clipped(boxes, width, height) / HEATMAP_CELL_PX).astype(int)
    for (left, top, right, bottom), amount in zip(cells, heats, strict=True):
        heat[top:bottom, left:right] += amount
    return cv2.convertScaleAbs(1 - np.exp(-heat / _HEAT_UNIT), alpha=255)
