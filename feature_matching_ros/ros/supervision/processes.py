"""Starts, restarts and stops the processes of a set of nodes."""

import os
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from subprocess import DEVNULL, Popen, TimeoutExpired
from typing import IO, Any

from feature_matching_ros.support.errors import InputError

SUPERVISOR_VARIABLE = "FEATURE_MATCHING_SUPERVISOR"  # a node ends when this process has gone
REFUSED = 2  # the exit status of a node that will not start as it was told to
STOP_WITHIN_S = 1.8
RESTART_EVERY_S = 1.0
FROZEN_S = 20.0


class NodeProcesses:
    """A context manager. `commands` has each process's command line, by its name.

    The name of a process with composed nodes is theirs, joined by commas.
    """

    def __init__(self, commands: Mapping[str, Sequence[str]], log: IO[Any] | None = None) -> None:
        self.running: dict[str, Popen[bytes]] = {}
        self.nodes = [node for name in commands for node in name.split(",")]
        self._commands, self._log = commands, log
        self._started_at: dict[str, float] = {}
        self._awake_at: dict[str, float] = {}

    def __enter__(self) -> "NodeProcesses":
        try:
            for name in self._commands:
                self.start(name)
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, name: str) -> None:
        self._started_at[name] = self._awake_at[name] = time.monotonic()
        self.running[name] = Popen(
            self._commands[name],
            stdin=DEVNULL,
            stdout=self._log,
            stderr=self._log,
            env=os.environ | {SUPERVISOR_VARIABLE: str(os.getpid())},
            start_new_session=True,  # Ctrl-C goes to the supervisor, which ends them in its turn
        )

    def ended(self) -> dict[str, int]:
        """The exit status of each node that is no longer running."""
        statuses = {name: process.poll() for name, process in self.running.items()}
        return {name: status for name, status in statuses.items() if status is not None}

    def check(self) -> None:
        """Raises InputError if a node has ended."""
        for name, status in self.ended().items():
            raise InputError(f"{name} ended with status {status}")

    def restart_ended(self) -> None:
        """Raises InputError if a node has refused to start, as it would only do so again."""
        self._kill_frozen()
        for name, status in self.ended().items():
            if status == REFUSED:
                raise InputError(f"{name} cannot start")
            if time.monotonic() - self._started_at[name] >= RESTART_EVERY_S:
                print(f"{name} ended with status {status}: restarting it", file=sys.stderr)
                self.start(name)

    def _kill_frozen(self) -> None:
        """A stuck node ends by itself, but one that has been stopped cannot."""
        now = time.monotonic()
        for name, process in self.running.items():
            flags = os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT
            if process.poll() is not None or not os.waitid(os.P_PID, process.pid, flags):
                self._awake_at[name] = now
            elif now - self._awake_at[name] > FROZEN_S:
                process.kill()

    def stop(self) -> None:
        for process in self.running.values():
            process.send_signal(signal.SIGTERM)
        deadline = time.monotonic() + STOP_WITHIN_S
        for process in self.running.values():
            try:
                process.wait(max(0.0, deadline - time.monotonic()))
            except TimeoutExpired:
                process.kill()
                process.wait()
