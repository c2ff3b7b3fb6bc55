"""The Gaussian algebra of landmarks, eight at a time.

A landmark is (x, y, inverse depth) in one camera frame, just as it is measured, so its errors are
near Gaussian and it may lie at infinity. Arrays have a row for each number and a column for each
landmark, padded to whole runs: first the three means, then the variances of a sighting or the
upper triangle of a landmark's covariance.
"""

from typing import Any

import numpy as np

from feature_matching_ros.support.formulas import dot, invert_symmetric
from feature_matching_ros.support.kernels import inlined, kernel
from feature_matching_ros.support.lanes import load

RUN = 8
SIGHTING_ROWS, LANDMARK_ROWS = 5, 9
UNMEASURED = 16.0  # the variance that stands for no measurement

Triple = tuple[Any, Any, Any]
Symmetric = tuple[Any, Any, Any, Any, Any, Any]


@kernel
def padded(count: int) -> int:
    return -(-count // RUN) * RUN


@inlined
def triple_at(table: np.ndarray, row: int, column: int) -> Triple:
    at, stride = row * table.shape[-1] + column, table.shape[-1]
    return load(table, at, RUN), load(table, at + stride, RUN), load(table, at + 2 * stride, RUN)


@inlined
def sighting_at(table: np.ndarray, row: int, column: int) -> tuple[Triple, Triple]:
    """The measurement and its variances."""
    _, image_variance, depth_variance = triple_at(table, row + 2, column)
    return triple_at(table, row, column), (image_variance, image_variance, depth_variance)


@inlined
def times(matrix: Symmetric, vector: Triple) -> Triple:
    xx, xy, xz, yy, yz, zz = matrix
    return dot((xx, xy, xz), vector), dot((xy, yy, yz), vector), dot((xz, yz, zz), vector)


@inlined
def moved(
    mean: Triple, covariance: Symmetric, new_from_old: np.ndarray
) -> tuple[Triple, Symmetric, Triple]:
    """The landmark in the new frame, and how its mean changes with the old inverse depth."""
    m, (x, y, inverse_depth) = new_from_old, mean
    shrink = 1.0 / (x * m[2, 0] + y * m[2, 1] + inverse_depth * m[2, 3] + m[2, 2])
    new_x = (x * m[0, 0] + y * m[0, 1] + inverse_depth * m[0, 3] + m[0, 2]) * shrink
    new_y = (x * m[1, 0] + y * m[1, 1] + inverse_depth * m[1, 3] + m[1, 2]) * shrink
    new_inverse_depth = inverse_depth * shrink
    of_x = _slopes((m[0, 0], m[0, 1], m[0, 3]), new_x, m, shrink)
    of_y = _slopes((m[1, 0], m[1, 1], m[1, 3]), new_y, m, shrink)
    of_depth = _slopes((0.0, 0.0, 1.0), new_inverse_depth, m, shrink)
    a, b, c = times(covariance, of_x), times(covariance, of_y), times(covariance, of_depth)
    spread = (
        dot(a, of_x),
        dot(a, of_y),
        dot(a, of_depth),
        dot(b, of_y),
        dot(b, of_depth),
        dot(c, of_depth),
    )
    return (new_x, new_y, new_inverse_depth), spread, (of_x[2], of_y[2], of_depth[2])


@inlined
def _slopes(numerator: Triple, quotient: Any, m: np.ndarray, shrink: Any) -> Triple:
    return (
        (numerator[0] - quotient * m[2, 0]) * shrink,
        (numerator[1] - quotient * m[2, 1]) * shrink,
        (numerator[2] - quotient * m[2, 3]) * shrink,
    )


@inlined
def compared(
    mean: Triple, covariance: Symmetric, seen: Triple, noise: Triple
) -> tuple[Triple, Symmetric, Triple]:
    """A sighting's residual, that residual's inverse covariance, and the best mean given both."""
    xx, xy, xz, yy, yz, zz = covariance
    weight = invert_symmetric(xx + noise[0], xy, xz, yy + noise[1], yz, zz + noise[2])
    residual = seen[0] - mean[0], seen[1] - mean[1], seen[2] - mean[2]
    pull = times(weight, residual)
    best = seen[0] - noise[0] * pull[0], seen[1] - noise[1] * pull[1], seen[2] - noise[2] * pull[2]
    return residual, weight, best


@inlined
def narrowed(covariance: Symmetric, weight: Symmetric, noise: Triple) -> Symmetric:
    """The covariance after a sighting, as P S^-1 R, in which nothing cancels."""
    xx, xy, xz, yy, yz, zz = covariance
    a, b, c = times(weight, (xx, xy, xz)), times(weight, (xy, yy, yz)), times(weight, (xz, yz, zz))
    return (
        a[0] * noise[0],
        b[0] * noise[0],
        c[0] * noise[0],
        b[1] * noise[1],
        c[1] * noise[1],
        c[2] * noise[2],
    )
