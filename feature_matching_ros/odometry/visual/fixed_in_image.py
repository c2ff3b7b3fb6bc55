"""Tracks that stay put in the image while the world moves: dirt, a projector's dots, the hood."""

import numpy as np

from feature_matching_ros.odometry.visual.consensus import (
    STILL_FLOW,
    Consensus,
    Prediction,
    find_consensus,
    refit_without,
)
from feature_matching_ros.odometry.visual.frame import Correspondences
from feature_matching_ros.odometry.visual.sampling import MIN_INLIERS
from feature_matching_ros.support.kernels import kernel

FIXED_FLOW, _MOVING_FLOW = STILL_FLOW / 3, 2 * STILL_FLOW
_NEIGHBOURS = 9  # that a track has close by, if the others are spread evenly


def in_front_of_world(tracks: Correspondences, prediction: Prediction) -> np.ndarray:
    """The still tracks, if a moving consensus lies all among them, as it does behind dots or dirt.

    A passing vehicle hides the world behind it, so its tracks have only each other close by.
    """
    every_track = np.ones(len(tracks.flows), bool)
    if _moves_among_still(tracks, every_track):
        found = find_consensus(tracks, tracks.flows > _MOVING_FLOW, prediction)
        if found and _moves_among_still(tracks, found.inliers):
            return tracks.flows <= _MOVING_FLOW  # the world behind a speck drags it a little
    return ~every_track


@kernel
def _moves_among_still(tracks: Correspondences, chosen: np.ndarray) -> bool:
    """Whether most of the chosen tracks that move have still ones close by on three sides."""
    points, inner = tracks.now, np.flatnonzero(chosen & (tracks.flows > _MOVING_FLOW))
    outer = np.flatnonzero(tracks.flows < FIXED_FLOW)
    if min(len(inner), len(outer)) < 2 * MIN_INLIERS or len(outer) < len(points) / 5:
        return False
    area = 12 * points[outer, 0].std() * points[outer, 1].std()
    squared_radius = _NEIGHBOURS * area / (np.pi * len(outer))
    inner, surrounded = inner[:: len(inner) // 50 + 1], 0
    for one in inner:
        quadrants = 0
        for other in outer:
            x, y = points[one, 0] - points[other, 0], points[one, 1] - points[other, 1]
            quadrants |= (x * x + y * y < squared_radius) << (2 * (x > 0) + (y > 0))
        surrounded += quadrants in (0b0111, 0b1011, 0b1101, 0b1110, 0b1111)
    return surrounded > len(inner) / 2


def without_fixed(tracks: Correspondences, world: Consensus, eligible: np.ndarray) -> Consensus:
    """Some of what travels with us fits the world too: at the epipole, or as points at infinity."""
    still, fitting = _count_still(tracks.flows, world.inliers)
    if not fitting or still - fitting < max(MIN_INLIERS, fitting):
        return world
    return refit_without(tracks, world, eligible, tracks.flows < STILL_FLOW)


@kernel
def _count_still(flows: np.ndarray, chosen: np.ndarray) -> tuple[int, int]:
    """Of all tracks, and of the chosen ones."""
    of_all = of_chosen = 0
    for index in range(len(flows)):
        of_all += flows[index] < STILL_FLOW
        of_chosen += flows[index] < STILL_FLOW and chosen[index]
    return of_all, of_chosen
