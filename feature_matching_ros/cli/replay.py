"""`feature-matching replay`: a recording through the nodes."""

import argparse
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from feature_matching_ros.cli.node_options import add_node_options, chosen_nodes
from feature_matching_ros.support.errors import InputError

if TYPE_CHECKING:
    from feature_matching_ros.evaluation.results import Results

CAUSES_NAMED = 3  # the report has them all


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input",
        type=Path,
        help="a ROS 2 or ROS 1 bag, a folder of KITTI, EuRoC or TUM RGB-D, a video or images",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the results")
    add_node_options(parser)
    parser.add_argument(
        "--calibration",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="of ROS (left, then right), Kalibr, EuRoC or OpenCV, in place of the recording's own",
    )
    parser.add_argument(
        "--rate",
        type=float,
        metavar="R",
        help="play at R times real time, with real drops (default: wait for the nodes)",
    )
    parser.add_argument("--record", action="store_true", help="write the nodes' topics to DIR/bag")
    parser.add_argument("--video", action="store_true", help="write an annotated DIR/video.mp4")


def run(arguments: argparse.Namespace) -> None:
    path, folder = arguments.input, arguments.out
    if arguments.rate is not None and not 0 < arguments.rate < math.inf:
        raise InputError(f"--rate must be above 0, not {arguments.rate:g}")
    _check_overlap(arguments)
    nodes, parameters, remappings = chosen_nodes(arguments)

    from feature_matching_ros.replay.setup import open_for_nodes

    recording = open_for_nodes(path, nodes, parameters, remappings, arguments.calibration)

    from feature_matching_ros.replay.player import ReplayOptions, replay

    options = ReplayOptions(
        [node.name for node in nodes],
        parameters,
        remappings,
        rate=arguments.rate,
        record=arguments.record,
        video=arguments.video,
        composed=arguments.composed,
    )
    results = replay(recording, folder, options)
    print_results(results, folder)
    if not results.interrupted:
        _check(results, recording.must_be_whole)


def print_results(results: "Results", folder: Path) -> None:
    from feature_matching_ros.evaluation.report import headline
    from feature_matching_ros.evaluation.warning_intervals import most_common_causes

    for warning in results.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    if results.frames:
        print(", ".join(f"{each.value} {each.label}" for each in headline(results)))
        if results.map_summary:
            print(results.map_summary)
        for cause, count in most_common_causes(results, CAUSES_NAMED):
            print(f"In {count} of {len(results.frames)} frames: {cause}")
        print(f"The results {'so far ' * results.interrupted}are in {folder}: open report.html")


def _check_overlap(arguments: argparse.Namespace) -> None:
    """A recording's folder may hold its true poses, and it may be an earlier replay's output."""
    path, folder = arguments.input.resolve(), arguments.out.resolve()
    if (
        folder == (path.parent if path.name == "metadata.yaml" else path)
        or (arguments.record and path.is_relative_to(folder / "bag"))
        or (arguments.video and path == folder / "video.mp4")
    ):
        raise InputError(
            f"the results would overwrite files of {arguments.input}: choose another --out"
        )


def _check(results: "Results", must_be_whole: bool) -> None:
    """A replay fails if a file was unreadable, or if a node could use no frame at all."""
    frames = results.frames
    faults = [frame.fault for frame in frames if frame.fault]
    if faults and (must_be_whole or len(faults) == len(frames)):
        raise InputError(f"{len(faults)} of {len(frames)} frames could not be read: {faults[0]}")
    if not frames:
        raise InputError(f"{results.recording} has no frames")
    for node in results.nodes:
        statuses = [frame.statuses[node] for frame in frames if node in frame.statuses]
        if statuses and all(status.state == "skipped" for status in statuses):
            raise InputError(
                f"{node} could use no frame of {results.recording}: {statuses[0].cause}"
            )
