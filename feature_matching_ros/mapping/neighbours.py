"""A vote among each point's nearest neighbours. For a keyframe, brute force beats a k-d tree."""

from typing import Any

import numpy as np

from feature_matching_ros.support.kernels import borrowing, inlined


def among_marked(points: np.ndarray, is_marked: np.ndarray, neighbours: int) -> np.ndarray:
    """Whether each of (n, 3) points is marked, or has two marked ones among its nearest.

    A point is the first of its own `neighbours`.
    """
    marked, others = (np.array(points[each].T, "f4", order="C") for each in (is_marked, ~is_marked))
    nearer, result = np.empty(others.shape[1], np.int64), is_marked.copy()
    _count_nearer_than_second(marked, others, nearer)
    result[~is_marked] = (nearer + 2 <= neighbours) & (marked.shape[1] >= 2)
    return result


@borrowing
def _count_nearer_than_second(marked: np.ndarray, others: np.ndarray, counts: np.ndarray) -> None:
    """For each of the others: how many of them are nearer to it than the second marked point."""
    for at in range(len(counts)):
        x, y, z = others[0, at], others[1, at], others[2, at]
        first = second = np.float32(np.inf)
        for each in range(marked.shape[1]):
            distance = _squared_distance(marked, each, x, y, z)
            if distance < second:
                first, second = min(first, distance), max(first, distance)
        count = 0
        for each in range(len(counts)):
            count += _squared_distance(others, each, x, y, z) < second
        counts[at] = count


@inlined
def _squared_distance(points: np.ndarray, at: int, x: float, y: float, z: float) -> Any:
    return (points[0, at] - x) ** 2 + (points[1, at] - y) ** 2 + (points[2, at] - z) ** 2
