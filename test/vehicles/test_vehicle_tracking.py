"""Following vehicles from frame to frame."""

import cv2
import numpy as np
import pytest
from vehicle_boxes import CAR, IMAGE, SIZE, mounted, outline, seen

from feature_matching_ros.geometry import Camera, poses
from feature_matching_ros.tracking.keypoints import KEYPOINT
from feature_matching_ros.vehicles import Detections, VehicleTracker
from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.objects import boxes_of
from feature_matching_ros.vehicles.tracking import TrackingSettings, UprightView


def follow(frames, rate_hz=10, ground=None):
    tracker = VehicleTracker()
    return [tracker.follow(IMAGE, found, at / rate_hz, ground) for at, found in enumerate(frames)]


def ids_in(tables):
    return set(np.concatenate(tables)["track_id"].tolist())


@pytest.mark.parametrize("rate_hz", [0.5, 2, 10, 25, 60])
def test_a_single_false_box_never_shows_and_a_car_does(rate_hz):
    assert not ids_in(follow([seen(), seen(CAR, score=1.0), seen(), seen()], rate_hz))
    tables = follow([seen(CAR)] * 20, rate_hz)
    assert len(tables[max(1, round(0.15 * rate_hz))]) == len(ids_in(tables)) == 1


@pytest.mark.parametrize(("rate_hz", "every"), [(10, 1), (15, 1), (20, 2), (30, 2), (60, 4)])
def test_between_detections_a_closing_car_is_predicted(rate_hz, every):
    ground, tracker, detected = mounted(), VehicleTracker(), []
    for at in range(2 * rate_hz):
        stamp = at / rate_hz + 0.001 * (-1) ** at
        x = 35 - 10 * stamp
        true_box, is_due = outline(ground, x, 3), tracker.needs_detections(stamp)
        objects = tracker.follow(IMAGE, seen(true_box) if is_due else None, stamp, ground)
        detected += [at] * is_due
        assert len(objects) == 1 or stamp < 0.15
        if stamp > 1:
            assert box.overlaps(boxes_of(objects), true_box[None]).item() > 0.85
            assert objects["x"].item() == pytest.approx(x, rel=0.05)
    assert set(np.diff(detected)) == {every}
    assert tracker.needs_detections(0.0)
    assert not len(tracker.follow(IMAGE, None, stamp + 2, ground))


def test_the_detection_rate_can_be_unlimited():
    tracker = VehicleTracker(TrackingSettings(max_detection_rate=0))
    tracker.follow(IMAGE, seen(CAR), 1.0)
    assert tracker.needs_detections(1.001)


def test_a_weak_box_never_shows_however_long_it_lasts():
    assert not ids_in(follow([seen(CAR, score=0.4)] * 50))


@pytest.mark.parametrize("rate_hz", [10, 25])
def test_a_missed_frame_does_not_flicker(rate_hz):
    tables = follow([seen(CAR) if at % 4 != 3 else seen() for at in range(30)], rate_hz)
    assert [len(table) for table in tables[8:]] == [1] * 22
    assert len(ids_in(tables)) == 1


def test_a_hidden_car_goes_and_comes_back_with_its_id():
    tables = follow([seen(CAR)] * 8 + [seen()] * 7 + [seen(CAR)] * 4)
    assert (len(tables[12]), len(tables[-1]), len(ids_in(tables))) == (0, 1, 1)


def test_a_fast_car_leaves_no_trail():
    path = [CAR + np.array([60, 0, 60, 0]) * at for at in range(15)]
    tables = follow([seen(place) for place in path])
    assert len(ids_in(tables)) == 1
    for table, place in zip(tables[1:], path[1:], strict=True):
        assert box.overlaps(boxes_of(table), place[None]).item() > 0.8


def test_neighbours_and_crossing_cars_keep_their_ids():
    random, across = np.random.default_rng(0), np.array([1, 0, 1, 0])
    paths = [
        [
            CAR + 20 * at * across,
            CAR + (20 * at + 78) * across,
            1.2 * CAR + (600 - 25 * at) * across,
        ]
        for at in range(24)
    ]
    tables = follow(
        [seen(*random.permutation(cars + random.normal(0, 1.5, (3, 4)))) for cars in paths]
    )
    first, last = (
        tables[at]["track_id"][
            box.overlaps(np.array(paths[at]), boxes_of(tables[at])).argmax(axis=1)
        ]
        for at in (3, -1)
    )
    assert first.tolist() == last.tolist()
    assert len(ids_in(tables)) == len(set(first)) == 3


def test_a_distant_car_stays_while_our_camera_pitches():
    bounces = 6 * np.sin(1.3 * np.arange(30))
    tables = follow([seen(np.add([610, 180, 636, 202], [0, each, 0, each])) for each in bounces])
    for table, bounce in zip(tables[2:], bounces[2:], strict=True):
        assert table["bottom"].item() == pytest.approx(202 + bounce, abs=4)
    assert len(ids_in(tables)) == 1


@pytest.mark.parametrize("keeps_the_part", [False, True])
def test_a_truck_keeps_its_id_when_its_box_grows_to_include_the_cargo(keeps_the_part):
    boxes, scores = np.array([[600.0, 140, 650, 220], [600, 172, 650, 220]]), np.array([0.9, 0.5])
    both = Detections(boxes, scores, boxes, scores)
    tables = follow([seen(boxes[1])] * 8 + [both if keeps_the_part else seen(boxes[0])] * 12)
    assert [len(table) for table in tables[2:]] == [1] * 18
    assert len(ids_in(tables)) == 1
    assert tables[-1]["top"].item() == pytest.approx(140, abs=5)


@pytest.mark.parametrize(("lower_score", "vehicles"), [(0.3, 1), (0.9, 2)])
def test_a_box_over_a_known_one_is_its_whole_unless_both_stay_strong(lower_score, vehicles):
    boxes, scores = np.array([[600.0, 182, 648, 220], [598, 125, 654, 219]]), [lower_score, 0.9]
    both = Detections(boxes, np.array(scores), boxes, np.array(scores))
    tables = follow([seen(boxes[0], score=0.6)] * 8 + [both] * 10)
    assert len(tables[-1]) == len(ids_in(tables)) == vehicles


def test_ids_are_not_reused_after_a_restart_or_a_jump_back():
    tracker = VehicleTracker()
    tables = [tracker.follow(IMAGE, seen(CAR), stamp) for stamp in (5, 5.1, 5.2, 1, 1.1, 1.2)]
    assert len(tables[3]) == 0
    assert len(ids_in(tables + follow([seen(CAR)] * 3))) == 3


def test_without_a_ground_positions_are_unknown():
    row = follow([seen(CAR)] * 5)[-1][0]
    assert np.isnan([row[name] for name in ("x", "y", "z", "covariance_xx", "velocity_x")]).all()
    assert np.isfinite(row["appearance"]).all()


def test_velocity_is_relative_to_us():
    ground = mounted()
    frames = [seen(outline(ground, 30 - 0.6 * at, 3)) for at in range(25)]
    row = follow(frames, ground=ground)[-1][0]
    assert (row["velocity_x"], row["velocity_y"]) == pytest.approx((-6, 0), abs=0.7)


def test_appearance_tells_paint_but_not_exposure():
    def descriptor(paint, exposure):
        image, tracker = IMAGE.copy(), VehicleTracker()
        image[150:210, 100:180] = paint
        image = cv2.convertScaleAbs(image, alpha=exposure)
        return [tracker.follow(image, seen(CAR), at / 10) for at in range(9)][-1][0]

    white, dim_white, black = descriptor(230, 1), descriptor(230, 0.5), descriptor(30, 1)
    assert np.abs(white["appearance"] - dim_white["appearance"]).max() < white["appearance_sigma"]
    assert np.abs(white["appearance"] - black["appearance"]).min() > 3 * white["appearance_sigma"]


def test_a_car_that_we_pass_does_not_stay_at_the_edge_of_the_image():
    ground, aheads = mounted(), np.arange(25, 3.5, -0.7)
    boxes = box.clipped(np.array([outline(ground, ahead, -3) for ahead in aheads]), *SIZE)
    tables = follow([seen(each) for each in boxes], ground=ground)
    for ahead, (row,) in zip(aheads[2:], tables[2:], strict=True):
        assert abs(row["x"] - ahead) < min(1.5, 2 * np.sqrt(row["covariance_xx"]))


def test_the_class_is_the_detectors_majority_and_sets_the_size():
    ground, tracker = mounted(), VehicleTracker()
    boxes, scores = outline(ground, 70, 0, (8, 2.5, 3.2))[None], np.array([0.9])
    for at, class_id in enumerate([1, 1, 1, 1, 1, 1, 1, 1, 0]):
        found = Detections(boxes, scores, boxes, scores, np.array([class_id]))
        objects = tracker.follow(IMAGE, found, at / 10, ground)
    assert objects["class_id"].tolist() == [1]
    assert objects["x"][0] == pytest.approx(70, rel=0.1)


@pytest.mark.parametrize("roll_deg", [0, 20, 90, 100, 180, -90])
def test_an_upright_view_shows_the_same_points_with_the_sky_on_top(roll_deg):
    camera, base_from_camera = (
        Camera(90, 80, 50, 30),
        mounted(np.radians(roll_deg)).base_from_camera,
    )
    view, image = UprightView(base_from_camera, (120, 70)), np.zeros((70, 120), np.uint8)
    image[20, 100] = 1
    (v,), (u,) = view.image(image).nonzero()
    in_base = base_from_camera @ (*camera.normalise(np.array([100, 20])), 1, 1)
    in_view = (poses.inverse(view.base_from_camera) @ in_base)[:3]
    assert view.camera(camera).project(in_view) == pytest.approx((u, v))
    assert view.base_from_camera[2, 1] < -0.9
    assert view.original_boxes(np.array([[u, v, u + 1, v + 1]])).tolist() == [[100, 20, 101, 21]]
    keypoints = np.zeros(1, KEYPOINT)
    original_from_theirs = poses.rotation_from_rpy(0.05, -0.1, 1.5)
    x, y, z = original_from_theirs.T @ (50 / 90, -10 / 80, 1)
    keypoints[["x", "y", "inverse_depth"]] = x / z, y / z, 1 / z
    rotated = view.keypoints(keypoints, original_from_theirs)[["x", "y", "inverse_depth"]]
    assert rotated[0].tolist() == pytest.approx(in_view)


def test_wild_boxes_and_steps_give_no_error_and_no_infinite_position():
    random, tracker, stamp = np.random.default_rng(0), VehicleTracker(), 0.0
    image = cv2.resize(random.integers(0, 256, (40, 120), np.uint8), SIZE)
    for _ in range(60):
        centres, sizes = (
            random.uniform(-100, 1300, (6, 2)) * (1, 0.3),
            10 ** random.uniform(-1, 3.5, (6, 2)),
        )
        for growth in np.cumprod(random.uniform(0.8, 1.4, 6)):
            stamp += random.choice([1e-6, 0.03, 0.1, 0.1, 0.1, 0.9])
            objects = tracker.follow(
                image, seen(*box.around(centres, sizes * growth)), stamp, mounted()
            )
            assert not np.isinf(objects["x"]).any()
            assert not (objects["covariance_xx"] <= 0).any()
            assert not (objects["time_to_collision"] <= 0).any()
