"""A straight line through points of a plane."""

import math

import numpy as np

from feature_matching_ros.ransac.algebra import co_moment, mean_of
from feature_matching_ros.ransac.loop import Found, Rules, assemble_compiled, refit_by
from feature_matching_ros.ransac.model import CompiledModel
from feature_matching_ros.ransac.sampling import random_pairs, seeded
from feature_matching_ros.support.kernels import borrowing, kernel


@borrowing
def _solve(points: np.ndarray, candidates: np.ndarray) -> int:
    x, y = means = mean_of(points, 0), mean_of(points, 1)
    xx, xy, yy = (
        co_moment(points, 0, 0, means),
        co_moment(points, 0, 1, means),
        co_moment(points, 1, 1, means),
    )
    angle = math.atan2(2 * xy, xx - yy) / 2
    a, b = -math.sin(angle), math.cos(angle)
    candidates[0, 0], candidates[0, 1], candidates[0, 2] = a, b, -a * x - b * y
    return int(xx + yy > 0)


@borrowing
def _measure(line: np.ndarray, data: np.ndarray, count: int, errors: np.ndarray) -> None:
    a, b, c = line[0], line[1], line[2]
    for point in range(count):
        errors[point] = (a * data[0, point] + b * data[1, point] + c) ** 2


@kernel
def _spun(data: np.ndarray, count: int) -> np.ndarray:
    """Points taken at random, and each turned to its own angle about the mean."""
    decoys = random_pairs(seeded(0), data, count)
    direction, turn = 1 + 0j, complex(math.cos(2 * math.pi / count), math.sin(2 * math.pi / count))
    for at in range(count):
        radius = math.sqrt(decoys[0, at] ** 2 + decoys[1, at] ** 2)
        decoys[0, at], decoys[1, at] = radius * direction.real, radius * direction.imag
        direction *= turn
    return decoys


_loop = assemble_compiled(_solve, _measure, refit_by(_solve))


@kernel
def _search(data: np.ndarray, candidates: np.ndarray, rules: Rules) -> Found:
    return _loop(data, candidates, rules)


class Line(CompiledModel):
    """(a, b, c) of a x + b y + c = 0, with a unit normal and b >= 0. It takes no target."""

    sample_size = 2
    widths = (2, 0)
    centred = (True, False)
    candidates_shape = (1, 3)
    search, measure = _search, _measure

    def decoys(
        self, data: np.ndarray, source_width: int, count: int, inspected: np.ndarray, limit: float
    ) -> np.ndarray:
        return _spun(data, count)

    def finish(self, found: np.ndarray, centre: np.ndarray) -> np.ndarray:
        found[2] -= found[:2] @ centre
        return found
