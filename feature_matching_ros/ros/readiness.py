"""Tells a player when no message that it sends, or that the nodes answer with, can be missed."""

import collections
from collections.abc import Iterable

from rclpy.node import Node

from feature_matching_ros.ros.status import DIAGNOSTICS, Report

# Shared by everybody, so their subscribers say nothing about our own links.
_SHARED_TOPICS = ("/tf", "/diagnostics", "/clock", "/parameter_events")


class Readiness:
    """Listens to `/diagnostics` through `player`, which the caller spins.

    Make the player's publishers and subscriptions first. `nodes` are full names: "/visualizer".
    """

    def __init__(self, player: Node, nodes: Iterable[str]) -> None:
        self.reports: dict[str, Report] = {}  # the latest of each node
        self._player, self._nodes = player, list(nodes)
        topic = DIAGNOSTICS
        player.create_subscription(topic.message_type, topic.name, self._on_report, 100, raw=True)

    def missing(self) -> str:
        """What is still awaited; empty once everything is connected."""
        if silent := [name for name in self._nodes if name not in self.reports]:
            return f"{', '.join(silent)} to start"
        values = [self.reports[name].values for name in self._nodes]
        listeners = collections.Counter(t for v in values for t in v["inputs"].split(","))
        listeners.update(subscription.topic_name for subscription in self._player.subscriptions)
        links = [(p.topic_name, p.get_subscription_count()) for p in self._player.publishers]
        for counts in (value["subscribers"].split(",") for value in values):
            links += [(topic, int(count)) for topic, count in (c.split("=") for c in counts)]
        unmatched = {t for t, count in links if count < listeners[t] and t not in _SHARED_TOPICS}
        return f"the subscribers of {', '.join(sorted(unmatched))}" if unmatched else ""

    def _on_report(self, message: bytes) -> None:
        for report in DIAGNOSTICS.decode(message)[1]:
            if "subscribers" in report.values:
                self.reports[report.node] = report
