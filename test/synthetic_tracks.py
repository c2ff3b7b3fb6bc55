"""Matches of a point cloud along any trajectory, for tests of the estimator that need no images."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from benchmarks.drives import Outcome
from feature_matching_ros.geometry import poses
from feature_matching_ros.odometry import EstimatorSettings
from feature_matching_ros.odometry.estimator import PoseEstimator
from feature_matching_ros.tracking.tracker import BRIDGE_S, MATCH

MOUNT = poses.base_from_optical((0.3, 0.1, 1.0, 0, 0, 0))
SIGMA, DISPARITY_SIGMA = 3e-4, 4e-4  # radians


def base_at(x=0.0, y=0.0, z=0.0, roll=0.0, pitch=0.0, yaw=0.0):
    return poses.pose_from(poses.rotation_from_rpy(roll, pitch, yaw), (x, y, z))


def flying(seconds):
    """It accelerates along, and rotates about, every axis."""
    x, y, z, roll, pitch, yaw = np.sin(np.array([1.3, 1.9, 2.3, 2.9, 2.1, 1.7]) * seconds)
    return base_at(seconds + 0.6 * x, 0.6 * y, 0.3 * z, 0.2 * roll, 0.2 * pitch, 0.4 * yaw)


def circling(speed_mps, radius_m=15.0):
    def motion(seconds):
        angle = speed_mps * seconds / radius_m
        return base_at(radius_m * math.sin(angle), radius_m * (1 - math.cos(angle)), yaw=angle)

    return motion


@dataclasses.dataclass(frozen=True)
class Scenario:
    motion: Callable  # from seconds to `world_from_base`
    seconds: float = 5.0
    rate_hz: float = 20.0
    baseline_m: float = 0.2  # 0 for one camera
    dark_s: tuple[float, float] = (0.0, 0.0)
    right_from_true: Callable = lambda seconds: np.eye(4)  # the error of the right camera's pose
    right_lag_s: float = 0.0
    focal_factor: float = 1.0  # the true focal length over the calibrated one
    seed: int = 0

    def matches(self, points, stamp, random):
        x, y, z = poses.transform(poses.inverse(self.motion(stamp) @ MOUNT), points).T
        seen = np.flatnonzero((z > 2) & (z < 30) & (abs(x) < 0.8 * z) & (abs(y) < 0.5 * z))[:400]
        matches = np.zeros(len(seen), MATCH)
        is_after_the_dark = stamp >= self.dark_s[1] > self.dark_s[0] + BRIDGE_S
        matches["track_id"], matches["sigma"] = seen + len(points) * is_after_the_dark, SIGMA
        matches["x"], matches["y"] = random.normal((x[seen] / z[seen], y[seen] / z[seen]), SIGMA)
        matches["inverse_depth"] = matches["inverse_depth_sigma"] = np.nan
        if self.baseline_m:
            right = self.motion(stamp + self.right_lag_s) @ MOUNT @ base_at(self.baseline_m)
            in_right = self.right_from_true(stamp) @ poses.inverse(right)
            right_x, _, right_z = poses.transform(in_right, points[seen]).T
            disparity = random.normal(x[seen] / z[seen] - right_x / right_z, DISPARITY_SIGMA)
            matches["inverse_depth"] = disparity / self.baseline_m
            matches["inverse_depth_sigma"] = DISPARITY_SIGMA / self.baseline_m
            matches["baseline"] = self.baseline_m
        for field in ("x", "y", "inverse_depth"):
            matches[field] *= self.focal_factor
        return matches[:0] if self.dark_s[0] <= stamp < self.dark_s[1] else matches

    def run(self, imu=None, wheels=None, imu_fault=None, wheel_fault=None, **settings):
        """A fault takes a sensor's samples, as a tuple of arrays, and returns changed ones."""
        estimator = PoseEstimator(EstimatorSettings(**settings))
        estimator.base_from_camera = MOUNT
        if imu:
            estimator.imu = imu.calibration(MOUNT)
            samples = imu.samples(self.motion, -0.3, self.seconds + 0.3)
            estimator.add_imu(*(imu_fault(*samples) if imu_fault else samples))
        if wheels:
            samples = wheels.samples(self.motion, -0.3, self.seconds + 0.3)
            estimator.add_wheels(*(wheel_fault(*samples) if wheel_fault else samples))
        random = np.random.default_rng(self.seed)
        points = random.uniform((-40, -40, -4), (70, 50, 8), (6000, 3))
        stamps = np.arange(0, self.seconds, 1 / self.rate_hz)
        estimates = [estimator.update(self.matches(points, at, random), at) for at in stamps]
        truth = np.array([self.motion(at) @ MOUNT for at in stamps])
        return Outcome(
            estimates, poses.inverse(truth[0]) @ truth, 0.0, estimator.calibration_states()
        )
