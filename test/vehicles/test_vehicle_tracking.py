import itertools

import cv2
import numpy as np
import pytest

from feature_matching_ros.geometry import Camera, poses
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.tracking.keypoints import KEYPOINT
from feature_matching_ros.vehicles import Detections, Ground, VehicleTracker
from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.objects import boxes_of
from feature_matching_ros.vehicles.tracking import TrackingSettings, UprightView

SIZE = (1242, 375)
IMAGE = np.full(SIZE[::-1], 100, np.uint8)
CAMERA = Camera(720, 720, 620, 180)
CAR = np.array([100.0, 150, 180, 210])


def seen(*boxes, score=0.9):
    boxes, scores = np.reshape(boxes, (-1, 4)).astype(float), np.full(len(boxes), score)
    return Detections(boxes, scores, boxes, scores)


def follow(frames, rate_hz=10, ground=None):
    tracker = VehicleTracker()
    return [tracker.follow(IMAGE, found, at / rate_hz, ground) for at, found in enumerate(frames)]


def ids_in(tables):
    return set(np.concatenate(tables)["track_id"].tolist())


def outline(ground, x, y, size=(4.1, 1.7, 1.55)):
    """The box of a car that stands along the base frame's x."""
    corners = np.array(list(itertools.product((-0.5, 0.5), (-0.5, 0.5), (0, 1)))) * size
    corners += (x, y, ground.base_from_camera[2, 3] - ground.height_m)
    pixels = CAMERA.project(poses.transform(poses.inverse(ground.base_from_camera), corners)) + 0.5
    return np.hstack([pixels.min(axis=0), pixels.max(axis=0)])


def mounted(roll=0.0, pitch=0.0, yaw=0.0):
    base_from_body = poses.pose_from(poses.rotation_from_rpy(roll, pitch, yaw), (1, 0.3, 1.6))
    return Ground(CAMERA, 1.6, base_from_body @ poses.BODY_FROM_OPTICAL)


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


@pytest.mark.parametrize(("pitch", "yaw"), [(0, 0), (0.06, 0), (0, np.pi)])
def test_positions_are_right_and_their_covariance_fits(pitch, yaw):
    ground, random = mounted(0, pitch, yaw), np.random.default_rng(0)
    places = random.uniform((13, -5), (45, 5), (300, 2)) * np.cos(yaw)
    exact, _ = ground.locate(np.array([outline(ground, *place) for place in places]), SIZE)
    assert (np.hypot(*(exact[:, :2] - places).T) < 0.05 * np.abs(places[:, 0])).all()
    np.testing.assert_allclose(exact[:, 2], 0, atol=1e-9)
    sizes = random.normal((4.2, 1.75, 1.55), (0.4, 0.1, 0.15), (300, 3))
    pitches = random.normal(pitch, 0.01, 300)
    boxes = np.array(
        [
            outline(mounted(0, p, yaw), *at, size)
            for at, size, p in zip(places, sizes, pitches, strict=True)
        ]
    )
    boxes += random.normal(0, 0.04, boxes.shape) * np.tile(box.sizes(boxes), 2)
    centres, covariances = ground.locate(boxes, SIZE)
    errors = centres[:, :2] - places
    chi_squared = np.einsum("ni,nij,nj->n", errors, np.linalg.inv(covariances), errors)
    assert 0.4 < chi_squared.mean() < 2.5  # 2, less for the vans that it allows for


def test_a_truck_is_not_placed_as_if_it_were_a_car():
    ground = mounted()
    centres, _ = ground.locate(outline(ground, 20, 0, (4.1, 2.4, 3.5))[None], SIZE)
    assert centres[0, 0] == pytest.approx(20, rel=0.15)


def test_a_car_that_is_half_behind_another_is_placed_by_its_free_edge():
    ground = mounted()
    near, far = outline(ground, 12, 3), outline(ground, 19, 4)
    far[0] = max(far[0], near[2] - 10)
    assert box.sizes(far)[0] < 0.6 * box.sizes(outline(ground, 19, 4))[0]
    centres, _ = ground.locate(np.array([near, far]), SIZE)
    assert centres[1, 0] == pytest.approx(19, rel=0.1)
    assert centres[1, 1] == pytest.approx(4, abs=0.4)


def test_neighbours_show_the_slope_of_the_road_under_a_small_car():
    sloped = mounted(pitch=0.015)
    small = outline(sloped, 14, 0, (3.6, 1.5, 1.3))
    others = [outline(sloped, *place) for place in ((25, 4), (30, -4), (40, 9.5), (45, -10))]
    alone, among = (
        mounted().locate(np.array([small, *each]), SIZE)[0][0, 0] for each in ([], others)
    )
    assert abs(among - 14) < 0.7 * abs(alone - 14)


def test_no_position_from_above_or_in_the_sky():
    assert np.isnan(mounted(pitch=1.4).locate(CAR[None], SIZE)[0][0, :2]).all()
    in_sky = np.array([[600.0, 10, 660, 50]])
    assert np.isnan(mounted().locate(in_sky, SIZE)[0][0, :2]).all()
    assert mounted().could_stand(np.vstack([in_sky, CAR])).tolist() == [False, True]


@pytest.mark.parametrize("height_m", [0, 1e-300, 1e308, np.nan])
def test_an_absurd_height_is_named(height_m):
    with pytest.raises(InputError, match="the camera's height"):
        Ground(CAMERA, height_m)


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


@pytest.mark.parametrize("place", [(3.5, 0), (5, 0.4), (4, 3), (6, -3), (7, 5)])
def test_a_near_car_that_the_image_cuts_is_inside_its_ellipse(place):
    ground, place = mounted(), np.add(place, (1, 0.3))
    boxes = box.clipped(outline(ground, *place)[None], *SIZE)
    (centre,), (covariance,) = ground.locate(boxes, SIZE)
    error = centre[:2] - place
    assert error @ np.linalg.solve(covariance, error) < 6
    assert covariance.trace() < 3**2


def test_the_class_is_the_detectors_majority_and_sets_the_size():
    ground, tracker = mounted(), VehicleTracker()
    boxes, scores = outline(ground, 70, 0, (8, 2.5, 3.2))[None], np.array([0.9])
    for at, class_id in enumerate([1, 1, 1, 1, 1, 1, 1, 1, 0]):
        found = Detections(boxes, scores, boxes, scores, np.array([class_id]))
        objects = tracker.follow(IMAGE, found, at / 10, ground)
    assert objects["class_id"].tolist() == [1]
    assert objects["x"][0] == pytest.approx(70, rel=0.1)


def test_a_vehicle_between_car_and_truck_is_placed_as_a_van():
    ground = mounted()
    van = outline(ground, 40, 0.3, (5.2, 1.95, 2.3))[None]
    as_car, undecided = (ground.locate(van, SIZE, each)[0][0, 0] for each in (0.01, 0.4))
    assert undecided == pytest.approx(40, rel=0.06)
    assert as_car < undecided - 3


def passing_cars(pitches):
    """A car at 40 m and a stream of others, from a camera with an unknown pitch at each frame."""
    random, tracker = np.random.default_rng(0), VehicleTracker()
    sizes = random.normal((4.2, 1.75, 1.55), (0.3, 0.08, 0.1), (99, 3))
    for at, pitch in enumerate(pitches):
        ground, places = mounted(pitch=pitch), 15 + 12 * np.arange(99) - 0.8 * at
        others = np.flatnonzero((places > 12) & (places < 36))
        boxes = [outline(ground, places[each], 4 * (-1) ** each, sizes[each]) for each in others]
        objects = tracker.follow(IMAGE, seen(outline(ground, 40, 0.3), *boxes), at / 10, mounted())
    return tracker.horizon, objects[np.abs(objects["y"]).argmin()]


@pytest.mark.parametrize("pitch_deg", [-8, -5, -1.5, 0, 3, 10])
def test_the_horizon_is_learnt_within_three_seconds(pitch_deg):
    horizon, ahead = passing_cars([np.radians(pitch_deg)] * 30)
    assert np.degrees(horizon.elevation_rad) == pytest.approx(pitch_deg, abs=0.6)
    assert ahead["x"] == pytest.approx(40, rel=0.08)


def test_the_horizon_follows_a_camera_that_is_knocked():
    horizon, _ = passing_cars([0.0] * 300 + [0.06] * 80)
    assert horizon.elevation_rad == pytest.approx(0.06, abs=0.01)


def test_following_one_van_for_long_does_not_tilt_the_horizon():
    ground, tracker = mounted(), VehicleTracker()
    for at in range(200):
        van = seen(outline(ground, 16, 0.3, (5.2, 2, 2.2)))
        objects = tracker.follow(IMAGE, van, at / 2, ground)
    assert abs(tracker.horizon.elevation_rad) < 0.005
    assert objects["x"][0] == pytest.approx(16, rel=0.1)


@pytest.mark.parametrize("height_m", [1.6, None])
def test_depths_place_a_small_car_despite_the_background_and_a_post(height_m):
    ground = Ground(CAMERA, height_m, mounted().base_from_camera)
    boxes = np.array([outline(mounted(), 26, y, (3.8, 1.5, 1.3)) for y in (0, 6)])
    keypoints = np.zeros(8, KEYPOINT)
    keypoints["x"], keypoints["y"] = CAMERA.normalise(box.centres(boxes[0]))
    keypoints["inverse_depth"] = 1 / np.array([23.1, 23.3, 23.5, 23.2, 60, 45, 9, np.nan])
    keypoints["inverse_depth_sigma"] = 5e-4
    centres, covariances = ground.locate(boxes, SIZE, keypoints=keypoints)
    assert centres[0] == pytest.approx((26, 0, 0), abs=0.5)
    assert covariances[0, 0, 0] < 1
    assert np.isnan(centres[1, 0]) == (height_m is None)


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
