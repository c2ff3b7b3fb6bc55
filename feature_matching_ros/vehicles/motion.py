"""Filters that follow a box in the image, and a vehicle on the road."""

import math

import numpy as np

SPEED_SIGMA_MPS, ACCELERATION_MPS2 = 15.0, 2.0  # of another vehicle, relative to ours
MAX_SPEED_SIGMA_MPS = 5.0  # a velocity that is less sure is not told
MAX_CARRIED_S = 1.0


class Motion:
    """A Kalman filter of constant velocity, for coordinates that are all equally noisy."""

    def __init__(self, value: np.ndarray, sigma: float, speed_sigma: float) -> None:
        self.value, self.velocity = value, np.zeros(len(value))
        self.variance, self._cross, self.speed_variance = sigma**2, 0.0, speed_sigma**2

    def predict(self, step_s: float, acceleration: float) -> None:
        noise = acceleration**2 * step_s
        self.value = self.value + self.velocity * step_s
        self.variance += step_s * (2 * self._cross + step_s * (self.speed_variance + noise / 3))
        self._cross += step_s * (self.speed_variance + noise / 2)
        self.speed_variance += noise

    def correct(self, measured: np.ndarray, sigma: float) -> None:
        total, error = self.variance + sigma**2, measured - self.value
        self.value = self.value + self.variance / total * error
        self.velocity = self.velocity + self._cross / total * error
        self.speed_variance -= self._cross**2 / total
        self._cross *= sigma**2 / total
        self.variance *= sigma**2 / total


class Place:
    """Where a vehicle stands, from the boxes that say so and from its velocity between them."""

    def __init__(self) -> None:
        self._motion: Motion | None = None
        self._fix: tuple[np.ndarray, np.ndarray] = np.full(3, np.nan), np.full((2, 2), np.nan)
        self._age_s = 0.0

    def predict(self, step_s: float) -> None:
        self._age_s += step_s
        if self._age_s > MAX_CARRIED_S:
            self._motion = None
        if self._motion:
            self._motion.predict(step_s, ACCELERATION_MPS2)

    def correct(self, centre: np.ndarray, covariance: np.ndarray) -> None:
        """Half of the error is jitter. The rest is the vehicle's own size, and never averages."""
        jitter_m = 0.5 * math.sqrt(covariance.trace())
        if self._motion:
            self._motion.correct(centre[:2], jitter_m)
        else:
            self._motion = Motion(centre[:2], jitter_m, SPEED_SIGMA_MPS)
        doubt = centre[:2] - self._motion.value  # large if the box has slipped to a part of it
        self._fix, self._age_s = (centre, covariance + np.outer(doubt, doubt)), 0.0

    def numbers(self) -> tuple[float, ...]:
        """x, y, z, the covariance's xx, xy and yy, and the velocity; NaN where unknown."""
        motion, (centre, covariance) = self._motion, self._fix
        has_speed = motion is not None and motion.speed_variance < MAX_SPEED_SIGMA_MPS**2
        if motion is None or (self._age_s and not has_speed):
            return (math.nan,) * 8
        (xx, xy), (_, yy) = covariance + np.eye(2) * (motion.variance if self._age_s else 0)
        return *motion.value, centre[2], xx, xy, yy, *motion.velocity * (1 if has_speed else np.nan)
