import math

import numpy as np
import pytest

from feature_matching_ros.evaluation.results import FrameResult
from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.imu import ImuCalibration
from feature_matching_ros.nodes import wiring
from feature_matching_ros.recordings.recording import Frame, Recording, StampedTruth
from feature_matching_ros.replay.broadcast import as_launch_advice
from feature_matching_ros.replay.mounts import Mounts
from feature_matching_ros.replay.setup import node_setup
from feature_matching_ros.replay.unused_inputs import unused_inputs
from feature_matching_ros.support.errors import InputError

NODES = wiring.select("odometry")
OPTICAL = "camera_optical_frame"
LOOKING_DOWN = poses.base_from_optical((1, 2, 3, 0.3, math.pi / 2, -1.0))
SOME_POSE = poses.exp(np.array([0.3, -0.2, 0.1, 1.0, 0.5, -2.0]))


def mounted(base_from_optical, **more_links):
    transforms = {OPTICAL: ("base_link", base_from_optical), **more_links}
    return Recording("drive", "stereo", list, transforms=transforms)


def truth_of(frame_id):
    return StampedTruth(np.zeros(0), np.zeros((0, 4, 4)), frame_id, "/ground_truth")


def test_a_users_mount_overrides_the_bags():
    recording, given = mounted(LOOKING_DOWN), {"camera_mount": "[0, 0, 2, 0, 0, 0]"}
    own, users = (node_setup(recording, NODES, each, {}).mounts.camera for each in ({}, given))
    assert own.base_from_camera == pytest.approx(LOOKING_DOWN, abs=1e-15)
    assert users.base_from_camera[2, 3] == 2


def test_transforms_that_miss_the_base_frame_are_named():
    recording = mounted(np.eye(4))
    node_setup(recording, NODES, {"base_frame": "chassis"}, {})
    assert "no transform from camera_optical_frame to chassis" in recording.warnings[0]


@pytest.mark.parametrize("frame_id", ["", "base_link", "marker", OPTICAL])
def test_the_truth_is_moved_to_the_optical_frame(frame_id):
    mounts = Mounts(mounted(LOOKING_DOWN, marker=("base_link", SOME_POSE)))
    base_from_truth = {"marker": SOME_POSE, OPTICAL: LOOKING_DOWN}.get(frame_id, np.eye(4))
    found = mounts.truth_from_camera(truth_of(frame_id), [])
    assert base_from_truth @ found == pytest.approx(LOOKING_DOWN)


@pytest.mark.parametrize("frame_id", ["", "base_link", "marker"])
def test_a_truth_of_an_unconnected_frame_is_not_guessed_at(frame_id):
    with pytest.raises(InputError, match="no transform"):
        Mounts(Recording("drive", "stereo", list)).truth_from_camera(truth_of(frame_id), [])


def test_a_joint_moves_the_camera_relative_to_the_imu_and_the_truth_of_the_base():
    recording = mounted(np.eye(4), imu=("base_link", SOME_POSE))
    recording.imu_calibration = ImuCalibration(SOME_POSE, time_offset_s=0.01)
    mounts, frames = Mounts(recording), []
    for pose in (poses.BODY_FROM_OPTICAL, LOOKING_DOWN):
        frame = Frame("", 0, transforms={OPTICAL: ("base_link", pose)})
        assert mounts.follow(frame) and not mounts.follow(frame)
        assert pose @ mounts.imu.camera_from_imu == pytest.approx(SOME_POSE)
        frames.append(FrameResult(0, "", 0, base_from_camera=mounts.camera.base_from_camera))
    assert mounts.imu.time_offset_s == 0.01
    found = mounts.truth_from_camera(truth_of("base_link"), frames)
    assert found == pytest.approx(np.array([poses.BODY_FROM_OPTICAL, LOOKING_DOWN]))


@pytest.mark.parametrize(
    ("nodes", "parameters", "remappings", "warning"),
    [
        ("odometry", {"map": "a.map"}, {}, "map is not used: add localization"),
        ("vehicles", {"planar": True}, {}, "planar is not used: add odometry to --nodes"),
        ("vehicles", {}, {"imu": "/imu/data"}, "imu is not used: add odometry to --nodes"),
        ("vehicles", {}, {"depth/image": "/depth"}, "depth/image is not used"),
        ("vehicles", {"camera_height": 1.5}, {}, "camera_height is not used without a calibration"),
        ("vehicles", {"use_sim_time": True}, {"objects": "cars"}, ""),
    ],
)
def test_an_unused_input_is_named(nodes, parameters, remappings, warning):
    video = Recording("a.mp4", "mono", list, missing_calibration="a video has no calibration")
    warnings = list(unused_inputs(video, wiring.select(nodes), parameters, remappings))
    assert [each[: len(warning)] for each in warnings] == [warning] * bool(warning)


def test_advice_under_ros2_launch_gives_its_arguments():
    advice = "with:\n  -r image:=/a-r/b -r right/image:=/c\nor -p sensor:=mono, or --nodes vehicles"
    expected = "with:\n  image:=/a-r/b right_image:=/c\nor sensor:=mono, or nodes:=vehicles"
    assert as_launch_advice(advice) == expected
