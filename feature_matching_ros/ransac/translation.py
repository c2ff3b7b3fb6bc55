"""A translation of the image, (t_u, t_v)."""

import numpy as np

from feature_matching_ros.ransac.algebra import mean_of
from feature_matching_ros.ransac.loop import Options, SearchResult, assemble_compiled, refit_by
from feature_matching_ros.ransac.planar import PlanarTransform, measure_affine, store_affine
from feature_matching_ros.support.kernels import borrowing, kernel


@borrowing
def _solve(pairs: np.ndarray, candidates: np.ndarray) -> int:
    t_u, t_v = mean_of(pairs, 2) - mean_of(pairs, 0), mean_of(pairs, 3) - mean_of(pairs, 1)
    store_affine((1.0, 0.0, t_u), (0.0, 1.0, t_v), candidates[0])
    return 1


_loop = assemble_compiled(_solve, measure_affine, refit_by(_solve))


@kernel
def _search(data: np.ndarray, candidates: np.ndarray, options: Options) -> SearchResult:
    return _loop(data, candidates, options)


class Translation(PlanarTransform):
    """From one pair, as a 3x3 matrix with t_u and t_v in its last column."""

    sample_size = 1
    search, measure = _search, measure_affine
