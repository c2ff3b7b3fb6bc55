"""Chooses the tracks on which a motion is estimated.

A track's vote is the surface that it stands for, so that a near object cannot outvote the scene
behind it, times a factor for how it has behaved so far.
"""

import numpy as np

from feature_matching_ros.odometry.visual.frame import FIXED_IN_IMAGE, Correspondences
from feature_matching_ros.odometry.visual.pose_solver import DEPTH_VARIANCE, INVERSE_DEPTH, VARIANCE
from feature_matching_ros.odometry.visual.reprojection import LEAST_PARALLAX, UNKNOWN_DEPTH_VARIANCE
from feature_matching_ros.support.kernels import inlined, kernel

MIN_INLIERS = 12
_VOTES = np.array([0.05, 0.1, 0.15, 0.25, 1.0, 2.0, 4.0])  # from FIXED_IN_IMAGE to STATIC
SAMPLE_SIZE = 100
_FAR_INVERSE_DEPTH = 1 / 25  # beyond this, a track stands for no more surface than at this
_KNOWN_DEPTH_SIGMA, _KNOWN_DEPTH_SHARE = 0.03, 0.25  # in 1/m, and of the inverse depth
_MOST_LEVERAGE = 3.0  # times the upper quartile of the inverse depths
_CLEAR_SIGMAS = 40.0  # far beyond a mismatch
_UNKNOWN_INVERSE_DEPTH = 1.0


@kernel
def draw_sample(
    tracks: Correspondences, eligible: np.ndarray, length: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """The sample, those of it that have a depth, every track's votes, and whether enough have one.

    `length` is that of the predicted translation, or NaN.
    """
    has_depth = have_depth(tracks.before)
    sample, votes = _draw_by_votes(tracks.before, tracks.now, tracks.scores, has_depth, eligible)
    with_depth, is_kept = _only(sample, has_depth), eligible.copy()
    can_use_depths = has_enough_depths(len(with_depth), len(sample))
    nearest, mean = _nearest_usable(tracks.before, with_depth), 0.0
    for index in with_depth:
        mean += tracks.before[index, INVERSE_DEPTH] / len(with_depth)
    for index in sample:
        is_kept[index] = tracks.before[index, INVERSE_DEPTH] < nearest
        # What the right camera does not confirm may be noise. Its depth is free, so its error
        # would pass for the parallax of a near point, which then decides the translation.
        if can_use_depths and tracks.is_stereo and not has_depth[index]:
            parallax = tracks.flows[index] if np.isnan(length) else length * mean
            is_kept[index] &= parallax**2 > _CLEAR_SIGMAS**2 * tracks.now[index, VARIANCE]
    return _only(sample, is_kept), _only(with_depth, is_kept), votes, can_use_depths


@kernel
def has_enough_depths(with_depth: int, total: int) -> bool:
    """A few may be false matches."""
    return with_depth >= max(MIN_INLIERS, total / 4)


@kernel
def have_depth(points: np.ndarray) -> np.ndarray:
    known = np.empty(len(points), np.bool_)
    for index in range(len(points)):
        tolerated = max(_KNOWN_DEPTH_SIGMA, _KNOWN_DEPTH_SHARE * points[index, INVERSE_DEPTH])
        known[index] = points[index, DEPTH_VARIANCE] < tolerated**2
    return known


@inlined
def _only(indices: np.ndarray, is_kept: np.ndarray) -> np.ndarray:
    kept, count = indices.copy(), 0
    for index in indices:
        kept[count] = index
        count += is_kept[index]
    return kept[:count]


@inlined
def _nearest_usable(points: np.ndarray, with_depth: np.ndarray) -> float:
    """An inverse depth. A few tracks far nearer than the rest would decide the translation."""
    quartile = _FAR_INVERSE_DEPTH if len(with_depth) else np.inf
    for one in with_depth:
        if points[one, INVERSE_DEPTH] > quartile:
            as_near = 0
            for other in with_depth:
                as_near += points[other, INVERSE_DEPTH] >= points[one, INVERSE_DEPTH]
            if 4 * as_near >= len(with_depth):
                quartile = points[one, INVERSE_DEPTH]
    return _MOST_LEVERAGE * quartile


@inlined
def _draw_by_votes(
    points: np.ndarray,
    now: np.ndarray,
    scores: np.ndarray,
    has_depth: np.ndarray,
    eligible: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Systematic sampling, in which no track is drawn twice. Also returns every track's votes."""
    votes, total, candidates = np.zeros(len(eligible)), 0.0, 0
    for index in range(len(eligible)):
        if eligible[index]:
            inverse_depth = points[index, INVERSE_DEPTH]
            is_measured = now[index, DEPTH_VARIANCE] < UNKNOWN_DEPTH_VARIANCE
            if not (has_depth[index] and (is_measured or inverse_depth > LEAST_PARALLAX)):
                inverse_depth = _UNKNOWN_INVERSE_DEPTH
            votes[index] = _VOTES[scores[index] - FIXED_IN_IMAGE]
            per_area = inverse_depth**2 + _FAR_INVERSE_DEPTH**2
            votes[index] /= per_area * np.sqrt(np.sqrt(per_area))  # the world is behind objects
            total, candidates = total + votes[index], candidates + 1
    chosen, count, share = np.empty(len(eligible), np.int64), 0, SAMPLE_SIZE / total
    while count < min(0.6 * SAMPLE_SIZE, candidates - 1) and share < np.inf:  # NaN would never end
        count, credit = 0, 0.5
        for index in range(len(eligible)):
            credit += min(votes[index] * share, 1.0)
            if credit >= 1:
                chosen[count], count, credit = index, count + 1, credit - 1
        share *= 2
    return chosen[:count], votes
