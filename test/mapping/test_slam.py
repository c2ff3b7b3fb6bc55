import dataclasses
import shutil

import numpy as np
import pytest
from map_scenes import distance, images_of
from mapping_rig import LAP, UNKNOWN, feed, in_map, steps
from scipy.spatial import KDTree

from feature_matching_ros.geometry import poses
from feature_matching_ros.localization import Localizer, OdometryReading, PhotoMap
from feature_matching_ros.mapping import Mapper, loop_segments, optimized_poses
from feature_matching_ros.mapping.neighbours import among_marked
from feature_matching_ros.optimization import EdgeKind
from feature_matching_ros.simulation import Drive, Light, Street, Traffic, camera_for
from feature_matching_ros.simulation.bodies import Body, Paint, rectangle
from feature_matching_ros.simulation.scene import Scene, View

COUNT = len(LAP)


@pytest.fixture(scope="module")
def first_half(tmp_path_factory):
    path = tmp_path_factory.mktemp("slam") / "half.map"
    with Mapper(path) as mapper:
        feed(mapper, LAP, range(COUNT // 2))
    return path


def fix_error(path, drive, index, first=LAP):
    fix = Localizer(PhotoMap(path)).locate(drive[index].left, drive.camera, 0.0)
    return fix and distance(fix.of_frame(drive.base_from_camera)[0], in_map(drive, index, first))


@pytest.mark.parametrize("variance", [0.0, 1e-8], ids=["no covariance", "overconfident"])
def test_a_loop_closes_with_no_seam_though_each_rotation_is_off(tmp_path, variance):
    indices = [*range(COUNT), *range(12)]
    with Mapper(tmp_path / "lap.map") as mapper:
        live, odom = feed(mapper, LAP, indices, rotation_scale=1.01, variance=variance)
    assert distance(odom, in_map(LAP, 11)) > 1
    table = mapper.trajectory()
    assert mapper.loop_closures == len(loop_segments(table)) == 1
    odometry = np.array(
        [np.vstack([row.reshape(3, 4), (0, 0, 0, 1)]) for row in table["odom_from_base"]]
    )
    optimized = optimized_poses(table, table["stamp"], odometry)
    frames = np.rint(table["stamp"] * LAP.rate_hz).astype(int)
    assert (
        max(
            distance(pose, in_map(LAP, indices[at]))
            for pose, at in zip(optimized, frames, strict=True)
        )
        < 0.5
    )
    assert distance(live[-1], live[11]) < 0.1
    assert all(pose is not None for pose in live)
    with Mapper(tmp_path / "lap.map") as reopened:  # the loop holds tomorrow too
        before = reopened.keyframes.poses.copy()
        reopened.keyframes.optimize([])
    assert abs(reopened.keyframes.poses - before).max() < 0.1


def test_the_covariance_holds_the_drift_of_the_map_until_a_loop_removes_it(tmp_path):
    with Mapper(tmp_path / "lap.map") as mapper:
        indices, sigmas, errors = [*range(COUNT), *range(12)], [], []
        for index, _ in zip(indices, steps(mapper, LAP, indices, rotation_scale=1.01), strict=True):
            pose, covariance = mapper.pose()
            error = (pose - in_map(LAP, index))[:3, 3]
            assert error @ np.linalg.solve(covariance[:3, :3], error) < 3**2
            sigmas.append(np.sqrt(covariance[:3, :3].trace()))
            errors.append(np.linalg.norm(error))
    assert max(errors) > 0.3 and max(sigmas) < 10 * max(errors)
    assert sigmas[-1] < 1.5 * sigmas[11] < max(sigmas) / 2


def test_driving_the_same_route_again_does_not_grow_the_map(first_half, tmp_path):
    path = shutil.copyfile(first_half, tmp_path / "daily.map")
    before = PhotoMap(path).photo_count
    for day in range(1, 3):
        drive = dataclasses.replace(LAP, start_m=0.7 * day, seed=day)
        with Mapper(path) as mapper:
            live, _ = feed(mapper, drive, range(COUNT // 2 - 1))
        assert distance(live[-1], in_map(drive, len(live) - 1)) < 0.2
    assert PhotoMap(path).photo_count <= before + 2
    assert path.stat().st_size < 1.06 * first_half.stat().st_size


def test_a_drive_from_outside_the_map_is_joined_when_it_gets_there(first_half, tmp_path):
    path = shutil.copyfile(first_half, tmp_path / "joined.map")
    with Mapper(path) as mapper:
        live, _ = feed(mapper, LAP, range(COUNT - 30, COUNT - 16))
    assert mapper.unjoined_parts == 1 and not any(pose is not None for pose in live)
    assert fix_error(path, LAP, COUNT - 24) is None  # its frame is not the map's yet
    with Mapper(path) as mapper:
        live, _ = feed(mapper, LAP, [*range(COUNT - 24, COUNT), *range(8)])
    assert mapper.unjoined_parts == 0
    assert distance(live[-1], in_map(LAP, 7)) < 0.1
    assert fix_error(path, LAP, COUNT - 28) < 0.5


@pytest.mark.parametrize("lost_s", [0.25, 5.0])
def test_a_vehicle_that_is_carried_maps_on_and_is_joined(tmp_path, lost_s):
    with Mapper(tmp_path / "carried.map") as mapper:
        _, odom = feed(mapper, LAP, range(20))
        mapper.add_odometry(OdometryReading(4.9, odom, np.zeros(6), UNKNOWN, UNKNOWN))
        live, _ = feed(
            mapper, LAP, [*range(COUNT - 20, COUNT), *range(8)], 4.75 + lost_s, odom=odom
        )
    assert mapper.unjoined_parts == 0
    assert distance(live[-1], in_map(LAP, 7)) < 0.1
    assert fix_error(tmp_path / "carried.map", LAP, COUNT - 15) < 0.5


def test_a_short_loss_of_the_odometry_is_bridged(tmp_path):
    with Mapper(tmp_path / "gap.map") as mapper:
        feed(mapper, LAP, range(6))
        live, _ = feed(mapper, LAP, range(7, 12), start_s=7 / LAP.rate_hz)  # from its origin again
    assert distance(live[-1], in_map(LAP, 11)) < 0.1


def test_one_camera_with_metric_odometry_makes_a_map(tmp_path):
    with Mapper(tmp_path / "mono.map") as mapper:
        feed(mapper, LAP, [*range(COUNT), *range(10)], rotation_scale=1.005, mono=True)
    assert mapper.loop_closures == 1
    later = dataclasses.replace(LAP, lane_offset_m=-1.0, start_m=1.0, seed=1)
    assert max(fix_error(tmp_path / "mono.map", later, index) for index in (3, 30, 70)) < 0.5


def test_a_truck_that_was_moved_closes_no_loop_and_gives_no_fix(tmp_path):
    def parked_at(ahead_m):
        truck = Traffic(ahead_m, 1.4, 0.0, True)
        return Drive(70, Street(straight_m=300), rate_hz=4, size=(640, 360), traffic=(truck,))

    first, second = parked_at(30), parked_at(130)
    with Mapper(path := tmp_path / "truck.map") as mapper:
        feed(mapper, first, range(25))
    localizer = Localizer(PhotoMap(path))
    for index in range(55, 66):
        localizer.reset()
        assert localizer.locate(second[index].left, second.camera, 0.0) is None
    with Mapper(path) as mapper:
        live, _ = feed(mapper, second, range(52, 68))
    assert mapper.unjoined_parts == 1 and not any(pose is not None for pose in live)


def aisles(period_m, grain):
    """Two aisles of identical shelves. `grain` is the texture that tells them apart."""
    texture, floor, racks = ((0.3, 0.3), (grain,) * 3), Body(np.eye(4)), []
    floor.face(rectangle(-200, 200, 200, 0), Paint((150, 150, 150), *texture))
    for x in np.arange(0, 40, period_m):
        for y in (-1.7, 1.7, 3.3, 6.7):
            rack = Body(poses.pose_from(np.eye(3), (x, y, 0)))
            outlines = (rectangle(0, period_m, 0.5, height_m) for height_m in (0, 3))
            faces = rack.block(*outlines, Paint((60, 80, 140), *texture))
            for level in np.arange(5) / 5:
                outline, paint = (
                    (0.15, level + 0.02, 0.85, level + 0.15),
                    Paint((200, 170, 120), *texture),
                )
                box = rack.patch(faces[0 if y in (1.7, 6.7) else 2], outline, paint)
                rack.patch(box, (0.2, 0.3, 0.5, 0.7), Paint((250, 250, 250)))
            racks.append(rack)
    return Scene(floor, racks, 0)


@pytest.mark.parametrize(("period_m", "grain"), [(1.2, 0.0), (2.5, 0.03)])
def test_repeated_aisles_close_no_loop(tmp_path, period_m, grain):
    scene, size = aisles(period_m, grain), (480, 300)
    camera, mount = camera_for(size, 0.12), poses.base_from_optical((0, 0, 1.2, 0, 0, 0))
    up_the_first = [(x, 0) for x in np.arange(0, 24, 0.2)]
    unseen = [(24 - 24 * share, 5 * share) for share in np.arange(0, 1, 1 / 120)]
    up_the_second = [(x, 5) for x in np.arange(0, 24, 0.2)]
    with Mapper(tmp_path / "aisles.map") as mapper:
        for index, (x, y) in enumerate(up_the_first + unseen + up_the_second):
            base = poses.pose_from(np.eye(3), (x, y, 0))
            mapper.add_odometry(OdometryReading(index / 5, base))
            if mapper.wants_keyframe and y in (0, 5):
                eyes = (
                    base @ mount @ poses.pose_from(np.eye(3), (aside, 0, 0)) for aside in (0, 0.12)
                )
                pair = (View(scene, eye, camera, size, Light(noise=1.0)).image() for eye in eyes)
                mapper.add_keyframe(index / 5, images_of(camera, *pair), mount)
    assert mapper.store.keyframe_count > 40
    assert not any(edge.kind is EdgeKind.LOOP for edge in mapper.keyframes.graph.edges)
    assert distance(mapper.pose()[0], base) < 0.3


@pytest.mark.parametrize("offset_px", [-1, 0, 1])
def test_a_disparity_offset_does_not_change_the_scale_of_the_map(tmp_path, offset_px):
    with Mapper(tmp_path / "offset.map") as mapper:
        live, _ = feed(mapper, LAP, range(30), offset_px=offset_px)
    assert distance(live[-1], in_map(LAP, 29)) < 0.3  # of 58 m, where 1 px is 5 %
    between = dataclasses.replace(LAP, start_m=1.0, lane_offset_m=0.0, seed=1)
    assert fix_error(tmp_path / "offset.map", between, 25) < 0.3


@pytest.mark.parametrize("share", [0.0, 0.02, 0.2, 1.0])
def test_the_vote_of_the_neighbours_is_that_of_a_kd_tree(share):
    random = np.random.default_rng(0)
    points, is_marked = random.normal(size=(500, 3)), random.uniform(size=500) < share
    nearest = KDTree(points).query(points, 10)[1]
    expected = is_marked | (is_marked[nearest].sum(axis=1) >= 2)
    assert np.array_equal(among_marked(points, is_marked, 10), expected)
