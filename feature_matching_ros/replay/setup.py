"""Combines a recording with the user's options. This module does not need ROS."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from feature_matching_ros.geometry.calibration_files import read_rig
from feature_matching_ros.nodes import wiring
from feature_matching_ros.recordings.opening import open_recording
from feature_matching_ros.recordings.recording import CALIBRATION_CURE, Recording, Request
from feature_matching_ros.replay.mounts import Mounts
from feature_matching_ros.support.errors import InputError

CAMERA_INPUTS = ("image", "right/image", "depth/image", "camera_info", "right/camera_info")
OTHER_INPUTS = ("imu", "wheel_odometry", "peer/objects")
_FOUND_INPUTS = (*CAMERA_INPUTS, "imu", "wheel_odometry", "truth")  # unless they are remapped
_NEED_CALIBRATION = {"feature_extractor", "map_localizer", "mapper"}
_NEED_SECOND_IMAGE = {"feature_extractor", "mapper"}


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
    rig = read_rig(*files) if files else None
    needs_second_image = _NEED_SECOND_IMAGE.intersection(node.name for node in nodes)
    request = Request(
        sensor=given.get("sensor") if needs_second_image else "mono",
        calibrations=rig.cameras if rig else (),
        topics={name: remappings[name] for name in _FOUND_INPUTS if name in remappings},
        other_topics=others,
        sync_tolerance_s=given.get("sync_tolerance_s", Request.sync_tolerance_s),
        imu_calibration=rig.imu if rig else None,
        base_frame=given.get("base_frame", Request.base_frame),
        depth_unit_m=given.get("depth_unit_m", Request.depth_unit_m),
        check_calibration=given.get("check_calibration", Request.check_calibration),
    )
    recording = open_recording(path, request)
    for name in OTHER_INPUTS:
        if name in remappings and name not in recording.other_topics:
            raise InputError(f"{path} has no messages on {remappings[name]}")
    return recording


@dataclasses.dataclass(frozen=True)
class NodeSetup:
    """The parameters and remappings for `wiring.commands`, and the mounts to publish."""

    parameters: dict[str, Any]
    remappings: dict[str, str]
    mounts: Mounts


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
    given = _given(nodes, parameters)
    implied = {"use_sim_time": True, "sensor": recording.sensor, "rectify": recording.rectify}
    implied["depth_unit_m"] = recording.depth_unit_m
    overridden = {"calibration", "right_calibration", "depth_unit_m"}  # the recording applies them
    if given.get("rectify") == "auto":
        overridden.add("rectify")
    users = {
        key: value for key, value in parameters.items() if key.rpartition(":")[2] not in overridden
    }
    base_frame = given.get("base_frame", Request.base_frame)
    mounts = Mounts(recording, base_frame, given.get("camera_mount", ()))
    if recording.transforms and mounts.camera.remark:
        recording.warnings.append(mounts.camera.remark)
    inputs = _FOUND_INPUTS + OTHER_INPUTS
    outputs = {name: topic for name, topic in remappings.items() if name not in inputs}
    return NodeSetup(implied | users, outputs, mounts)


def _given(nodes: Sequence[wiring.NodeSpec], parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The checked parameters by their plain names. The first node's value counts."""
    routed = wiring.route_parameters(nodes, parameters).values()
    return {name: value for own in reversed(routed) for name, value in own.items()}
