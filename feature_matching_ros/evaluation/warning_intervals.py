"""The stretches of a replay in which something was wrong."""

import collections
import dataclasses
import re
from collections.abc import Iterator
from typing import NamedTuple

from feature_matching_ros.evaluation.results import FrameResult, Results

_DIGITS = re.compile(r"\d+")


class Complaint(NamedTuple):
    source: str  # a node, or the recording
    state: str
    cause: str

    @property
    def kind(self) -> str:
        """Causes that differ only in their numbers are of one kind."""
        return _DIGITS.sub("", self.cause)


@dataclasses.dataclass
class Trouble:
    """Frames in a row with one kind of complaint."""

    complaint: Complaint  # as at the first frame
    first: FrameResult
    last: FrameResult


def troubles(results: Results) -> list[Trouble]:
    """In the order in which they began."""
    found: list[Trouble] = []
    ongoing: dict[tuple[str, str, str], Trouble] = {}
    for frame in results.frames:
        before, ongoing = ongoing, {}
        for complaint in complaints(frame):
            key = complaint.source, complaint.state, complaint.kind
            if key not in before:
                before[key] = Trouble(complaint, frame, frame)
                found.append(before[key])
            ongoing[key] = before[key]
            ongoing[key].last = frame
    return found


def commonest_causes(results: Results, count: int) -> list[tuple[str, int]]:
    """The first cause of each kind, with the number of frames that it struck."""
    causes: dict[str, str] = {}
    frames = collections.Counter[str]()
    for frame in results.frames:
        own = {complaint.kind: complaint.cause for complaint in complaints(frame)}
        causes.update({kind: cause for kind, cause in own.items() if kind not in causes})
        frames.update(own.keys())
    return [(causes[kind], number) for kind, number in frames.most_common(count)]


def complaints(frame: FrameResult) -> Iterator[Complaint]:
    if frame.fault:
        yield Complaint("recording", "unreadable", frame.fault)
    for node, answer in frame.answers.items():
        if answer.cause:
            yield Complaint(node, answer.state, answer.cause)
