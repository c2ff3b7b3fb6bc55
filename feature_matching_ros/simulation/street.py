"""A seeded street: the road, and what lines it."""

import functools
from collections.abc import Iterator

import numpy as np

from feature_matching_ros.geometry import Camera
from feature_matching_ros.geometry.poses import transform
from feature_matching_ros.simulation import models
from feature_matching_ros.simulation.bodies import Body, Paint, rectangle
from feature_matching_ros.simulation.road import Road
from feature_matching_ros.simulation.scene import DAYLIGHT, Light, Scene, View
from feature_matching_ros.support.errors import InputError

LANE_M = 3.2
MAX_STRAIGHT_M = 5000.0

_PARKING_M = 4.4  # each from the centre line
_KERB_M = 5.5
_PAVEMENT_M = 8.2
_GRASS = Paint((104, 138, 72), (0.3, 0.3), (0.3, 0.3, 0.3))
_ASPHALT = Paint((112, 112, 118), (0.2, 0.16), (0.3, 0.3, 0.14))
_PAVING = Paint((186, 178, 166), (0.5, 0.4), (0.12, 0.26, 0.1))
_KERB = Paint((214, 212, 206), (0.7, 0.7), (0.1, 0.25, 0.0))
_MARKING = Paint((240, 240, 232), (0.2, 0.16), (0.1, 0.12, 0.05))


class Street:
    """A loop of 212 m round a block or, given `straight_m`, a straight road of that length.

    The world frame has z up, and the ground is at z = 0.
    """

    def __init__(self, seed: int = 0, straight_m: float | None = None) -> None:
        if straight_m is not None and not 0 < straight_m <= MAX_STRAIGHT_M:
            raise InputError(f"a straight is 0 to {MAX_STRAIGHT_M:g} m long, not {straight_m}")
        self.seed = seed
        self.road = Road(straight_m)
        # A straight is lined beyond its ends, so that there is something to see from them.
        self._span_m = (0.0, self.road.length_m) if straight_m is None else (-40, straight_m + 120)
        random = np.random.default_rng(seed)
        self.cars = list(self._parked_cars(random))
        self._bodies = [*self.cars, *self._houses(random), *self._trees(random)]
        self._ground = self._paved_ground(random)

    @functools.cached_property
    def scene(self) -> Scene:
        return Scene(self._ground, self._bodies, self.seed)

    def view(
        self,
        world_from_camera: np.ndarray,
        camera: Camera,
        size: tuple[int, int],
        light: Light = DAYLIGHT,
    ) -> View:
        """What an optical frame sees, at a width and height in pixels."""
        return View(self.scene, world_from_camera, camera, size, light)

    def _places(
        self, random: np.random.Generator, least_m: float, most_m: float
    ) -> Iterator[tuple[float, int]]:
        """Distances along the road at random gaps, on its right (-1) and its left (1)."""
        for side in (-1, 1):
            distance_m = self._span_m[0] + least_m / 2
            while distance_m < self._span_m[1] - least_m / 2:
                yield distance_m, side
                distance_m += random.uniform(least_m, most_m)

    def _parked_cars(self, random: np.random.Generator) -> Iterator[Body]:
        for distance_m, side in self._places(random, 6.0, 12.0):
            if side < 0 or self.road.turn_rad(distance_m, 3.0) < 0.3:
                left_m = side * (_PARKING_M + random.uniform(-0.25, 0.15))
                facing = np.diag([-side, -side, 1, 1])
                yield models.car(self.road.world_from_road(distance_m, left_m) @ facing, random)

    def _houses(self, random: np.random.Generator) -> Iterator[Body]:
        half_depth_m = models.HOUSE_DEPTH_M / 2
        for distance_m, side in self._places(random, 9.0, 11.0):
            left_m = side * (_PAVEMENT_M + half_depth_m + random.uniform(0.8, 2.6))
            pose = self.road.world_from_road(distance_m, left_m)
            turn_rad = self.road.turn_rad(distance_m, 5.0)
            width_m = random.uniform(7.5, 9.0) * (1 + turn_rad * (side < 0))
            outline = transform(pose, rectangle(-width_m / 2, width_m / 2, half_depth_m, 0))
            if self.road.clearance_m(outline) > _PAVEMENT_M and (side < 0 or turn_rad < 0.3):
                yield models.house(pose, width_m, random)

    def _trees(self, random: np.random.Generator) -> Iterator[Body]:
        for distance_m, side in self._places(random, 12.0, 30.0):
            yield models.tree(self.road.world_from_road(distance_m, side * (_KERB_M + 1)), random)

    def _paved_ground(self, random: np.random.Generator) -> Body:
        ground = Body(np.eye(4))
        ground.face(rectangle(-2e4, 2e4, 2e4, 0), _GRASS)
        marks_m = np.linspace(self._span_m[0], self._span_m[1], 107 if self.road.is_loop else 2)
        bands = [(-_KERB_M, _KERB_M, _ASPHALT)]
        for inner_m, outer_m, paint in ((_KERB_M, 5.75, _KERB), (5.75, _PAVEMENT_M, _PAVING)):
            bands += [(inner_m, outer_m, paint), (-outer_m, -inner_m, paint)]
        for right_m, left_m, paint in bands:
            self._band(ground, marks_m, right_m, left_m, paint)
        for distance_m, side in self._places(random, 5.0, 7.0):
            if side > 0:
                dash_m = distance_m + np.linspace(0, random.uniform(2.0, 3.0), 3)
                self._band(ground, dash_m, -0.07, 0.07, _MARKING)
        return ground

    def _band(
        self, ground: Body, marks_m: np.ndarray, right_m: float, left_m: float, paint: Paint
    ) -> None:
        right, left = (
            [self.road.world_from_road(mark_m, edge_m)[:3, 3] for mark_m in marks_m]
            for edge_m in (right_m, left_m)
        )
        for at in range(len(marks_m) - 1):
            ground.face([right[at], right[at + 1], left[at + 1], left[at]], paint)
