"""The map file's format: an SQLite database. `docs/maps.md` describes its tables."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from feature_matching_ros.localization.describer import BITS, HISTOGRAM_SIZE, Describer
from feature_matching_ros.localization.photos import KEYFRAME, LANDMARK
from feature_matching_ros.support.errors import InputError

APPLICATION_ID = int.from_bytes(b"FMRm", "big")
VERSION = 2
# Overhead maps, and all maps of version 1, have these tables and never change.
PHOTO_TABLES = (
    "CREATE TABLE photos (id INTEGER PRIMARY KEY, place BLOB, landmarks BLOB)",
    "CREATE VIRTUAL TABLE areas USING rtree (id, x_min, x_max, y_min, y_max, z_min, z_max, +place)",
    "CREATE TABLE words (id INTEGER PRIMARY KEY, postings BLOB)",
)
# Landmarks have a table of their own, so that an optimisation rewrites only the poses.
KEYFRAME_TABLES = (
    "CREATE TABLE keyframes (id INTEGER PRIMARY KEY, state BLOB)",
    "CREATE TABLE landmarks (keyframe INTEGER PRIMARY KEY, rows BLOB)",
    "CREATE TABLE edges (first INTEGER, second INTEGER, kind INTEGER, measurement BLOB, "
    "PRIMARY KEY (first, second)) WITHOUT ROWID",
)
_SQLITE_MAGIC = b"SQLite format 3\0"


def create(path: Path, tables: tuple[str, ...], describer: Describer, frame: str) -> None:
    """Writes an empty map. `frame` tells people what the coordinates are."""
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(
            f"PRAGMA page_size = {16384 if tables is PHOTO_TABLES else 4096};"
            f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};"
            f"BEGIN; CREATE TABLE facts (name TEXT PRIMARY KEY, value); {';'.join(tables)};"
        )
        facts = {"features": describer.METHOD, "planes": describer.planes.tobytes(), "frame": frame}
        database.executemany("INSERT INTO facts VALUES (?, ?)", facts.items())
        database.commit()


def journal_of(path: Path) -> Path:
    """SQLite's rollback journal, which exists while a commit runs and after one was cut off."""
    return Path(f"{path.resolve()}-journal")


class MapDatabase:
    """An open map file. Any fault of it raises an InputError that names the file."""

    def __init__(self, path: Path, writable: bool = False) -> None:
        self.path = path
        # Only a connection that may write can roll back a commit that a power failure cut off.
        has_journal = journal_of(path).exists()
        _check_header(path, check_size=not has_journal)
        address = f"{path.resolve().as_uri()}?mode={'rw' if writable or has_journal else 'ro'}"
        with self.reading():
            self.connection = sqlite3.connect(
                address, uri=True, check_same_thread=False, isolation_level=None
            )
            self.facts = dict(self.rows("SELECT name, value FROM facts"))
            method, self.frame = self.facts["features"], str(self.facts["frame"])
            if method != Describer.METHOD:
                raise InputError(f"{path} holds {method} features, which need a newer release")
            planes = np.frombuffer(self.facts["planes"], "<f4").reshape(HISTOGRAM_SIZE + 1, BITS)
            self.describer = Describer(planes)
            self.has_keyframes = bool(self.rows("PRAGMA table_info(keyframes)"))

    def rows(self, query: str, *values: Any) -> list[Any]:
        return self.connection.execute(query, values).fetchall()

    def keyframes(self) -> np.ndarray:
        """KEYFRAME rows, by id."""
        with self.reading():
            rows = self.rows("SELECT id, state FROM keyframes ORDER BY id")
            keyframes = np.frombuffer(bytearray().join(row[1] for row in rows), KEYFRAME)
            if [row[0] for row in rows] != list(range(len(keyframes))):
                raise ValueError("keyframes are missing")
            rotations = keyframes["pose"][:, :3, :3].clip(-2, 2)
            is_rigid = np.allclose(rotations @ rotations.transpose(0, 2, 1), np.eye(3), atol=0.01)
            if not (is_rigid and np.isfinite(keyframes["pose"]).all()):
                raise ValueError("a keyframe has no valid pose")
            return keyframes

    def landmarks(self, keyframe: int) -> np.ndarray:
        """LANDMARK rows, in the keyframe's optical frame."""
        with self.reading():
            [(rows,)] = self.rows("SELECT rows FROM landmarks WHERE keyframe = ?", int(keyframe))
            return np.frombuffer(bytearray(rows), LANDMARK)

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (sqlite3.Error, KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"{self.path} is damaged ({error}): copy or build it again") from error


def bounding_box(centre: np.ndarray, radius: float) -> list[float]:
    """The least and the greatest x, then y, then z, as the R-tree has them."""
    return [value + side * float(radius) for value in centre.tolist() for side in (-1, 1)]


def _check_header(path: Path, check_size: bool) -> None:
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
    if (size := path.stat().st_size) < max(100, check_size * number(16, 2) * number(28)):
        raise InputError(f"{path} is cut off after {size:,} bytes: copy or build it again")
