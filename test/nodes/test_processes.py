"""Starting, stopping, killing and reconfiguring the nodes' processes."""

import functools
import itertools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from odometry_rig import MOUNT, START, Rig, is_unknown
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter
from ros_harness import START_PATIENCE_S, Graph, header

from feature_matching_ros.ros.messages.odometry_topics import KEYPOINTS
from feature_matching_ros.ros.supervision import processes
from feature_matching_ros.ros.supervision.domain import isolated_domain
from feature_matching_ros.tracking.keypoints import KEYPOINT

NODE = [sys.executable, "-m", "feature_matching_ros.nodes"]
RUN = [sys.executable, "-m", "feature_matching_ros", "run"]
NOISE = np.random.default_rng(0)


def children(process):
    listing = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
    return [int(pid) for pid in listing.split()]


def is_running(pid):
    try:
        return ") Z" not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def read_until_ready(process, count):
    lines = []
    while sum(line.endswith(": ready\n") for line in lines) < count:
        lines.append(process.stderr.readline())
        assert lines[-1], "".join(lines)
    return "".join(lines)


@pytest.fixture
def run():
    with (
        isolated_domain(),
        subprocess.Popen(
            [*RUN, "--nodes", "odometry"], stderr=subprocess.PIPE, text=True
        ) as process,
    ):
        try:
            read_until_ready(process, 3)
            yield process
        finally:
            process.terminate()


def restart(rig, *names, number=signal.SIGKILL):
    for name in names:
        rig.processes.running[name].send_signal(number)
        rig.processes.running[name].wait()
    for name in names:
        rig.processes.start(name)


def pose_after_restart(rig, name, stamps):
    """Of the first frame again, sent until we hear: DDS counts a killed node for a while yet."""
    rig.odometry.clear()
    rig.statuses[name].clear()

    def send():
        """With new noise each time, or the camera would count as frozen."""
        images = rig.frames[0].left, rig.frames[0].right
        noisy = (image ^ NOISE.integers(0, 2, image.shape, np.uint8) for image in images)
        rig.driver.send(stamp := next(stamps), *noisy)
        return stamp

    def is_heard():
        send()
        rig.spin(0.1)
        return rig.odometry and rig.statuses[name]

    rig.wait(is_heard, f"poses after {name} was restarted", START_PATIENCE_S)
    first = rig.odometry[0][1]
    settled = rig.at(rig.odometry, stamp := send())
    rig.status("pose_estimator", stamp)  # the last that is on its way
    return first, settled, rig.epoch(stamp, name)


@pytest.mark.separate_processes
def test_each_node_is_killed_and_the_chain_resumes_where_it_was():
    with Rig({"camera_mount": MOUNT}) as rig:
        rig.connect()
        for index in (3, 2, 1, 0):
            before = rig.step(index, START - 2 * index)  # slowly, so that it can stop at once
        assert before.pose[0, 3] < -2
        epochs = {name: rig.epoch(START, name) for name in rig.commands}
        stamps = itertools.count(START + 1, 0.001)
        for name in rig.commands:
            restart(rig, name)
            first, settled, epoch = pose_after_restart(rig, name, stamps)
            assert epoch != epochs[name]
            assert name != "feature_matcher" or is_unknown(first.covariance)
            for motion in (first, settled):
                np.testing.assert_allclose(motion.pose, before.pose, atol=0.02)
        assert not is_unknown(rig.drive_through(range(6), shift_s=3)[-1].covariance)


@pytest.mark.separate_processes
def test_a_restarted_estimator_inflates_its_covariance_and_a_new_drive_begins_at_the_origin():
    with Rig({"camera_mount": MOUNT}) as rig:
        rig.connect()
        before = rig.drive_through(range(4))[-1]
        restart(rig, "pose_estimator", number=signal.SIGTERM)
        _, after, _ = pose_after_restart(rig, "pose_estimator", itertools.count(START + 2.3, 0.001))
        np.testing.assert_allclose(after.pose, before.pose, atol=0.02)
        assert 2 * 8 < np.sqrt(after.covariance[0, 0]) < 40  # it was doing 8 m/s, 2 s earlier

        restart(rig, "pose_estimator")
        _, looped, _ = pose_after_restart(rig, "pose_estimator", itertools.count(START - 50, 0.001))
        np.testing.assert_allclose(looped.pose, np.eye(4), atol=0.02)

        assert rig.drive_through(range(3))[-1].pose[0, 3] > 1
        restart(rig, *rig.commands)
        _, anew, _ = pose_after_restart(rig, "pose_estimator", itertools.count(START + 1, 0.001))
        np.testing.assert_allclose(anew.pose, np.eye(4), atol=0.02)


@pytest.mark.separate_processes
def test_the_pose_survives_restarts_while_no_frame_has_one():
    with Rig({"camera_mount": MOUNT}) as rig:
        rig.connect()
        before = rig.drive_through(range(4))[-1]
        stamps, blank = itertools.count(START + 1, 0.001), np.zeros_like(rig.frames[0].left)

        def is_heard(name):
            rig.driver.send(next(stamps), blank, blank)
            rig.spin(0.1)
            return rig.statuses[name] and rig.odometry

        for name in rig.commands:
            restart(rig, name)
            rig.statuses[name].clear()
            rig.odometry.clear()
            rig.wait(functools.partial(is_heard, name), name, START_PATIENCE_S)
            for _ in range(2):  # until the estimator has checked its publishers
                rig.warning("", "pose_estimator")
        np.testing.assert_allclose(rig.odometry[-1][1].pose, before.pose, atol=0.02)


@pytest.mark.separate_processes
def test_the_pose_survives_a_process_that_ends_before_it_has_found_its_publishers():
    """As one does that has had to compile a kernel."""
    with Rig({"camera_mount": MOUNT}) as rig:
        rig.connect()
        before = rig.drive_through(range(4))[-1]
        running = rig.processes.running
        publishers = running["feature_extractor"], running["feature_matcher"]
        running["pose_estimator"].kill()
        try:
            for process in publishers:
                process.send_signal(signal.SIGSTOP)  # so that DDS cannot discover it
            command = [*NODE, "pose_estimator"]
            with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as brief:
                read_until_ready(brief, 1)
                brief.terminate()
        finally:
            for process in publishers:
                process.send_signal(signal.SIGCONT)
        restart(rig, "pose_estimator")
        _, after, _ = pose_after_restart(rig, "pose_estimator", itertools.count(START + 2.3, 0.001))
        np.testing.assert_allclose(after.pose, before.pose, atol=0.02)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_run_and_its_nodes_cleanly(run, number):
    nodes = children(run)
    run.send_signal(number)
    assert "Traceback" not in run.stderr.read() and run.wait() == 0
    assert len(nodes) == 3 and not any(map(is_running, nodes))


def test_run_restarts_a_node_and_takes_all_with_it_when_killed(run):
    os.kill(children(run)[0], signal.SIGKILL)
    assert "ended with status -9: restarting it" in read_until_ready(run, 1)
    run.kill()
    run.wait()
    assert "Traceback" not in run.stderr.read()  # it ends when the last node has closed the pipe


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("is_compiling", [False, True])
def test_a_signal_ends_a_node_with_status_0(number, is_compiling, tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)} if is_compiling else {}
    with (
        isolated_domain(),
        subprocess.Popen(
            [*NODE, "feature_extractor"], stderr=subprocess.PIPE, text=True, env=os.environ | cache
        ) as process,
    ):
        assert ("kernels are compiled" if is_compiling else "") in process.stderr.readline()
        process.send_signal(number)
        assert "Traceback" not in process.stderr.read() and process.wait() == 0


def test_a_node_starts_where_its_home_cannot_be_written(monkeypatch):
    for name in ("HOME", "ROS_HOME", "ROS_LOG_DIR", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    with isolated_domain():
        env = os.environ | {"HOME": "/dev/null/home", "ROS_LOG_DIR": ""}  # not even for root
        with subprocess.Popen(
            [*NODE, "navigation_filter"], stderr=subprocess.PIPE, text=True, env=env
        ) as process:
            read_until_ready(process, 1)
            process.terminate()
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ([*RUN, "-p", "camera_hieght:=1"], "did you mean camera_height"),
        ([*RUN, "--nodes", "feature_extractor", "-p", "mask:=none.png"], "none.png does not exist"),
        ([*RUN, "--nodes", "feature_matcher", "-r", "keypoints:=1 2"], "keypoints:=1 2"),
        ([*NODE, "feature_matcher", "--ros-args", "-p", "ration:=0.5"], "did you mean ratio"),
        ([*NODE, "feature_matcher", "--ros-args", "-p", "ratio:=5"], "ratio must be from"),
        ([*NODE, "pose_estimator", "--ros-args", "-p", "camera_mount:=[1,2]"], "x, y, z, roll"),
    ],
)
def test_a_bad_option_is_refused_by_name(command, cause):
    with isolated_domain():
        ended = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert ended.returncode and cause in ended.stderr and "Traceback" not in ended.stderr


def test_parameters_are_described_and_change_while_running(both_ways):
    def set_parameter(name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return rig.call("feature_extractor/set_parameters", SetParameters, parameters=parameters)

    with Rig() as rig:
        heard = rig.record(KEYPOINTS)
        rig.connect()
        service = "feature_extractor/describe_parameters"
        (described,) = rig.call(service, DescribeParameters, names=["max_keypoints"]).descriptors
        assert described.description and described.integer_range[0].from_value > 0
        assert len(rig.at(heard, rig.send(0))) > 200
        assert set_parameter("max_keypoints", 200.0).results[0].successful
        assert set_parameter("max_gap_s", 1).results[0].successful
        assert len(rig.at(heard, rig.send(1))) <= 200
        for name, value in (("max_keypoints", 1), ("rectify", "maybe"), ("sensor", "mono")):
            (result,) = set_parameter(name, value).results
            assert not result.successful and name in result.reason


STUCK_NODE = """
import sys, time
from feature_matching_ros.nodes import feature_matcher, main
feature_matcher.FeatureMatcher.on_keypoints = lambda *_: time.sleep(1000)
main.run({"feature_matcher": ["stall_timeout_s:=9"]}, [])
"""


def test_a_stuck_node_says_so_and_ends():
    with Graph({"feature_matcher": [sys.executable, "-c", STUCK_NODE]}) as graph:
        keypoints = graph.advertise(KEYPOINTS)
        graph.connect()
        keypoints.publish(header(1), np.zeros(0, KEYPOINT))
        graph.warning("stopped answering")
        assert graph.processes.running["feature_matcher"].wait(60) == 1


@pytest.mark.separate_processes
@pytest.mark.parametrize(
    ("frozen", "upstream"),
    [("feature_matcher", "feature_extractor"), ("pose_estimator", "feature_matcher")],
)
def test_a_frozen_node_is_named_by_the_one_before_it(frozen, upstream):
    with Rig({"camera_mount": MOUNT}) as rig:
        rig.connect()
        rig.step(0)
        for _ in range(2):  # the upstream knows it only from its diagnostics, as we do
            rig.warning("", frozen)
        rig.processes.running[frozen].send_signal(signal.SIGSTOP)
        try:
            rig.warning(f"/{frozen} has stopped answering", upstream, meanwhile=rig.keep_sending)
        finally:
            rig.processes.running[frozen].send_signal(signal.SIGCONT)
        rig.drive_through(range(3), shift_s=1000)


def test_the_supervisor_replaces_a_node_that_stays_frozen(monkeypatch):
    monkeypatch.setattr(processes, "FROZEN_S", 0.2)
    with processes.NodeProcesses({"frozen": ["sleep", "1000"], "well": ["sleep", "1000"]}) as nodes:
        frozen, well = nodes.running.values()
        frozen.send_signal(signal.SIGSTOP)
        while nodes.running["frozen"] is frozen:
            nodes.restart_ended()
            time.sleep(0.05)
        assert nodes.running["well"] is well and not nodes.ended()


def test_isolated_runs_get_domains_of_their_own_and_leave_the_environment_as_it_was():
    before = dict(os.environ)
    with isolated_domain() as first, isolated_domain() as second:
        assert first != second and os.environ["ROS_DOMAIN_ID"] == str(second)
    assert dict(os.environ) == before
