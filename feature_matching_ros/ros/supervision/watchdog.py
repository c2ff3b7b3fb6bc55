"""Ends a node's process promptly: on a signal, when its supervisor dies, or when it is stuck."""

import dataclasses
import faulthandler
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Callable

from feature_matching_ros.ros.supervision.processes import SUPERVISOR_VARIABLE

GRACE_S = 1.5
STALL_WARNING_S = 3.0
SLOW_START_S = 3.0
CHECK_EVERY_S = 1.0


@dataclasses.dataclass
class _WatchedThread:
    timeout_s: float
    on_stall: Callable[[float], None]
    fed_at: float = dataclasses.field(default_factory=time.monotonic)


class Watchdog:
    """Make it in the main thread, before anything slow."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.is_stopping = False
        self._threads: list[_WatchedThread] = []
        # Python runs its handlers only between the main thread's bytecodes. The pipe is prompt.
        self._signals, signalled = os.pipe()
        os.set_blocking(signalled, False)
        signal.set_wakeup_fd(signalled)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, lambda *_: None)
        threading.Thread(target=self._run, daemon=True).start()

    def watch(self, timeout_s: float, on_stall: Callable[[float], None]) -> Callable[[], bool]:
        """Returns a function that one thread must call often, and that says whether to go on.

        `on_stall` is told for how long it has not been called.
        """
        self._threads.append(thread := _WatchedThread(timeout_s, on_stall))

        def goes_on() -> bool:
            thread.fed_at = time.monotonic()
            return not self.is_stopping

        return goes_on

    def _run(self) -> None:
        supervisor, parent = os.environ.get(SUPERVISOR_VARIABLE), os.getppid()
        explain_at = time.monotonic() + SLOW_START_S
        while not select.select([self._signals], [], [], CHECK_EVERY_S)[0]:
            if supervisor and (os.getppid() != parent or not os.path.exists(f"/proc/{supervisor}")):
                break
            if self._threads:
                self._check_threads()
            elif time.monotonic() > explain_at:
                explain_at = float("inf")
                reason = "unless its kernels are compiled already, that can take a minute"
                print(f"{self._name} is still starting: {reason}", file=sys.stderr, flush=True)
        self.is_stopping = True
        faulthandler.cancel_dump_traceback_later()
        time.sleep(GRACE_S)
        os._exit(0)

    def _check_threads(self) -> None:
        now = time.monotonic()
        left_s = min(thread.fed_at + thread.timeout_s - now for thread in self._threads)
        # Prints where the node is stuck and exits, even if the stuck code holds the GIL.
        faulthandler.dump_traceback_later(max(left_s + CHECK_EVERY_S, 1e-3), exit=True)
        for thread in self._threads:
            if (waited_s := now - thread.fed_at) > min(STALL_WARNING_S, thread.timeout_s / 3):
                thread.on_stall(waited_s)
