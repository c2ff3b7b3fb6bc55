"""A subscription that follows its publisher's type and QoS, also when that starts later."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy


class Source(NamedTuple):
    """One place where an input may be published."""

    topic: str  # resolved
    message_type: Any

    @property
    def type_name(self) -> str:
        return f"{self.message_type.__module__.split('.')[0]}/msg/{self.message_type.__name__}"


class _Link(NamedTuple):
    source: Source
    reliable: bool
    latched: bool


class Input:
    """Gives serialised messages, so that none is decoded only to be dropped.

    It listens at the first of `sources` that has a publisher. `on_ready` is called when messages
    wait; without it they wake nobody, and wait for `take`. `latched` says whether a message from
    before the subscription is expected, unwanted, or (None) welcome if the publisher keeps one.
    """

    def __init__(
        self,
        node: Node,
        sources: Sequence[Source],
        on_ready: Callable[[], None] | None = None,
        *,
        depth: int = 10,
        latched: bool | None = False,
        best_effort: bool = False,
        when: Callable[[], bool] | None = None,
    ) -> None:
        self.on_ready = on_ready
        self.source = sources[0]
        self.subscription: Any = None
        self.publishers = 0  # as of the last `connect`
        self.received = 0
        self.heard_at = time.monotonic()
        self._node, self._sources, self._depth = node, sources, depth
        self._latched, self._best_effort, self._when = latched, best_effort, when
        self._link: _Link | None = None
        self._received_at_check = 0
        self._sequence_number = 0
        self._overrun = 0

    @property
    def has_publisher(self) -> bool:
        return self.publishers > 0

    def take(self) -> list[bytes]:
        """What has arrived, oldest first."""
        messages: list[bytes] = []
        while self.subscription and len(messages) < self._depth:
            taken = self.subscription.handle.take_message(self.source.message_type, True)
            if taken is None:
                break
            messages.append(taken[0])
            self._count_overrun(taken[1].get("publication_sequence_number") or 0)
        if messages:
            self.received += len(messages)
            self.heard_at = time.monotonic()
        return messages

    def take_overrun(self) -> int:
        """How many messages the middleware has lost since the last call. Humble does not tell."""
        overrun, self._overrun = self._overrun, 0
        return overrun

    def connect(self) -> None:
        """Subscribes, or subscribes anew if the publishers have changed."""
        is_flowing, self._received_at_check = self.received > self._received_at_check, self.received
        if self._when and not self._when():
            self._subscribe(None)
        elif is_flowing and self._link:
            self.publishers = max(1, self._node.count_publishers(self.source.topic))
        else:
            self._subscribe(self._best_link())

    def _best_link(self) -> _Link:
        topics = dict.fromkeys(source.topic for source in self._sources)
        publishers = {topic: self._node.get_publishers_info_by_topic(topic) for topic in topics}
        for source in self._sources:
            offers = [
                publisher.qos_profile
                for publisher in publishers[source.topic]
                if publisher.topic_type == source.type_name
            ]
            if offers:
                self.publishers = len(offers)
                reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in offers)
                kept = [qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in offers]
                return _Link(source, reliable, self._latched is not False and all(kept))
        self.publishers = 0
        return self._link or _Link(self.source, reliable=True, latched=bool(self._latched))

    def _subscribe(self, link: _Link | None) -> None:
        if link == self._link:
            return
        if self.subscription:
            self._node.destroy_subscription(self.subscription)
        self._link, self.subscription, self._sequence_number = link, None, 0
        self.heard_at = time.monotonic()
        if link:
            qos = QoSProfile(depth=self._depth)
            if self._best_effort or not link.reliable:
                qos.reliability = ReliabilityPolicy.BEST_EFFORT
            if link.latched:
                qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
            self.source = link.source
            self.subscription = self._node.create_subscription(
                link.source.message_type, link.source.topic, lambda _: None, qos, raw=True
            )

    def _count_overrun(self, sequence_number: int) -> None:
        if self._sequence_number:
            self._overrun += max(0, sequence_number - self._sequence_number - 1)
        self._sequence_number = sequence_number
