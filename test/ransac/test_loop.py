import numpy as np
import pytest

from benchmarks.ransac_problems import homogeneous, problem
from feature_matching_ros.ransac import (
    AbsolutePose,
    Affine,
    Homography,
    Model,
    iterations_needed,
    ransac,
)
from feature_matching_ros.support.errors import InputError


class NumpyAffine(Model):
    sample_size = 3

    def fit(self, source, target):
        design = homogeneous(source)
        return np.linalg.solve(design.T @ design, design.T @ target)

    def distances(self, parameters, source, target):
        return np.linalg.norm(homogeneous(source) @ parameters - target, axis=1)


class Circle(Model):
    sample_size = 3

    def fit(self, source, target):
        x, y, c = np.linalg.lstsq(homogeneous(2 * source), (source**2).sum(axis=1), rcond=None)[0]
        return np.array([x, y, np.sqrt(c + x * x + y * y)])

    def distances(self, parameters, source, target):
        return np.linalg.norm(source - parameters[:2], axis=1) - parameters[2]


class Polynomial(Model):
    def __init__(self, degree):
        self.sample_size = degree + 1

    def fit(self, source, target):
        return np.linalg.lstsq(np.vander(source[:, 0], self.sample_size), target[:, 0], None)[0]

    def distances(self, parameters, source, target):
        return np.polyval(parameters, source) - target


def test_the_iteration_count_is_that_of_hartley_and_zissermans_table():
    at_half = [iterations_needed(0.99, 0.5, size) for size in range(2, 9)]
    assert at_half == [17, 35, 72, 146, 293, 588, 1177]
    assert iterations_needed(0.99, 0.0, 4) == 1
    for arguments in ((1, 0.5, 4), (0.99, 1, 4), (0.99, 0.5, 0), (0.99, 0.999, 500)):
        with pytest.raises(InputError):
            iterations_needed(*arguments)


def test_the_search_adapts_its_length_and_obeys_its_stops():
    case = problem("Homography", 1000, 0.7, noise=0.1)
    pairs = Homography(), case.source, case.target
    full = ransac(*pairs, confidence=0.9999)
    assert full.iterations == pytest.approx(iterations_needed(0.9999, 0.7, 4), rel=0.05)
    early = ransac(*pairs, confidence=0.9999, enough_inliers=200)
    assert early.iterations < full.iterations / 2
    assert early.inliers.tolist() == full.inliers.tolist()
    assert ransac(*pairs, max_iterations=7).iterations == 7


def test_a_seed_repeats_and_another_draws_otherwise():
    case = problem("Homography", 300, 0.7)
    fits = [
        ransac(case.model, case.source, case.target, enough_inliers=50, seed=s) for s in (1, 1, 2)
    ]
    assert fits[0].parameters.tolist() == fits[1].parameters.tolist()
    assert fits[0].iterations == fits[1].iterations != fits[2].iterations


def test_the_larger_of_two_motions_wins():
    larger, smaller = problem("Homography", 600, 0.6, 1), problem("Homography", 400, 0.6, 2)
    pairs = np.vstack([smaller.source, larger.source]), np.vstack([smaller.target, larger.target])
    errors = [larger.error(ransac(Homography(), *pairs, seed=s).parameters) for s in range(100)]
    assert sum(error < 1 for error in errors) >= 97


def test_clusters_of_repeated_wrong_pairs_are_no_evidence():
    random = np.random.default_rng(0)
    pairs = np.repeat(random.uniform(0, 700, (40, 4)), 5, axis=0) + random.normal(0, 0.3, (200, 4))
    assert "chance" in ransac(Homography(), pairs[:, :2], pairs[:, 2:]).failure


def test_a_numpy_model_finds_what_its_compiled_twin_finds():
    case = problem("Affine", 400, 0.6)
    ours, theirs = (ransac(model, case.source, case.target) for model in (Affine(), NumpyAffine()))
    assert theirs.inliers.tolist() == ours.inliers.tolist()
    assert theirs.iterations == ours.iterations
    np.testing.assert_allclose(theirs.parameters.T, ours.parameters[:2], atol=1e-6)
    assert not ransac(NumpyAffine(), case.source[:240], case.target[:240], max_iterations=200)
    assert not ransac(NumpyAffine(), np.ones((9, 2)), np.ones((9, 2)), max_iterations=20)


def test_a_numpy_model_may_have_no_target():
    random = np.random.default_rng(0)
    angles, clutter = random.uniform(0, 7, 60), random.uniform(-10, 10, (90, 2))
    ring = np.column_stack([1 + 4 * np.cos(angles), 2 + 4 * np.sin(angles)])
    fit = ransac(Circle(), np.vstack([ring, clutter]), threshold=0.05)
    np.testing.assert_allclose(fit.parameters, [1, 2, 4], atol=0.01)
    assert ransac(Circle(), ring, threshold=0.05).inliers.all()
    assert not ransac(Circle(), clutter, threshold=0.05, max_iterations=500)


@pytest.mark.parametrize("coefficients", [(0.5, -2, 3), (2, 1), (0, 4)])
def test_a_numpy_curve_is_found_even_where_it_is_flat(coefficients):
    random = np.random.default_rng(0)
    x = np.linspace(-10, 10, 200)
    y = np.polyval(coefficients, x) + random.normal(0, 0.1, 200)
    y[::3] = random.uniform(-20, 60, 67)
    fit = ransac(Polynomial(len(coefficients) - 1), x, y, 0.4)
    np.testing.assert_allclose(fit.parameters, coefficients, atol=0.05)


def test_points_may_come_as_lists_integers_or_in_opencvs_shape():
    source = np.random.default_rng(0).integers(0, 500, (20, 2))
    for form in (np.ndarray.tolist, np.asfortranarray, lambda p: np.float32(p[:, None])):
        fit = ransac(Homography(), form(source), form(source + 5))
        np.testing.assert_allclose(fit.parameters, [[1, 0, 5], [0, 1, 5], [0, 0, 1]], atol=1e-6)
    assert "too few" in ransac(Homography(), [], []).failure


POINTS = np.zeros((9, 2))


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((Homography, POINTS, POINTS), {}, "instance"),
        ((Homography(), POINTS, POINTS[:8]), {}, "9 rows, but target has 8"),
        ((Homography(), POINTS), {}, "columns"),
        ((Homography(), np.zeros((9, 3)), POINTS), {}, "columns"),
        ((Homography(), np.zeros((9, 2, 2)), POINTS), {}, "shape"),
        ((Homography(), [[1, 2], [3]], POINTS), {}, "numbers"),
        ((Homography(), POINTS, POINTS + np.nan), {}, "target holds NaN"),
        ((Homography(), POINTS, POINTS, 0), {}, "threshold"),
        ((Homography(), POINTS, POINTS), {"confidence": 1}, "confidence"),
        ((Homography(), POINTS, POINTS), {"max_iterations": 0}, "max_iterations"),
        ((Homography(), POINTS, POINTS), {"seed": 1.5}, "seed"),
        ((AbsolutePose(), np.zeros((9, 3)), POINTS), {}, "needs AbsolutePose.camera"),
    ],
)
def test_bad_input_is_named(arguments, options, cause):
    with pytest.raises(InputError, match=cause):
        ransac(*arguments, **options)
