"""Perceptual aliasing: where else a place may be, in an orchard, a car park or a row of shelves.

Among many copies no feature passes the ratio test, so a search by appearance finds one at most.
"""

from collections.abc import Iterator

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.localization.landmark_matching import (
    match_by_appearance,
    match_by_projection,
    unexplained,
)
from feature_matching_ros.localization.verification import VERIFYING_RADIUS_PX, Fix, Verifier

AMBIGUOUS_SHARE = 0.5  # of a fix's inliers: another place with more makes it ambiguous
_PHOTOS_TRIED = 4
_VOTERS, _MIN_VOTES = 300, 4
_TRANSLATIONS_TRIED = 3  # one may lead off the edge of the map
_SAME_TRANSLATION = 0.02  # of the distance to the landmarks


def repeats_of(verifier: Verifier, fix: Fix) -> Iterator[Fix]:
    """Fixes at the commonest translations from a feature's landmark to one that looks the same."""
    query, camera_from_map = verifier.query, poses.inverse(fix.map_from_camera)
    photos = verifier.photos_near(fix.map_from_camera, fix.depth_m)[:_PHOTOS_TRIED]
    own = match_by_projection(query, photos, camera_from_map, VERIFYING_RADIUS_PX)
    translations = np.empty((0, 3))
    for photo in photos:
        rest = unexplained(query, photo, camera_from_map, VERIFYING_RADIUS_PX)
        others = match_by_appearance(query, rest, ratio=1.0)
        _, at_own, at_others = np.intersect1d(own.features, others.features, return_indices=True)
        translations = np.vstack([translations, others.points[at_others] - own.points[at_own]])
    voters = translations[:: len(translations) // _VOTERS + 1]
    alike = np.abs(voters[:, None] - voters).max(axis=2) < _SAME_TRANSLATION * fix.depth_m
    votes = alike.sum(axis=1)
    for _ in range(_TRANSLATIONS_TRIED):
        if votes.max(initial=0) < _MIN_VOTES:
            return
        winners = alike[votes.argmax()]
        moved = poses.pose_from(np.eye(3), voters[winners].mean(axis=0)) @ fix.map_from_camera
        if repeat := verifier.near(moved, fix.depth_m):
            yield repeat
        votes[winners] = 0


def competes(other: Fix, fix: Fix) -> bool:
    """Whether `other` is another place that explains the image nearly as well."""
    is_strong = len(other.inliers) > AMBIGUOUS_SHARE * len(fix.inliers)
    return is_strong and not fix.is_at(other.map_from_camera)
