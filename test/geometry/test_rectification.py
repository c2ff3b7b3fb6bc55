import dataclasses

import camera_habits as habits
import cv2
import numpy as np
import pytest
from scipy import ndimage

from feature_matching_ros.geometry import Camera
from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.checks.depth_registration import check_depth_frame
from feature_matching_ros.geometry.rectification import Rectifier, is_named_rectified
from feature_matching_ros.geometry.remap import RemapTable
from feature_matching_ros.support.errors import InputError

SIZE = 480, 320
CAMERA = Camera(400, 400, 240, 160, 0.2)
ROTATIONS = (0.01, -0.015, 0.004), (-0.012, 0.01, -0.006)
_NOISE = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(320, 492)), (0, 0), 2)
_WALL = cv2.normalize(_NOISE, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
PAIR = _WALL[:, :-12].copy(), _WALL[:, 12:].copy()
PLAIN = [Calibration.from_matrices(*SIZE, p=p) for p in CAMERA.projections()]


def raw_pair(model="plumb_bob"):
    sides = zip(CAMERA.projections(), ROTATIONS, strict=True)
    calibrations = [habits.raw_calibration(p, SIZE, model, vector) for p, vector in sides]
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
    vector = cv2.Rodrigues(result.optical_from_rectified[:3, :3])[0].ravel()
    assert vector == pytest.approx(-np.array(ROTATIONS[0]))


@pytest.mark.parametrize("topic", ["/left/image_rect", "/left/image_raw"])
def test_rectified_images_are_never_corrected_twice(topic):
    result = Rectifier(*raw_pair()[0], topic=topic).rectify(*PAIR)
    assert result.image is PAIR[0]
    assert result.mask is None


def test_a_rotation_alone_is_applied_only_if_the_rows_need_it():
    rotated = [
        dataclasses.replace(plain, r=raw.r) for plain, raw in zip(PLAIN, raw_pair()[0], strict=True)
    ]
    assert Rectifier(*rotated).rectify(*PAIR).image is PAIR[0]
    result = Rectifier(*rotated).rectify(*map(habits.distorted, PAIR, rotated))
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


def test_depth_follows_the_rotated_axis():
    calibration = habits.raw_calibration(CAMERA.projections()[0], SIZE, "plumb_bob", (0, 0.1, 0))
    result = Rectifier(calibration).rectify(PAIR[0], depth_m=np.full((160, 240), 5, np.float32))
    rows, columns = np.nonzero(result.mask)
    rays = np.column_stack([CAMERA.normalise(np.column_stack([columns, rows])), np.ones(len(rows))])
    points = rays * result.depth_m[rows, columns, None] @ result.optical_from_rectified[:3, :3].T
    assert result.depth_m.dtype == np.float32
    assert np.allclose(points[:, 2], 5, atol=1e-4)


def test_depth_from_another_camera_is_refused_with_the_fix():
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


@pytest.mark.parametrize("seed", range(8))
def test_the_remap_kernel_agrees_with_scipy(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(2, 40, 2)
    image = random.integers(0, 256, shape, np.uint8)
    rows, columns = (random.uniform(-2, side + 1, shape).astype(np.float32) for side in shape)
    columns[0, 0], rows[1, 1] = np.nan, np.inf
    is_inside = (abs(np.dstack([rows, columns]) - (shape - 1) / 2) <= shape / 2).all(axis=2)
    places = rows[is_inside], columns[is_inside]
    expected = ndimage.map_coordinates(image * 1.0, places, order=1, mode="nearest")
    result = RemapTable(columns, rows).apply(image)
    assert not result[~is_inside].any()
    assert result[is_inside] == pytest.approx(expected, abs=255 / 64)
    assert abs(np.sum(result[is_inside] - expected)) < 3 + 0.1 * len(expected)


def test_a_row_offset_that_the_extractor_can_correct_is_let_through():
    low = np.roll(PAIR[1], 6, axis=0)
    assert Rectifier(*PLAIN).rectify(PAIR[0], low).right is low
    calibrations, raw = raw_pair()
    result = Rectifier(*calibrations).rectify(raw[0], habits.distorted(low, calibrations[1]))
    assert difference(result.image, PAIR[0], result.mask) < 1


def test_the_images_decide_the_baselines_sign():
    flipped = Calibration.from_matrices(*SIZE, p=PLAIN[1].projection * [1, 1, 1, -1])
    assert Rectifier(PLAIN[0], flipped).rectify(*PAIR).camera == CAMERA


@pytest.mark.parametrize("stack", [np.hstack, np.vstack])
def test_a_pair_in_one_image_is_split(stack):
    result = Rectifier(*PLAIN).rectify(stack(PAIR))
    assert np.array_equal([result.image, result.right], PAIR)
    alone = Rectifier(PLAIN[0]).rectify(stack(PAIR))
    assert np.array_equal(alone.image, PAIR[0]) and alone.right is None


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("down_m", [0.2, -0.2])
def test_a_vertical_pair_is_turned_so_that_its_points_keep_their_places(down_m, sign):
    first_p = Camera(400, 410, 230, 165).projections()[0]
    second_p = first_p.copy()
    second_p[1, 3] = -410 * down_m * sign
    wall = cv2.resize(_WALL, (480, 344))
    first, second = wall[12:-12].copy(), np.roll(wall, -round(60 * down_m), axis=0)[12:-12]
    first[100, 300], point = 0, np.array([70 / 400, -65 / 410, 1]) * 410 * 0.2 / 12
    rectifier = Rectifier(*(Calibration.from_matrices(*SIZE, p=p) for p in (first_p, second_p)))
    result = rectifier.rectify(first, second)
    u, v = result.camera.project(point @ result.optical_from_rectified[:3, :3]).round().astype(int)
    assert result.image[v, u] == 0
    assert result.camera.baseline_m == pytest.approx(0.2)
    assert np.array_equal(result.image[:, u + 1 :], result.right[:, u - 11 : -12])
