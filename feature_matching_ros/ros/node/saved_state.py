"""What a node leaves for the process that takes its place, should it be killed."""

import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feature_matching_ros.ros.messages.topics import Topic
from feature_matching_ros.ros.node.base import PerceptionNode

FOLDER = Path("/dev/shm")  # memory, so that no frame waits for a disk
MAX_PUBLISHERS = 8
_OPEN = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW


class SavedState:
    """A fixed count of numbers, which pass only to a node that joins the same running graph.

    The graph is known by the publishers of `topics`. Once all those have ended, a new drive begins.
    """

    def __init__(self, node: PerceptionNode, topics: Sequence[Topic[Any]], count: int) -> None:
        self._node, self._count = node, count
        self._topics = [node.resolve_topic_name(topic.name) for topic in topics]
        self._publishers = np.zeros(MAX_PUBLISHERS)
        self._is_heir = True
        owner = f"{os.getuid()}_{node.context.get_domain_id()}{node.full_name.replace('/', '.')}"
        self._path = FOLDER / f"feature_matching_ros_{owner}"
        try:
            self._file: int | None = os.open(self._path, _OPEN, 0o600)
        except OSError as error:
            self._give_up(error)
        node.checks.append(self._find_publishers)

    def inherit(self) -> np.ndarray | None:
        """What the last process left, until this one leaves anything. Ask once a frame has come."""
        if not self._is_heir or self._file is None:
            return None
        self._find_publishers()
        left = os.pread(self._file, 8 * (MAX_PUBLISHERS + self._count), 0)
        if len(left) != 8 * (MAX_PUBLISHERS + self._count):
            return None
        publishers, numbers = np.split(np.frombuffer(left).copy(), [MAX_PUBLISHERS])
        return numbers if np.intersect1d(publishers, self._publishers).any() else None

    def leave(self, numbers: np.ndarray) -> None:
        """In one write, which a kill cannot cut short."""
        self._is_heir = False
        if self._file is not None:
            record = self._publishers.tobytes() + numbers.tobytes()
            try:
                os.pwrite(self._file, record, 0)
            except OSError as error:
                self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        self._file = None
        self._node.warn(f"{self._path}: {error.strerror}, so a restart would begin at the origin")

    def _find_publishers(self) -> None:
        ids = [
            zlib.crc32(bytes(publisher.endpoint_gid))
            for topic in self._topics
            for publisher in self._node.get_publishers_info_by_topic(topic)
        ]
        self._publishers = np.array([*ids, *[0] * MAX_PUBLISHERS][:MAX_PUBLISHERS], float)
