"""Small linear least-squares problems, for which LAPACK's call overhead would dominate.

A system is one array, `terms`, of shape (parameters + 1, residuals). Its rows are the transposed
Jacobian, and its last row holds the residuals (measured minus predicted).
"""

import math

import numpy as np

from feature_matching_ros.support.kernels import borrowing, kernel

_CAUCHY_WIDTH = 2.385  # in sigmas: this costs 5 % of efficiency under Gaussian noise
_MAX_LEVERAGE = 5.0  # times the mean


@kernel
def least_squares(terms: np.ndarray) -> np.ndarray:
    """The Gauss-Newton step, from the normal equations."""
    size = len(terms) - 1
    normal = np.empty((size, size + 1))
    for row in range(size):
        for column in range(row, size + 1):
            normal[row, column] = _sum_of_products(terms[row], terms[column])
        # Slight damping fixes gauge freedoms, such as a matrix's scale.
        normal[row, row] = normal[row, row] * (1 + 1e-11) + 1e-30
    for pivot in range(size):
        for row in range(pivot + 1, size):
            factor = normal[pivot, row] / normal[pivot, pivot]
            for column in range(row, size + 1):
                normal[row, column] -= factor * normal[pivot, column]
    step = np.empty(size)
    for row in range(size - 1, -1, -1):
        total = normal[row, size]
        for column in range(row + 1, size):
            total -= normal[row, column] * step[column]
        step[row] = total / normal[row, row]
    return step


@kernel
def robustly_weighted(terms: np.ndarray) -> np.ndarray:
    """Applies Cauchy weights to the leave-one-out residuals and limits leverage, in place."""
    residuals, weights = terms[-1], _leverages(terms[:-1].copy())
    width = _CAUCHY_WIDTH**2 * _sum_of_products(residuals, residuals) / len(residuals) + 1e-300
    # Among thousands of pairs, many wrong ones agree by chance, and leaving one out shows nothing.
    most = _MAX_LEVERAGE * (len(terms) - 1) / len(weights)
    for at in range(len(weights)):
        left_out = residuals[at] / max(1 - weights[at], 0.01)
        weights[at] = 1 / math.sqrt((1 + left_out * left_out / width) * max(weights[at] / most, 1))
    for row in terms:
        for at in range(len(weights)):
            row[at] *= weights[at]
    return terms


@kernel
def _leverages(rows: np.ndarray) -> np.ndarray:
    """The diagonal of the hat matrix, from 0 to 1. Orthogonalises the rows in place."""
    leverages, longest = np.zeros(rows.shape[1]), 0.0
    for index in range(len(rows)):
        row = rows[index]
        length = _sum_of_products(row, row)
        longest = max(longest, length)
        if length > 1e-14 * longest:
            for at in range(len(row)):
                leverages[at] += row[at] * row[at] / length
            for later in range(index + 1, len(rows)):
                shared = _sum_of_products(row, rows[later]) / length
                for at in range(len(row)):
                    rows[later, at] -= shared * row[at]
    return leverages


@borrowing
def _sum_of_products(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for at in range(len(first)):
        total += first[at] * second[at]
    return total
