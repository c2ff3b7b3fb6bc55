"""Tells a player when no message that it sends, or that the nodes answer with, can be missed."""

import collections
from collections.abc import Iterable

from rclpy.node import Node

from feature_matching_ros.ros.node.status import DIAGNOSTICS, Report

Link = tuple[str, int]  # one end of a topic, and how many of its other ends that has found


class Readiness:
    """Subscribes to `/diagnostics` through `player`, which the caller spins.

    Make the player's publishers and subscriptions first. `nodes` are full names: "/visualizer".
    """

    def __init__(self, player: Node, nodes: Iterable[str]) -> None:
        self.reports: dict[str, Report] = {}  # the latest of each node
        self._player, self.nodes = player, list(nodes)
        topic = DIAGNOSTICS
        player.create_subscription(topic.message_type, topic.name, self._on_report, 100, raw=True)

    def missing(self) -> str:
        """What is still awaited; empty once everything is connected.

        Each end of a link discovers the other in its own time. A publisher keeps nothing for a
        subscriber that it does not know yet, and a subscriber that is late gets its topics in the
        wrong order: a frame before the transform or the calibration that was sent ahead of it.
        """
        if silent := [name for name in self.nodes if name not in self.reports]:
            return f"{', '.join(silent)} to start"
        values = [self.reports[name].values for name in self.nodes]
        player = self._player
        inputs = [link for each in values for link in _links(each["publishers"])]
        inputs += [
            (s.topic_name, player.count_publishers(s.topic_name)) for s in player.subscriptions
        ]
        outputs = [link for each in values for link in _links(each["subscribers"])]
        outputs += [(p.topic_name, p.get_subscription_count()) for p in player.publishers]
        unmatched = _short_of(inputs, outputs) | _short_of(outputs, inputs)
        return f"the links of {', '.join(sorted(unmatched))}" if unmatched else ""

    def _on_report(self, message: bytes) -> None:
        for report in DIAGNOSTICS.decode(message)[1]:
            if "subscribers" in report.values:
                self.reports[report.node] = report


def _links(text: str) -> list[Link]:
    pairs = (each.split("=") for each in text.split(",") if each)
    return [(topic, int(count)) for topic, count in pairs]


def _short_of(ends: list[Link], other_ends: list[Link]) -> set[str]:
    """The topics with an end that has not yet found all the other ends."""
    expected = collections.Counter(topic for topic, _ in other_ends)
    return {topic for topic, found in ends if found < expected[topic]}
