"""One vehicle of `radio_link`: a real object_matcher, fed from the simulated street at 10 Hz.

It appends what the node says to NAME.jsonl, as [topic, the message in hex].
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import rclpy
from two_vehicles import observers

from feature_matching_ros.ros.messages.peer_topics import CORRESPONDENCES, PEER_POSE, UNSEEN_OBJECTS
from feature_matching_ros.ros.messages.topics import Output, header_at
from feature_matching_ros.ros.node.status import status_topic
from feature_matching_ros.ros.object_topics import OBJECTS
from feature_matching_ros.ros.supervision.domain import prepare_node_environment

STATUS = status_topic("object_matcher/status")
RECORDED = {topic.name: topic for topic in (CORRESPONDENCES, PEER_POSE, UNSEEN_OBJECTS, STATUS)}


def main(name, peer, folder, zero):
    # As in docs/two_vehicles.md.
    remappings = f"__ns:=/{name} peer/objects:=/{peer}/objects /diagnostics:=diagnostics"
    command = [sys.executable, "-m", "feature_matching_ros", "run", "--nodes", "collaboration"]
    matcher = subprocess.Popen(command + [f"-r{each}" for each in remappings.split()])
    prepare_node_environment()
    rclpy.init(args=[])
    node, observer = rclpy.create_node("player", namespace=name), observers()["ab".index(name)]
    objects = Output(node, OBJECTS)

    def publish():
        seconds = round(time.time() - float(zero), 3)
        objects.publish(header_at(round(seconds * 1e9), name), observer.see(seconds)[0])

    with open(Path(folder) / f"{name}.jsonl", "a", buffering=1) as log:
        for topic in RECORDED.values():

            def record(message, topic=topic):
                log.write(json.dumps([topic.name, message.hex()]) + "\n")

            node.create_subscription(topic.message_type, topic.name, record, 100, raw=True)
        node.create_timer(0.1, publish)
        while matcher.poll() is None:
            rclpy.spin_once(node, timeout_sec=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
