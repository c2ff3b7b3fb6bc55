"""From all windows to a few votes. Detection and training both go through these steps."""

import numpy as np

from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.network import Network
from feature_matching_ros.vehicles.pyramid import Pyramid
from feature_matching_ros.vehicles.scanning import Templates, Windows, scan

MIN_TEMPLATE_SCORE = -3.0  # log-odds
MIN_SCREEN_SCORE = -3.0
MIN_JUDGE_SCORE = -2.0
CELLS_A_WINDOW = 140  # the screen sees one window for this many cells of the sheet
WINDOW_LIMITS = (200, 2000)
WINDOWS_A_SHORTLISTED = 10
SAME_WINDOW_OVERLAP = 0.8


def propose(pyramid: Pyramid, templates: Templates) -> Windows:
    return scan(pyramid, templates, MIN_TEMPLATE_SCORE, _window_budget(pyramid))


def refine(pyramid: Pyramid, network: Network, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The boxes as a network corrects them, and its log-odds that each holds a vehicle."""
    if not len(boxes):
        return boxes, np.zeros(0, np.float32)
    scores, moves = network(pyramid.sample(boxes, *network.grid))
    return box.clipped(box.corrected(boxes, moves), pyramid.width, pyramid.height), scores


def shortlist(pyramid: Pyramid, boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The best of the screened boxes, without near-copies."""
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > MIN_SCREEN_SCORE)]
    boxes = boxes[order]
    boxes = boxes[box.sizes(boxes).min(axis=1) >= 1]
    limit = _window_budget(pyramid) // WINDOWS_A_SHORTLISTED
    return boxes[box.group(boxes, SAME_WINDOW_OVERLAP, limit) == np.arange(len(boxes))]


def look_twice(
    pyramid: Pyramid, judge: Network, mirrored: Network, boxes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As `refine`, averaged with a look in the mirror at each box that is still in the running."""
    boxes, scores = refine(pyramid, judge, boxes)
    boxes, scores = boxes[scores > MIN_JUDGE_SCORE], scores[scores > MIN_JUDGE_SCORE]
    second_boxes, second_scores = refine(pyramid, mirrored, boxes)
    return (boxes + second_boxes) / 2, (scores + second_scores) / 2


def _window_budget(pyramid: Pyramid) -> int:
    """A fixed budget bounds the time of a frame, however cluttered it is."""
    least, most = WINDOW_LIMITS
    return min(max(pyramid.layout.level_at.size // CELLS_A_WINDOW, least), most)
