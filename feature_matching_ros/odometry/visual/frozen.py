"""Tells a frozen camera from one that is at rest and has no noise, as a simulator's may be."""

import dataclasses

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.odometry.estimate import Estimate
from feature_matching_ros.odometry.visual.consensus import STILL_FLOW
from feature_matching_ros.odometry.visual.frame import Correspondences
from feature_matching_ros.odometry.visual.moving_objects import Expectation
from feature_matching_ros.odometry.visual.sampling import MIN_INLIERS

FROZEN = "the image is frozen: it repeats exactly"
_REST, _SLOW = 0.02, 1.0  # m/s and rad/s
# Under steady braking, the last two steps are at most 3/5 and 1/3 of the one before each.
_FADING = np.array([0.7, 0.4])


class RepeatDetector:
    """An exact repeat is rest only if the flow has faded out, which a sensor's noise never does.

    Many drivers repeat single frames, so in slow motion one passes as an image that is late. A
    video codec repeats a still scene, which is known once a new image has shown no motion.
    """

    def __init__(self) -> None:
        self._repeats = 0  # in a row, and not at rest
        self._steps = [(np.zeros(1), 1.0)] * 3  # the flows and seconds of the last new images
        self._repeats_at_rest = False
        self._missed = np.zeros((6, 6))  # the second moment of the motion in a late image

    def is_frozen(self, tracks: Correspondences, expected: Expectation) -> bool:
        if len(tracks.flows) < MIN_INLIERS:
            self._repeats = 0
            return False
        is_new = tracks.flows.any()
        if is_new and (self._repeats > 1 or self._repeats_at_rest):
            self._repeats_at_rest = bool(np.median(tracks.flows) < STILL_FLOW)
        if is_new or ((self._repeats_at_rest or self._has_faded()) and not _is_moving(expected)):
            latest = tracks.flows, expected.seconds * (1 + (self._repeats == 1))
            self._repeats, self._steps = 0, [*self._steps[1:], latest]
            return False
        twist = poses.log(expected.fused.step)
        self._repeats += 1
        self._missed = np.outer(twist, twist) + expected.fused.covariance
        return self._repeats > 1 or _is_moving(expected)

    def with_missed_motion(self, estimate: Estimate) -> Estimate:
        """Widens a late image's pose. Its step stays, since the next step makes up for it."""
        if not self._repeats:
            return estimate
        axes = np.kron(np.eye(2), estimate.pose[:3, :3])
        covariance = estimate.covariance + axes @ self._missed @ axes.T
        return dataclasses.replace(estimate, covariance=covariance)

    def _has_faded(self) -> bool:
        """Of the fast tracks, since a rotation can cancel a translation's flow for the rest."""
        rates = np.array([np.quantile(flows, 0.9) / seconds for flows, seconds in self._steps])
        return bool((rates[1:] <= _FADING * rates[:-1]).all())


def _is_moving(expected: Expectation) -> bool:
    """Fast, or slowly by the sharp prediction of an IMU or wheels."""
    step, covariance, _ = expected.fused
    motion = np.linalg.norm(poses.log(step).reshape(2, 3), axis=1)
    sigmas = np.sqrt(covariance.diagonal().reshape(2, 3).sum(axis=1))
    limits = np.minimum(_REST * expected.seconds + 3 * sigmas, _SLOW * expected.seconds)
    return bool((motion > limits).any())
