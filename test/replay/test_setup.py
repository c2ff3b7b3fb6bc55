import math

import numpy as np
import pytest

from feature_matching_ros.geometry import poses
from feature_matching_ros.nodes import wiring
from feature_matching_ros.recordings.recording import Recording
from feature_matching_ros.replay.setup import base_from_camera, node_setup

NODES = wiring.select("odometry")
LOOKING_DOWN = (0.3, math.pi / 2, -1.0)


def mounted(base_from_optical):
    transforms = {"camera_optical_frame": ("base_link", base_from_optical)}
    return Recording("drive", "stereo", list, transforms=transforms)


@pytest.mark.parametrize("angles", [LOOKING_DOWN, *np.random.default_rng(0).uniform(-3, 3, (5, 3))])
def test_a_bags_mount_reaches_the_nodes_exactly(angles):
    mount = poses.pose_from(poses.rotation_from_rpy(*angles), (1, 2, 3)) @ poses.BODY_FROM_OPTICAL
    parameters = node_setup(mounted(mount), NODES, {}, {}).parameters
    assert base_from_camera(NODES, parameters) == pytest.approx(mount, abs=1e-9)


def test_a_users_mount_overrides_the_bags():
    given = {"camera_mount": "[0, 0, 2, 0, 0, 0]"}
    parameters = node_setup(mounted(np.eye(4)), NODES, given, {}).parameters
    assert base_from_camera(NODES, parameters)[2, 3] == 2


def test_transforms_that_miss_the_base_frame_are_named():
    recording = mounted(np.eye(4))
    node_setup(recording, NODES, {"base_frame": "chassis"}, {})
    assert "no transform from camera_optical_frame to chassis" in recording.warnings[0]
