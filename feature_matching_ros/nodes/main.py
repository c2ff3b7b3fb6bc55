"""The entry point of every node's process."""

import os
import sys
from pathlib import Path
from typing import NoReturn

from feature_matching_ros.nodes import wiring
from feature_matching_ros.ros.domain import prepare_node_environment
from feature_matching_ros.ros.processes import REFUSED
from feature_matching_ros.ros.watchdog import Watchdog
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.threads import use_one_thread


def main() -> NoReturn:
    """Runs the node that the executable is named after."""
    run(wiring.NODES[Path(sys.argv[0]).name], sys.argv)


def run(spec: wiring.NodeSpec, argv: list[str]) -> NoReturn:
    watchdog = Watchdog(spec.name)
    use_one_thread()
    prepare_node_environment()
    status = 0
    try:
        _serve(spec, argv, watchdog)
    except (InputError, OSError) as error:
        print(f"{spec.name}: {error}", file=sys.stderr, flush=True)
        status = REFUSED
    os._exit(status)  # unloading Numba takes longer than all the rest of ending


def _serve(spec: wiring.NodeSpec, argv: list[str], watchdog: Watchdog) -> None:
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    from feature_matching_ros.ros.spin import spin

    node_class = spec.node_class()
    try:
        rclpy.init(args=argv, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(str(error)) from error
    node = node_class.__new__(node_class)
    try:
        node.__init__()
        wiring.refuse_unknown(name for name in node.parameters.undeclared() if "." not in name)
        watchdog.arm(node.node_settings.stall_timeout_s, node.say_stuck)
        node.get_logger().info("ready")
        spin(node, watchdog.goes_on)
    finally:
        node.destroy_node()  # which tells the others at once, and frees the shared memory
        rclpy.shutdown()
