"""A bag with an IMU, wheels and a blackout, through the real nodes and through the Python API."""

import json

import camera_habits as habits
import numpy as np
import pytest
from bag_writing import START_NS, BagWriter

from feature_matching_ros.cli.main import main
from feature_matching_ros.geometry import Calibration, poses
from feature_matching_ros.odometry import VisualOdometry
from feature_matching_ros.recordings import open_recording, read_poses, rectified_frames
from feature_matching_ros.simulation import Drive, SimulatedImu, SimulatedWheels

DRIVE = Drive(24, start_m=42, speed_mps=4, mount=(1.0, 0.2, 1.65, 0.0, 0.1, 0.0))
IMU = SimulatedImu(mount=(0.4, -0.1, 0.5, np.pi, 0.0, np.pi / 2), time_offset_s=0.01)
DARK = range(14, 19)


def stamp_ns(seconds):
    return START_NS + round(1e9 * seconds)


def write_bag(path):
    sides = zip(("left", "right"), DRIVE.camera.projections(), strict=True)
    with BagWriter(path) as bag:
        bag.transform("base_link", "camera_optical", DRIVE.base_from_camera)
        bag.transform("base_link", "imu_link", IMU.base_from_imu)
        for at, *vectors in zip(*IMU.samples(DRIVE.world_from_base, -0.2, 2.4), strict=True):
            bag.imu("/imu/data", stamp_ns(at), *vectors)
        wheels = SimulatedWheels().samples(DRIVE.world_from_base, -0.2, 2.4)
        for at, velocity, yaw_rate in zip(*wheels, strict=True):
            bag.odometry("/odom", stamp_ns(at), np.eye(4), (*velocity, 0, 0, 0, yaw_rate))
        for side, p in sides:
            bag.info(f"/{side}/camera_info", START_NS, Calibration.from_matrices(*DRIVE.size, p=p))
            for frame in DRIVE:
                image = getattr(frame, side) * np.uint8(frame.index not in DARK)
                bag.image(
                    f"/{side}/image", stamp_ns(frame.stamp), habits.raw_fields(image, "mono8")
                )


def replay(bag, folder, *options):
    assert main(["replay", str(bag), "--out", str(folder), "--nodes", "odometry", *options]) == 0
    return folder


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("motion")
    write_bag(folder / "drive")
    return folder / "drive", replay(folder / "drive", folder / "results")


def test_the_sensors_are_found_and_carry_the_pose_through_the_blackout(replayed):
    summary = json.loads((replayed[1] / "summary.json").read_text())
    assert summary["dead_reckoning"] in (len(DARK), len(DARK) + 1)  # the next frame has no tracks
    assert summary["tracked"] + summary["dead_reckoning"] == len(DRIVE)
    assert summary["warnings"] == []
    assert all("blank view" in cause or "track" in cause for cause in summary["frame_warnings"])
    found = read_poses(replayed[1] / "trajectory.tum").poses
    np.testing.assert_allclose(found, DRIVE.poses, atol=0.08)
    base = read_poses(replayed[1] / "base_trajectory.tum").poses
    of_camera = poses.inverse(base[0] @ DRIVE.base_from_camera) @ base @ DRIVE.base_from_camera
    np.testing.assert_allclose(of_camera, found, atol=1e-6)


def test_the_result_is_the_same_composed_and_with_poses_at_the_imus_rate(replayed, tmp_path):
    replay(replayed[0], tmp_path, "--composed", "--record")
    assert (tmp_path / "poses.txt").read_bytes() == (replayed[1] / "poses.txt").read_bytes()


def test_slam_is_the_same_composed(replayed, tmp_path):
    for name, options in (("separate", []), ("composed", ["--composed"])):
        slam = "--nodes", "odometry,mapping", "--map", str(tmp_path / f"{name}.map")
        replay(replayed[0], tmp_path / name, *slam, *options)
    for file in ("map_trajectory.tum", "optimized_trajectory.tum"):
        one, other = (tmp_path / name / file for name in ("separate", "composed"))
        assert one.read_bytes() == other.read_bytes()


def test_the_python_api_gives_the_same_poses(replayed):
    recording, found = open_recording(replayed[0]), []
    odometry = VisualOdometry(DRIVE.camera, imu=recording.imu_calibration)
    odometry.estimator.base_from_camera = recording.base_from_camera
    for frame in rectified_frames(recording):
        for samples in frame.imu:
            odometry.add_imu(samples.stamps, *samples[1:])
        for sample in frame.wheels:
            odometry.add_wheels(*sample)
        found.append(odometry.track(frame.images.image, frame.images.right, stamp=frame.stamp).pose)
    np.testing.assert_allclose(found, read_poses(replayed[1] / "poses.txt").poses, atol=1e-6)
