import dataclasses

import cv2
import numpy as np
import pytest

from feature_matching_ros.geometry import Camera
from feature_matching_ros.geometry.poses import inverse, transform
from feature_matching_ros.simulation import (
    LORRY,
    Drive,
    Light,
    Observer,
    Street,
    Traffic,
    camera_for,
    write_kitti,
)
from feature_matching_ros.support.errors import InputError

CLEAN = Light(noise=0.0)


def points_at(frame, camera, pixels):
    depth = frame.depth_m[pixels[:, 1], pixels[:, 0]]
    return np.column_stack([camera.normalise(pixels), np.ones(len(pixels))]) * depth[:, None]


def cast(scene, origin, direction):
    """The nearest hit on any face, by Möller and Trumbore's test on its two triangles."""
    poses = np.repeat(scene.world_from_bodies, np.diff(scene.first_faces), axis=0)
    corners = np.einsum("fij,fcj->fci", poses[:, :3, :3], scene.corners) + poses[:, None, :3, 3]
    a, b, c = np.concatenate([corners[:, [0, 1, 2]], corners[:, [0, 2, 3]]]).transpose(1, 0, 2)
    p, q = np.cross(direction, c - a), np.cross(origin - a, b - a)
    determinant = np.sum((b - a) * p, axis=1)
    facing = determinant > 1e-12
    s, t, distance = (
        np.array([np.sum((origin - a) * p, 1), q @ direction, np.sum((c - a) * q, 1)])[:, facing]
        / determinant[facing]
    )
    return distance[(s >= 0) & (t >= 0) & (s + t <= 1) & (distance > 0)].min(initial=np.inf)


@pytest.mark.parametrize(
    "mount", [(0, 0, 1.65, 0, 0, 0), (1, 0.5, 0.3, 0.4, -0.2, 2.0), (0, 0, 30, 0, np.pi / 2, 0)]
)
def test_depth_is_that_of_an_independent_ray_caster(mount):
    drive = Drive(mount=mount, lens=Camera(300, 330, 290, 130, 0.2), traffic=(Traffic(9.0),))
    frame = drive[47]
    pixels = np.random.default_rng(0).integers(drive.size, size=(60, 2))
    rays = np.column_stack([drive.camera.normalise(pixels), np.ones(len(pixels))])
    rotation, origin = frame.world_from_camera[:3, :3], frame.world_from_camera[:3, 3]
    expected = [cast(drive.scene_at(frame.stamp), origin, rotation @ ray) for ray in rays]
    np.testing.assert_allclose(frame.depth_m[pixels[:, 1], pixels[:, 0]], expected, rtol=1e-4)


def test_corners_move_as_the_truth_says():
    drive = Drive(speed_mps=3.0, start_m=45.0, lens=Camera(368, 368, 320, 120, 0.3, 4.0))
    first, second = drive[0], drive[1]
    corners = cv2.goodFeaturesToTrack(first.left, 600, 0.02, 6).reshape(-1, 2)
    assert len(corners) > 400
    corners = corners[
        np.isfinite(first.depth_m[corners[:, 1].astype(int), corners[:, 0].astype(int)])
    ]
    points = points_at(first, drive.camera, corners.astype(int))
    in_second = drive.camera.project(transform(inverse(drive.poses[1]), points))
    in_right = drive.camera.project(points - (0.3, 0, 0)) - (4, 0)
    for image, expected in ((second.left, in_second), (first.right, in_right)):
        found = cv2.calcOpticalFlowPyrLK(first.left, image, corners, None, winSize=(9, 9))[0]
        assert np.median(np.linalg.norm(found - expected, axis=1)) < 0.15
        assert np.abs(np.median(found - expected, axis=0)).max() < 0.03


def test_a_picture_is_close_to_its_supersampled_self():
    small, large = (Drive(size=size, light=CLEAN)[20].left for size in ((320, 120), (1280, 480)))
    reference = cv2.resize(cv2.blur(large, (5, 5)), (320, 120), interpolation=cv2.INTER_AREA)
    aliased = large[2::4, 2::4]
    error, aliased_error = (np.std(image.astype(float) - reference) for image in (small, aliased))
    assert error < 0.5 * aliased_error


def test_seeds_decide_the_street_and_the_noise():
    image = Drive(street=Street(3))[5].left
    assert np.array_equal(image, Drive(street=Street(3))[5].left)
    assert np.std(image.astype(float) - Drive(street=Street(4))[5].left) > 20
    assert 1 < np.std(image.astype(float) - Drive(street=Street(3), seed=1)[5].left) < 2


def test_exposure_noise_and_colour():
    clean = Drive(light=CLEAN)[0].left.astype(float)
    assert np.abs(Drive(light=Light(exposure=0.5))[0].left - clean / 2)[clean < 255].max() <= 1
    assert np.std(Drive(light=Light(noise=4.0))[0].left - clean) == pytest.approx(4, rel=0.05)
    grey = cv2.cvtColor(Drive(light=CLEAN, colour=True)[0].left, cv2.COLOR_BGR2GRAY)
    assert np.percentile(np.abs(grey - clean), 98) <= 1


def test_the_loop_closes_smoothly():
    road = Street().road
    np.testing.assert_allclose(road.world_from_road(road.length_m - 1e-7), np.eye(4), atol=1e-6)
    drive = Drive(laps=2, lane_offset_m=0.0)
    steps_m = np.linalg.norm(np.diff([f.world_from_base[:3, 3] for f in drive], axis=0), axis=1)
    np.testing.assert_allclose(steps_m, 0.8, rtol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_nothing_stands_in_either_lane(seed):
    street = Street(seed)
    for lane_m in (-1.6, 1.6):
        drive = Drive(street=street, lane_offset_m=lane_m, speed_mps=30, size=(32, 12))
        assert min(frame.depth_m.min() for frame in drive) > 1.5


def test_a_drive_stops_and_starts_again():
    drive = Drive(
        120, Street(straight_m=200), stops=((0.0, 1.0), (5.0, 6.0), (6.5, 7.0)), start_m=3
    )
    speeds = np.array([frame.speed_mps for frame in drive])
    assert drive.distance_m(0) == 3
    np.testing.assert_allclose(speeds[[1, 9, 51, 62, 69]], 0, atol=1e-9)
    np.testing.assert_allclose(drive.poses[50], drive.poses[70], atol=1e-9)
    assert speeds[-1] == pytest.approx(8, rel=1e-3)
    assert np.abs(np.diff(speeds)).max() < 0.41


def test_the_lorry_fills_much_of_the_view_and_travels_with_us():
    drive = Drive(traffic=(LORRY,), sway_rad=0.0)
    for index in (0, 20):
        assert np.mean(np.abs(drive[index].depth_m - 3) < 1e-3) > 0.4


def test_two_observers_see_the_same_cars_within_their_covariances():
    ego = Drive(traffic=(Traffic(12.0),))
    observers = Observer(ego), Observer(dataclasses.replace(ego, start_m=-8.0), seed=1)
    distances, shared = [], 0
    for frame in ego:
        tables = [observer.see(frame.stamp) for observer in observers]
        shared += len(np.intersect1d(tables[0][1], tables[1][1]))
        assert not np.intersect1d(*(table["track_id"] for table, _ in tables)).size
        for row, truth_id in zip(*tables[0], strict=True):
            if truth_id < len(ego.street.cars):
                base_from_car = (
                    inverse(frame.world_from_base) @ ego.street.cars[truth_id].world_from_body
                )
                error = (row["x"], row["y"]) - base_from_car[:2, 3]
                xx, xy, yy = (row[f"covariance_{axes}"] for axes in ("xx", "xy", "yy"))
                distances.append(error @ np.linalg.solve([[xx, xy], [xy, yy]], error))
    assert shared > 3 * len(ego)
    assert 0.93 < np.mean(np.array(distances) < 5.99) < 0.97


def test_a_kitti_folder_holds_the_drive(tmp_path):
    drive = Drive(3, size=(64, 48))
    write_kitti(drive, tmp_path)
    projections = np.loadtxt(tmp_path / "calib.txt", usecols=range(1, 13))
    assert Camera.from_projections(*projections).baseline_m == pytest.approx(0.54)
    assert np.array_equal(cv2.imread(str(tmp_path / "image_1/000002.png"), 0), drive[2].right)
    row = np.loadtxt(tmp_path / "poses.txt")[2]
    assert row == pytest.approx(drive.poses[2, :3].ravel(), abs=1e-9)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Drive(rate_hz=0), "rate_hz"),
        (lambda: Drive(speed_mps=0), "frames"),
        (lambda: Street(straight_m=1e9), "straight"),
        (lambda: Drive(size=(640, 0))[0].left, "640x0"),
        (lambda: Street().view(np.full((4, 4), np.nan), camera_for((8, 8)), (8, 8)), "pose"),
    ],
)
def test_bad_input_is_named(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


def test_no_sky_leaks_between_faces():
    """Faces are black here, so whatever has a colour is sky."""
    street = Street()
    street.scene.greys[:] = 0
    for frame in Drive(street=street, light=CLEAN, speed_mps=200):
        is_solid = cv2.erode(np.isfinite(frame.depth_m).astype(np.uint8), np.ones((5, 5))) > 0
        assert not frame.left[is_solid].any()
