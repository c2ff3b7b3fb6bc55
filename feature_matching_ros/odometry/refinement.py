"""Robust Gauss-Newton on the motion and the window's landmarks together.

Each landmark is eliminated as it is met, which leaves six unknowns. Its slopes are taken where it
lies given the new sighting too, or noisy depths would shrink the scale.
"""

from typing import NamedTuple

import numpy as np

from feature_matching_ros.geometry.poses import exp
from feature_matching_ros.odometry.landmarks import (
    RUN,
    UNMEASURED,
    compared,
    dot,
    moved,
    padded,
    sighting_at,
    times,
    triple_at,
)
from feature_matching_ros.support.kernels import kernel
from feature_matching_ros.support.lanes import load, maximum, store, total, where

_SEED_ROUNDS, _ROUNDS = 2, 3
# Squared Mahalanobis distances, in units of the noise that is really there.
_HALF_WEIGHT = 6.0
_GATE = 25.0
_ROBUST_MEAN = 0.68  # of a chi-square of one, under those weights
_LEAST_NOISE = 0.02


class Links(NamedTuple):
    """The tracks that a frame shares with the last keyframe, a column each."""

    rows: np.ndarray  # of the frame's matches
    standing: np.ndarray
    landmarks: np.ndarray
    seen: np.ndarray


class Motion(NamedTuple):
    current_from_keyframe: np.ndarray
    information: np.ndarray  # of a twist on its left
    fits: np.ndarray  # a bool for each link
    noise: float  # the real variance of residuals, over what the sigmas say


def refine(links: Links, guess: np.ndarray, seeds: np.ndarray, damping: np.ndarray) -> Motion:
    """Settles on the `seeds` first, and only then lets in every link that is not banned."""
    count = len(links.rows)
    used, distances = np.zeros(padded(count)), np.empty(padded(count))
    used[seeds] = 1
    motion, noise = guess, 1e3
    for round_ in range(_SEED_ROUNDS + _ROUNDS):
        if round_ == _SEED_ROUNDS:
            used[:count] = links.standing >= 0
        normal, pull, new_noise = _equations(
            links.landmarks, links.seen, used, motion, noise, distances
        )
        information = normal / new_noise + damping
        noise = new_noise
        motion = exp(np.linalg.solve(information, pull / noise)) @ motion
    return Motion(motion, information, distances[:count] < _GATE * noise, noise)


@kernel
def _equations(
    landmarks: np.ndarray,
    sightings: np.ndarray,
    used: np.ndarray,
    motion: np.ndarray,
    noise_scale: float,
    distances: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, float]:
    """The normal equations and the noise that the residuals show. Fills in their `distances`."""
    sums = np.zeros((6, 7, RUN))
    weighted_distance = weighted_freedom = load(sums, 0, RUN)
    for column in range(0, len(used), RUN):
        prior = triple_at(landmarks, 3, column) + triple_at(landmarks, 6, column)
        mean, covariance = moved(triple_at(landmarks, 0, column), prior, motion)
        seen, noise = sighting_at(sightings, 0, column)
        residual, weight, best = compared(mean, covariance, seen, noise)
        distance = dot(residual, times(weight, residual))
        store(distances, column, distance)
        is_used = (distance < _GATE * noise_scale) & (load(used, column, RUN) > 0.0)
        if_used = where(is_used, 1.0 / (1.0 + distance * (1 / (_HALF_WEIGHT * noise_scale))), 0.0)
        weighted_distance += where(is_used, if_used * distance, 0.0)
        weighted_freedom += if_used * _freedom(prior[5], noise[2])
        x, y, z = where(is_used, best[0], 0.0), where(is_used, best[1], 0.0), best[2]
        slopes = (*_slopes(x, y, where(is_used, z, 0.0)), residual)
        for row in range(6):
            pulled = times(weight, slopes[row])
            for other in range(row, 7):
                at = (7 * row + other) * RUN
                term = where(is_used, if_used * dot(pulled, slopes[other]), 0.0)
                store(sums, at, load(sums, at, RUN) + term)
    normal, pull = np.empty((6, 6)), np.empty(6)
    for row in range(6):
        pull[row] = total(load(sums, (7 * row + 6) * RUN, RUN))
        for other in range(row, 6):
            normal[row, other] = normal[other, row] = total(
                load(sums, (7 * row + other) * RUN, RUN)
            )
    freedom = max(total(weighted_freedom) - 6, 1.0)
    return normal, pull, max(total(weighted_distance) / (_ROBUST_MEAN * freedom), _LEAST_NOISE)


@kernel
def _freedom(known_variance: np.ndarray, seen_variance: np.ndarray) -> np.ndarray:
    """How many numbers a residual tests: one, and one more for each depth that is known."""
    one = maximum(known_variance * 0.0, 1.0)
    return one + where(known_variance < 1.0, one, 0.0) + where(seen_variance < UNMEASURED, one, 0.0)


@kernel
def _slopes(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[tuple[np.ndarray, ...], ...]:
    """How (x, y, inverse depth z) changes with each component of the twist."""
    zero, minus_x, minus_y = x * 0.0, 0.0 - x, 0.0 - y
    return (
        (z, zero, zero),
        (zero, z, zero),
        (minus_x * z, minus_y * z, zero - z * z),
        (minus_x * y, minus_y * y - 1.0, minus_y * z),
        (x * x + 1.0, x * y, x * z),
        (minus_y, x, zero),
    )


@kernel
def gather_links(
    columns: np.ndarray, standing: np.ndarray, landmarks: np.ndarray, seen: np.ndarray
) -> Links:
    """`columns` has the window's column of each row of the matches, or -1."""
    rows, count = np.empty(len(columns), np.int64), 0
    for row in range(len(columns)):
        rows[count] = row
        old = columns[row]
        count += old >= 0 and max(seen[3, row], landmarks[3, old]) < 1
    size = (count + RUN - 1) // RUN * RUN
    links = Links(
        rows[:count],
        np.empty(count, np.int8),
        np.ones((len(landmarks), size)),
        np.ones((len(seen), size)),
    )
    for index in range(count):
        row = rows[index]
        links.standing[index] = standing[columns[row]]
        for number in range(len(landmarks)):
            links.landmarks[number, index] = landmarks[number, columns[row]]
        for number in range(len(seen)):
            links.seen[number, index] = seen[number, row]
    return links
