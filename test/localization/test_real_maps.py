import cv2
import numpy as np
import pytest
from map_scenes import distance

from feature_matching_ros.geometry import Camera, poses
from feature_matching_ros.imaging.images import read_image
from feature_matching_ros.localization.building import build_map
from feature_matching_ros.localization.localizer import Localizer
from feature_matching_ros.localization.map_file import PhotoMap
from feature_matching_ros.recordings.opening import open_recording
from feature_matching_ros.recordings.recording import Request
from feature_matching_ros.recordings.rectified import rectified_frames
from feature_matching_ros.simulation import Drive, write_kitti
from feature_matching_ros.support.errors import InputError


def errors_along(photo_map, folder, view=lambda images: images.image, offset_m=0.0):
    """NaN where there is no fix."""
    recording, localizer, errors = open_recording(folder), Localizer(photo_map), []
    for frame in rectified_frames(recording):
        fix = localizer.locate(view(frame.images), frame.images.camera, frame.stamp)
        truth = recording.truth[frame.number] @ poses.pose_from(np.eye(3), (offset_m, 0, 0))
        errors.append(distance(fix.map_from_camera, truth) if fix else np.nan)
    return np.array(errors)


@pytest.fixture(scope="module")
def street(shared_data, tmp_path_factory):
    path, drive = tmp_path_factory.mktemp("real") / "street.map", shared_data / "drives/street"
    build_map([drive], path, drive / "poses.txt")
    return PhotoMap(path)


def test_the_flight(shared_data, tmp_path):
    build_map([shared_data / "terrain/tiles"], tmp_path / "out.map")
    errors = errors_along(PhotoMap(tmp_path / "out.map"), shared_data / "terrain/flight")
    assert np.mean(errors < 1) >= 0.97
    assert not (errors > 1).any()


def test_a_flight_that_leaves_the_map(shared_data, tmp_path):
    build_map([shared_data / "terrain/tiles/tile_01.jpg"], tmp_path / "out.map")
    errors = errors_along(PhotoMap(tmp_path / "out.map"), shared_data / "terrain/flight")
    assert 0.2 < np.mean(errors < 1) < 0.6
    assert not (errors > 2).any()


@pytest.mark.parametrize("exposure", [2.5, 0.3])
def test_the_streets_right_camera(shared_data, street, exposure):
    def view(images):
        return cv2.convertScaleAbs(images.right, alpha=exposure)

    errors = errors_along(street, shared_data / "drives/street", view, offset_m=0.537)
    assert np.mean(errors < 0.25) >= 0.95
    assert not (errors > 1).any()


def test_other_places_give_no_fix(shared_data, street):
    assert np.isnan(errors_along(street, shared_data / "drives/turn")).all()
    images = [read_image(path) for path in shared_data.glob("photos/*/img*")]
    for path in shared_data.glob("vehicles/dashcam/*.mp4"):
        video = cv2.VideoCapture(str(path))
        images += [video.read()[1] for _ in range(30)][::3]
    assert len(images) > 30
    for image in images:
        camera = Camera(720.0, 720.0, image.shape[1] / 2, image.shape[0] / 2)
        assert Localizer(street).locate(image, camera, 0.0) is None


@pytest.mark.parametrize("name", ["distorted_stereo", "rgbd_room"])
def test_bags(shared_data, tmp_path, name):
    bag = shared_data / "bags" / name
    build_map([bag], tmp_path / "out.map", bag.with_suffix(".poses.txt"))
    assert np.mean(errors_along(PhotoMap(tmp_path / "out.map"), bag) < 0.1) > 0.9


def test_one_camera_with_no_scale_makes_no_map(tmp_path):
    folder = write_kitti(Drive(4), tmp_path / "drive")
    with pytest.raises(InputError, match="give --camera-height or --poses"):
        build_map([folder], tmp_path / "out.map", request=Request("mono"))


@pytest.mark.parametrize("count", [24, 26])
def test_a_bags_pose_file_of_the_wrong_length_is_named(shared_data, tmp_path, count):
    bag = shared_data / "bags" / "distorted_stereo"
    rows = np.loadtxt(bag.with_suffix(".poses.txt"))
    np.savetxt(tmp_path / "wrong.txt", np.vstack([rows, rows[-1]])[:count])
    with pytest.raises(InputError, match=f"wrong.txt has {count} poses for 25 frames"):
        build_map([bag], tmp_path / "out.map", tmp_path / "wrong.txt")


def test_a_real_flight_over_bare_fields_with_a_coarse_map(shared_data, tmp_path):
    folder, errors = shared_data / "terrain/seneca", []
    build_map([folder / "tiles"], tmp_path / "out.map")
    photo_map, camera = PhotoMap(tmp_path / "out.map"), Camera(444.16, 444.16, 319.5, 239.5)
    photos = zip(
        sorted(folder.glob("flight/*.jpg")), np.loadtxt(folder / "gnss_east_north.txt"), strict=True
    )
    for path, position in list(photos)[::4]:
        fix = Localizer(photo_map).locate(read_image(path), camera, 0.0)
        errors.append(np.linalg.norm(fix.map_from_camera[:2, 3] - position) if fix else np.nan)
    assert np.isfinite(errors).mean() > 0.3 and np.nanmax(errors) < 25
