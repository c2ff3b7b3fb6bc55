"""Matches image features to map landmarks: by descriptor alone, or by projection from a pose."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from feature_matching_ros.geometry import Camera, poses
from feature_matching_ros.localization.describer import BITS, shrinking
from feature_matching_ros.localization.photos import Photo
from feature_matching_ros.localization.recognition.vocabulary import packed
from feature_matching_ros.matching import match
from feature_matching_ros.matching.bits import hamming_256
from feature_matching_ros.support.formulas import dot
from feature_matching_ros.support.kernels import inlined, kernel

MAX_DISTANCE_BITS = 80  # unrelated descriptors differ in 128, give or take 13
_NO_LANDMARK = BITS + 1
_RATIO = 0.88
_SIZE_RATIO = 1.5
_CELL_PX = 16
_GROUP_SEEDS = 64  # the best matches, each of which proposes a rotation and a scale
_GROUP_FACTOR_ERROR = 0.45
_GROUP_COSINE = 0.6
_GROUP_STRETCH = 0.25  # of a distance in the image: a tilted camera's scale varies


@dataclasses.dataclass(frozen=True)
class Query:
    """An image's features."""

    features: np.ndarray
    camera: Camera
    shape: tuple[int, ...]

    @functools.cached_property
    def pixels(self) -> np.ndarray:
        return np.column_stack([self.features["u"], self.features["v"]]).astype(float)

    @functools.cached_property
    def descriptors(self) -> np.ndarray:
        return packed(self.features["descriptor"])

    @property
    def pixel(self) -> float:
        """The side of a pixel of the image that was described, in the camera's own."""
        return shrinking(self.shape)

    @functools.cached_property
    def grid(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The features sorted by cell, where each cell's begin and end, and a cell's side."""
        side = _CELL_PX * self.pixel
        rows, columns = (int(length / side) + 1 for length in self.shape)
        cells = (self.pixels / side).astype(int) @ (1, columns)
        order = np.argsort(cells)
        firsts = np.arange(rows)[:, None] * columns + np.arange(columns + 1)
        return order, np.searchsorted(cells[order], firsts), side


@dataclasses.dataclass(frozen=True)
class Correspondences:
    """2-D to 3-D matches."""

    features: np.ndarray  # indices, none twice
    points: np.ndarray  # (n, 3) in the map
    point_errors: np.ndarray  # (n, 3) as LANDMARK's `error`
    compared: np.ndarray  # the features that were compared with a landmark, matched or not
    compared_points: np.ndarray  # and the most similar landmark of each

    def only(self, chosen: np.ndarray) -> "Correspondences":
        matched = self.features[chosen], self.points[chosen], self.point_errors[chosen]
        return Correspondences(*matched, self.compared, self.compared_points)


def match_by_appearance(query: Query, photo: Photo, ratio: float = _RATIO) -> Correspondences:
    found = match(
        query.descriptors.view(np.uint8),
        photo.landmarks["descriptor"],
        distance="hamming",
        ratio=ratio,
        max_distance=MAX_DISTANCE_BITS,
    )
    landmarks = photo.landmarks[found.train]
    points = landmarks["position"] + photo.place["origin"]
    return Correspondences(
        found.query, points, landmarks["error"].astype(float), found.query, points
    )


def match_on_ground(query: Query, tile: Photo) -> Correspondences:
    """With an overhead tile. In crops and furrows few matches pass the ratio test, so this keeps
    the largest group that agrees on a rotation and a scale instead, as Lowe (2004) does."""
    descriptors = query.descriptors.view(np.uint8), tile.landmarks["descriptor"]
    found = match(*descriptors, distance="hamming", ratio=1.0, max_distance=MAX_DISTANCE_BITS)
    features, landmarks = query.features[found.query], tile.landmarks[found.train]
    points, errors = landmarks["position"] + tile.place["origin"], landmarks["error"].astype(float)
    matches = Correspondences(found.query, points, errors, found.query, points)
    if not len(found):
        return matches
    seeds = np.argsort(found.distance, kind="stable")[:_GROUP_SEEDS, None]
    # As complex numbers, a rotation with a scale is one factor. Image rows run south.
    factors = (
        landmarks["size"] / features["size"] * np.exp(1j * (landmarks["angle"] - features["angle"]))
    )
    pixels = features["u"] + 1j * features["v"]
    ground = landmarks["position"][:, 0] - 1j * landmarks["position"][:, 1]
    expected = factors[seeds] * (pixels - pixels[seeds])
    ratios = (ground - ground[seeds]) / np.where(expected == 0, 1, expected)
    agree = abs(factors / factors[seeds] - 1) < _GROUP_FACTOR_ERROR
    agree &= abs(abs(ratios) - 1) < _GROUP_STRETCH
    # A true group's ratios all have one angle: that between the tile's rows and the map's x axis.
    sums = (ratios * agree).sum(axis=1)
    best = abs(sums).argmax()
    return matches.only(
        agree[best] & ((ratios[best] * sums[best].conj()).real > _GROUP_COSINE * abs(sums[best]))
    )


def match_by_projection(
    query: Query, photos: Sequence[Photo], camera_from_map: np.ndarray, radius_px: float
) -> Correspondences:
    """Each feature with the most similar landmark of its size that projects within the radius."""
    count = len(query.features)
    distances, chosen = np.full(count, _NO_LANDMARK), np.empty((count, 6))
    for photo in photos:
        _claim(query, photo, camera_from_map, radius_px, distances, chosen)
    matched = np.flatnonzero(distances <= MAX_DISTANCE_BITS)
    compared = np.flatnonzero(distances < _NO_LANDMARK)
    return Correspondences(
        matched, chosen[matched, :3], chosen[matched, 3:], compared, chosen[compared, :3]
    )


def unexplained(query: Query, photo: Photo, camera_from_map: np.ndarray, radius_px: float) -> Photo:
    """The photo without the landmarks that are seen where this pose puts them."""
    count = len(query.features)
    distances = np.full(count, _NO_LANDMARK)
    seen = _claim(query, photo, camera_from_map, radius_px, distances, np.empty((count, 6)))
    return Photo(photo.place, photo.landmarks[~seen])


def _claim(
    query: Query,
    photo: Photo,
    camera_from_map: np.ndarray,
    radius_px: float,
    distances: np.ndarray,
    chosen: np.ndarray,
) -> np.ndarray:
    origin = np.array(photo.place["origin"])
    camera_from_photo = camera_from_map[:3] @ poses.pose_from(np.eye(3), origin)
    projection = query.camera.matrix @ camera_from_photo
    seen = query.features, query.descriptors, *query.grid
    focal_px = math.sqrt(query.camera.fx * query.camera.fy)
    # The descriptor is the first four words of a landmark.
    words = photo.landmarks.view(np.uint64).reshape(-1, photo.landmarks.itemsize // 8)
    known, radius_px = (photo.landmarks, words, origin), radius_px * query.pixel
    return _claim_features(*seen, *known, projection, focal_px, radius_px, distances, chosen)


@kernel
def _claim_features(
    features: np.ndarray,
    descriptors: np.ndarray,
    order: np.ndarray,
    firsts: np.ndarray,
    cell_px: float,
    landmarks: np.ndarray,
    landmark_words: np.ndarray,
    origin: np.ndarray,
    projection: np.ndarray,
    focal_px: float,
    radius_px: float,
    distances: np.ndarray,
    chosen: np.ndarray,
) -> np.ndarray:
    """Each landmark claims its best feature, unless a better match has. Marks those that match."""
    rows, columns = firsts.shape[0], firsts.shape[1] - 1
    seen = np.zeros(len(landmarks), np.bool_)
    for index in range(len(landmarks)):
        landmark = landmarks[index]
        depth = dot(projection[2], landmark["position"]) + projection[2, 3]
        u = (dot(projection[0], landmark["position"]) + projection[0, 3]) / depth
        v = (dot(projection[1], landmark["position"]) + projection[1, 3]) / depth
        in_columns = -radius_px < u < columns * cell_px + radius_px
        if not (depth > 0 and in_columns and -radius_px < v < rows * cell_px + radius_px):
            continue
        size = landmark["size"] * focal_px / depth
        left, right = _cells(u, radius_px, cell_px, columns)
        top, bottom = _cells(v, radius_px, cell_px, rows)
        best, least = -1, _NO_LANDMARK
        for row in range(top, bottom):
            for at in range(firsts[row, left], firsts[row, right]):
                distance = hamming_256(descriptors[order[at]], landmark_words[index])
                if distance < least:
                    feature = features[order[at]]
                    is_near = (feature["u"] - u) ** 2 + (feature["v"] - v) ** 2 < radius_px**2
                    if is_near and size / _SIZE_RATIO < feature["size"] < size * _SIZE_RATIO:
                        best, least = order[at], distance
        seen[index] = least <= MAX_DISTANCE_BITS
        if best >= 0 and least < distances[best]:
            distances[best] = least
            for axis in range(3):
                chosen[best, axis] = origin[axis] + landmark["position"][axis]
                chosen[best, 3 + axis] = landmark["error"][axis]
    return seen


@inlined
def _cells(middle: float, radius: float, cell: float, count: int) -> tuple[int, int]:
    first, last = int((middle - radius) / cell), int((middle + radius) / cell)
    return min(max(first, 0), count), min(last + 1, count)
