import subprocess
import sys

import numpy as np
import pytest

from feature_matching_ros.matching import match
from feature_matching_ros.support.errors import InputError


def all_distances(query, train, distance):
    if distance == "hamming":
        return np.unpackbits(query[:, None] ^ train, axis=2).sum(axis=2)
    wide = float if query.dtype.kind == "f" else np.int64
    differences = query[:, None].astype(wide) - train.astype(wide)
    return (differences**2 if distance == "ssd" else abs(differences)).sum(axis=2)


@pytest.mark.parametrize(
    ("distance", "dtype", "low", "high"),
    [
        ("hamming", np.uint8, 0, 256),
        ("hamming", np.uint8, 0, 2),  # many ties
        ("ssd", np.uint8, 0, 256),
        ("sad", np.uint8, 0, 256),
        ("sad", np.int8, -128, 128),
        ("sad", np.int16, -300, 300),
        ("ssd", np.int16, -2000, 2000),  # too much for int32 at the greatest width
        ("ssd", np.int32, -(10**6), 10**6),
    ],
)
def test_integers_agree_exactly_with_numpy_through_every_filter(distance, dtype, low, high):
    random = np.random.default_rng(0)
    for width in (1, 3, 32, 61, 128, 300):
        queries, trains = random.integers(2, 100, 2)
        query = random.integers(low, high, (queries, width)).astype(dtype)
        train = random.integers(low, high, (trains, width)).astype(dtype)
        table = all_distances(query, train, distance)
        nearest, (best, second) = table.argmin(axis=1), np.sort(table, axis=1)[:, :2].T
        limit = np.median(best)
        for options, kept in (
            ({"ratio": None}, np.ones(queries, bool)),
            ({"ratio": 0.95}, best < 0.95 * second),
            ({"ratio": 1, "max_distance": limit}, best <= limit),
            ({"ratio": None, "mutual": True}, table.argmin(axis=0)[nearest] == np.arange(queries)),
        ):
            pairs = match(query, train, distance, **options)
            assert pairs.query.tolist() == np.flatnonzero(kept).tolist()
            assert pairs.train.tolist() == nearest[kept].tolist()
            assert pairs.distance.tolist() == best[kept].tolist()


@pytest.mark.parametrize("distance", ["ssd", "sad"])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e4, 1), (0, 1e25), (0, 1e-25)])
def test_floats_agree_to_rounding_at_any_offset_and_scale(distance, offset, scale):
    values = offset + scale * np.random.default_rng(1).normal(size=(2, 70, 64))
    query, train = values.astype(np.float32)
    table = all_distances(query, train, distance)
    pairs = match(query, train, distance, ratio=None)
    assert pairs.train.tolist() == table.argmin(axis=1).tolist()
    np.testing.assert_allclose(pairs.distance, table.min(axis=1), rtol=1e-5)


@pytest.mark.parametrize("stray", [0, 1e3, 1e4, 1e5, 1e7])
def test_a_stray_value_that_coarsens_the_rounding_changes_no_pair(stray):
    random = np.random.default_rng(4)
    for width in (3, 64):
        query, train = random.integers(0, 100, (2, 300, width)).astype(float)
        train[-1, -1] = stray
        table = all_distances(query, train, "ssd")
        best, second = np.sort(table, axis=1)[:, :2].T
        for ratio in (1, np.median(best / second)):
            kept = (best < ratio * second) | (ratio == 1)
            pairs = match(query, train, "ssd", ratio)
            assert pairs.query.tolist() == np.flatnonzero(kept).tolist()
            assert pairs.train.tolist() == table.argmin(axis=1)[kept].tolist()
            assert pairs.distance.tolist() == best[kept].tolist()


def test_the_extremes_of_bytes_do_not_overflow():
    for width in (128, 259, 33_025, 33_026, 65_536):
        query, train = np.zeros((1, width), np.uint8), np.full((1, width), 255, np.uint8)
        assert match(query, train, "sad").distance.tolist() == [255 * width]
        assert match(query, train, "ssd").distance.tolist() == [255**2 * width]
        assert match(query, train, "hamming").distance.tolist() == [8 * width]
        assert match(query, train / 1, "ssd").distance.tolist() == [255**2 * width]


def test_a_threshold_refuses_the_nearest_of_a_feature_that_has_no_partner():
    feature = [[10, 40, 30, 50]]
    partner, other = [10, 43, 30, 50], [10, 40, 51, 50]
    stranger = np.add(feature[0], [24, 6, 6, 2])
    assert match(feature, [stranger], "ssd").distance.tolist() == [652]
    found = match(feature, [stranger, partner], "ssd", max_distance=20)
    assert (found.train.tolist(), found.distance.tolist()) == ([1], [9])
    assert match(feature, [stranger, other], "ssd").distance.tolist() == [441]
    assert len(match(feature, [stranger, other], "ssd", max_distance=20)) == 0


def test_any_layout_of_the_same_bits_gives_the_same_pairs():
    query, train = np.random.default_rng(2).integers(0, 256, (2, 50, 32), np.uint8)
    expected = match(query, train, ratio=None).train.tolist()
    read_only = np.frombuffer(query.tobytes(), np.uint8).reshape(query.shape)
    for variant in (read_only, np.asfortranarray(query), np.repeat(query, 2, axis=1)[:, ::2]):
        assert match(variant, train, ratio=None).train.tolist() == expected
    bits = (np.unpackbits(rows, axis=1).astype(bool) for rows in (query, train))
    assert match(*bits, ratio=None).train.tolist() == expected


@pytest.mark.parametrize("search", ["brute_force", "kd_tree"])
def test_empty_and_repeated_inputs_give_no_pairs(search):
    some = np.ones((600, 32), np.uint8)
    for nothing in (None, [], some[:0]):
        assert len(match(nothing, some, search=search)) == 0
        assert len(match(some, nothing, search=search, mutual=True)) == 0
    assert len(match(some, some, search=search)) == 0


BYTES, FLOATS = np.zeros((4, 32), np.uint8), np.zeros((4, 32), np.float32)


@pytest.mark.parametrize(
    ("query", "train", "options", "cause"),
    [
        (BYTES, BYTES[:, :16], {}, "32 wide.*16 wide"),
        (FLOATS, FLOATS, {}, "not float32"),
        (BYTES, FLOATS, {}, "train is of float32"),
        (BYTES[0], BYTES, {}, "in each row"),
        (BYTES[:, :0], BYTES[:, :0], {}, "limits"),
        ([["a"]], BYTES, {}, "numbers"),
        (FLOATS, FLOATS + np.nan, {"distance": "ssd"}, "train holds NaN"),
        (FLOATS - np.inf, FLOATS, {"distance": "sad"}, "query holds NaN or infinity"),
        ([[2**40]], [[0]], {"distance": "ssd"}, "too much"),
        (BYTES, BYTES, {"distance": "cosine"}, "hamming, ssd, sad"),
        (BYTES, BYTES, {"search": "lsh"}, "brute_force, kd_tree"),
        (BYTES, BYTES, {"ratio": 80}, "ratio"),
        (BYTES, BYTES, {"max_distance": np.nan}, "max_distance"),
        (BYTES, BYTES, {"leaves": 0}, "leaves"),
    ],
)
def test_bad_input_is_named(query, train, options, cause):
    with pytest.raises(InputError, match=cause):
        match(query, train, **options)


@pytest.mark.parametrize(
    ("distance", "dtype"),
    [("hamming", bool), ("ssd", "f4"), ("sad", "f4"), ("ssd", "i2"), ("sad", "i1")],
)
def test_the_tree_finds_near_copies_and_is_exact_when_it_visits_every_leaf(distance, dtype):
    random = np.random.default_rng(3)
    train = random.normal(size=(9000, 12)) @ random.normal(size=(12, 64))
    query = train[:500] + random.normal(0, 0.5, (500, 64))
    query, train = (
        rows > 0 if distance == "hamming" else (4 * rows).astype(dtype) for rows in (query, train)
    )
    exact = match(query, train, distance, ratio=None)
    few = match(query, train, distance, ratio=None, search="kd_tree", leaves=6)
    assert np.mean(few.train == exact.train) > 0.93
    everywhere = match(query, train, distance, search="kd_tree", leaves=1000)
    expected = match(query, train, distance)
    assert everywhere.query.tolist() == expected.query.tolist()
    assert everywhere.train.tolist() == expected.train.tolist()


def test_a_hundred_thousand_on_each_side_fit_in_500_megabytes():
    program = """
import re, numpy as np
from feature_matching_ros.matching import match
train = np.random.default_rng(0).integers(0, 256, (100_000, 32), np.uint8)
assert (match(train[::-1], train).train == np.arange(100_000)[::-1]).all()
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    done = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
    assert int(done.stdout) < 500_000
