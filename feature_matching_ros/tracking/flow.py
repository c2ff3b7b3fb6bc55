"""Where to look for each keypoint in the frame before, from a few reliable matches nearby.

No motion is assumed, so it holds at any speed, across dropped frames and on things that move.
"""

import numpy as np

from feature_matching_ros.support.kernels import inlined, kernel

_REGIONS = 70
_GUIDES = 5  # the nearest sure matches, whose flows span a region's search box
_MAX_STRETCH = 0.35  # how much neighbours' flows may differ, over the distance between them
_NEIGHBOURHOOD = 0.2  # of the image's diagonal
_SUPPORTERS = 2
_SLACK = 0.15  # of the flow, for what lies nearer than any guide


@kernel
def search_boxes(
    pixels: np.ndarray, guides: np.ndarray, margin_px: float, reach_px: float
) -> np.ndarray:
    """For each (u, v), the left, top, right and bottom of where it was.

    `guides` are rows of u, v and their flow to the frame before. Without enough of them, the
    search reaches `reach_px` to each side.
    """
    boxes = np.empty((len(pixels), 4), np.float32)
    if len(pixels) == 0:
        return boxes
    left, top, right, bottom = _bounds(pixels)
    width, height = right - left + 1, bottom - top + 1
    guides = _supported(guides, _NEIGHBOURHOOD * np.hypot(width, height), margin_px)
    side = max(np.sqrt(width * height / _REGIONS), max(width, height) / _REGIONS)
    flows = np.full((int(height / side) + 1, int(width / side) + 1, 4), np.nan, np.float32)
    nearest = np.empty((_GUIDES, 3), np.float32)
    for index in range(len(pixels)):
        u, v = pixels[index, 0], pixels[index, 1]
        row, column = int((v - top) / side), int((u - left) / side)
        if np.isnan(flows[row, column, 0]):
            middle_u, middle_v = left + (column + 0.5) * side, top + (row + 0.5) * side
            span = flows[row, column]
            if len(guides) < _GUIDES:
                span[0], span[1], span[2], span[3] = -reach_px, -reach_px, reach_px, reach_px
            else:
                _span(guides, middle_u, middle_v, margin_px, nearest, span)
        for edge in range(4):
            boxes[index, edge] = pixels[index, edge % 2] + flows[row, column, edge]
    return boxes


@inlined
def _bounds(points: np.ndarray) -> tuple[float, float, float, float]:
    left, top, right, bottom = np.inf, np.inf, -np.inf, -np.inf
    for index in range(len(points)):
        left, right = min(left, points[index, 0]), max(right, points[index, 0])
        top, bottom = min(top, points[index, 1]), max(bottom, points[index, 1])
    return left, top, right, bottom


@inlined
def _supported(guides: np.ndarray, reach_px: float, margin_px: float) -> np.ndarray:
    """The guides that move much as some of their neighbours do."""
    kept, count = np.empty_like(guides), 0
    for one in range(len(guides)):
        supporters = -1  # it will count itself
        for step in range(len(guides)):
            other = (one + (step + 1) // 2 * (1 - step % 2 * 2)) % len(guides)  # near rows first
            apart = abs(guides[one, 0] - guides[other, 0]) + abs(guides[one, 1] - guides[other, 1])
            differ = abs(guides[one, 2] - guides[other, 2]) + abs(guides[one, 3] - guides[other, 3])
            supporters += (apart < reach_px) & (differ < margin_px + _MAX_STRETCH * apart)
            if supporters == _SUPPORTERS:
                for column in range(4):
                    kept[count, column] = guides[one, column]
                count += 1
                break
    return kept[:count]


@inlined
def _span(
    guides: np.ndarray, u: float, v: float, margin_px: float, nearest: np.ndarray, span: np.ndarray
) -> None:
    for rank in range(_GUIDES):
        nearest[rank, 0] = np.inf
    for index in range(len(guides)):
        distance, rank = (guides[index, 0] - u) ** 2 + (guides[index, 1] - v) ** 2, _GUIDES - 1
        if distance < nearest[rank, 0]:
            while rank and distance < nearest[rank - 1, 0]:
                for column in range(3):
                    nearest[rank, column] = nearest[rank - 1, column]
                rank -= 1
            nearest[rank, 0] = distance
            nearest[rank, 1], nearest[rank, 2] = guides[index, 2], guides[index, 3]
    left, top, right, bottom = _bounds(nearest[:, 1:])
    slack_u = margin_px + _SLACK * max(abs(left), abs(right))
    slack_v = margin_px + _SLACK * max(abs(top), abs(bottom))
    span[0], span[1], span[2], span[3] = (
        left - slack_u,
        top - slack_v,
        right + slack_u,
        bottom + slack_v,
    )
