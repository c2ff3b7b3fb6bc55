"""Vehicles' positions from their boxes, the horizon and measured depths."""

import numpy as np
import pytest
from vehicle_boxes import CAMERA, CAR, IMAGE, SIZE, mounted, outline, seen

from feature_matching_ros.support.errors import InputError
from feature_matching_ros.tracking.keypoints import KEYPOINT
from feature_matching_ros.vehicles import Ground, VehicleTracker
from feature_matching_ros.vehicles import boxes as box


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


@pytest.mark.parametrize("place", [(3.5, 0), (5, 0.4), (4, 3), (6, -3), (7, 5)])
def test_a_near_car_that_the_image_cuts_is_inside_its_ellipse(place):
    ground, place = mounted(), np.add(place, (1, 0.3))
    boxes = box.clipped(outline(ground, *place)[None], *SIZE)
    (centre,), (covariance,) = ground.locate(boxes, SIZE)
    error = centre[:2] - place
    assert error @ np.linalg.solve(covariance, error) < 6
    assert covariance.trace() < 3**2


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
