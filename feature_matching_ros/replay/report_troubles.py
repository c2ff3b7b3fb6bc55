"""The stretches of a replay in which something was wrong."""

import dataclasses
import re
from collections.abc import Iterator

from feature_matching_ros.replay.results import FrameResult, Results

_DIGITS = re.compile(r"\d+")


@dataclasses.dataclass
class Trouble:
    """Frames in a row with one cause, but for the numbers in it."""

    source: str  # a node, or the recording
    state: str
    cause: str  # as at the first frame
    first: FrameResult
    last: FrameResult


def troubles(results: Results) -> list[Trouble]:
    """In the order in which they began."""
    found: list[Trouble] = []
    ongoing: dict[tuple[str, str, str], Trouble] = {}
    for frame in results.frames:
        before, ongoing = ongoing, {}
        for source, state, cause in _complaints(frame):
            kind = source, state, _DIGITS.sub("", cause)
            if kind not in before:
                before[kind] = Trouble(source, state, cause, frame, frame)
                found.append(before[kind])
            ongoing[kind] = before[kind]
            ongoing[kind].last = frame
    return found


def _complaints(frame: FrameResult) -> Iterator[tuple[str, str, str]]:
    if frame.fault:
        yield "recording", "unreadable", frame.fault
    for node, answer in frame.answers.items():
        if answer.cause:
            yield node, answer.state, answer.cause
