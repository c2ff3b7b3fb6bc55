"""Moments and polynomial roots for the minimal solvers."""

import math

import numpy as np

from feature_matching_ros.optimization.vectors import Matrix, Vector, cofactors, inner
from feature_matching_ros.support.formulas import dot
from feature_matching_ros.support.kernels import borrowing, inlined, kernel

_FAR = 1e12
_MAX_STEPS = 80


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
def pencil_roots(m: Matrix, n: Matrix) -> tuple[int, Vector]:
    """The number (1 or 3) and the values of the real x for which det(m + x * n) = 0."""
    of_m, of_n = cofactors(m), cofactors(n)
    scale = 1 / dot(of_n[0], n[0])
    a, b, c = inner(of_n, m) * scale, inner(of_m, n) * scale, dot(of_m[0], m[0]) * scale
    # x^3 + a x^2 + b x + c = 0, by Viete's formula or Cardano's.
    q, r, offset = (a * a - 3 * b) / 9, (2 * a * a * a - 9 * a * b + 27 * c) / 54, a / 3
    if r * r < q * q * q:
        size = math.sqrt(q)
        angle = math.acos(r / (q * size)) / 3
        cosine, sine = size * math.cos(angle), size * math.sqrt(3.0) * math.sin(angle)
        return 3, (-2 * cosine - offset, cosine + sine - offset, cosine - sine - offset)
    part = -math.copysign((abs(r) + math.sqrt(r * r - q * q * q)) ** (1 / 3), r)
    root = part + (q / part if part != 0 else 0.0) - offset
    return 1, (root, root, root)


@kernel
def real_roots(coefficients: np.ndarray) -> np.ndarray:
    """Of a polynomial, constant term first: Sturm bracketing, then Newton's method."""
    chain = _sturm_chain(coefficients)
    below_all = _sign_changes(chain, -_FAR)
    total, bound = below_all - _sign_changes(chain, _FAR), 4.0
    while bound < _FAR and _sign_changes(chain, -bound) - _sign_changes(chain, bound) < total:
        bound *= 4
    roots, low = np.empty(max(total, 0)), -bound
    for index in range(total):
        high, up_to_high = bound, total
        for _ in range(_MAX_STEPS):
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
    value, derivative = 0.0, 0.0
    for power in range(len(polynomial) - 1, -1, -1):
        value, derivative = value * x + polynomial[np.uint64(power)], derivative * x + value
    return value, derivative


@borrowing
def _root_between(polynomial: np.ndarray, low: float, high: float) -> float:
    """Newton's method, with bisection wherever that converges faster."""
    x, rising, last_step = (low + high) / 2, _evaluate(polynomial, low)[0] < 0, high - low
    for _ in range(_MAX_STEPS):
        value, derivative = _evaluate(polynomial, x)
        low, high = (x, high) if (value < 0) == rising else (low, x)
        step = value / derivative
        if abs(step) <= 1e-7 * abs(x):
            return x - step
        is_converging = low < x - step < high and abs(step) < 0.5 * abs(last_step)
        x, last_step = x - step if is_converging else (low + high) / 2, step
    return x
