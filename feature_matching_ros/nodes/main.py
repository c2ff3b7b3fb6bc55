"""The entry point of a process that runs one node, or several composed ones."""

import contextlib
import gc
import itertools
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from feature_matching_ros.nodes import wiring
from feature_matching_ros.ros.node.turns import Turns
from feature_matching_ros.ros.supervision.domain import prepare_node_environment
from feature_matching_ros.ros.supervision.processes import REFUSED
from feature_matching_ros.ros.supervision.watchdog import Watchdog
from feature_matching_ros.support.allocator import keep_freed_memory
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.kernel_cache import has_compiled
from feature_matching_ros.support.threads import use_one_thread

if TYPE_CHECKING:  # ROS and NumPy are loaded only once signals are handled and threads are limited
    from feature_matching_ros.ros.node.base import PerceptionNode
    from feature_matching_ros.ros.node.spin import Turn

USAGE = "NODE [NAME:=VALUE ...] [NODE [NAME:=VALUE ...] ...] [--ros-args ...]"
GIL_SWITCH_INTERVAL_S = 0.0002  # Python's 5 ms would let a slow node hold up the odometry
BACKGROUND_NICENESS = 5  # of the other nodes' threads, so that the odometry gets a core first
STARTING_GC_THRESHOLD = 100_000  # imports make many objects, and little garbage
_SECOND_START = "FEATURE_MATCHING_SECOND_START"


def main() -> NoReturn:
    """Runs the node that the executable is named after."""
    run({Path(sys.argv[0]).name: []}, sys.argv)


def composed() -> NoReturn:
    """Runs the nodes that the arguments name, each followed by parameters of its own."""
    words = list(itertools.takewhile(lambda word: word != "--ros-args", sys.argv[1:]))
    parameters: dict[str, list[str]] = {}
    for word in words:
        if word in wiring.NODES:
            parameters[word] = []
        elif parameters and ":=" in word:
            parameters[next(reversed(parameters))].append(word)
        else:
            parameters.clear()
            break
    if not parameters:
        print(f"usage: {USAGE}\nThe nodes are {', '.join(wiring.NODES)}", file=sys.stderr)
        sys.exit(REFUSED)
    run(parameters, [sys.argv[0], *sys.argv[1 + len(words) :]])


def run(parameters: Mapping[str, Sequence[str]], argv: list[str]) -> NoReturn:
    """`parameters` has each node's name and its own `NAME:=VALUE`. `argv` is for them all."""
    names = [name for name in wiring.NODES if name in parameters]  # in the order of the data
    watchdog, name = Watchdog(",".join(names)), names[0]
    use_one_thread()
    usual_thresholds = gc.get_threshold()
    gc.set_threshold(STARTING_GC_THRESHOLD)
    try:
        prepare_node_environment()
        with contextlib.ExitStack() as stack:
            stack.enter_context(_ros(argv))
            nodes = {}
            for name in names:
                nodes[name] = stack.enter_context(_started(name, parameters[name]))
            must_restart = has_compiled() and not os.environ.get(_SECOND_START)
            if not must_restart:
                gc.freeze()  # a full collection over Numba's objects would take several frames
                gc.set_threshold(*usual_thresholds)
                _serve(nodes, watchdog)
    except (InputError, OSError) as error:
        print(f"{name}: {error}", file=sys.stderr, flush=True)
        os._exit(REFUSED)
    if must_restart and not watchdog.is_stopping:
        # The compiler keeps hundreds of MB. A fresh process only loads its results.
        os.execve(sys.executable, sys.orig_argv, os.environ | {_SECOND_START: "1"})
    os._exit(0)  # unloading Numba takes longer than all the rest of ending


@contextlib.contextmanager
def _ros(argv: list[str]) -> Iterator[None]:
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    try:
        rclpy.init(args=argv, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(str(error)) from error
    try:
        yield
    finally:
        rclpy.shutdown()


@contextlib.contextmanager
def _started(name: str, parameters: Sequence[str]) -> Iterator["PerceptionNode"]:
    node_class = wiring.NODES[name].node_class()
    node = node_class.__new__(node_class)  # so that one that refuses to start is destroyed too
    node.own_arguments = ["--ros-args", *(word for each in parameters for word in ("-p", each))]
    try:
        node.__init__()
        wiring.refuse_unknown(name for name in node.parameters.undeclared() if "." not in name)
        yield node
    finally:
        if hasattr(node, "health"):  # the base class got that far
            node.destroy_node()  # which tells the others at once, and frees the shared memory


def _serve(nodes: Mapping[str, "PerceptionNode"], watchdog: Watchdog) -> None:
    chains: dict[str, list[PerceptionNode]] = {}
    for name, node in nodes.items():
        chains.setdefault(wiring.NODES[name].thread, []).append(node)
    keep_freed_memory()
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_S)
    turns, servers = Turns(), []
    for name, chain in chains.items():
        is_background = "odometry" in chains and name != "odometry"
        takes_turns = is_background and wiring.NODES[name].is_costly
        turn = turns.take if takes_turns else contextlib.nullcontext
        servers.append(_server(chain, watchdog, is_background, turn))
    first, *others = servers
    threads = [threading.Thread(target=serve, daemon=True) for serve in others]
    for thread in threads:
        thread.start()
    first()
    for thread in threads:
        thread.join()


def _server(
    chain: Sequence["PerceptionNode"], watchdog: Watchdog, is_background: bool, turn: "Turn"
) -> Callable[[], None]:
    from feature_matching_ros.ros.node.spin import spin

    def report_stall(stalled_s: float) -> None:
        for node in chain:
            node.diagnostics.report_stall(stalled_s)

    def serve() -> None:
        if is_background:
            os.nice(BACKGROUND_NICENESS)  # on Linux, of this thread only
        timeout_s = max(node.node_settings.stall_timeout_s for node in chain)
        goes_on = watchdog.watch(timeout_s, report_stall)
        for node in chain:
            node.get_logger().info("ready")
        try:
            spin(chain, goes_on, turn)
        except Exception:  # a fault in a callback only skips its frame: this one is the executor's
            traceback.print_exc()
            os._exit(1)

    return serve
