import cv2
import numpy as np
import pytest
from map_scenes import describer, ground
from scipy import ndimage

from feature_matching_ros.features import blobs
from feature_matching_ros.features.blob_histograms import described_blobs
from feature_matching_ros.localization.recognition.vocabulary import (
    cluster,
    nearest_centres,
    packed,
)
from feature_matching_ros.matching import match


def pixels(features):
    return np.column_stack([features["u"], features["v"]])


@pytest.mark.parametrize("sigma", [1.8, 3.0, 5.0, 11.0])
def test_a_blob_is_found_at_its_place_and_size(sigma):
    v, u = np.mgrid[:200, :240]
    image = 60 + 150 * np.exp(-((u - 111.3) ** 2 + (v - 92.6) ** 2) / (2 * sigma**2))
    frames, _ = described_blobs(np.rint(image).astype(np.uint8), 200)
    nearest = frames[np.argmin(np.hypot(frames[:, 0] - 111.3, frames[:, 1] - 92.6))]
    assert nearest[:2] == pytest.approx([111.3, 92.6], abs=0.05 * sigma)
    assert nearest[2] == pytest.approx(sigma, rel=0.12)


@pytest.mark.parametrize("shape", [(24, 24), (50, 63), (49, 64), (97, 131), (60, 200)])
def test_levels_and_blobs_agree_with_scipy(shape):
    image = ground(0, *shape[::-1])
    sigmas = blobs.FIRST_SIGMA_PX * 2 ** (np.arange(5) / 3)
    expected = ndimage.gaussian_filter(image / 1, 1.19**0.5, mode="mirror", truncate=2.6)
    for levels, found in blobs.octaves(image):
        stack = [expected]
        for blur in np.sqrt(np.diff(sigmas**2)):
            stack.append(ndimage.gaussian_filter(stack[-1], blur, mode="mirror", truncate=2.6))
        np.testing.assert_allclose(levels, stack, atol=1e-3)
        uu, vv = (ndimage.correlate1d(stack, [1, -2, 1], axis) for axis in (2, 1))
        uv = np.gradient(np.gradient(stack, axis=1), axis=2)
        response = (uu * vv - uv**2) * sigmas[:, None, None] ** 4
        is_peak = (response == ndimage.maximum_filter(response, 3)) & (response > 0.02)
        peaks = response[1:-1, 5:-5, 5:-5][is_peak[1:-1, 5:-5, 5:-5]]
        assert 0.8 * len(peaks) <= len(found) <= len(peaks)  # those on ridges are left out
        assert all(np.isclose(strength, peaks, rtol=1e-3).any() for strength in found[:, 3])
        expected = stack[3][::2, ::2]


@pytest.mark.parametrize("count", [0, 1, 7, 64])
def test_each_bit_is_the_side_of_a_plane(count):
    histograms = described_blobs(ground(0, 200, 200), 200)[1][:count]
    heights = histograms @ describer().planes[:-1].astype(float) - describer().planes[-1]
    bits = np.unpackbits(describer().bits(histograms), axis=1)
    assert bits.shape == heights.shape
    assert ((bits == (heights > 0)) | (abs(heights) < 1e-4)).all()


@pytest.mark.parametrize("seed", range(6))
def test_features_match_at_any_heading_scale_and_exposure(seed):
    random = np.random.default_rng(seed)
    image = ground(seed, 400, 400)
    warp = cv2.getRotationMatrix2D((200, 200), random.uniform(0, 360), 2 ** random.uniform(-1, 1))
    other = cv2.convertScaleAbs(
        cv2.warpAffine(image, warp, (400, 400)), alpha=random.uniform(0.2, 1.8)
    )
    first, second = describer().describe(image, 1000), describer().describe(other, 1000)
    pairs = match(first["descriptor"], second["descriptor"], ratio=0.7)
    expected = pixels(first)[pairs.query] @ warp[:, :2].T + warp[:, 2]
    errors = np.linalg.norm(expected - pixels(second)[pairs.train], axis=1)
    assert len(errors) > 60
    assert np.mean(errors < 2) > 0.9


def test_a_large_image_is_described_in_its_own_pixels():
    image = ground(0, 800, 600)
    small = describer().describe(image, 500)
    large = describer().describe(
        cv2.resize(image, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC), 500
    )
    pairs = match(small["descriptor"], large["descriptor"], ratio=0.7)
    offsets = pixels(large)[pairs.train] - (3 * pixels(small)[pairs.query] + 1)
    assert abs(np.median(offsets, axis=0)).max() < 0.15
    assert np.median(large["size"][pairs.train] / small["size"][pairs.query]) == pytest.approx(
        3, rel=0.05
    )


@pytest.mark.parametrize(("side", "dtype"), [(300, np.uint8), (900, bool)])
def test_a_mask_keeps_features_out(side, dtype):
    mask = np.zeros((side, side), dtype)
    mask[:, : side // 2] = 1
    features = describer().describe(ground(0, side, side), 500, mask)
    assert len(features) > 200
    assert features["u"].max() < 0.53 * side


@pytest.mark.parametrize("shape", [(1, 1), (5, 900), (24, 24), (25, 31), (300, 300)])
def test_blank_and_tiny_images_give_no_features(shape):
    assert len(describer().describe(np.full(shape, 200, np.uint8), 100)) == 0


def test_nearest_centres_are_the_nearest_by_counting_bits():
    descriptors = packed(np.random.default_rng(0).integers(256, size=(500, 32), dtype=np.uint8))
    centres = cluster(descriptors, 20)
    distances = np.unpackbits((descriptors[:, None] ^ centres).view(np.uint8), axis=2).sum(axis=2)
    assert (nearest_centres(descriptors, centres) == distances.argmin(axis=1)).all()
