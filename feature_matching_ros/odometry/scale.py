"""Metres for one camera, from the ground below it or from the vehicle's speed."""

import math
from typing import NamedTuple

import numpy as np

from feature_matching_ros.odometry.window import TRIANGULATION_SIGMA, Window

# Sigmas of the scale's logarithm, which for small ones are shares of the scale.
SCALE_DRIFT = 0.015  # a keyframe
_USELESS = 0.25
_WHEEL_SIGMA, _WHEEL_SIGMA_M = 0.01, 0.002
_ROAD_SIGMA = 0.04  # camber, slope and springs
_POINT_SIGMA = 0.02
_PITCH_SIGMA = 0.004  # radians between the way of travel and the road ahead
_ROLL_SIGMA = 0.03  # camber, or a camera that is not quite level
_LANE_HALF_WIDTHS = (1.0, 2.0)  # camera heights; the wider takes in kerbs, so only when it must
_LEAST_DIP = 0.04  # radians below the horizon
_LEAST_GROUND_POINTS = 4
_MOST_GROUND_POINTS = 200


class Reading(NamedTuple):
    factor: float  # what the scene must be multiplied by to be in metres
    sigma: float
    may_be_false: bool  # as where a wall or a roof passes for the road


class Scale:
    """How well the window's unit is known to be the metre: a Kalman filter of one number."""

    def __init__(self) -> None:
        self.sigma = math.inf

    @property
    def is_known(self) -> bool:
        return self.sigma < _USELESS

    def correction(self, reading: Reading | None) -> float:
        """Takes a keyframe's reading, and gives the factor to scale the scene by."""
        self.sigma = math.hypot(self.sigma, SCALE_DRIFT)
        if reading is None:
            return 1.0
        error, expected = math.log(reading.factor), math.hypot(self.sigma, reading.sigma)
        disagrees = abs(error) > 3 * expected
        if not self.is_known or (disagrees and not reading.may_be_false):
            self.sigma = reading.sigma
            return reading.factor
        if disagrees:  # either may be wrong, so doubt grows until one gives way
            self.sigma *= 1.3
            return 1.0
        gain = (self.sigma / expected) ** 2
        self.sigma *= math.sqrt(1 - gain)
        return math.exp(gain * error)


def read_wheels(
    travel: np.ndarray, distance_m: float, base_from_camera: np.ndarray
) -> Reading | None:
    """The factor at which the camera's `travel` moves the base that far, turning included."""
    camera_from_base = -base_from_camera[:3, 3] @ base_from_camera[:3, :3]
    swing, shift = travel[:3, :3] @ camera_from_base - camera_from_base, travel[:3, 3]
    squared, along = float(shift @ shift), float(shift @ swing)
    discriminant = along**2 + squared * (distance_m**2 - swing @ swing)
    if not (distance_m > 0 and discriminant > 0 and math.sqrt(discriminant) > along):
        return None
    factor = (math.sqrt(discriminant) - along) / squared
    return Reading(factor, math.hypot(_WHEEL_SIGMA, _WHEEL_SIGMA_M / distance_m), False)


def read_ground(window: Window, height_m: float, base_from_camera: np.ndarray) -> Reading | None:
    """Finds the lowest well-supported surface along the lane, parallel to the way of travel."""
    way, down = window.steps[-1, :3, 3], -base_from_camera[2, :3]
    if not (length := math.hypot(*way)):
        return None
    way = way / length
    if abs(down @ way) > 0.7:  # climbing, or the mount is not the one given
        return None
    down = down - (down @ way) * way
    down /= math.hypot(*down)
    (wx, wy, wz), (dx, dy, dz) = way.tolist(), down.tolist()
    x, y, inverse_depth, variance = window.landmarks[[0, 1, 2, 8]]
    variance = np.abs(variance - (TRIANGULATION_SIGMA * inverse_depth) ** 2)  # each point's own
    dip = dx * x + dy * y + dz
    aside = (dy * wz - dz * wy) * x + (dz * wx - dx * wz) * y + (dx * wy - dy * wx)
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
    return _lowest_surface(np.log(heights / height_m), variance)


def _lowest_surface(log_heights: np.ndarray, variances: np.ndarray) -> Reading | None:
    weights = 1 / variances
    below = (log_heights - log_heights[:, None]) * np.sqrt(weights)  # sigmas, under each candidate
    on_surface = np.abs(below) < 2
    # Cars and walls stand above the road, but nothing lies under it.
    support = on_surface[np.argmax(on_surface @ weights - (below > 3) @ weights)]
    if np.count_nonzero(support) < _LEAST_GROUND_POINTS:
        return None
    weight = weights @ support
    factor = math.exp(-(log_heights * weights) @ support / weight)
    return Reading(factor, math.sqrt(1 / weight + _ROAD_SIGMA**2), True)
