"""The navigation filter's state, and its steps: an error-state Kalman filter on SE(3).

The error has 20 parts: a twist on the right of the pose, the velocity, and the odometry's faults.
Those are its scale, how it is turned against the base (3), how it veers with each metre (3), and
its scale of turns. They are what makes odometry drift, so once learnt they bridge gaps in fixes.
"""

import dataclasses
import math

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.poses import UNKNOWN_VARIANCE

MAX_COORDINATE_M = 1e8  # beyond any grid on Earth, even with its zone in front
_POSE, _VELOCITY, _FAULTS, _SIZE = slice(0, 6), slice(6, 12), slice(12, 20), 20
_FAULT_VARIANCES = np.square([0.03, *[0.02] * 3, *[5e-4] * 3, 0.03])
_FAULT_MEMORY_M = 5000.0  # over this far, a fault may change by as much as it could be at first
_UNKNOWN_VELOCITY_VARIANCES = np.square([30.0] * 3 + [1.0] * 3)
_LONGEST_COAST_S = 60.0  # by then nothing is known, and going on would only lose precision


@dataclasses.dataclass(frozen=True)
class OdometryStep:
    """What the odometry measured between two of its messages."""

    rate: np.ndarray  # the twist a second that joins the two poses
    noise: np.ndarray  # the variance that each axis gains a second
    velocity: np.ndarray  # at the end
    velocity_variances: np.ndarray


@dataclasses.dataclass(frozen=True)
class FilterState:
    stamp: float
    map_from_base: np.ndarray
    velocity: np.ndarray  # a twist a second, in the base frame
    faults: np.ndarray
    errors: np.ndarray  # the covariance of all of them

    @classmethod
    def starting_at(
        cls, stamp: float, map_from_base: np.ndarray, covariance: np.ndarray
    ) -> "FilterState":
        errors = np.diag([*np.zeros(6), *_UNKNOWN_VELOCITY_VARIANCES, *_FAULT_VARIANCES])
        errors[_POSE, _POSE] = rotated_covariance(covariance, map_from_base[:3, :3].T)
        return cls(stamp, map_from_base, np.zeros(6), np.zeros(len(_FAULT_VARIANCES)), errors)

    @property
    def covariance(self) -> np.ndarray:
        """Of the pose, in the map's axes."""
        return rotated_covariance(self.errors[_POSE, _POSE], self.map_from_base[:3, :3])

    @property
    def velocity_covariance(self) -> np.ndarray:
        return self.errors[_VELOCITY, _VELOCITY]

    @property
    def is_vague(self) -> bool:
        """Whether the heading is too uncertain for a linear update."""
        return bool(self.errors.diagonal()[3:6].max() > 1.0)

    def driven(self, stamp: float, motion: OdometryStep) -> "FilterState":
        """Moved on by the odometry."""
        seconds = stamp - self.stamp
        twist = motion.rate * seconds
        effect = _effect_of_faults(twist)
        twist = twist + effect @ self.faults
        half_way = poses.adjoint(poses.exp(-twist / 2))
        change = np.eye(_SIZE)
        change[_POSE, _POSE], change[_POSE, _FAULTS] = half_way @ half_way, half_way @ effect
        velocity_effect = _effect_of_faults(motion.velocity)
        change[_VELOCITY, _VELOCITY], change[_VELOCITY, _FAULTS] = 0, velocity_effect
        wander = _FAULT_VARIANCES * math.hypot(*twist[:3]) / _FAULT_MEMORY_M
        noise = np.diag(np.concatenate([motion.noise * seconds, motion.velocity_variances, wander]))
        return FilterState(
            stamp,
            self.map_from_base @ poses.exp(twist),
            motion.velocity + velocity_effect @ self.faults,
            self.faults,
            change @ self.errors @ change.T + noise,
        )

    def coasted(self, stamp: float, acceleration_noise: np.ndarray) -> "FilterState":
        """Moved on at constant velocity, whose variance grows by the noise each second."""
        if self.errors[0, 0] > UNKNOWN_VARIANCE:  # going on would only carry the pose away
            return dataclasses.replace(self, stamp=stamp, velocity=np.zeros(6))
        seconds = min(stamp - self.stamp, _LONGEST_COAST_S)
        half_way = poses.adjoint(poses.exp(-self.velocity * seconds / 2))
        change = np.eye(_SIZE)
        change[_POSE, _POSE], change[_POSE, _VELOCITY] = half_way @ half_way, half_way * seconds
        errors = change @ self.errors @ change.T
        powers = [[seconds**3 / 3, seconds**2 / 2], [seconds**2 / 2, seconds]]
        errors[:12, :12] += np.kron(powers, np.diag(acceleration_noise))
        map_from_base = self.map_from_base @ poses.exp(self.velocity * seconds)
        return FilterState(stamp, map_from_base, self.velocity, self.faults, errors)

    def corrected(
        self, map_from_base: np.ndarray, covariance: np.ndarray
    ) -> tuple["FilterState", float]:
        """The belief after a fix, and the fix's squared Mahalanobis distance from this one."""
        offset = poses.inverse(self.map_from_base) @ map_from_base
        surprise = np.concatenate([offset[:3, 3], poses.rotation_vector(offset)])
        noise = rotated_covariance(covariance, self.map_from_base[:3, :3].T)
        information = np.linalg.inv(self.errors[_POSE, _POSE] + noise)
        gain = self.errors[:, _POSE] @ information
        shift = gain @ surprise
        kept = np.eye(_SIZE)
        kept[:, _POSE] -= gain
        errors = kept @ self.errors @ kept.T + gain @ noise @ gain.T  # Joseph's form
        nudge = poses.pose_from(poses.rotation_from_vector(shift[3:6]), shift[:3])
        belief = FilterState(
            self.stamp,
            self.map_from_base @ nudge,
            self.velocity + shift[_VELOCITY],
            self.faults + shift[_FAULTS],
            (errors + errors.T) / 2,
        )
        return belief, float(surprise @ information @ surprise)


def _effect_of_faults(twist: np.ndarray) -> np.ndarray:
    """The 6x8 matrix from the faults to what they take from a measured twist."""
    effect = np.zeros((6, len(_FAULT_VARIANCES)))
    effect[:3, 0], effect[3:, 7] = twist[:3], twist[3:]
    effect[:3, 1:4], effect[3:, 1:4] = poses.skew(twist[:3]), poses.skew(twist[3:])
    effect[3:, 4:7] = math.hypot(*twist[:3]) * np.eye(3)
    return effect


def rotated_covariance(covariance: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """A pose's covariance in other axes."""
    both = poses.adjoint(poses.pose_from(rotation, (0, 0, 0)))
    return both @ covariance @ both.T
