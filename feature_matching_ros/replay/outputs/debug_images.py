"""Which frames the visualizer draws, and where its images go."""

import contextlib
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from feature_matching_ros.drawing.video import video_file
from feature_matching_ros.evaluation.results import FrameResult, Results
from feature_matching_ros.recordings.folders import ASSUMED_RATE_HZ

EVENLY_SPACED_IMAGES = 6
EVERY_IF_UNCOUNTED = 100
MAX_IMAGES = 12
MAX_WIDTH_PX = 1280
RATE_FROM_IMAGES = 5  # the first two stamps may repeat, or have a gap between them


class DebugImages(contextlib.ExitStack):
    """Keeps a few for the report: evenly spaced ones, and the first of each kind of event."""

    def __init__(self, results: Results, frame_count: int | None, video: Path | None) -> None:
        super().__init__()
        self.wants_all = False  # for a video or a bag
        self._results = results
        self._every = -(-frame_count // EVENLY_SPACED_IMAGES) if frame_count else EVERY_IF_UNCOUNTED
        self._events: set[str] = set()
        self._chosen: set[int] = set()
        self._write = self.enter_context(_video_writer(video)) if video else None

    def choose(self, frame: FrameResult) -> bool:
        """Whether this frame is to be drawn."""
        mapper = frame.statuses.get("mapper")
        has_event = {
            "lost": frame.pose is not None and frame.metric_pose is None,
            "dead_reckoning": frame.dead_reckoned,
            "loop_closure": bool(mapper and mapper.counts.get("loop_closures")),
            "fix": frame.fix is not None,
            "peer": frame.peer_pose is not None,
        }
        events = {event for event, is_present in has_event.items() if is_present}
        is_due = frame.number % self._every == self._every // 2 and len(self._chosen) < MAX_IMAGES
        if is_due or events - self._events:
            self._chosen.add(frame.number)
        self._events |= events
        return self.wants_all or frame.number in self._chosen

    def add(self, frame: FrameResult, image: np.ndarray) -> None:
        if frame.number in self._chosen:
            scale = min(1.0, MAX_WIDTH_PX / image.shape[1])
            small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
            self._results.debug_images[frame.number] = jpeg.tobytes()
        if self._write:
            self._write(frame.stamp, image)


@contextlib.contextmanager
def _video_writer(path: Path) -> Iterator[Callable[[float, np.ndarray], None]]:
    """Yields a function of a stamp and an image. The first few wait, to give the frame rate."""
    waiting: list[tuple[float, np.ndarray]] = []
    write: Callable[[np.ndarray], None] | None = None

    def flush() -> None:
        nonlocal write
        if write is None:
            periods_s = [each for each in np.diff([stamp for stamp, _ in waiting]) if each > 0]
            rate_hz = 1 / statistics.median_low(periods_s) if periods_s else ASSUMED_RATE_HZ
            write = file.enter_context(video_file(path, rate_hz))
        while waiting:
            write(waiting.pop(0)[1])

    def add(stamp: float, image: np.ndarray) -> None:
        waiting.append((stamp, image))
        if write or len(waiting) == RATE_FROM_IMAGES:
            flush()

    with contextlib.ExitStack() as file:
        yield add
        flush()
