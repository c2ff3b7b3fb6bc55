"""The peer's pose and velocity in our frame: a constant-velocity Kalman filter."""

import dataclasses
import math

import numpy as np

from feature_matching_ros.correspondence.alignment import refine_pose
from feature_matching_ros.correspondence.graph import Graphs

# White accelerations, as what they add to a rate's variance in a second.
_SPEED_NOISE = 2.0**2
_YAW_RATE_NOISE = 0.25**2
_START_RATE_SIGMAS = (15.0, 15.0, 0.3)  # m/s and rad/s
# A track's errors are correlated in time, so several tables count as one measurement.
_TABLES_PER_MEASUREMENT = 3.0
_MAX_SIGMA_M = 3.0
_MAX_SIGMA_RAD = 0.15


@dataclasses.dataclass(frozen=True)
class PeerMotion:
    stamp: float
    state: np.ndarray  # x, y and yaw, then their rates
    covariance: np.ndarray  # 6x6

    @classmethod
    def near(cls, stamp: float, pose: np.ndarray, covariance: np.ndarray) -> "PeerMotion":
        """From a first pose, at an unknown velocity."""
        full = np.diag(np.square([0, 0, 0, *_START_RATE_SIGMAS]))
        full[:3, :3] = _TABLES_PER_MEASUREMENT * covariance
        return cls(stamp, np.concatenate([pose, np.zeros(3)]), full)

    @property
    def is_known(self) -> bool:
        """Whether the pose is good enough to put the peer's objects in our frame."""
        xx, yy, yaw = self.covariance.diagonal()[:3].tolist()
        return bool(xx + yy < _MAX_SIGMA_M**2 and yaw < _MAX_SIGMA_RAD**2)

    def at(self, stamp: float) -> "PeerMotion":
        elapsed_s = stamp - self.stamp
        if elapsed_s == 0:
            return self
        step = np.eye(6) + elapsed_s * np.eye(6, k=3)
        by_our_yaw = np.array(
            [self.state[1], -self.state[0], -1]
        )  # our rotation moves the peer around us
        noise = np.diag([_SPEED_NOISE, _SPEED_NOISE, _YAW_RATE_NOISE])
        noise += _YAW_RATE_NOISE * np.outer(by_our_yaw, by_our_yaw)
        growth = abs(elapsed_s) * np.array([[elapsed_s**2 / 3, elapsed_s / 2], [elapsed_s / 2, 1]])
        added = (growth[:, None, :, None] * noise[:, None]).reshape(6, 6)
        return PeerMotion(stamp, step @ self.state, step @ self.covariance @ step.T + added)

    def corrected(self, graphs: Graphs, partners: np.ndarray) -> "PeerMotion":
        """Fits the pose to the pairs with this as its prior; the rates follow by correlation."""
        prior, prior_covariance = self.state[:3].copy(), self.covariance[:3, :3]
        information = np.linalg.inv(prior_covariance)
        pose, covariance = prior.copy(), np.empty((3, 3))
        weighted = _TABLES_PER_MEASUREMENT * information
        refine_pose(pose, covariance, prior, weighted, graphs.ego, graphs.other, partners)
        gain = self.covariance[:, :3] @ information
        state = self.state + gain @ (pose - prior)
        state[2] = math.remainder(state[2], math.tau)
        change = gain @ (_TABLES_PER_MEASUREMENT * covariance - prior_covariance) @ gain.T
        return PeerMotion(self.stamp, state, self.covariance + (change + change.T) / 2)
