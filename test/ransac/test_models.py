import cv2
import numpy as np
import pytest

from benchmarks.ransac_problems import CAMERA, NAMES, homogeneous, mapped, problem
from feature_matching_ros.geometry import poses
from feature_matching_ros.ransac import (
    AbsolutePose,
    Essential,
    Homography,
    Line,
    Rigid,
    Translation,
    ransac,
)
from feature_matching_ros.ransac.algebra import real_roots
from feature_matching_ros.support.errors import InputError


@pytest.mark.parametrize("name", NAMES)
def test_exact_pairs_give_the_exact_model(name):
    for seed in range(20):
        case = problem(name, 30, 0.3, seed, noise=0)
        fit = ransac(case.model, case.source, case.target, 1e-4, seed=seed)
        assert fit.inliers.tolist() == case.is_inlier.tolist()
        assert case.error(fit.parameters) < 1e-6


@pytest.mark.parametrize("name", NAMES)
def test_one_clean_sample_is_enough(name):
    """That is, the minimal solver has the truth among its solutions."""
    cases = [problem(name, 20, 0, seed, noise=0) for seed in range(200)]
    fits = [ransac(c.model, c.source, c.target, 0.01, max_iterations=1) for c in cases]
    assert sum(fit.inliers.all() for fit in fits) >= 197


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("count", [200, 3000])
def test_noisy_pairs_among_outliers_give_nearly_the_least_squares_error(name, count):
    share = 0.6 if name in ("Fundamental", "Essential") else 0.8
    errors = []
    for seed in range(5):
        case = problem(name, count, share, seed)
        fit = ransac(case.model, case.source, case.target, 3.5, seed=seed)
        assert fit.inliers[case.is_inlier].mean() > 0.9
        assert fit.inliers[~case.is_inlier].mean() < 0.06
        errors.append(case.error(fit.parameters))
    # Least squares on n pairs is off by about sqrt(parameters / n).
    assert max(errors) < 2 * np.sqrt(8 / case.is_inlier.sum())


@pytest.mark.parametrize("name", ["Essential", "Fundamental"])
def test_the_wrong_pairs_that_lie_near_their_lines_among_thousands_do_not_bend_the_model(name):
    losses = []
    for seed in range(11):
        case = problem(name, 20_000, 0.5, seed)
        found = ransac(case.model, case.source, case.target)
        ideal = ransac(case.model, case.source[case.is_inlier], case.target[case.is_inlier], 7)
        losses.append(case.error(found.parameters) / case.error(ideal.parameters))
    assert np.median(losses) < 1.2


@pytest.mark.parametrize("name", NAMES)
def test_unrelated_pairs_give_no_model(name):
    for seed, count in enumerate((8, 12, 30, 100, 1000)):
        case = problem(name, count, 1.0, seed)
        fit = ransac(case.model, case.source, case.target, max_iterations=3000)
        assert not fit and fit.parameters is None and fit.failure
        assert fit.inliers.tolist() == [False] * count


@pytest.mark.parametrize("name", NAMES)
def test_too_few_or_repeated_points_give_no_model(name):
    case = problem(name, 50, 0)
    size = case.model.sample_size
    clusters = [] if name == "Line" else [np.arange(300) % size]  # two do lie on a line
    for rows in ([], np.arange(size), np.zeros(50, int), *clusters):
        target = None if name == "Line" else case.target[rows]
        assert not ransac(case.model, case.source[rows], target, max_iterations=500)


@pytest.mark.parametrize("name", NAMES[3:])
@pytest.mark.parametrize("noise", [0, 0.5])
def test_collinear_points_give_no_model_even_beside_outliers(name, noise):
    random = np.random.default_rng(0)
    case = problem(name, 100, 0.2, noise=0)
    along = random.uniform(0, 1, (80, 1))
    source, target = case.source.copy(), case.target.copy()
    source[20:] = source[20] + along * (source[21] - source[20])
    target[20:] = target[20] + along * (target[21] - target[20])
    if name == "AbsolutePose":
        target[20:] = CAMERA.project(poses.transform(case.truth, source[20:]))
    target += random.normal(0, noise, target.shape)
    assert not ransac(case.model, source[20:], target[20:], max_iterations=500)
    assert not ransac(case.model, source, target, max_iterations=500)


@pytest.mark.parametrize("name", NAMES)
def test_wild_numbers_are_named_or_survived(name):
    case = problem(name, 60, 0.2)
    for wild in (np.nan, np.inf):
        source = case.source.copy()
        source[3, 0] = wild
        with pytest.raises(InputError, match="source holds NaN"):
            ransac(case.model, source, case.target)
    for scale in (1e-200, 1e200):
        target = None if name == "Line" else case.target * scale
        assert not ransac(case.model, case.source * scale, target, max_iterations=200)


def test_eleven_of_twelve_pairs_agree_on_a_translation():
    source = np.random.default_rng(0).uniform(0, 500, (12, 2))
    target = source + np.array([120.0, -35.0])
    target[4] = 17, 400
    fit = ransac(Translation(), source, target)
    np.testing.assert_allclose(fit.parameters, [[1, 0, 120], [0, 1, -35], [0, 0, 1]], atol=1e-9)
    assert np.flatnonzero(~fit.inliers).tolist() == [4]


@pytest.mark.parametrize("outlier_share", [0.3, 0.9, 0.995])
def test_a_translation_among_many_pairs_is_the_mean_of_its_inliers(outlier_share):
    for seed in range(5):
        case = problem("Translation", 20_000, outlier_share, seed)
        fit, moves = ransac(Translation(), case.source, case.target), case.target - case.source
        assert fit.inliers[case.is_inlier].mean() > 0.95
        np.testing.assert_allclose(
            fit.parameters[:2, 2], moves[fit.inliers].mean(axis=0), atol=0.03
        )
        within = np.linalg.norm(moves - fit.parameters[:2, 2], axis=1) <= 3
        assert fit.inliers.tolist() == within.tolist()


def test_repeated_wrong_pairs_give_no_translation():
    random = np.random.default_rng(0)
    for copies in (5, 100):
        pairs = np.repeat(random.uniform(0, 700, (40, 4)), copies, axis=0)
        pairs += random.normal(0, 0.3, pairs.shape)
        assert "chance" in ransac(Translation(), pairs[:, :2], pairs[:, 2:]).failure


def test_two_landmarks_that_agree_outvote_a_third():
    landmarks = np.array([[10, 10], [40, 25], [22, 60]])
    fit = ransac(Translation(), landmarks, landmarks + np.array([[2, 0], [2, 0], [-10, -5]]), 1.0)
    assert fit.inliers.tolist() == [True, True, False]


@pytest.mark.parametrize("direction", [(1, 0), (0, 1), (1, 2)])
def test_a_line_may_have_any_slope(direction):
    points = np.arange(30)[:, None] * np.array(direction) + (5, 7)
    fit = ransac(Line(), np.vstack([points, [[0, 30], [20, -4]]]), threshold=0.2)
    assert fit.inliers.tolist() == [True] * 30 + [False] * 2
    np.testing.assert_allclose(homogeneous(points) @ fit.parameters, 0, atol=1e-9)


def test_the_homography_is_opencvs_least_squares_one():
    case = problem("Homography", 300, 0.5)
    fit = ransac(Homography(), case.source, case.target)
    source, target = case.source[fit.inliers], case.target[fit.inliers]
    expected = cv2.findHomography(source, target, 0)[0]
    np.testing.assert_allclose(mapped(fit.parameters, source), mapped(expected, source), atol=0.01)


def test_a_homography_may_mirror_and_have_its_horizon_in_view():
    matrix = np.array([[-1.0, 0, 640], [0, 0, 700], [0, 0.01, -4]])
    random = np.random.default_rng(0)
    ground = random.uniform((0, 450), (1280, 720), (50, 2))
    sky = random.uniform(0, (1280, 350), (100, 2))
    target = np.vstack([mapped(matrix, ground), random.uniform(0, 700, (100, 2))])
    fit = ransac(Homography(), np.vstack([ground, sky]), target, 0.5)
    np.testing.assert_allclose(fit.parameters, matrix / -4, atol=1e-6)


@pytest.mark.parametrize("name", ["AbsolutePose", "Rigid"])
def test_poses_are_rigid_and_hold_in_utm_coordinates(name):
    case, origin = problem(name, 100, 0.5, noise=0), np.array([5e5, 6.7e6, 30])
    pose = ransac(case.model, case.source + origin, case.target).parameters
    np.testing.assert_allclose(pose @ poses.pose_from(np.eye(3), origin), case.truth, atol=1e-5)


def test_a_symmetric_flat_target_seen_head_on_gives_its_pose():
    board = np.array([[x, y, 0.0] for x in (-1, 0, 1) for y in (-1, 0, 1)])
    truth = poses.pose_from(np.eye(3), [0, 0, 5])
    for seed in range(30):
        fit = ransac(AbsolutePose(CAMERA), board, CAMERA.project(board + truth[:3, 3]), seed=seed)
        np.testing.assert_allclose(fit.parameters, truth, atol=1e-5)


def test_a_mirror_image_is_no_rigid_motion():
    points = np.random.default_rng(0).uniform(-5, 5, (40, 3))
    assert ransac(Rigid(), points, points * (1, 1, -1), 0.01).inliers.sum() < 8


def test_the_fundamental_matrix_has_rank_two():
    case = problem("Fundamental", 300, 0.3)
    matrix = ransac(case.model, case.source, case.target).parameters
    values = np.linalg.svd(CAMERA.matrix.T @ matrix @ CAMERA.matrix)[1]
    assert values[2] < 1e-9 * values[1]


@pytest.mark.parametrize("translation", [(0, 0, -1), (0, 0, 1), (1, 0, 0), (0.6, 0, -0.8)])
@pytest.mark.parametrize("angle", [0, 0.1])
def test_the_relative_pose_is_recovered_with_far_points_in_view(translation, angle):
    random = np.random.default_rng(0)
    source = random.uniform(-0.6, 0.6, (300, 2))
    points = homogeneous(source) * np.exp(random.uniform(1.5, 7, (300, 1)))
    truth = poses.pose_from(poses.rotation_from_rpy(0, angle, 0), translation)
    moved = poses.transform(truth, points)
    for noise, tolerance in ((0, 1e-6), (3e-4, 0.02)):
        target = moved[:, :2] / moved[:, 2:] + random.normal(0, noise, (300, 2))
        fit = ransac(Essential(), source, target, 1e-3)
        pose = Essential().relative_pose(fit.parameters, source[fit.inliers], target[fit.inliers])
        np.testing.assert_allclose(pose, truth, atol=tolerance)


def test_real_roots_agree_with_numpy():
    random = np.random.default_rng(0)
    for coefficients in random.normal(size=(300, 11)) * np.exp(random.normal(0, 2, (300, 11))):
        roots = np.roots(coefficients[::-1])
        np.testing.assert_allclose(
            real_roots(coefficients), np.sort(roots[roots.imag == 0].real), rtol=1e-6
        )
