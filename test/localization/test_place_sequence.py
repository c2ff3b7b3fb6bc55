import numpy as np
import pytest

from feature_matching_ros.localization.recognition.place_sequence import PlaceSequence

PHOTOS, BINS = 300, 12
CLUTTER = np.random.default_rng(1).uniform(1, 4, (PHOTOS, 1))


def votes_at(random, place, strength):
    """Chance votes, far more of them for some photos than for others, and a few true ones."""
    votes = random.gamma(4, 0.25, (PHOTOS, BINS)) * CLUTTER
    votes[place, 0] = strength * votes[place].mean()
    return votes


@pytest.mark.parametrize("speed", [0.3, 1, 2])
def test_a_run_of_weak_images_finds_the_place_that_single_ones_miss(speed):
    random, sequence, right = np.random.default_rng(0), PlaceSequence(PHOTOS), []
    for step in range(60):
        votes = votes_at(random, place := 20 + int(speed * step), 3.3)
        firsts = votes.max(axis=1).argmax(), sequence.rank(votes, 1)[0]
        right.append(abs(np.subtract(firsts, place)) <= 3)
    single, running = np.mean(right[10:], axis=0)
    assert single < 0.3 and running > 0.7


def test_it_follows_a_vehicle_that_was_carried_and_ranks_nothing_without_votes():
    random, sequence = np.random.default_rng(0), PlaceSequence(PHOTOS)
    for place in [*range(200, 230), *range(50, 62)]:
        [first] = sequence.rank(votes_at(random, place, 10.0), 1)
    assert first == place
    assert sequence.rank(np.zeros((PHOTOS, BINS)), 2) == []
