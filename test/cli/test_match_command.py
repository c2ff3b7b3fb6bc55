import dataclasses
import json

import cv2
import numpy as np
import pytest
from planes import MOTIONS, pattern, seen_through

from benchmarks.photos import corner_error_px
from feature_matching_ros.cli import match as command
from feature_matching_ros.cli.main import main
from feature_matching_ros.geometry import poses
from feature_matching_ros.matching.match_drawing import INLIER_COLOUR, OUTLIER_COLOUR
from feature_matching_ros.matching.relating import MatchSettings
from feature_matching_ros.simulation import Drive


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
