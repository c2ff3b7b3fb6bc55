"""Tells a frozen camera from one that is at rest and has no noise, as a simulator's may be."""

import math

from feature_matching_ros.odometry.visual.consensus import MIN_INLIERS
from feature_matching_ros.odometry.visual.frame import Correspondences
from feature_matching_ros.odometry.visual.moving_objects import (
    HARDEST_BRAKING,
    LONGEST_PASSING_S,
    Expectation,
)

FROZEN = "the image is frozen: it repeats exactly"
_SLOW = 1.0  # m/s and rad/s
_REST_RATE = 0.02  # rad/s


class RepeatDetector:
    """Nothing stops dead. But drivers repeat single frames, so slow motion lets one pass."""

    def __init__(self) -> None:
        self._has_stopped_dead = False

    def is_frozen(self, tracks: Correspondences, expected: Expectation) -> bool:
        if len(tracks.flows) < MIN_INLIERS or tracks.flows.any():
            self._has_stopped_dead = False
            return False
        step, seconds = expected.fused.step, expected.seconds
        rate = math.sqrt(max(3 - step[:3, :3].trace(), 0.0)) / seconds
        if expected.has_trusted_imu or expected.has_new_imu:
            rate_sigma = math.sqrt(expected.fused.covariance[3:, 3:].trace()) / seconds
            if rate > _REST_RATE + 3 * rate_sigma:
                return True
        motion = max(math.hypot(*step[:3, 3].tolist()) / seconds, rate)
        is_repeat = self._has_stopped_dead and expected.unseen_s < LONGEST_PASSING_S
        self._has_stopped_dead = is_repeat or motion > HARDEST_BRAKING * min(seconds, 0.1)
        return is_repeat or motion > _SLOW
