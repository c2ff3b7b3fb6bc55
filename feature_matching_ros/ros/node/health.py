"""A node's rate, latency, drops and present warnings."""

import collections
import re
import statistics
import time
from collections.abc import Callable, Mapping

from feature_matching_ros.ros.node.status import DROPPED, OK, SKIPPED, WARN, Report

WARNING_SHOWN_S = 3.0
WARNING_LOGGED_EVERY_S = 30.0
MAX_WARNINGS = 32
MAX_CLOCK_OFFSET_S = 1.0
WINDOW_S = 3.0
_NUMBERS = re.compile(r"[-+]?\d[\d.e+-]*")


class Health:
    def __init__(self, node_name: str, log_warning: Callable[[str], object]) -> None:
        self.state = "waiting"
        self._node_name, self._log_warning = node_name, log_warning
        self._counts: collections.Counter[str] = collections.Counter()
        # For each frame: when it was done, its work in ms, and its age in seconds.
        self._recent: collections.deque[tuple[float, float, float | None]]
        self._recent = collections.deque(maxlen=100)
        self._warnings: dict[str, tuple[float, str]] = {}
        self._reported_at = time.monotonic()
        self._logged_at: dict[str, float] = {}

    def warn(self, cause: str) -> None:
        """Shows a warning for a few seconds. Those that differ only in their numbers are one."""
        kind, now = _NUMBERS.sub("", cause), time.monotonic()
        self._forget_warnings(now)
        if kind not in self._logged_at and len(self._logged_at) < MAX_WARNINGS:
            self._logged_at[kind] = now
            self._log_warning(cause)
        if kind in self._warnings or len(self._warnings) < MAX_WARNINGS:
            self._warnings[kind] = now, cause

    def count_drops(self, count: int) -> None:
        self._counts[DROPPED] += count

    def count_frame(self, state: str, milliseconds: float, age_s: float | None) -> None:
        self.state = state
        self._counts[SKIPPED if state == SKIPPED else "frames"] += 1
        self._recent.append((time.monotonic(), milliseconds, age_s))

    def report(self, more: Mapping[str, str]) -> Report:
        now = time.monotonic()
        recent = [frame for frame in self._recent if now - frame[0] < WINDOW_S]
        ages_s = [age_s for _, _, age_s in recent if age_s is not None]
        age_s = statistics.median(ages_s) if ages_s else 0.0
        if abs(age_s) > MAX_CLOCK_OFFSET_S:
            side = "behind" if age_s > 0 else "ahead of"
            self.warn(f"the stamps are {abs(age_s):.1f} s {side} this computer's clock")
        self._forget_warnings(now)
        self._reported_at = time.monotonic()
        span_s = recent[-1][0] - recent[0][0] if recent else 0.0
        state = self.state if recent else "waiting"
        values = {
            "state": state,
            "rate_hz": f"{(len(recent) - 1) / span_s if span_s else 0:.1f}",
            "latency_ms": f"{1000 * age_s:.1f}",
            "milliseconds": f"{statistics.median([frame[1] for frame in recent] or [0]):.2f}",
            **{name: str(self._counts[name]) for name in ("frames", DROPPED, SKIPPED)},
            **more,
        }
        causes = "; ".join(cause for _, cause in self._warnings.values())
        return Report(self._node_name, WARN if causes else OK, causes or state, values)

    def _forget_warnings(self, now: float) -> None:
        """One that no report has shown is kept, however long the node was held up."""
        self._warnings = {
            kind: shown
            for kind, shown in self._warnings.items()
            if now - shown[0] < WARNING_SHOWN_S or shown[0] > self._reported_at
        }
        self._logged_at = {
            kind: at for kind, at in self._logged_at.items() if now - at < WARNING_LOGGED_EVERY_S
        }
