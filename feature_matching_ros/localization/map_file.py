"""The map file: an SQLite database, read tile by tile, so that its size costs no memory."""

import contextlib
import functools
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feature_matching_ros.localization.describer import BITS, HISTOGRAM_SIZE, Describer
from feature_matching_ros.localization.photos import LANDMARK, PLACE, Photo
from feature_matching_ros.localization.vocabulary import Vocabulary, packed
from feature_matching_ros.support.errors import InputError

APPLICATION_ID = int.from_bytes(b"FMRm", "big")
VERSION = 1
SCHEMA = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value);
CREATE TABLE photos (id INTEGER PRIMARY KEY, place BLOB, landmarks BLOB);
CREATE VIRTUAL TABLE areas USING rtree (id, x_min, x_max, y_min, y_max, z_min, z_max, +place);
CREATE TABLE words (id INTEGER PRIMARY KEY, postings BLOB);
"""
POSTING = np.dtype([("descriptor", "<u8", BITS // 64), ("photo", "<u4"), ("angle", "<f4")])
_PHOTOS_CACHED = 256
_SQLITE_MAGIC = b"SQLite format 3\0"


class PhotoMap:
    """An open map. Replacing its file, as `write_map` does, leaves it as it was."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        _check_header(self.path)
        address = f"{self.path.resolve().as_uri()}?mode=ro&immutable=1"
        self._database = sqlite3.connect(address, uri=True, check_same_thread=False)
        self.photo = functools.lru_cache(_PHOTOS_CACHED)(self._read_photo)
        with self._reading():
            facts = dict(self._rows("SELECT name, value FROM facts"))
            method, self.frame = facts["features"], str(facts["frame"])
            self.photo_count = int(facts["photo_count"])
            self.is_overhead = bool(self.photo(0).place["ground_pixel"])
            planes = np.frombuffer(facts["planes"], "<f4").reshape(HISTOGRAM_SIZE + 1, BITS)
            self.describer = Describer(planes)
            self.vocabulary = _vocabulary(facts)
        if method != Describer.METHOD:
            raise InputError(f"{self.path} holds {method} features, which need a newer release")

    def places_near(self, point: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
        """The ids and places of the photos whose reach comes within `margin` of the point."""
        tests = " AND ".join(f"{axis}_max >= ? AND {axis}_min <= ?" for axis in "xyz")
        with self._reading():
            rows = self._rows(f"SELECT id, place FROM areas WHERE {tests}", box(point, margin))
            places = np.frombuffer(b"".join(row[1] for row in rows), PLACE)
            return np.array([row[0] for row in rows], int), places.reshape(len(rows))

    def postings(self, words: Sequence[int]) -> dict[int, bytes]:
        """For each word that any landmark has, the POSTING rows of those landmarks."""
        listed = ",".join(map(str, words))
        with self._reading():
            return dict(self._rows(f"SELECT id, postings FROM words WHERE id IN ({listed})"))

    def _read_photo(self, photo_id: int) -> Photo:
        with self._reading():
            [(place, landmarks)] = self._rows(
                "SELECT place, landmarks FROM photos WHERE id = ?", [int(photo_id)]
            )
            return Photo(
                np.frombuffer(place, PLACE)[0], np.frombuffer(bytearray(landmarks), LANDMARK)
            )

    def _rows(self, query: str, values: Sequence[Any] = ()) -> list[Any]:
        return self._database.execute(query, values).fetchall()

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"{self.path} is damaged ({error}): copy or build it again") from error


def box(centre: np.ndarray, reach: float) -> list[float]:
    """The least and the greatest x, then y, then z."""
    return [value + side * float(reach) for value in centre.tolist() for side in (-1, 1)]


def _check_header(path: Path) -> None:
    """SQLite calls any fault "malformed", and notices a lost end only when it reads there."""
    if not path.is_file():
        raise InputError(f"the map {path} {'is a folder' if path.is_dir() else 'does not exist'}")
    try:
        with path.open("rb") as file:
            header = file.read(100)
    except OSError as error:
        raise InputError(f"the map {path} cannot be read: {error.strerror}") from error

    def number(offset: int, size: int = 4) -> int:  # the offsets are in sqlite.org/fileformat.html
        return int.from_bytes(header[offset : offset + size], "big")

    is_sqlite = _SQLITE_MAGIC.startswith(header[: len(_SQLITE_MAGIC)])
    if not is_sqlite or (len(header) == 100 and number(68) != APPLICATION_ID):
        raise InputError(f"{path} is not a photo map: `feature-matching map` makes one")
    if number(60) > VERSION:
        raise InputError(
            f"{path} is a map of version {number(60)}, from a newer release: "
            f"this one reads up to version {VERSION}"
        )
    if (size := path.stat().st_size) < max(100, number(16, 2) * number(28)):
        raise InputError(f"{path} is cut off after {size:,} bytes: copy or build it again")


def _vocabulary(facts: dict[str, Any]) -> Vocabulary:
    branches, words = packed(facts["branches"]), packed(facts["words"])
    ends = np.frombuffer(facts["branch_ends"], "<i8").copy()
    if len(ends) != len(branches) or ends[-1] != len(words) or np.diff(ends, prepend=0).min() < 0:
        raise ValueError("its words do not fit their branches")
    return Vocabulary(branches, words, ends)
