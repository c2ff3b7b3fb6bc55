"""Publishes a node's `~/status` for each frame, and its `/diagnostics` once a second."""

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from std_msgs.msg import Header

from feature_matching_ros.ros.messages.topics import Output, header_at
from feature_matching_ros.ros.node.health import MAX_WARNINGS
from feature_matching_ros.ros.node.status import DIAGNOSTICS, ERROR, OK, STATUS, WARN, Report

if TYPE_CHECKING:
    from feature_matching_ros.ros.node.base import PerceptionNode

STATUS_DEPTH = 100
DIAGNOSTICS_EVERY_S = 0.9  # so that housekeeping once a second never just misses it


class StatusPublisher:
    """A frame's status also carries the warnings that were raised since the last one."""

    def __init__(self, node: "PerceptionNode") -> None:
        self.output = Output(node, STATUS, STATUS_DEPTH)
        self._node = node
        self._warnings: dict[str, None] = {}  # an ordered set

    def add_warning(self, cause: str) -> None:
        if len(self._warnings) < MAX_WARNINGS:
            self._warnings[cause] = None

    def forget_warnings(self) -> None:
        self._warnings.clear()

    def publish(
        self,
        header: Header,
        state: str,
        cause: str,
        milliseconds: float = 0.0,
        published: Sequence[str] = (),
        more: Mapping[str, object] | None = None,
    ) -> None:
        """`published` has the topics on which the frame gave a message."""
        values = {"state": state, "cause": cause, "milliseconds": f"{milliseconds:.3f}"}
        values |= {"epoch": str(self._node.epoch), "published": ",".join(published)}
        values |= {key: str(value) for key, value in (more or {}).items()}
        self._warnings.pop(cause, None)
        if self._warnings:
            values["warnings"] = "\n".join(self._warnings)
            self.forget_warnings()
        report = Report(self._node.full_name, WARN if cause else OK, cause or state, values)
        self.output.publish(header, [report])


class DiagnosticsPublisher:
    """Publishes the node's health and its connections, and at once when those change."""

    def __init__(self, node: "PerceptionNode") -> None:
        self._node, self._output = node, Output(node, DIAGNOSTICS)
        self._published_at = 0.0
        self._connections: dict[str, str] = {}

    def update(self, subscribers: Mapping[str, int]) -> bool:
        """Takes the count of each output's subscribers. Returns whether a connection changed."""
        node = self._node
        inputs = [each for each in node.inputs if each.subscription]
        connections = {
            "inputs": ",".join(each.source.topic for each in inputs),
            "publishers": ",".join(f"{each.source.topic}={each.publishers}" for each in inputs),
            "subscribers": ",".join(f"{topic}={count}" for topic, count in subscribers.items()),
        }
        now, has_changed = time.monotonic(), connections != self._connections
        if has_changed or now - self._published_at >= DIAGNOSTICS_EVERY_S:
            self._published_at, self._connections = now, connections
            values = {"epoch": str(node.epoch), **connections}
            node.attempt(lambda: values.update(node.diagnostic_values()))
            self._publish(node.health.report(values))
        return has_changed

    def report_stall(self, stalled_s: float) -> None:
        """For the watchdog's thread."""
        cause = f"the node has stopped answering for {stalled_s:.0f} s, and will end if that lasts"
        self._publish(Report(self._node.full_name, ERROR, cause, {"state": "stuck"}))

    def _publish(self, report: Report) -> None:
        self._output.publish(header_at(int(1e9 * self._node.now_s())), [report])
