"""The last seconds of any odometry, as one continuous path with its uncertainty."""

import bisect
import dataclasses

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.localization.dead_reckoning import DeadReckoning, OdometryReading
from feature_matching_ros.localization.filter_settings import FilterSettings
from feature_matching_ros.optimization.pose_graph import RelativePose

_HISTORY_S = 2.0
_SAME_STAMP_S = 1e-3
_NOISE = FilterSettings()
# Across a gap. Each pair is for metres, then radians.
_GAP_SIGMAS = np.repeat([0.05, 0.05], 3)
_GAP_ACCELERATIONS = np.repeat([3.0, 3.0], 3)
_GAP_GATE = 3.0  # sigmas


@dataclasses.dataclass(frozen=True)
class OdometryState:
    """The last four fields run on from the start, through every loss and reset."""

    stamp: float
    odom_from_base: np.ndarray  # as the odometry gave it
    pose: np.ndarray
    variances: np.ndarray  # the sum over all steps, in the base frame
    gaps: int
    blind_s: float  # the time in those gaps

    def step_to(self, later: "OdometryState") -> RelativePose:
        covariance = np.diag(np.maximum(later.variances - self.variances, 1e-12))
        return RelativePose(poses.inverse(self.pose) @ later.pose, covariance)


class OdometryHistory:
    def __init__(self) -> None:
        self.is_lost = True
        self._reckoning, self._rate = DeadReckoning(trusts_covariance=True), np.zeros(6)
        self._states: list[OdometryState] = []

    @property
    def latest(self) -> OdometryState | None:
        return None if self.is_lost else self._states[-1]

    def add(self, reading: OdometryReading) -> None:
        step, self.is_lost = self._reckoning.step_to(reading, _NOISE), reading.is_lost
        if self.is_lost:
            return
        stamp, given = reading.stamp, reading.odom_from_base
        if not self._states:
            self._states.append(OdometryState(stamp, given, given, np.zeros(6), 0, 0.0))
            return
        last = self._states[-1]
        moved, seconds = poses.inverse(last.odom_from_base) @ given, stamp - last.stamp
        gaps, blind_s = last.gaps, last.blind_s
        if step:
            self._rate, variances = step.rate, step.noise * seconds
        else:
            gaps, blind_s, seconds = gaps + 1, blind_s + seconds, min(seconds, _HISTORY_S)
            sigmas = (
                _GAP_SIGMAS + _GAP_ACCELERATIONS * seconds**2 / 2 + abs(self._rate) * seconds / 2
            )
            coasted, variances = poses.exp(self._rate * seconds), sigmas**2
            if (abs(poses.log(poses.inverse(coasted) @ moved)) > _GAP_GATE * sigmas).any():
                moved = coasted  # the odometry has started again from another pose
        self._states.append(
            OdometryState(
                stamp, given, last.pose @ moved, last.variances + variances, gaps, blind_s
            )
        )
        while self._states[0].stamp < stamp - _HISTORY_S:
            del self._states[0]

    def at(self, stamp: float) -> OdometryState | None:
        """Interpolated. None outside the history, and in a gap."""
        states = self._states
        index = bisect.bisect_left(states, stamp - _SAME_STAMP_S, key=lambda state: state.stamp)
        if index == len(states):
            return None
        before, after = states[index - 1], states[index]
        if after.stamp <= stamp + _SAME_STAMP_S:
            return after
        if index == 0 or before.gaps != after.gaps:
            return None
        share = (stamp - before.stamp) / (after.stamp - before.stamp)
        moved = poses.exp(share * poses.log(poses.inverse(before.pose) @ after.pose))
        return dataclasses.replace(
            before,
            stamp=stamp,
            odom_from_base=before.odom_from_base @ moved,
            pose=before.pose @ moved,
            variances=before.variances + share * (after.variances - before.variances),
        )
