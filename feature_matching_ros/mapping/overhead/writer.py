"""Writes overhead tiles to a map file and indexes them, in memory that does not grow with them."""

import contextlib
import math
import sqlite3
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from feature_matching_ros.localization.describer import Describer
from feature_matching_ros.localization.map_format import PHOTO_TABLES, bounding_box, create
from feature_matching_ros.localization.photos import LANDMARK, MIN_LANDMARKS, Photo
from feature_matching_ros.localization.recognition.inverted_index import (
    POSTING,
    grouped,
    postings_of,
    train_branches,
    train_words,
)
from feature_matching_ros.support.errors import InputError

_TRAINING_PHOTOS = 300
_PHOTOS_PER_BATCH = 500

Progress = Callable[[range], Iterable[int]]


def write_tiles(
    path: Path, tiles: Iterable[Photo], describer: Describer, frame: str, progress: Progress = iter
) -> int:
    """Writes a new file, and returns how many tiles were kept. `frame` names the coordinates."""
    create(path, PHOTO_TABLES, describer, frame)
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode = OFF")
        count, landmark_count = _add_photos(database, tiles)
        facts = {"photo_count": count} | _add_index(database, count, landmark_count, progress)
        database.executemany("INSERT INTO facts VALUES (?, ?)", facts.items())
        database.commit()
    return count


def _add_photos(database: sqlite3.Connection, photos: Iterable[Photo]) -> tuple[int, int]:
    count = landmark_count = 0
    for photo in photos:
        if len(photo.landmarks) >= MIN_LANDMARKS:
            place, area = (
                photo.place.tobytes(),
                bounding_box(photo.place["origin"], float(photo.place["radius"])),
            )
            database.execute(
                "INSERT INTO photos VALUES (?, ?, ?)", (count, place, photo.landmarks.tobytes())
            )
            database.execute(
                "INSERT INTO areas VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (count, *area, place)
            )
            count, landmark_count = count + 1, landmark_count + len(photo.landmarks)
    if not count:
        raise InputError("no landmarks were found: the photos are blank")
    return count, landmark_count


def _add_index(
    database: sqlite3.Connection, count: int, landmark_count: int, progress: Progress
) -> dict[str, Any]:
    """Sorts the landmarks into branches on disk, then each branch into its words."""
    sample = _postings(database, range(0, count, math.ceil(count / _TRAINING_PHOTOS)))
    branches = train_branches(sample, landmark_count)
    database.execute("CREATE TEMP TABLE sorted (branch INTEGER, postings BLOB)")
    database.execute("CREATE INDEX temp.by_branch ON sorted (branch)")
    for first in progress(range(0, count, _PHOTOS_PER_BATCH)):
        postings = _postings(database, range(first, min(first + _PHOTOS_PER_BATCH, count)))
        rows = ((branch, group.tobytes()) for branch, group in grouped(postings, branches))
        database.executemany("INSERT INTO sorted VALUES (?, ?)", rows)
    words: list[bytes] = []
    branch_ends = []
    for branch in progress(range(len(branches))):
        blobs = database.execute("SELECT postings FROM sorted WHERE branch = ?", [branch])
        for word, group in train_words(np.frombuffer(b"".join(blob for (blob,) in blobs), POSTING)):
            database.execute("INSERT INTO words VALUES (?, ?)", (len(words), group.tobytes()))
            words.append(word.tobytes())
        branch_ends.append(len(words))
    ends = np.array(branch_ends, "<i8").tobytes()
    return {"branches": branches.tobytes(), "words": b"".join(words), "branch_ends": ends}


def _postings(database: sqlite3.Connection, photo_ids: range) -> np.ndarray:
    query = "SELECT landmarks FROM photos WHERE id = ?"
    blobs = [database.execute(query, [photo_id]).fetchone()[0] for photo_id in photo_ids]
    landmarks = np.frombuffer(b"".join(blobs), LANDMARK)
    sizes = [len(blob) // LANDMARK.itemsize for blob in blobs]
    return postings_of(landmarks, np.repeat(photo_ids, sizes))
