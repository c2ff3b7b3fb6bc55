"""Whether the two images of a pair are of one moment, whatever their stamps say.

A driver may repeat one side's last image, or queue one side a frame longer. Far things then still
match, at depths that would give a confident wrong pose.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from feature_matching_ros.tracking.pyramid import Pyramid

SIDES = ("left", "right")
_SAMPLE_STEP_PX = 8
_CHANGE, _CHANGED_SHARE = 8, 0.1  # grey levels, and how many pixels: beyond any sensor's noise
_PROBES, _LEAST_PROBES = 150, 40
_SAME_ROW_PX = 0.25
_CHANCE_FIT = 0.07  # unrelated images fit about this well
_FRAMES_BETWEEN_CHECKS = 8
_SUDDEN_FALL = 0.85  # in the share of keypoints that match
# How many times better one side fits the other's frame before. Moving along the baseline makes a
# narrower pair of those two, which may well match half as often again.
_PROOF, _STILL_SO, _DISPROOF = 2.0, 1.15, 0.8


class FreezeDetector:
    """Notices one side that repeats itself to the bit while the other's view changes."""

    def __init__(self) -> None:
        self._samples = [np.empty(0), np.empty(0)]  # from when both last changed

    def frozen_side(self, left: Pyramid, right: Pyramid) -> str | None:
        step = _SAMPLE_STEP_PX
        samples = [side.coarse[::step, ::step].copy() for side in (left, right)]
        repeats = [
            new.tobytes() == old.tobytes() for new, old in zip(samples, self._samples, strict=True)
        ]
        if not any(repeats):
            self._samples = samples
            return None
        side = repeats.index(True)
        change = np.abs(samples[1 - side].astype(np.int16) - self._samples[1 - side])
        is_blank = min(map(np.ptp, samples)) <= _CHANGE  # a covered lens, which is bridged
        return SIDES[side] if np.mean(change > _CHANGE) > _CHANGED_SHARE and not is_blank else None


class MeasuredPair(NamedTuple):
    left: Pyramid
    right: Pyramid
    windows: np.ndarray
    disparities: np.ndarray  # as `measure_disparity` gives them


class LagDetector:
    """Notices one side that fits the other's frame before better than its present one."""

    def __init__(self) -> None:
        self._before: MeasuredPair | None = None
        self._suspect: str | None = None
        self._frames_to_check, self._checked_share = 0, 0.0

    def late_side(
        self,
        now: MeasuredPair,
        matched_share: float,
        measure: Callable[[Pyramid, Pyramid, np.ndarray], np.ndarray],
    ) -> str | None:
        before, self._before = self._before, now
        self._frames_to_check -= 1
        is_due = self._frames_to_check <= 0 or matched_share < _SUDDEN_FALL * self._checked_share
        if before is None or not (is_due or self._suspect):
            return None
        fewest = min(len(now.windows), len(before.windows))
        if fewest < _LEAST_PROBES or before.left.fine.shape != now.left.fine.shape:
            return None
        self._frames_to_check, self._checked_share = _FRAMES_BETWEEN_CHECKS, matched_share
        probes = slice(None, None, fewest // _PROBES + 1)
        # The better of two, as a wiper may hide one side for a frame.
        own = max(_fit(now.disparities[probes]), _fit(before.disparities[probes]), _CHANCE_FIT)
        gains = {
            "left": _fit(measure(now.left, before.right, now.windows[probes].copy())) / own,
            "right": _fit(measure(before.left, now.right, before.windows[probes].copy())) / own,
        }
        if gains[side := max(gains, key=gains.__getitem__)] > _PROOF:
            self._suspect = side
        elif self._suspect and gains[self._suspect] < _DISPROOF:
            self._suspect = None
        return self._suspect if self._suspect and gains[self._suspect] > _STILL_SO else None


def _fit(disparities: np.ndarray) -> float:
    """The share of windows that match on one row. Moving forward or back spreads the rows."""
    rows = np.sort(disparities[np.isfinite(disparities[:, 0]), 2])
    middle = rows[len(rows) // 2] if len(rows) else 0.0
    return np.count_nonzero(np.abs(rows - middle) < _SAME_ROW_PX) / len(disparities)
