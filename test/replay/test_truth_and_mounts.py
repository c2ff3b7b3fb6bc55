"""Bags with a truth topic, a moving camera or unusable frames, through the real nodes."""

import json

import camera_habits as habits
import numpy as np
import pytest
from bag_writing import PERIOD_NS, START_NS, BagWriter
from rosbags.highlevel import AnyReader
from rosbags.interfaces import QosDurability

from feature_matching_ros.cli.main import main
from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.recordings.pose_files import read_poses
from feature_matching_ros.simulation import Drive

DRIVE = Drive(12, start_m=42, speed_mps=4, mount=(2.0, 0.5, 1.65, 0.0, 0.0, 0.0))
CALIBRATION = Calibration.from_matrices(*DRIVE.size, p=DRIVE.camera.projections()[0])


class RgbdBag(BagWriter):
    def frame(self, stamp_ns, image, depth_m):
        self.info("/camera_info", stamp_ns, CALIBRATION)
        self.image("/image", stamp_ns, habits.raw_fields(image, "mono8"))
        self.image("/depth/image", stamp_ns, habits.raw_fields(depth_m, "32FC1"))


def replay(folder, *options):
    command = ["replay", folder / "drive", "--out", folder, "--nodes", "odometry", *options]
    assert main(list(map(str, command))) == 0
    return json.loads((folder / "summary.json").read_text())


@pytest.fixture(scope="module")
def panning(tmp_path_factory):
    """The camera pans while the vehicle takes a bend. The truth is of the base, between frames."""
    folder = tmp_path_factory.mktemp("panning")
    dense = list(Drive(25, start_m=41.8, speed_mps=4, rate_hz=20))
    with RgbdBag(folder / "drive") as bag:
        for frame in dense[::2]:
            stamp_ns = START_NS + (frame.index - 1) * PERIOD_NS // 2
            bag.odometry(
                "/ground_truth", stamp_ns, frame.world_from_base, frames=("world", "base_link")
            )
        for number, frame in enumerate(dense[1::2]):
            stamp_ns = START_NS + number * PERIOD_NS
            mount = poses.base_from_optical((2.0, 0.5, 1.65, 0, 0, -0.02 * number))
            bag.transform("base_link", "camera_optical", mount, stamp_ns)
            view = DRIVE.street.view(frame.world_from_base @ mount, DRIVE.camera, DRIVE.size)
            bag.frame(stamp_ns, view.image(), view.depth_m)
    true_base = np.array([frame.world_from_base for frame in dense[1::2]])
    return folder, replay(folder, "--record"), poses.inverse(true_base[0]) @ true_base


def test_the_base_is_followed_while_the_camera_pans(panning):
    folder, _, true_base = panning
    found = read_poses(folder / "base_trajectory.tum").poses
    np.testing.assert_allclose(found[:, :3, :3], true_base[:, :3, :3], atol=0.01)
    np.testing.assert_allclose(found[:, :3, 3], true_base[:, :3, 3], atol=0.06)


def test_a_truth_topic_of_the_base_scores_the_camera(panning):
    folder, summary, _ = panning
    assert summary["warnings"] == []
    assert summary["ate_m"]["odometry"] < 0.02
    assert summary["drift"]["translation_percent"] < 2
    assert ">ATE<" in (folder / "report.html").read_text()


def test_the_recorded_bag_keeps_latched_topics_latched(panning):
    with AnyReader([panning[0] / "bag"]) as bag:
        offered = {each.topic: each.ext.offered_qos_profiles for each in bag.connections}
    assert offered["/keypoints/camera_info"][0].durability == QosDurability.TRANSIENT_LOCAL
    assert offered["/odometry"][0].durability == QosDurability.VOLATILE


def test_after_unusable_frames_the_stamps_are_not_blamed(tmp_path, capsys):
    frame = DRIVE[0]
    with RgbdBag(tmp_path / "drive") as bag:
        for number in range(10):
            image = frame.left if number in (0, 1, 9) else frame.left[:50, :99].copy()
            bag.frame(START_NS + number * PERIOD_NS, image, frame.depth_m)
    summary = replay(tmp_path, "-p", "max_gap_s:=0.5")
    terminal = "".join(capsys.readouterr())
    assert summary["skipped"] == 7 and "jump" not in terminal
    assert summary["warnings"] == [
        "no frame was usable for 0.8 s before frame 9: the odometry started afresh there"
    ]
    nodes_warning = "no frame for 0.8 s"  # which is no frame's cause
    assert nodes_warning in terminal and nodes_warning in (tmp_path / "report.html").read_text()
