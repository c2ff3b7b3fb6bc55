"""A straight line through points of a plane."""

import math

import numpy as np

from feature_matching_ros.ransac.algebra import co_moment, mean_of
from feature_matching_ros.ransac.loop import Options, SearchResult, assemble_compiled, refit_by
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
def _rotated_at_random(data: np.ndarray, count: int) -> np.ndarray:
    """Random points, each rotated about the mean by a different angle."""
    mismatches = random_pairs(seeded(0), data, count)
    direction, rotation = (
        1 + 0j,
        complex(math.cos(2 * math.pi / count), math.sin(2 * math.pi / count)),
    )
    for at in range(count):
        radius = math.sqrt(mismatches[0, at] ** 2 + mismatches[1, at] ** 2)
        mismatches[0, at], mismatches[1, at] = radius * direction.real, radius * direction.imag
        direction *= rotation
    return mismatches


_loop = assemble_compiled(_solve, _measure, refit_by(_solve))


@kernel
def _search(data: np.ndarray, candidates: np.ndarray, options: Options) -> SearchResult:
    return _loop(data, candidates, options)


class Line(CompiledModel):
    """(a, b, c) of a x + b y + c = 0, with a unit normal and b >= 0. It takes no target."""

    sample_size = 2
    widths = (2, 0)
    centred = (True, False)
    candidates_shape = (1, 3)
    search, measure = _search, _measure

    def mismatches(
        self, data: np.ndarray, source_width: int, count: int, inspected: np.ndarray, limit: float
    ) -> np.ndarray:
        return _rotated_at_random(data, count)

    def finish(self, parameters: np.ndarray, centre: np.ndarray) -> np.ndarray:
        parameters[2] -= parameters[:2] @ centre
        return parameters
