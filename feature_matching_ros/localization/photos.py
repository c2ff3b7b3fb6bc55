"""What a map holds: photos, each a set of landmarks."""

import dataclasses

import numpy as np

from feature_matching_ros.localization.describer import BITS

MIN_LANDMARKS = 10  # a photo with fewer could verify nothing
# Both are stored as they are, so a change to either is a new version of the map format.
LANDMARK = np.dtype(
    [
        ("descriptor", "u1", BITS // 8),
        ("position", "<f4", 3),  # from the photo's origin, along the map's axes
        ("error", "<f4", 3),  # one sigma of the position, along the line where it is least sure
        ("size", "<f4"),  # the blob's sigma, in metres
        ("angle", "<f4"),  # in the photo
    ]
)
PLACE = np.dtype(
    [
        ("origin", "<f8", 3),  # a keyframe's camera, or the middle of a tile of ground
        ("axis", "<f4", 3),  # the way that the photo looks
        ("radius", "<f4"),  # metres from the origin within which the photo is of use
        ("ground_pixel", "<f4"),  # metres a pixel in an overhead photo; 0 for a keyframe
        ("variances", "<f4", 2),  # of its pose against its neighbours', on each axis: m², rad²
    ]
)


@dataclasses.dataclass(frozen=True)
class Photo:
    place: np.ndarray  # one PLACE
    landmarks: np.ndarray


def new_landmarks(
    features: np.ndarray,
    positions: np.ndarray,
    point_errors: np.ndarray,
    metres_per_pixel: np.ndarray | float,
) -> np.ndarray:
    landmarks = np.empty(len(features), LANDMARK)
    landmarks["descriptor"], landmarks["angle"] = features["descriptor"], features["angle"]
    landmarks["position"], landmarks["error"] = positions, point_errors
    landmarks["size"] = features["size"] * metres_per_pixel
    return landmarks
