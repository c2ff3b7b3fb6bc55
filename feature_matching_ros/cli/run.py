"""`feature-matching run`: the live nodes, in the caller's ROS domain."""

import argparse
import signal
import time

from feature_matching_ros.cli.node_options import add_node_options, chosen_nodes
from feature_matching_ros.nodes import wiring
from feature_matching_ros.ros.supervision.processes import NodeProcesses


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_node_options(parser)


def run(arguments: argparse.Namespace) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's `&` would ignore it
    try:
        commands = wiring.commands(*chosen_nodes(arguments), composed=arguments.composed)
        with NodeProcesses(commands) as processes:
            while True:
                time.sleep(0.2)
                processes.restart_ended()
    except KeyboardInterrupt:
        pass  # the ordinary way to end
