"""When to repeat a check that has been inconclusive so far."""

_FIRST_INTERVAL, _LAST_INTERVAL = 4, 512  # frames


class Schedule:
    """Exponential backoff from the first frame, so that a textureless scene costs little."""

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
