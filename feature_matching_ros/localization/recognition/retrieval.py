"""Place recognition: the photos that look like an image, and those near a known pose."""

import functools
import math

import numpy as np

from feature_matching_ros.localization.map_file import PhotoMap
from feature_matching_ros.localization.recognition.inverted_index import POSTING, Index
from feature_matching_ros.localization.recognition.vocabulary import packed
from feature_matching_ros.matching.bits import hamming_256
from feature_matching_ros.support.kernels import kernel

_VOTE_SIGMA_BITS = 45.0
_MAX_DISTANCE_BITS = 76
_NEARLY_BEST_BITS = 10
_ROTATION_BINS = 12  # a photo's votes count only as far as they agree on the image's rotation
_KEYFRAMES_NEARBY = 2
_TILES_NEARBY = 16
_FINEST_USE = 3.5  # ground pixels to one of the camera's, beyond which no blob is shared


def photo_votes(index: Index, features: np.ndarray) -> np.ndarray:
    """(photos, bins of the image's rotation). Each feature votes for its nearest landmarks."""
    votes = np.zeros((index.photo_count, _ROTATION_BINS), np.float32)
    if index.photo_count:
        descriptors = packed(features["descriptor"])
        words = index.vocabulary.words_near(descriptors)
        wanted, lists = np.unique(words, return_inverse=True)
        blobs = index.postings(wanted.tolist())
        bounds = np.cumsum([0, *map(len, blobs)]) // POSTING.itemsize
        postings = np.frombuffer(b"".join(blobs), POSTING, bounds[-1])
        angles = features["angle"].copy()
        _vote(descriptors, angles, lists.reshape(words.shape), bounds, postings, votes)
    return votes


def best_photos(votes: np.ndarray, count: int) -> list[tuple[int, float]]:
    """The ids and scores of the photos with the most `photo_votes`, best first."""
    scores = functools.reduce(np.maximum, votes.T)  # `max` is slow along a short axis
    best = np.argsort(-scores)[:count]
    return [(int(photo), float(scores[photo])) for photo in best if scores[photo]]


@kernel
def _vote(
    descriptors: np.ndarray,
    angles: np.ndarray,
    lists: np.ndarray,
    bounds: np.ndarray,
    postings: np.ndarray,
    votes: np.ndarray,
) -> None:
    """A feature that is near many landmarks tells little, so its vote is shared among them."""
    near, distances = np.empty(len(postings), np.int64), np.empty(len(postings), np.int64)
    for row in range(len(descriptors)):
        count, limit, ties = 0, _MAX_DISTANCE_BITS, 0
        for chosen in lists[row]:
            for at in range(bounds[chosen], bounds[chosen + 1]):
                distance = hamming_256(descriptors[row], postings[at]["descriptor"])
                if distance <= limit:
                    near[count], distances[count] = at, distance
                    count, limit = count + 1, min(limit, distance + _NEARLY_BEST_BITS)
        for index in range(count):
            ties += distances[index] <= limit
        for index in range(count):
            posting = postings[near[index]]
            photo, rotation = posting["photo"], (angles[row] - posting["angle"]) / (2 * math.pi)
            if distances[index] <= limit and photo < len(votes):
                weight = math.exp(-((distances[index] / _VOTE_SIGMA_BITS) ** 2)) / math.sqrt(ties)
                for overlap in range(2):
                    sector = (math.floor(rotation * _ROTATION_BINS) + overlap) % _ROTATION_BINS
                    votes[photo, sector] += weight


def nearby_photos(
    photo_map: PhotoMap, map_from_camera: np.ndarray, depth_m: float, spread: float, pixel: float
) -> list[int]:
    """The photos that show what a camera would see from there, best first.

    It sees things `depth_m` away. `spread` is the tangent of half its diagonal field of view, and
    `pixel` the angle of one pixel as it is described.
    """
    position, axis = map_from_camera[:3, 3], map_from_camera[:3, 2]
    seen, radius = position + depth_m * axis, depth_m * spread
    if photo_map.is_overhead:
        ids, places = photo_map.places_near(seen, radius)
        gaps = np.linalg.norm(places["origin"] - seen, axis=1) - places["radius"]
        useful = (gaps < radius) & (places["ground_pixel"] * _FINEST_USE > depth_m * pixel)
        return ids[useful][np.argsort(gaps[useful])[:_TILES_NEARBY]].tolist()
    ids, places = photo_map.places_near(position, 0)
    costs = np.linalg.norm(places["origin"] - position, axis=1) / depth_m
    costs += np.linalg.norm(places["axis"] - axis, axis=1)
    return ids[np.argsort(costs)[:_KEYFRAMES_NEARBY]].tolist()
