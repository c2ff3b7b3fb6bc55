"""Notices when a best-effort publisher's messages are lost in transport."""

import collections
from typing import Any

from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.subscription import SubscriptionEventCallbacks  # its own module varies by distribution

WINDOW_CHECKS = 10
MIN_LOST = 5
MAX_LOST_SHARE = 0.2
_CURE = (
    "With Fast DDS, start the publisher with FASTRTPS_DEFAULT_PROFILES_FILE set to our "
    "config/fastdds.xml. With Cyclone DDS, or between computers, run `sysctl "
    "net.core.rmem_max=16777216` here; for Cyclone DDS also set SocketReceiveBufferSize "
    'min="10MB" in CYCLONEDDS_URI. Or make the publisher reliable'
)


def loss_events(is_monitored: bool) -> Any:
    """The `event_callbacks` of a subscription. A `LossMonitor` polls the one event."""
    message_lost = (lambda _: None) if is_monitored else None
    return SubscriptionEventCallbacks(message_lost=message_lost, use_default_callbacks=False)


class LossMonitor:
    """Messages that only overflowed the queue of a busy node are not counted as lost."""

    def __init__(self, node: Node, subscription: Any) -> None:
        self._context, (self._event,) = node.context, subscription.event_handlers
        self._lost = 0
        self._totals: collections.deque[tuple[int, int]] = collections.deque(maxlen=WINDOW_CHECKS)

    def check(self, topic: str, received: int) -> str:
        """A warning if much was lost lately. `received` is the subscription's total."""
        self._poll()
        self._totals.append((self._lost, received))
        lost = self._lost - self._totals[0][0]
        sent = lost + received - self._totals[0][1]
        if lost < max(MIN_LOST, MAX_LOST_SHARE * sent):
            return ""
        return (
            f"{100 * lost // sent} % of the messages on {topic} are lost in transport: its "
            f"publisher is best-effort, and large messages overflow the buffers of DDS. {_CURE}"
        )

    def _poll(self) -> None:
        wait_set = rclpy_implementation.WaitSet(0, 0, 0, 0, 0, 1, self._context.handle)
        self._event.add_to_wait_set(wait_set)
        wait_set.wait(0)
        if self._event.is_ready(wait_set) and (status := self._event.take_data()):
            self._lost = status.total_count
        wait_set.destroy_when_not_in_use()
