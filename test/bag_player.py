"""`bag_player.py BAG LOOPS` publishes a bag's own bytes as `ros2 bag play --clock --loop` does.

It ends when its standard input is closed.
"""

import sys
import time
from pathlib import Path

import rclpy
from ros_harness import header
from rosbags.highlevel import AnyReader
from rosgraph_msgs.msg import Clock
from sensor_msgs import msg


def main(bag, loops):
    rclpy.init()
    node = rclpy.create_node("bag_player")
    clock = node.create_publisher(Clock, "/clock", 1)
    with AnyReader([Path(bag)]) as reader:
        connections = [each for each in reader.connections if "sensor_msgs" in each.msgtype]
        messages = [
            (c.topic, at / 1e9, bytes(data)) for c, at, data in reader.messages(connections)
        ]
    publishers = {
        each.topic: node.create_publisher(getattr(msg, each.msgtype.split("/")[-1]), each.topic, 30)
        for each in connections
    }
    while not all(publisher.get_subscription_count() for publisher in publishers.values()):
        time.sleep(0.05)
    for _ in range(int(loops)):
        offset_s = time.monotonic() - messages[0][1] + 0.1
        for topic, recorded_at, data in messages:
            time.sleep(max(0.0, recorded_at + offset_s - time.monotonic()))
            clock.publish(Clock(clock=header(recorded_at).stamp))
            publishers[topic].publish(data)
    sys.stdin.read()
    rclpy.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
