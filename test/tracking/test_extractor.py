import cv2
import numpy as np
import pytest

from feature_matching_ros.geometry import Camera
from feature_matching_ros.simulation import Drive
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.tracking.corners import BORDER, corner_strength, find_peaks
from feature_matching_ros.tracking.extractor import ExtractorSettings, FeatureExtractor
from feature_matching_ros.tracking.pyramid import build_pyramid

CAMERA = Camera(400, 400, 320, 240, 0.5)


def texture(shape, seed=0):
    noise = np.random.default_rng(seed).uniform(-1, 1, shape)
    return np.clip(127 + 450 * cv2.GaussianBlur(noise, (0, 0), 2), 0, 255).astype(np.uint8)


def shifted(image, right, down=0.0):
    matrix = np.array([[1, 0, right], [0, 1, down]], float)
    return cv2.warpAffine(image, matrix, image.shape[::-1], flags=cv2.INTER_CUBIC)


@pytest.mark.parametrize("shape", [(80, 80), (97, 131), (481, 643)])
def test_the_pyramid_and_corner_strength_agree_with_opencv(shape):
    image = texture(shape)
    pyramid = build_pyramid(image)
    smooth = cv2.GaussianBlur(image, (3, 3), 0, borderType=cv2.BORDER_REPLICATE)
    assert np.abs(pyramid.fine.astype(int) - smooth).max() <= 1
    height, width = np.array(pyramid.coarse.shape) * pyramid.coarse_step
    half = cv2.resize(
        smooth[:height, :width], pyramid.coarse.shape[::-1], None, 0, 0, cv2.INTER_AREA
    )
    assert np.abs(pyramid.coarse.astype(int) - half).max() <= 1
    theirs = cv2.cornerMinEigenVal(image.astype(np.float32), blockSize=3, ksize=1) / 4
    ours = corner_strength(image)
    np.testing.assert_allclose(ours[2:-2, 2:-2], theirs[2:-2, 2:-2], rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("radius", [1, 3, 7])
def test_peaks_are_the_local_maxima(radius):
    strength = np.random.default_rng(radius).random((90, 117), np.float32)
    is_peak = strength == cv2.dilate(strength, np.ones((2 * radius + 1,) * 2))
    expected = np.argwhere((is_peak & (strength > 0.7))[BORDER:-BORDER, BORDER:-BORDER]) + BORDER
    np.testing.assert_array_equal(find_peaks(strength, radius, 0.7)[:, 1::-1].round(), expected)


def test_equal_strengths_stay_apart():
    peaks = find_peaks(np.ones((100, 100), np.float32), 4, 0.5)[:, :2]
    gaps = np.abs(peaks[:, None] - peaks).max(axis=2) + 9 * np.eye(len(peaks))
    assert len(peaks) > 200 and gaps.min() > 4


@pytest.mark.parametrize("shape", [(240, 320), (480, 640), (1080, 1920)])
@pytest.mark.parametrize("disparity", [0.0, 7.3, 60.6])
def test_disparity_is_found_to_a_fraction_of_a_pixel_whatever_the_gain(shape, disparity):
    left = texture(shape)
    right = (shifted(left, -disparity) * 0.7 + 20).astype(np.uint8)
    keypoints = FeatureExtractor(CAMERA).extract(left, right)
    errors = keypoints["inverse_depth"][keypoints["u"] > disparity + 20] * 200 - disparity
    assert np.isfinite(errors).mean() > 0.9
    assert np.nanmedian(np.abs(errors)) < 0.08
    cells = np.histogram2d(keypoints["v"], keypoints["u"], 4, [(0, side) for side in shape])[0]
    assert cells.min() > cells.mean() / 2


def test_depths_agree_with_the_rendered_ones():
    drive = Drive(1)
    frame, extractor = drive[0], FeatureExtractor(drive.camera)
    stereo = extractor.extract(frame.left, frame.right)
    from_depth = extractor.extract(frame.left, depth_m=frame.depth_m)["inverse_depth"]
    errors_px = (stereo["inverse_depth"] - from_depth) * drive.camera.fx * drive.baseline_m
    assert np.isfinite(errors_px).mean() > 0.5 and np.nanmedian(np.abs(errors_px)) < 0.1
    pixels = np.column_stack([[*stereo["u"], -5, np.nan], [*stereo["v"], 9, 9]])
    asked = extractor.inverse_depths(pixels, frame.left, frame.right)
    assert np.isnan(asked[-2:]).all() and np.isfinite(asked).mean() > 0.5
    assert np.nanmax(np.abs(asked[:-2] - stereo["inverse_depth"])) < 1e-3  # the rows' offset moves


def test_unknown_depths_and_the_edges_of_objects_give_none():
    depth_m = np.full((480, 640), 2.0, np.float32)
    depth_m[:100], depth_m[100:200], depth_m[200:300], depth_m[300:, 320:] = 0, np.nan, np.inf, 4
    keypoints = FeatureExtractor(CAMERA).extract(texture((480, 640)), depth_m=depth_m)
    known = keypoints[np.isfinite(keypoints["inverse_depth"])]
    assert known["v"].min() > 300 and np.abs(known["u"] - 319.5).min() > 3
    np.testing.assert_array_equal(known["inverse_depth"], np.where(known["u"] < 320, 0.5, 0.25))


def test_a_mask_the_count_and_colour():
    image, mask = texture((480, 640)), np.full((480, 640), 255, np.uint8)
    mask[300:] = 0
    extractor = FeatureExtractor(CAMERA, ExtractorSettings(max_keypoints=300))
    assert 280 < extractor.extract(image, mask=mask)["v"].max() < 296
    grey = extractor.extract(image)
    assert 200 < len(grey) <= 300
    assert extractor.extract(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)).tobytes() == grey.tobytes()


def test_lists_serve_as_arrays_and_a_right_image_outranks_a_depth_image():
    left, extract = texture((120, 160)), FeatureExtractor(CAMERA).extract
    right, depth_m, mask = shifted(left, -5), np.full(left.shape, 2.0), np.tri(*left.shape)
    from_lists = extract(left, None, depth_m.tolist(), mask.tolist())
    assert len(from_lists) > 20
    assert from_lists.tobytes() == extract(left, None, depth_m, mask).tobytes()
    without_depth = FeatureExtractor(CAMERA).extract(left, right)
    assert extract(left, right, depth_m).tobytes() == without_depth.tobytes()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (lambda left: (left, shifted(left, 15)), "swapped"),
        (lambda left: (left, shifted(left, -15, 1.8)), "not rectified"),
        (lambda left: (left, left[:, :600]), "right image is 600x480, but the image is 640x480"),
        (lambda left: (left, None, left.astype(np.uint16)), "metres"),
        (lambda left: (left[:60],), "80 px"),
        (lambda left: (None, left), "8-bit"),  # as `cv2.imread` gives for a missing file
        (lambda left: (left, None, None, np.dstack([left] * 3)), "mask must be one plane"),
        (lambda left: (left.astype(float),), "8-bit"),
    ],
)
def test_images_that_cannot_be_right_are_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        FeatureExtractor(CAMERA).extract(*arguments(texture((480, 640))))


def test_ten_times_the_keypoints_are_found_where_the_image_has_them():
    left = texture((720, 1280))
    extractor = FeatureExtractor(CAMERA, ExtractorSettings(max_keypoints=12_000))
    keypoints = extractor.extract(left, shifted(left, -20))
    assert len(keypoints) == 12_000
    assert np.nanmedian(keypoints["inverse_depth"]) == pytest.approx(20 / 200, rel=0.01)
