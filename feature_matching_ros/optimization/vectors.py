"""3-vectors and 3x3 matrices as tuples, which kernels keep in registers.

Only kernels can call these: wrappers for Python would take longer to compile than they do.
"""

import functools
import math

import numpy as np

from feature_matching_ros.support.formulas import dot
from feature_matching_ros.support.kernels import compile_kernel

Vector = tuple[float, float, float]
Matrix = tuple[Vector, Vector, Vector]  # its rows

_internal = functools.partial(compile_kernel, cache=False, no_cpython_wrapper=True)


@_internal
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@_internal
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@_internal
def plus(a: Vector, factor: float, b: Vector) -> Vector:
    """a + factor * b"""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@_internal
def unit(a: Vector) -> Vector:
    return scaled(a, 1 / math.sqrt(dot(a, a)))


@_internal
def longest(m: Matrix) -> Vector:
    """The row with the greatest norm."""
    longer = m[0] if dot(m[0], m[0]) > dot(m[1], m[1]) else m[1]
    return longer if dot(longer, longer) > dot(m[2], m[2]) else m[2]


@_internal
def times(m: Matrix, a: Vector) -> Vector:
    """m @ a"""
    return dot(m[0], a), dot(m[1], a), dot(m[2], a)


@_internal
def transposed(m: Matrix) -> Matrix:
    a, b, c = m
    return (a[0], b[0], c[0]), (a[1], b[1], c[1]), (a[2], b[2], c[2])


@_internal
def product(m: Matrix, n: Matrix) -> Matrix:
    """m @ n"""
    columns = transposed(n)
    return times(columns, m[0]), times(columns, m[1]), times(columns, m[2])


@_internal
def blend(m: Matrix, factor: float, n: Matrix) -> Matrix:
    """m + factor * n"""
    return plus(m[0], factor, n[0]), plus(m[1], factor, n[1]), plus(m[2], factor, n[2])


@_internal
def inner(m: Matrix, n: Matrix) -> float:
    """The Frobenius inner product."""
    return dot(m[0], n[0]) + dot(m[1], n[1]) + dot(m[2], n[2])


@_internal
def cofactors(m: Matrix) -> Matrix:
    return cross(m[1], m[2]), cross(m[2], m[0]), cross(m[0], m[1])


@_internal
def cross_matrix(a: Vector) -> Matrix:
    """The skew-symmetric matrix [a]x."""
    return (0.0, -a[2], a[1]), (a[2], 0.0, -a[0]), (-a[1], a[0], 0.0)


@_internal
def vector_at(values: np.ndarray, at: int) -> Vector:
    return values[at], values[at + 1], values[at + 2]


@_internal
def matrix_of(values: np.ndarray) -> Matrix:
    """The first nine values, row by row."""
    v = values
    return (v[0], v[1], v[2]), (v[3], v[4], v[5]), (v[6], v[7], v[8])


@_internal
def store(m: Matrix, values: np.ndarray) -> None:
    values[0], values[1], values[2] = m[0]
    values[3], values[4], values[5] = m[1]
    values[6], values[7], values[8] = m[2]


@_internal
def point_at(data: np.ndarray, row: int, pair: int) -> Vector:
    return data[row, pair], data[row + 1, pair], data[row + 2, pair]


@_internal
def ray_at(data: np.ndarray, row: int, pair: int) -> Vector:
    """A point of an image, in homogeneous coordinates."""
    return data[row, pair], data[row + 1, pair], 1.0
