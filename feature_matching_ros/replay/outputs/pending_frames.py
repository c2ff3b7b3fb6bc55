"""Tells when all of the nodes' messages for a frame have arrived. This needs no ROS."""

import collections
import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from feature_matching_ros.nodes.wiring import NodeSpec
from feature_matching_ros.recordings.recording import Frame


@dataclasses.dataclass
class PendingFrame:
    """A frame that was published, and what the nodes have published for it so far."""

    number: int
    frame: Frame
    base_from_camera: np.ndarray  # 4x4: the optical frame's mount, as the nodes know it
    expected: list[str] = dataclasses.field(default_factory=list)  # nodes, and /topics
    received: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    statuses: dict[str, Mapping[str, str]] = dataclasses.field(default_factory=dict)  # by node
    values: dict[str, Any] = dataclasses.field(default_factory=dict)  # by topic


class PendingFrames:
    """The frames in flight, oldest first.

    A status names the topics that its node published, which tells what else must come. No timeout
    is needed: each source publishes in order, so a later message means that it dropped this frame.
    """

    def __init__(self, nodes: Sequence[NodeSpec], topics: Collection[str]) -> None:
        self.queue: collections.deque[PendingFrame] = collections.deque()
        self._nodes, self._topics = nodes, topics
        self._latest: dict[str, int] = {}  # the number of each source's latest frame

    def expect(self, pending: PendingFrame, topic: str) -> None:
        """Notes that a message of this frame was published."""
        pending.expected += [node.name for node in self._nodes if topic in node.frames_from]
        pending.expected += [f"/{topic}"] if topic in self._topics else []

    def add_status(self, node: str, stamp_ns: int, values: Mapping[str, str]) -> None:
        if pending := self._receive(node, stamp_ns):
            # A node with two inputs gives two statuses. One with a cause is the one to keep.
            if not pending.statuses.get(node, {}).get("cause"):
                pending.statuses[node] = values
            for topic in values["published"].split(","):
                self.expect(pending, topic)

    def add_value(self, topic: str, stamp_ns: int, value: Any) -> None:
        if pending := self._receive(f"/{topic}", stamp_ns):
            pending.values[topic] = value

    def missing(self, pending: PendingFrame) -> list[str]:
        """The nodes and topics from which a message for this frame is still to come."""
        sources = collections.Counter(pending.expected) - pending.received
        return [source for source in sources if self._latest.get(source, -1) <= pending.number]

    def _receive(self, source: str, stamp_ns: int) -> PendingFrame | None:
        """Stamps may repeat, so the frame that still waits for this source is preferred."""
        same = [each for each in self.queue if each.frame.stamp_ns == stamp_ns and each.frame.image]
        if not same:
            return None
        pending = next((each for each in same if not each.received[source]), same[-1])
        pending.received[source] += 1
        self._latest[source] = max(pending.number, self._latest.get(source, -1))
        return pending
