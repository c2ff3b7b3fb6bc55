import dataclasses
import itertools
import json

import cv2
import numpy as np
import pytest
from planes import MOTIONS, pattern, seen_through

from benchmarks.photos import corner_error_px, photo_pairs
from feature_matching_ros.cli import match as command
from feature_matching_ros.cli.main import main
from feature_matching_ros.features.kinds import KINDS, find_features
from feature_matching_ros.geometry import poses
from feature_matching_ros.matching.image_motion import ImageMotionEstimator, ImageMotionSettings
from feature_matching_ros.matching.photos import relate_photos
from feature_matching_ros.matching.picture import INLIER_COLOUR, OUTLIER_COLOUR
from feature_matching_ros.matching.relating import PLANAR_MODELS, MatchSettings
from feature_matching_ros.simulation import Drive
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


@pytest.fixture
def run(tmp_path, capsys):
    def run(first, second, *options):
        paths = [str(tmp_path / name) for name in ("a.png", "b.png")]
        for path, image in zip(paths, (first, second), strict=True):
            cv2.imwrite(path, image)
        return main(["match", *paths, *map(str, options)]), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "options",
    ["", "--model Affine --distance sad --mutual", "--feature ORB --search kd_tree --ratio 0.9"],
)
def test_the_command_prints_the_model_and_draws_the_matches(run, tmp_path, options):
    image, picture = pattern(), tmp_path / "matches.png"
    moved = seen_through(image, MOTIONS["affine"])
    moved[:80, :80] = image[-80:, -80:]
    status, out, _ = run(image, moved, "--json", "--picture", picture, *options.split())
    result = json.loads(out)
    assert status == 0 and 100 < result["inliers"] < result["matches"]
    assert corner_error_px(image, np.array(result["matrix"]), MOTIONS["affine"]) < 1
    drawn = cv2.imread(str(picture)).astype(int)[: len(image)]
    for colour in (INLIER_COLOUR, OUTLIER_COLOUR):
        assert (abs(drawn - colour).max(axis=2) < 40).any()
    assert f"{result['inliers']} inliers" in run(image, moved, *options.split())[1]


def test_the_command_finds_how_a_calibrated_camera_moved(run):
    drive = Drive(3)
    camera = dataclasses.astuple(drive.camera)[:4]
    _, out, _ = run(
        drive[0].left, drive[2].left, "--model=essential", "--json", "--camera", *camera
    )
    truth = poses.inverse(drive.poses[2]) @ drive.poses[0]
    expected = poses.skew(truth[:3, 3] / np.linalg.norm(truth[:3, 3])) @ truth[:3, :3]
    np.testing.assert_allclose(json.loads(out)["matrix"], expected, atol=0.03)


def test_the_command_names_what_it_cannot_do(run, tmp_path):
    image = pattern()
    for other, options, cause in (
        (pattern(seed=1), ["--json"], "unrelated"),
        (image[:1, :1], [], "unrelated"),
        (image, ["--model", "essential"], "--camera"),
        (image, ["--feature", "surf"], "blobs, corners, orb, sift"),
        (image, ["--picture", tmp_path / "b.png"], "overwrite"),
        (image, ["--picture", tmp_path / "grey.pgm"], "end it in .png"),
    ):
        status, out, error = run(image, other, *options)
        assert (status, out) == (1, "") and cause in error


def test_the_commands_help_names_every_setting_and_choice():
    for field in dataclasses.fields(MatchSettings):
        help_text = command.OPTIONS[field.name][2]
        if choices := field.metadata["description"].choices:
            assert f"{field.default} (default)" in help_text
            assert all(choice in help_text for choice in choices)
