"""`map`: a photo map from a recording, or from geo-referenced overhead photos."""

import argparse
import signal
import sys
from pathlib import Path
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        type=Path,
        metavar="INPUT",
        help="a stereo or RGB-D bag or KITTI folder; or GeoTIFFs and images with world files, "
        "or folders of them",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the map to write")
    parser.add_argument(
        "--poses",
        type=Path,
        metavar="FILE",
        help="the left optical frame's poses, as KITTI or TUM rows (default: from odometry)",
    )
    parser.add_argument(
        "--calibration",
        type=Path,
        nargs="+",
        default=[],
        metavar="FILE",
        help="camera_calibration YAML files, left then right, in place of the recording's own",
    )
    parser.add_argument(
        "-r",
        "--remap",
        action="append",
        default=[],
        metavar="FROM:=TO",
        help="a bag's topic for image, right/image or depth/image, where it has several",
    )


def run(arguments: argparse.Namespace) -> None:
    from feature_matching_ros.geometry.calibration_files import read_calibration
    from feature_matching_ros.localization.building import build_map
    from feature_matching_ros.nodes.wiring import assignments
    from feature_matching_ros.recordings.recording import Request

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no partial file is left
    calibrations = [read_calibration(path) for path in arguments.calibration]
    request = Request(calibrations=calibrations, topics=assignments(arguments.remap))
    built = build_map(arguments.inputs, arguments.out, arguments.poses, request, _base_from_camera)
    for warning in built.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    megabytes = arguments.out.stat().st_size / 1e6
    print(f"{arguments.out}: {built.photo_count} views, {megabytes:.1f} MB, in {built.frame}")


def _base_from_camera(recording: Any) -> Any:
    """From a bag's transforms, so that z is up though the camera is tilted."""
    from feature_matching_ros.ros.tf.frames import FrameTree

    return FrameTree(recording.transforms).mount("base_link", recording.frame_id).base_from_camera
