"""Visual-inertial alignment: one camera's scale and gravity, from the accelerations of both.

The filter cannot find them from nothing, as it would linearise at a scale that is many times wrong.
"""

import collections
import math
from typing import NamedTuple

import numpy as np

_SPANS_S = 1.5, 3.0, 6.0  # the most recent stretches that are tried
_DIFFERENCE_S = 0.3  # accelerations are second differences over this time
_LEAST_PERIOD_S, _LONGEST_GAP_S = 0.03, 0.1  # between poses, and between samples
_LEAST_ACCELERATION = 0.1  # m/s², of the variation: a bias that rotates can give less
_SCALE_DRIFT = 0.025  # a second
_LARGEST_SIGMA = 0.15
_UNKNOWNS = 4  # the scale and gravity


class Alignment(NamedTuple):
    factor: float  # what the positions must be multiplied by to be in metres
    sigma: float  # of its logarithm
    gravity: np.ndarray  # in the poses' frame


class ScaleAlignment:
    def __init__(self) -> None:
        self._poses: collections.deque[tuple[float, np.ndarray]] = collections.deque()
        self._unconfirmed: tuple[float, Alignment] | None = None  # with its stamp

    @property
    def start(self) -> float:
        return self._poses[0][0]

    def clear(self) -> None:
        self._poses.clear()
        self._unconfirmed = None

    def add(self, stamp: float, pose: np.ndarray) -> None:
        """A 4x4 camera pose in any unit, at a stamp of the IMU's clock."""
        if self._poses and not 0 < stamp - self._poses[-1][0] < _SPANS_S[0]:
            self.clear()
        if not self._poses or stamp - self._poses[-1][0] > _LEAST_PERIOD_S:
            self._poses.append((stamp, pose))
        while stamp - self.start > _SPANS_S[-1]:
            self._poses.popleft()

    def rest_at(self, position: np.ndarray, until_stamp: float) -> None:
        """The poses so far had no parallax, so they are at one place. Later ones are dropped."""
        while self._poses and self._poses[-1][0] > until_stamp:
            self._poses.pop()
        for _, pose in self._poses:
            pose[:3, 3] = position

    def solve(self, samples: np.ndarray, imu_position: np.ndarray) -> Alignment | None:
        """None until the acceleration has varied enough. `samples` are in the camera's axes."""
        if len(samples) < 2 or not np.isfinite(samples).all():
            return None
        stamps, poses = map(np.array, zip(*self._poses, strict=True))
        start = samples[1:, 0][np.diff(samples[:, 0]) > _LONGEST_GAP_S].max(initial=samples[0, 0])
        is_covered = (stamps >= start) & (stamps <= samples[-1, 0])
        stamps, poses = stamps[is_covered], poses[is_covered]
        if len(stamps) < 2 or stamps[-1] - stamps[0] < 3 * _DIFFERENCE_S:
            return None
        rotations = poses[:, :3, :3]
        inertial = _integrate_twice(samples, stamps, rotations) - rotations @ imu_position
        centres = stamps[
            (stamps > stamps[0] + _DIFFERENCE_S) & (stamps < stamps[-1] - _DIFFERENCE_S)
        ]
        positions = np.hstack([poses[:, :3, 3], inertial])
        before, now, after = (
            _interpolate(centres + side * _DIFFERENCE_S, stamps, positions) for side in (-1, 0, 1)
        )
        accelerations = (before - 2 * now + after) / _DIFFERENCE_S**2
        recent = (centres > stamps[-1] - span_s + _DIFFERENCE_S for span_s in _SPANS_S)
        drifts = (
            _SCALE_DRIFT * np.linalg.norm((after - before)[:, :3], axis=1) / (2 * _DIFFERENCE_S)
        )
        tried = (_fit(centres[chosen], accelerations[chosen], drifts[chosen]) for chosen in recent)
        best = min(filter(None, tried), key=lambda fit: fit.sigma, default=None)
        return best if best and self._is_confirmed(stamps[-1], best) else None

    def _is_confirmed(self, stamp: float, fit: Alignment) -> bool:
        """One pulse of acceleration fits at any scale, so later poses must give the same one."""
        if self._unconfirmed:
            since, earlier = self._unconfirmed
            if abs(math.log(fit.factor / earlier.factor)) < 2 * math.hypot(
                fit.sigma, earlier.sigma
            ):
                return stamp - since >= _DIFFERENCE_S - _LEAST_PERIOD_S
        self._unconfirmed = stamp, fit
        return False


def _fit(stamps: np.ndarray, accelerations: np.ndarray, drifts: np.ndarray) -> Alignment | None:
    """Both sensors are noisy, so the slope is the reduced major axis, which favours neither.

    `drifts` are the accelerations that a drift of the camera's unit could pass for.
    """
    if len(stamps) < 3:
        return None
    independent = min((stamps[-1] - stamps[0]) / _DIFFERENCE_S + 1, len(stamps))
    means = accelerations.mean(axis=0)
    visual, inertial = np.hsplit(accelerations - means, 2)
    visual_sum, inertial_sum = np.vdot(visual, visual), np.vdot(inertial, inertial)
    cross_sum, dof = np.vdot(visual, inertial), 3 * independent - _UNKNOWNS
    if cross_sum <= 0 or dof < _UNKNOWNS or inertial_sum < len(stamps) * _LEAST_ACCELERATION**2:
        return None
    noise_share = max(visual_sum * inertial_sum / cross_sum**2 - 1, 0.0)
    sigma = math.sqrt(noise_share / dof + (noise_share / 4) ** 2 + drifts @ drifts / visual_sum)
    factor = math.sqrt(inertial_sum / visual_sum)
    is_sure = sigma < _LARGEST_SIGMA
    return Alignment(factor, sigma, factor * means[:3] - means[3:]) if is_sure else None


def _integrate_twice(samples: np.ndarray, stamps: np.ndarray, rotations: np.ndarray) -> np.ndarray:
    """The specific force in the poses' frame, integrated to a position at each stamp."""
    axes = _interpolate(samples[:, 0], stamps, rotations.reshape(-1, 9)).reshape(-1, 3, 3)
    values, periods = (axes @ samples[:, 4:, None])[..., 0], np.diff(samples[:, :1], axis=0)
    for _ in range(2):
        values = np.vstack([np.zeros(3), np.cumsum((values[1:] + values[:-1]) * periods / 2, 0)])
    return _interpolate(stamps, samples[:, 0], values)


def _interpolate(wanted: np.ndarray, stamps: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.array([np.interp(wanted, stamps, column) for column in rows.T]).T
