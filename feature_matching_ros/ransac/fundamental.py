"""The fundamental matrix of two uncalibrated views, by the seven-point algorithm."""

import numpy as np

from feature_matching_ros.optimization.vectors import (
    Matrix,
    blend,
    cofactors,
    cross,
    inner,
    longest,
    matrix_of,
    ray_at,
    store,
    times,
    transposed,
)
from feature_matching_ros.ransac.algebra import pencil_roots
from feature_matching_ros.ransac.epipolar import epipolar_null_space, sampson_step, squared_sampson
from feature_matching_ros.ransac.loop import Options, SearchResult, assemble_compiled
from feature_matching_ros.ransac.model import CompiledModel
from feature_matching_ros.support.formulas import dot
from feature_matching_ros.support.kernels import borrowing, inlined, kernel


@kernel
def _solve(sample: np.ndarray, candidates: np.ndarray) -> int:
    """Seven pairs leave a pencil of matrices, of which one or three are singular."""
    span = epipolar_null_space(sample)
    first, second = matrix_of(span[0]), matrix_of(span[1])
    root_count, roots = pencil_roots(first, second)
    count = 0
    for index in range(root_count):
        matrix = blend(first, roots[index], second)
        if _is_consistently_oriented(matrix, sample):
            store(matrix, candidates[count])
            count += 1
    return count


@inlined
def _is_consistently_oriented(matrix: Matrix, sample: np.ndarray) -> bool:
    """The oriented epipolar constraint, which holds for points in front of both cameras."""
    epipole = longest(transposed(cofactors(matrix)))
    balance = 0
    for pair in range(7):
        side = dot(cross(epipole, ray_at(sample, 2, pair)), times(matrix, ray_at(sample, 0, pair)))
        balance += int(side > 0) - int(side < 0)
    return abs(balance) == 7


@borrowing
def _measure(parameters: np.ndarray, data: np.ndarray, count: int, errors: np.ndarray) -> None:
    matrix = matrix_of(parameters)
    for pair in range(count):
        errors[pair] = squared_sampson(matrix, ray_at(data, 0, pair), ray_at(data, 2, pair))


@kernel
def _refit(parameters: np.ndarray, inliers: np.ndarray) -> np.ndarray:
    """A step on the manifold of rank-2 matrices, whose normal is the matrix of cofactors."""
    matrix, normal, refitted = matrix_of(parameters), np.empty(9), np.empty(9)
    store(cofactors(matrix), normal)
    size = inner(matrix_of(normal), matrix_of(normal))
    directions = np.empty((9, 9))
    for row in range(9):
        for at in range(9):
            directions[row, at] = (row == at) - normal[row] * normal[at] / size
    step = sampson_step(matrix, directions, inliers)
    for row in range(9):
        matrix = blend(matrix, step[row], matrix_of(directions[row]))
    for _ in range(4):  # Newton's method brings the determinant back to zero
        gradient = cofactors(matrix)
        matrix = blend(matrix, -dot(gradient[0], matrix[0]) / inner(gradient, gradient), gradient)
    store(matrix, refitted)
    return refitted


_loop = assemble_compiled(_solve, _measure, _refit)


@kernel
def _search(data: np.ndarray, candidates: np.ndarray, options: Options) -> SearchResult:
    return _loop(data, candidates, options)


class Fundamental(CompiledModel):
    """The 3x3 matrix of rank 2 and norm 1 for which target^T F source = 0, from seven pairs."""

    sample_size = 7
    widths = (2, 2)
    centred = (True, True)
    rejects_collinear = True
    candidates_shape = (3, 9)
    search, measure = _search, _measure

    def find(self, data: np.ndarray, source_width: int, options: Options) -> SearchResult:
        """Normalises the coordinates to about 1, so that the nine entries are of similar size."""
        scale = 1 / min(max(data.max(), 1e-50), 1e50)
        options = (options[0], options[1] * scale**2, *options[2:])
        parameters, errors, iterations, tried = super().find(data * scale, source_width, options)
        sides = np.array([scale, scale, 1.0])
        return parameters * (sides[:, None] * sides).ravel(), errors / scale**2, iterations, tried

    def finish(self, parameters: np.ndarray, centre: np.ndarray) -> np.ndarray:
        before = np.array([[1, 0, -centre[0]], [0, 1, -centre[1]], [0, 0, 1]])
        after = np.array([[1, 0, 0], [0, 1, 0], [-centre[2], -centre[3], 1]])
        matrix = after @ parameters.reshape(3, 3) @ before
        return matrix / np.linalg.norm(matrix)
