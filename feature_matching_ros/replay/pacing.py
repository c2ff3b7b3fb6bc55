"""Reading frames ahead, and the time at which each is due."""

import collections
import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor

from feature_matching_ros.recordings.recording import Frame

READ_AHEAD = 2
LONGEST_PAUSE_S = 10.0  # a longer gap is a jump of the camera's clock, and is skipped


def read_ahead(frames: Iterator[Frame]) -> Generator[Frame, None, None]:
    """Decodes in a thread while the nodes work."""
    with ThreadPoolExecutor(1) as reader:
        futures = collections.deque(reader.submit(next, frames, None) for _ in range(READ_AHEAD))
        try:
            while (frame := futures.popleft().result()) is not None:
                futures.append(reader.submit(next, frames, None))
                yield frame
        finally:
            reader.shutdown(cancel_futures=True)


class Pace:
    """Plays stamps at `rate` times real time."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._last: tuple[int, float] | None = None

    def due(self, stamp_ns: int) -> float:
        """When to send the next frame, on `time.monotonic`."""
        due = time.monotonic()
        if self._last:
            last_ns, last_due = self._last
            pause_s = (stamp_ns - last_ns) / 1e9
            due = last_due + (pause_s / self._rate if 0 < pause_s <= LONGEST_PAUSE_S else 0)
        self._last = stamp_ns, due
        return due
