"""The real node, over real topics."""

import subprocess

import cv2
import numpy as np
import pytest
from numpy.lib.recfunctions import repack_fields
from ros_harness import Graph, header

from feature_matching_ros.geometry import Camera
from feature_matching_ros.nodes import wiring
from feature_matching_ros.ros.messages.tables import table_topic
from feature_matching_ros.ros.object_topics import HEATMAP, OBJECTS, VEHICLES
from feature_matching_ros.ros.supervision.domain import isolated_domain
from feature_matching_ros.simulation import Drive, Street, Traffic
from feature_matching_ros.vehicles import Ground, VehicleDetector, VehicleTracker
from feature_matching_ros.vehicles.objects import OBJECT, objects_at

CAMERA = Camera(1150, 1150, 640, 420)
LAST = 1.4
STAMPS = 1.0, 1.1, 1.2, 1.3, LAST


@pytest.fixture
def image(shared_data):
    return cv2.imread(str(shared_data / "vehicles/dashcam/test1.jpg"))


def play(graph, camera, image, **options):
    for stamp in STAMPS:
        camera.send(stamp, image, **options)
        assert graph.status("vehicle_detector", stamp).values["state"] == "ok"


def test_with_a_mount_cars_get_positions_in_the_base_frame(image):
    with Graph("vehicles", {"camera_mount": [1.0, 0, 1.2, 0, 0, 0]}) as graph:
        camera, objects, heat = graph.camera(CAMERA), graph.record(OBJECTS), graph.record(HEATMAP)
        graph.connect()
        play(graph, camera, image)
        assert len(graph.at(objects, 1.0)) == 0
        black, white = np.sort(graph.at(objects, LAST), order="left")[-2:]
        assert objects[-1][0].frame_id == "base_link"
        # One and two lanes of 3.7 m to the right.
        assert (black["y"], white["y"]) == pytest.approx((-3.9, -8), abs=1.5)
        assert 15 < black["x"] < 28
        assert black["z"] == pytest.approx(0, abs=1e-6)
        assert black["appearance"].mean() < white["appearance"].mean() - 0.15
        heatmap = graph.at(heat, LAST)
        assert heatmap.shape == (180, 320)
        assert heatmap[450 // 4, 880 // 4] > 150 > 50 > heatmap[10, 160]


def test_a_fast_camera_gets_objects_in_every_frame_and_detections_in_some(image):
    with Graph("vehicles") as graph:
        camera, objects = graph.camera(CAMERA), graph.record(OBJECTS)
        graph.connect()
        scores = []
        for stamp in 1 + np.arange(10) / 25:
            camera.send(stamp, image)
            scores.append(graph.at(objects, stamp)["score"].max(initial=0))
    assert min(scores[4:]) > 0.5
    assert scores[4::2] == scores[5::2] == sorted(set(scores[4:]))


def test_without_a_calibration_and_with_a_mask(image, tmp_path):
    mask = np.full(image.shape[:2], 255, np.uint8)
    mask[:, 1000:] = mask[:, :700] = 0
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    with Graph("vehicles", {"mask": str(tmp_path / "mask.png"), "camera_height": 1.2}) as graph:
        camera, objects = graph.camera(CAMERA), graph.record(OBJECTS)
        graph.connect()
        play(graph, camera, image, with_info=False)
        (car,) = graph.at(objects, LAST)
        assert car["left"] == pytest.approx(815, abs=20)
        assert np.isnan(car["x"])


def test_vision_msgs_carry_the_same_vehicles(image):
    pytest.importorskip("vision_msgs.msg")
    with Graph("vehicles", {"camera_mount": [1.0, 0, 1.2, 0, 0, 0]}) as graph:
        camera, objects, heard = graph.camera(CAMERA), graph.record(OBJECTS), graph.record(VEHICLES)
        graph.connect()
        play(graph, camera, image)
        rows, detections = graph.at(objects, LAST), graph.at(heard, LAST).detections
        assert len(rows) >= 2
        for row, detection in zip(rows, detections, strict=True):
            assert detection.id == str(row["track_id"])
            assert detection.results[0].hypothesis.score == pytest.approx(row["score"])
            names = [result.hypothesis.class_id for result in detection.results]
            assert names == ["vehicle", ("car", "truck")[row["class_id"]]]
            pose = detection.results[0].pose
            in_optical_frame = pose.pose.position.x, pose.pose.position.y, pose.pose.position.z
            assert in_optical_frame == pytest.approx((-row["y"], 1.2, row["x"] - 1), abs=1e-3)
            assert pose.covariance[14] == pytest.approx(row["covariance_xx"])
            box = detection.bbox
            assert box.center.position.x - box.size_x / 2 == pytest.approx(row["left"])
            assert box.center.position.y + box.size_y / 2 == pytest.approx(row["bottom"])


def test_a_portrait_camera_finds_the_same_cars_in_its_own_pixels(image):
    tracker, detector = VehicleTracker(), VehicleDetector()
    grey, wide = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), Camera(1150, 1150, 640, 400)
    for stamp in STAMPS:
        upright = tracker.follow(grey, detector.detect(grey), stamp, Ground(wide, 1.2))
    with Graph("vehicles", {"camera_mount": [0, 0, 1.2, np.pi / 2, 0, 0]}) as graph:
        camera = graph.camera(Camera(1150, 1150, wide.cy, 1279 - wide.cx))
        objects = graph.record(OBJECTS)
        graph.connect()
        play(graph, camera, np.rot90(grey).copy())
        rows = graph.at(objects, LAST)
    assert len(rows) >= 2
    assert rows["left"] == pytest.approx(upright["top"], abs=0.1)
    assert rows["top"] == pytest.approx(1280 - upright["right"], abs=0.1)
    assert rows["y"] == pytest.approx(upright["y"], abs=0.01)


def test_a_pair_gives_the_range_without_a_camera_height():
    drive = Drive(6, Street(straight_m=100), size=(1242, 375), traffic=(Traffic(20),))
    with Graph("feature_extractor,vehicles") as graph:
        camera, objects = graph.camera(drive.camera), graph.record(OBJECTS)
        graph.connect()
        for frame in drive:
            camera.send(1 + frame.stamp, frame.left, frame.right)
            rows = graph.at(objects, 1 + frame.stamp)
    (ahead,) = rows[(rows["left"] < 621) & (rows["right"] > 621)]
    assert (ahead["x"], ahead["z"]) == pytest.approx((20, -1.65), abs=0.6)
    assert ahead["time_to_collision"] == np.inf


def test_a_table_of_version_1_is_read_with_an_unknown_time_to_collision():
    rows = objects_at(np.array([[1.0, 2, 3, 4]]), [7], [0.9], [1])
    old = repack_fields(rows[list(OBJECT.names[:-2])])
    (row,) = OBJECTS.decode(table_topic("objects", old.dtype).encode(header(1.0), old))[1]
    assert (row["track_id"], row["bottom"], row["class_id"]) == (7, 4, 0)
    assert np.isnan(row["time_to_collision"])


def test_a_missing_model_is_named():
    commands = wiring.commands(wiring.select("vehicles"), {"vehicle_model": "lost.npz"})
    with isolated_domain():
        ended = subprocess.run(commands["vehicle_detector"], capture_output=True, text=True)
    assert ended.returncode != 0
    assert "lost.npz does not exist" in ended.stderr
    assert "Traceback" not in ended.stderr
