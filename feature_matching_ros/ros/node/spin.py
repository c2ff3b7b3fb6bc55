"""A single-threaded loop over one node.

rclpy's executor builds a wait set, a timer and a coroutine for each message, which takes more CPU
than tracking a frame does. This keeps its wait set, and calls plain functions.
"""

import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node

from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.node.inputs import Input

HOUSEKEEPING_EVERY_S = 0.25


def spin(node: PerceptionNode, goes_on: Callable[[], bool]) -> None:
    """Serves the node's inputs, subscriptions, timers and services while `goes_on()`."""
    while goes_on():
        node.housekeeping()
        deadline = time.monotonic() + HOUSEKEEPING_EVERY_S
        waiter = Waiter(node, node.inputs)
        while (left_s := deadline - time.monotonic()) > 0:
            for work in waiter.wait(left_s):
                node.attempt(work)
        # A wait set holds on to its subscriptions, and housekeeping may need to replace one.
        waiter.close()


class Waiter:
    """Waits on what any node has now, and on its `inputs`. Close it before destroying any."""

    def __init__(self, node: Node, inputs: Sequence[Input] = ()) -> None:
        ours = {source.subscription for source in inputs}
        self._subscriptions = [
            (source.subscription.handle, source.on_ready)
            for source in inputs
            if source.subscription and source.on_ready
        ] + [
            (subscription.handle, functools.partial(_serve_subscription, subscription))
            for subscription in node.subscriptions
            if subscription not in ours
        ]
        self._timers = [(t.handle, functools.partial(_serve_timer, t)) for t in node.timers]
        self._services = [(s.handle, functools.partial(_serve, s)) for s in node.services]
        sizes = len(self._subscriptions), 0, len(self._timers), 0, len(self._services), 0
        self._wait_set = rclpy_implementation.WaitSet(*sizes, node.context.handle)

    def wait(self, timeout_s: float) -> list[Callable[[], None]]:
        """The work that is ready."""
        wait_set = self._wait_set
        wait_set.clear_entities()
        kinds: tuple[tuple[str, Any, Any], ...] = (
            ("subscription", wait_set.add_subscription, self._subscriptions),
            ("timer", wait_set.add_timer, self._timers),
            ("service", wait_set.add_service, self._services),
        )
        for _, add, entities in kinds:
            for handle, _ in entities:
                add(handle)
        wait_set.wait(int(1e9 * timeout_s))
        return [
            work
            for kind, _, entities in kinds
            for index, (_, work) in enumerate(entities)
            if wait_set.is_ready(kind, index)
        ]

    def close(self) -> None:
        self._wait_set.destroy_when_not_in_use()


def _serve_subscription(subscription: Any) -> None:
    if taken := subscription.handle.take_message(subscription.msg_type, subscription.raw):
        subscription.callback(taken[0])


def _serve_timer(timer: Any) -> None:
    if timer.is_ready():
        timer.handle.call_timer()
        timer.callback()


def _serve(service: Any) -> None:
    request, header = service.handle.service_take_request(service.srv_type.Request)
    if header is not None:
        service.send_response(service.callback(request, service.srv_type.Response()), header)
