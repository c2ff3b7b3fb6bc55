"""Groups the frames' warnings by cause and into intervals."""

import collections
import dataclasses
import re
from collections.abc import Iterator
from typing import NamedTuple

from feature_matching_ros.evaluation.results import FrameResult, Results

_NUMBERS = re.compile(r"[-+]?\d[\d.]*")


class FrameWarning(NamedTuple):
    source: str  # a node, or the recording
    state: str
    cause: str

    @property
    def kind(self) -> str:
        """Causes that differ only in their numbers are of one kind."""
        return _NUMBERS.sub("", self.cause)


@dataclasses.dataclass
class WarningInterval:
    """Consecutive frames with one kind of warning."""

    warning: FrameWarning  # as at the first frame
    first: FrameResult
    last: FrameResult


def warning_intervals(results: Results) -> list[WarningInterval]:
    """In the order in which they began."""
    intervals: list[WarningInterval] = []
    ongoing: dict[tuple[str, str, str], WarningInterval] = {}
    for frame in results.frames:
        previous, ongoing = ongoing, {}
        for warning in frame_warnings(frame):
            key = warning.source, warning.state, warning.kind
            if key not in previous:
                previous[key] = WarningInterval(warning, frame, frame)
                intervals.append(previous[key])
            ongoing[key] = previous[key]
            ongoing[key].last = frame
    return intervals


def most_common_causes(results: Results, count: int) -> list[tuple[str, int]]:
    """The first cause of each kind, with the number of frames that had it."""
    causes: dict[str, str] = {}
    frames = collections.Counter[str]()
    for frame in results.frames:
        own = {warning.kind: warning.cause for warning in frame_warnings(frame)}
        causes.update({kind: cause for kind, cause in own.items() if kind not in causes})
        frames.update(own.keys())
    return [(causes[kind], number) for kind, number in frames.most_common(count)]


def frame_warnings(frame: FrameResult) -> Iterator[FrameWarning]:
    if frame.fault:
        yield FrameWarning("recording", "unreadable", frame.fault)
    for node, status in frame.statuses.items():
        if status.cause:
            yield FrameWarning(node, status.state, status.cause)
        for text in status.warnings:
            yield FrameWarning(node, "warning", text)
