"""Combines a recording with the user's options. This module does not need ROS."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.calibration_files import read_calibration
from feature_matching_ros.nodes import wiring
from feature_matching_ros.recordings.opening import open_recording
from feature_matching_ros.recordings.recording import CALIBRATION_CURE, Recording, Request
from feature_matching_ros.ros.tf.frames import FrameTree
from feature_matching_ros.support.errors import InputError

CAMERA_INPUTS = ("image", "right/image", "depth/image", "camera_info", "right/camera_info")
OTHER_INPUTS = ("wheel_odometry", "peer/objects")
_NEED_CALIBRATION = {"feature_extractor", "map_localizer"}


def open_for_nodes(
    path: str | Path,
    nodes: Sequence[wiring.NodeSpec],
    parameters: Mapping[str, Any],
    remappings: Mapping[str, str],
    calibration_files: Sequence[str | Path] = (),
) -> Recording:
    """Opens the camera that the nodes would receive. Remapping an input chooses a bag's topic."""
    given = _given(nodes, parameters)
    if given.get("right_calibration") and not (given.get("calibration") or calibration_files):
        raise InputError("right_calibration needs calibration too, for the left camera")
    files = calibration_files or [
        given[n] for n in ("calibration", "right_calibration") if given.get(n)
    ]
    others = {"/" + remappings.get(name, name).lstrip("/"): name for name in OTHER_INPUTS}
    request = Request(
        sensor=given.get("sensor") if wiring.NODES["feature_extractor"] in nodes else "mono",
        calibrations=[read_calibration(file) for file in files],
        topics={name: remappings[name] for name in CAMERA_INPUTS if name in remappings},
        other_topics=others,
        colour=True,  # for the debug images
        sync_tolerance_s=given.get("sync_tolerance_s", Request.sync_tolerance_s),
    )
    recording = open_recording(path, request)
    for name in OTHER_INPUTS:
        if name in remappings and name not in recording.other_topics:
            raise InputError(f"{path} has no messages on {remappings[name]}")
    return recording


@dataclasses.dataclass(frozen=True)
class NodeSetup:
    """For `wiring.commands`."""

    parameters: dict[str, Any]
    remappings: dict[str, str]


def node_setup(
    recording: Recording,
    nodes: Sequence[wiring.NodeSpec],
    parameters: Mapping[str, Any],
    remappings: Mapping[str, str],
) -> NodeSetup:
    """The user's choices, over what the recording implies. Its topics play under our own names."""
    if recording.missing_calibration and _NEED_CALIBRATION.intersection(n.name for n in nodes):
        raise InputError(
            f"{recording.missing_calibration}: {CALIBRATION_CURE}, or choose --nodes vehicles"
        )
    implied: dict[str, Any] = {"use_sim_time": True, "sensor": recording.sensor}
    if recording.is_rectified:
        implied["rectify"] = "never"
    given = _given(nodes, parameters)
    if recording.transforms and not given.get("camera_mount"):
        implied["camera_mount"] = _mount(recording, given.get("base_frame", "base_link"))
    # The frames bring the calibration with them, and an empty mount leaves it to the recording.
    settled = {"calibration", "right_calibration", *({"camera_mount"} & implied.keys())}
    if given.get("rectify") == "auto":
        settled.add("rectify")
    users = {
        key: value for key, value in parameters.items() if key.rpartition(":")[2] not in settled
    }
    inputs = CAMERA_INPUTS + OTHER_INPUTS
    return NodeSetup(implied | users, {a: b for a, b in remappings.items() if a not in inputs})


def base_from_camera(nodes: Sequence[wiring.NodeSpec], parameters: Mapping[str, Any]) -> np.ndarray:
    """The optical frame in the frame whose pose the nodes publish."""
    numbers = _given(nodes, parameters).get("camera_mount") or [0.0] * 6
    return poses.base_from_optical(numbers)


def _given(nodes: Sequence[wiring.NodeSpec], parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The checked parameters by their plain names. The first node's value counts."""
    routed = wiring.route_parameters(nodes, parameters).values()
    return {name: value for own in reversed(routed) for name, value in own.items()}


def _mount(recording: Recording, base_frame: str) -> list[float]:
    """The recording's transforms as `camera_mount`, which needs no `tf2_msgs`."""
    mount = FrameTree(recording.transforms).mount(base_frame, recording.frame_id)
    if mount.remark:
        recording.warnings.append(mount.remark)
    if not mount.is_known:
        return []
    base_from_body = mount.base_from_camera @ poses.inverse(poses.BODY_FROM_OPTICAL)
    return [*base_from_body[:3, 3].tolist(), *_roll_pitch_yaw(base_from_body[:3, :3])]


def _roll_pitch_yaw(rotation: np.ndarray) -> tuple[float, float, float]:
    """Yaw is undone first, so that the angles stay exact for a camera that looks straight down."""
    yaw = math.atan2(rotation[1, 0], rotation[0, 0])
    rest = poses.rotation_from_rpy(0, 0, -yaw) @ rotation
    return math.atan2(-rest[1, 2], rest[1, 1]), math.atan2(-rest[2, 0], rest[0, 0]), yaw
