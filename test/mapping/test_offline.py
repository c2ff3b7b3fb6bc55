"""The `map` command by SLAM, and the sensors that it uses."""

import dataclasses

import numpy as np
import pytest
from map_scenes import distance

from feature_matching_ros.cli.main import main
from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.rectification import RectifiedImages
from feature_matching_ros.geometry.wheels import WheelSample
from feature_matching_ros.localization import Localizer, PhotoMap
from feature_matching_ros.mapping import Mapper
from feature_matching_ros.mapping.offline import map_recording
from feature_matching_ros.recordings.motion import ImuSamples
from feature_matching_ros.recordings.recording import Recording
from feature_matching_ros.recordings.rectified import RectifiedFrame
from feature_matching_ros.simulation import (
    Drive,
    SimulatedImu,
    SimulatedWheels,
    Street,
    write_kitti,
)

FIRST, ONWARD = Drive(16), Drive(24, start_m=5.0, lane_offset_m=-1.2, seed=1)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    drives = FIRST, ONWARD, Drive(8, Street(seed=5))
    return [write_kitti(drive, tmp_path_factory.mktemp("drive")) for drive in drives]


def run_map(*arguments):
    return main(["map", *map(str, arguments)])


def fix_error_m(path, frame, world_from_map):
    fix = Localizer(PhotoMap(path)).locate(frame.left, FIRST.camera, 0.0)
    return distance(world_from_map @ fix.map_from_camera, frame.world_from_camera)


def test_recordings_are_joined_where_they_meet_and_the_rest_is_named(folders, tmp_path, capsys):
    out, ply = tmp_path / "joined.map", tmp_path / "landmarks.ply"
    assert run_map(*folders, "--out", out, "--ply", ply) == 0
    assert "loops closed: 1; parts not joined: 1" in capsys.readouterr().out
    start = FIRST[0].world_from_camera @ poses.inverse(poses.BODY_FROM_OPTICAL)
    assert fix_error_m(out, ONWARD[-1], start) < 0.2
    header, rows = ply.read_text().split("end_header\n")
    points = np.loadtxt(rows.splitlines())
    assert header.startswith("ply\n") and f"element vertex {len(points)}\n" in header
    assert np.allclose(points, PhotoMap(out).landmark_positions(), atol=1e-3)


def test_extending_keeps_the_old_file_and_the_frame_of_its_poses(folders, tmp_path, capsys):
    old, new = tmp_path / "old.map", tmp_path / "new.map"
    assert run_map(folders[0], "--out", old, "--poses", folders[0] / "poses.txt") == 0
    content = old.read_bytes()
    assert run_map(folders[1], "--out", new, "--extend", old) == 0
    assert old.read_bytes() == content
    assert fix_error_m(new, ONWARD[-1], FIRST[0].world_from_camera) < 0.2
    assert run_map(folders[1], "--out", old, "--extend", tmp_path / "missing.map") != 0
    assert "missing.map does not exist" in capsys.readouterr().err
    assert old.read_bytes() == content


def frames_of(drive, sensor):
    for frame in drive:
        right = frame.right if sensor == "stereo" else None
        depth_m = frame.depth_m if sensor == "rgbd" else None
        images = RectifiedImages(drive.camera, frame.left, right, depth_m, None, np.eye(4))
        yield RectifiedFrame(frame.index, str(frame.index), frame.stamp, images)


def mapped(path, drive, sensor, *, first=None, **recording):
    """`first` gives the first frame the samples of the whole drive."""
    frames = list(frames_of(drive, sensor))
    frames[0] = dataclasses.replace(frames[0], **first or {})
    with Mapper(path) as mapper:
        warnings = map_recording(mapper, Recording("drive", sensor, list, **recording), frames)
    return mapper, warnings


def test_a_depth_camera_makes_a_map(tmp_path):
    mapped(tmp_path / "rgbd.map", FIRST, "rgbd", base_from_camera=FIRST.base_from_camera)
    assert fix_error_m(tmp_path / "rgbd.map", ONWARD[3], FIRST[0].world_from_base) < 0.15


def test_the_wheels_give_one_camera_its_scale(tmp_path):
    samples = SimulatedWheels().samples(FIRST.world_from_base, -0.1, 1.6)
    wheels = tuple(WheelSample(*each) for each in zip(*samples, strict=True))
    path, mount = tmp_path / "mono.map", FIRST.base_from_camera
    mapped(path, FIRST, "mono", first={"wheels": wheels}, base_from_camera=mount)
    assert fix_error_m(path, ONWARD[3], FIRST[0].world_from_base) < 0.4


def test_an_imu_levels_the_map_of_a_tilted_camera(tmp_path):
    drive, imu = (
        dataclasses.replace(FIRST, frames=40, mount=(0, 0, 1.65, 0.1, 0.15, 0)),
        SimulatedImu(),
    )
    stamps, *measured = imu.samples(drive.world_from_base, -0.5, 4.1)
    first = {"imu": (ImuSamples(np.rint(stamps * 1e9).astype(int), *measured),)}
    calibration = imu.calibration(drive.base_from_camera)
    mapper, warnings = mapped(
        tmp_path / "a.map", drive, "stereo", first=first, imu_calibration=calibration
    )
    mapper.keyframes.level()
    true_up = drive[0].world_from_camera[2, :3]
    assert np.allclose(mapper.keyframes.poses[0, 2, :3], true_up, atol=0.03) and not warnings
    _, warnings = mapped(tmp_path / "b.map", Drive(3), "stereo", first=first)
    assert len(warnings) == 1 and "mount is not known" in warnings[0]
