"""Tells a single bad stamp from a clock that has jumped."""

import enum

from feature_matching_ros.support.errors import InputError

REWIND_S = 1.0  # no message is delivered this late, so the clock itself went back
LATE_FRAMES_BEFORE_REWIND = 3


class Jump(enum.Enum):
    NONE = enum.auto()
    FORWARD = enum.auto()  # the same drive, after a gap
    BACK = enum.auto()  # another drive: a bag has looped


class StampOrder:
    """Follows the stamps of one stream of frames, in seconds. In a sparse one, gaps are usual."""

    def __init__(self, sparse: bool = False) -> None:
        self._sparse = sparse
        self.last: float | None = None
        self._first = 0.0
        self._before_gap: float | None = None
        self._late: list[float] = []

    def admit(self, stamp: float, max_gap_s: float) -> Jump:
        """Raises InputError for a frame that must be skipped."""
        jump = Jump.NONE if self.last is None else self._classify(stamp, self.last, max_gap_s)
        if self.last is None or jump is Jump.BACK:
            self._first = stamp
        self._before_gap = self.last if jump is Jump.FORWARD else None
        self.last, self._late = stamp, []
        return jump

    def _classify(self, stamp: float, last: float, max_gap_s: float) -> Jump:
        if stamp > last:
            return Jump.FORWARD if stamp - last > max_gap_s and not self._sparse else Jump.NONE
        if stamp == self._first != last:
            return Jump.BACK
        if stamp == 0:
            raise InputError("the stamp is zero: the driver must stamp its messages")
        if stamp == last:
            raise InputError(f"the stamp {stamp:.6f} is repeated")
        if self._before_gap is not None and 0 < stamp - self._before_gap <= max_gap_s:
            return Jump.FORWARD  # the gap was one wild stamp, and the drive goes on
        self._late = [late for late in self._late if late < stamp] + [stamp]
        if last - stamp > REWIND_S or len(self._late) >= LATE_FRAMES_BEFORE_REWIND:
            return Jump.BACK
        raise InputError(f"the stamp is out of order: {last - stamp:.3f} s before the last one")
