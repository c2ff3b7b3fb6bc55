"""Simulated pairs of views with exact truth, for the benchmark and the tests."""

import math
from typing import NamedTuple

import numpy as np

from feature_matching_ros.correspondence import View


class TwoViews(NamedTuple):
    ego: View
    other: View
    truth: set[tuple[int, int]]
    pose: np.ndarray  # x, y and yaw of the other in the ego's frame


def rotation(yaw: float) -> np.ndarray:
    return np.array([[math.cos(yaw), -math.sin(yaw)], [math.sin(yaw), math.cos(yaw)]])


def scattered(
    seed: int, shared: int = 8, own: int = 4, sigma_m: float = 0.2, spacing_m: float = 15.0
) -> TwoViews:
    """Objects that all look alike, each measured as well as the next."""
    random = np.random.default_rng(seed)
    count = shared + 2 * own
    half_m = spacing_m * math.sqrt(count) / 2
    places = random.uniform(-half_m, half_m, (count, 2))
    pose = random.uniform(-1, 1, 3) * (half_m / 2, half_m / 2, math.pi)
    ids = [random.permutation(np.arange(first, first + shared + own)) for first in (0, own)]
    seen = places[ids[0]], (places[ids[1]] - pose[:2]) @ rotation(pose[2])
    ego, other = (View.of(each + random.normal(0, sigma_m, each.shape), sigma_m) for each in seen)
    return TwoViews(ego, other, same_ids(ids), pose)


def by_cameras(seed: int, reach_m: float = 50.0, count: int = 14, kinds: int = 4) -> TwoViews:
    """Two cameras that face a common area. Each misses a fifth of the objects in its view.

    The error in range grows with its square, to 6 % at `reach_m`. A third of the objects are half
    hidden, which makes both their position and their attributes four times less certain.
    """
    random = np.random.default_rng(seed)
    centre = np.array([reach_m / 2, 0])
    places = centre + random.uniform(-1, 1, (count, 2)) * reach_m / 2
    kind_attributes = random.normal(size=(kinds, 4))[random.integers(kinds, size=count)]
    yaw = random.uniform(-math.pi, math.pi)
    pose = np.append(centre - rotation(yaw) @ centre * random.uniform(0.7, 1.1), yaw)
    views, ids = [], []
    for local in (places, (places - pose[:2]) @ rotation(yaw)):
        shares, bearings = np.hypot(*local.T) / reach_m, np.arctan2(local[:, 1], local[:, 0])
        seen = np.flatnonzero((np.abs(bearings) < 1) & (shares < 1) & (random.random(count) > 0.2))
        seen = random.permutation(seen)
        shares, blur = shares[seen], np.where(random.random(len(seen)) < 1 / 3, 4.0, 1.0)
        sigmas = reach_m * blur * np.array([0.002 + 0.06 * shares**2, 0.001 + 0.004 * shares])
        roots = np.reshape([rotation(each) for each in bearings[seen]], (-1, 2, 2))
        roots = roots * sigmas.T[:, None]
        errors = (roots @ random.normal(size=(len(seen), 2, 1)))[..., 0]
        attribute_sigmas = blur * (0.1 + 0.4 * shares)
        attributes = kind_attributes[seen] + attribute_sigmas[:, None] * random.normal(
            size=(len(seen), 4)
        )
        covariances = roots @ roots.transpose(0, 2, 1)
        views.append(View.of(local[seen] + errors, covariances, attributes, attribute_sigmas))
        ids.append(seen)
    return TwoViews(*views, same_ids(ids), pose)


def robots(seed: int) -> TwoViews:
    """Ten robots of two kinds in a room of five metres."""
    return by_cameras(seed, reach_m=5.0, count=10, kinds=2)


def parked_cars(
    random: np.random.Generator,
    bay_m: float,
    full_share: float,
    rows_m: tuple[float, ...] = (-5.5, 5.5),
) -> np.ndarray:
    """Rows of bays along an aisle that runs along x."""
    bays = np.array([(x, y) for x in np.arange(0, 90, bay_m) for y in rows_m])
    return (bays + random.normal(0, 0.2, bays.shape))[random.random(len(bays)) < full_share]


def car_park(
    seed: int,
    bay_m: float = 2.6,
    full_share: float = 0.7,
    rows_m: tuple[float, ...] = (-5.5, 5.5),
    attribute_count: int = 0,
) -> TwoViews:
    """Two observers stand 8 to 20 m apart in the aisle, and each sees the next 26 m of it."""
    random = np.random.default_rng(seed)
    cars, pose = (
        parked_cars(random, bay_m, full_share, rows_m),
        np.array([random.uniform(8, 20), 0, 0]),
    )
    attributes = random.normal(size=(len(cars), attribute_count))
    ids = [np.flatnonzero(np.abs(cars[:, 0] - x - 17) < 13) for x in (0, pose[0])]
    ego, other = (
        View.of(
            random.normal(cars[seen] - (x, 0), 0.25),
            0.25,
            random.normal(attributes[seen], 0.3),
            0.3,
        )
        for seen, x in zip(ids, (0, pose[0]), strict=True)
    )
    return TwoViews(ego, other, same_ids(ids), pose)


def same_ids(ids: list[np.ndarray]) -> set[tuple[int, int]]:
    return set(map(tuple, np.argwhere(ids[0][:, None] == ids[1]).tolist()))
