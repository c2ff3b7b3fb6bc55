import dataclasses

import cv2
import numpy as np
import pytest
from drifting_odometry import drifting_poses
from map_scenes import distance, ground, images_of, write_street_map

from feature_matching_ros.cli.main import main
from feature_matching_ros.geometry import poses
from feature_matching_ros.localization.dead_reckoning import OdometryReading
from feature_matching_ros.localization.localizer import FEATURELESS, Localizer, LocalizerSettings
from feature_matching_ros.localization.map_file import PhotoMap
from feature_matching_ros.localization.navigation import NavigationFilter
from feature_matching_ros.mapping import PosedImages, write_survey
from feature_matching_ros.recordings import pose_files
from feature_matching_ros.simulation import LORRY, Drive, Light, Street, Traffic, write_kitti
from feature_matching_ros.simulation.models import TRUCK_SIZE_M

SHORT = Drive(20)
CHI_SQUARED_95 = 7.815  # with three degrees of freedom


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    path = tmp_path_factory.mktemp("street") / "street.map"
    return PhotoMap(write_street_map(path, Drive(rate_hz=4)))


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return write_kitti(SHORT, tmp_path_factory.mktemp("recording"))


def test_laps_in_another_lane_with_drifting_odometry_and_gaps_in_the_fixes(street):
    errors, inside = [], []
    for seed in range(3):
        light = Light(exposure=(0.5, 1.6, 0.8)[seed], noise=2, sun_azimuth_rad=2.0 + seed)
        drive = Drive(
            laps=1.5, rate_hz=5, lane_offset_m=1.6, start_m=70.3 * seed, light=light, seed=seed + 1
        )
        frames, localizer = list(drive), Localizer(street, LocalizerSettings(lens_sigma=0))
        fixes = [
            localizer.locate(frame.left, drive.camera, frame.stamp)
            if frame.stamp % 20 < 10
            else None
            for frame in frames
        ]
        assert np.mean([fix is not None for fix in fixes]) > 0.48
        truths = np.array([frame.world_from_base for frame in frames])
        for odometry_seed in range(4 * seed, 4 * seed + 4):
            navigation = NavigationFilter()
            odometry = drifting_poses(truths, 0.03, odometry_seed)
            for frame, fix, odom_from_base in zip(frames, fixes, odometry, strict=True):
                navigation.add_odometry(OdometryReading(frame.stamp, odom_from_base))
                if fix:
                    navigation.add_fix(frame.stamp, *fix.of_frame(drive.base_from_camera))
                state = navigation.belief
                error = state.map_from_base[:3, 3] - frame.world_from_base[:3, 3]
                inside.append(
                    error @ np.linalg.solve(state.covariance[:3, :3], error) < CHI_SQUARED_95
                )
                errors += [np.linalg.norm(error)] if fix else []
    print(
        f"{max(errors):.3f} m at most with fixes; inside {100 * np.mean(inside):.1f} % of the time"
    )
    assert max(errors) < 0.5
    assert 0.90 <= np.mean(inside) <= 0.99


@pytest.mark.parametrize("seed", [10, 20])
def test_another_street_with_the_same_makes_of_car_gives_no_fix(street, seed):
    drive, localizer = Drive(street=Street(seed=seed), rate_hz=2.5), Localizer(street)
    assert not any(localizer.locate(frame.left, drive.camera, frame.stamp) for frame in drive)


def test_a_vehicle_that_is_carried_elsewhere_is_found_at_once(street):
    drive, localizer = Drive(lane_offset_m=0.5, seed=1), Localizer(street)
    for step, index in enumerate([10, 11, 12, 150, 151, 70]):
        fix = localizer.locate(drive[index].left, drive.camera, step / 10)
        assert distance(fix.map_from_camera, drive[index].world_from_camera) < 0.15
    assert localizer.locate(np.full((240, 640), 255, np.uint8), drive.camera, 1.0) is None
    assert localizer.cause == FEATURELESS


def test_jitter_in_the_maps_poses_shows_in_the_covariance(tmp_path):
    random, sigmas = np.random.default_rng(0), []
    for jitter_m in (0.0, 0.1):

        def jittered(pose, sigma_m=jitter_m):
            return pose @ poses.pose_from(np.eye(3), random.normal(0, sigma_m, 3))

        photo_map = PhotoMap(write_street_map(tmp_path / f"{jitter_m}.map", SHORT, jittered))
        localizer = Localizer(photo_map, LocalizerSettings(lens_sigma=0))
        fix = localizer.locate(SHORT[15].left, SHORT.camera, 0.0)
        sigmas.append(np.sqrt(fix.covariance.diagonal()[:3].mean()))
    assert sigmas[0] < 0.03
    assert 0.06 < sigmas[1] < 0.25


def test_a_hood_is_no_landmark(tmp_path):
    hood = ground(0, 640, 110)

    def with_hood(image):
        return np.vstack([image[:130], hood])

    posed = [
        PosedImages(
            frame.stamp,
            frame.world_from_camera,
            images_of(SHORT.camera, with_hood(frame.left), depth_m=frame.depth_m.copy()),
        )
        for frame in SHORT
    ]
    for each in posed:
        each.images.depth_m[130:] = 6.0
    write_survey(tmp_path / "hood.map", posed)
    localizer = Localizer(PhotoMap(tmp_path / "hood.map"))
    elsewhere = Drive(street=Street(seed=3))[100]
    assert localizer.locate(with_hood(elsewhere.left), SHORT.camera, 0.0) is None
    fix = localizer.locate(posed[9].images.image, SHORT.camera, 0.0)
    assert distance(fix.map_from_camera, posed[9].map_from_camera) < 0.1


def built(recording, out, *options):
    assert main(["map", str(recording), "--out", str(out), *map(str, options)]) == 0
    return Localizer(PhotoMap(out)).locate(SHORT[13].left, SHORT.camera, 0.0).map_from_camera


def test_a_map_by_odometry_has_z_up(recording, tmp_path):
    expected = poses.BODY_FROM_OPTICAL @ SHORT.poses[13]
    assert np.allclose(built(recording, tmp_path / "out.map"), expected, atol=0.15)


def test_a_map_is_in_the_frame_of_its_poses(recording, tmp_path):
    far_off = poses.pose_from(poses.rotation_from_rpy(0.3, 1, 2), (571_000, 6_698_000, 30))
    pose_files.write_kitti(tmp_path / "kitti.txt", far_off @ SHORT.poses)
    found = built(recording, tmp_path / "out.map", "--poses", tmp_path / "kitti.txt")
    assert np.allclose(found, far_off @ SHORT.poses[13], rtol=0, atol=0.03)


def test_stamped_poses_are_interpolated(recording, tmp_path):
    stamps = np.arange(-0.03, 2.1, 0.07)
    truth = [SHORT.world_from_base(stamp) @ SHORT.base_from_camera for stamp in stamps]
    np.savetxt(
        tmp_path / "tum.txt",
        [
            [at, *pose[:3, 3], *poses.quaternion(pose)]
            for at, pose in zip(stamps, truth, strict=True)
        ],
    )
    found = built(recording, tmp_path / "out.map", "--poses", tmp_path / "tum.txt")
    assert distance(found, SHORT[13].world_from_camera) < 0.03


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([np.eye(4)[:3].ravel()] * 19, "wrong.txt has 19 poses for 20 frames"),
        ([np.eye(4)[:3].ravel()] * 21, "wrong.txt has 21 poses for 20 frames"),
        ([[at / 10, 1e17 * at, 0, 0, 0, 0, 0, 1] for at in range(20)], "pose 2 is not on Earth"),
        (
            [[at / 10, 0, 0, at, 0, 0, 0, 1] for at in range(12)],
            "wrong.txt has no pose for 8 of 20",
        ),
        (
            [[at + 1e9, 0, 0, 0, 0, 0, 0, 1] for at in range(20)],
            "wrong.txt has no pose for 20 of 20",
        ),
    ],
)
def test_a_pose_file_that_does_not_fit_is_named(recording, tmp_path, capsys, rows, cause):
    np.savetxt(tmp_path / "wrong.txt", rows)
    arguments = "map", recording, "--out", tmp_path / "out.map", "--poses", tmp_path / "wrong.txt"
    assert main(list(map(str, arguments))) == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out.map").exists()


@pytest.mark.parametrize(
    "mistaken",
    [
        lambda optical: optical @ poses.inverse(poses.BODY_FROM_OPTICAL),
        poses.inverse,
        lambda optical: poses.pose_from(optical[:3, :3], optical[:3, 3] / 0.3048),
    ],
    ids=["of the body", "inverted", "in feet"],
)
def test_poses_that_the_images_contradict_are_named(recording, tmp_path, capsys, mistaken):
    pose_files.write_kitti(tmp_path / "wrong.txt", np.array([*map(mistaken, SHORT.poses)]))
    arguments = "map", recording, "--out", tmp_path / "out.map", "--poses", tmp_path / "wrong.txt"
    assert main(list(map(str, arguments))) == 1
    assert "wrong.txt contradict the images" in capsys.readouterr().err
    assert not (tmp_path / "out.map").exists()


@pytest.mark.parametrize(
    ("start_m", "truck"),
    [
        (50, LORRY),
        (0, dataclasses.replace(LORRY, speed_mps=10)),
        (0, Traffic(ahead_m=14, lane_offset_m=1.6, speed_mps=2, is_lorry=True)),
        (0, Traffic(ahead_m=4, lane_offset_m=1.6, speed_mps=11, is_lorry=True)),
    ],
    ids=["keeping pace in a bend", "pulling away", "crawling", "overtaking"],
)
def test_a_moving_truck_stays_out_of_the_map(tmp_path, start_m, truck):
    drive = Drive(14, start_m=start_m, traffic=(truck,))
    photo_map, on_truck = PhotoMap(write_street_map(tmp_path / "out.map", drive)), []
    for photo in map(photo_map.photo, range(photo_map.photo_count)):
        origin = photo.place["origin"]
        [frame] = (each for each in drive if np.allclose(each.world_from_camera[:3, 3], origin))
        truck_from_world = poses.inverse(drive.world_from_traffic(frame.stamp)[0])
        points = poses.transform(truck_from_world, photo.landmarks["position"] + origin)
        beside = (abs(points[:, :2]) < np.divide(TRUCK_SIZE_M[:2], 2) + 0.2).all(axis=1)
        on_truck += (beside & (points[:, 2] > 0.3)).tolist()
    assert np.mean(on_truck) < 0.04
    later, localizer = (
        dataclasses.replace(drive, frames=9, start_m=start_m + 1.2),
        Localizer(photo_map),
    )
    for frame in later:
        fix = localizer.locate(frame.left, later.camera, frame.stamp)
        assert distance(fix.map_from_camera, frame.world_from_camera) < 0.05


def test_a_part_after_a_long_loss_is_named(tmp_path, capsys):
    folder = write_kitti(dataclasses.replace(SHORT, frames=45), tmp_path / "tunnel")
    for index in range(16, 38):
        for side in range(2):
            cv2.imwrite(
                str(folder / f"image_{side}/{index:06d}.png"), np.zeros((240, 640), np.uint8)
            )
    built(folder, tmp_path / "out.map")
    assert "parts not joined: 1" in capsys.readouterr().out
