import itertools

import numpy as np
import pytest
from planes import MOTIONS, pattern, seen_through

from benchmarks.photos import corner_error_px, photo_pairs
from feature_matching_ros.features.kinds import KINDS, find_features
from feature_matching_ros.matching.image_motion import ImageMotionEstimator, ImageMotionSettings
from feature_matching_ros.matching.photos import relate_photos
from feature_matching_ros.matching.relating import PLANAR_MODELS, MatchSettings
from feature_matching_ros.support.errors import InputError


@pytest.mark.parametrize("kind", KINDS)
def test_features_honour_the_mask_and_blank_or_tiny_images_have_none(kind):
    image = pattern()
    mask = np.broadcast_to(np.arange(image.shape[1]) >= 200, image.shape)
    features = find_features(image, kind, 300, mask)
    assert 50 < len(features) == len(features.descriptors) < 450
    assert features.pixels[:, 0].min() > 195
    for nothing in (np.full_like(image, 90), image[:1], image[:5, :5]):
        assert find_features(nothing, kind).descriptors.shape == (0, features.descriptors.shape[1])


@pytest.mark.parametrize("kind", ["blobs", "orb", "sift"])
def test_a_half_turn_shows_no_bias_in_where_features_lie(kind):
    image = pattern()
    estimator = ImageMotionEstimator(ImageMotionSettings(kind, motion_model="similarity"))
    estimator.follow(image)
    matrix = estimator.follow(image[::-1, ::-1]).fit.parameters
    np.testing.assert_allclose(matrix @ (239.5, 179.5, 1), (239.5, 179.5, 1), atol=0.1)


@pytest.mark.parametrize("model", PLANAR_MODELS)
@pytest.mark.parametrize("feature", KINDS)
def test_image_motion_is_found_by_every_feature_and_model(feature, model):
    image = pattern()
    estimator = ImageMotionEstimator(ImageMotionSettings(feature, motion_model=model))
    assert estimator.follow(image) is None
    found = estimator.follow(seen_through(image, MOTIONS[model])).fit.parameters
    assert corner_error_px(image, found, MOTIONS[model]) < 1
    assert not estimator.follow(pattern(seed=1)).fit
    assert estimator.follow(image[:200]) is None


def test_large_frames_are_shrunk_but_measured_in_their_own_pixels():
    image, estimator = pattern(size=(1921, 1081)), ImageMotionEstimator()
    mask = np.ones_like(image)
    estimator.follow(image, mask.tolist())
    found = estimator.follow(seen_through(image, MOTIONS["affine"]), mask).fit.parameters
    assert corner_error_px(image, found, MOTIONS["affine"]) < 0.5


@pytest.mark.parametrize("kind", ["blobs", "orb"])
def test_a_plane_turned_and_seen_from_70_degrees_is_found(kind):
    image = pattern()
    steep = np.array([[0.25, 0.65, 30], [-0.25, 0.7, 120], [1e-4, 0, 1]])
    relation = relate_photos(image, seen_through(image, steep), settings=MatchSettings(kind))
    assert corner_error_px(image, relation.fit.parameters, steep) < 2


def test_hamming_distance_is_refused_for_histograms():
    with pytest.raises(InputError, match="not sift"):
        MatchSettings("sift", distance="hamming")


def test_the_oxford_photos_are_related_and_only_to_their_own_scene(shared_data):
    pairs = list(photo_pairs(shared_data / "photos"))
    errors = [
        corner_error_px(a, relate_photos(a, b).fit.parameters, truth) for a, b, truth in pairs
    ]
    assert sum(error < 5 for error in errors) >= 14
    for (first, _, _), (_, other, _) in itertools.permutations(pairs[::5], 2):
        assert not relate_photos(first, other).fit
