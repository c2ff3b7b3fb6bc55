"""The rigid transform between two sets of 3-D points."""

import numpy as np

from feature_matching_ros.optimization.least_squares import least_squares
from feature_matching_ros.optimization.vectors import (
    cross,
    matrix_of,
    plus,
    point_at,
    times,
    vector_at,
)
from feature_matching_ros.ransac.loop import Options, SearchResult, assemble_compiled
from feature_matching_ros.ransac.model import CompiledModel
from feature_matching_ros.ransac.motions import align_triangles, as_pose, stepped
from feature_matching_ros.support.formulas import dot
from feature_matching_ros.support.kernels import borrowing, kernel


@borrowing
def _solve(sample: np.ndarray, candidates: np.ndarray) -> int:
    source = point_at(sample, 0, 0), point_at(sample, 0, 1), point_at(sample, 0, 2)
    target = point_at(sample, 3, 0), point_at(sample, 3, 1), point_at(sample, 3, 2)
    align_triangles(source, target, candidates[0])
    return 1


@borrowing
def _measure(motion: np.ndarray, data: np.ndarray, count: int, errors: np.ndarray) -> None:
    rotation, translation = matrix_of(motion), vector_at(motion, 9)
    for pair in range(count):
        moved = plus(times(rotation, point_at(data, 0, pair)), 1.0, translation)
        residual = plus(moved, -1.0, point_at(data, 3, pair))
        errors[pair] = dot(residual, residual)


@kernel
def _refit(motion: np.ndarray, inliers: np.ndarray) -> np.ndarray:
    count, rotation = inliers.shape[1], matrix_of(motion)
    terms = np.empty((7, 3, count))
    for axis in range(3):
        direction = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))[axis]
        for pair in range(count):
            rotated = times(rotation, point_at(inliers, 0, pair))
            terms[0, axis, pair], terms[1, axis, pair], terms[2, axis, pair] = direction
            terms[3, axis, pair], terms[4, axis, pair], terms[5, axis, pair] = cross(
                rotated, direction
            )
            terms[6, axis, pair] = (
                inliers[3 + axis, pair] - dot(direction, rotated) - motion[9 + axis]
            )
    return stepped(motion, least_squares(terms.reshape(7, 3 * count)))


_loop = assemble_compiled(_solve, _measure, _refit)


@kernel
def _search(data: np.ndarray, candidates: np.ndarray, options: Options) -> SearchResult:
    return _loop(data, candidates, options)


class Rigid(CompiledModel):
    """The 4x4 `target_from_source`, from two (n, 3) arrays of points in the same unit."""

    sample_size = 3
    widths = (3, 3)
    centred = (True, False)
    rejects_collinear = True
    candidates_shape = (1, 12)
    search, measure = _search, _measure

    def finish(self, parameters: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return as_pose(parameters, centre)
