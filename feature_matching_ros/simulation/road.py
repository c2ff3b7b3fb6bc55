"""The road's centre line: a loop round a block, or a straight."""

import numpy as np

from feature_matching_ros.geometry.poses import pose_from

_STEP_M = 0.02
_BEND_M = 26.0  # a quarter turn, at a radius of 10.5 m where it is tightest
_STRAIGHTS_M = (40.0, 14.0)


class Road:
    """Starts at the world's origin, heading along x. The loop turns left."""

    def __init__(self, straight_m: float | None = None) -> None:
        self.is_loop = straight_m is None
        if straight_m is None:
            self.length_m = 2 * sum(_STRAIGHTS_M) + 4 * _BEND_M
            self._distances = np.linspace(0, self.length_m, round(self.length_m / _STEP_M) + 1)
            self._headings = _loop_headings(self._distances)
        else:
            self.length_m = straight_m
            self._distances, self._headings = np.array([-1e6, 1e6]), np.zeros(2)
        between = (self._headings[1:] + self._headings[:-1]) / 2
        steps = np.diff(self._distances) * np.exp(1j * between)
        self._places = self._distances[0] + np.concatenate([[0], np.cumsum(steps)])

    def world_from_road(self, distance_m: float, left_m: float = 0.0) -> np.ndarray:
        """The level pose at a distance along the road, and to the left of its centre line."""
        if self.is_loop:
            distance_m %= self.length_m
        ahead = np.exp(1j * np.interp(distance_m, self._distances, self._headings))
        place = np.interp(distance_m, self._distances, self._places.real) + 1j * (
            np.interp(distance_m, self._distances, self._places.imag) + left_m * ahead
        )
        rotation = [[ahead.real, -ahead.imag, 0], [ahead.imag, ahead.real, 0], [0, 0, 1]]
        return pose_from(rotation, (place.real, place.imag, 0))

    def turn_rad(self, distance_m: float, reach_m: float) -> float:
        """How far the road turns within reach of a place."""
        before, after = (self.world_from_road(distance_m + sign * reach_m) for sign in (-1, 1))
        return float(np.arccos(np.clip(before[:3, 0] @ after[:3, 0], -1, 1)))

    def clearance_m(self, points: np.ndarray) -> float:
        """How near any of these world points comes to the centre line."""
        if not self.is_loop:
            return float(np.abs(points[:, 1]).min())
        return float(np.abs(points[:, :1] + 1j * points[:, 1:2] - self._places[::25]).min())


def _loop_headings(distances_m: np.ndarray) -> np.ndarray:
    """Each bend eases in and out. The two halves of the loop are alike, so it closes."""
    bend_starts_m = np.cumsum(np.tile(_STRAIGHTS_M, 2)) + np.arange(4) * _BEND_M
    progress = np.clip((distances_m[:, None] - bend_starts_m) / _BEND_M, 0, 1)
    return np.pi / 4 * (1 - np.cos(np.pi * progress)).sum(axis=1)
