"""The small least-squares problems and equations of the models. LAPACK's overhead dwarfs them."""

import math

import numpy as np

from feature_matching_ros.ransac.vectors import Matrix, Vector, cofactors, dot, inner
from feature_matching_ros.support.kernels import kernel


@kernel
def least_squares(terms: np.ndarray) -> np.ndarray:
    """The weights with which the other rows of `terms` add up nearest to its last row.

    For a Gauss-Newton step, those are each parameter's derivatives, and then the residuals.
    """
    size = len(terms) - 1
    normal = np.empty((size, size + 1))
    for row in range(size):
        for column in range(row, size + 1):
            total = 0.0
            for index in range(terms.shape[1]):
                total += terms[row, index] * terms[column, index]
            normal[row, column] = total
        # A trace of damping holds still what the data leaves free, such as a matrix's scale.
        normal[row, row] = normal[row, row] * (1 + 1e-11) + 1e-30
    for pivot in range(size):
        for row in range(pivot + 1, size):
            factor = normal[pivot, row] / normal[pivot, pivot]
            for column in range(row, size + 1):
                normal[row, column] -= factor * normal[pivot, column]
    weights = np.empty(size)
    for row in range(size - 1, -1, -1):
        total = normal[row, size]
        for column in range(row + 1, size):
            total -= normal[row, column] * weights[column]
        weights[row] = total / normal[row, row]
    return weights


@kernel
def singular_blends(m: Matrix, n: Matrix) -> tuple[int, Vector]:
    """The real x at which m + x * n is singular: how many (1 or 3), and they."""
    of_m, of_n = cofactors(m), cofactors(n)
    scale = 1 / dot(of_n[0], n[0])
    a, b, c = inner(of_n, m) * scale, inner(of_m, n) * scale, dot(of_m[0], m[0]) * scale
    # x^3 + a x^2 + b x + c = 0, by Viete's formula or Cardano's.
    q, r, shift = (a * a - 3 * b) / 9, (2 * a * a * a - 9 * a * b + 27 * c) / 54, a / 3
    if r * r < q * q * q:
        size = math.sqrt(q)
        angle = math.acos(r / (q * size)) / 3
        cosine, sine = size * math.cos(angle), size * math.sqrt(3.0) * math.sin(angle)
        return 3, (-2 * cosine - shift, cosine + sine - shift, cosine - sine - shift)
    part = -math.copysign((abs(r) + math.sqrt(r * r - q * q * q)) ** (1 / 3), r)
    root = part + (q / part if part != 0 else 0.0) - shift
    return 1, (root, root, root)
