"""What the nodes of one process share: messages that bypass DDS, and results of costly work."""

import collections
import dataclasses
import threading
import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from rclpy.node import Node

Result = TypeVar("Result")

KEPT_RESULTS = 12  # a few frames' images, for a node that is a little behind the others


class LocalQueue:
    """The queue of one subscription for messages from its own process."""

    def __init__(self, depth: int, on_message: Callable[[], None]) -> None:
        self.messages: collections.deque[tuple[int, Any]] = collections.deque(maxlen=depth)
        self.overwritten = 0
        self._on_message = on_message

    def put(self, message: Any) -> None:
        """The time of sending orders it among the messages that came through DDS."""
        self.overwritten += len(self.messages) == self.messages.maxlen
        self.messages.append((time.time_ns(), message))
        self._on_message()

    def take(self) -> list[tuple[int, Any]]:
        return [self.messages.popleft() for _ in range(len(self.messages))]


@dataclasses.dataclass
class Channel:
    """The two ends of one topic within this process."""

    local_queues: list[LocalQueue] = dataclasses.field(default_factory=list)
    has_publisher: bool = False


_channels: dict[Hashable, Channel] = {}


def channel(node: Node, topic: str, message_type: Any) -> Channel:
    """`topic` is a resolved name."""
    return _channels.setdefault((node.context, topic, message_type), Channel())


@dataclasses.dataclass
class _Entry:
    key: Hashable
    message: bytes
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)
    result: tuple[Any] | None = None


class SharedResults:
    """Lets composed nodes decode and rectify an image once between them."""

    def __init__(self) -> None:
        self._entries: collections.deque[_Entry] = collections.deque(maxlen=KEPT_RESULTS)
        self._lock = threading.Lock()
        self._first_users: dict[Hashable, object] = {}
        self._shared_keys: set[Hashable] = set()

    def get(
        self, user: object, key: Hashable, message: bytes, compute: Callable[[], Result]
    ) -> Result:
        """The result of `compute`, which may depend only on `key` and `message`. Do not modify it.

        Nothing is kept for a key that only one `user` asks for.
        """
        if key not in self._shared_keys:
            if len(self._first_users) > 1000:  # a calibration that keeps changing
                self._first_users.clear()
                self._shared_keys.clear()
            if self._first_users.setdefault(key, user) is user:
                return compute()
            self._shared_keys.add(key)
        with self._lock:
            found = (each for each in self._entries if each.key == key and each.message == message)
            if (entry := next(found, None)) is None:
                self._entries.append(entry := _Entry(key, message))
        with entry.lock:
            entry.result = entry.result or (compute(),)
        result: Result = entry.result[0]
        return result


SHARED_RESULTS = SharedResults()
