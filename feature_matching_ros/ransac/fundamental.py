"""The relation between two uncalibrated views of any rigid scene."""

import numpy as np

from feature_matching_ros.ransac.algebra import singular_blends
from feature_matching_ros.ransac.epipolar import fitting_matrices, sampson_step, squared_sampson
from feature_matching_ros.ransac.loop import Found, Rules, assemble_compiled
from feature_matching_ros.ransac.model import CompiledModel
from feature_matching_ros.ransac.vectors import (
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
from feature_matching_ros.support.formulas import dot
from feature_matching_ros.support.kernels import borrowing, inlined, kernel


@kernel
def _solve(sample: np.ndarray, candidates: np.ndarray) -> int:
    """Seven pairs leave a line of matrices, of which one or three are singular."""
    span = fitting_matrices(sample)
    first, second = matrix_of(span[0]), matrix_of(span[1])
    root_count, roots = singular_blends(first, second)
    count = 0
    for index in range(root_count):
        matrix = blend(first, roots[index], second)
        if _sees_all_from_one_side(matrix, sample):
            store(matrix, candidates[count])
            count += 1
    return count


@inlined
def _sees_all_from_one_side(matrix: Matrix, sample: np.ndarray) -> bool:
    """The oriented epipolar constraint, which holds for points in front of both cameras."""
    epipole = longest(transposed(cofactors(matrix)))
    balance = 0
    for pair in range(7):
        side = dot(cross(epipole, ray_at(sample, 2, pair)), times(matrix, ray_at(sample, 0, pair)))
        balance += int(side > 0) - int(side < 0)
    return abs(balance) == 7


@borrowing
def _measure(found: np.ndarray, data: np.ndarray, count: int, errors: np.ndarray) -> None:
    matrix = matrix_of(found)
    for pair in range(count):
        errors[pair] = squared_sampson(matrix, ray_at(data, 0, pair), ray_at(data, 2, pair))


@kernel
def _refit(found: np.ndarray, inliers: np.ndarray) -> np.ndarray:
    """Steps along the singular matrices, to which the matrix of cofactors is the normal."""
    matrix, normal, refitted = matrix_of(found), np.empty(9), np.empty(9)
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
        slope = cofactors(matrix)
        matrix = blend(matrix, -dot(slope[0], matrix[0]) / inner(slope, slope), slope)
    store(matrix, refitted)
    return refitted


_loop = assemble_compiled(_solve, _measure, _refit)


@kernel
def _search(data: np.ndarray, candidates: np.ndarray, rules: Rules) -> Found:
    return _loop(data, candidates, rules)


class Fundamental(CompiledModel):
    """The 3x3 matrix of rank 2 and norm 1 for which target^T F source = 0, from seven pairs."""

    sample_size = 7
    widths = (2, 2)
    centred = (True, True)
    spans_a_plane = True
    candidates_shape = (3, 9)
    search, measure = _search, _measure

    def find(self, data: np.ndarray, source_width: int, rules: Rules) -> Found:
        """In coordinates of about 1, as the nine entries must be of like size."""
        scale = 1 / min(max(data.max(), 1e-50), 1e50)
        rules = (rules[0], rules[1] * scale**2, *rules[2:])
        found, errors, iterations, tried = super().find(data * scale, source_width, rules)
        sides = np.array([scale, scale, 1.0])
        return found * (sides[:, None] * sides).ravel(), errors / scale**2, iterations, tried

    def finish(self, found: np.ndarray, centre: np.ndarray) -> np.ndarray:
        before = np.array([[1, 0, -centre[0]], [0, 1, -centre[1]], [0, 0, 1]])
        after = np.array([[1, 0, 0], [0, 1, 0], [-centre[2], -centre[3], 1]])
        matrix = after @ found.reshape(3, 3) @ before
        return matrix / np.linalg.norm(matrix)
