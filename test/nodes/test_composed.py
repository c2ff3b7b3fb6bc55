"""All nodes in one process behave as they do in processes of their own."""

import itertools
import os
import sys
import time

import numpy as np
import pytest
from odometry_rig import MOUNT, START, Rig
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter
from ros_harness import START_PATIENCE_S, Graph, header

from feature_matching_ros.nodes import wiring
from feature_matching_ros.nodes.main import BACKGROUND_NICENESS
from feature_matching_ros.ros.messages.odometry_topics import KEYPOINTS
from feature_matching_ros.ros.node import turns
from feature_matching_ros.ros.node.intra_process import SharedResults

FAULTY_NODES = """
import sys, time
from feature_matching_ros.nodes import image_motion, main

def on_frame(self, header, frame):
    if header.stamp.nanosec == 0:
        raise ZeroDivisionError
    time.sleep(1000)

image_motion.ImageMotion.on_frame = on_frame
main.composed()
"""


@pytest.fixture
def composed(monkeypatch):
    monkeypatch.setattr(Graph, "composed", True)


def view_from_outside(rig):
    names = sorted(rig.processes.nodes)
    assert set(names) <= set(rig.node.get_node_names())
    queries = (
        rig.node.get_publisher_names_and_types_by_node,
        rig.node.get_subscriber_names_and_types_by_node,
        rig.node.get_service_names_and_types_by_node,
    )
    return [sorted(query(name, "/")) for name in names for query in queries]


def test_the_graph_and_the_results_are_the_same_both_ways(monkeypatch):
    views, results = [], []
    for is_composed in (False, True):
        monkeypatch.setattr(Graph, "composed", is_composed)
        with Rig({"camera_mount": MOUNT}) as rig:
            rig.connect()
            assert len(rig.processes.running) == (1 if is_composed else 3)
            results.append([(each.pose, each.covariance) for each in rig.drive_through(range(6))])
            views.append(view_from_outside(rig))
    assert views[0] == views[1]
    for separate, together in zip(*map(itertools.chain.from_iterable, results), strict=True):
        np.testing.assert_array_equal(separate, together)


def test_a_topic_between_composed_nodes_is_open_to_others(composed):
    with Rig({"camera_mount": MOUNT, "feature_matcher:max_gap_s": 9.0}) as rig:
        rig.connect()
        rig.drive_through(range(3))
        heard, injected = rig.record(KEYPOINTS), rig.advertise(KEYPOINTS)
        reports = rig.readiness.reports
        rig.wait(lambda: "/keypoints=2" in reports["/feature_extractor"].values["subscribers"])
        rig.connect()
        change = [Parameter("max_keypoints", value=200).to_parameter_msg()]
        rig.call("feature_extractor/set_parameters", SetParameters, parameters=change)
        rig.step(3)
        keypoints = rig.at(heard, START + rig.frames[3].stamp)
        assert 0 < len(keypoints) <= 200
        injected.publish(header(START + 1), keypoints)
        rig.at(rig.odometry, START + 1)
        assert "repeated" not in rig.log()  # as it would be if a message came both ways
        for node, gap_s in (("feature_matcher", 9.0), ("pose_estimator", 5.0)):
            response = rig.call(f"{node}/get_parameters", GetParameters, names=["max_gap_s"])
            assert response.values[0].double_value == gap_s


def test_a_node_that_fails_or_hangs_leaves_the_odometry_running():
    nodes, parameters = wiring.select("odometry,image_motion"), {"camera_mount": MOUNT}
    commands = wiring.commands(nodes, parameters | {"stall_timeout_s": 600}, composed=True)
    rig = Rig()
    rig.commands = {
        name: [sys.executable, "-c", FAULTY_NODES, *line[3:]] for name, line in commands.items()
    }
    with rig:
        rig.connect()
        pid = rig.process_of("image_motion").pid
        threads = [int(thread) for thread in os.listdir(f"/proc/{pid}/task")]
        lowest_priority = max(os.getpriority(os.PRIO_PROCESS, thread) for thread in threads)
        assert lowest_priority == min(
            os.getpriority(os.PRIO_PROCESS, pid) + BACKGROUND_NICENESS, 19
        )
        rig.readiness.reports = Forgetful()  # or the harness would fail at the internal error
        rig.step(0)
        assert "ZeroDivisionError" in rig.status("image_motion", START).values["cause"]
        rig.drive_through(range(1, 5))
        rig.warning("stopped answering", "image_motion")
        rig.drive_through(range(5, 8))


class Forgetful(dict):
    def __setitem__(self, key, value):
        pass


def test_a_restarted_process_goes_on_from_its_last_pose(composed):
    with Rig({"camera_mount": MOUNT}) as rig:
        rig.connect()
        before = rig.drive_through(range(4))[-1]
        ((name, process),) = rig.processes.running.items()
        process.kill()
        process.wait()
        rig.processes.start(name)
        stamps = itertools.count(START + 1, 0.001)
        rig.odometry.clear()

        def is_heard():
            rig.driver.send(next(stamps), rig.frames[3].left, rig.frames[3].right)
            rig.spin(0.1)
            return rig.odometry

        rig.wait(is_heard, "poses after the restart", START_PATIENCE_S)
        np.testing.assert_allclose(rig.odometry[0][1].pose, before.pose, atol=0.02)


def test_a_result_is_computed_once_for_equal_messages_only():
    shared, computed = SharedResults(), []

    def decode(user, message):
        return shared.get(user, "decode", message, lambda: computed.append(message) or message * 2)

    for message in (b"1", b"2", b"3"):
        for user in ("extractor", "detector", "mapper"):
            assert decode(user, bytes(bytearray(message))) == message * 2
    assert computed == [b"1", b"1", b"2", b"3"]  # it is shared once a second node has asked


def test_on_two_cores_a_costly_node_waits_for_its_turn_but_not_for_ever(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    shared = turns.Turns()
    for _ in range(2):  # a turn that was never given is not given back
        with shared.take():
            started = time.monotonic()
            with shared.take():
                assert time.monotonic() - started >= turns.PATIENCE_S
