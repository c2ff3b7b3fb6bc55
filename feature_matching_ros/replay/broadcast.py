"""The process behind the launch argument `bag`: plays a recording to nodes once they are ready."""

import dataclasses
import json
import re
import signal
import sys
import time
from collections.abc import Mapping
from pathlib import Path

import rclpy
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from feature_matching_ros.nodes.launch_plan import TOPICS, LaunchPlan, plan_launch
from feature_matching_ros.recordings.recording import Recording
from feature_matching_ros.replay.camera_feed import CameraFeed
from feature_matching_ros.replay.motion_feed import with_motion_messages
from feature_matching_ros.replay.pacing import Pace, read_ahead
from feature_matching_ros.replay.setup import node_setup, open_for_nodes
from feature_matching_ros.ros.supervision.dds_profile import use_profile
from feature_matching_ros.ros.supervision.processes import REFUSED
from feature_matching_ros.ros.supervision.readiness import Readiness
from feature_matching_ros.support.errors import InputError

LINGER_S = 2.0  # for the last frames to reach their subscribers


def player_arguments(arguments: Mapping[str, str], presets: Path) -> list[str]:
    """Python's arguments for this process, from those of `plan_launch`."""
    return ["-m", __name__, json.dumps(arguments), str(presets)]


def fitted_to_bag(plan: LaunchPlan) -> LaunchPlan:
    """With the sensor and topics that the nodes need for the player."""
    try:
        setup = node_setup(_open(plan), plan.nodes, plan.parameters, plan.remappings)
    except InputError as error:
        raise InputError(as_launch_advice(str(error))) from error
    return dataclasses.replace(plan, parameters=setup.parameters, remappings=setup.remappings)


def as_launch_advice(text: str) -> str:
    """Rewrites the options of `replay` in a message as the arguments that `ros2 launch` takes."""
    for argument, topic in TOPICS.items():
        text = text.replace(f"-r {topic}:=", f"{argument}:=")
    text = re.sub(r"(?<!\S)-p (?=\w+:=)", "", text)
    text = re.sub(r"--nodes (?=\w)", "nodes:=", text)
    return text.replace("--calibration", "calibration:=FILE (and right_calibration:=FILE)")


def broadcast(player: Node, plan: LaunchPlan) -> None:
    """In real time, with `/clock`."""
    recording, log = _open(plan), player.get_logger()
    mounts = node_setup(recording, plan.nodes, plan.parameters, plan.remappings).mounts
    feed = CameraFeed(player, recording, mounts, with_clock=True)
    namespace = player.get_namespace().rstrip("/")
    readiness = Readiness(player, [f"{namespace}/{node.name}" for node in plan.nodes])
    while missing := readiness.missing():
        log.info(f"waiting for {missing}", throttle_duration_sec=10)
        rclpy.spin_once(player, timeout_sec=0.1)

    log.info(f"playing {plan.bag}")
    pace = Pace(1.0)
    for frame in read_ahead(with_motion_messages(recording)):
        time.sleep(max(0.0, pace.due(frame.stamp_ns) - time.monotonic()))
        if frame.fault:
            log.warning(as_launch_advice(frame.fault))
        feed.publish(frame)
    time.sleep(LINGER_S)
    for warning in recording.warnings:
        log.warning(as_launch_advice(warning))
    log.info(f"{plan.bag} has ended")


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    use_profile(publishes_images=True)
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        broadcast(Node("bag_player"), plan_launch(json.loads(sys.argv[1]), Path(sys.argv[2])))
    except (InputError, OSError) as error:
        print(f"bag_player: {as_launch_advice(str(error))}", file=sys.stderr)
        return REFUSED
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # launch forwards the same Ctrl-C again
    finally:
        rclpy.shutdown()
    return 0


def _open(plan: LaunchPlan) -> Recording:
    return open_for_nodes(plan.bag, plan.nodes, plan.parameters, plan.remappings)


if __name__ == "__main__":
    sys.exit(main())
