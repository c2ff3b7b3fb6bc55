"""Names a node that is frozen, and so cannot say that for itself."""

import time
from typing import Any

from feature_matching_ros.ros.messages.topics import Output
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.node.inputs import Input
from feature_matching_ros.ros.node.status import DIAGNOSTICS

SILENCE_S = 3.0
DEPTH = 50


def watch_listeners(node: PerceptionNode, output: Output[Any]) -> None:
    """Warns when a node of ours that subscribes to `output` has stopped sending its diagnostics."""
    diagnostics = Input(node, [node.source_of(DIAGNOSTICS)], depth=DEPTH)
    topic = node.resolve_topic_name(output.topic.name)
    received_at: dict[str, float] = {}

    def check() -> None:
        now = time.monotonic()
        for message in diagnostics.take():
            for report in DIAGNOSTICS.decode(message)[1] if topic.encode() in message else ():
                if topic in report.values.get("inputs", "").split(","):
                    received_at[report.node] = now
        for name in [name for name, at in received_at.items() if now - at > SILENCE_S]:
            subscribers = node.get_subscriptions_info_by_topic(topic)
            if name in (
                f"{each.node_namespace.rstrip('/')}/{each.node_name}" for each in subscribers
            ):
                node.warn(f"{name} has stopped answering, though it subscribes to {topic}")
            else:
                del received_at[name]

    node.inputs.append(diagnostics)
    node.checks.append(check)
