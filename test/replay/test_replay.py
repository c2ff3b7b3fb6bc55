"""The command, through the real nodes."""

import contextlib
import csv
import json
import shutil
import signal
import sqlite3
import subprocess
import sys

import camera_habits as habits
import cv2
import numpy as np
import pytest
from bag_writing import PERIOD_NS, START_NS, BagWriter
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader

from feature_matching_ros.cli.main import main
from feature_matching_ros.evaluation.drift import drift
from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.recordings.pose_files import read_poses
from feature_matching_ros.simulation import Drive, write_kitti
from feature_matching_ros.vehicles.objects import OBJECT

DRIVE = Drive(16)
ODOMETRY = "--nodes", "odometry"


def replay(recording, folder, *options, status=0):
    assert main(["replay", str(recording), "--out", str(folder), *map(str, options)]) == status
    summary = folder / "summary.json"
    return json.loads(summary.read_text()) if summary.exists() else None


def position_error_m(folder):
    found = read_poses(folder / "poses.txt").poses
    return np.linalg.norm((found - DRIVE.poses)[:, :3, 3], axis=1).max()


def recorded(folder, topic):
    with AnyReader([folder / "bag"]) as bag:
        wanted = [each for each in bag.connections if each.topic == topic]
        return [bag.deserialize(data, each.msgtype) for each, _, data in bag.messages(wanted)]


def table(file):
    return list(csv.DictReader(file.read_text().splitlines()))


@pytest.fixture(scope="module")
def sequence(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sequence")
    write_kitti(DRIVE, folder)
    return folder


@pytest.mark.usefixtures("fresh_nodes")
def test_a_sequence_gives_every_result_and_the_same_again_when_composed(sequence, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    summary = replay(sequence, first)
    replay(sequence, second, "--video", "--composed")
    assert [summary[key] for key in ("frames", "tracked", "lost", "dropped")] == [16, 16, 0, 0]
    assert [timing["frames"] for timing in summary["nodes"].values()] == [16] * 4
    assert position_error_m(first) < 0.1
    assert read_poses(first / "trajectory.tum").stamps == pytest.approx(np.arange(16) / 10)
    assert (
        (first / "detections.csv")
        .read_text()
        .startswith("image,left,top,right,bottom,score,track_id,x,y,z,class_id,time_to_collision")
    )
    assert (first / "report.html").read_text().count("data:image/jpeg") >= 5
    for name in ("poses.txt", "trajectory.tum", "base_trajectory.tum", "detections.csv"):
        assert (first / name).read_bytes() == (second / name).read_bytes()
    assert cv2.VideoCapture(str(second / "video.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 16


def test_an_unreadable_frame_is_named_and_costs_only_itself(sequence, tmp_path, capsys):
    broken = shutil.copytree(sequence, tmp_path / "broken")
    (file,) = broken.glob("image_1/000005.*")
    file.write_bytes(file.read_bytes()[:2000])
    summary = replay(broken, tmp_path / "out", *ODOMETRY, status=1)
    assert str(file) in capsys.readouterr().err.splitlines()[-1]
    assert [summary[key] for key in ("frames", "tracked", "lost")] == [16, 15, 1]
    found = read_poses(tmp_path / "out/poses.txt").poses
    assert np.array_equal(found[5], found[4])
    assert np.abs(found[-1] - DRIVE.poses[-1]).max() < 0.1


def test_swapped_cameras_fail_with_the_cause(sequence, tmp_path, capsys):
    for ours, theirs in ("01", "10"):
        shutil.copytree(sequence / f"image_{ours}", tmp_path / f"drive/image_{theirs}")
    shutil.copy(sequence / "calib.txt", tmp_path / "drive")
    assert replay(tmp_path / "drive", tmp_path / "out", *ODOMETRY, status=1)["tracked"] == 0
    assert "images are swapped" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--rate", "0"], "--rate"),
        (["-p", "sensr:=mono"], "did you mean sensor"),
        (["-p", "sensor:=rgbd"], "no rgbd recording"),
        (["-r", "image:=/left"], "not a bag"),
        (["-r", "pose_estimator:odometry:=mine"], "pose_estimator:odometry"),
        (["--calibration", "none.yaml"], "none.yaml does not exist"),
        (["-p", "right_calibration:=right.yaml"], "needs calibration too"),
        (["--nodes", "localization"], "no map"),
        (["--nodes", "localization", "--composed"], "map_localizer: there is no map"),
    ],
)
def test_a_bad_option_is_named(sequence, tmp_path, capsys, options, cause):
    assert replay(sequence, tmp_path, *options, status=1) is None
    assert cause in capsys.readouterr().err


def test_the_recordings_own_poses_are_never_overwritten(sequence):
    truth = (sequence / "poses.txt").read_bytes()
    replay(sequence, sequence, status=1)
    assert (sequence / "poses.txt").read_bytes() == truth


@pytest.mark.parametrize(
    ("name", "options"),
    [("video.mp4", ["--video"]), ("bag/bag.mcap", ["--record"]), ("metadata.yaml", [])],
)
def test_an_input_among_the_results_is_refused(tmp_path, capsys, name, options):
    replay(tmp_path / name, tmp_path, *options, status=1)
    assert "would overwrite" in capsys.readouterr().err


def test_a_mounted_camera_with_wheels_is_recorded_as_the_base(tmp_path):
    calibration = Calibration.from_matrices(*DRIVE.size, p=DRIVE.camera.projections()[0])
    (tmp_path / "camera.yaml").write_text(habits.calibration_yaml(calibration))
    with BagWriter(tmp_path / "drive") as bag:
        bag.transform("base_link", "camera_optical", DRIVE.base_from_camera)
        for frame in DRIVE:
            stamp_ns = START_NS + frame.index * PERIOD_NS
            bag.wheel_speed("/odom", stamp_ns - 1000, 2 * frame.speed_mps)
            bag.image("/front/image_raw/compressed", stamp_ns, habits.compressed_fields(frame.left))
    options = "--calibration", tmp_path / "camera.yaml", "-r", "wheel_odometry:=/odom", "--record"
    replay(tmp_path / "drive", tmp_path, *ODOMETRY, *options, "-r", "__ns:=/car")
    odometry = recorded(tmp_path, "/car/odometry")
    assert [message.child_frame_id for message in odometry] == ["base_link"] * 16
    # The wheels say twice the true speed, and one camera has to believe them.
    assert odometry[-1].pose.pose.position.x == pytest.approx(2 * DRIVE.poses[-1, 2, 3], rel=0.2)
    with (tmp_path / "bag/bag.mcap").open("rb") as file:
        messages = list(make_reader(file, validate_crcs=True).iter_messages("/car/matches"))
    assert [m.log_time for _, _, m in messages] == [START_NS + n * PERIOD_NS for n in range(16)]


def test_a_bag_whose_stamps_repeat_and_go_back_plays_to_its_end(tmp_path):
    calibration = Calibration.from_matrices(*DRIVE.size, p=DRIVE.camera.projections()[0])
    depth = habits.raw_fields(DRIVE[0].depth_m, "32FC1")
    with BagWriter(tmp_path / "drive", "sqlite3") as bag:
        bag.info("/camera_info", START_NS, calibration)
        for tenths in (50, 51, 51, 52, 0, 1, 1):
            bag.image(
                "/image", START_NS + tenths * PERIOD_NS, habits.raw_fields(DRIVE[0].left, "mono8")
            )
            bag.image("/depth/image", START_NS + tenths * PERIOD_NS, depth)
    with contextlib.closing(sqlite3.connect(tmp_path / "drive/drive.db3")) as database, database:
        database.execute("UPDATE messages SET timestamp = id")  # recorded in this order
    summary = replay(tmp_path / "drive", tmp_path, *ODOMETRY)
    assert [summary[key] for key in ("sensor", "frames", "tracked", "skipped")] == ["rgbd", 7, 5, 2]
    assert summary["warnings"] == ["the stamps jump at frame 4: the odometry started afresh there"]


def test_at_a_rate_that_is_too_fast_frames_are_dropped_and_counted(sequence, tmp_path):
    # With SIFT, a frame takes several times as long as reading and sending it does.
    nodes = "--nodes", "odometry,vehicles,image_motion"
    summary = replay(sequence, tmp_path, "--rate", 1e6, *nodes, "-p", "feature:=sift")
    assert summary["frames"] == len(read_poses(tmp_path / "poses.txt").poses) == 16
    assert summary["dropped"] > 0
    assert summary["nodes"]["vehicle_detector"]["frames"] >= 16 - summary["dropped"]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_replay_leaves_its_results_so_far(sequence, tmp_path, signal_number):
    broken = shutil.copytree(sequence, tmp_path / "broken")
    next(broken.glob("image_0/000002.*")).write_bytes(b"")  # its warning shows how far it is
    command = [sys.executable, "-m", "feature_matching_ros", "replay", broken, "--out", tmp_path]
    with subprocess.Popen(
        ["env", "--default-signal=HUP", *command, *ODOMETRY, "--rate", "0.05"],  # even under nohup
        stderr=subprocess.PIPE,
    ) as process:
        next(line for line in process.stderr if b"000002" in line)
        process.send_signal(signal_number)
        assert b"Traceback" not in process.stderr.read()
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (process.returncode, summary["interrupted"]) == (0, True)
    assert 3 <= summary["frames"] == len(read_poses(tmp_path / "poses.txt").poses) < 16


def test_fixes_are_of_the_optical_frame_in_the_frame_of_the_maps_poses(sequence, tmp_path):
    photo_map, truth = tmp_path / "street.map", sequence / "poses.txt"
    assert main(["map", str(sequence), "--out", str(photo_map), "--poses", str(truth)]) == 0
    options = "--nodes", "odometry,localization", "-p", "camera_mount:=[1, 0, 1.65, 0, 0.1, 0]"
    replay(sequence, tmp_path, "--map", photo_map, *options)
    fixes = table(tmp_path / "fixes.csv")
    assert len(fixes) >= 14
    for fix in fixes:
        position = [float(fix[axis]) for axis in "xyz"]
        assert position == pytest.approx(DRIVE.poses[int(fix["frame"]), :3, 3], abs=0.25)
    assert position_error_m(tmp_path) < 0.1
    live = read_poses(tmp_path / "map_trajectory.tum").poses
    assert len(live) >= 13 and np.abs(live - DRIVE.poses[-len(live) :]).max() < 0.25
    replay(sequence, tmp_path / "composed", "--map", photo_map, *options, "--composed")
    for name in ("fixes.csv", "map_trajectory.tum"):
        assert (tmp_path / "composed" / name).read_bytes() == (tmp_path / name).read_bytes()


def test_the_motion_of_uncalibrated_images(tmp_path):
    for number in range(3):
        cv2.imwrite(str(tmp_path / f"{number}.png"), DRIVE[0].left[:, 8 * number :][:, :600])
    replay(tmp_path, tmp_path / "out", "--nodes", "image_motion")
    shifts = {row["image"]: float(row["h13"]) for row in table(tmp_path / "out/image_motion.csv")}
    assert shifts == pytest.approx({"1": -8, "2": -8}, abs=0.5)


def test_a_distorted_bag_needs_no_option(shared_data, tmp_path):
    replay(shared_data / "bags/distorted_stereo", tmp_path, "--record")
    truth = read_poses(shared_data / "bags/distorted_stereo.poses.txt").poses
    assert (
        drift(read_poses(tmp_path / "poses.txt").poses, truth, [10, 20]).translation_percent <= 1.5
    )
    last = recorded(tmp_path, "/odometry")[-1]
    assert last.child_frame_id == "base_link"
    tables = [each.data.view(OBJECT) for each in recorded(tmp_path, "/objects")]
    written_ids = [int(row["track_id"]) for row in table(tmp_path / "detections.csv")]
    assert len(tables) == 25 and np.concatenate(tables)["track_id"].tolist() == written_ids
    assert min(written_ids) == 1
    assert last.pose.pose.position.x == pytest.approx(truth[-1, 2, 3], rel=0.02)


def test_a_resting_camera_stays_put(shared_data, tmp_path):
    assert replay(shared_data / "bags/standstill", tmp_path, *ODOMETRY)["tracked"] == 20
    assert np.linalg.norm(read_poses(tmp_path / "poses.txt").poses[:, :3, 3], axis=1).max() < 0.005


def test_a_plain_video_gives_vehicles(shared_data, tmp_path):
    replay(shared_data / "vehicles/dashcam/test_video.mp4", tmp_path, "--nodes", "vehicles")
    assert len({row["image"] for row in table(tmp_path / "detections.csv")}) > 30
    assert not (tmp_path / "poses.txt").exists()


@pytest.mark.parametrize(
    ("name", "cause"), [("tiny_images", "no camera_info"), ("no_camera.mcap", "has no camera")]
)
def test_a_bag_without_a_usable_camera_says_so(shared_data, tmp_path, capsys, name, cause):
    replay(shared_data / "bags" / name, tmp_path, status=1)
    assert cause in capsys.readouterr().err


def test_odd_bags_give_a_result(shared_data, tmp_path, capsys):
    assert replay(shared_data / "bags/ros1_one_frame.bag", tmp_path, "--video")["frames"] == 1
    assert "In 1 of 1 frames: one camera has no scale" in capsys.readouterr().out
    assert cv2.VideoCapture(str(tmp_path / "video.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 1
    assert replay(shared_data / "bags/tiny_images", tmp_path, "--nodes", "vehicles")["frames"] == 3
