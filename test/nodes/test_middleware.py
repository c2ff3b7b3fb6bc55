"""Habits of ROS and DDS that once broke the nodes."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from odometry_rig import MOUNT, START, Rig
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from ros_harness import BEST_EFFORT, RELIABLE, Graph, header, image_message
from sensor_msgs.msg import CompressedImage, Image

from feature_matching_ros.geometry import poses
from feature_matching_ros.ros.messages.pose_topics import TF, TF_STATIC, Transform
from feature_matching_ros.ros.node import saved_state
from feature_matching_ros.ros.supervision.dds_profile import SHIPPED_PROFILE, use_profile
from feature_matching_ros.ros.supervision.domain import isolated_domain

needs_tf = pytest.mark.skipif(TF.message_type is None, reason="tf2_msgs is not installed")


def inputs_of(graph, node):
    report = graph.readiness.reports.get(f"/{node}")
    return report.values["inputs"].split(",") if report else []


@needs_tf
def test_a_volatile_publisher_of_static_transforms_hides_no_latched_one():
    mast = poses.pose_from(np.eye(3), [0, 0, 1])
    eye = poses.inverse(mast) @ poses.base_from_optical(MOUNT)
    with Rig() as rig:
        bridge = rig.node.create_publisher(TF.message_type, "/tf_static", RELIABLE)
        rig.advertise(TF_STATIC).publish(header(0), [Transform("base_link", "mast", mast)])
        rig.connect()

        def is_mounted():
            bridge.publish(TF.encode(header(0), [Transform("mast", rig.driver.frame_id, eye)]))
            return rig.step(0, rig.next_stamp()).child_frame == "base_link"

        rig.wait(is_mounted, "both transforms")
        rig.drive_through(range(4), shift_s=1000)


@needs_tf
def test_a_joint_is_placed_at_the_images_stamp_and_frames_may_have_a_prefix():
    def head(stamp):
        return poses.base_from_optical([0, 0, 1.5, 0, 0, stamp - START])

    with Rig({"base_frame": "/base_link", "odom_frame": "/odom"}) as rig:
        joint, rig.driver.frame_id = rig.advertise(TF), "/rover/eye_optical"
        rig.connect()
        headings = []
        for stamp in START + 0.1 * np.arange(4):
            for moment in (stamp - 0.03, stamp + 0.02 + 0.01 * len(headings)):
                link = Transform("/rover/base_link", "/rover/eye_optical", head(moment))
                joint.publish(header(moment), [link])
            rig.warning("", "pose_estimator")  # time to arrive: best-effort gets no acknowledgment
            odometry = rig.step(0, stamp)
            headings.append(poses.rotation_vector(odometry.pose[:3, :3])[2])
        assert (odometry.child_frame, rig.odometry[0][0].frame_id) == ("rover/base_link", "odom")
        # The view stays the same while the head turns left, so the base turns right.
        np.testing.assert_allclose(np.diff(headings), -0.1, atol=0.002)


def test_fast_dds_accepts_the_profiles_of_the_nodes_and_of_a_camera():
    """Fast DDS 2 and 3 name some elements differently, and ignore a file that they cannot read."""
    node = "import rclpy; rclpy.init(); rclpy.create_node('camera')"
    with isolated_domain():
        profiles = {path for name, path in os.environ.items() if name.endswith("_PROFILES_FILE")}
        (variable,) = (name for name, path in os.environ.items() if path in profiles)
        use_profile()
        for profile in (*profiles, os.environ[variable], SHIPPED_PROFILE, __file__):
            environment = os.environ | {variable: str(profile)}
            ended = subprocess.run(
                [sys.executable, "-c", node], env=environment, capture_output=True
            )
            assert (b"XMLPARSER" in ended.stdout + ended.stderr) == (profile == __file__)


def test_names_are_remapped_once():
    remappings = {"wheel_odometry": "/odometry", "odometry": "/visual/odometry"}
    remappings |= {"image": "/right/image", "right/image": "/image"}
    with Graph("odometry", {"sensor": "mono"}, remappings) as graph:
        graph.connect()

        def subscribed(node):
            names = graph.node.get_subscriber_names_and_types_by_node(node, "/")
            return {topic for topic, _ in names}

        graph.wait(lambda: "/odometry" in subscribed("pose_estimator"), "the wheels' subscription")
        graph.wait(lambda: "/right/image" in subscribed("feature_extractor"), "the subscription")
        assert "/visual/odometry" not in subscribed("pose_estimator")


def test_simulated_time_can_be_turned_off_and_on(both_ways):
    with Rig({"use_sim_time": True, "camera_mount": MOUNT}) as rig:
        rig.connect()
        for index, value in enumerate([False, True, False]):
            change = [Parameter("use_sim_time", value=value).to_parameter_msg()]
            response = rig.call("pose_estimator/set_parameters", SetParameters, parameters=change)
            assert response.results[0].successful
            rig.step(index)


def test_raw_images_are_preferred_even_if_compressed_ones_come_first():
    with Graph("image_motion") as graph:
        compressed = graph.node.create_publisher(CompressedImage, "image/compressed", RELIABLE)

        def listens_to(topic):
            compressed.publish(CompressedImage(header=header(1), format="png"))
            return topic in inputs_of(graph, "image_motion")

        graph.wait(lambda: listens_to("/image/compressed"), "the compressed topic")
        graph.node.create_publisher(Image, "image", RELIABLE)
        graph.wait(lambda: listens_to("/image"), "the raw topic")


@pytest.mark.separate_processes
def test_a_best_effort_camera_that_loses_frames_is_named_with_the_cure():
    """The node is suspended, so that its buffers overflow as they do with large images."""
    with Graph("image_motion") as graph:
        images = graph.node.create_publisher(Image, "image", BEST_EFFORT)
        graph.wait(images.get_subscription_count, "a best-effort subscription")
        small, large = np.zeros((60, 80), np.uint8), np.zeros((3000, 4000), np.uint8)
        stamps = itertools.count(1)

        def send_small_ones():
            images.publish(image_message(small, next(stamps)))
            graph.spin(0.2)
            return graph.statuses["image_motion"]

        graph.wait(send_small_ones, "a first frame")
        assert "lost in transport" not in graph.log()
        process = graph.processes.running["image_motion"]
        process.send_signal(signal.SIGSTOP)
        for _ in range(30):
            images.publish(image_message(large, next(stamps)))
        process.send_signal(signal.SIGCONT)
        warning = graph.warning("/image are lost in transport", meanwhile=send_small_ones)
        assert "fastdds.xml" in warning and "CYCLONEDDS_URI" in warning


def test_the_saved_state_is_private_and_is_removed_with_the_graph(both_ways):
    with Rig({"camera_mount": MOUNT}) as rig:
        pattern = f"{saved_state.PREFIX}{rig.domain}.pose_estimator-*"
        rig.connect()
        rig.drive_through(range(2))
        (path,) = saved_state.FOLDER.glob(pattern)
        assert path.stat().st_mode & 0o777 == 0o600
        if not rig.composed:  # in turn, since a busy computer may take long to end the others
            for name in ("feature_extractor", "feature_matcher"):
                rig.processes.running[name].terminate()
                rig.processes.running[name].wait()
    assert not path.exists()


def test_only_this_users_private_files_are_taken_for_saved_state(tmp_path, monkeypatch):
    monkeypatch.setattr(saved_state, "FOLDER", tmp_path)
    for name, mode in (("ours", 0o600), ("open", 0o666), ("theirs", 0o600)):
        (tmp_path / name).touch()
        (tmp_path / name).chmod(mode)
    (tmp_path / "link").symlink_to(tmp_path / "ours")
    with contextlib.suppress(PermissionError):
        os.chown(tmp_path / "theirs", os.getuid() + 1, -1)
    expected = {"ours"} if os.getuid() == 0 else {"ours", "theirs"}
    assert {path.name for path, _ in saved_state._own_files("")} == expected
