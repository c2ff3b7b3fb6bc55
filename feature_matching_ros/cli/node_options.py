"""The options that choose and set up nodes, for each command that starts any."""

import argparse
from pathlib import Path
from typing import Any

from feature_matching_ros.nodes import wiring
from feature_matching_ros.support.errors import InputError


def add_node_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--nodes",
        metavar="LIST",
        help=f"comma-separated, of {', '.join(wiring.GROUPS)} "
        "(default: the first two, and localization with --map)",
    )
    parser.add_argument(
        "--composed", action="store_true", help="run all nodes in one process: less CPU and memory"
    )
    parser.add_argument(
        "--map",
        type=Path,
        metavar="FILE",
        help="the map to localise in, or for mapping to create or extend",
    )
    parser.add_argument(
        "--params-file", type=Path, metavar="FILE", help="a ROS parameter file; -p overrides it"
    )
    for short, long, metavar, summary in (
        ("-p", "--param", "NAME:=VALUE", "a parameter, for each node that has it"),
        ("-r", "--remap", "FROM:=TO", "another name for a topic: image:=/camera/image_raw"),
    ):
        parser.add_argument(short, long, action="append", default=[], metavar=metavar, help=summary)


def chosen_nodes(
    arguments: argparse.Namespace,
) -> tuple[list[wiring.NodeSpec], dict[str, Any], dict[str, str]]:
    """The nodes, their parameters and their remappings, as `wiring.commands` takes them."""
    remappings, parameters = wiring.assignments(arguments.remap), {}
    if arguments.params_file:
        parameters = wiring.read_parameters(arguments.params_file, remappings.get("__ns", ""))
    for name, value in wiring.assignments(arguments.param).items():
        parameters.pop(name, None)  # so that it comes last, after the file's `NODE:NAME`
        parameters[name] = value
    if arguments.map:
        parameters["map"] = str(arguments.map)
    nodes = wiring.select(arguments.nodes, with_map=bool(parameters.get("map")))
    is_mapping = any(node.name == "mapper" for node in nodes)
    if arguments.map and not is_mapping and not arguments.map.is_file():
        raise InputError(f"the map {arguments.map} does not exist")
    return nodes, parameters, remappings
