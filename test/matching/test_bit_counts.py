"""Both ways to count bits, of which `match` uses only the one that suits this processor."""

import numpy as np
import pytest

from feature_matching_ros.matching import brute_force
from feature_matching_ros.support.kernels import inlined


@pytest.mark.parametrize(
    ("part", "step"), [(brute_force._bits_of_a_word, 1), (brute_force._bits_of_eight_words, 8)]
)
def test_bits_are_counted_with_and_without_an_instruction_for_it(part, step):
    update = brute_force._assemble(part, step, is_premixed=step == 8)
    search = inlined(lambda *arguments: update(*arguments))
    shares = np.linspace(0, 1, 40)[:, None]
    query = np.random.default_rng(1).random((40, 512)) < shares
    for train in (query[:1], query[20:21], query[-1:]):
        words = (np.packbits(rows, axis=1).view(np.int32) for rows in (query, train))
        distances = brute_force.two_nearest(*words, search, brute_force.MAX_INT_DISTANCE)[1]
        assert distances.tolist() == (query ^ train).sum(axis=1).tolist()
