"""Robust Gauss-Newton on the motion and the window's landmarks together.

Each landmark is eliminated as it is met, which leaves the six unknowns of a twist on the motion's
left. Its slopes are taken where it lies given the new sighting too, or noisy depths would shrink
the scale.
"""

from typing import Any, NamedTuple

import numpy as np

from feature_matching_ros.odometry.landmarks import (
    RUN,
    Triple,
    compared,
    moved,
    sighting_at,
    times,
    triple_at,
)
from feature_matching_ros.odometry.window import Links
from feature_matching_ros.ransac.motions import as_pose, stepped
from feature_matching_ros.support.formulas import dot
from feature_matching_ros.support.kernels import inlined, kernel
from feature_matching_ros.support.lanes import load, store, total, where

# Squared Mahalanobis distances, in units of their own robust mean.
_HALF_WEIGHT, _GATE = 4.0, 20.0
_UNKNOWN_NOISE, _LEAST_NOISE = 1e4, 0.03
_SEED_ROUNDS, _ROUNDS = 3, 5
_OPENING_NOISE, _MOST_GROWTH = 8.0, 1.5
# They add up to over one for the error of the window's own steps, and the slack of robust weights.
_ALONE, _TOGETHER = 0.75, 0.35
_REGION, _REGIONS = 0.2, 10  # a side in normalised coordinates, and how many before they repeat
_LEAST_SCATTER = 0.0005  # of what the sigmas say, for images with no noise at all
_JITTER = 6e-5  # radians: a real image shifts as a whole by a few hundredths of a pixel
_TWIST, _UNKNOWNS = 6, 7  # the last is an offset of all measured inverse depths


class Motion(NamedTuple):
    current_from_keyframe: np.ndarray
    covariance: np.ndarray
    fits: np.ndarray  # a bool for each link
    noise: float  # the robust mean of the squared Mahalanobis distances


@kernel
def refine(
    links: Links, guess: np.ndarray, seeds: np.ndarray, usable: np.ndarray, stiffness: np.ndarray
) -> Motion:
    """Settles on the `seeds` first, and only then lets in every link that is `usable`.

    `stiffness` is 6x6 information that holds still what the data leaves free.
    """
    count, size = len(links.rows), links.seen.shape[1]
    used, distances, pulls = np.zeros(size), np.empty(size), np.empty((_UNKNOWNS, size))
    for seed in seeds:
        used[seed] = 1
    motion, noise, seed_noise = guess, _UNKNOWN_NOISE, _UNKNOWN_NOISE
    for round_ in range(-_SEED_ROUNDS, _ROUNDS):
        if round_ == 0:
            seed_noise = noise
            for index in range(count):
                used[index] = usable[index]
        if round_ >= 0:
            # The seeds may leave the motion some play, so the gate opens wide and closes by rule.
            # Left to itself, it would let in a second motion, which would widen it further.
            noise = max(min(noise, _MOST_GROWTH * seed_noise), _OPENING_NOISE / 4**round_)
        normal, noise = _equations(links, used, motion, noise, distances, pulls)
        inverse = _inverted(normal, stiffness)
        motion = _nudged(motion, inverse, normal)
    scatter, unevenness = _scatter(links.seen, pulls, count)
    covariance, fits = np.zeros((_TWIST, _TWIST)), np.empty(count, np.bool_)
    for row, column, left, right in np.ndindex(_TWIST, _TWIST, _TWIST, _TWIST):
        # From the residuals' own scatter, so it stays true where the sigmas are not.
        spread = scatter[left, right] + _LEAST_SCATTER * normal[left, right]
        covariance[row, column] += inverse[row, left] * spread * inverse[right, column]
    for axis in (3, 4):
        covariance[axis, axis] += _JITTER**2 * (1 - 1 / unevenness)
    for index in range(count):
        fits[index] = distances[index] < _GATE * noise
    return Motion(motion, covariance, fits, noise)


@kernel
def measure_depth_offset(links: Links, motion: Motion) -> tuple[float, float]:
    """What to add to every inverse depth so that the parallax agrees, and its variance."""
    used = np.zeros(links.seen.shape[1])
    for index in range(len(links.rows)):
        used[index] = max(links.landmarks[8, index], links.seen[4, index]) < 1
    pose, pulls = motion.current_from_keyframe, np.empty((_UNKNOWNS, len(used)))
    normal = _equations(links, used, pose, motion.noise, used.copy(), pulls)[0]
    inverse, offset = _inverted(normal, np.zeros((_UNKNOWNS, _UNKNOWNS))), 0.0
    for index in range(_UNKNOWNS):
        offset += inverse[_TWIST, index] * normal[index, _UNKNOWNS]
    return offset, inverse[_TWIST, _TWIST]


@kernel
def _equations(
    links: Links,
    used: np.ndarray,
    motion: np.ndarray,
    noise_scale: float,
    distances: np.ndarray,
    pulls: np.ndarray,
) -> tuple[np.ndarray, float]:
    """The normal equations with their right side, and the noise that the residuals show.

    Fills in each link's squared Mahalanobis distance, and its terms of the right side.
    """
    landmarks, sightings = links.landmarks, links.seen
    sums = np.zeros((_UNKNOWNS, _UNKNOWNS + 1, RUN))
    weighted_distances = weights = load(sums, 0, RUN)
    for column in range(0, len(used), RUN):
        prior = triple_at(landmarks, 3, column) + triple_at(landmarks, 6, column)
        mean, covariance, by_depth = moved(triple_at(landmarks, 0, column), prior, motion)
        seen, noise = sighting_at(sightings, 0, column)
        residual, weight, best = compared(mean, covariance, seen, noise)
        distance = dot(residual, times(weight, residual))
        store(distances, column, distance)
        is_used = (distance < _GATE * noise_scale) & (load(used, column, RUN) > 0.0)
        cauchy = where(is_used, 1.0 / (1.0 + distance * (1 / (_HALF_WEIGHT * noise_scale))), 0.0)
        weighted_distances += where(is_used, cauchy * distance, 0.0)
        weights += cauchy
        by_offset = by_depth[0], by_depth[1], by_depth[2] - 1.0
        slopes = _twist_slopes(best) + (by_offset, residual)  # noqa: RUF005 - Numba cannot unpack
        for row in range(_UNKNOWNS):
            pulled = times(weight, slopes[row])
            for other in range(row, _UNKNOWNS + 1):
                term = where(is_used, cauchy * dot(pulled, slopes[other]), 0.0)
                _add(sums, row, other, term)
            store(pulls, row * len(used) + column, term)
    noise_scale = total(weighted_distances) / max(total(weights) - 3, 1.0)
    return _mirrored(sums), max(noise_scale, _LEAST_NOISE)


@kernel
def _scatter(seen: np.ndarray, pulls: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """Of the links' pulls, alone and summed by region: a real lens errs alike over a region.

    Also gives the factor by which that widens it, which is 1 for a perfect camera.
    """
    regions, scatter = np.zeros((_TWIST, _REGIONS**2)), np.empty((_TWIST, _TWIST))
    for index in range(count):
        across, down = np.floor(seen[0, index] / _REGION), np.floor(seen[1, index] / _REGION)
        region = int(down) % _REGIONS * _REGIONS + int(across) % _REGIONS
        for row in range(_TWIST):
            regions[row, region] += pulls[row, index]
    excess = 0.0
    for row in range(_TWIST):
        for column in range(row, _TWIST):
            alone = together = 0.0
            for index in range(count):
                alone += pulls[row, index] * pulls[column, index]
            for region in range(_REGIONS**2):
                together += regions[row, region] * regions[column, region]
            scatter[row, column] = scatter[column, row] = _ALONE * alone + _TOGETHER * together
            excess += (row == column) * together / (_TWIST * alone + 1e-30)
    # Where regions err alike, so does the whole image, and that the motion absorbs unseen.
    unevenness = max(excess, 1.0) ** 2
    for row, column in np.ndindex(_TWIST, _TWIST):
        scatter[row, column] *= unevenness
    return scatter, unevenness


@inlined
def _twist_slopes(landmark: Triple) -> tuple[Triple, ...]:
    x, y, z = landmark  # z is the inverse depth
    zero, minus_x, minus_y = x * 0.0, x * -1.0, y * -1.0
    return (
        (z, zero, zero),
        (zero, z, zero),
        (minus_x * z, minus_y * z, zero - z * z),
        (minus_x * y, minus_y * y - 1.0, minus_y * z),
        (x * x + 1.0, x * y, x * z),
        (minus_y, x, zero),
    )


@inlined
def _add(sums: np.ndarray, row: int, column: int, term: Any) -> None:
    at = (row * (_UNKNOWNS + 1) + column) * RUN
    store(sums, at, load(sums, at, RUN) + term)


@kernel
def _mirrored(sums: np.ndarray) -> np.ndarray:
    matrix = np.zeros((_UNKNOWNS + 1, _UNKNOWNS + 1))
    for row in range(_UNKNOWNS):
        for column in range(row, _UNKNOWNS + 1):
            summed = total(load(sums, (row * (_UNKNOWNS + 1) + column) * RUN, RUN))
            matrix[row, column] = matrix[column, row] = summed
    return matrix


@kernel
def _inverted(normal: np.ndarray, stiffness: np.ndarray) -> np.ndarray:
    """The inverse of their sum, as large as the stiffness, by Gauss-Jordan. Numba's needs SciPy."""
    size, matrix = len(stiffness), stiffness.copy()
    for row, column in np.ndindex(size, size):
        matrix[row, column] += normal[row, column]
    for pivot in range(size):
        scale, matrix[pivot, pivot] = 1 / matrix[pivot, pivot], 1.0
        for column in range(size):
            matrix[pivot, column] *= scale
        for row in range(size):
            if row != pivot:
                factor, matrix[row, pivot] = matrix[row, pivot], 0.0
                for column in range(size):
                    matrix[row, column] -= factor * matrix[pivot, column]
    return matrix


@kernel
def _nudged(motion: np.ndarray, inverse: np.ndarray, normal: np.ndarray) -> np.ndarray:
    twist, packed = np.zeros(_TWIST), np.empty(12)
    for row, column in np.ndindex(_TWIST, _TWIST):
        twist[row] += inverse[row, column] * normal[column, _UNKNOWNS]
    for row in range(3):
        after, before = (row + 1) % 3, (row + 2) % 3
        twist[row] += twist[3 + after] * motion[before, 3] - twist[3 + before] * motion[after, 3]
        packed[3 * row], packed[3 * row + 1], packed[3 * row + 2], packed[9 + row] = motion[row]
    return as_pose(stepped(packed, twist), np.zeros(3))
