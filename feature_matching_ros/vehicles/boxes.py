"""Boxes as rows of left, top, right and bottom."""

import numpy as np

from feature_matching_ros.support.kernels import borrowing, inlined


def sizes(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def around(centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    return np.concatenate([centre - size / 2, centre + size / 2], axis=-1)


def clipped(boxes: np.ndarray, width: int, height: int) -> np.ndarray:
    return np.minimum(np.maximum(boxes, 0), np.array([width, height] * 2, boxes.dtype))


def shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    rows, columns = first.T[:, :, None], np.ascontiguousarray(second.T)[:, None]
    low, high = np.maximum(rows[:2], columns[:2]), np.minimum(rows[2:], columns[2:])
    width, height = np.maximum(high - low, 0)
    return width * height


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The intersection over union of each box of `first` with each of `second`."""
    shared = shared_areas(first, second)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-6)


def group(boxes: np.ndarray, min_overlap: float, limit: int) -> np.ndarray:
    """Non-maximum suppression (NMS): for boxes sorted best first, the leader of each one's group.

    A leader has its own index. Boxes that would start more than `limit` groups have -1.
    """
    leader_of = np.full(len(boxes), -1)
    _group(np.ascontiguousarray(boxes, np.float32), min_overlap, np.empty(limit, int), leader_of)
    return leader_of


@borrowing
def _group(
    boxes: np.ndarray, min_overlap: float, leaders: np.ndarray, leader_of: np.ndarray
) -> None:
    count = 0
    for box in range(len(boxes)):
        best = min_overlap
        for leader in leaders[:count]:
            shared = overlap(boxes[box], boxes[leader])
            if shared > best:
                best, leader_of[box] = shared, leader
        if leader_of[box] < 0 and count < len(leaders):
            leaders[count] = leader_of[box] = box
            count += 1


@inlined
def overlap(a: np.ndarray, b: np.ndarray) -> float:
    """The intersection over union of two boxes, for kernels."""
    shared = shared_area(a, b)
    both = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return shared / (both - shared) if shared else 0.0


@inlined
def shared_area(a: np.ndarray, b: np.ndarray) -> float:
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    return max(width, 0) * max(height, 0)
