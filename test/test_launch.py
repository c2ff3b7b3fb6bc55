"""The launch file. What needs `ros2 launch` itself runs under `colcon test`."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from ros_harness import START_PATIENCE_S, Graph

from feature_matching_ros.nodes import wiring
from feature_matching_ros.nodes.launch_plan import PARAMETERS, is_top_level, plan_launch
from feature_matching_ros.replay import broadcast
from feature_matching_ros.ros.messages.pose_topics import odometry_topic
from feature_matching_ros.simulation import Drive, write_kitti
from feature_matching_ros.support.errors import InputError

PRESETS = Path(__file__).parents[1] / "config" / "presets"
LAUNCH = ["ros2", "launch", "feature_matching_ros", "perception.launch.py"]
DRIVE = Drive(10)

needs_ros2_launch = pytest.mark.skipif(
    not shutil.which("ros2") or "feature_matching_ros" not in os.getenv("AMENT_PREFIX_PATH", ""),
    reason="needs the ros2 command, and this package built by colcon",
)


def planned(**arguments):
    plan = plan_launch(arguments, PRESETS)
    return plan, wiring.route_parameters(plan.nodes, plan.parameters)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drive")
    write_kitti(DRIVE, folder)
    return folder


@contextlib.contextmanager
def process(command, log):
    with log.open("w") as output:
        running = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    try:
        yield running
    finally:
        if running.poll() is None:
            os.killpg(running.pid, signal.SIGINT)  # as Ctrl-C does
        running.wait(60)
        print(log.read_text())


def await_every_frame(graph, estimator):
    """By /diagnostics: the player does not wait for us, so we may miss every pose."""

    def has_had_them():
        report = graph.readiness.reports.get(estimator)
        counts = report and [report.values[key] for key in ("frames", "dropped", "skipped")]
        return counts == [str(len(DRIVE)), "0", "0"]

    graph.wait(has_had_them, f"{estimator} to have had every frame", START_PATIENCE_S)


def test_every_node_has_an_executable():
    scripts = {entry.name for entry in metadata.distribution("feature_matching_ros").entry_points}
    assert scripts == {"feature-matching", "composed_nodes", *wiring.NODES}


def test_every_listed_parameter_is_one():
    wiring.refuse_unknown(PARAMETERS)


def test_empty_arguments_leave_the_defaults():
    plan, routed = planned(nodes="", sensor="", image="", map="", rviz="")
    assert plan.nodes == wiring.select()
    assert (plan.remappings, any(routed.values()), plan.rviz) == ({}, False, False)


def test_a_map_adds_localization_and_rviz_adds_the_visualizer():
    _, routed = planned(map="town.map", rviz="True")
    assert routed["map_localizer"] == {"map": "town.map"}
    assert {"pose_estimator", "navigation_filter", "visualizer"} <= routed.keys()


@pytest.mark.parametrize("preset", sorted(file.stem for file in PRESETS.iterdir()))
def test_a_preset_names_the_topics_of_its_sensor(preset):
    plan, routed = planned(preset=preset)
    second = {"stereo": {"right/image"}, "rgbd": {"depth/image"}, "mono": set()}
    sensor = routed["feature_extractor"]["sensor"]
    assert plan.remappings.keys() - {"imu"} == {"image", *second[sensor]}
    assert ("imu" in plan.remappings) == (preset != "usb_cam")


def test_arguments_override_the_preset_and_the_parameter_file(tmp_path):
    file = tmp_path / "parameters.yaml"
    file.write_text(
        "/front/pose_estimator: {ros__parameters: {odom_frame: front, base_frame: a}}\n"
        "/rear/pose_estimator: {ros__parameters: {odom_frame: rear, base_frame: b}}\n"
    )
    plan, routed = planned(
        preset="zed", image="/mine", params_file=str(file), namespace="front", base_frame="c"
    )
    assert plan.remappings["image"] == "/mine"
    assert plan.remappings["right/image"].startswith("/zed/")
    assert routed["pose_estimator"].items() >= {"odom_frame": "front", "base_frame": "c"}.items()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"rigth_image": "/right"}, "did you mean right_image"),
        ({"queue_sise": "3"}, "did you mean queue_size"),
        ({"sensor": "lidar"}, "stereo, rgbd, mono"),
        ({"preset": "kinect"}, "realsense_stereo"),
        ({"preset": __file__}, "not YAML"),
        ({"rviz": "maybe"}, "true or false"),
    ],
)
def test_a_wrong_argument_is_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        planned(**arguments)


def test_a_users_file_with_our_name_is_not_taken_for_ours(tmp_path):
    ours, theirs = PRESETS.parents[1] / "launch" / LAUNCH[-1], tmp_path / LAUNCH[-1]
    theirs.touch()
    for words, expected in (
        (LAUNCH[2:], True),
        ([str(ours)], True),
        (["my_robot", LAUNCH[-1]], False),
        ([str(theirs)], False),
    ):
        assert is_top_level([*LAUNCH[:2], *words, "robot:=a"], str(ours)) == expected


def test_the_player_waits_for_the_nodes(recording, tmp_path):
    arguments = {"bag": str(recording), "nodes": "odometry", "queue_size": str(len(DRIVE))}
    plan = broadcast.fitted_to_bag(plan_launch(arguments, PRESETS))
    player = [sys.executable, *broadcast.player_arguments(arguments, PRESETS)]
    with Graph("odometry", plan.parameters) as graph, process(player, tmp_path / "log") as playing:
        await_every_frame(graph, "/pose_estimator")
        assert playing.wait(60) == 0


@needs_ros2_launch
def test_two_stacks_run_side_by_side_and_a_dead_node_is_restarted(recording, tmp_path):
    stacks = {"a": [f"bag:={recording}", f"queue_size:={len(DRIVE)}"], "b": ["odom_frame:=b_odom"]}
    with Graph({}) as graph, contextlib.ExitStack() as stack:
        for name, arguments in stacks.items():
            command = [*LAUNCH, "nodes:=odometry", f"namespace:={name}", *arguments]
            stack.enter_context(process(command, tmp_path / name))
        camera = graph.camera(DRIVE.camera, prefix="/b/")
        odometry = graph.record(odometry_topic("/b/odometry"))
        names = [f"/b/{node.name}" for node in wiring.select("odometry")]
        graph.readiness.nodes += names
        graph.connect()
        for frame in DRIVE:
            camera.send(1 + frame.stamp, frame.left, frame.right)
            way_m = np.linalg.norm(graph.at(odometry, 1 + frame.stamp).pose[:3, 3])
        assert way_m == pytest.approx(np.linalg.norm(DRIVE.poses[-1][:3, 3]), rel=0.02)
        assert odometry[0][0].frame_id == "b_odom"
        await_every_frame(graph, "/a/pose_estimator")

        log = (tmp_path / "a").read_text
        os.kill(int(re.search(r"feature_matcher.*pid \[(\d+)", log())[1]), signal.SIGKILL)
        graph.wait(lambda: log().count("[a.feature_matcher]: ready") == 2, "the restart")
    assert "Traceback" not in log()
    assert log().count("process has died") == 1


@needs_ros2_launch
def test_a_node_that_refuses_to_start_ends_the_launch(tmp_path):
    log = tmp_path / "log"
    with Graph({}), process([*LAUNCH, "nodes:=map_localizer", "map:=absent.map"], log) as launch:
        assert launch.wait(START_PATIENCE_S) != 0
    assert "absent.map does not exist" in log.read_text()


INCLUDING_FILE = """
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch_ros.substitutions import FindPackageShare

def generate_launch_description():
    ours = [FindPackageShare("feature_matching_ros"), "/launch/perception.launch.py"]
    arguments = {"nodes": "odometry", "composed": "true", "namespace": "c", "odom_frame": "7"}
    included = IncludeLaunchDescription(ours, launch_arguments=arguments.items())
    return LaunchDescription([DeclareLaunchArgument("robot"), included])
"""


@needs_ros2_launch
def test_a_file_with_our_name_and_its_own_arguments_includes_ours_composed(tmp_path):
    (file := tmp_path / LAUNCH[-1]).write_text(INCLUDING_FILE)
    with Graph({}) as graph, process([*LAUNCH[:2], str(file), "robot:=a"], tmp_path / "log"):
        camera = graph.camera(DRIVE.camera, prefix="/c/")
        odometry = graph.record(odometry_topic("/c/odometry"))
        graph.readiness.nodes += [f"/c/{node.name}" for node in wiring.select("odometry")]
        graph.connect()
        camera.send(1.0, DRIVE[0].left, DRIVE[0].right)
        graph.at(odometry, 1.0)
        assert odometry[0][0].frame_id == "7"
    assert (tmp_path / "log").read_text().count("process started") == 1
