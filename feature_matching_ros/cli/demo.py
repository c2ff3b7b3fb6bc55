"""`demo`: a simulated drive through the nodes."""

import argparse
import statistics
from pathlib import Path

from feature_matching_ros.cli.replay import print_results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("results/demo"),
        metavar="DIR",
        help="where the results go (default: %(default)s)",
    )
    parser.add_argument("--video", action="store_true", help="also write the annotated video.mp4")


def run(arguments: argparse.Namespace) -> None:
    from feature_matching_ros.replay.demo import (
        map_first_lap,
        play_demo,
        position_errors_m,
        second_lap,
    )

    print(f"SLAM has mapped the first lap; loops closed: {map_first_lap(arguments.out)}")
    lap = second_lap()
    results = play_demo(lap, arguments.out, arguments.video)
    for what, errors_m in position_errors_m(lap, results).items():
        if errors_m:
            print(f"The median error of {what} is {statistics.median(errors_m):.3f} m")
    print_results(results, arguments.out)
