"""The Kalman filters of a track: its expansion in the image, and its position on the road."""

import math
from typing import Any

import numpy as np

SPEED_SIGMA_MPS, ACCELERATION_MPS2 = 15.0, 2.0  # of another vehicle, relative to ours
MAX_SPEED_SIGMA_MPS = 5.0  # a velocity that is more uncertain is reported as NaN
MAX_PREDICTION_S = 1.0
MAX_SCALE_STEP = 5.0  # from one frame to the next
_MAX_RATE_SIGMA_HZ, _MAX_TIME_SIGMA_S = 0.1, 0.15
_RANGE_DRIFT = 0.08  # a second, of the range: its errors change with the view
_OUTLIER_SIGMAS = 3.0


class ConstantVelocity:
    """A Kalman filter of one coordinate, or of an array of them that are all equally noisy."""

    def __init__(self, value: Any, sigma: float, speed_sigma: float) -> None:
        self.value, self.velocity = value, 0.0 * value
        self.variance, self.cross, self.speed_variance = sigma**2, 0.0, speed_sigma**2

    def predict(self, step_s: float, acceleration: float) -> None:
        noise = acceleration**2 * step_s
        self.value = self.value + self.velocity * step_s
        self.variance += step_s * (2 * self.cross + step_s * (self.speed_variance + noise / 3))
        self.cross += step_s * (self.speed_variance + noise / 2)
        self.speed_variance += noise

    def correct(self, measured: Any, sigma: float) -> float:
        """Returns the Kalman gain."""
        total, error = self.variance + sigma**2, measured - self.value
        gain = self.variance / total
        self.value = self.value + gain * error
        self.velocity = self.velocity + self.cross / total * error
        self.speed_variance -= self.cross**2 / total
        self.cross *= 1 - gain
        self.variance *= 1 - gain
        return gain

    def correct_velocity(self, measured: float, sigma: float) -> None:
        """Of a single coordinate. A measurement far from the prediction counts less."""
        error = measured - self.velocity
        total = max(self.speed_variance + sigma**2, (error / _OUTLIER_SIGMAS) ** 2)
        gain = self.speed_variance / total
        self.value += self.cross / total * error
        self.velocity += gain * error
        self.variance -= self.cross**2 / total
        self.cross *= 1 - gain
        self.speed_variance *= 1 - gain


class Expansion(ConstantVelocity):
    """The logarithm of a vehicle's size in the image, relative to its first one.

    Its rate is the inverse of the time to collision, which needs no calibration.
    """

    def advance(self, step_s: float, distance_m: float) -> float:
        """Predicts at a constant closing speed. Returns the factor by which the image grows."""
        scale = 1 / max(1 - self.velocity * step_s, 1 / MAX_SCALE_STEP)
        value = self.value + math.log(scale)
        # The Jacobian is [[1, step * scale], [0, scale**2]]. The noise is at the new distance.
        self.predict(step_s * scale, ACCELERATION_MPS2 / distance_m / scale**1.5)
        self.value, self.velocity = value, min(self.velocity * scale, 1e3)
        self.cross *= scale**2
        self.speed_variance *= scale**4
        return scale

    @property
    def time_to_collision_s(self) -> float:
        """Infinite if the rate is not clearly above zero, and NaN while it is too uncertain."""
        rate, sigma = self.velocity, math.sqrt(max(self.speed_variance, 0))
        if sigma > max(_MAX_RATE_SIGMA_HZ, abs(rate) / 3, _MAX_TIME_SIGMA_S * rate**2):
            return math.nan
        return 1 / rate if rate > 1.5 * min(sigma, _MAX_RATE_SIGMA_HZ) else math.inf


class RoadPosition:
    """The centre of a vehicle's footprint, in the level frame at the camera."""

    def __init__(self, centre: list[float], covariance: np.ndarray, gap_m: float) -> None:
        (xx, xy), (_, yy) = covariance.tolist()
        self._ahead = ConstantVelocity(centre[0], math.sqrt(xx) / 2, SPEED_SIGMA_MPS)
        self._left = ConstantVelocity(
            centre[1], math.sqrt(max(yy - xy * xy / xx, 0)), SPEED_SIGMA_MPS
        )
        self._z, self._covariance, self._half_length_m = centre[2], covariance, centre[0] - gap_m
        self.age_s = 0.0  # since the last measurement

    @property
    def gap_m(self) -> float:
        return max(self._ahead.value - self._half_length_m, 0.3)

    def predict(self, step_s: float) -> None:
        self.age_s += step_s
        self._ahead.predict(step_s, ACCELERATION_MPS2)
        self._left.predict(step_s, ACCELERATION_MPS2)
        self._ahead.variance += (_RANGE_DRIFT * self.gap_m) ** 2 * step_s

    def correct(self, centre: list[float], covariance: np.ndarray, gap_m: float) -> None:
        """Half of the error is jitter. The rest is the vehicle's own size, and never averages."""
        (xx, xy), (_, yy) = covariance.tolist()
        gain = self._ahead.correct(centre[0], math.sqrt(xx) / 2)
        # The bearing is far more certain than the range, so y is taken at the filtered range.
        error = self._ahead.value - centre[0]
        self._left.correct(centre[1] + xy / xx * error, math.sqrt(max(yy - xy * xy / xx, 1e-4)))
        residual = np.array([error, self._left.value - centre[1]])
        # The errors of all frames are correlated, so their covariances are only averaged.
        self._covariance = self._covariance + gain * (
            covariance + residual[:, None] * residual / 2 - self._covariance
        )
        self._half_length_m += gain * (centre[0] - gap_m - self._half_length_m)
        self._z, self.age_s = centre[2], 0.0

    def correct_expansion(self, rate_hz: float, sigma_hz: float) -> None:
        """The closing speed is the gap times the rate at which the image expands."""
        self._ahead.correct_velocity(-rate_hz * self.gap_m, sigma_hz * self.gap_m)

    def in_base(self, base_from_level: np.ndarray) -> tuple[float, ...]:
        """x, y, z, the covariance's xx, xy and yy, and the velocity; NaN where unknown."""
        ahead, left, rotation = self._ahead, self._left, base_from_level[:2, :2]
        has_speed = max(ahead.speed_variance, left.speed_variance) < MAX_SPEED_SIGMA_MPS**2
        covariance = self._covariance
        if self.age_s:
            if not has_speed:
                return (math.nan,) * 8
            covariance = covariance + np.diag([ahead.variance, left.variance])
        (xx, xy), (_, yy) = (rotation @ covariance @ rotation.T).tolist()
        centre = base_from_level[:3] @ (ahead.value, left.value, self._z, 1.0)
        velocity = rotation @ (ahead.velocity, left.velocity) * (1 if has_speed else math.nan)
        return *centre.tolist(), xx, xy, yy, *velocity.tolist()
