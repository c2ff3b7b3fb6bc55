"""Reads a map photo by photo, so that its size costs little memory."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from feature_matching_ros.localization.map_format import MapDatabase, bounding_box
from feature_matching_ros.localization.photos import (
    LANDMARK,
    PLACE,
    Photo,
    keyframe_places,
    rotated_landmarks,
)
from feature_matching_ros.localization.recognition.inverted_index import GrowingIndex, Index
from feature_matching_ros.localization.recognition.vocabulary import Vocabulary, packed

_PHOTOS_CACHED = 256


class PhotoMap:
    """A map as it was when it was opened. Parts that are not joined to it are left out."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        database = MapDatabase(self.path)
        self.describer, self.frame = database.describer, database.frame
        self._photos = _Keyframes(database) if database.has_keyframes else _StoredPhotos(database)
        self.photo_count = self._photos.photo_count
        # The `Photo` with an id from 0 to `photo_count`, in the map's frame.
        self.photo = functools.lru_cache(_PHOTOS_CACHED)(self._photos.read)
        self.is_overhead = not database.has_keyframes and bool(self.photo(0).place["ground_pixel"])

    @functools.cached_property
    def index(self) -> Index:
        return self._photos.index()

    def places_near(self, point: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
        """The ids and PLACE rows of the photos whose radius comes within `margin` of the point."""
        return self._photos.near(point, margin)

    def landmark_positions(self, limit: int | None = None) -> np.ndarray:
        """(n, 3) in the map, in metres. With a limit, an even sample of at most that many."""
        points = [np.empty((0, 3))]
        for photo_id, count in sample_sizes(self.photo_count, limit):
            photo = self._photos.read(photo_id)
            points.append(evenly(photo.landmarks["position"], count) + photo.place["origin"])
        return np.vstack(points)


def sample_sizes(photo_count: int, limit: int | None) -> list[tuple[int, int | None]]:
    """Which photos to read for a sample of `limit` landmarks, and how many to take of each."""
    if limit is None or not photo_count:
        return [(photo, None) for photo in range(photo_count)]
    photos = range(0, photo_count, math.ceil(photo_count / math.isqrt(10 * limit)))
    return [(photo, limit // len(photos)) for photo in photos]


def evenly(rows: np.ndarray, limit: int | None) -> np.ndarray:
    return rows[:: math.ceil(len(rows) / limit) or 1] if limit else rows[:limit]


class _Keyframes:
    """A map that can grow. It is indexed in memory."""

    def __init__(self, database: MapDatabase) -> None:
        self._database, keyframes = database, database.keyframes()
        self._ids = np.flatnonzero(keyframes["part"] == 0)
        self._rotations = keyframes["pose"][self._ids, :3, :3]
        self._places = keyframe_places(keyframes[self._ids])
        self._origins = self._places["origin"].T.copy()
        self.photo_count = len(self._ids)

    def read(self, photo_id: int) -> Photo:
        landmarks = self._database.landmarks(self._ids[photo_id])
        return Photo(
            self._places[photo_id], rotated_landmarks(landmarks, self._rotations[photo_id])
        )

    def near(self, point: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
        distances = abs(self._origins - point[:, None]).max(axis=0)
        ids = np.flatnonzero(distances <= self._places["radius"] + margin)
        return ids, self._places[ids]

    def index(self) -> Index:
        return GrowingIndex(lambda at: self._database.landmarks(self._ids[at]), self.photo_count)


class _StoredPhotos:
    """An overhead map, or any of version 1. Its index is in the file."""

    def __init__(self, database: MapDatabase) -> None:
        self._database, facts = database, database.facts
        with database.reading():
            self.photo_count = int(facts["photo_count"])
            branches, words = packed(facts["branches"]), packed(facts["words"])
            ends = np.frombuffer(facts["branch_ends"], "<i8").copy()
            is_ordered = np.diff(ends, prepend=0).min() >= 0
            if len(ends) != len(branches) or ends[-1] != len(words) or not is_ordered:
                raise ValueError("its words do not fit their branches")
        self.vocabulary = Vocabulary(branches, words, ends)

    def read(self, photo_id: int) -> Photo:
        with self._database.reading():
            query = "SELECT place, landmarks FROM photos WHERE id = ?"
            [(place, rows)] = self._database.rows(query, int(photo_id))
            return Photo(np.frombuffer(place, PLACE)[0], np.frombuffer(bytearray(rows), LANDMARK))

    def near(self, point: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
        tests = " AND ".join(f"{axis}_max >= ? AND {axis}_min <= ?" for axis in "xyz")
        with self._database.reading():
            query = f"SELECT id, place FROM areas WHERE {tests}"
            rows = self._database.rows(query, *bounding_box(point, margin))
            places = np.frombuffer(b"".join(row[1] for row in rows), PLACE)
            return np.array([row[0] for row in rows], int), places.reshape(len(rows))

    def index(self) -> Index:
        return self

    def postings(self, words: Sequence[int]) -> list[bytes]:
        query = f"SELECT id, postings FROM words WHERE id IN ({','.join(map(str, words))})"
        with self._database.reading():
            found = dict(self._database.rows(query))
        return [found.get(word, b"") for word in words]
