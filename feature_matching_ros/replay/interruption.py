"""Turns Ctrl-C and SIGTERM into a flag, so that nothing is left half done."""

import signal
import threading
from typing import Any


class Interruption:
    def __init__(self) -> None:
        self._event = threading.Event()
        self._before: dict[int, Any] = {}

    def happened(self) -> bool:
        return self._event.is_set()

    def __enter__(self) -> "Interruption":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._before[number] = signal.signal(number, lambda *_: self._event.set())
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)
