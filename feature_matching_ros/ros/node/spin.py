"""A single-threaded executor for one node, or for a chain of composed nodes.

rclpy's executor builds a wait set, a timer and a coroutine for each message, which takes more CPU
than tracking a frame does. This one keeps its wait set, and calls plain functions.
"""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node

from feature_matching_ros.ros.node.base import PerceptionNode

HOUSEKEEPING_EVERY_S = 0.25
STEADY_HOUSEKEEPING_EVERY_S = 1.0  # while frames come and no connection changes
SERVICES_EVERY_S = 0.25  # while frames come: each node's seven services make a wait much slower
SPARE_SHARE = 0.2  # a thread that waits for this share of the time can catch up on a frame

Work = Callable[[], object]
Turn = Callable[[], contextlib.AbstractContextManager[None]]


def spin(nodes: Sequence[PerceptionNode], goes_on: Callable[[], bool], turn: Turn) -> None:
    """Serves the nodes while `goes_on()`. Give them in the order in which data flows.

    Their messages are worked on within `turn()`.
    """
    for node in nodes:
        node.thread_id = threading.get_ident()
    while goes_on():
        are_steady = [node.housekeeping() for node in nodes]
        period_s = STEADY_HOUSEKEEPING_EVERY_S if all(are_steady) else HOUSEKEEPING_EVERY_S
        started = time.monotonic()
        idle_s = _serve_until(started + period_s, nodes, goes_on, turn)
        for node in nodes:
            node.has_spare_time = idle_s > SPARE_SHARE * (time.monotonic() - started)


def _serve_until(
    deadline: float, nodes: Sequence[PerceptionNode], goes_on: Callable[[], bool], turn: Turn
) -> float:
    """Returns the seconds that it has waited."""
    everything, no_services = Waiter(*nodes), Waiter(*nodes, with_services=False)
    services_at = idle_s = 0.0
    while (now := time.monotonic()) < deadline and goes_on() and not everything.is_stale:
        if now < services_at:
            waiter, until = no_services, services_at
        else:
            waiter, until = everything, now + SERVICES_EVERY_S
        is_pending = any(node.has_local_messages for node in nodes)  # as from a node further down
        idle_from = time.monotonic()
        ready = waiter.wait(0.0 if is_pending else min(until, deadline) - now)
        idle_s += time.monotonic() - idle_from
        if ready and waiter is everything:
            services_at = now + SERVICES_EVERY_S
        if ready or is_pending:
            with turn():
                for work in ready:
                    work()
                    _serve_local_messages(nodes)
                _serve_local_messages(nodes)
    # A wait set holds on to its subscriptions, and housekeeping may need to replace one.
    everything.close()
    no_services.close()
    return idle_s


def _serve_local_messages(nodes: Sequence[PerceptionNode]) -> None:
    """Passes a frame down the whole chain, before the first node takes another."""
    for node in nodes:
        if node.has_local_messages:
            node.serve_inputs()


class Waiter:
    """Waits on the entities that any nodes have now. Close it before destroying one of those."""

    def __init__(self, *nodes: Node, with_services: bool = True) -> None:
        self.is_stale = False  # a service may have destroyed one: `use_sim_time` does
        # In the order of the wait set's sizes. Each entity has its handle and its work.
        kinds = "subscription", "guard_condition", "timer", "client", "service", "event"
        entities: dict[str, list[tuple[Any, Work]]] = {kind: [] for kind in kinds}
        for node in nodes:
            for kind, entity, work in self._entities(node):
                if isinstance(node, PerceptionNode):
                    work = functools.partial(node.attempt, work)
                entities[kind].append((entity.handle, work))
        if not with_services:
            entities["service"] = []
        sizes = map(len, entities.values())
        self._wait_set = rclpy_implementation.WaitSet(*sizes, nodes[0].context.handle)
        self._entries = [
            (getattr(self._wait_set, f"add_{kind}"), handle, kind, index, work)
            for kind in kinds
            for index, (handle, work) in enumerate(entities[kind])
        ]

    def wait(self, timeout_s: float) -> list[Work]:
        """The work that is ready."""
        self._wait_set.clear_entities()
        for add, handle, _, _, _ in self._entries:
            add(handle)
        self._wait_set.wait(int(1e9 * timeout_s))
        is_ready = self._wait_set.is_ready
        return [work for _, _, kind, index, work in self._entries if is_ready(kind, index)]

    def close(self) -> None:
        self._wait_set.destroy_when_not_in_use()

    def _entities(self, node: Node) -> list[tuple[str, Any, Work]]:
        inputs = node.inputs if isinstance(node, PerceptionNode) else []
        on_ready = {
            each: source.on_ready for source in inputs for each in source.subscriptions.values()
        }
        others = [each for each in node.subscriptions if each not in on_ready]
        bind = functools.partial
        return [
            *(("subscription", each, work) for each, work in on_ready.items() if work),
            *(("subscription", each, bind(_serve_subscription, each)) for each in others),
            *(("guard_condition", each, each.callback) for each in node.guards),
            *(("timer", each, bind(_serve_timer, each)) for each in node.timers),
            *(("service", each, bind(self._serve_request, each)) for each in node.services),
        ]

    def _serve_request(self, service: Any) -> None:
        self.is_stale = True
        request, header = service.handle.service_take_request(service.srv_type.Request)
        if header is not None:
            service.send_response(service.callback(request, service.srv_type.Response()), header)


def _serve_subscription(subscription: Any) -> None:
    if taken := subscription.handle.take_message(subscription.msg_type, subscription.raw):
        subscription.callback(taken[0])


def _serve_timer(timer: Any) -> None:
    if timer.is_ready():
        timer.handle.call_timer()
        timer.callback()
