"""Tells when the nodes have said all that they will say of a frame. This needs no ROS."""

import collections
import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from feature_matching_ros.nodes.wiring import NodeSpec
from feature_matching_ros.recordings.recording import Frame


@dataclasses.dataclass
class Exchange:
    """A frame that was sent, and what has come back."""

    number: int
    frame: Frame
    awaited: list[str] = dataclasses.field(default_factory=list)  # nodes, and /topics
    statuses: dict[str, Mapping[str, str]] = dataclasses.field(default_factory=dict)  # by node
    values: dict[str, Any] = dataclasses.field(default_factory=dict)  # by topic
    heard: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)


class Exchanges:
    """The frames in flight, oldest first.

    A status names the topics that its node published, which tells what else must come. No
    timeout is needed: each source answers in order, so one that has passed a frame has lost it.
    """

    def __init__(self, nodes: Sequence[NodeSpec], topics: Collection[str]) -> None:
        self.open: collections.deque[Exchange] = collections.deque()
        self._nodes, self._topics = nodes, topics
        self._reached: dict[str, int] = {}  # the last frame that each node or topic spoke of

    def expect(self, exchange: Exchange, topic: str) -> None:
        """Notes that a message of this frame was published."""
        exchange.awaited += [node.name for node in self._nodes if topic in node.frames_from]
        exchange.awaited += [f"/{topic}"] if topic in self._topics else []

    def add_status(self, node: str, stamp_ns: int, values: Mapping[str, str]) -> None:
        if exchange := self._heard(node, stamp_ns):
            exchange.statuses[node] = values
            for topic in values["published"].split(","):
                self.expect(exchange, topic)

    def add_value(self, topic: str, stamp_ns: int, value: Any) -> None:
        if exchange := self._heard(f"/{topic}", stamp_ns):
            exchange.values[topic] = value

    def missing(self, exchange: Exchange) -> list[str]:
        unheard = collections.Counter(exchange.awaited) - exchange.heard
        return [source for source in unheard if self._reached.get(source, -1) <= exchange.number]

    def _heard(self, source: str, stamp_ns: int) -> Exchange | None:
        """Stamps may repeat, so the frame that still waits for this source is preferred."""
        alike = [each for each in self.open if each.frame.stamp_ns == stamp_ns and each.frame.image]
        if not alike:
            return None
        exchange = next((each for each in alike if not each.heard[source]), alike[-1])
        exchange.heard[source] += 1
        self._reached[source] = max(exchange.number, self._reached.get(source, -1))
        return exchange
