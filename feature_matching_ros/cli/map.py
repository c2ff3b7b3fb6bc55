"""`map`: a map by SLAM on recordings, or from geo-referenced overhead photos."""

import argparse
import signal
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        type=Path,
        metavar="INPUT",
        help="bags or folders, as for replay; or GeoTIFFs and images with world files, "
        "or folders of them",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the map to write")
    parser.add_argument(
        "--extend", type=Path, metavar="OLD", help="a map to start from; it may be --out itself"
    )
    parser.add_argument("--ply", type=Path, metavar="FILE", help="also write the landmarks as PLY")
    parser.add_argument(
        "--sensor", choices=("stereo", "rgbd", "mono"), help="(default: what the recording has)"
    )
    parser.add_argument(
        "--camera-height",
        type=float,
        default=0.0,
        metavar="METRES",
        help="over the ground: it gives one camera a scale",
    )
    parser.add_argument(
        "--camera-mount",
        type=float,
        nargs=6,
        metavar=("X", "Y", "Z", "ROLL", "PITCH", "YAW"),
        help="of the camera's body frame in the base frame, in metres and radians (default: TF)",
    )
    parser.add_argument(
        "--poses",
        type=Path,
        metavar="FILE",
        help="poses of the left optical frame or of the base, as KITTI or TUM rows (default: SLAM)",
    )
    parser.add_argument(
        "--calibration",
        type=Path,
        nargs="+",
        default=[],
        metavar="FILE",
        help="calibration files, left then right, in place of the recording's own",
    )
    parser.add_argument(
        "-r",
        "--remap",
        action="append",
        default=[],
        metavar="FROM:=TO",
        help="a bag's topic for image, right/image, depth/image, imu or wheel_odometry",
    )


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from feature_matching_ros.geometry.calibration_files import read_rig
    from feature_matching_ros.geometry.poses import base_from_optical
    from feature_matching_ros.localization.building import build_map
    from feature_matching_ros.nodes.wiring import assignments
    from feature_matching_ros.odometry import EstimatorSettings
    from feature_matching_ros.recordings.recording import Request
    from feature_matching_ros.support.errors import InputError
    from feature_matching_ros.support.files import check_output

    for number in (signal.SIGTERM, signal.SIGHUP):  # so that no partial file is left
        signal.signal(number, signal.default_int_handler)
    if not np.isfinite(mount := arguments.camera_mount or []).all():
        raise InputError(f"--camera-mount must be finite, not {mount}")
    if arguments.ply:
        others = [*arguments.inputs, arguments.out, arguments.extend, arguments.poses]
        if arguments.ply.resolve() in (path.resolve() for path in others if path):
            raise InputError(f"--ply would overwrite {arguments.ply}")
        check_output(arguments.ply)
    rig = read_rig(*arguments.calibration) if arguments.calibration else None
    request = Request(
        arguments.sensor,
        rig.cameras if rig else (),
        assignments(arguments.remap),
        imu_calibration=rig.imu if rig else None,
    )
    built = build_map(
        arguments.inputs,
        arguments.out,
        arguments.poses,
        request,
        extend=arguments.extend,
        base_from_camera=base_from_optical(mount) if mount else None,
        odometry=EstimatorSettings(camera_height=arguments.camera_height),
    )
    for warning in built.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    megabytes = arguments.out.stat().st_size / 1e6
    print(f"{arguments.out}: {built.photo_count} views, {megabytes:.1f} MB, in {built.frame}")
    print(f"loops closed: {built.loop_closures}; parts not joined: {built.unjoined_parts}")
    if built.unjoined_parts:
        print("Such a part gives no fixes until a drive passes through both it and the map.")
    if arguments.ply:
        _write_ply(arguments.ply, arguments.out)


def _write_ply(path: Path, map_file: Path) -> None:
    import numpy as np

    from feature_matching_ros.localization.map_file import PhotoMap
    from feature_matching_ros.support.files import written_whole

    points = PhotoMap(map_file).landmark_positions()
    properties = "".join(f"property double {axis}\n" for axis in "xyz")
    header = f"ply\nformat ascii 1.0\nelement vertex {len(points)}\n{properties}end_header"
    with written_whole(path) as partial:
        np.savetxt(partial, points, "%.3f", header=header, comments="")
