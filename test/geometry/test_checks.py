"""Calibrations that do not fit their images give the right result or a message. Good ones pass."""

import dataclasses
import itertools

import camera_habits as habits
import cv2
import numpy as np
import pytest

from feature_matching_ros.geometry import Calibration, Camera, Rectifier
from feature_matching_ros.geometry.checks.depth_registration import check_depth_intrinsics
from feature_matching_ros.recordings import Request, open_recording, rectified_frames
from feature_matching_ros.support.errors import InputError

SIZE = 640, 480
RESOLUTIONS = (320, 240), (640, 360), (640, 480), (848, 480), (1280, 720), (1920, 1080)


def pinhole(focal_px, cx=319.5, cy=239.5, size=SIZE):
    return Calibration.from_matrices(*size, k=Camera(focal_px, focal_px, cx, cy).matrix)


def room(seed, focal_px=320):
    """The image and the depth of flat panels at several distances and tilts."""
    random = np.random.default_rng(seed)
    image, depth_m = np.full(SIZE[::-1], 120, np.uint8), np.full(SIZE[::-1], 9, np.float32)
    rows, columns = np.indices(SIZE[::-1])
    for distance_m in np.geomspace(7, 1, 9):
        box = random.uniform(0, SIZE), random.uniform(80, (400, 160)), random.uniform(0, 180)
        corners = SIZE / np.array(2) + (cv2.boxPoints(box) - np.divide(SIZE, 2)) * focal_px / 320
        panel = cv2.fillPoly(np.zeros_like(image), [corners.astype(np.int32)], 1) > 0
        image[panel] = random.choice([20, 60, 170, 210, 250])
        tilt = random.uniform(-0.1, 0.1, 2) / focal_px
        plane = distance_m / (1 + tilt[0] * (columns - 320) + tilt[1] * (rows - 240))
        depth_m[panel] = plane[panel]
    return cv2.GaussianBlur(image, (0, 0), 0.8), depth_m


def lens(model):
    terms = {"plumb_bob": (-0.28, 0.07, 0, 0), "equidistant": (0.003, 0.0007, -0.002, 0.0002)}
    wide = pinhole(240).projection
    return Calibration.from_matrices(
        *SIZE, k=pinhole(400).k, d=terms[model], p=wide, distortion_model=model
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("model", ["plumb_bob", "equidistant"])
def test_straight_edges_tell_the_lens(model, seed):
    true, clean = lens(model), room(seed)[0]
    raw = habits.distorted(clean, true)
    right = Rectifier(true).rectify(raw)
    assert np.abs(right.image - clean.astype(int))[right.mask > 0].mean() < 2
    assert not right.warnings
    assert Rectifier(true).rectify(clean).image is clean


@pytest.mark.parametrize("seed", range(3))
def test_a_fisheye_that_is_labelled_plumb_bob_is_corrected_and_named(seed):
    true = lens("equidistant")
    raw = habits.distorted(room(seed)[0], true)
    result = Rectifier(dataclasses.replace(true, distortion_model="plumb_bob")).rectify(raw)
    assert np.array_equal(result.image, Rectifier(true).rectify(raw).image)
    assert "equidistant" in result.warnings[0]


@pytest.mark.parametrize(
    ("focal_px", "terms", "is_fisheye"),
    [
        (240, (-0.007, 0.04, -0.04, 0.007), True),
        (200, (0.08, -0.02, 0.01, 0), True),
        (260, (-0.04, 0.01, 3e-4, -1e-3), False),  # wide, with little distortion
        (260, (-0.3, 0.07, 0.01, 0.01), False),  # wide, and poorly calibrated
        (600, (0.05, -0.1, 0.02, 0.01), False),  # a poorly calibrated webcam
    ],
)
def test_without_edges_the_coefficients_tell_a_fisheye(focal_px, terms, is_fisheye):
    labelled = dataclasses.replace(pinhole(focal_px), d=terms)
    warnings = Rectifier(labelled).rectify(np.zeros(SIZE[::-1], np.uint8)).warnings
    assert ["equidistant" in each for each in warnings] == [True] * is_fisheye


def test_straight_edges_overrule_coefficients_that_suggest_a_fisheye():
    true = dataclasses.replace(pinhole(260), d=(0.01, 0, 0.006, 0))
    assert not Rectifier(true).rectify(habits.distorted(room(0)[0], true)).warnings


def test_a_fisheye_without_coefficients_is_refused():
    true = dataclasses.replace(lens("equidistant"), k=pinhole(260).k, p=pinhole(150).p)
    with pytest.raises(InputError, match="fisheye"):
        Rectifier(pinhole(260)).rectify(habits.distorted(room(0)[0], true))


def test_images_that_were_cropped_from_a_larger_sensor_are_not_rectified_again():
    k, p = pinhole(984, 690, 233).k, pinhole(721, 610, 173).p
    kitti = Calibration.from_matrices(1242, 375, k=k, d=(-0.37, 0.2, 0, 0, -0.07), p=p)
    image = np.zeros((375, 1242), np.uint8)
    assert Rectifier(kitti).rectify(image).image is image


@pytest.mark.parametrize(
    ("calibrated", "used"),
    list(itertools.permutations(RESOLUTIONS, 2)),
)
def test_intrinsics_of_another_resolution_are_refused(calibrated, used):
    stale = pinhole(0.8 * calibrated[0], 0.505 * calibrated[0], 0.49 * calibrated[1], used)
    image = np.zeros(used[::-1], np.uint8)
    with pytest.raises(InputError, match="another resolution"):
        Rectifier(stale).rectify(image)
    assert Rectifier(stale, check=False).rectify(image).image is image


def test_a_side_by_side_image_with_one_views_intrinsics_is_named():
    with pytest.raises(InputError, match="side by side"):
        Rectifier(pinhole(500, 325, 236, (1280, 480))).rectify(np.zeros((480, 1280), np.uint8))


@pytest.mark.parametrize(
    ("size", "centre"),
    [
        ((640, 480), (345, 215)),
        ((640, 300), (320, 60)),
        ((480, 480), (160, 240)),
        ((1000, 720), (640, 360)),
    ],
)
def test_a_decentred_or_cropped_camera_is_accepted(size, centre):
    result = Rectifier(pinhole(500, *centre, size)).rectify(np.zeros(size[::-1], np.uint8))
    assert (result.camera.cx, result.camera.cy) == centre


@pytest.mark.parametrize("focal_px", [250, 320, 500])
def test_range_along_the_ray_is_converted_and_named(focal_px):
    image, depth_m = room(1, focal_px)
    rows, columns = np.indices(depth_m.shape)
    range_m = depth_m * np.sqrt(1 + ((columns - 319.5) ** 2 + (rows - 239.5) ** 2) / focal_px**2)
    for given, is_named in ((depth_m, False), (range_m.astype(np.float32), True)):
        result = Rectifier(pinhole(focal_px)).rectify(image, depth_m=given)
        assert np.allclose(result.depth_m, depth_m, rtol=1e-5)
        assert bool(result.warnings) == is_named


@pytest.mark.parametrize("seed", range(3))
def test_depth_from_a_wider_camera_is_refused_by_its_edges(seed):
    rectifier, (image, aligned) = Rectifier(pinhole(320)), room(seed)
    for depth_m in (room(seed, 230)[1], np.ones_like(aligned)):  # a bare scene changes no verdict
        with pytest.raises(InputError, match="not aligned"):
            rectifier.rectify(image, depth_m=depth_m)
    assert rectifier.rectify(image, depth_m=aligned).depth_m is aligned


def test_depth_is_refused_by_its_own_camera_info():
    half_size = pinhole(231, 159.5, 119.5, (320, 240))
    check_depth_intrinsics(pinhole(460), half_size, "/depth/image_raw")
    with pytest.raises(InputError, match="not aligned"):
        check_depth_intrinsics(pinhole(460), pinhole(385), "/depth/image_raw")


@pytest.mark.parametrize("sensor", [None, "mono"])
@pytest.mark.parametrize(
    "name", ["bags/distorted_stereo", "bags/standstill", "bags/rgbd_room", "drives/suburb"]
)
def test_no_check_doubts_a_good_recording(shared_data, name, sensor):
    recording = open_recording(shared_data / name, Request(sensor=sensor))
    frames = list(itertools.islice(rectified_frames(recording), 20))
    assert [frame.number for frame in frames] == list(range(20))
    assert not recording.warnings
    assert frames[0].images.optical_from_rectified is frames[-1].images.optical_from_rectified
