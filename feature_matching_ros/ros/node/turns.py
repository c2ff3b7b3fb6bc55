"""Leaves a core to the odometry, among composed nodes."""

import contextlib
import os
import threading
from collections.abc import Iterator

PATIENCE_S = 0.1  # so that a node that is stuck only slows the others


class Turns:
    """Limits how many costly nodes work at once. Each one competes with the odometry for the GIL,
    and one that holds it while it waits for a core stops them all."""

    def __init__(self) -> None:
        self._free = threading.Semaphore(max(1, len(os.sched_getaffinity(0)) - 1))

    @contextlib.contextmanager
    def take(self) -> Iterator[None]:
        has_turn = self._free.acquire(timeout=PATIENCE_S)
        try:
            yield
        finally:
            if has_turn:
                self._free.release()
