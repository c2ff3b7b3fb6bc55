from pathlib import Path

import numpy as np
import pytest
import yaml
from ros_harness import Graph, header
from sensor_msgs.msg import CameraInfo
from std_srvs.srv import Empty
from visualization_msgs.msg import Marker

from feature_matching_ros.drawing import overlay
from feature_matching_ros.geometry import Camera
from feature_matching_ros.geometry.poses import inverse, pose_from, rotation_from_rpy, transform
from feature_matching_ros.ros.camera.input import CameraFrame
from feature_matching_ros.ros.messages.map_topics import GRAPH_EDGE, MAP_GRAPH, MAP_LANDMARKS
from feature_matching_ros.ros.messages.odometry_topics import INLIERS, MATCHES
from feature_matching_ros.ros.messages.pose_topics import ODOMETRY, POSE, OdometrySample
from feature_matching_ros.ros.messages.topics import seconds
from feature_matching_ros.ros.object_topics import HEATMAP, OBJECTS
from feature_matching_ros.ros.visualization.odometry import MAX_PATH_POSES
from feature_matching_ros.ros.visualization.overlay_input import reprojected
from feature_matching_ros.ros.visualization.view_topics import (
    DEBUG_IMAGE,
    LANDMARKS,
    MAP_MARKERS,
    MARKERS,
    PATH,
)
from feature_matching_ros.simulation import Drive, camera_for
from feature_matching_ros.tracking.tracker import MATCH
from feature_matching_ros.vehicles.objects import OBJECT

GREY = np.full((120, 320), 100, np.uint8)


def visualizer_inputs(graph):
    return set(graph.readiness.reports["/visualizer"].values["inputs"].split(","))


def cars(*places):
    objects = np.zeros(len(places), OBJECT)
    objects["track_id"] = np.arange(len(places)) + 1
    objects["x"], objects["y"] = np.reshape(places, (-1, 2)).T
    objects["left"], objects["top"], objects["right"], objects["bottom"] = 40, 60, 100, 100
    objects["covariance_xx"], objects["covariance_yy"] = 4.0, 1.0
    return objects


def test_it_shows_the_odometry_of_a_drive():
    drive = Drive(8, colour=True, mount=(1.0, 0.3, 1.65, 0.0, 0.05, 0.1))
    with Graph("odometry,view", {"camera_mount": list(drive.mount)}) as graph:
        camera = graph.camera(drive.camera)
        images, clouds, paths, matches, flags = map(
            graph.record, (DEBUG_IMAGE, LANDMARKS, PATH, MATCHES, INLIERS)
        )
        graph.connect()
        for frame in drive:
            camera.send(stamp := 1 + frame.stamp, frame.left, frame.right)
            graph.status("pose_estimator", stamp)
            image = graph.at(images, stamp)
        inliers = graph.at(matches, stamp)[graph.at(flags, stamp)["inlier"] != 0]
        cloud, path = graph.at(clouds, stamp), graph.at(paths, stamp)
        camera.send(2.0, *[np.zeros_like(frame.left)] * 2)
        dark = graph.at(images, 2.0)
        graph.call("pose_estimator/reset", Empty)
        camera.send(2.1, frame.left, frame.right)
        assert len(graph.at(paths, 2.1).poses) == 1

    inliers = inliers[inliers["v"] > 40]  # below the caption
    dots = image[np.rint(inliers["v"]).astype(int), np.rint(inliers["u"]).astype(int)]
    assert len(dots) > 100 and np.abs(np.median(dots, axis=0) - overlay.INLIER).max() < 30
    assert np.mean((image == frame.left).all(axis=2)) > 0.4
    assert (dark[:20, :, 2].astype(int) - dark[:20, :, 0]).max() > 100  # "lost", in red

    world_from_odom = drive[0].world_from_base
    points = np.column_stack([cloud[axis] for axis in "xyz"])
    seen = transform(inverse(frame.world_from_camera) @ world_from_odom, points)
    u, v = np.rint(drive.camera.project(seen)).astype(int).T
    assert clouds[-1][0].frame_id == "odom" and len(points) > 100
    assert np.median(np.abs(seen[:, 2] / frame.depth_m[v, u] - 1)) < 0.02

    end, true_end = path.poses[-1].pose.position, inverse(world_from_odom) @ frame.world_from_base
    assert len(path.poses) == len(drive)
    np.testing.assert_allclose([end.x, end.y, end.z], true_end[:3, 3], atol=0.1)


def test_the_tracks_of_a_vertical_pair_are_drawn_in_the_upright_image():
    upright, turned = Camera(300, 300, 160, 60), Camera(280, 280, 55, 150)
    optical_from_turned = rotation_from_rpy(0, 0.02, np.pi / 2)
    points = np.array([[1.0, 0.3, 8], [-2, -0.5, 6]])
    matches = np.zeros(2, MATCH)
    matches["u"], matches["v"] = turned.project(points @ optical_from_turned).T
    matches["previous_u"] = np.nan
    info = CameraInfo(k=turned.matrix.flatten(), r=optical_from_turned.T.flatten())
    drawn = reprojected(matches, info, CameraFrame(upright, GREY))
    np.testing.assert_allclose([drawn["u"], drawn["v"]], upright.project(points).T, atol=1e-3)
    assert np.isnan(drawn["previous_v"]).all()


def test_it_listens_only_while_it_is_watched():
    with Graph("view") as graph:
        graph.connect()
        idle = visualizer_inputs(graph)
        assert idle <= {"", "/tf", "/tf_static", "/camera_mount"}
        watcher = graph.node.create_subscription(PATH.message_type, PATH.name, lambda _: None, 1)
        graph.wait(lambda: visualizer_inputs(graph) - idle == {"/odometry"})
        graph.node.destroy_subscription(watcher)
        graph.wait(lambda: visualizer_inputs(graph) == idle)


def test_it_draws_another_detectors_objects_and_outlasts_its_silence():
    with Graph("view", {"show_heatmap": True}) as graph:
        camera, images = graph.camera(camera_for((320, 120), 0)), graph.record(DEBUG_IMAGE)
        objects, heatmaps = graph.advertise(OBJECTS), graph.advertise(HEATMAP)
        graph.connect()
        heat = np.zeros((30, 80), np.uint8)
        heat[20:, 60:] = 255
        for stamp, rows in ((1.0, cars()), (1.1, cars((9, 1))), (1.2, cars())):
            objects.publish(header(stamp), rows)
            heatmaps.publish(header(stamp), heat)
        graph.flush()
        camera.send(1.1, GREY)
        image = graph.at(images, 1.1)
        assert tuple(image[100, 70]) == overlay.VEHICLE and (image[110, 300] != 100).any()
        camera.send(1.3, GREY)
        assert (graph.at(images, 1.3) == 100).all()


def test_markers_stand_where_the_vehicles_do_and_go_with_them():
    with Graph("view") as graph:
        objects, heard = graph.advertise(OBJECTS), graph.record(MARKERS)
        graph.connect()
        objects.publish(header(1.0, "base_link"), cars((12, -5), (np.nan, np.nan)))
        objects.publish(header(1.1, "base_link"), cars())
        graph.wait(lambda: len(heard) == 2)
    (body, text, ellipse), gone = (array.markers for _, array in heard)
    assert (body.pose.position.x, body.pose.position.y, body.header.frame_id) == (
        12,
        -5,
        "base_link",
    )
    assert text.text == "#1 13 m"
    assert (ellipse.scale.x, ellipse.scale.y) == pytest.approx((4.9, 9.8), abs=0.01)
    assert abs(ellipse.pose.orientation.z) == pytest.approx(0.5**0.5)
    assert [(each.action, each.id) for each in gone] == [(Marker.DELETE, at) for at in range(3)]


def test_the_pose_graph_is_drawn_as_lines_by_kind():
    edges = np.array(
        [(0, 0, 0, 9, 0, 0, 0), (9, 0, 0, 9, 5, 0, 0), (9, 5, 0, 0, 0, 1, 3)], GRAPH_EDGE
    )
    with Graph("view") as graph:
        graph.advertise(MAP_GRAPH).publish(header(1.0, "map"), edges)
        heard = graph.record(MAP_MARKERS)
        markers = {marker.ns: marker for marker in graph.wait(lambda: heard)[0][1].markers}
    lines = {name: [(p.x, p.y, p.z) for p in marker.points] for name, marker in markers.items()}
    assert lines["odometry"] == [(0, 0, 0), (9, 0, 0), (9, 0, 0), (9, 5, 0)]
    assert lines["loop_closures"] == [(9, 5, 0), (0, 0, 1)]
    assert markers["loop_closures"].header.frame_id == "map"
    assert markers["covisibility"].action == Marker.DELETE


def test_the_path_is_bounded_and_starts_again_when_a_bag_loops():
    def send(stamp, x):
        pose, covariance = pose_from(np.eye(3), (x, 0, 0)), 1e-3 * np.eye(6)
        odometry.publish(
            header(stamp, "odom"),
            OdometrySample("base_link", pose, covariance, np.zeros(6), covariance),
        )

    with Graph("view") as graph:
        odometry, paths = graph.advertise(ODOMETRY), graph.record(PATH)
        graph.connect()
        for at in range(MAX_PATH_POSES + 80):
            send(10.0 + at, 0.06 * at)
            if at % 90 == 89:
                path = graph.at(paths, 10.0 + at)
        assert len(path.poses) <= MAX_PATH_POSES
        assert [seconds(path.poses[end].header) for end in (0, -1)] == [10, 10 + at]
        send(1.0, 0.0)
        assert len(graph.at(paths, 1.0).poses) == 1


def test_the_path_goes_on_when_the_pose_has_grown_very_uncertain():
    with Graph("view") as graph:
        odometry, paths = graph.advertise(ODOMETRY), graph.record(PATH)
        graph.connect()
        for stamp, twist_variance in ((1, 1e-3), (2, 1e6), (3, 1e-3)):  # lost at the second
            pose = pose_from(np.eye(3), (stamp, 0, 0))
            covariances = 2e6 * np.eye(6), np.zeros(6), twist_variance * np.eye(6)
            odometry.publish(header(stamp, "odom"), OdometrySample("base_link", pose, *covariances))
        assert [each.pose.position.x for each in graph.at(paths, 3).poses] == [1, 3]


def test_the_rviz_view_shows_topics_that_exist():
    view = yaml.safe_load((Path(__file__).parents[2] / "config/perception.rviz").read_text())
    displays = view["Visualization Manager"]["Displays"]
    shown = {
        each["Topic"]["Value"]: each["Class"].split("/")[1] for each in displays if "Topic" in each
    }
    topics = (DEBUG_IMAGE, MARKERS, LANDMARKS, PATH, POSE, MAP_MARKERS, MAP_LANDMARKS)
    assert shown == {t.name: t.message_type.__name__.removesuffix("Stamped") for t in topics}
