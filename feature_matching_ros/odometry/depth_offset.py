"""Learns the error that all measured inverse depths share.

Heat or a knock turns one camera of a pair by a fraction of a pixel, which adds to every disparity.
One pixel makes a drive among far things a tenth too long, but parallax gives it away.
"""

import math

import numpy as np

from feature_matching_ros.odometry.refinement import Motion, measure_depth_offset
from feature_matching_ros.odometry.window import Links

# All in units of a typical inverse depth's sigma, which for stereo is about a pixel.
_WANDER = 0.01  # a keyframe
_SCENE_ERROR = 0.3  # other faults of the lenses pass for an offset, which varies with the scene
_NEGLIGIBLE = 0.2  # so one as small as this may well be none
_LARGEST = 4.0
_LEAST_DEPTHS = 50


class DepthOffset:
    def __init__(self) -> None:
        self.correction = 0.0  # to add to each inverse depth, in 1/m
        self.sigma = 0.0  # of what error is left, in 1/m
        self._mean, self._variance = 0.0, 1.0

    def learn(self, links: Links, motion: Motion) -> None:
        """The links' landmarks must come from one keyframe, or they would hold parallax already."""
        variances = links.seen[4, : len(links.rows)]
        variances = variances[variances < 1]
        if len(variances) < _LEAST_DEPTHS:
            return
        unit = math.sqrt(np.partition(variances, len(variances) // 4)[len(variances) // 4])
        left_over, variance = measure_depth_offset(links, motion)
        self._variance += _WANDER**2
        if variance > 0 and abs(left_over) < _LARGEST * unit:
            gain = self._variance / (self._variance + variance / unit**2 + _SCENE_ERROR**2)
            self._mean += gain * ((self.correction + left_over) / unit - self._mean)
            self._mean = min(max(self._mean, -_LARGEST), _LARGEST)
            self._variance *= 1 - gain
        belief = self._mean**2 / (self._mean**2 + self._variance + _NEGLIGIBLE**2)
        self.correction = unit * self._mean * belief
        self.sigma = unit * min(math.sqrt(self._variance), _NEGLIGIBLE)
