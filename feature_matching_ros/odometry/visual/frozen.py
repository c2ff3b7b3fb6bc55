"""Tells a frozen camera from one that is at rest and has no noise, as a simulator's may be."""

import math

import numpy as np

from feature_matching_ros.odometry.visual.consensus import MIN_INLIERS
from feature_matching_ros.odometry.visual.frame import Correspondences
from feature_matching_ros.odometry.visual.moving_objects import (
    HARDEST_BRAKING,
    LONGEST_PASSING_S,
    Expectation,
)

FROZEN = "the image is frozen: it repeats exactly"
_REST, _SLOW = 0.02, 1.0  # m/s and rad/s


class RepeatDetector:
    """Nothing stops dead. But drivers repeat single frames, so slow motion lets one pass."""

    def __init__(self) -> None:
        self._has_stopped_dead = False

    def is_frozen(self, tracks: Correspondences, expected: Expectation) -> bool:
        if len(tracks.flows) < MIN_INLIERS or tracks.flows.any():
            self._has_stopped_dead = False
            return False
        (step, covariance, _), seconds = expected.fused, expected.seconds
        distance, angle = math.hypot(*step[:3, 3]), math.sqrt(max(3 - step[:3, :3].trace(), 0.0))
        sigmas = np.sqrt(covariance.diagonal().reshape(2, 3).sum(axis=1))
        # Only an IMU or wheels predict so sharply.
        is_moving = bool(((distance, angle) > _REST * seconds + 3 * sigmas).any())
        is_frozen = is_moving or (self._has_stopped_dead and expected.unseen_s < LONGEST_PASSING_S)
        rate = max(distance, angle) / seconds
        self._has_stopped_dead = is_frozen or rate > HARDEST_BRAKING * min(seconds, 0.1)
        return is_frozen or rate > _SLOW
