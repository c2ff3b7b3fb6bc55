"""A translation of the image, (t_u, t_v).

One pair's displacement is a whole model, and the refit is the mean of the inliers' displacements.
So one pass both scores and refits a candidate (mean shift), several times faster than `loop` can.
"""

import numpy as np

from feature_matching_ros.ransac.loop import Options, SearchResult, trials_for_success
from feature_matching_ros.ransac.planar import PlanarTransform, measure_affine, store_affine
from feature_matching_ros.ransac.sampling import random_below, seeded
from feature_matching_ros.support.kernels import borrowing, kernel

_MAX_SHIFTS = 10
_SETTLED = 1e-4  # a squared shift, as a share of the squared threshold


@kernel
def _search(data: np.ndarray, candidates: np.ndarray, options: Options) -> SearchResult:
    _, limit, confidence, max_iterations, enough_inliers, seed = options
    count, random = data.shape[1], seeded(seed)
    du, dv = np.empty(count), np.empty(count)
    for pair in range(count):
        du[pair], dv[pair] = data[2, pair] - data[0, pair], data[3, pair] - data[1, pair]
    best_u = best_v = np.inf
    best_score, iterations, needed = 0.0, 0, float(max_iterations)
    while iterations < needed:
        iterations += 1
        pair = random_below(random, count)
        if (du[pair] - best_u) ** 2 + (dv[pair] - best_v) ** 2 <= limit:
            continue  # an inlier of the best leads back to it
        score, inliers, t_u, t_v = _mean_shift(du, dv, du[pair], dv[pair], limit, best_score / 2)
        if score > best_score:
            best_score, best_u, best_v = score, t_u, t_v
            needed = min(needed, trials_for_success(confidence, inliers / count))
            needed = 0.0 if inliers >= enough_inliers else needed
    store_affine((1.0, 0.0, best_u), (0.0, 1.0, best_v), candidates[0])
    for pair in range(count):  # now the squared errors
        du[pair] = (du[pair] - best_u) ** 2 + (dv[pair] - best_v) ** 2
    return candidates[0], du, iterations, iterations


@borrowing
def _mean_shift(
    du: np.ndarray, dv: np.ndarray, t_u: float, t_v: float, limit: float, min_score: float
) -> tuple[float, float, float, float]:
    """The MSAC score, the inlier count and the refined translation. A poor one is not refined."""
    score = inliers = 0.0
    for _ in range(_MAX_SHIFTS):
        score = inliers = sum_u = sum_v = 0.0
        for pair in range(len(du)):
            error_u, error_v = du[pair] - t_u, dv[pair] - t_v
            margin = limit - error_u * error_u - error_v * error_v
            is_inlier = margin >= 0
            score += margin if is_inlier else 0.0
            inliers += 1.0 if is_inlier else 0.0
            sum_u += error_u if is_inlier else 0.0
            sum_v += error_v if is_inlier else 0.0
        shift_u, shift_v = sum_u / inliers, sum_v / inliers
        t_u, t_v = t_u + shift_u, t_v + shift_v
        if score <= min_score or shift_u * shift_u + shift_v * shift_v < _SETTLED * limit:
            break
    return score, inliers, t_u, t_v


class Translation(PlanarTransform):
    """From one pair, as a 3x3 matrix with t_u and t_v in its last column."""

    sample_size = 1
    centred = (False, False)
    search, measure = _search, measure_affine
