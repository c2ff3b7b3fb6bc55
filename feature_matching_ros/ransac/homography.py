"""The homography between two views of a plane, or two views from one place."""

import numpy as np

from feature_matching_ros.optimization.least_squares import least_squares
from feature_matching_ros.optimization.vectors import (
    cofactors,
    matrix_of,
    product,
    ray_at,
    scaled,
    store,
    times,
    transposed,
)
from feature_matching_ros.ransac.loop import Options, SearchResult, assemble_compiled
from feature_matching_ros.ransac.planar import PlanarTransform, measure_transfer
from feature_matching_ros.support.formulas import dot
from feature_matching_ros.support.kernels import borrowing, kernel


@borrowing
def _solve(sample: np.ndarray, candidates: np.ndarray) -> int:
    """In each image, three points are a basis in which the fourth has coordinates."""
    source = ray_at(sample, 0, 0), ray_at(sample, 0, 1), ray_at(sample, 0, 2)
    target = ray_at(sample, 2, 0), ray_at(sample, 2, 1), ray_at(sample, 2, 2)
    to_source_basis, to_target_basis = cofactors(source), cofactors(target)
    p, q = (
        times(to_source_basis, ray_at(sample, 0, 3)),
        times(to_target_basis, ray_at(sample, 2, 3)),
    )
    source_area = dot(to_source_basis[0], source[0])
    orientation = source_area * dot(to_target_basis[0], target[0])
    # These are the areas of the four triangles. A view of a plane mirrors all of them or none.
    if not min(p[0] * q[0] * orientation, p[1] * q[1] * orientation, p[2] * q[2] * orientation) > 0:
        return 0
    # So scaled, the first point's depth is 1, and all that are in view have positive depths.
    scale = p[0] / (q[0] * source_area)
    images = (
        scaled(target[0], 1 / source_area),
        scaled(target[1], scale * q[1] / p[1]),
        scaled(target[2], scale * q[2] / p[2]),
    )
    store(product(transposed(images), to_source_basis), candidates[0])
    return 1


@kernel
def _refit(parameters: np.ndarray, inliers: np.ndarray) -> np.ndarray:
    count, matrix = inliers.shape[1], matrix_of(parameters)
    terms = np.empty((10, 2, count))
    for axis in range(2):
        for pair in range(count):
            point = ray_at(inliers, 0, pair)
            u, v, w = scaled(point, 1 / dot(matrix[2], point))
            mapped = dot(matrix[axis], (u, v, w))
            for row, weight in enumerate((1.0 - axis, float(axis), -mapped)):
                terms[3 * row, axis, pair] = weight * u
                terms[3 * row + 1, axis, pair] = weight * v
                terms[3 * row + 2, axis, pair] = weight * w
            terms[9, axis, pair] = inliers[2 + axis, pair] - mapped
    refitted = least_squares(terms.reshape(10, 2 * count))
    for index in range(9):
        refitted[index] += parameters[index]
    return refitted


_loop = assemble_compiled(_solve, measure_transfer, _refit)


@kernel
def _search(data: np.ndarray, candidates: np.ndarray, options: Options) -> SearchResult:
    return _loop(data, candidates, options)


class Homography(PlanarTransform):
    """Eight parameters from four pairs, as a 3x3 matrix whose last entry is 1."""

    sample_size = 4
    rejects_collinear = True
    search, measure = _search, measure_transfer
