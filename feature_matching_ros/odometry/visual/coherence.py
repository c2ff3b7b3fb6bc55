"""Spatial coherence: a track that fits a motion among many that do not is on their object.

With a false depth or none, such a track can fit almost any motion, and it pulls the estimate.
"""

import numpy as np

from feature_matching_ros.odometry.visual.consensus import Consensus, refit_without
from feature_matching_ros.odometry.visual.frame import Correspondences
from feature_matching_ros.support.kernels import kernel

_TRACKS_PER_CELL, _MOST_CELLS = 3, 100  # if they are spread evenly; and along one side
_LEAST_INLIER_SHARE = 1 / 3


def without_isolated(
    tracks: Correspondences, world: Consensus, eligible: np.ndarray, is_dirt: np.ndarray
) -> Consensus:
    """Dirt lies among the world's tracks, so it counts as no neighbour."""
    inliers = np.count_nonzero(world.inliers)
    if 2 * inliers > len(is_dirt) - np.count_nonzero(is_dirt):  # a majority outvotes them
        return world
    is_isolated = inlier_shares(tracks.now, world.inliers, ~is_dirt) < _LEAST_INLIER_SHARE
    if 0 < np.count_nonzero(is_isolated & world.inliers) < inliers / 2:
        return refit_without(tracks, world, eligible, is_isolated)
    return world


@kernel
def inlier_shares(points: np.ndarray, inliers: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """For each point, of the counted ones in the 3x3 cells of a grid around it."""
    x, y = points[:, 0] - points[:, 0].min(), points[:, 1] - points[:, 1].min()
    area = 12 * x.std() * y.std()
    side = np.sqrt(area * _TRACKS_PER_CELL / len(points))
    side = max(side, max(x.max(), y.max()) / _MOST_CELLS, 1e-6)
    shape = int(y.max() / side) + 3, int(x.max() / side) + 3
    fitting, total, shares = np.zeros(shape), np.zeros(shape), np.empty(len(points))
    for index in range(len(points)):
        top, left = int(y[index] / side), int(x[index] / side)
        for row in range(top, top + 3):
            for column in range(left, left + 3):
                fitting[row, column] += counted[index] and inliers[index]
                total[row, column] += counted[index]
    for index in range(len(points)):
        row, column = int(y[index] / side) + 1, int(x[index] / side) + 1
        shares[index] = fitting[row, column] / max(total[row, column], 1.0)
    return shares
