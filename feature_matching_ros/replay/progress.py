"""What the user sees and can do while a recording plays."""

import re
import signal
import sys
import threading
from typing import Any

from tqdm import tqdm

from feature_matching_ros.replay.results import FrameResult

MAX_CAUSES = 10  # the report has them all


class Progress:
    """A bar, and each kind of trouble when it first comes up."""

    def __init__(self, frame_count: int | None) -> None:
        every_s = 0.1 if sys.stderr.isatty() else 10.0  # a log needs few lines
        self._bar = tqdm(total=frame_count, unit="frame", mininterval=every_s)
        self._kinds: set[str] = set()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def add(self, frame: FrameResult) -> None:
        self._bar.update()
        for cause in (frame.fault, *(answer.cause for answer in frame.answers.values())):
            kind = re.sub(r"\d+", "", cause)
            if cause and kind not in self._kinds and len(self._kinds) < MAX_CAUSES:
                self._kinds.add(kind)
                tqdm.write(f"frame {frame.name}: {cause}", sys.stderr)


class Interruption:
    """Turns Ctrl-C and SIGTERM into a flag, so that nothing is left half done."""

    def __init__(self) -> None:
        self._event = threading.Event()
        self._before: dict[int, Any] = {}

    def happened(self) -> bool:
        return self._event.is_set()

    def __enter__(self) -> "Interruption":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._before[number] = signal.signal(number, lambda *_: self._event.set())
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)
