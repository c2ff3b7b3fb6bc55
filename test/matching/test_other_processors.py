"""The kernels that `match` chooses on processors unlike this one, run here all the same."""

import numpy as np
import pytest

from feature_matching_ros.matching import brute_force
from feature_matching_ros.matching.words import byte_distances
from feature_matching_ros.support.kernels import inlined
from feature_matching_ros.support.lanes import load, store


@inlined
def distances_of_four(words, word):
    sums = np.empty_like(words)
    store(sums, 0, byte_distances(load(words, 0, 4), word))
    return sums


def test_bytes_are_summed_in_the_words_that_arm_uses():
    random = np.random.default_rng(0)
    for _ in range(50):
        rows = random.choice([0, 1, 127, 128, 200, 255], (5, 4))
        words = rows.astype(np.uint8).view(np.uint32).ravel()
        expected = abs(rows[:4] - rows[4]).sum(axis=1)
        assert distances_of_four(words[:4], words[4]).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("part", "step"), [(brute_force._bits_of_a_word, 1), (brute_force._bits_of_eight_words, 8)]
)
def test_bits_are_counted_with_and_without_an_instruction_for_it(part, step):
    improve = brute_force._assemble(part, step)
    search = inlined(lambda *arguments: improve(*arguments))
    shares = np.linspace(0, 1, 40)[:, None]
    query = np.random.default_rng(1).random((40, 512)) < shares
    for train in (query[:1], query[20:21], query[-1:]):
        words = (np.packbits(rows, axis=1).view(np.int32) for rows in (query, train))
        distances = brute_force.two_nearest(*words, search, brute_force.FAR_WHOLE)[1]
        assert distances.tolist() == (query ^ train).sum(axis=1).tolist()
