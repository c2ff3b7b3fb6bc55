"""The shipped model, through Python and the `detect` command."""

import csv
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest

from feature_matching_ros.cli.main import main
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.vehicles import DetectorSettings, VehicleDetector, VehicleTracker
from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.model_file import SHIPPED_MODEL, load_model
from feature_matching_ros.vehicles.training import read_frames

# The two cars of dashcam/test1.jpg, model-labelled.
CARS = np.array([[815.0, 410, 942, 492], [1052, 404, 1269, 504]])


@pytest.fixture(scope="module")
def detector():
    return VehicleDetector()


@pytest.fixture
def still(shared_data):
    return shared_data / "vehicles/dashcam/test1.jpg"


def scorer(shared_data, name, out):
    """Runs `detect` on a test set, and returns the function that scores the result."""
    images = shared_data / "vehicles" / name / "test"
    assert main(["detect", str(images), "--out", str(out), "--no-annotated"]) == 0
    script = shared_data.parent / "yardsticks/score_detections.py"
    command = [sys.executable, script, out / "detections.csv", images.with_suffix(".csv")]
    return lambda *options: json.loads(subprocess.check_output([*command, *options]))


def test_average_precision_on_unseen_kitti_drives(shared_data, tmp_path):
    score = scorer(shared_data, "road", tmp_path)
    assert score()["average_precision"] >= 0.88
    assert score("--iou", "0.7")["average_precision"] >= 0.72


@pytest.fixture(scope="module")
def dashcam_rides(shared_data, tmp_path_factory):
    """The folder of `detect`'s results, and their scorer."""
    out = tmp_path_factory.mktemp("bdd")
    return out, scorer(shared_data, "bdd", out)


def test_night_trucks_and_near_vehicles_on_unseen_dashcam_rides(dashcam_rides):
    _, score = dashcam_rides
    assert score()["average_precision"] >= 0.83
    assert score("--prefix", "day")["average_precision"] >= 0.88
    assert score("--prefix", "night")["average_precision"] >= 0.72
    assert score("--min-score", "0.5")["false_per_frame"] <= 0.5
    assert score("--min-score", "0.5", "--level", "lead")["recall"] >= 0.96
    assert score("--min-score", "0.5", "--level", "trucks")["recall"] >= 0.65


def test_trucks_and_cars_get_their_classes(dashcam_rides, shared_data):
    bdd = shared_data / "vehicles/bdd"
    table = np.loadtxt(dashcam_rides[0] / "detections.csv", str, delimiter=",", skiprows=1)
    right = {False: [], True: []}
    for frame in read_frames(bdd / "test", bdd / "test.csv"):
        found = table[table[:, 0] == Path(frame.name).stem, 1:7].astype(float)
        found = found[found[:, 4] >= 0.5]
        for vehicle, detection in np.argwhere(box.overlaps(frame.vehicles, found[:, :4]) > 0.7):
            is_truck = bool(frame.is_truck[vehicle])
            right[is_truck].append(found[detection, 5] == is_truck)
    assert np.mean(right[False]) > 0.95
    assert np.mean(right[True]) > 0.5


@pytest.mark.parametrize("min_height_px", [0, 24])
def test_a_car_that_fills_a_large_image_is_found(still, min_height_px):
    image = cv2.resize(cv2.imread(str(still))[390:512, 778:995], (1920, 1080))
    found = VehicleDetector(DetectorSettings(min_vehicle_height_px=min_height_px)).detect(image)
    car = (CARS[:1] - [778, 390, 778, 390]) * 1080 / 122
    assert box.overlaps(car, found.boxes[found.scores > 0.5]).max() > 0.6


def test_a_path_serves_as_settings_and_other_things_are_refused():
    assert VehicleDetector(SHIPPED_MODEL).settings.vehicle_model == str(SHIPPED_MODEL)
    with pytest.raises(InputError, match=r"mine\.npz does not exist"):
        VehicleDetector("mine.npz")
    with pytest.raises(InputError, match="DetectorSettings or a path, not int"):
        VehicleDetector(24)
    with pytest.raises(InputError, match="0 or at least 16"):
        DetectorSettings(min_vehicle_height_px=1)


@pytest.mark.parametrize(("zoom", "gain"), [(1, 1), (0.4, 1), (1.5, 1), (1, 0.35)])
def test_finds_cars_at_any_resolution_and_exposure(detector, still, zoom, gain):
    image = cv2.resize(cv2.imread(str(still)), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    found = detector.detect(cv2.convertScaleAbs(image, alpha=gain))
    assert (box.overlaps(CARS * zoom, found.boxes[:2]).max(axis=1) > 0.6).all()


def test_grey_and_strided_images_give_the_same_and_nothing_is_remembered(detector, still):
    image = cv2.imread(str(still))
    expected = detector.detect(image)
    grey = np.asfortranarray(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))
    detector.detect(image[::-1])
    np.testing.assert_array_equal(detector.detect(grey).boxes, expected.boxes)


def test_threads_can_share_a_detector(detector, still):
    image = cv2.imread(str(still))
    images = [image, image[:, ::-1]] * 6
    with ThreadPoolExecutor(3) as pool:
        for each, found in zip(images, pool.map(detector.detect, images), strict=True):
            np.testing.assert_array_equal(found.boxes, detector.detect(each).boxes)


@pytest.mark.parametrize(
    "shape", [(1, 1), (7, 900), (900, 7), (30, 30), (240, 320, 3), (375, 1242)]
)
def test_blank_images_and_noise_hold_no_vehicle(detector, shape):
    for grey in (0, 128, 255):
        assert detector.detect(np.full(shape, grey, np.uint8)).boxes.shape == (0, 4)
    tracker = VehicleTracker()
    for seed in range(20):
        noise = np.random.default_rng(seed).integers(0, 256, shape, np.uint8)
        assert not len(tracker.follow(noise, detector.detect(noise), seed / 10))


@pytest.mark.parametrize(("video", "cars"), [("test_video", 2), ("project_video_cut", 1)])
def test_nearby_cars_keep_their_ids_and_no_false_box_lasts(detector, shared_data, video, cars):
    capture = cv2.VideoCapture(str(shared_data / f"vehicles/dashcam/{video}.mp4"))
    tracker, tables = VehicleTracker(), []
    while (image := capture.read()[1]) is not None:
        tables.append(tracker.follow(image, detector.detect(image), len(tables) / 25))
    # Oncoming cars pass on the left. On our side, all that is near stands on the road.
    ours = [table[table["left"] > 500] for table in tables]
    near = [table[(table["bottom"] > 470) & (table["top"] < 450)] for table in ours]
    assert len(set(np.concatenate(near)["track_id"])) == cars
    counts = [len(table) for table in near]
    assert counts == sorted(counts)
    assert counts[-15] == cars
    assert sum(map(len, ours)) - sum(counts) <= 5


def test_the_command_gives_what_python_gives_and_draws_it(detector, still, tmp_path):
    assert main(["detect", str(still), "--out", str(tmp_path), "--hog", "--heatmap"]) == 0
    with (tmp_path / "detections.csv").open() as file:
        header, *rows = csv.reader(file)
    assert header == [
        "image",
        "left",
        "top",
        "right",
        "bottom",
        "score",
        "class_id",
        "time_to_collision",
    ]
    assert {row[0] for row in rows} == {"test1"}
    found = detector.detect(cv2.imread(str(still)))
    numbers = np.array([row[1:7] for row in rows], float)
    expected = np.column_stack([found.boxes, found.scores, found.class_ids])
    np.testing.assert_allclose(numbers, expected, atol=0.006)
    for drawing in ("annotated/test1.jpg", "hog/test1.png", "heatmap/test1.jpg"):
        assert cv2.imread(str(tmp_path / drawing)).std() > 5


def test_a_bad_image_is_named_and_the_others_are_kept(still, tmp_path, capsys):
    shutil.copy(still, tmp_path)
    (tmp_path / "broken.png").write_text("no image")
    assert main(["detect", str(tmp_path), "--out", str(tmp_path / "out")]) == 1
    assert "broken.png" in capsys.readouterr().err
    assert "test1," in (tmp_path / "out/detections.csv").read_text()


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "holds no images"),
        (["a.png", "a.jpg"], "would both be 'a'"),
        (["a.jpg"], "overwritten"),
    ],
)
def test_the_command_refuses_what_it_would_mix_up(tmp_path, capsys, names, message):
    folder = tmp_path / ("annotated" if message == "overwritten" else "in")
    folder.mkdir()
    for name in names:
        cv2.imwrite(str(folder / name), np.zeros((9, 9), np.uint8))
    assert main(["detect", str(folder), "--out", str(tmp_path)]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 99}, "version 99"),
        ({"scan0_weights": None}, "lacks 'scan0_weights'"),
        ({"scan1_weights": np.zeros((1, 8, 3))}, "scan1 is damaged"),
        ({"scan0_biases": np.full(32, np.nan)}, "scan0 is damaged"),
        ({"scan0_biases": np.array([{}])}, "corrupt"),
    ],
)
def test_a_damaged_or_newer_model_is_named(tmp_path, changes, message):
    with np.load(SHIPPED_MODEL) as shipped:
        arrays = {key: value for key, value in {**shipped, **changes}.items() if value is not None}
    np.savez(tmp_path / "mine.npz", **arrays)
    with pytest.raises(InputError, match=rf"mine\.npz.*{message}"):
        load_model(tmp_path / "mine.npz")


def test_a_missing_or_corrupt_model_is_named(tmp_path):
    path, whole = tmp_path / "mine.npz", SHIPPED_MODEL.read_bytes()
    with pytest.raises(InputError, match=r"mine\.npz does not exist"):
        VehicleDetector(DetectorSettings(vehicle_model=str(path)))
    for data in (b"", b"text", whole[:5000], whole[:9000] + bytes(50) + whole[9050:]):
        path.write_bytes(data)
        with pytest.raises(InputError, match=r"mine\.npz is corrupt"):
            load_model(path)
