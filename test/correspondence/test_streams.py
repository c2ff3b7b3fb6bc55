import dataclasses
import math

import numpy as np
import pytest
from two_vehicles import Tally, observers

from benchmarks.two_views import parked_cars, rotation
from feature_matching_ros.correspondence.sightings import Sighting
from feature_matching_ros.correspondence.streams import ObjectStreams
from feature_matching_ros.simulation import Drive, Observer, Street
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.vehicles.objects import OBJECT

CARS = np.array([[12.0, 4], [19, -6], [33, 9], [27, -14], [41, 2], [8, -11], [24, 17]])
PEER = np.array([-9.0, 3, 0.4])


def table(places, ids):
    rows = np.zeros(len(ids), OBJECT)
    rows["track_id"], rows["x"], rows["y"] = ids, *np.reshape(places, (-1, 2)).T
    rows["covariance_xx"] = rows["covariance_yy"] = 0.04
    return rows


def ours(stamp, cars=range(7), places=CARS):
    return Sighting.of(stamp, table(places[list(cars)], cars))


def theirs(stamp, cars=range(7), pose=PEER, first_id=100):
    places = (CARS[list(cars)] - pose[:2]) @ rotation(pose[2])
    return Sighting.of(stamp, table(places, np.add(cars, first_id)))


def step(streams, our_sighting, their_sighting):
    streams.hear(their_sighting)
    return streams.see(our_sighting)


def pairs_in(answer):
    return dict(answer.pairs[["track_id", "peer_track_id"]].tolist())


@pytest.fixture
def locked():
    streams = ObjectStreams()
    for index in range(5):
        answer = step(streams, ours(index / 10), theirs(index / 10))
    assert (answer.state, len(answer.pairs)) == ("matched", 7)
    return streams


@pytest.mark.parametrize(("delay_s", "loss"), [(0, 0), (0.13, 0.2), (0.55, 0)])
def test_two_moving_vehicles_agree_with_the_truth(delay_s, loss):
    first, second = observers()
    streams, tally, random = ObjectStreams(), Tally(first, second), np.random.default_rng(0)
    for stamp in np.arange(1, 25, 0.1):
        if random.random() >= loss:
            streams.hear(Sighting.of(stamp - delay_s, second.see(stamp - delay_s)[0]))
        answer = streams.see(Sighting.of(stamp, first.see(stamp)[0]))
        tally.add_pairs(stamp, answer.pairs)
        tally.add_unseen(stamp, answer.unseen)
        if answer.base_from_peer is not None:
            tally.add_pose(stamp, answer.base_from_peer, answer.covariance)
    assert tally.precision > 0.99
    assert tally.recall > 0.7
    assert len(tally.pose_errors_m) > 170
    assert np.median(tally.pose_errors_m) < 0.5 + 1.5 * delay_s
    assert 0.5 < np.mean(tally.pose_squares) < 4.5  # three degrees of freedom
    assert len(tally.unseen_squares) > 200
    assert 0.4 < np.mean(tally.unseen_squares) < 3  # two


@pytest.mark.parametrize(("seed", "has_looks"), [(1, True), (301, False)])
def test_vehicles_in_different_streets_never_match(seed, has_looks):
    first = Observer(Drive(street=Street(seed), start_m=12))
    second = Observer(Drive(street=Street(seed + 1)), seed=1)
    streams = ObjectStreams()
    for stamp in np.arange(0, 26, 0.1):
        tables = [observer.see(stamp)[0] for observer in (first, second)]
        for rows in tables:
            rows["appearance"] *= has_looks
        sightings = (Sighting.of(stamp, rows) for rows in tables)
        assert step(streams, *sightings).state == "unmatched"


@pytest.mark.parametrize(("speed_mps", "full_share"), [(0, 0.7), (2, 0.7), (2, 0.5)])
def test_a_car_park_never_gives_wrong_pairs(speed_mps, full_share):
    for seed in range(8):
        random, streams = np.random.default_rng(seed), ObjectStreams()
        cars = parked_cars(random, 2.6, full_share)
        for stamp in np.arange(0, 20, 0.25):
            sightings = []
            for x in speed_mps * stamp + np.array([0, 13]):
                ids = np.flatnonzero(np.abs(cars[:, 0] - x - 17) < 13)
                sightings.append(
                    Sighting.of(stamp, table(random.normal(cars[ids] - (x, 0), 0.2), ids))
                )
            assert all(a == b for a, b in pairs_in(step(streams, *sightings)).items())


def test_cars_that_all_look_alike_are_still_followed():
    both, streams, states = observers(), ObjectStreams(), []
    for stamp in np.arange(0, 10, 0.1):
        tables = [observer.see(stamp)[0] for observer in both]
        for rows in tables:
            rows["appearance"] = 0
        states.append(step(streams, *(Sighting.of(stamp, rows) for rows in tables)).state)
    assert states.count("unmatched") < 40


@pytest.mark.parametrize("shared", [[0], [0, 3]])
def test_pairs_are_carried_while_few_objects_are_shared(locked, shared):
    for stamp in np.arange(0.5, 10, 0.1):
        pose = PEER + np.multiply(stamp - 0.4, (0.5, 0.1, 0.02))
        answer = step(locked, ours(stamp, [*shared, 1]), theirs(stamp, [*shared, 6], pose))
        assert (answer.state, pairs_in(answer)) == ("carried", {car: car + 100 for car in shared})
    if len(shared) == 1:  # the peer could stand anywhere on a circle around it
        assert answer.base_from_peer is None
        assert len(answer.unseen) == 0
    else:
        assert answer.base_from_peer[:2, 3] == pytest.approx(pose[:2], abs=0.1)
        assert answer.unseen["track_id"].tolist() == [106]
        assert answer.unseen[["x", "y"]][0].tolist() == pytest.approx(CARS[6], abs=0.1)
    assert not len(step(ObjectStreams(), ours(0, shared), theirs(0, shared)).pairs)


def test_the_covariance_covers_a_drifting_track_among_few(locked):
    across = np.array([10, 7]) / math.hypot(10, 7)  # normal to the line from car 0 to car 1
    for stamp in np.arange(0.5, 3, 0.1):
        places = CARS.copy()
        places[1] += 0.6 * (stamp - 0.4) * across
        answer = step(locked, ours(stamp, [0, 1], places), theirs(stamp, [0, 1]))
        error = answer.base_from_peer[:2, 3] - PEER[:2]
        assert error @ np.linalg.solve(answer.covariance[:2, :2], error) < 9
    assert math.hypot(*error) > 2


def test_the_peers_view_of_us_is_no_unseen_object(locked):
    us = table((np.array([1.3, 0]) - PEER[:2]) @ rotation(PEER[2]), [999])
    answer = step(locked, ours(0.5, range(6)), Sighting.of(0.5, np.append(theirs(0).rows, us)))
    assert answer.unseen["track_id"].tolist() == [106]
    assert np.isnan(answer.unseen["left"]).all()


def test_an_unseen_objects_velocity_is_in_our_frame(locked):
    rows = theirs(0).rows
    rows["velocity_x"][6] = 5
    unseen = step(locked, ours(0.5, range(6)), Sighting.of(0.5, rows)).unseen
    expected = 5 * math.cos(PEER[2]), 5 * math.sin(PEER[2])
    assert unseen[["velocity_x", "velocity_y"]][0].tolist() == pytest.approx(expected, abs=0.05)


def test_a_silent_link_gives_nothing_and_two_old_pairs_resume_it(locked):
    for stamp in np.arange(1.5, 8, 0.1):
        answer = locked.see(ours(stamp))
        assert (answer.state, len(answer.pairs), len(answer.unseen)) == ("no_peer", 0, 0)
        assert answer.base_from_peer is None
    moved = np.array([30.0, -25, 2.5])
    answer = step(locked, ours(8.0, [0, 3]), theirs(8.0, [0, 3], moved))
    assert pairs_in(answer) == {0: 100, 3: 103}
    assert answer.base_from_peer[:2, 3] == pytest.approx(moved[:2], abs=0.1)


@pytest.mark.parametrize("shared", [[], [0], [0, 3]])
@pytest.mark.parametrize("start", [1e4, 2e9])
def test_a_leap_of_both_clocks_gives_no_wrong_pose(locked, start, shared):
    moved = np.array([30.0, -25, 2.5])
    for index, cars in enumerate([shared] * 3 + [range(7)] * 5):
        stamp = start + index / 10
        answer = step(locked, ours(stamp, cars), theirs(stamp, cars, moved))
        if answer.base_from_peer is not None or index == 7:
            assert answer.base_from_peer[:2, 3] == pytest.approx(moved[:2], abs=0.5)


def test_a_track_that_jumps_to_another_car_loses_its_pair(locked):
    swapped = ours(0.5, places=CARS[[1, 0, 2, 3, 4, 5, 6]])
    pairs = pairs_in(step(locked, swapped, theirs(0.5)))
    assert pairs == {0: 101, 1: 100} | {car: car + 100 for car in range(2, 7)}


def test_a_peer_that_restarts_elsewhere_is_found_again(locked):
    elsewhere = np.array([50.0, 5, 3])
    for stamp in (0.5, 0.6):
        answer = step(locked, ours(stamp), theirs(stamp, pose=elsewhere, first_id=500))
        assert all(b == a + 500 for a, b in pairs_in(answer).items())
    assert len(answer.pairs) == 7


def test_untracked_objects_are_named_by_their_place_in_our_newest_list():
    streams, random = ObjectStreams(), np.random.default_rng(0)
    for stamp in np.arange(0, 1, 0.1):
        order = random.permutation(7)
        listed = dataclasses.replace(ours(stamp, places=CARS[order]), is_tracked=False)
        answer = streams.see(listed)
        streams.hear(theirs(stamp))  # so it is matched with our list before the newest
    assert pairs_in(answer) == {index: 100 + car for index, car in enumerate(order)}


def test_bad_stamps_are_named_and_change_nothing(locked):
    for stamp, cause in ((-5, "5.40 s behind ours"), (0.4, "repeated"), (0.2, "out of order")):
        with pytest.raises(InputError, match=cause):
            locked.hear(theirs(stamp, pose=-PEER))
    with pytest.raises(InputError, match="is that in seconds"):
        locked.hear(theirs(1.7e18))
    locked.hear(theirs(1e9, pose=-PEER))
    answer = step(locked, ours(0.5), theirs(0.5))
    assert "clocks" in answer.warning
    assert answer.base_from_peer[:2, 3] == pytest.approx(PEER[:2], abs=0.01)
    assert not step(locked, ours(0.6), theirs(0.6)).warning


def test_a_peer_that_is_ahead_of_our_detector_waits_for_it():
    streams = ObjectStreams()
    for stamp in np.arange(0, 1.5, 0.1):
        pose = PEER + np.multiply(stamp + 0.5, (4, 0, 0))
        answer = step(streams, ours(stamp), theirs(stamp + 0.5, pose=pose))
    assert answer.base_from_peer[0, 3] == pytest.approx(PEER[0] + 4 * stamp, abs=0.05)


def test_empty_tables_are_an_answer(locked):
    for stamp, our_cars, their_cars in ((0.5, [], []), (0.6, [1], []), (0.7, [], [1])):
        answer = step(locked, ours(stamp, our_cars), theirs(stamp, their_cars))
        assert (len(answer.pairs), len(answer.unseen), answer.base_from_peer) == (0, 0, None)


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("x", math.inf, "position holds inf"),
        ("z", 1e30, "position holds 1e"),
        ("covariance_xx", math.nan, "uncertainty holds nan"),
        ("covariance_xy", 7, "not positive definite"),
        ("velocity_y", -1e4, "velocity is over"),
        ("appearance", math.nan, "attribute list holds nan"),
        ("appearance_sigma", -1, "negative"),
        ("track_id", 1, "same track id"),
    ],
)
def test_bad_tables_are_refused_by_name(field, value, cause):
    rows = table(CARS, range(7))
    rows[field][0] = value
    with pytest.raises(InputError, match=cause):
        Sighting.of(0, rows)
