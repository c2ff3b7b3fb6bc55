"""The small least-squares problems and equations of the models. LAPACK's overhead dwarfs them."""

import math

import numpy as np

from feature_matching_ros.ransac.vectors import Matrix, Vector, cofactors, dot, inner
from feature_matching_ros.support.kernels import inlined, kernel


@inlined
def mean_of(data: np.ndarray, row: int) -> float:
    total = 0.0
    for pair in range(data.shape[1]):
        total += data[row, pair]
    return total / data.shape[1]


@inlined
def co_moment(data: np.ndarray, first: int, second: int, means: tuple[float, ...]) -> float:
    """The sum of the products of two rows' deviations from their means."""
    total, first_mean, second_mean = 0.0, means[first], means[second]
    for pair in range(data.shape[1]):
        total += (data[first, pair] - first_mean) * (data[second, pair] - second_mean)
    return total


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


@kernel
def real_roots(coefficients: np.ndarray) -> np.ndarray:
    """Of a polynomial, constant term first. Each lies between two roots of the derivative."""
    degree = len(coefficients) - 1
    derivatives = np.empty((degree + 1, degree + 1))  # by their degree, each with a leading 1
    bound = 0.0  # Fujiwara's
    for power in range(degree + 1):
        monic = derivatives[degree, power] = coefficients[power] / coefficients[degree]
        if power < degree:
            bound = max(bound, 2 * abs(monic) ** (1 / (degree - power)))
    for order in range(degree - 1, 0, -1):
        for power in range(order + 1):
            derivatives[order, power] = (
                derivatives[order + 1, power + 1] * (power + 1) / (order + 1)
            )
    roots, count = np.empty(degree + 1), 0
    for order in range(1, degree + 1 if bound < 1e30 else 0):
        polynomial = derivatives[order, : order + 1]
        tolerance = 1e-9 if order == degree else 1e-3
        roots[count], turns, count = bound, count + 1, 0
        low, low_is_negative = -bound, order % 2 == 1
        for turn in range(turns):
            high = roots[turn]
            high_is_negative = _evaluate(polynomial, high)[0] < 0
            if low_is_negative != high_is_negative:
                roots[count] = _root_between(polynomial, low, high, low_is_negative, tolerance)
                count += 1
            low, low_is_negative = high, high_is_negative
    return roots[:count]


@inlined
def _evaluate(polynomial: np.ndarray, x: float) -> tuple[float, float]:
    value, slope = 0.0, 0.0
    for power in range(len(polynomial) - 1, -1, -1):
        value, slope = value * x + polynomial[np.uint64(power)], slope * x + value
    return value, slope


@inlined
def _root_between(
    polynomial: np.ndarray, low: float, high: float, rising: bool, tolerance: float
) -> float:
    """Newton's method, which halves the bracket whenever it would leave it."""
    x = (low + high) / 2
    for _ in range(200):
        value, slope = _evaluate(polynomial, x)
        low, high = (x, high) if (value < 0) == rising else (low, x)
        step = value / slope
        if abs(step) <= tolerance * abs(x):
            return x - step
        x = x - step if low < x - step < high else (low + high) / 2
    return x
