"""The steps from all windows to a few boxes."""

import numpy as np

from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.cascade.network import Network
from feature_matching_ros.vehicles.cascade.pyramid import Pyramid
from feature_matching_ros.vehicles.cascade.scanning import Templates, Windows, scan

MIN_TEMPLATE_SCORE = -3.0  # log-odds
MIN_SECOND_STAGE_SCORE = -3.0
MIN_THIRD_STAGE_SCORE = -2.0
CELLS_PER_WINDOW = 140  # the second stage sees one window for this many cells of the sheet
WINDOW_LIMITS = (200, 2000)
WINDOWS_PER_SHORTLISTED = 10
SAME_WINDOW_OVERLAP = 0.8
SAME_VEHICLE_OVERLAP = 0.45
VOTING_OVERLAP = 0.55
PART_SHARE = 0.7  # a box with this much of it inside a hotter one is likely a wheel or a window
MIN_WINDOW_SCORE = 0.02
HEAT_UNIT = 2.0
CORRECTION_UNIT = 0.15  # of a box's size


def propose(pyramid: Pyramid, templates: Templates) -> Windows:
    return scan(pyramid, templates, MIN_TEMPLATE_SCORE, _window_budget(pyramid))


def refine(pyramid: Pyramid, network: Network, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The boxes as a network corrects them, and its log-odds that each holds a vehicle."""
    if not len(boxes):
        return boxes, np.zeros(0, np.float32)
    scores, moves = network(pyramid.sample(boxes, *network.grid))
    return box.clipped(_corrected(boxes, moves), pyramid.width, pyramid.height), scores


def shortlist(pyramid: Pyramid, boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The best of the second stage's boxes, without near-duplicates."""
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > MIN_SECOND_STAGE_SCORE)]
    boxes = boxes[order]
    boxes = boxes[box.sizes(boxes).min(axis=1) >= 1]
    limit = _window_budget(pyramid) // WINDOWS_PER_SHORTLISTED
    return boxes[box.group(boxes, SAME_WINDOW_OVERLAP, limit) == np.arange(len(boxes))]


def refine_both_ways(
    pyramid: Pyramid, network: Network, flipped: Network, boxes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As `refine`, averaged with the flipped network's result for each box that remains."""
    boxes, scores = refine(pyramid, network, boxes)
    boxes, scores = boxes[scores > MIN_THIRD_STAGE_SCORE], scores[scores > MIN_THIRD_STAGE_SCORE]
    second_boxes, second_scores = refine(pyramid, flipped, boxes)
    return (boxes + second_boxes) / 2, (scores + second_scores) / 2


def merge(windows: np.ndarray, window_scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A box for each group of windows, and its score from 0 to 1; best first.

    A window's score is the probability that it holds a vehicle. A lone one scores 0.7 at most.
    """
    order = np.argsort(-window_scores, kind="stable")[
        : np.count_nonzero(window_scores > MIN_WINDOW_SCORE)
    ]
    windows, window_scores = windows[order], window_scores[order]
    leader_of = box.group(windows, SAME_VEHICLE_OVERLAP, len(windows))
    leaders = np.flatnonzero(leader_of == np.arange(len(windows)))
    heat = (leader_of == leaders[:, None]) * window_scores
    votes = heat * window_scores * (box.overlaps(windows[leaders], windows) > VOTING_OVERLAP)
    boxes = (votes[..., None] * windows).sum(axis=1) / votes.sum(axis=1, keepdims=True)
    scores = (window_scores[leaders] + 1 - np.exp(-heat.sum(axis=1) / HEAT_UNIT)) / 2
    areas = box.areas(boxes)
    nested = box.shared_areas(boxes, boxes) > PART_SHARE * np.minimum(areas[:, None], areas)
    scores *= 1 - (nested * (scores > scores[:, None]) * scores).max(axis=1, initial=0)
    order = np.argsort(-scores, kind="stable")
    return boxes[order], scores[order]


def _corrected(boxes: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """No side moves as far as the centre, so a box stays a box."""
    shares = np.clip(moves * CORRECTION_UNIT, [-1, -1, -0.45, -0.45], [0.45, 0.45, 1, 1])
    return (boxes + shares * np.tile(box.sizes(boxes), 2)).astype(np.float32)


def _window_budget(pyramid: Pyramid) -> int:
    """A fixed budget bounds the time of a frame, however cluttered it is."""
    least, most = WINDOW_LIMITS
    return min(max(pyramid.layout.level_at.size // CELLS_PER_WINDOW, least), most)
