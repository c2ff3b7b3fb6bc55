"""Data association: which detected box belongs to which track."""

import numpy as np

from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.tracking.track import BOX_SIGMA, Track, shapes_of

_GATE = 13.0  # chi-squared of a box's four numbers, at 99 %
_WEIGHTS = np.array([1, 2, 0.8, 1.2])  # vehicles move across the image more than up it
_MAX_VARIANCES = np.array([0.25, 0.25, 0.02, 0.02])  # even a lost vehicle keeps much of its size
# A truck's box may leave out its cargo in one frame and include it in the next.
_MAX_HEIGHT_DISTANCE, _MAX_LOG_HEIGHT_RATIO = 6.0, 0.8
_SAME_OVERLAP, _SAME_BASE_OFFSET = 0.5, 0.15  # an IoU; a share of the width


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
    distances = _squared_distances(expected, boxes, variances)
    np.minimum(distances, _MAX_HEIGHT_DISTANCE, out=distances, where=same_vehicle(expected, boxes))
    penalties = np.array([[4 * (track.track_id is None) - 4 * track.heat] for track in tracks])
    costs = distances + 2 * np.log(variances) + penalties - 4 * np.log(scores + 1e-3)
    pairs, taken = np.argwhere(distances < _GATE), set()
    for track, found in pairs[np.argsort(costs[tuple(pairs.T)], kind="stable")].tolist():
        if track not in taken and matched[found] is None:
            matched[found] = tracks[track]
            taken.add(track)
    return matched


def same_vehicle(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n, m) bool: the boxes that overlap well, or that differ only in their top edge."""
    offsets = np.abs(first[:, None] - second)[..., (0, 2, 3)].max(axis=2)
    has_same_base = offsets < _SAME_BASE_OFFSET * box.sizes(first)[:, :1]
    return has_same_base | (box.overlaps(first, second) > _SAME_OVERLAP)


def _squared_distances(
    expected: np.ndarray, boxes: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """Mahalanobis distances of the bottom edge's middle and of the log size: (tracks, boxes)."""
    shapes = shapes_of(expected)[:, None]
    errors = shapes_of(boxes) - shapes
    errors[..., 1] = boxes[:, 3] - expected[:, 3:]
    errors[..., :2] /= np.exp(shapes[..., 2:])
    terms = (errors * _WEIGHTS) ** 2 / np.minimum(variances[..., None], _MAX_VARIANCES)
    is_capped = np.abs(errors[..., 3]) < _MAX_LOG_HEIGHT_RATIO
    np.minimum(terms[..., 3], _MAX_HEIGHT_DISTANCE, out=terms[..., 3], where=is_capped)
    return terms.sum(axis=2)
