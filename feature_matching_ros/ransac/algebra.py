"""The small least-squares problems and equations of the models. LAPACK's overhead dwarfs them."""

import math

import numpy as np

from feature_matching_ros.ransac.vectors import Matrix, Vector, cofactors, inner
from feature_matching_ros.support.formulas import dot
from feature_matching_ros.support.kernels import borrowing, inlined, kernel

_CAUCHY_WIDTH = 2.385  # in sigmas: this costs 5 % of efficiency under Gaussian noise
_MOST_LEVERAGE = 5.0  # times the mean
_FAR = 1e12
_MOST_STEPS = 80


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
            normal[row, column] = _sum_of_products(terms[row], terms[column])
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
def robustly_weighed(terms: np.ndarray) -> np.ndarray:
    """Scales the columns of `least_squares`' terms, in place, by Cauchy's weights for the residuals
    that they would have if they were left out, and so that none has a great leverage."""
    residuals, weights = terms[-1], _leverages(terms[:-1].copy())
    width = _CAUCHY_WIDTH**2 * _sum_of_products(residuals, residuals) / len(residuals) + 1e-300
    # Among thousands of pairs, many wrong ones agree by chance, and leaving one out shows nothing.
    most = _MOST_LEVERAGE * (len(terms) - 1) / len(weights)
    for at in range(len(weights)):
        left_out = residuals[at] / max(1 - weights[at], 0.01)
        weights[at] = 1 / math.sqrt((1 + left_out * left_out / width) * max(weights[at] / most, 1))
    for row in terms:
        for at in range(len(weights)):
            row[at] *= weights[at]
    return terms


@kernel
def _leverages(rows: np.ndarray) -> np.ndarray:
    """How much each column decides its own fit, from 0 to 1. Makes the rows orthogonal."""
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
    """Of a polynomial, constant term first. Sturm's chain brackets each, and Newton finds it."""
    chain = _sturm_chain(coefficients)
    below_all = _sign_changes(chain, -_FAR)
    total, bound = below_all - _sign_changes(chain, _FAR), 4.0
    while bound < _FAR and _sign_changes(chain, -bound) - _sign_changes(chain, bound) < total:
        bound *= 4
    roots, low = np.empty(max(total, 0)), -bound
    for index in range(total):
        high, up_to_high = bound, total
        for _ in range(_MOST_STEPS):
            if up_to_high <= index + 1:
                break
            middle = (low + high) / 2
            up_to_middle = below_all - _sign_changes(chain, middle)
            if up_to_middle <= index:
                low = middle
            else:
                high, up_to_high = middle, up_to_middle
        roots[index], low = _root_between(coefficients, low, high), high
    return roots


@kernel
def _sturm_chain(coefficients: np.ndarray) -> np.ndarray:
    """Rows (a, b) from which each member follows: (a x + b) times the last, less the one before."""
    degree = len(coefficients) - 1
    members, chain = np.zeros((degree + 1, degree + 2)), np.zeros((degree + 1, 2))
    for power in range(degree + 1):  # member n has the degree n, and a zero before its constant
        members[degree, power + 1] = coefficients[power]
        members[degree - 1, power] = power * coefficients[power]
    for n in range(degree, 0, -1):
        a = members[n, n + 1] / members[n - 1, n]
        b = (members[n, n] - a * members[n - 1, n - 1]) / members[n - 1, n]
        chain[n, 0], chain[n, 1] = a, b
        for at in range(1, n):
            members[n - 2, at] = (
                a * members[n - 1, at - 1] + b * members[n - 1, at] - members[n, at]
            )
    chain[0, 1] = members[0, 1]
    return chain


@borrowing
def _sign_changes(chain: np.ndarray, x: float) -> int:
    changes, before, last = 0, 0.0, chain[0, 1]
    for n in range(1, len(chain)):
        before, last = last, (chain[n, 0] * x + chain[n, 1]) * last - before
        changes += (before < 0) != (last < 0)
    return changes


@borrowing
def _evaluate(polynomial: np.ndarray, x: float) -> tuple[float, float]:
    value, slope = 0.0, 0.0
    for power in range(len(polynomial) - 1, -1, -1):
        value, slope = value * x + polynomial[np.uint64(power)], slope * x + value
    return value, slope


@borrowing
def _root_between(polynomial: np.ndarray, low: float, high: float) -> float:
    """Newton's method, which halves the bracket instead wherever that is quicker."""
    x, rising, last_step = (low + high) / 2, _evaluate(polynomial, low)[0] < 0, high - low
    for _ in range(_MOST_STEPS):
        value, slope = _evaluate(polynomial, x)
        low, high = (x, high) if (value < 0) == rising else (low, x)
        step = value / slope
        if abs(step) <= 1e-7 * abs(x):
            return x - step
        is_converging = low < x - step < high and abs(step) < 0.5 * abs(last_step)
        x, last_step = x - step if is_converging else (low + high) / 2, step
    return x
