"""The noisy `objects` that a vehicle's detector would report, without rendering anything."""

import dataclasses
import itertools
import math

import numpy as np

from feature_matching_ros.geometry.poses import inverse, transform
from feature_matching_ros.simulation.drive import Drive
from feature_matching_ros.simulation.models import CAR_SIZE_M, TRUCK_SIZE_M
from feature_matching_ros.vehicles.objects import APPEARANCE_SIZE, OBJECT

_STEP_S = 0.01
_UNIT_BOX = np.array(list(itertools.product((-0.5, 0.5), (-0.5, 0.5), (0, 1))))
_KINDS_OF_CAR = 7  # cars of one kind look nearly alike


@dataclasses.dataclass(frozen=True)
class Observer:
    """Sees the parked cars and the traffic of a drive that are in range; nothing hides them.

    A truth id is an index into `street.cars`, followed by the drive's `traffic`. Observers with
    different seeds give the same car different track ids.
    """

    drive: Drive
    seed: int = 0
    range_m: float = 45.0
    field_of_view_rad: float = math.radians(100)
    noise: float = 1.0  # scales every sigma
    miss_rate: float = 0.05

    def see(self, seconds: float) -> tuple[np.ndarray, np.ndarray]:
        """The table of objects at a time, and each row's truth id."""
        random = np.random.default_rng([self.seed, round(seconds * 1e6) % 2**63])
        base_from_cars = self.base_from_cars(seconds)
        places = base_from_cars[:, :2, 3]
        ranges_m, bearings = np.hypot(*places.T), np.arctan2(places[:, 1], places[:, 0])
        seen = (ranges_m < self.range_m) & (np.abs(bearings) <= self.field_of_view_rad / 2)
        ids = random.permutation(
            np.flatnonzero(seen & (random.random(len(seen)) >= self.miss_rate))
        )
        objects = np.zeros(len(ids), OBJECT)
        objects["track_id"] = (self.seed * 7919 + 1 + ids) % 2**32
        objects["score"] = 1 - 0.5 * ranges_m[ids] / self.range_m
        is_truck = [False] * len(self.drive.street.cars) + [
            other.is_lorry for other in self.drive.traffic
        ]
        objects["class_id"], objects["time_to_collision"] = np.array(is_truck)[ids], np.nan
        self._place(objects, places[ids], random)
        objects["z"] = base_from_cars[ids, 2, 3]
        velocities = (self.base_from_cars(seconds + _STEP_S)[ids, :2, 3] - places[ids]) / _STEP_S
        velocities += random.normal(0, 0.2 * self.noise, velocities.shape)
        objects["velocity_x"], objects["velocity_y"] = velocities.T
        sigmas = self.noise * (0.03 + 0.002 * ranges_m[ids])
        errors = random.normal(size=(len(ids), APPEARANCE_SIZE)) * sigmas[:, None]
        objects["appearance"] = self._appearances(len(seen))[ids] + errors
        objects["appearance_sigma"] = sigmas
        for row, truth_id in zip(objects, ids, strict=True):
            row["left"], row["top"], row["right"], row["bottom"] = self._box(
                truth_id, base_from_cars[truth_id]
            )
        return objects, ids

    def base_from_cars(self, seconds: float) -> np.ndarray:
        """The true pose of every car, by truth id."""
        parked = [car.world_from_body for car in self.drive.street.cars]
        world_from_cars = np.array(parked + self.drive.world_from_traffic(seconds))
        return inverse(self.drive.world_from_base(seconds)) @ world_from_cars

    def _place(self, objects: np.ndarray, places: np.ndarray, random: np.random.Generator) -> None:
        """As with a camera, the error in range grows with its square, and in bearing not at all."""
        ranges_m = np.hypot(*places.T)
        cosine, sine = places.T / np.maximum(ranges_m, 1e-9)
        along = self.noise * (0.1 + 0.0006 * ranges_m**2)
        across = self.noise * (0.05 + 0.004 * ranges_m)
        farther, aside = random.normal(size=(2, len(places))) * (along, across)
        objects["x"] = places[:, 0] + cosine * farther - sine * aside
        objects["y"] = places[:, 1] + sine * farther + cosine * aside
        objects["covariance_xx"] = (cosine * along) ** 2 + (sine * across) ** 2
        objects["covariance_yy"] = (sine * along) ** 2 + (cosine * across) ** 2
        objects["covariance_xy"] = cosine * sine * (along**2 - across**2)

    def _appearances(self, count: int) -> np.ndarray:
        seed = self.drive.street.seed
        kinds = np.random.default_rng([seed, 0]).random((_KINDS_OF_CAR, APPEARANCE_SIZE))
        kind = np.random.default_rng([seed, 1]).integers(_KINDS_OF_CAR, size=count)
        return kinds[kind] + np.random.default_rng([seed, 2]).normal(
            0, 0.03, (count, APPEARANCE_SIZE)
        )

    def _box(self, truth_id: int, base_from_car: np.ndarray) -> np.ndarray:
        """Exact, and cut to the image. NaN unless the whole car is before the camera."""
        drive = self.drive
        moving = truth_id - len(drive.street.cars)
        size_m = TRUCK_SIZE_M if moving >= 0 and drive.traffic[moving].is_lorry else CAR_SIZE_M
        corners = transform(inverse(drive.base_from_camera) @ base_from_car, _UNIT_BOX * size_m)
        if corners[:, 2].min() <= 0:
            return np.full(4, np.nan)
        pixels = np.clip(drive.camera.project(corners), 0, np.subtract(drive.size, 1))
        return np.concatenate([pixels.min(axis=0), pixels.max(axis=0)])
