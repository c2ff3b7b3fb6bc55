"""Stamps and clocks that misbehave, and a camera that is too fast."""

import itertools
import signal
import sys
import time

import numpy as np
import pytest
from odometry_rig import MOUNT, START, Rig, assert_near, is_unknown, true_motion
from ros_harness import START_PATIENCE_S, Graph, header
from rosbags.highlevel import AnyReader
from rosgraph_msgs.msg import Clock
from sensor_msgs import msg

from feature_matching_ros.ros.messages.odometry_topics import KEYPOINTS
from feature_matching_ros.ros.messages.pose_topics import ODOMETRY
from feature_matching_ros.ros.messages.topics import seconds
from feature_matching_ros.ros.node.base import SILENCE_S
from feature_matching_ros.tracking.keypoints import KEYPOINT


def test_bad_stamps_are_named_and_cost_one_frame_each():
    with Rig({"camera_mount": MOUNT}) as rig:
        rig.connect()
        rig.drive_through(range(3))
        epoch = rig.epoch(START + 0.2)
        bad = {0.0: "zero", START + 0.3: "repeated", START + 0.25: "out of order"}
        for index, (stamp, cause) in enumerate(bad.items(), 3):
            status = rig.status("feature_extractor", rig.send(index, stamp))
            assert status.values["state"] == "skipped" and cause in status.values["cause"]
            assert status.values["published"] == ""
            motion = rig.step(index)
            assert abs(motion.twist[0] - 8) < 0.3
        assert_near(motion.pose, true_motion(rig.frames[0], rig.frames[5]))
        assert rig.epoch(START + 0.5) == epoch


def test_a_jump_forward_keeps_the_pose_and_a_jump_back_starts_again():
    with Rig({"camera_mount": MOUNT}) as rig:
        rig.connect()
        before = rig.drive_through(range(4))[-1]
        epochs = {rig.epoch(START + 0.3)}
        after = rig.drive_through(range(20, 24), shift_s=3600)[0]
        epochs.add(rig.epoch(START + 3602.3))
        np.testing.assert_allclose(after.pose, before.pose, atol=1e-9)
        assert is_unknown(after.twist_covariance) and 8**2 < after.covariance[0, 0] < 1e6
        again = rig.drive_through(range(4), shift_s=-50)[0]
        epochs.add(rig.epoch(START - 49.7))
        np.testing.assert_allclose(again.pose, np.eye(4), atol=1e-9)
        assert len(epochs) == 3 and "the stamps jumped back" in rig.log()


def test_stamps_away_from_the_computers_clock_are_named():
    with Rig({"camera_mount": MOUNT}) as rig:
        rig.connect()
        rig.drive_through(range(3), shift_s=time.time() + 1000 - START)
        warning = rig.warning(
            "ahead of this computer's clock",
            "feature_extractor",
            meanwhile=lambda: rig.step(2, time.time() + 1000.3),
        )
        assert 900 < float(warning.split("the stamps are ")[1].split()[0]) <= 1001


def test_a_paused_bag_from_years_ago_raises_no_warning():
    with Rig({"camera_mount": MOUNT, "use_sim_time": True}) as rig:
        clock = rig.node.create_publisher(Clock, "/clock", 1)
        rig.connect()
        rig.wait(lambda: clock.get_subscription_count() == 3, "the nodes to follow /clock")
        clock.publish(Clock(clock=header(START).stamp))
        rig.drive_through(range(3))
        rig.spin(SILENCE_S + 1)

        def is_calm():
            """A node says "waiting" only well after it would have named a silence."""
            said = {(r.message, r.values["frames"]) for r in rig.readiness.reports.values()}
            return said == {("waiting", "3")}

        rig.wait(is_calm, "each node to wait without a warning")
        assert_near(rig.step(3).pose, true_motion(rig.frames[0], rig.frames[3]))


@pytest.mark.separate_processes
def test_the_newest_frame_wins_and_the_others_are_counted():
    with Rig({"camera_mount": MOUNT}) as rig:
        rig.connect()
        rig.step(0)
        extractor = rig.processes.running["feature_extractor"]
        extractor.send_signal(signal.SIGSTOP)
        for index in (1, 2, 3):
            rig.send(index)
        extractor.send_signal(signal.SIGCONT)
        assert_near(
            rig.at(rig.odometry, START + 0.3).pose, true_motion(rig.frames[0], rig.frames[3])
        )
        states = [
            rig.status("feature_extractor", START + i / 10).values["state"] for i in (1, 2, 3)
        ]
        assert states[-1] == "ok" and set(states) <= {"ok", "dropped"}
        dropped = str(states.count("dropped"))
        reports = rig.readiness.reports
        rig.wait(lambda: reports["/feature_extractor"].values["dropped"] == dropped, "the count")


SLOW_MATCHER = """
import time
from feature_matching_ros.nodes import feature_matcher, main
feature_matcher.FeatureMatcher.on_keypoints = lambda *given: time.sleep(len(given[-1]) / 10)
main.run({"feature_matcher": ["max_gap_s:=1e3"]}, [])
"""


def test_a_node_with_time_to_spare_catches_up_on_one_late_frame_but_not_on_two():
    with Graph({"feature_matcher": [sys.executable, "-c", SLOW_MATCHER]}) as graph:
        keypoints, stamps = graph.advertise(KEYPOINTS), itertools.count(1)
        graph.connect()

        def states_after_a_delay(count):
            graph.spin(1.0)
            keypoints.publish(header(next(stamps)), np.zeros(3, KEYPOINT))
            graph.spin(0.1)
            for stamp in (waiting := list(itertools.islice(stamps, count))):
                keypoints.publish(header(stamp), np.zeros(0, KEYPOINT))
            return [graph.status("feature_matcher", stamp).values["state"] for stamp in waiting]

        graph.wait(lambda: states_after_a_delay(2) == ["ok", "ok"], "it to catch up")
        graph.wait(lambda: states_after_a_delay(3) == ["dropped", "dropped", "ok"], "it to drop")


def bag_player(graph, bag):
    """Gives a function that publishes the bag's own bytes, as `ros2 bag play --clock` does."""
    with AnyReader([bag]) as reader:
        connections = [each for each in reader.connections if "sensor_msgs" in each.msgtype]
        messages = [(c.topic, at, bytes(data)) for c, at, data in reader.messages(connections)]
    kinds = {each.topic: getattr(msg, each.msgtype.split("/")[-1]) for each in connections}
    publishers = {topic: graph.node.create_publisher(kinds[topic], topic, 30) for topic in kinds}
    clock = graph.node.create_publisher(Clock, "/clock", 1)
    graph.wait(
        lambda: all(each.get_subscription_count() for each in publishers.values()),
        "the nodes to find the compressed images",
        START_PATIENCE_S,
    )
    graph.connect()

    def play():
        offset_s = time.monotonic() - messages[0][1] / 1e9
        for topic, at_ns, data in messages:
            graph.spin(at_ns / 1e9 + offset_s - time.monotonic())
            clock.publish(Clock(clock=header(at_ns / 1e9).stamp))
            publishers[topic].publish(data)

    return play


def test_a_looping_bag_with_its_clock(shared_data):
    bag = shared_data / "bags" / "distorted_stereo"
    remappings = {"image": "/stereo/left/image_raw", "right/image": "/stereo/right/image_raw"}
    parameters = {"use_sim_time": True, "camera_mount": [1.08, 0, 1.65, 0, 0, 0], "queue_size": 30}
    with Graph("odometry", parameters, remappings) as graph:
        heard, play = graph.record(ODOMETRY), bag_player(graph, bag)
        for count in (25, 50, 75):
            play()
            graph.wait(lambda count=count: len(heard) == count, f"{count} poses")
    stamps = np.reshape([seconds(stamped) for stamped, _ in heard], (3, 25))
    assert (stamps == stamps[0]).all() and (np.diff(stamps) > 0).all()
    truth = np.loadtxt(f"{bag}.poses.txt")[-1].reshape(3, 4)[:, 3]
    for loop in range(3):
        np.testing.assert_allclose(heard[25 * loop][1].pose, np.eye(4), atol=1e-9)
        position = heard[25 * loop + 24][1].pose[:3, 3]
        assert np.linalg.norm(position - [truth[2], -truth[0], -truth[1]]) < 0.03 * truth[2]
