"""`feature-matching run`: the live nodes, in the caller's ROS domain."""

import argparse
import signal
import sys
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
        nodes, parameters, remappings = chosen_nodes(arguments)
        commands = wiring.commands(nodes, parameters, remappings, arguments.composed)
        for name, groups in wiring.unused_parameters(nodes, parameters).items():
            print(f"warning: {name} is not used: add {groups} to --nodes", file=sys.stderr)
        with NodeProcesses(commands) as processes:
            while True:
                time.sleep(0.2)
                processes.restart_ended()
    except KeyboardInterrupt:
        pass  # the ordinary way to end
