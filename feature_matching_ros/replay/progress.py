"""What the user sees while a recording plays."""

import sys

from tqdm import tqdm

from feature_matching_ros.evaluation.results import FrameResult
from feature_matching_ros.evaluation.warning_intervals import frame_warnings

MAX_CAUSES = 10  # the report has them all


class Progress:
    """A progress bar, and each kind of warning when it first occurs."""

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
        for warning in frame_warnings(frame):
            if (kind := warning.kind) not in self._kinds and len(self._kinds) < MAX_CAUSES:
                self._kinds.add(kind)
                tqdm.write(f"frame {frame.name}: {warning.cause}", sys.stderr)
