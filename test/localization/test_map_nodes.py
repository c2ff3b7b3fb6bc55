import subprocess
import time

import numpy as np
import pytest
from map_scenes import distance, write_street_map
from ros_harness import Graph, header
from std_msgs.msg import String

from feature_matching_ros.geometry import poses
from feature_matching_ros.nodes import wiring
from feature_matching_ros.ros.messages.map_topics import (
    INITIAL_POSE,
    MAP_ODOMETRY,
    MAP_POSE,
    MAP_POSE_CHILD,
)
from feature_matching_ros.ros.messages.pose_topics import (
    ODOMETRY,
    TF,
    OdometrySample,
    Transform,
    UncertainPose,
)
from feature_matching_ros.ros.messages.topics import seconds
from feature_matching_ros.ros.supervision.domain import isolated_domain
from feature_matching_ros.simulation import Drive

MOUNT = (1.2, 0.3, 1.6, 0.0, 0.08, 0.15)
TWIST = np.array([5.0, 0, 0, 0, 0, 0.1])
MAP_FROM_ODOM = poses.pose_from(poses.rotation_from_rpy(0, 0, 1), (571_000, 6_698_000, 0))
SMALL = 1e-4 * np.eye(6)
FILTER, LOCALIZER = "navigation_filter", "map_localizer"


def truth(elapsed):
    return MAP_FROM_ODOM @ poses.exp(TWIST * elapsed)


class Rig:
    """The filter, with wheels and fixes whose stamps count from `start`."""

    def __init__(self, graph, start):
        self.graph, self.start = graph, start
        self.wheels, self.fixes = graph.advertise(ODOMETRY), graph.advertise(MAP_POSE)
        self.states = graph.record(MAP_ODOMETRY)

    def drive(self, elapsed, since=0.0):
        motion = OdometrySample(
            "base_link", poses.exp(TWIST * (elapsed - since)), SMALL, TWIST, SMALL
        )
        self.wheels.publish(header(self.start + elapsed, "odom"), motion)
        return self.status(elapsed)

    def fix(self, elapsed, pose=None, frame="map"):
        pose = truth(elapsed) if pose is None else pose
        self.fixes.publish(header(self.start + elapsed, frame), UncertainPose(pose, SMALL))
        return self.status(elapsed)

    def status(self, elapsed):
        report = self.graph.status(FILTER, self.start + elapsed)
        self.graph.statuses[FILTER].clear()
        return report.values

    def error(self, elapsed):
        return distance(self.graph.at(self.states, self.start + elapsed).pose, truth(elapsed))


def test_late_and_wrong_fixes_resets_and_a_looping_bag():
    with Graph(FILTER) as graph:
        rig, initial_poses = Rig(graph, 1000.0), graph.advertise(INITIAL_POSE)
        graph.connect()
        assert [rig.drive(step / 10)["state"] for step in range(8)] == ["no_fix_yet"] * 8
        assert not rig.states
        assert rig.fix(0.25)["state"] == "started"
        rig.drive(0.8)
        assert rig.error(0.8) < 0.01
        stamped, state = rig.states[-1]
        assert (stamped.frame_id, state.child_frame) == ("map", "base_link")
        assert state.twist == pytest.approx(TWIST, abs=0.01)
        assert min(np.linalg.eigvalsh([state.covariance, state.twist_covariance]).ravel()) > 0

        assert rig.fix(0.7, truth(9))["state"] == "refused"
        assert "must be in map" in rig.fix(0.75, frame="earth")["cause"]
        assert "repeated" in rig.drive(0.8)["cause"]
        for elapsed in (0.9, 1.0, 1.1):
            rig.drive(elapsed, since=0.9)
            assert rig.error(elapsed) < 0.02

        assert rig.drive(0.0)["state"] == "no_fix_yet"
        from_rviz = UncertainPose(truth(0.0), np.diag([0.25, 0.25, 0, 0, 0, 0.07]))
        rig.drive(0.001)
        rig.states.clear()
        initial_poses.publish(header(time.time(), "map"), from_rviz)
        stamps = iter(np.arange(2, 10_000) / 1000)
        graph.wait(lambda: rig.drive(next(stamps))["state"] == "tracking")
        assert distance(graph.wait(lambda: rig.states)[-1][1].pose, truth(0.0)) < 0.5


def test_fixes_of_another_frame_than_the_odometrys_are_not_applied():
    with Graph(FILTER) as graph:
        rig, child = Rig(graph, 1000.0), graph.advertise(MAP_POSE_CHILD)
        graph.connect()
        child.publish(header(0), String(data="camera_frame"))
        rig.drive(0.0)
        stamps = iter(np.arange(1, 10_000) / 1000)
        graph.wait(lambda: "fixes are of camera_frame" in rig.fix(next(stamps))["cause"])
        assert rig.fix(next(stamps))["state"] == "skipped"


def test_the_transform_is_there_at_the_present_time_and_has_one_parent():
    pytest.importorskip("tf2_msgs.msg")
    with Graph(FILTER, {"transform_tolerance": 3}) as graph:
        rig, transforms, other = Rig(graph, time.time()), graph.record(TF), graph.advertise(TF)
        graph.connect()
        rig.drive(0.0), rig.drive(0.1), rig.fix(0.05)
        graph.spin(1.0)
        asked_at = time.time()
        graph.wait(lambda: transforms and seconds(transforms[-1][0]) > asked_at + 3)
        stamped, [transform] = transforms[-1]
        assert seconds(stamped) <= time.time() + 3
        assert (transform.parent, transform.child) == ("map", "odom")
        assert np.allclose(transform.parent_from_child, MAP_FROM_ODOM, rtol=0, atol=0.01)

        def claim_odom():
            other.publish(header(time.time()), [Transform("world", "odom", np.eye(4))])

        graph.warning("another node publishes world -> odom", meanwhile=claim_odom)


def test_without_odometry_the_transform_is_to_the_base():
    pytest.importorskip("tf2_msgs.msg")
    with Graph(FILTER) as graph:
        fixes, transforms = graph.advertise(MAP_POSE), graph.record(TF)
        graph.connect()
        fixes.publish(header(1000.0, "map"), UncertainPose(truth(0), SMALL))
        [transform] = graph.wait(lambda: transforms)[-1][1]
        assert (transform.parent, transform.child) == ("map", "base_link")
        assert distance(transform.parent_from_child, truth(0)) < 0.01
        graph.advertise(ODOMETRY)
        graph.warning("no transform yet: odometry has a publisher")


def test_without_odometry_only_a_live_filter_coasts():
    with Graph(FILTER) as graph:
        rig = Rig(graph, 1000.0)
        graph.connect()
        for elapsed in (0.0, 0.5, 1.0):
            rig.fix(elapsed)
            assert rig.error(elapsed) < 0.01
        graph.spin(1.0)
        assert len(rig.states) == 3  # an old bag that is paused does not move on

        def coasts():
            rig.start = time.time()
            rig.fix(0.0)
            graph.spin(1.0)
            return seconds(rig.states[-1][0]) > rig.start + 0.1

        graph.wait(coasts)


@pytest.fixture(scope="module")
def street_map(tmp_path_factory):
    return str(write_street_map(tmp_path_factory.mktemp("nodes") / "street.map", Drive(30)))


def test_the_whole_chain_places_the_base_in_the_map(street_map):
    drive = Drive(15, lane_offset_m=0.0, mount=MOUNT, seed=1)
    with Graph("odometry,localization", {"map": street_map, "camera_mount": list(MOUNT)}) as graph:
        camera = graph.camera(drive.camera)
        fixes, states, odometry = map(graph.record, (MAP_POSE, MAP_ODOMETRY, ODOMETRY))
        graph.connect()
        for frame in drive:
            camera.send(stamp := 50 + frame.stamp, frame.left, frame.right)
            assert distance(graph.at(fixes, stamp).pose, frame.world_from_base) < 0.15
            optical = graph.status(LOCALIZER, stamp).values["camera_pose"].split()
            assert np.allclose(np.float64(optical[:3]), frame.world_from_camera[:3, 3], atol=0.15)
            graph.at(odometry, stamp)
        assert np.allclose(graph.at(states, stamp).pose, frame.world_from_base, atol=0.15)
        travelled = poses.inverse(drive[0].world_from_base) @ frame.world_from_base
        assert distance(graph.at(odometry, stamp).pose, travelled) < 0.3


def test_one_camera_with_no_mount_and_a_covered_lens(street_map):
    frame = Drive(5, seed=1)[3]
    with Graph("localization", {"map": street_map}) as graph:
        camera = graph.camera(Drive(5).camera, second=None)
        fixes, states = graph.record(MAP_POSE), graph.record(MAP_ODOMETRY)
        graph.connect()
        camera.send(1.0, np.zeros_like(frame.left))
        assert "too few features" in graph.status(LOCALIZER, 1.0).values["cause"]
        camera.send(1.1, frame.left)
        body = frame.world_from_camera @ poses.inverse(poses.BODY_FROM_OPTICAL)
        assert np.allclose(graph.at(fixes, 1.1).pose, body, atol=0.05)
        assert graph.at(states, 1.1).child_frame == "camera_frame"
        assert len(fixes) == 1


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "no map"), (b"x" * 200, "is not a photo map")]
)
def test_the_localizer_refuses_to_start_without_a_good_map(tmp_path, content, cause):
    parameters = {}
    if content:
        (tmp_path / "bad.map").write_bytes(content)
        parameters["map"] = str(tmp_path / "bad.map")
    with isolated_domain():
        command = wiring.commands(wiring.select(LOCALIZER), parameters)[LOCALIZER]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert ended.returncode
    assert cause in ended.stderr
    assert "Traceback" not in ended.stderr
