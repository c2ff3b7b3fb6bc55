"""Writes photos to a map file, and indexes them, in memory that does not grow with the map."""

import contextlib
import math
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from feature_matching_ros.localization.describer import Describer
from feature_matching_ros.localization.map_file import APPLICATION_ID, POSTING, SCHEMA, VERSION, box
from feature_matching_ros.localization.photos import LANDMARK, MIN_LANDMARKS, Photo
from feature_matching_ros.localization.vocabulary import cluster, nearest_centres, packed
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.files import written_whole

_WORD_SIZE = 64  # landmarks, on average
_MAX_WORD_SIZE = 1024
_MAX_BRANCHES = 1024
_MAX_COPIES = 4  # of one descriptor: enough to show that a place has twins
_TRAINING_PHOTOS = 300
_PHOTOS_PER_BATCH = 500

_PRAGMAS = f"""
PRAGMA page_size = 16384;
PRAGMA journal_mode = OFF;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
"""

Progress = Callable[[range], Iterable[int]]


def write_map(
    path: str | Path,
    photos: Iterable[Photo],
    describer: Describer,
    frame: str = "",
    progress: Progress = iter,
) -> int:
    """Returns how many photos were kept. `frame` tells people what the coordinates are."""
    try:
        with (
            written_whole(path) as partial,
            contextlib.closing(sqlite3.connect(partial)) as database,
        ):
            database.executescript(_PRAGMAS + SCHEMA)
            count, landmark_count = _add_photos(database, photos)
            facts: dict[str, Any] = {
                "features": describer.METHOD,
                "planes": describer.planes.tobytes(),
            }
            facts |= {"frame": frame, "photo_count": count}
            facts |= _add_index(database, count, landmark_count, progress)
            database.executemany("INSERT INTO facts VALUES (?, ?)", facts.items())
            database.commit()
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be written: {error}") from error
    return count


def _add_photos(database: sqlite3.Connection, photos: Iterable[Photo]) -> tuple[int, int]:
    count = landmark_count = 0
    for photo in photos:
        if len(photo.landmarks) >= MIN_LANDMARKS:
            place, area = (
                photo.place.tobytes(),
                box(photo.place["origin"], float(photo.place["radius"])),
            )
            database.execute(
                "INSERT INTO photos VALUES (?, ?, ?)", (count, place, photo.landmarks.tobytes())
            )
            database.execute(
                "INSERT INTO areas VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (count, *area, place)
            )
            count, landmark_count = count + 1, landmark_count + len(photo.landmarks)
    if not count:
        raise InputError("no landmarks were found: the images are blank, or have no depth")
    return count, landmark_count


def _add_index(
    database: sqlite3.Connection, count: int, landmark_count: int, progress: Progress
) -> dict[str, Any]:
    """Sorts the landmarks into branches on disk, then each branch into its words."""
    sample = _postings(database, range(0, count, math.ceil(count / _TRAINING_PHOTOS)))
    branch_count = min(math.ceil(math.sqrt(landmark_count / _WORD_SIZE)), _MAX_BRANCHES)
    branches = cluster(packed(sample["descriptor"]), branch_count)
    database.execute("CREATE TEMP TABLE sorted (branch INTEGER, postings BLOB)")
    database.execute("CREATE INDEX temp.by_branch ON sorted (branch)")
    for first in progress(range(0, count, _PHOTOS_PER_BATCH)):
        postings = _postings(database, range(first, min(first + _PHOTOS_PER_BATCH, count)))
        rows = ((branch, group.tobytes()) for branch, group in _grouped(postings, branches))
        database.executemany("INSERT INTO sorted VALUES (?, ?)", rows)
    words: list[bytes] = []
    branch_ends = []
    for branch in progress(range(len(branches))):
        tiles = database.execute("SELECT postings FROM sorted WHERE branch = ?", [branch])
        for word, group in _words(np.frombuffer(b"".join(tile for (tile,) in tiles), POSTING)):
            database.execute("INSERT INTO words VALUES (?, ?)", (len(words), group.tobytes()))
            words.append(word.tobytes())
        branch_ends.append(len(words))
    ends = np.array(branch_ends, "<i8").tobytes()
    return {"branches": branches.tobytes(), "words": b"".join(words), "branch_ends": ends}


def _postings(database: sqlite3.Connection, photo_ids: range) -> np.ndarray:
    query = "SELECT landmarks FROM photos WHERE id = ?"
    blobs = [database.execute(query, [photo_id]).fetchone()[0] for photo_id in photo_ids]
    landmarks = np.frombuffer(b"".join(blobs), LANDMARK)
    postings = np.empty(len(landmarks), POSTING)
    postings["descriptor"], postings["angle"] = packed(landmarks["descriptor"]), landmarks["angle"]
    postings["photo"] = np.repeat(photo_ids, [len(blob) // LANDMARK.itemsize for blob in blobs])
    return postings


def _words(postings: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """One branch's words, each with its postings."""
    if len(postings):
        postings = postings[np.argsort(postings["descriptor"][:, 0], kind="stable")]
        descriptors = postings["descriptor"]
        is_copy = (descriptors[_MAX_COPIES:] == descriptors[:-_MAX_COPIES]).all(axis=1)
        postings = np.delete(postings, np.flatnonzero(is_copy) + _MAX_COPIES)
        centres = cluster(packed(postings["descriptor"]), math.ceil(len(postings) / _WORD_SIZE))
        for word, group in _grouped(postings, centres):
            yield centres[word], group[:: math.ceil(len(group) / _MAX_WORD_SIZE)]


def _grouped(postings: np.ndarray, centres: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    labels = nearest_centres(packed(postings["descriptor"]), centres)
    order = np.argsort(labels, kind="stable")
    used, starts = np.unique(labels[order], return_index=True)
    return zip(used.tolist(), np.split(postings[order], starts[1:]), strict=True)
