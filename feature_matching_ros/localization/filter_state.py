"""The navigation filter's state, and its steps: an error-state EKF on SE(3).

The error has 20 parts: a twist on the right of the pose, the velocity, and the odometry's biases.
Those are its scale, its misalignment with the base (3), its heading drift per metre (3), and its
scale of rotation. They make odometry drift, so once estimated they bridge gaps in the fixes.
"""

import dataclasses
import math

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.poses import UNKNOWN_VARIANCE

MAX_COORDINATE_M = 1e8  # beyond any grid on Earth, even with its zone in front
_POSE, _VELOCITY, _BIASES, _SIZE = slice(0, 6), slice(6, 12), slice(12, 20), 20
_BIAS_VARIANCES = np.square([0.03, *[0.02] * 3, *[5e-4] * 3, 0.03])
_BIAS_MEMORY_M = 5000.0  # over this far, a bias may change by as much as it could be at first
_UNKNOWN_VELOCITY_VARIANCES = np.square([30.0] * 3 + [1.0] * 3)
_STARTING_COVARIANCE = np.diag([*np.zeros(6), *_UNKNOWN_VELOCITY_VARIANCES, *_BIAS_VARIANCES])
_IDENTITY = np.eye(_SIZE)
_SCATTER_FIXES = 20
_INDEPENDENT_SCATTER = 0.8  # of independent fixes it is 1, give or take 0.1 over so many
_LONGEST_COAST_S = 60.0  # by then nothing is known, and going on would only lose precision


@dataclasses.dataclass(frozen=True)
class OdometryStep:
    """What the odometry measured between two of its messages."""

    rate: np.ndarray  # the twist a second that joins the two poses
    noise: np.ndarray  # the variance that each axis gains a second
    velocity: np.ndarray  # at the end
    velocity_variances: np.ndarray


@dataclasses.dataclass(frozen=True)
class SharedError:
    """The error that successive fixes have in common, as from a lens or a map.

    No number of fixes averages it out, and no innovation shows it. So it is the part of their
    stated covariance that their scatter does not account for.
    """

    fix_covariance: np.ndarray  # of the latest fix, carried along to the present base frame
    scatter: float = 0.0  # the mean normalised innovation squared, for each degree of freedom
    fixes: int = 0

    @property
    def covariance(self) -> np.ndarray:
        return max(0.0, 1 - self.scatter / _INDEPENDENT_SCATTER) * self.fix_covariance

    def carried(self, adjoint: np.ndarray) -> "SharedError":
        return SharedError(adjoint @ self.fix_covariance @ adjoint.T, self.scatter, self.fixes)

    def after_fix(self, covariance: np.ndarray, squared_distance: float) -> "SharedError":
        fixes = min(self.fixes + 1, _SCATTER_FIXES)
        scatter = self.scatter + (squared_distance / 6 - self.scatter) / fixes
        return SharedError(covariance, scatter, fixes)


@dataclasses.dataclass(frozen=True)
class FilterState:
    stamp: float
    map_from_base: np.ndarray
    velocity: np.ndarray  # a twist a second, in the base frame
    biases: np.ndarray
    state_covariance: np.ndarray  # the 20x20 covariance of the error state
    shared_error: SharedError | None = None  # from the second fix on

    @classmethod
    def starting_at(
        cls, stamp: float, map_from_base: np.ndarray, covariance: np.ndarray
    ) -> "FilterState":
        state_covariance = _STARTING_COVARIANCE.copy()
        state_covariance[_POSE, _POSE] = rotated_covariance(covariance, map_from_base[:3, :3].T)
        return cls(
            stamp, map_from_base, np.zeros(6), np.zeros(len(_BIAS_VARIANCES)), state_covariance
        )

    @property
    def covariance(self) -> np.ndarray:
        """Of the pose, in the map's axes."""
        covariance = self.state_covariance[_POSE, _POSE]
        if self.shared_error:
            covariance = covariance + self.shared_error.covariance
        return rotated_covariance(covariance, self.map_from_base[:3, :3])

    @property
    def velocity_covariance(self) -> np.ndarray:
        return self.state_covariance[_VELOCITY, _VELOCITY]

    @property
    def is_heading_unknown(self) -> bool:
        """Whether the heading is too uncertain for a linear update."""
        return bool(self.state_covariance.diagonal()[3:6].max() > 1.0)

    def propagated(self, stamp: float, step: OdometryStep) -> "FilterState":
        """Predicted by the odometry."""
        seconds = stamp - self.stamp
        twist = step.rate * seconds
        jacobian = _bias_jacobian(twist)
        twist = twist + jacobian @ self.biases
        half_way = poses.adjoint(poses.exp(-twist / 2))
        transition = _IDENTITY.copy()
        transition[_POSE, _POSE], transition[_POSE, _BIASES] = (
            half_way @ half_way,
            half_way @ jacobian,
        )
        velocity_jacobian = _bias_jacobian(step.velocity)
        transition[_VELOCITY, _VELOCITY], transition[_VELOCITY, _BIASES] = 0, velocity_jacobian
        random_walk = _BIAS_VARIANCES * math.hypot(*twist[:3]) / _BIAS_MEMORY_M
        noise = np.diag(
            np.concatenate([step.noise * seconds, step.velocity_variances, random_walk])
        )
        return FilterState(
            stamp,
            self.map_from_base @ poses.exp(twist),
            step.velocity + velocity_jacobian @ self.biases,
            self.biases,
            transition @ self.state_covariance @ transition.T + noise,
            self.shared_error and self.shared_error.carried(transition[_POSE, _POSE]),
        )

    def coasted(self, stamp: float, acceleration_noise: np.ndarray) -> "FilterState":
        """Predicted at constant velocity, whose variance grows by the noise each second."""
        if (
            self.state_covariance[0, 0] > UNKNOWN_VARIANCE
        ):  # going on would only carry the pose away
            return dataclasses.replace(self, stamp=stamp, velocity=np.zeros(6))
        seconds = min(stamp - self.stamp, _LONGEST_COAST_S)
        half_way = poses.adjoint(poses.exp(-self.velocity * seconds / 2))
        transition = _IDENTITY.copy()
        transition[_POSE, _POSE], transition[_POSE, _VELOCITY] = (
            half_way @ half_way,
            half_way * seconds,
        )
        state_covariance = transition @ self.state_covariance @ transition.T
        powers = [[seconds**3 / 3, seconds**2 / 2], [seconds**2 / 2, seconds]]
        state_covariance[:12, :12] += np.kron(powers, np.diag(acceleration_noise))
        map_from_base = self.map_from_base @ poses.exp(self.velocity * seconds)
        shared = self.shared_error and self.shared_error.carried(transition[_POSE, _POSE])
        return FilterState(
            stamp, map_from_base, self.velocity, self.biases, state_covariance, shared
        )

    def updated(
        self, map_from_base: np.ndarray, covariance: np.ndarray
    ) -> tuple["FilterState", float]:
        """The state after a fix, and the fix's squared Mahalanobis distance from this one."""
        offset = poses.inverse(self.map_from_base) @ map_from_base
        innovation = np.concatenate([offset[:3, 3], poses.rotation_vector(offset)])
        noise = rotated_covariance(covariance, self.map_from_base[:3, :3].T)
        information = np.linalg.inv(self.state_covariance[_POSE, _POSE] + noise)
        gain = self.state_covariance[:, _POSE] @ information
        correction = gain @ innovation
        kept = _IDENTITY.copy()
        kept[:, _POSE] -= gain
        state_covariance = (
            kept @ self.state_covariance @ kept.T + gain @ noise @ gain.T
        )  # Joseph's form
        pose_step = poses.pose_from(poses.rotation_from_vector(correction[3:6]), correction[:3])
        squared_distance = float(innovation @ information @ innovation)
        state = FilterState(
            self.stamp,
            self.map_from_base @ pose_step,
            self.velocity + correction[_VELOCITY],
            self.biases + correction[_BIASES],
            (state_covariance + state_covariance.T) / 2,
            (self.shared_error or SharedError(noise)).after_fix(noise, squared_distance),
        )
        return state, squared_distance


def _bias_jacobian(twist: np.ndarray) -> np.ndarray:
    """The 6x8 matrix from the biases to what they take from a measured twist."""
    x, y, z, roll, pitch, yaw = twist.tolist()
    distance = math.hypot(x, y, z)
    return np.array(
        [
            [x, 0.0, -z, y, 0.0, 0.0, 0.0, 0.0],
            [y, z, 0.0, -x, 0.0, 0.0, 0.0, 0.0],
            [z, -y, x, 0.0, 0.0, 0.0, 0.0, 0.0],
            [0.0, 0.0, -yaw, pitch, distance, 0.0, 0.0, roll],
            [0.0, yaw, 0.0, -roll, 0.0, distance, 0.0, pitch],
            [0.0, -pitch, roll, 0.0, 0.0, 0.0, distance, yaw],
        ]
    )


def rotated_covariance(covariance: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """A pose's covariance in other axes."""
    both = np.zeros((6, 6))
    both[:3, :3] = both[3:, 3:] = rotation
    return both @ covariance @ both.T
