"""Where else a place may be, if the map repeats it: in an orchard, a car park, a row of windows.

Among many copies no feature passes a ratio test, so a search by looks finds one of them at most.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.localization.landmark_matching import (
    Query,
    match_by_appearance,
    match_by_projection,
    unexplained,
)
from feature_matching_ros.localization.photos import Photo
from feature_matching_ros.localization.verification import Fix

_VOTERS, _LEAST_VOTES = 300, 4
_SHIFTS = 3  # one may lead off the edge of the map
_SAME_SHIFT = 0.02  # of the distance to the landmarks


def likely_repeats(
    query: Query, photos: Sequence[Photo], fix: Fix, radius_px: float
) -> Iterator[np.ndarray]:
    """The fix's pose, moved by the commonest shifts from a feature's landmark to a look-alike."""
    camera_from_map = poses.inverse(fix.map_from_camera)
    own = match_by_projection(query, photos, camera_from_map, radius_px)
    shifts = np.empty((0, 3))
    for photo in photos:
        others = match_by_appearance(
            query, unexplained(query, photo, camera_from_map, radius_px), 1.0
        )
        _, at_own, at_others = np.intersect1d(own.features, others.features, return_indices=True)
        shifts = np.vstack([shifts, others.points[at_others] - own.points[at_own]])
    voters = shifts[:: len(shifts) // _VOTERS + 1]
    alike = np.abs(voters[:, None] - voters).max(axis=2) < _SAME_SHIFT * fix.depth_m
    votes = alike.sum(axis=1)
    for _ in range(_SHIFTS):
        if votes.max(initial=0) < _LEAST_VOTES:
            return
        winners = alike[votes.argmax()]
        yield poses.pose_from(np.eye(3), voters[winners].mean(axis=0)) @ fix.map_from_camera
        votes[winners] = 0
