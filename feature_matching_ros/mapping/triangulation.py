"""Depths for one camera, from two keyframes whose relative pose is known."""

from typing import NamedTuple

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.localization.landmark_matching import MAX_DISTANCE_BITS, Query
from feature_matching_ros.localization.verification import observation_sigmas
from feature_matching_ros.matching import match

_MIN_MATCHES = 20
_POSE_SIGMA_RAD = 0.001  # of the given rotation
_EPIPOLAR_GATE = 3.0  # sigmas


class Depths(NamedTuple):
    features: np.ndarray  # indices
    inverse_depths: np.ndarray  # in 1/m
    sigmas: np.ndarray  # in 1/m


class Triangulation(NamedTuple):
    first: Depths
    second: Depths
    inlier_ratio: float  # the share of the matches that lie on their epipolar lines
    least_depth_m: float  # what is nearer than this has a parallax that can be measured


def triangulate(first: Query, second: Query, first_from_second: np.ndarray) -> Triangulation | None:
    """None if the two images have too little in common."""
    descriptors = first.features["descriptor"], second.features["descriptor"]
    matches = match(*descriptors, "hamming", 0.85, max_distance=MAX_DISTANCE_BITS)
    if len(matches) < _MIN_MATCHES:
        return None
    rays = [
        np.column_stack([query.camera.normalise(query.pixels[rows]), np.ones(len(rows))])
        for query, rows in ((first, matches.query), (second, matches.train))
    ]
    sigmas = np.hypot(observation_sigmas(second, matches.train), _POSE_SIGMA_RAD)
    in_first, first_sigmas, is_inlier = _along_epipolar_lines(
        rays[0], rays[1], poses.inverse(first_from_second), sigmas
    )
    in_second, second_sigmas, _ = _along_epipolar_lines(rays[1], rays[0], first_from_second, sigmas)
    return Triangulation(
        Depths(matches.query[is_inlier], in_first[is_inlier], first_sigmas[is_inlier]),
        Depths(matches.train[is_inlier], in_second[is_inlier], second_sigmas[is_inlier]),
        float(is_inlier.mean()),
        float(np.median(1 / second_sigmas)),
    )


def _along_epipolar_lines(
    rays: np.ndarray, other_rays: np.ndarray, other_from_own: np.ndarray, sigmas: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each ray's inverse depth and its sigma, and whether its match fits the epipolar geometry."""
    rotated, translation = rays @ other_from_own[:3, :3].T, other_from_own[:3, 3]
    # The projection of `rotated + inverse_depth * translation` must be the other ray.
    parallaxes = other_rays[:, :2] * rotated[:, 2:] - rotated[:, :2]
    directions = translation[:2] - other_rays[:, :2] * translation[2]
    lengths = np.linalg.norm(directions, axis=1).clip(1e-12)
    inverse_depths = (parallaxes * directions).sum(axis=1) / lengths**2
    errors = np.linalg.norm(parallaxes - inverse_depths[:, None] * directions, axis=1)
    is_in_front = inverse_depths * lengths > -_EPIPOLAR_GATE * sigmas
    return inverse_depths, sigmas / lengths, is_in_front & (errors < _EPIPOLAR_GATE * sigmas)
