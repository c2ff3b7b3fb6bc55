"""A translation of the image, (t_u, t_v).

One pair's displacement is a whole model, and the refit is the mean of the inliers' displacements.
So one pass both scores and refits a candidate (mean shift). A fit then takes less time than the
calls of several kernels would, so one kernel does it all, on the points as they are given.
"""

import math
from typing import Any

import numpy as np

from feature_matching_ros.ransac.loop import Options, trials_for_success
from feature_matching_ros.ransac.model import BaseModel
from feature_matching_ros.ransac.sampling import random_below, seeded
from feature_matching_ros.ransac.significance import (
    FEW_MISMATCHES,
    INSPECTED,
    MANY_MISMATCHES,
    is_significant,
    jitter_of,
    random_mismatch,
)
from feature_matching_ros.support.kernels import borrowing, inlined, kernel

_MAX_SHIFTS = 10
_SETTLED = 1e-3  # a squared shift, as a share of the squared threshold
# Candidates are compared on a random subset, which grows until the best has so many inliers in it.
_FIRST_SUBSET, _SUBSET_GROWTH, _SUBSET_INLIERS = 256, 8, 32


class Translation(BaseModel):
    """From one pair, as a 3x3 matrix with t_u and t_v in its last column."""

    sample_size = 1
    widths = (2, 2)
    max_iterations = 100_000


@kernel
def fit_translation(
    sources: np.ndarray, targets: np.ndarray, matrix: np.ndarray, mask: np.ndarray, *options: Any
) -> tuple[int, int, bool]:
    """Fills the matrix and the mask of the inliers, for `Options`.

    Returns the number of inliers, the iterations, and whether the model is significant, which it
    never is if a point is not finite.
    """
    count, (sample_size, limit) = len(sources), options[:2]
    du, dv, total = np.empty(count), np.empty(count), 0.0
    for pair in range(count):
        du[pair] = targets.flat[2 * pair] - sources.flat[2 * pair]
        dv[pair] = targets.flat[2 * pair + 1] - sources.flat[2 * pair + 1]
        total += du[pair] + dv[pair]
    if not abs(total) < math.inf:
        return 0, 0, False
    t_u, t_v, iterations = _search(du, dv, options)
    inliers: Any = np.int64(0)  # a literal would compile the callees twice
    for pair in range(count):
        du[pair] = (du[pair] - t_u) ** 2 + (dv[pair] - t_v) ** 2  # now the squared error
        mask[pair] = du[pair] <= limit
        inliers += du[pair] <= limit
    inspected = _some_inliers(mask, inliers)
    for at, value in enumerate((1.0, 0.0, t_u, 0.0, 1.0, t_v, 0.0, 0.0, 1.0)):
        matrix.flat[at] = value
    for mismatch_count in (FEW_MISMATCHES // 4, FEW_MISMATCHES, max(MANY_MISMATCHES, count)):
        errors = _mismatch_errors(sources, targets, t_u, t_v, mismatch_count, inspected)
        if is_significant(errors, mismatch_count, limit, inliers, count, sample_size, iterations):
            return inliers, iterations, True
    return inliers, iterations, False


@inlined
def _search(du: np.ndarray, dv: np.ndarray, options: Options) -> tuple[float, float, int]:
    _, limit, confidence, max_iterations, enough_inliers, seed = options
    count, size = len(du), _FIRST_SUBSET
    while True:
        random, some_du, some_dv = seeded(seed), du, dv
        if 2 * size <= count:
            some_du, some_dv = np.empty(size), np.empty(size)
            for at in range(size):
                pair = np.uint64(random_below(random, count))
                some_du[at], some_dv[at] = du[pair], dv[pair]
        size, best_u, best_v, best_inliers = len(some_du), np.inf, np.inf, 0.0
        best_score, iterations, needed = 0.0, 0, float(max_iterations)
        while iterations < needed:
            iterations += 1
            pair = np.uint64(random_below(random, size))
            t_u, t_v = some_du[pair], some_dv[pair]
            if (t_u - best_u) ** 2 + (t_v - best_v) ** 2 <= limit:
                continue  # an inlier of the best leads back to it
            score, inliers, t_u, t_v = _mean_shift(
                some_du, some_dv, t_u, t_v, limit, best_score / 2
            )
            if score > best_score:
                best_score, best_inliers, best_u, best_v = score, inliers, t_u, t_v
                needed = min(needed, trials_for_success(confidence, inliers / size))
                needed = 0.0 if inliers * count >= enough_inliers * float(size) else needed
        if size == count:
            return best_u, best_v, iterations
        if best_inliers >= _SUBSET_INLIERS:
            _, _, best_u, best_v = _mean_shift(du, dv, best_u, best_v, limit, 0.0)
            return best_u, best_v, iterations
        size *= _SUBSET_GROWTH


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


@inlined
def _some_inliers(mask: np.ndarray, inliers: int) -> np.ndarray:
    """About INSPECTED of them, from evenly spaced pairs."""
    picks, found = np.empty(INSPECTED + 1, np.uint32), 0
    for pair in range(0, len(mask), max(inliers // INSPECTED, 1)):
        picks[np.uint64(found)] = pair
        found = min(found + mask[np.uint64(pair)], INSPECTED)
    return picks[:found]


@inlined
def _mismatch_errors(
    sources: np.ndarray,
    targets: np.ndarray,
    t_u: float,
    t_v: float,
    mismatch_count: int,
    inspected: np.ndarray,
) -> np.ndarray:
    """The squared errors of the pairs that `mismatched_pairs` would make, without making them."""
    count, random = len(sources), seeded(0)
    errors = np.empty(mismatch_count + len(inspected) * (len(inspected) - 1) // 2)
    last_u, last_v = targets[0, 0], targets[0, 1]
    for at in range(mismatch_count):
        source, target = random_mismatch(random, count)
        u, v, jitter = targets[target, 0], targets[target, 1], jitter_of(at, mismatch_count, count)
        error_u = u + jitter * (last_u - u) - sources[source, 0] - t_u
        error_v = v + jitter * (last_v - v) - sources[source, 1] - t_v
        errors[at], last_u, last_v = error_u * error_u + error_v * error_v, u, v
    at, seen = mismatch_count, np.empty((2, len(inspected)))
    for later, pair in enumerate(inspected):
        u, v, row = sources[pair, 0] + t_u, sources[pair, 1] + t_v, errors[at:]
        for earlier in range(later):
            row[earlier] = (seen[0, earlier] - u) ** 2 + (seen[1, earlier] - v) ** 2
        seen[0, later], seen[1, later], at = targets[pair, 0], targets[pair, 1], at + later
    return errors
