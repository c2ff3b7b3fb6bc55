"""Ends a node's process promptly: on a signal, when its supervisor dies, or when it is stuck."""

import faulthandler
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Callable

from feature_matching_ros.ros.supervision.processes import SUPERVISOR_VARIABLE

GRACE_S = 1.2
STUCK_S = 3.0
SLOW_START_S = 3.0


class Watchdog:
    """Make it in the main thread, before anything slow."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.is_stopping = False
        self._fed_at = time.monotonic()
        self._on_stuck: Callable[[float], None] | None = None
        self._timeout_s = 0.0
        # Python runs its handlers only between the main thread's bytecodes. The pipe is prompt.
        self._signals, signalled = os.pipe()
        os.set_blocking(signalled, False)
        signal.set_wakeup_fd(signalled)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        threading.Thread(target=self._watch, daemon=True).start()

    def arm(self, timeout_s: float, on_stuck: Callable[[float], None]) -> None:
        """From now on `goes_on` must be called often. `on_stuck` is told for how long it is not."""
        self._fed_at = time.monotonic()
        self._timeout_s, self._on_stuck = timeout_s, on_stuck

    def goes_on(self) -> bool:
        self._fed_at = time.monotonic()
        # Prints where the node is stuck and exits, even if the stuck code holds the GIL.
        faulthandler.dump_traceback_later(self._timeout_s, exit=True)
        return not self.is_stopping

    def _watch(self) -> None:
        supervisor, parent = os.environ.get(SUPERVISOR_VARIABLE), os.getppid()
        has_explained = False
        while not select.select([self._signals], [], [], 1.0)[0]:
            if supervisor and (os.getppid() != parent or not os.path.exists(f"/proc/{supervisor}")):
                break
            waited_s = time.monotonic() - self._fed_at
            if self._on_stuck and waited_s > min(STUCK_S, self._timeout_s / 3):
                self._on_stuck(waited_s)
            elif not self._on_stuck and waited_s > SLOW_START_S and not has_explained:
                has_explained = True
                reason = "unless its kernels are compiled already, that can take a minute"
                print(f"{self._name} is still starting: {reason}", file=sys.stderr, flush=True)
        self.is_stopping = True
        time.sleep(GRACE_S)
        os._exit(0)
