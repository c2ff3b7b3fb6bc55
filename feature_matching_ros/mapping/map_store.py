"""A map file that grows. Each commit is one SQLite transaction: it is on the disk whole, or not."""

import contextlib
import fcntl
import functools
import os
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from feature_matching_ros.localization import map_format
from feature_matching_ros.localization.describer import Describer
from feature_matching_ros.localization.map_format import KEYFRAME_TABLES, MapDatabase
from feature_matching_ros.mapping.migration import migrate_version_1
from feature_matching_ros.optimization.pose_graph import Edge, EdgeKind, RelativePose
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.files import check_output

_KEYFRAMES_CACHED = 128
_MEASUREMENT = np.dtype([("pose", "<f8", (3, 4)), ("covariance", "<f4", 21)])  # its upper triangle
_UPPER = np.triu_indices(6)


class MapStore:
    """Creates the file if there is none, and keeps other mappers out of it until `close`."""

    def __init__(self, path: Path, frame: str) -> None:
        """`frame` tells people what the coordinates of a new map are."""
        self.path = path
        if not path.exists():
            _create(path, frame)
        check_output(path)
        with contextlib.ExitStack() as stack:
            stack.enter_context(locked(path))
            self._database = MapDatabase(path, writable=True)
            stack.callback(self._database.connection.close)
            if not self._database.has_keyframes:
                with self._transaction():
                    migrate_version_1(self._database)
            self.describer, self.frame = self._database.describer, self._database.frame
            self.keyframes = self._database.keyframes()  # as the file had them
            self.close = stack.pop_all().close
        self.keyframe_count = len(self.keyframes)
        self._new_landmarks: dict[int, np.ndarray] = {}
        self._new_edges: list[Edge] = []
        self._read_landmarks = functools.lru_cache(_KEYFRAMES_CACHED)(self._database.landmarks)

    @property
    def uncommitted(self) -> int:
        """How many keyframes are only in memory."""
        return len(self._new_landmarks)

    def edges(self) -> list[Edge]:
        """Those in the file, between keyframe ids."""
        with self._database.reading():
            rows = self._database.rows("SELECT first, second, kind, measurement FROM edges")
            stored = np.frombuffer(b"".join(row[3] for row in rows), _MEASUREMENT)
            matrices, covariances = (
                np.tile(np.eye(4), (len(rows), 1, 1)),
                np.empty((len(rows), 6, 6)),
            )
            matrices[:, :3] = stored["pose"]
            for rows_at, columns_at in (_UPPER, _UPPER[::-1]):
                covariances[:, rows_at, columns_at] = stored["covariance"]
            is_finite = np.isfinite(matrices).all() and np.isfinite(covariances).all()
            if not (is_finite and all(0 <= row[0] < row[1] < len(self.keyframes) for row in rows)):
                raise ValueError("an edge is not valid")
            return [
                Edge(row[0], row[1], RelativePose(pose, covariance), EdgeKind(row[2]))
                for row, pose, covariance in zip(rows, matrices, covariances, strict=True)
            ]

    def landmarks(self, keyframe: int) -> np.ndarray:
        """LANDMARK rows, in the keyframe's optical frame."""
        if keyframe in self._new_landmarks:
            return self._new_landmarks[keyframe]
        return self._read_landmarks(keyframe)

    def add_keyframe(self, landmarks: np.ndarray) -> int:
        """Returns its id. The next commit must give its state."""
        self._new_landmarks[self.keyframe_count] = landmarks
        self.keyframe_count += 1
        return self.keyframe_count - 1

    def add_edge(self, edge: Edge) -> None:
        """Between keyframe ids. Two keyframes keep their first edge, so revisits add none."""
        if edge.first > edge.second:
            edge = Edge(edge.second, edge.first, edge.measurement.inverse(), edge.kind)
        if edge.first != edge.second:
            self._new_edges.append(edge)

    def commit(self, states: Mapping[int, np.ndarray]) -> None:
        """`states` has a KEYFRAME for each that is new or has moved. After a failure, the file is
        as it was and the commit can be tried again."""
        if not (states or self._new_edges):
            return
        with self._transaction():
            write = self._database.connection.executemany
            write(
                "INSERT OR REPLACE INTO keyframes VALUES (?, ?)",
                ((keyframe, state.tobytes()) for keyframe, state in states.items()),
            )
            write(
                "INSERT INTO landmarks VALUES (?, ?)",
                ((keyframe, rows.tobytes()) for keyframe, rows in self._new_landmarks.items()),
            )
            write("INSERT OR IGNORE INTO edges VALUES (?, ?, ?, ?)", map(_row, self._new_edges))
        self._new_landmarks, self._new_edges = {}, []

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._database.connection as connection:
                connection.execute("BEGIN IMMEDIATE")
                yield
        except sqlite3.Error as error:
            raise InputError(f"{self.path} cannot be written: {error}") from error


@contextlib.contextmanager
def locked(path: Path) -> Iterator[BinaryIO]:
    """The system lifts the lock when its process ends, however that happens."""
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{path} is in use by another mapper") from None
        yield file


def _create(path: Path, frame: str) -> None:
    """The file appears whole. If another mapper made it first, theirs stays."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with _locked_folder(path.parent):
            if not path.exists():
                partial.unlink(missing_ok=True)
                map_format.create(partial, KEYFRAME_TABLES, Describer.for_new_map(), frame)
                map_format.journal_of(path).unlink(missing_ok=True)  # of a map that was deleted
                partial.rename(path)
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be written: {error}") from error
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def _locked_folder(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _row(edge: Edge) -> tuple[int, int, int, bytes]:
    measurement = edge.measurement.pose[:3], edge.measurement.covariance[_UPPER]
    return edge.first, edge.second, int(edge.kind), np.array(measurement, _MEASUREMENT).tobytes()
