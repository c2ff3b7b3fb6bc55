"""When to repeat a check that the scene has not yet decided."""

_FIRST_INTERVAL, _LAST_INTERVAL = 4, 512  # frames


class Schedule:
    """The first frame, and then ever more rarely, so that a bare scene costs next to nothing."""

    def __init__(self) -> None:
        self.is_done = False
        self._frames_left, self._interval = 0, _FIRST_INTERVAL

    def is_due(self) -> bool:
        """Call once a frame."""
        self._frames_left -= 1
        if self.is_done or self._frames_left > 0:
            return False
        self._frames_left = self._interval
        self._interval = min(2 * self._interval, _LAST_INTERVAL)
        return True

    def hurry(self) -> None:
        """While frames are refused, each one is checked."""
        self._frames_left, self._interval = 0, _FIRST_INTERVAL
