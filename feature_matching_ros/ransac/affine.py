"""The affine image transform: a similarity with unequal scales and shear."""

import numpy as np

from feature_matching_ros.ransac.algebra import co_moment, mean_of
from feature_matching_ros.ransac.loop import Options, SearchResult, assemble_compiled, refit_by
from feature_matching_ros.ransac.planar import PlanarTransform, measure_affine, store_affine
from feature_matching_ros.support.kernels import borrowing, kernel


@borrowing
def _solve(pairs: np.ndarray, candidates: np.ndarray) -> int:
    u, v, to_u, to_v = means = (
        mean_of(pairs, 0),
        mean_of(pairs, 1),
        mean_of(pairs, 2),
        mean_of(pairs, 3),
    )
    uu, uv, vv = (
        co_moment(pairs, 0, 0, means),
        co_moment(pairs, 0, 1, means),
        co_moment(pairs, 1, 1, means),
    )
    determinant = uu * vv - uv * uv
    if not determinant > 1e-12 * (uu + vv) ** 2:
        return 0
    with_u, with_v = co_moment(pairs, 0, 2, means), co_moment(pairs, 1, 2, means)
    a, b = (vv * with_u - uv * with_v) / determinant, (uu * with_v - uv * with_u) / determinant
    with_u, with_v = co_moment(pairs, 0, 3, means), co_moment(pairs, 1, 3, means)
    c, d = (vv * with_u - uv * with_v) / determinant, (uu * with_v - uv * with_u) / determinant
    store_affine((a, b, to_u - a * u - b * v), (c, d, to_v - c * u - d * v), candidates[0])
    return 1


_loop = assemble_compiled(_solve, measure_affine, refit_by(_solve))


@kernel
def _search(data: np.ndarray, candidates: np.ndarray, options: Options) -> SearchResult:
    return _loop(data, candidates, options)


class Affine(PlanarTransform):
    """Six parameters from three pairs, as a 3x3 matrix."""

    sample_size = 3
    rejects_collinear = True
    search, measure = _search, measure_affine
