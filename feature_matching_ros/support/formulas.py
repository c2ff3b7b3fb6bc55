"""Closed forms that the kernels of several packages share."""

from typing import Any

import numpy as np

from feature_matching_ros.support.kernels import inlined


@inlined
def dot(a: Any, b: Any) -> Any:
    """The dot product of two 3-vectors, whose elements are numbers or lanes."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def peak_offset(before: float, peak: float, after: float) -> float:
    """Where the parabola through three values is highest, from -0.5 to 0.5."""
    return (after - before) / (2 * (2 * peak - before - after) + 1e-20)


@inlined
def invert_symmetric(xx: Any, xy: Any, xz: Any, yy: Any, yz: Any, zz: Any) -> tuple[Any, ...]:
    """The upper triangle of a positive definite 3x3 matrix's inverse, of numbers or of lanes.

    By LDL^T decomposition, because cofactors lose all precision on an ill-conditioned matrix.
    """
    one = np.float32(1)
    first = one / xx
    y_by_x, z_by_x = xy * first, xz * first
    second, coupling = one / (yy - y_by_x * xy), yz - y_by_x * xz
    z_by_y = coupling * second
    third = one / (zz - z_by_x * xz - z_by_y * coupling)
    corner, edge = y_by_x * z_by_y - z_by_x, z_by_y * -one
    return (
        first + y_by_x * y_by_x * second + corner * corner * third,
        corner * edge * third - y_by_x * second,
        corner * third,
        second + edge * edge * third,
        edge * third,
        third,
    )
