"""Learns the camera's pitch from the vehicles that it sees, with a histogram filter.

A vehicle's size gives its distance, and so the horizon's height above its wheels. Each vehicle
counts once, however long it is in view, since its unknown size gives the same error in each frame.
"""

import math
from collections.abc import Collection, Hashable, Sequence

import numpy as np

_ELEVATIONS_RAD = np.linspace(-0.36, 0.36, 241)
_LEVEL_SIGMA_RAD, _TILTED_SIGMA_RAD = 0.005, 0.1
_TILTED_SHARE = 0.1  # of cameras: they do not point as their mount says
_KNOCK_PROBABILITY = 1e-3  # for each vehicle that passes, that the camera has moved since
_DRIFT = np.array([0.05, 0.9, 0.05])  # the load and the road's profile change
_MAX_AVERAGED_FRAMES = 30


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum()


_LEVEL, _TILTED = (
    _normalised(np.exp(-0.5 * np.square(_ELEVATIONS_RAD / sigma)))
    for sigma in (_LEVEL_SIGMA_RAD, _TILTED_SIGMA_RAD)
)
_PRIOR = (1 - _TILTED_SHARE) * _LEVEL + _TILTED_SHARE * _TILTED


class Horizon:
    """Where the horizon is, relative to where the camera's mount puts it."""

    def __init__(self) -> None:
        self.elevation_rad = 0.0  # positive if the camera looks further down than its mount says
        self.sigma_rad = _LEVEL_SIGMA_RAD
        self._past = _PRIOR  # the posterior from the vehicles that have gone
        self._in_view: dict[Hashable, tuple[int, np.ndarray]] = {}  # frames, mean log-likelihood

    def update(
        self, vehicles: Sequence[Hashable], elevations_rad: np.ndarray, sigmas_rad: np.ndarray
    ) -> None:
        """Takes one frame's (n,) measurements, by track. Those that are NaN are left out."""
        errors = (_ELEVATIONS_RAD - elevations_rad[:, None]) / sigmas_rad[:, None]
        log_likelihoods = -3 * np.log1p(errors * errors / 5)  # Student's t
        for vehicle, new in zip(vehicles, log_likelihoods, strict=True):
            if math.isfinite(new[0]):
                frames, mean = self._in_view.get(vehicle, (0, new))
                frames = min(frames + 1, _MAX_AVERAGED_FRAMES)
                self._in_view[vehicle] = frames, mean + (new - mean) / frames
        if self._in_view:
            total = np.sum([mean for _, mean in self._in_view.values()], axis=0)
            posterior = _normalised(self._past * np.exp(total - total.max()))
            self.elevation_rad = float(posterior @ _ELEVATIONS_RAD)
            self.sigma_rad = math.sqrt(posterior @ np.square(_ELEVATIONS_RAD - self.elevation_rad))

    def keep_only(self, vehicles: Collection[Hashable]) -> None:
        """Moves the evidence of all other vehicles into the past."""
        for vehicle in [each for each in self._in_view if each not in vehicles]:
            past = self._past * np.exp(self._in_view.pop(vehicle)[1])
            past = _normalised(np.convolve(past, _DRIFT, "same"))
            self._past = past + _KNOCK_PROBABILITY * (_TILTED - past)
