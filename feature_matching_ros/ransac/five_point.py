"""The essential matrices that fit five pairs, by Nister's method.

The pairs leave E = x A + y B + z C + D. Ten cubics in x, y and z make E essential, and eliminating
x and y from them leaves a polynomial of degree ten in z.
"""

import itertools

import numpy as np

from feature_matching_ros.optimization.vectors import (
    Vector,
    blend,
    cofactors,
    cross,
    inner,
    longest,
    matrix_of,
    product,
    transposed,
)
from feature_matching_ros.ransac.algebra import real_roots
from feature_matching_ros.ransac.epipolar import epipolar_null_space
from feature_matching_ros.support.formulas import dot
from feature_matching_ros.support.kernels import borrowing, kernel

_ELIMINATED = ("xxx", "yyy", "xxy", "xyy", "xxz", "xx", "yyz", "yy", "xyz", "xy")
_MONOMIALS = (*_ELIMINATED, "xzz", "xz", "x", "yzz", "yz", "y", "zzz", "zz", "z", "")
_MONOMIAL_OF = np.array(
    [_MONOMIALS.index("".join(sorted(f))) for f in itertools.product([*"xyz", ""], repeat=3)]
).reshape(4, 4, 4)


@kernel
def essential_matrices(sample: np.ndarray) -> np.ndarray:
    """Up to ten rows of nine."""
    span = epipolar_null_space(sample)
    in_z = _hide_z(_eliminated(_cubics(span)))
    roots = real_roots(_determinant(in_z))
    matrices = np.empty((len(roots), 9))
    for index, z in enumerate(roots):
        rows = _row_at(in_z, 0, z), _row_at(in_z, 1, z), _row_at(in_z, 2, z)
        x, y, one = longest(cofactors(rows))
        for at in range(9):
            matrices[index, at] = x * span[0, at] + y * span[1, at]
            matrices[index, at] += one * (z * span[2, at] + span[3, at])
    return matrices


@kernel
def _cubics(span: np.ndarray) -> np.ndarray:
    """2 E E^T E - trace(E E^T) E = 0 and det E = 0, as coefficients of the monomials."""
    cubics = np.zeros((10, 20))
    for first in range(4):
        for second in range(4):
            a, b = matrix_of(span[first]), matrix_of(span[second])
            identity = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
            left = blend(product(a, transposed(b)), -inner(a, b) / 2, identity)
            for third in range(4):
                c, monomial = matrix_of(span[third]), _MONOMIAL_OF[first, second, third]
                top, middle, bottom = product(left, c)
                for at in range(3):
                    cubics[at, monomial] += top[at]
                    cubics[3 + at, monomial] += middle[at]
                    cubics[6 + at, monomial] += bottom[at]
                cubics[9, monomial] += dot(cross(a[0], b[1]), c[2])
    return cubics


@kernel
def _eliminated(rows: np.ndarray) -> np.ndarray:
    """Gauss-Jordan, in place, until the first ten columns are the identity."""
    pivot_row = np.empty(20)
    for pivot in range(10):
        largest = pivot
        for row in range(pivot + 1, 10):
            largest = row if abs(rows[row, pivot]) > abs(rows[largest, pivot]) else largest
        scale = 1 / rows[largest, pivot]
        for at in range(20):
            pivot_row[at], rows[largest, at] = rows[largest, at] * scale, rows[pivot, at]
        for row in range(10):
            factor = rows[row, pivot]
            for at in range(20):
                rows[row, at] -= factor * pivot_row[at]
        for at in range(20):
            rows[pivot, at] = pivot_row[at]
    return rows


@kernel
def _hide_z(rows: np.ndarray) -> np.ndarray:
    """A 3x3 matrix of polynomials in z, constant term first, which takes (x, y, 1) to zero."""
    in_z = np.zeros((3, 3, 5))
    for row in range(3):
        for column, (constant, powers) in enumerate(((12, 3), (15, 3), (19, 4))):
            for power in range(powers):
                in_z[row, column, power] += rows[4 + 2 * row, constant - power]
                in_z[row, column, power + 1] -= rows[5 + 2 * row, constant - power]
    return in_z


@kernel
def _determinant(in_z: np.ndarray) -> np.ndarray:
    coefficients = np.zeros(11)
    for first in range(4):
        for second in range(4):
            across = cross(_column(in_z, 0, first), _column(in_z, 1, second))
            for third in range(5):
                coefficients[first + second + third] += dot(across, _column(in_z, 2, third))
    return coefficients


@borrowing
def _column(in_z: np.ndarray, column: int, power: int) -> Vector:
    return in_z[0, column, power], in_z[1, column, power], in_z[2, column, power]


@borrowing
def _row_at(in_z: np.ndarray, row: int, z: float) -> Vector:
    a = b = c = 0.0
    for power in range(4, -1, -1):
        a, b, c = (
            a * z + in_z[row, 0, power],
            b * z + in_z[row, 1, power],
            c * z + in_z[row, 2, power],
        )
    return a, b, c
