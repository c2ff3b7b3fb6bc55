"""Adds steps up to a pose, and their errors up to its covariance."""

import dataclasses
import math

import numpy as np

from feature_matching_ros.geometry.poses import adjoint, inverse, pose_from, rotation_from_rpy, skew

# What imperfect calibration adds to every step alike, so that it never averages out. Good stereo
# systems drift about 1 % and 0.2 degrees in 100 m on the KITTI benchmark, in all axes together.
SCALE_SIGMA = 0.005
_TURN_SIGMA_PER_M = math.radians(0.1) / 100
_ORIGIN_VARIANCE = 1e-12  # keeps the first covariance positive definite


@dataclasses.dataclass(frozen=True)
class Place:
    """A pose with its errors, in the first camera's frame."""

    pose: np.ndarray
    random: np.ndarray  # the covariance of the errors that are independent from step to step
    systematic: np.ndarray  # 6x4: what one sigma of the scale's and each turn's bias has done

    @classmethod
    def origin(cls) -> "Place":
        return cls(np.eye(4), _ORIGIN_VARIANCE * np.eye(6), np.zeros((6, 4)))

    @property
    def covariance(self) -> np.ndarray:
        return self.random + self.systematic @ self.systematic.T

    def after(self, step: np.ndarray, step_covariance: np.ndarray, scale_sigma: float) -> "Place":
        pose = self.pose @ step
        lever, turned = np.eye(6), np.zeros((6, 6))
        lever[:3, 3:] = skew(self.pose[:3, 3] - pose[:3, 3])
        turned[:3, :3] = turned[3:, 3:] = pose[:3, :3]
        random = lever @ self.random @ lever.T + turned @ step_covariance @ turned.T
        return Place(pose, random, lever @ self.systematic + turned @ biases(step, scale_sigma))


def biases(step: np.ndarray, scale_sigma: float) -> np.ndarray:
    """The twists that one sigma of each bias adds to a step."""
    twists = np.zeros((6, 4))
    twists[:3, 0] = scale_sigma * (step[:3, 3] @ step[:3, :3])
    twists[3, 1] = twists[4, 2] = twists[5, 3] = _TURN_SIGMA_PER_M * math.hypot(*step[:3, 3])
    return twists


def flattened(
    step: np.ndarray, covariance: np.ndarray, base_from_camera: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The camera's step, had the base only moved in x and y and turned about z."""
    camera_from_base = inverse(base_from_camera)
    of_base = base_from_camera @ step @ camera_from_base
    yaw = math.atan2(of_base[1, 0] - of_base[0, 1], of_base[0, 0] + of_base[1, 1])
    flat = pose_from(rotation_from_rpy(0, 0, yaw), (of_base[0, 3], of_base[1, 3], 0))
    # What is ruled out keeps a little variance, so that filters can still invert the matrix.
    kept = adjoint(camera_from_base) * (1, 1, 0.01, 0.01, 0.01, 1) @ adjoint(base_from_camera)
    return camera_from_base @ flat @ base_from_camera, kept @ covariance @ kept.T
