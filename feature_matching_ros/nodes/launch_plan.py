"""What the arguments of `perception.launch.py` mean. It needs no `launch` package."""

import dataclasses
import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from feature_matching_ros.nodes import wiring
from feature_matching_ros.support.errors import InputError

# Each argument's topic. A launch argument cannot have a slash in its name.
TOPICS = {
    "image": "image",
    "right_image": "right/image",
    "depth_image": "depth/image",
    "imu": "imu",
    "wheel_odometry": "wheel_odometry",
    "peer_objects": "peer/objects",
}
# The parameters that a launch file which includes ours can give as arguments.
PARAMETERS = {
    "sensor": "stereo (the default), rgbd or mono",
    "rectify": "auto (the default), always or never",
    "camera_height": "metres above the ground",
    "camera_mount": "[x, y, z, roll, pitch, yaw] in base_frame, where there is no TF",
    "use_imu": "false to ignore the IMU",
    "imu_mount": "as camera_mount, for the IMU",
    "base_frame": "the vehicle's frame",
    "odom_frame": "the frame of the odometry",
    "map_frame": "the frame of the map",
    "publish_tf": "false if another node publishes the same transforms",
    "planar": "true for a ground robot on a flat floor",
    "map": "the map to localise in, or for mapping to create or extend",
    "use_sim_time": "true to follow /clock",
}
OPTIONS = {
    "preset": "a camera's name in config/presets, or a YAML file of launch arguments",
    "nodes": f"comma-separated, of {', '.join(wiring.GROUPS)}",
    "namespace": "of the nodes and their topics",
    "params_file": "a ROS parameter file; launch arguments override it",
    "bag": "a recording to play once the nodes are ready",
    "rviz": "true to open RViz, and add the visualizer",
    "composed": "true to run all nodes in one process, which takes less CPU and memory",
}
ARGUMENTS = (
    OPTIONS | {name: f"the topic for {topic}" for name, topic in TOPICS.items()} | PARAMETERS
)


@dataclasses.dataclass(frozen=True)
class LaunchPlan:
    nodes: list[wiring.NodeSpec]
    parameters: dict[str, Any]  # as `wiring.route_parameters` takes them
    remappings: dict[str, str]
    namespace: str
    bag: str
    rviz: bool
    composed: bool


def is_top_level(argv: Sequence[str], launch_file: str) -> bool:
    """Whether the command line is ours, and not that of a file which includes ours.

    That file may well have the same name.
    """
    ours = Path(launch_file)
    names_our_package = "feature_matching_ros" in argv and ours.name in argv
    return names_our_package or any(
        word.endswith(ours.name) and Path(word).is_file() and ours.samefile(word) for word in argv
    )


def plan_launch(arguments: Mapping[str, str], presets: Path) -> LaunchPlan:
    """An empty argument counts as not given. One that is no option or topic is a parameter."""
    given: dict[str, Any] = {name: value for name, value in arguments.items() if value}
    if preset := given.pop("preset", ""):
        given = _read_preset(preset, presets) | given
    options = {name: str(given.pop(name, "")) for name in OPTIONS}
    remappings = {topic: str(given.pop(name)) for name, topic in TOPICS.items() if name in given}
    _refuse_unknown(given)

    file, namespace = options["params_file"], options["namespace"]
    from_file = wiring.read_parameters(file, namespace) if file else {}
    parameters = {name: value for name, value in from_file.items() if name not in given} | given
    nodes = wiring.select(options["nodes"], with_map=bool(parameters.get("map")))
    if rviz := _is_true("rviz", options["rviz"]):
        nodes += [node for node in wiring.select("view") if node not in nodes]
    composed = _is_true("composed", options["composed"])
    return LaunchPlan(nodes, parameters, remappings, namespace, options["bag"], rviz, composed)


def _read_preset(name: str, presets: Path) -> dict[str, Any]:
    known = {file.stem: file for file in sorted(presets.glob("*.yaml"))}
    file = known.get(name.lower(), Path(name))
    if not file.is_file():
        raise InputError(f"there is no preset {name}: give a file, or one of {', '.join(known)}")
    try:
        preset = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not YAML: {error}") from error
    if not isinstance(preset, dict):
        raise InputError(f"{file} must have a line `NAME: VALUE` for each launch argument")
    return {str(key): value for key, value in preset.items() if value is not None}


def _refuse_unknown(parameters: Mapping[str, Any]) -> None:
    """`ros2 launch` itself would ignore a misspelt argument."""
    for name in parameters.keys() - PARAMETERS.keys():
        try:
            wiring.refuse_unknown([name.rpartition(":")[2]])
        except InputError:
            for near in difflib.get_close_matches(name, ARGUMENTS, 1, cutoff=0.75):
                raise InputError(f"there is no argument {name}: did you mean {near}?") from None
            raise


def _is_true(name: str, text: str) -> bool:
    if text.lower() not in ("", "false", "0", "true", "1"):
        raise InputError(f"{name} must be true or false, not {text!r}")
    return text.lower() in ("true", "1")
