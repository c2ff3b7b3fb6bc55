"""What a map holds: photos, each a set of landmarks. A photo is a keyframe or an overhead tile."""

import dataclasses

import numpy as np

from feature_matching_ros.localization.describer import BITS

MIN_LANDMARKS = 10  # a photo with fewer could verify nothing
# These three are stored as they are, so a change to one is a new version of the map format.
LANDMARK = np.dtype(
    [
        ("descriptor", "u1", BITS // 8),
        ("position", "<f4", 3),  # from the photo's origin, in metres
        ("error", "<f4", 3),  # one sigma of the position, along its least certain direction
        ("size", "<f4"),  # the blob's sigma, in metres
        ("angle", "<f4"),  # the blob's orientation in the photo, in radians
    ]
)
PLACE = np.dtype(
    [
        ("origin", "<f8", 3),  # a keyframe's camera, or the middle of a tile
        ("axis", "<f4", 3),  # the viewing direction
        ("radius", "<f4"),  # metres from the origin within which the photo is of use
        ("ground_pixel", "<f4"),  # metres per pixel in a tile; 0 for a keyframe
        ("variances", "<f4", 2),  # of its pose against its neighbours', on each axis: m², rad²
    ]
)
KEYFRAME = np.dtype(
    [
        ("pose", "<f8", (4, 4)),  # map_from_camera. Its landmarks are in this optical frame
        ("stamp", "<f8"),
        ("up", "<f4", 3),  # against gravity, in the optical frame; zero if unknown
        ("depth", "<f4"),  # the median of its landmarks, in metres
        ("variances", "<f4", 2),  # as in PLACE
        ("part", "<u4"),  # 0 is the map. Each other part has a frame of its own, until it is joined
        ("is_fixed", "<u4"),  # its pose was given, and no optimisation moves it
    ]
)


@dataclasses.dataclass(frozen=True)
class Photo:
    """Landmarks along the axes of the frame that `place` is in."""

    place: np.ndarray  # one PLACE
    landmarks: np.ndarray  # LANDMARK rows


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


def rotated_landmarks(landmarks: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    rotated = landmarks.copy()
    for name in ("position", "error"):
        rotated[name] = landmarks[name] @ rotation.T
    return rotated


def keyframe_places(keyframes: np.ndarray) -> np.ndarray:
    """The PLACE of each KEYFRAME."""
    places = np.zeros(len(keyframes), PLACE)
    places["origin"], places["axis"] = keyframes["pose"][:, :3, 3], keyframes["pose"][:, :3, 2]
    places["radius"], places["variances"] = keyframes["depth"], keyframes["variances"]
    return places


def local_photo(landmarks: np.ndarray) -> Photo:
    """A keyframe in its own optical frame, so that a fix in it is a relative pose."""
    return Photo(np.zeros((), PLACE), landmarks)
