"""The entry point. Only the chosen command is imported, so that help is instant."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from feature_matching_ros import __version__
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.threads import use_one_thread

# Each names a module of this package with `add_arguments(parser)` and `run(arguments)`.
COMMANDS = {
    "demo": "drive a simulated street through the nodes",
    "run": "start the live nodes, where `ros2 launch` is not installed",
    "replay": "play a recording through the nodes",
    "match": "find the model that maps one photo to another",
    "detect": "find the vehicles in stills",
    "train": "train a vehicle model from crops and labelled frames",
    "map": "build a photo map from a recording or from overhead photos",
    "correspond": "pair two observers' objects in recorded scenes",
    "compile": "compile the kernels now, so that the first start is quick",
}
ISOLATED_COMMANDS = ("demo", "replay")  # their topics must stay on this computer
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    use_one_thread()
    if argv and argv[0] in ISOLATED_COMMANDS:
        from feature_matching_ros.ros.supervision.domain import choose_local_middleware

        choose_local_middleware()
    parser = argparse.ArgumentParser(
        prog="feature-matching", description="Camera perception for ROS 2 vehicles."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command_parser = commands.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:
            command = importlib.import_module(f"{__package__}.{name}")
            command.add_arguments(command_parser)
    arguments = parser.parse_args(argv)
    try:
        command.run(arguments)
    except (InputError, OSError) as error:
        print(f"feature-matching {arguments.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0
