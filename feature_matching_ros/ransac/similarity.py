"""The similarity image transform: rotation, scale and translation."""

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
    spread = co_moment(pairs, 0, 0, means) + co_moment(pairs, 1, 1, means)
    cosine = (co_moment(pairs, 0, 2, means) + co_moment(pairs, 1, 3, means)) / spread
    sine = (co_moment(pairs, 0, 3, means) - co_moment(pairs, 1, 2, means)) / spread
    along_u = cosine, -sine, to_u - cosine * u + sine * v
    store_affine(along_u, (sine, cosine, to_v - sine * u - cosine * v), candidates[0])
    return int(cosine * cosine + sine * sine > 0)


_loop = assemble_compiled(_solve, measure_affine, refit_by(_solve))


@kernel
def _search(data: np.ndarray, candidates: np.ndarray, options: Options) -> SearchResult:
    return _loop(data, candidates, options)


class Similarity(PlanarTransform):
    """Four parameters from two pairs, as a 3x3 matrix."""

    sample_size = 2
    search, measure = _search, measure_affine
