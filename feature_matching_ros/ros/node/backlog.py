"""A topic's recent messages, to be looked up by stamp."""

import collections
import time
from collections.abc import Callable
from typing import Generic

from std_msgs.msg import Header

from feature_matching_ros.ros.messages.topics import Topic, Value, header_of, nanoseconds
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.node.inputs import Input
from feature_matching_ros.support.errors import InputError

DEPTH = 16
PATIENCE_S = 1.0
POLL_S = 0.003


class Backlog(Generic[Value]):
    """Its messages do not wake the node, and only those that are asked for are decoded."""

    def __init__(self, node: PerceptionNode, topic: Topic[Value], when: Callable[[], bool]) -> None:
        self._node, self._topic = node, topic
        self._input = Input(node, [node.source_of(topic)], depth=DEPTH, when=when)
        self._messages: collections.deque[bytes] = collections.deque(maxlen=DEPTH)
        self._is_overdue = False
        node.inputs.append(self._input)

    def at(self, header: Header, wait: bool = True) -> tuple[Header, Value] | None:
        """Takes the message with this stamp, and passes over earlier ones.

        A publisher that once keeps us waiting in vain is not waited for until it speaks again.
        """
        deadline = time.monotonic() + PATIENCE_S
        try:
            while not (message := self._from(nanoseconds(header))):
                is_expected = self._input.subscription and self._input.has_publisher
                if self._messages or self._is_overdue or not (wait and is_expected):
                    return None
                self._is_overdue = time.monotonic() > deadline
                time.sleep(POLL_S)
            return self._topic.decode(message)
        except InputError as error:
            self._node.warn(f"{self._topic.name}: {error}")
            return None

    def _from(self, stamp_ns: int) -> bytes | None:
        """Leaves the messages that came after the last one of this stamp or an earlier."""
        if arrived := self._input.take():
            self._messages.extend(arrived)
            self._is_overdue = False
        waiting, found = list(self._messages), None
        self._messages.clear()
        for message in waiting:
            if (its_ns := nanoseconds(header_of(message))) > stamp_ns:
                self._messages.append(message)
            else:
                self._messages.clear()  # they are from before a bag looped
                found = message if its_ns == stamp_ns else found
        return found
