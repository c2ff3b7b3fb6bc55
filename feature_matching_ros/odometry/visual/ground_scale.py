"""Metres for one camera, from its height above the ground."""

import math
from typing import NamedTuple

import numpy as np

# Sigmas of the scale's logarithm, which for small ones are shares of the scale.
_ROAD_SIGMA = 0.04  # camber, slope and springs
_POINT_SIGMA = 0.02
_PITCH_SIGMA = 0.004  # radians between the direction of travel and the road ahead
_ROLL_SIGMA = 0.03  # camber, or a camera that is not quite level
_LANE_HALF_WIDTHS = (1.0, 2.0)  # camera heights; the wider takes in kerbs, so only when it must
_LEAST_DIP = 0.04  # radians below the horizon
_LEAST_GROUND_POINTS = 4
_MOST_GROUND_POINTS = 100
_CLEAR_SHARE = 0.3  # of the lane's points


class ScaleMeasurement(NamedTuple):
    factor: float  # what the scene must be multiplied by to be in metres
    sigma: float  # of its logarithm
    is_clear: bool = True  # the lane looks like a road, and not like a wall or a truck's back


def measure_scale(
    points: np.ndarray, direction: np.ndarray, height_m: float, base_from_camera: np.ndarray
) -> ScaleMeasurement | None:
    """Finds the lowest well-supported surface along the lane, parallel to the direction of travel.

    `points` has rows of x, y, inverse depth and its variance. `direction` is in the camera's frame.
    """
    down = -base_from_camera[2, :3]
    if not (length := math.hypot(*direction)):
        return None
    ahead = direction / length
    if abs(down @ ahead) > 0.7:  # climbing, or the mount is not the one given
        return None
    down = down - (down @ ahead) * ahead
    down /= math.hypot(*down)
    (ax, ay, az), (dx, dy, dz) = ahead.tolist(), down.tolist()
    x, y, inverse_depth, variance = points.T
    dip = dx * x + dy * y + dz
    aside = (dy * az - dz * ay) * x + (dz * ax - dx * az) * y + (dx * ay - dy * ax)
    is_low = (dip > _LEAST_DIP) & (np.sqrt(variance) < 0.15 * inverse_depth)
    for half_width in _LANE_HALF_WIDTHS:
        chosen = np.flatnonzero(is_low & (np.abs(aside) < half_width * dip))
        if len(chosen) >= 2 * _LEAST_GROUND_POINTS:
            break
    chosen = chosen[:: len(chosen) // _MOST_GROUND_POINTS + 1]
    if len(chosen) < _LEAST_GROUND_POINTS:
        return None
    dip, heights = dip[chosen], dip[chosen] / inverse_depth[chosen]
    # Weights from each point's own depth would favour those that noise has brought nearer.
    tilt = _PITCH_SIGMA**2 + (_ROLL_SIGMA * aside[chosen]) ** 2
    variance = (variance[chosen] * heights.mean() ** 2 + tilt) / dip**2 + _POINT_SIGMA**2
    return _lowest_surface(np.log(heights / height_m), variance, np.log(dip))


def _lowest_surface(
    log_heights: np.ndarray, variances: np.ndarray, log_dips: np.ndarray
) -> ScaleMeasurement | None:
    weights = 1 / variances
    below = (log_heights - log_heights[:, None]) * np.sqrt(weights)  # sigmas, under each candidate
    on_surface = np.abs(below) < 2
    # Cars and walls stand above the road, but nothing lies under it.
    support = on_surface[np.argmax(((1.0 * on_surface - (below > 3)) * weights).sum(axis=1))]
    if np.count_nonzero(support) < _LEAST_GROUND_POINTS:
        return None
    weight = weights @ support
    factor = math.exp(-(log_heights * weights) @ support / weight)
    centred = log_dips - log_dips.mean()  # a wall's heights grow with the dip, and a road's do not
    is_level = centred @ log_heights < 0.5 * centred @ centred
    is_clear = bool(is_level and support.mean() > _CLEAR_SHARE)
    return ScaleMeasurement(factor, math.sqrt(1 / weight + _ROAD_SIGMA**2), is_clear)
