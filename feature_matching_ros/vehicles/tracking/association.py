"""Data association: which detected box belongs to which track."""

import math

import numpy as np

from feature_matching_ros.support.kernels import borrowing, inlined
from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.tracking.track import BOX_SIGMA, Track

_GATE = 13.0  # chi-squared of a box's four numbers, at 99 %
_WEIGHTS = (1.0, 2.0, 0.8, 1.2)  # vehicles move across the image more than up it
_MAX_PLACE_VARIANCE, _MAX_SIZE_VARIANCE = 0.25, 0.02  # even a lost vehicle keeps much of its size
# A truck's box may leave out its cargo in one frame and include it in the next.
_MAX_HEIGHT_DISTANCE, _MAX_LOG_HEIGHT_RATIO = 6.0, 0.8
_SAME_OVERLAP = 0.5  # the IoU of two tracks
# A part has so much of its area inside the whole, and so much of the whole's width.
_PART_SHARE = 0.7
_MAX_SHARED_HEAT = 1.3  # the scores of a part and its whole add up to about one


def associate(
    tracks: list[Track], expected: np.ndarray, boxes: np.ndarray, scores: np.ndarray
) -> list[Track | None]:
    """The track of each of the (n, 4) boxes, by greedy matching that prefers confirmed tracks.

    `expected` are the tracks' predicted boxes, clipped to the image.
    """
    matched: list[Track | None] = [None] * len(boxes)
    if not tracks:
        return matched
    variances = np.array([[track.shape.variance + BOX_SIGMA**2] for track in tracks])
    distances = np.empty((len(tracks), len(boxes)))
    _fill_distances(expected, boxes, variances, distances)
    penalties = np.array([[4 * (track.track_id is None) - 4 * track.heat] for track in tracks])
    costs = distances + 2 * np.log(variances) + penalties - 4 * np.log(scores + 1e-3)
    pairs, taken = np.argwhere(distances < _GATE), set()
    for track, found in pairs[np.argsort(costs[tuple(pairs.T)], kind="stable")].tolist():
        if track not in taken and matched[found] is None:
            matched[found] = tracks[track]
            taken.add(track)
    return matched


def duplicates(boxes: np.ndarray, heats: np.ndarray) -> np.ndarray:
    """(n, n) bool: the pairs of different tracks that show one vehicle.

    They overlap well, or one is a part of the other, as a truck's lower half is. If both are
    hot, that is rather a car before a truck.
    """
    is_same = np.zeros((len(boxes), len(boxes)), bool)
    _mark_duplicates(boxes, heats, is_same)
    return is_same


@borrowing
def _mark_duplicates(boxes: np.ndarray, heats: np.ndarray, is_same: np.ndarray) -> None:
    for row, a in enumerate(boxes):
        for column, b in enumerate(boxes):
            width, height = _size(a)
            is_part = box.shared_area(a, b) > _PART_SHARE * width * height
            is_part &= (
                width > _PART_SHARE * _size(b)[0] and heats[row] + heats[column] < _MAX_SHARED_HEAT
            )
            if row != column and (is_part or box.overlap(a, b) > _SAME_OVERLAP):
                is_same[row, column] = is_same[column, row] = True


@borrowing
def _fill_distances(
    expected: np.ndarray,
    boxes: np.ndarray,
    variances: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Squared Mahalanobis distances of the bottom edge's middle and of the log size."""
    for row, a in enumerate(expected):
        width, height = _size(a)
        place_variance = min(variances[row, 0], _MAX_PLACE_VARIANCE)
        size_variance = min(variances[row, 0], _MAX_SIZE_VARIANCE)
        for column, b in enumerate(boxes):
            across, down = (b[0] + b[2] - a[0] - a[2]) / 2 / width, (b[3] - a[3]) / height
            wider, taller = math.log(_size(b)[0] / width), math.log(_size(b)[1] / height)
            by_height = (_WEIGHTS[3] * taller) ** 2 / size_variance
            if abs(taller) < _MAX_LOG_HEIGHT_RATIO:
                by_height = min(by_height, _MAX_HEIGHT_DISTANCE)
            total = ((_WEIGHTS[0] * across) ** 2 + (_WEIGHTS[1] * down) ** 2) / place_variance
            distances[row, column] = total + (_WEIGHTS[2] * wider) ** 2 / size_variance + by_height


@inlined
def _size(edges: np.ndarray) -> tuple[float, float]:
    return max(edges[2] - edges[0], 1e-3), max(edges[3] - edges[1], 1e-3)
