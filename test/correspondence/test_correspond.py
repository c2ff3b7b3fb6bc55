import dataclasses
import itertools
import math

import numpy as np
import pytest

from benchmarks import two_views
from feature_matching_ros.correspondence import MatcherSettings, View, correspond, matcher
from feature_matching_ros.correspondence.alignment import pair_gains, pair_probabilities
from feature_matching_ros.correspondence.graph import graphs_of
from feature_matching_ros.correspondence.terms import ALL_TERMS, Terms
from feature_matching_ros.correspondence.view import MAX_OBJECTS
from feature_matching_ros.support.errors import InputError


def pairs_of(ego, other, **options):
    return set(map(tuple, correspond(ego, other, **options).pairs.tolist()))


def f1(scenes, **options):
    answers = [(pairs_of(scene.ego, scene.other, **options), scene.truth) for scene in scenes]
    right = sum(len(found & truth) for found, truth in answers)
    return 2 * right / sum(len(found) + len(truth) for found, truth in answers)


def test_alike_objects_are_paired_by_their_layout():
    assert f1([two_views.scattered(seed) for seed in range(100)]) > 0.98


@pytest.mark.parametrize(("shared", "own"), [(120, 80), (60, 140), (MAX_OBJECTS, 0)])
def test_large_scenes(shared, own):
    assert f1([two_views.scattered(seed, shared, own) for seed in range(3)]) > 0.97


def test_the_covariance_fits_the_error_of_the_pose():
    squares = []
    for seed in range(300):
        scene = two_views.scattered(seed)
        if match := correspond(scene.ego, scene.other):
            error = match.pose - scene.pose
            error[2] = math.remainder(error[2], math.tau)
            squares.append(error @ np.linalg.solve(match.covariance, error))
    assert len(squares) > 290
    assert 2.2 < np.mean(squares) < 4  # three degrees of freedom


def test_unrelated_views_are_seldom_paired():
    scenes = [two_views.scattered(seed) for seed in range(301)]
    assert sum(bool(correspond(a.ego, b.other)) for a, b in itertools.pairwise(scenes)) <= 6


def test_a_mirror_image_is_no_match():
    """Its distances all agree. Only objects near one line fit, as that is its own image."""
    for seed in range(20):
        scene = two_views.scattered(seed, shared=10, own=0)
        mirrored = correspond(scene.ego, View.of(scene.other.positions * (1, -1, 1), 0.2))
        assert mirrored.evidence < correspond(scene.ego, scene.other).evidence / 4


@pytest.mark.parametrize("rows", [1, 2, 4])
@pytest.mark.parametrize("count", [3, 4, 6, 10, 25])
@pytest.mark.parametrize("shift", [0, 2])
def test_even_rows_of_identical_cars_get_no_answer(rows, count, shift):
    random = np.random.default_rng([rows, count, shift])
    cars = np.array([(8 + 6.0 * x, 3 - 7.0 * y) for x in range(count) for y in range(rows)])
    for _ in range(10):
        views = (cars + random.normal(0, 0.1, cars.shape) for _ in range(2))
        ego = View.of(next(views), 0.2, np.ones((len(cars), 3)), 0.1)
        other = View.of(
            np.add(next(views), (6.0 * shift + 1, 1)), 0.2, np.ones((len(cars), 3)), 0.1
        )
        match = correspond(ego, other)
        assert match.cause in (matcher.AMBIGUOUS, matcher.WEAK)
        assert match.pairs.shape == (0, 2)
        assert np.isnan(match.pose).all()


@pytest.mark.parametrize("attribute_count", [0, 4])
@pytest.mark.parametrize("gaps_m", [(5, 8), (6, 12)])
def test_like_cars_along_both_kerbs_seldom_match_another_street(gaps_m, attribute_count):
    random = np.random.default_rng(0)

    def street():
        along = np.cumsum(random.uniform(*gaps_m, (2, 12)), axis=1) - random.uniform(5, 15, (2, 1))
        cars = np.column_stack([along.ravel(), np.repeat([-3, 6], 12)])
        cars = cars[(cars[:, 0] > 3) & (cars[:, 0] < 40) & (random.random(24) > 0.1)]
        attributes = random.normal(0, 0.1, (len(cars), attribute_count))
        return View.of(cars + random.normal(0, 0.25, cars.shape), 0.25, attributes, 0.1)

    assert sum(bool(correspond(street(), street())) for _ in range(300)) <= 6


@pytest.mark.parametrize(
    "layout",
    [(2.6, 0.7), (2.4, 0.5), (3.0, 0.9), (6.0, 0.7), (2.5, 0.7, (-10.5, -5.5, 5.5, 10.5))],
)
def test_a_car_park_gets_the_right_answer_or_none(layout):
    scenes = [two_views.car_park(seed, *layout) for seed in range(150)]
    assert sum(bool(pairs_of(scene.ego, scene.other) - scene.truth) for scene in scenes) <= 3


def test_attributes_resolve_a_car_park():
    scenes = [two_views.car_park(seed, attribute_count=8) for seed in range(100)]
    assert not any(pairs_of(scene.ego, scene.other) - scene.truth for scene in scenes)
    assert f1(scenes) > 0.6


@pytest.mark.parametrize("true_sigmas", [1.0, 1.5])
def test_probabilities_fit_the_share_of_right_pairs(true_sigmas):
    probabilities, is_right = [], []
    for seed in range(400):
        ego, other, truth, _ = two_views.by_cameras(1000 + seed)
        match = correspond(
            *(
                dataclasses.replace(view, covariances=view.covariances / true_sigmas**2)
                for view in (ego, other)
            )
        )
        probabilities += match.probabilities.tolist()
        is_right += [tuple(pair) in truth for pair in match.pairs.tolist()]
    for part in np.array_split(np.argsort(probabilities), 2):
        overconfidence = np.take(probabilities, part).mean() - np.take(is_right, part).mean()
        assert -0.06 < overconfidence < 0.02


def test_distinct_attributes_resolve_an_even_row():
    cars = np.array([(8 + 6.0 * index, 3) for index in range(9)])
    attributes = np.random.default_rng(0).normal(size=(9, 8))
    ego, other = (
        View.of(cars[2:], 0.2, attributes[2:], 0.1),
        View.of(cars[:7] + 5, 0.2, attributes[:7], 0.1),
    )
    assert pairs_of(ego, other) == {(index, index + 2) for index in range(5)}


def test_the_other_observer_counts_as_an_object():
    cars = np.array([[30.0, 8], [22, -13]])
    pose = np.array([14.0, 1])
    ego, other = View.of([*cars, pose], 0.1), View.of(cars - pose, 0.1)
    assert pairs_of(ego, other) == {(0, 0), (1, 1)}
    assert not correspond(ego, other, terms=Terms(observers=False))


def test_the_answer_does_not_depend_on_order_or_units():
    for seed in range(30):
        ego, other, _, _ = two_views.by_cameras(seed)
        order = np.random.default_rng(seed).permutation(len(ego))
        changed = [
            View.of(
                view.positions[rows] * 10,
                view.covariances[rows] * 100,
                view.attributes[rows] * 255 + 7,
                view.attribute_sigmas[rows] * 255,
            )
            for view, rows in ((ego, order), (other, slice(None)))
        ]
        assert {(order[a], b) for a, b in pairs_of(*changed)} == pairs_of(ego, other)


@pytest.mark.parametrize("scene_of", [two_views.by_cameras, two_views.robots])
@pytest.mark.parametrize("term", ["position_sigmas", "attribute_sigmas", "attributes"])
def test_each_objects_own_uncertainty_helps(scene_of, term):
    scenes = [scene_of(seed) for seed in range(300)]
    assert f1(scenes) > f1(scenes, terms=Terms(**{term: False})) + 0.02


def test_higher_odds_answer_less():
    scenes = [two_views.by_cameras(seed) for seed in range(100)]
    cautious = MatcherSettings(min_odds=1e4)
    answers = [(correspond(s.ego, s.other), correspond(s.ego, s.other, cautious)) for s in scenes]
    assert all(usual for usual, careful in answers if careful)
    assert any(usual and not careful for usual, careful in answers)


def test_probabilities_agree_with_a_count_of_all_assignments():
    ego = View.of([[20, 0], [21, 0.6], [30, 5]], 0.5)
    other = View.of([[20.4, 0.2], [30, 5.5], [31.5, 5]], 0.5)
    arguments = np.zeros(3), np.zeros((3, 3)), *graphs_of(ego, other, ALL_TERMS)
    gains, expected, total = pair_gains(*arguments), np.zeros((4, 4)), 0.0
    for size in range(4):
        for chosen in itertools.combinations(gains, size):
            if all(len({pair[side] for pair in chosen}) == size for side in (1, 2)):
                total += (weight := math.exp(sum(gain - 2 for gain, _, _ in chosen)))
                for _, ours, theirs in chosen:
                    expected[ours, theirs] += weight
    assert len(gains) == 4
    assert pair_probabilities(*arguments, 2.0) == pytest.approx(expected / total, abs=1e-6)


def test_degenerate_views_give_one_to_one_answers_or_none():
    random = np.random.default_rng(0)
    for _ in range(400):
        spread, sigma = random.choice([0, 1e-6, 1, 30, 3000]), random.choice([0, 0.3, 50, 9000])
        counts = random.choice([0, 1, 2, 3, 7, 20], 2)
        places = spread * random.integers(-3, 4, (20, 3))
        attributes = random.choice([0, 1e-20, 1, 1e8]) * random.integers(0, 2, (20, 2))
        ego, other = (View.of(places[:n], sigma, attributes[:n], sigma) for n in counts)
        match = correspond(ego, other)
        assert not math.isnan(match.evidence)
        assert all(len(set(side)) == len(side) for side in match.pairs.T.tolist())
        assert (match.pairs < counts).all()
        assert not match or np.linalg.eigvalsh(match.covariance).min() > 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([[0, math.nan]], 1), "position holds nan"),
        (([[1e9, 0]], 1), "position holds 1e\\+09"),
        (([[1, 2, 3, 4]], 1), "must be x, y and z"),
        (([[1, 2], [3]], 1), "every position"),
        (([[1, 2]], -1), "sigma is negative"),
        (([[1, 2]], [1, 1]), "one position sigma"),
        (([[1, 2]], [[[1, 2], [2, 1]]]), "not positive definite"),
        (([[1, 2]], 1, [[math.inf]]), "attribute list holds inf"),
        (([[1, 2]], 1, [[1]], math.nan), "attribute sigma holds nan"),
        ((np.zeros((MAX_OBJECTS + 1, 2)), 1), "limit of 500"),
        (([[1, 2]], 1, np.zeros((1, 3000))), "limit of 2048"),
    ],
)
def test_bad_views_are_refused_by_name(arguments, cause):
    with pytest.raises(InputError, match=cause):
        View.of(*arguments)


def test_attributes_of_another_length_are_refused():
    with pytest.raises(InputError, match="3 attributes, and ours 2"):
        correspond(View.of([[1, 2]], 1, [[1, 2]]), View.of([[1, 2]], 1, [[1, 2, 3]]))
