"""A subscription that follows its publishers' type and QoS, also when they start later."""

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from feature_matching_ros.ros.node import intra_process
from feature_matching_ros.ros.node.message_loss import LossMonitor, loss_events

if TYPE_CHECKING:
    from feature_matching_ros.ros.node.base import PerceptionNode

_REREAD_AFTER = 4  # checks without a message


class Source(NamedTuple):
    """One topic on which an input may be published."""

    topic: str  # after remapping
    message_type: Any
    name: str = ""  # before remapping: rclpy remaps whatever name it subscribes to

    @classmethod
    def named(cls, node: Node, name: str, message_type: Any) -> "Source":
        return cls(node.resolve_topic_name(name), message_type, name)

    @property
    def type_name(self) -> str:
        return f"{self.message_type.__module__.split('.')[0]}/msg/{self.message_type.__name__}"


class _Link(NamedTuple):
    source: Source
    reliable: bool
    latched: bool


class Input:
    """Gives serialised messages, so that none is decoded only to be dropped.

    It subscribes to the first of `sources` that has a publisher. `on_ready` is called when messages
    may be waiting. Without it they do not wake the node, and wait for `take`. `latched` says
    whether a message from before the subscription is expected, unwanted, or (None) optional.
    """

    def __init__(
        self,
        node: "PerceptionNode",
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
        self.subscriptions: dict[_Link, Any] = {}  # two, if only some of the publishers latch
        self.local_queue = intra_process.LocalQueue(depth, self._on_local_message)
        self.publishers = 0  # as of the last `connect`
        self.received = 0
        self.received_at = time.monotonic()
        self._node, self._sources, self._depth = node, sources, depth
        self._latched, self._best_effort, self._when = latched, best_effort, when
        self._channel: intra_process.Channel | None = None
        self._loss: LossMonitor | None = None
        self._counts: dict[str, int] = {}
        self._count_at_check = self._silent_checks = 0
        self._sequence_number = 0
        self._overrun = 0

    @property
    def subscription(self) -> Any:
        """None while it is not subscribed."""
        return next(iter(self.subscriptions.values()), None)

    @property
    def has_publisher(self) -> bool:
        return self.publishers > 0

    def take(self) -> list[Any]:
        """What has arrived, oldest first: bytes, or a `LocalMessage` from this process."""
        arrived: list[tuple[int, Any]] = []
        for subscription in self.subscriptions.values():
            for _ in range(self._depth):
                taken = subscription.handle.take_message(self.source.message_type, True)
                if taken is None:
                    break
                arrived.append((taken[1]["source_timestamp"], taken[0]))
                self._count_overrun(taken[1].get("publication_sequence_number") or 0)
        if self.local_queue.messages:
            arrived = sorted(self.local_queue.take() + arrived, key=lambda sent: sent[0])
        if arrived:
            self.received += len(arrived)
            self.received_at = time.monotonic()
        return [message for _, message in arrived]

    def take_overrun(self) -> int:
        """How many messages were lost since the last call. Humble does not tell."""
        overrun = self._overrun + self.local_queue.overwritten
        self._overrun = self.local_queue.overwritten = 0
        return overrun

    def connect(self) -> None:
        """Subscribes, or subscribes again if the publishers have changed."""
        is_flowing, self._count_at_check = self.received > self._count_at_check, self.received
        if self._when and not self._when():
            self._subscribe([])
            return
        counts = {each.topic: self._node.count_publishers(each.topic) for each in self._sources}
        # Reading the QoS is slow. A publisher that was replaced can hide behind an equal count.
        self._silent_checks = 0 if is_flowing else self._silent_checks + 1
        if counts != self._counts or not self.subscriptions or self._silent_checks >= _REREAD_AFTER:
            self._counts, self._silent_checks = counts, 0
            self._subscribe(self._best_links())
        if self._loss and (cause := self._loss.check(self.source.topic, self.received)):
            self._node.warn(cause)

    def _best_links(self) -> list[_Link]:
        publishers = {
            topic: self._node.get_publishers_info_by_topic(topic) if count else []
            for topic, count in self._counts.items()
        }
        for source in self._sources:
            links = [
                _Link(
                    source,
                    each.qos_profile.reliability == ReliabilityPolicy.RELIABLE,
                    each.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
                    and self._latched is not False,
                )
                for each in publishers[source.topic]
                if each.topic_type == source.type_name
            ]
            if links:
                self.publishers = len(links)
                # A latched subscription matches no volatile publisher: each kind needs its own.
                return [
                    _Link(source, _Link(source, False, latched) not in links, latched)
                    for latched in (True, False)
                    if any(link.latched == latched for link in links)
                ]
        self.publishers = 0
        return list(self.subscriptions) or [_Link(self.source, True, bool(self._latched))]

    def _subscribe(self, links: list[_Link]) -> None:
        if set(links) == self.subscriptions.keys():
            return
        if self._channel:
            self._channel.local_queues.remove(self.local_queue)
        if not links or links[0].source != self.source:
            self.local_queue.take()
        self._channel, self._loss, self._sequence_number = None, None, 0
        self.received_at = time.monotonic()
        for link in self.subscriptions.keys() - links:
            self._node.destroy_subscription(self.subscriptions.pop(link))
        for link in links:
            self.source = source = link.source
            if link not in self.subscriptions:
                self.subscriptions[link] = self._create_subscription(link)
            if not link.latched:
                self._channel = intra_process.channel(self._node, source.topic, source.message_type)
                self._channel.local_queues.append(self.local_queue)

    def _create_subscription(self, link: _Link) -> Any:
        qos, source = QoSProfile(depth=self._depth), link.source
        if self._best_effort or not link.reliable:
            qos.reliability = ReliabilityPolicy.BEST_EFFORT
        if link.latched:
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        is_monitored = bool(self.on_ready) and not (link.reliable or self._best_effort)
        subscription = self._node.create_subscription(
            source.message_type,
            source.name or source.topic,
            lambda _: None,
            qos,
            raw=True,
            event_callbacks=loss_events(is_monitored),
        )
        if is_monitored:
            self._loss = LossMonitor(self._node, subscription)
        return subscription

    def _on_local_message(self) -> None:
        if self.on_ready:
            self._node.wake()

    def _count_overrun(self, sequence_number: int) -> None:
        """Each publisher counts for itself, so only a single one's gaps mean anything."""
        if self._sequence_number and self.publishers <= 1:
            self._overrun += max(0, sequence_number - self._sequence_number - 1)
        self._sequence_number = sequence_number
