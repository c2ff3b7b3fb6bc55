"""The entry point of every node's process."""

import contextlib
import gc
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from feature_matching_ros.nodes import wiring
from feature_matching_ros.ros.supervision.domain import prepare_node_environment
from feature_matching_ros.ros.supervision.processes import REFUSED
from feature_matching_ros.ros.supervision.watchdog import Watchdog
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.kernel_cache import has_compiled
from feature_matching_ros.support.threads import use_one_thread

if TYPE_CHECKING:  # ROS and NumPy are loaded only once signals are handled and threads are limited
    from feature_matching_ros.ros.node.base import PerceptionNode

_SECOND_START = "FEATURE_MATCHING_SECOND_START"


def main() -> NoReturn:
    """Runs the node that the executable is named after."""
    run(wiring.NODES[Path(sys.argv[0]).name], sys.argv)


def run(spec: wiring.NodeSpec, argv: list[str]) -> NoReturn:
    watchdog = Watchdog(spec.name)
    use_one_thread()
    prepare_node_environment()
    try:
        with _started(spec, argv) as node:
            must_shed_compiler = has_compiled() and not os.environ.get(_SECOND_START)
            if not must_shed_compiler:
                _serve(node, watchdog)
    except (InputError, OSError) as error:
        print(f"{spec.name}: {error}", file=sys.stderr, flush=True)
        os._exit(REFUSED)
    if must_shed_compiler and not watchdog.is_stopping:
        # The compiler keeps hundreds of MB. A fresh process only loads its results.
        os.execve(sys.executable, sys.orig_argv, os.environ | {_SECOND_START: "1"})
    os._exit(0)  # unloading Numba takes longer than all the rest of ending


@contextlib.contextmanager
def _started(spec: wiring.NodeSpec, argv: list[str]) -> Iterator["PerceptionNode"]:
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    node_class = spec.node_class()
    try:
        rclpy.init(args=argv, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(str(error)) from error
    node = node_class.__new__(node_class)  # so that one that refuses to start is destroyed too
    try:
        node.__init__()
        wiring.refuse_unknown(name for name in node.parameters.undeclared() if "." not in name)
        yield node
    finally:
        if hasattr(node, "health"):  # the base class got that far
            node.destroy_node()  # which tells the others at once, and frees the shared memory
        rclpy.shutdown()


def _serve(node: "PerceptionNode", watchdog: Watchdog) -> None:
    from feature_matching_ros.ros.node.spin import spin

    gc.freeze()  # a full collection over Numba's objects would take several frames' time
    watchdog.arm(node.node_settings.stall_timeout_s, node.say_stuck)
    node.get_logger().info("ready")
    spin([node], watchdog.goes_on)
