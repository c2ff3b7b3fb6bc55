"""A straight line through points of a plane."""

import math

import numpy as np

from feature_matching_ros.ransac.algebra import co_moment, mean_of
from feature_matching_ros.ransac.evidence import DECOYS
from feature_matching_ros.ransac.loop import Found, Rules, assemble_compiled, refit_by
from feature_matching_ros.ransac.model import CompiledModel
from feature_matching_ros.ransac.sampling import random_below, seeded
from feature_matching_ros.support.kernels import kernel

_ANGLES = np.linspace(0, 2 * np.pi, DECOYS, endpoint=False)
_COSINES, _SINES = np.cos(_ANGLES), np.sin(_ANGLES)


@kernel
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


@kernel
def _measure(line: np.ndarray, data: np.ndarray, count: int, errors: np.ndarray) -> None:
    a, b, c = line[0], line[1], line[2]
    for point in range(count):
        errors[point] = (a * data[0, point] + b * data[1, point] + c) ** 2


@kernel
def _spun(data: np.ndarray) -> np.ndarray:
    """Points taken at random, and each turned by its own angle about the mean."""
    decoys, random = np.empty((2, DECOYS)), seeded(0)
    for at in range(DECOYS):
        point = random_below(random, data.shape[1])
        radius = math.sqrt(data[0, point] ** 2 + data[1, point] ** 2)
        decoys[0, at], decoys[1, at] = radius * _COSINES[at], radius * _SINES[at]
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

    def decoys(self, data: np.ndarray, source_width: int, inspected: np.ndarray) -> np.ndarray:
        return _spun(data)

    def finish(self, found: np.ndarray, centre: np.ndarray) -> np.ndarray:
        found[2] -= found[:2] @ centre
        return found
