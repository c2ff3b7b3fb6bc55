"""Names the options and inputs of a replay that no running node can use."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from feature_matching_ros.nodes import wiring
from feature_matching_ros.recordings.recording import Recording

# The node that reads each input other than the camera.
_READERS = {
    "imu": "pose_estimator",
    "wheel_odometry": "pose_estimator",
    "peer/objects": "object_matcher",
}
_SECOND_IMAGES = {"right/image": "stereo", "right/camera_info": "stereo", "depth/image": "rgbd"}


def unused_inputs(
    recording: Recording,
    nodes: Sequence[wiring.NodeSpec],
    parameters: Mapping[str, Any],
    remappings: Mapping[str, str],
) -> Iterator[str]:
    """A warning for each. `parameters` and `remappings` are the user's own."""
    running = {node.name for node in nodes}
    for key, value in parameters.items():
        name = key.rpartition(":")[2]
        if not any(wiring.route_parameters(nodes, {key: value}).values()):
            owners = [node for node in wiring.NODES.values() if name in node.fields()]
            yield _not_running(key, [n for n in owners if key in (name, f"{n.name}:{name}")])
        elif name == "camera_height" and recording.missing_calibration:
            yield f"{key} is not used without a calibration: {recording.missing_calibration}"
    for name in remappings:
        if name in _READERS and _READERS[name] not in running:
            yield _not_running(name, [wiring.NODES[_READERS[name]]])
        elif _SECOND_IMAGES.get(name, recording.sensor) != recording.sensor:
            yield f"{name} is not used, as the recording is played as {recording.sensor}"


def _not_running(name: str, readers: Sequence[wiring.NodeSpec]) -> str:
    groups = " or ".join(dict.fromkeys(node.group for node in readers))
    return f"{name} is not used: add {groups} to --nodes"
