"""Which tracks are the world, rather than a lorry, the hood, or a projector's dots.

RANSAC decides, among a sample in which a track counts by the surface that it stands for, so that a
near object cannot outvote the scene behind it, and by how it has behaved so far.
"""

from typing import NamedTuple

import numpy as np

from feature_matching_ros.odometry.window import Links
from feature_matching_ros.ransac import AbsolutePose, ransac
from feature_matching_ros.support.kernels import kernel

# A track's standing. It rises by one for each keyframe that it fits, up to TRUSTED.
CARRIED, BANNED, NEW, TRUSTED = -3, -1, 0, 1
_VOTES = np.array([0.05, 0.1, 0.25, 1.0, 4.0])  # from CARRIED to TRUSTED

MIN_INLIERS = 12
_SAMPLE, _LEAST_SAMPLE = 160, 60
_FAR_INVERSE_DEPTH = 1 / 25  # beyond this, a track stands for no more than at this
_INFINITE_INVERSE_DEPTH = 1 / 2000
_LEAST_THRESHOLD, _THRESHOLD_SIGMAS = 0.002, 6.0
_LEAST_FLOW = 0.002
_MAX_ITERATIONS = 500
_MODEL = AbsolutePose()


class Consensus(NamedTuple):
    current_from_keyframe: np.ndarray
    links: np.ndarray  # the indices of those that agree


def find_consensus(links: Links, known: np.ndarray) -> Consensus | None:
    """`known` marks the links whose landmarks have a depth."""
    threshold = inlier_threshold(links)
    found = _vote(links, known, threshold)
    if found is None:
        return None
    stays = _stays_put(links.landmarks, links.seen, len(known), threshold)
    if np.count_nonzero(stays[found.links]) > len(found.links) / 2:
        moving = _vote(links, known & ~stays, threshold)
        if moving and shows_through(links.seen, moving.links, np.flatnonzero(stays & known)):
            return moving
    return found


@kernel
def find_carried(links: Links, found: Consensus) -> np.ndarray:
    """The links that stay put while the world moves, if they are too many to be the far distance.

    With no sure depth they would pass for points at infinity, and hold back every turn.
    """
    count, motion = len(links.rows), found.current_from_keyframe
    slow = _stays_put(links.landmarks, links.seen, count, 2 * _LEAST_FLOW)
    carried = _stays_put(links.landmarks, links.seen, count, _LEAST_FLOW)
    fixed = find_fixed(links)
    slow_agreeing, fixed_ones, creeping_ones, too_near = 0, 0, 0, 0
    for index in found.links:
        slow_agreeing += slow[index]
    for index in range(count):
        if carried[index]:
            is_fixed = fixed[index] or links.standing[index] == CARRIED
            fixed_ones, creeping_ones = fixed_ones + is_fixed, creeping_ones + (not is_fixed)
            x, y, inverse_depth = links.seen[0, index], links.seen[1, index], links.seen[2, index]
            parallax = np.hypot(motion[0, 3] - x * motion[2, 3], motion[1, 3] - y * motion[2, 3])
            too_near += parallax * inverse_depth > 2 * _LEAST_FLOW
    is_crowd = fixed_ones >= max(MIN_INLIERS, creeping_ones)
    if (is_crowd and slow_agreeing < 0.75 * len(found.links)) or too_near > count / 10:
        return carried
    return np.zeros(count, np.bool_)


def find_escorts(links: Links, current_from_keyframe: np.ndarray, world: float) -> np.ndarray:
    """The links that show next to no parallax while the `world` share shows much, if a crowd."""
    count, motion = len(links.rows), current_from_keyframe
    seen, at_infinity = (
        links.seen[:2, :count],
        motion[:3, :2] @ links.landmarks[:2, :count] + motion[:3, 2:3],
    )
    parallax = np.hypot(*(seen - at_infinity[:2] / at_infinity[2]))
    rank = int((1 - world) * count)
    much = np.partition(parallax, rank)[rank]
    is_crowd = np.count_nonzero(parallax < much / 12) > count / 3
    return (parallax < much / 6) & (is_crowd and much > 10 * _LEAST_FLOW)


@kernel
def find_fixed(links: Links) -> np.ndarray:
    """The links that have not moved in the image at all."""
    return _stays_put(links.landmarks, links.seen, len(links.rows), _LEAST_FLOW / 4)


def inlier_threshold(links: Links) -> float:
    """In normalised coordinates."""
    variances = links.seen[3, : len(links.rows)]
    typical = float(np.partition(variances, len(variances) // 2)[len(variances) // 2])
    return min(max(_LEAST_THRESHOLD, _THRESHOLD_SIGMAS * typical**0.5), 10 * _LEAST_THRESHOLD)


def new_standing(links: Links, fits: np.ndarray, carried: np.ndarray) -> np.ndarray:
    standing = np.where(fits, np.minimum(links.standing + 1, TRUSTED), BANNED)
    standing[carried] = CARRIED
    return standing


@kernel
def _stays_put(landmarks: np.ndarray, seen: np.ndarray, count: int, flow: float) -> np.ndarray:
    stays = np.empty(count, np.bool_)
    for index in range(count):
        across, down = seen[0, index] - landmarks[0, index], seen[1, index] - landmarks[1, index]
        stays[index] = across * across + down * down < flow * flow
    return stays


def _vote(links: Links, eligible: np.ndarray, threshold: float) -> Consensus | None:
    voters, points, pixels = _sample(links.landmarks, links.seen, links.standing, eligible)
    if len(voters) < MIN_INLIERS:
        return None
    fit = ransac(_MODEL, points, pixels, threshold, max_iterations=_MAX_ITERATIONS)
    agreeing = voters[fit.inliers]
    if fit.parameters is None or len(agreeing) < MIN_INLIERS:
        return None
    return Consensus(fit.parameters, agreeing)


@kernel
def _sample(
    landmarks: np.ndarray, seen: np.ndarray, standing: np.ndarray, eligible: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Systematic sampling by votes: the chosen links, their points and where they are seen."""
    votes, all_votes, candidates = np.zeros(len(eligible)), 0.0, 0
    for index in range(len(eligible)):
        if eligible[index]:
            nearness = landmarks[2, index] ** 2 + _FAR_INVERSE_DEPTH**2
            votes[index] = _VOTES[standing[index] - CARRIED] / nearness
            all_votes += votes[index]
            candidates += 1
    chosen = np.empty(len(eligible), np.int64)
    count, share = 0, _SAMPLE / all_votes
    while count < min(_LEAST_SAMPLE, candidates - 1) and share < np.inf:  # NaN would never end
        count, credit = 0, 0.5
        for index in range(len(eligible)):
            credit += min(votes[index] * share, 1.0)
            if credit >= 1:
                chosen[count], count, credit = index, count + 1, credit - 1
        share *= 2
    points, pixels = np.empty((count, 3)), np.empty((count, 2))
    for row in range(count):
        index = chosen[row]
        depth = 1 / max(landmarks[2, index], _INFINITE_INVERSE_DEPTH)
        points[row, 0], points[row, 1] = landmarks[0, index] * depth, landmarks[1, index] * depth
        points[row, 2] = depth
        pixels[row, 0], pixels[row, 1] = seen[0, index], seen[1, index]
    return chosen[:count], points, pixels


def shows_through(seen: np.ndarray, moving: np.ndarray, still: np.ndarray) -> bool:
    """Whether the still tracks lie all among the moving ones, as dots or dirt do.

    A passing vehicle hides the world behind it, so its tracks have only each other close by.
    """
    if len(moving) < MIN_INLIERS:
        return False
    moving, still = (some[:: len(some) // 500 + 1] for some in (moving, still))
    offsets = seen[:2, moving, None] - seen[:2, None, still]
    close = (offsets**2).sum(axis=0) < 0.08**2
    quadrants = (offsets[0] > 0) * 2 + (offsets[1] > 0)
    sides = sum((close & (quadrants == quadrant)).any(axis=1) for quadrant in range(4))
    return bool(np.mean(sides >= 3) > 0.5)
