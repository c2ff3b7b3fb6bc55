"""Starts the tests' nodes from a process that has imported them, and loaded their kernels, once.

Each node still runs its real entry point in a process of its own. Only its imports are saved, which
would be most of the suite's CPU time.
"""

import contextlib
import multiprocessing
import multiprocessing.forkserver
import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

_NODE_PROGRAM = [sys.executable, "-m", "feature_matching_ros.nodes"]
_CONTEXT = multiprocessing.get_context("forkserver")


def popen(command, **options):
    """For `NodeProcesses`. Any other program is started as usual."""
    if list(command[:3]) == _NODE_PROGRAM and options["stdout"]:
        return ForkedNode(list(command), options["env"], options["stdout"].name)
    return subprocess.Popen(command, **options)


class ForkedNode:
    """The part of `subprocess.Popen` that supervisors use."""

    def __init__(self, command, environment, log_path):
        _CONTEXT.set_forkserver_preload(["loaded_nodes"])
        search_path = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
        with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(search_path)):
            multiprocessing.forkserver.ensure_running()
        arguments = command, environment, log_path
        self._process = _CONTEXT.Process(target=_become_node, args=arguments)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(str(self.pid), timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _become_node(command, environment, log_path):
    assert "loaded_nodes" in sys.modules  # the server ignores a module that it cannot import
    from feature_matching_ros.nodes import main

    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    with open(log_path, "ab") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    sys.orig_argv, sys.argv = command, command[2:]
    main.composed()
