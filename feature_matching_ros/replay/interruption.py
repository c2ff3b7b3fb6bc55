"""Turns Ctrl-C, SIGTERM and SIGHUP into a flag, so that nothing is left half done."""

import signal
import threading
from typing import Any


class Interruption:
    def __init__(self) -> None:
        self._event = threading.Event()
        self._previous_handlers: dict[int, Any] = {}

    def happened(self) -> bool:
        return self._event.is_set()

    def __enter__(self) -> "Interruption":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._handle(number)
            if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
                self._handle(signal.SIGHUP)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)

    def _handle(self, number: int) -> None:
        self._previous_handlers[number] = signal.signal(number, lambda *_: self._event.set())
