"""What a node says of each frame, on `~/status`, and of itself, on `/diagnostics`."""

import dataclasses
from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticArray
from std_msgs.msg import Header

from feature_matching_ros.ros.messages.cdr import Reader, Writer
from feature_matching_ros.ros.messages.topics import Topic

OK, WARN, ERROR = range(3)  # the levels of `DiagnosticStatus`
SKIPPED = "skipped"  # a frame that could not be used
DROPPED = "dropped"  # a frame that a newer one overtook


@dataclasses.dataclass(frozen=True)
class Report:
    """One `DiagnosticStatus`."""

    node: str
    level: int
    message: str
    values: Mapping[str, str]


def status_topic(name: str) -> Topic[list[Report]]:
    return Topic(name, DiagnosticArray, _encode, _decode)


def _encode(header: Header, reports: list[Report]) -> bytes:
    writer = Writer().header(header).numbers("I", len(reports))
    for report in reports:
        hardware_id = report.node
        writer.numbers("B", report.level).text(report.node).text(report.message).text(hardware_id)
        writer.numbers("I", len(report.values))
        for key, value in report.values.items():
            writer.text(key).text(value)
    return writer.message()


def _decode(message: bytes) -> tuple[Header, list[Report]]:
    reader = Reader(message)
    header, reports = reader.header(), []
    for _ in range(reader.number("I")):
        level, node, text, _ = reader.number("B"), reader.text(), reader.text(), reader.text()
        values = {reader.text(): reader.text() for _ in range(reader.number("I"))}
        reports.append(Report(node, level, text, values))
    return header, reports


STATUS = status_topic("~/status")
DIAGNOSTICS = status_topic("/diagnostics")
