"""Odometry as a poor sensor would give it."""

import itertools
import math

import numpy as np

from feature_matching_ros.geometry import poses

_HEADING_DRIFT_RAD_A_METRE = 3e-4
_SCALE_WANDER = 4e-4  # after a metre; like the noises, it grows with the root of the distance
_NOISE_AFTER_A_RADIAN = 0.003
_NOISE_AFTER_A_METRE = np.repeat([0.01, 5e-4], 3)  # metres, then radians


def drifting_poses(world_from_base: np.ndarray, drift: float, seed: int) -> np.ndarray:
    """`odom_from_base` for each true pose. Its scale is off by `drift`, and its heading drifts."""
    random = np.random.default_rng(seed)
    scale = 1 + drift * random.choice([-1, 1])
    heading_drift = np.concatenate([np.zeros(3), random.normal(0, _HEADING_DRIFT_RAD_A_METRE, 3)])
    drifted = [np.eye(4)]
    for before, after in itertools.pairwise(world_from_base):
        twist = poses.log(poses.inverse(before) @ after)
        metres = math.hypot(*twist[:3])
        scale += random.normal(0, _SCALE_WANDER * math.sqrt(metres))
        twist[:3] *= scale
        twist[3:] += random.normal(0, _NOISE_AFTER_A_RADIAN * math.hypot(*twist[3:]) ** 0.5, 3)
        twist += heading_drift * metres + random.normal(0, _NOISE_AFTER_A_METRE * math.sqrt(metres))
        drifted.append(drifted[-1] @ poses.exp(twist))
    return np.array(drifted)
