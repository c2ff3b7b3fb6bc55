import dataclasses

import camera_habits as habits
import cv2
import numpy as np
import pytest

from feature_matching_ros.geometry import Camera
from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.checks.depth_registration import check_depth_frame
from feature_matching_ros.geometry.rectification import Rectifier, is_named_rectified
from feature_matching_ros.support.errors import InputError

SIZE = 480, 320
CAMERA = Camera(400, 400, 240, 160, 0.2)
TURNS = (0.01, -0.015, 0.004), (-0.012, 0.01, -0.006)
_NOISE = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(320, 492)), (0, 0), 2)
_WALL = cv2.normalize(_NOISE, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
PAIR = _WALL[:, :-12].copy(), _WALL[:, 12:].copy()
PLAIN = [Calibration.from_matrices(*SIZE, p=p) for p in CAMERA.projections()]


def raw_pair(model="plumb_bob"):
    sides = zip(CAMERA.projections(), TURNS, strict=True)
    calibrations = [habits.raw_calibration(p, SIZE, model, turn) for p, turn in sides]
    return calibrations, list(map(habits.distorted, PAIR, calibrations))


def difference(image, clean, mask):
    return np.abs(image.astype(float) - clean)[mask > 0].mean()


@pytest.mark.parametrize("model", habits.LENSES)
def test_raw_images_come_back_as_the_pinhole_saw_them(model):
    calibrations, raw = raw_pair(model)
    result = Rectifier(*calibrations).rectify(*raw)
    assert result.camera == CAMERA
    assert 0.4 < (result.mask > 0).mean() < 0.95
    assert difference(result.image, PAIR[0], result.mask) < 1
    assert difference(result.right, PAIR[1], cv2.erode(result.mask, np.ones((31, 31)))) < 1
    turn = cv2.Rodrigues(result.optical_from_rectified[:3, :3])[0].ravel()
    assert turn == pytest.approx(-np.array(TURNS[0]))


@pytest.mark.parametrize("topic", ["/left/image_rect", "/left/image_raw"])
def test_rectified_images_are_never_corrected_twice(topic):
    result = Rectifier(*raw_pair()[0], topic=topic).rectify(*PAIR)
    assert result.image is PAIR[0]
    assert result.mask is None


def test_a_rotation_alone_is_applied_only_if_the_rows_need_it():
    turned = [
        dataclasses.replace(plain, r=raw.r) for plain, raw in zip(PLAIN, raw_pair()[0], strict=True)
    ]
    assert Rectifier(*turned).rectify(*PAIR).image is PAIR[0]
    result = Rectifier(*turned).rectify(*map(habits.distorted, PAIR, turned))
    assert difference(result.image, PAIR[0], result.mask) < 1


def test_an_oak_d_is_told_from_swapped_cameras_by_its_images():
    assert Rectifier(*PLAIN[::-1]).rectify(*PAIR).camera == CAMERA
    with pytest.raises(InputError, match="may be swapped"):
        Rectifier(*PLAIN[::-1]).rectify(*np.zeros_like(PAIR))


def test_the_rows_are_checked_once_there_is_something_to_see():
    rectifier, blank = Rectifier(*raw_pair()[0]), np.zeros_like(PAIR[0])
    rectifier.rectify(blank, blank)
    assert [rectifier.rectify(*PAIR) for _ in range(12)][-1].image is PAIR[0]


def test_a_pair_that_cannot_work_is_named():
    calibrations, raw = raw_pair()
    for rectifier, images, cause in (
        (Rectifier(*calibrations, mode="never"), raw, "set rectify to always"),
        (Rectifier(*calibrations, mode="always"), PAIR, "set rectify to never"),
        (Rectifier(*PLAIN), (PAIR[0], np.roll(PAIR[1], 12, axis=0)), "line up, by 12.0 px"),
        (Rectifier(*PLAIN), PAIR[::-1], "swapped"),
        (Rectifier(*PLAIN[::-1]), PAIR[::-1], "swapped"),
        (Rectifier(*PLAIN), (PAIR[0], PAIR[1][:100]), "480x320.*480x100"),
    ):
        for _ in range(2):
            with pytest.raises(InputError, match=cause):
                rectifier.rectify(*images)


def test_where_a_polynomial_folds_back_is_masked():
    k = np.array([[400, 0, 240], [0, 400, 160], [0, 0, 1]])
    wide = Camera(150, 150, 240, 160).projections()[0]
    lens = Calibration.from_matrices(*SIZE, k=k, d=[-0.5, 0, 0, 0], p=wide)
    rows, columns = np.nonzero(Rectifier(lens).rectify(PAIR[0]).mask)
    fold_px = 150 * np.sqrt(1 / (3 * 0.5))  # where r (1 - 0.5 r^2) peaks
    assert 0.6 * fold_px < np.hypot(columns - 240, rows - 160).max() < fold_px


def test_depth_follows_the_turned_axis():
    calibration = habits.raw_calibration(CAMERA.projections()[0], SIZE, "plumb_bob", (0, 0.1, 0))
    result = Rectifier(calibration).rectify(PAIR[0], depth_m=np.full((160, 240), 5, np.float32))
    rows, columns = np.nonzero(result.mask)
    rays = np.column_stack([CAMERA.normalise(np.column_stack([columns, rows])), np.ones(len(rows))])
    points = rays * result.depth_m[rows, columns, None] @ result.optical_from_rectified[:3, :3].T
    assert result.depth_m.dtype == np.float32
    assert np.allclose(points[:, 2], 5, atol=1e-4)


def test_depth_from_another_camera_is_refused_with_the_cure():
    with pytest.raises(InputError, match=r"align_depth\.enable"):
        check_depth_frame(
            "camera_color_optical_frame", "camera_depth_optical_frame", "/depth/image"
        )
    with pytest.raises(InputError, match=r"848x480.*align_depth\.enable"):
        Rectifier(PLAIN[0]).rectify(PAIR[0], depth_m=np.ones((480, 848), np.float32))


def test_a_users_mask_is_rectified_with_the_image():
    calibration = raw_pair()[0][0]
    mask = np.full_like(PAIR[0], 255)
    mask[200:] = 0
    result = Rectifier(calibration, mask=mask).rectify(mask)
    assert result.mask.any()
    assert (result.image[result.mask > 0] > 100).all()


def test_which_names_say_rectified():
    named = ("/zed/left/color/rect/image", "/infra1/image_rect_raw", "left/rectified")
    assert all(map(is_named_rectified, named))
    assert not any(map(is_named_rectified, ("/direct/image_raw", "/unrectified/image")))
