"""The state that a node saves for the process that replaces it after a crash or a restart."""

import contextlib
import os
import stat
import tempfile
import time
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feature_matching_ros.ros.messages.topics import Topic
from feature_matching_ros.ros.node import intra_process
from feature_matching_ros.ros.node.base import PerceptionNode

FOLDER = Path("/dev/shm")  # memory, so that no frame waits for a disk
PREFIX = "feature_matching_ros_"
MAX_PUBLISHERS = 8
STALE_S = 3600.0
SHUTDOWN_WAIT_S = 0.6  # for the publishers to end too, if all are being stopped


class SavedState:
    """A fixed count of numbers, which pass only to a node that joins the same running graph.

    The graph is known by the publishers of `topics`, or, if those are composed into this process,
    by the process that started it. The file has a random name, and is removed with the graph.
    """

    def __init__(self, node: PerceptionNode, topics: Sequence[Topic[Any]], count: int) -> None:
        self._node, self._size = node, 8 * (MAX_PUBLISHERS + count)
        self._sources = [node.source_of(topic) for topic in topics]
        self._graph = np.zeros(MAX_PUBLISHERS)
        self._prefix = f"{PREFIX}{node.context.get_domain_id()}{node.full_name.replace('/', '.')}-"
        self._path: Path | None = None
        self._file: int | None = None
        self._has_saved = self._has_seen_graph = False
        self._checked: tuple[float | None, list[int]] = None, []
        node.checks.append(self._follow_graph)
        node.on_destroy.append(self._remove_if_graph_ends)
        for path, status in _own_files(PREFIX):
            if time.time() - status.st_mtime > STALE_S:
                path.unlink(missing_ok=True)

    def inherit(self) -> np.ndarray | None:
        """What the last process saved, until this one saves anything. Ask once a frame has come."""
        if self._has_saved:
            return None
        self._identify_graph()
        for path, status in sorted(_own_files(self._prefix), key=lambda file: -file[1].st_mtime):
            if status.st_size == self._size:
                graph, numbers = np.split(np.fromfile(path), [MAX_PUBLISHERS])
                if np.intersect1d(graph, self._graph).any():
                    return numbers
        return None

    def leave(self, numbers: np.ndarray) -> None:
        """Saves them in one write, which a kill cannot cut short."""
        try:
            if not self._has_saved:
                self._has_saved = True
                self._file, name = tempfile.mkstemp(prefix=self._prefix, dir=FOLDER)
                self._path = Path(name)
                self._remove_files(but=self._path)
            if self._file is not None:
                os.pwrite(self._file, self._graph.tobytes() + numbers.tobytes(), 0)
        except OSError as error:
            self._file = None
            self._node.warn(f"{FOLDER}: {error.strerror}, so a restart would begin at the origin")

    def _follow_graph(self) -> None:
        """Reading the publishers is slow, and a publisher that is replaced pauses the frames."""
        stamp = self._node.frame_stamp
        counts = [self._node.count_publishers(source.topic) for source in self._sources]
        if stamp == self._checked[0] or counts != self._checked[1]:
            self._identify_graph()
            if self._file is not None:  # a node that is lost saves nothing else for a long time
                os.pwrite(self._file, self._graph.tobytes(), 0)
        self._checked = stamp, counts

    def _identify_graph(self) -> None:
        ids = [os.getppid()] if self._is_composed() else self._publisher_ids()
        self._graph = np.array([*ids, *[0] * MAX_PUBLISHERS][:MAX_PUBLISHERS], float)
        self._has_seen_graph |= bool(ids)

    def _is_composed(self) -> bool:
        return all(
            intra_process.channel(self._node, source.topic, source.message_type).has_publisher
            for source in self._sources
        )

    def _publisher_ids(self) -> list[int]:
        return [
            zlib.crc32(bytes(publisher.endpoint_gid))
            for source in self._sources
            for publisher in self._node.get_publishers_info_by_topic(source.topic)
        ]

    def _remove_if_graph_ends(self) -> None:
        if not (self._path or self._has_seen_graph):  # its publishers may yet be undiscovered
            return
        deadline = time.monotonic() + SHUTDOWN_WAIT_S
        while self._path and not self._is_composed() and self._publisher_ids():
            if time.monotonic() > deadline:
                return
            time.sleep(0.02)
        if self._path or self._is_composed() or not self._publisher_ids():
            self._remove_files()

    def _remove_files(self, but: Path | None = None) -> None:
        for path, _ in _own_files(self._prefix):
            if path != but:
                path.unlink(missing_ok=True)


def _own_files(prefix: str) -> Iterator[tuple[Path, os.stat_result]]:
    """Anybody can write in the folder, so only this user's private, regular files count."""
    for path in FOLDER.glob(f"{prefix}*"):
        with contextlib.suppress(FileNotFoundError):
            status = path.lstat()
            if status.st_uid == os.getuid() and status.st_mode == stat.S_IFREG | 0o600:
                yield path, status
