"""`demo`: a simulated drive through the nodes."""

import argparse
from pathlib import Path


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
    from feature_matching_ros.replay.demo import play_demo
    from feature_matching_ros.replay.report import headline

    results = play_demo(arguments.out, arguments.video)
    for figure in headline(results):
        print(f"{figure.value:>14}  {figure.meaning}")
    print(f"The results are in {arguments.out}: open {arguments.out / 'report.html'}")
    if results.interrupted:
        raise KeyboardInterrupt
