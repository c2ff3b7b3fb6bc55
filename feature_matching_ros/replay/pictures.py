"""Which frames the visualizer draws, and what becomes of its pictures."""

import contextlib
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from feature_matching_ros.drawing.video import video_file
from feature_matching_ros.replay.results import FrameResult, Results

SPREAD_PICTURES = 6
EVERY_IF_UNCOUNTED = 100
MAX_PICTURES = 12
MAX_WIDTH_PX = 1280


class Pictures(contextlib.ExitStack):
    """A few for the report: spread over the drive, and one of the first of each kind of event."""

    def __init__(self, results: Results, frame_count: int | None, video: Path | None) -> None:
        super().__init__()
        self.wants_all = False  # for a video or a bag
        self._results, self._video = results, video
        self._every = -(-frame_count // SPREAD_PICTURES) if frame_count else EVERY_IF_UNCOUNTED
        self._events: set[str] = set()
        self._chosen: set[int] = set()
        self._first: tuple[float, np.ndarray] | None = None
        self._write: Callable[[np.ndarray], None] | None = None

    def choose(self, frame: FrameResult) -> bool:
        """Whether this frame is to be drawn."""
        happened = {
            "lost": frame.pose is not None and not frame.tracked,
            "fix": frame.fix is not None,
            "peer": frame.peer_pose is not None,
        }
        events = {event for event, is_so in happened.items() if is_so}
        is_due = frame.number % self._every == self._every // 2 and len(self._chosen) < MAX_PICTURES
        if is_due or events - self._events:
            self._chosen.add(frame.number)
        self._events |= events
        return self.wants_all or frame.number in self._chosen

    def add(self, frame: FrameResult, picture: np.ndarray) -> None:
        if frame.number in self._chosen:
            scale = min(1.0, MAX_WIDTH_PX / picture.shape[1])
            small = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
            self._results.pictures[frame.number] = jpeg.tobytes()
        if self._video:
            self._film(self._video, frame.stamp, picture)

    def _film(self, path: Path, stamp: float, picture: np.ndarray) -> None:
        """The first picture waits for the second, whose stamp gives the frame rate."""
        if self._first is None:
            self._first = stamp, picture
            return
        if self._write is None:
            rate_hz = 1 / max(stamp - self._first[0], 1e-3)
            self._write = self.enter_context(video_file(path, rate_hz))
            self._write(self._first[1])
        self._write(picture)
