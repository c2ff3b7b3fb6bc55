"""Where the vehicle is in the map: an EKF of odometry and fixes that come in any order."""

import bisect
import dataclasses
import enum
import math

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.poses import UNKNOWN_VARIANCE
from feature_matching_ros.localization.dead_reckoning import (
    DeadReckoning,
    OdometryReading,
    check_pose,
    check_reading,
)
from feature_matching_ros.localization.filter_settings import FilterSettings
from feature_matching_ros.localization.filter_state import (
    FilterState,
    OdometryStep,
)
from feature_matching_ros.support.errors import InputError

_SAME_STAMP_S = 1e-6
_RECOVERY_S = 0.5
_STANDSTILL_M = 0.25
_SMALL_JUMP_M = 1.0  # slipping wheels explain this much, and following it does little harm
_RESTART_S = 1.0  # a source whose stamps go back this far has started again
_LEAST_FIX_VARIANCES = np.repeat(np.square([1e-3, 1e-4]), 3)
_UNSTATED_VARIANCES = np.repeat(np.square([0.5, 0.1]), 3)


class Verdict(str, enum.Enum):
    """What became of a fix."""

    STARTED = "started"
    APPLIED = "applied"
    REFUSED = "refused"
    RECOVERED = "recovered"  # the vehicle is somewhere else than the filter had it


@dataclasses.dataclass(frozen=True)
class _Alternative:
    """A second filter. It follows the refused fixes, for as long as they agree with each other."""

    estimate: FilterState
    first_stamp: float
    distance_left_m: float  # that the fixes must yet agree over
    fixes: int = 1


@dataclasses.dataclass(frozen=True)
class _State:
    estimate: FilterState | None = None
    alternative: _Alternative | None = None
    verdict: Verdict = Verdict.STARTED
    # Since the last fix that was applied, the odometry has:
    driven_m: float = 0.0
    has_failed: bool = False


@dataclasses.dataclass
class _Event:
    """An odometry reading or, with a pose, a fix; and the state that follows from it."""

    stamp: float
    step: OdometryStep | None = None
    pose: tuple[np.ndarray, np.ndarray] | None = None
    overrides: bool = False
    state: _State = _State()


class NavigationFilter:
    """Keeps the last seconds of its input, and goes over them again when a fix comes late."""

    def __init__(self, settings: FilterSettings | None = None) -> None:
        self.settings = settings or FilterSettings()
        self.restarts = -1
        self.reset()

    def reset(self) -> None:
        self.restarts += 1
        self._events: list[_Event] = []
        self._reckoning = DeadReckoning()
        self._last_fix_stamp = -np.inf

    @property
    def belief(self) -> FilterState | None:
        """The state at the newest stamp. None until there has been a fix or an initial pose."""
        return self._events[-1].state.estimate if self._events else None

    @property
    def map_from_odom(self) -> np.ndarray | None:
        reading = self._reckoning.latest
        if reading is None:
            return None
        # A fix may be ahead of the odometry, or the odometry may have stopped for good.
        has_stopped = self._events[-1].stamp - reading.stamp > _RESTART_S
        state = self.belief if has_stopped else self.belief_at(reading.stamp)
        return state.map_from_base @ poses.inverse(reading.odom_from_base) if state else None

    def belief_at(self, stamp: float) -> FilterState | None:
        """From the input up to that stamp, and constant velocity after the last of it."""
        index = self._index_after(stamp)
        estimate = self._events[index - 1].state.estimate if index else None
        return estimate and self._predicted(estimate, stamp, None)

    def add_odometry(self, reading: OdometryReading) -> None:
        """Raises InputError for a reading that is not finite, absurd, repeated or out of order."""
        check_reading(reading)
        self._begin_at(reading.stamp)
        latest = self._reckoning.latest
        if latest and latest.stamp - _RESTART_S < reading.stamp <= latest.stamp + _SAME_STAMP_S:
            raise InputError("the odometry's stamp is repeated or out of order")
        if (latest and reading.stamp < latest.stamp) or self._is_too_old(reading.stamp):
            self.reset()
        event = _Event(reading.stamp, self._reckoning.step_to(reading, self.settings))
        index = bisect.bisect_left(self._events, event.stamp, key=_stamp)
        self._events.insert(index, event)
        while index > 1 and self._events[index - 1].pose:
            index -= 1  # fixes that came ahead of this reading were predicted without it
        self._replay(index)

    def add_fix(self, stamp: float, map_from_base: np.ndarray, covariance: np.ndarray) -> Verdict:
        """A 4x4 pose of the base in the map, and its 6x6 covariance in the map's axes."""
        check_pose("fix", stamp, map_from_base, covariance)
        event = _Event(stamp, pose=(map_from_base, _usable(covariance)))
        self._begin_at(stamp)
        if stamp == self._last_fix_stamp:
            raise InputError("the fix's stamp is repeated")
        if self._has_odometry():
            if self._is_too_old(stamp):
                late_s = self._events[-1].stamp - stamp
                raise InputError(
                    f"the fix is {late_s:.1f} s behind the odometry: is their clock the same?"
                )
        elif stamp < self._last_fix_stamp - _RESTART_S:
            self.reset()
        self._last_fix_stamp = stamp
        self._insert(event)
        return event.state.verdict

    def add_fused_pose(
        self, stamp: float, map_from_base: np.ndarray, covariance: np.ndarray
    ) -> None:
        """As `add_fix`, for a pose from SLAM, which holds the odometry already. It is not gated."""
        check_pose("fix", stamp, map_from_base, covariance)
        if not self._is_too_old(stamp):
            self._insert(_Event(stamp, pose=(map_from_base, _usable(covariance)), overrides=True))

    def set_pose(self, stamp: float, map_from_base: np.ndarray, covariance: np.ndarray) -> None:
        """Where a person says the vehicle is now. The stamp counts only before any other input."""
        check_pose("initial pose", stamp, map_from_base, covariance)
        stamp = self._events[-1].stamp if self._events else stamp
        self._insert(_Event(stamp, pose=(map_from_base, _usable(covariance)), overrides=True))

    def _begin_at(self, stamp: float) -> None:
        """A pose that was set before any input holds until then, whatever clock stamped it."""
        if self._events and all(event.overrides for event in self._events):
            self._events = [dataclasses.replace(self._events[-1], stamp=stamp)]
            self._replay(0)

    def _has_odometry(self) -> bool:
        return any(event.pose is None for event in reversed(self._events))

    def _is_too_old(self, stamp: float) -> bool:
        return bool(self._events) and stamp < self._events[-1].stamp - self.settings.history

    def _index_after(self, stamp: float) -> int:
        return bisect.bisect_right(self._events, stamp, key=_stamp)

    def _insert(self, event: _Event) -> None:
        index = self._index_after(event.stamp)
        self._events.insert(index, event)
        self._replay(index)

    def _replay(self, first: int) -> None:
        events = self._events
        state = events[first - 1].state if first else _State()
        for index in range(first, len(events)):
            event = events[index]
            step = next((later.step for later in events[index:] if not later.pose), None)
            if state.estimate and event.stamp > state.estimate.stamp and not event.overrides:
                state = self._after_motion(state, event.stamp, step)
            event.state = state = self._after_fix(state, event) if event.pose else state
        del events[: max(0, self._index_after(events[-1].stamp - self.settings.history) - 2)]

    def _predicted(
        self, estimate: FilterState, stamp: float, step: OdometryStep | None
    ) -> FilterState:
        if stamp <= estimate.stamp:
            return estimate
        if step:
            return estimate.propagated(stamp, step)
        accelerations = self.settings.acceleration, self.settings.angular_acceleration
        return estimate.coasted(stamp, np.repeat(np.square(accelerations), 3))

    def _after_motion(self, state: _State, stamp: float, step: OdometryStep | None) -> _State:
        assert state.estimate
        seconds, alternative = stamp - state.estimate.stamp, state.alternative
        distance_m = math.hypot(*step.rate[:3]) * seconds if step else 0.0
        if alternative:
            alternative = dataclasses.replace(
                alternative,
                estimate=self._predicted(alternative.estimate, stamp, step),
                distance_left_m=alternative.distance_left_m - distance_m,
            )
        # A fix that is a little ahead of the odometry says nothing against it.
        latest = self._reckoning.latest
        is_ahead = latest is not None and latest.stamp < stamp < latest.stamp + _RESTART_S
        return _State(
            self._predicted(state.estimate, stamp, step),
            alternative,
            driven_m=state.driven_m + distance_m,
            has_failed=state.has_failed or not (step or is_ahead),
        )

    def _after_fix(self, state: _State, event: _Event) -> _State:
        assert event.pose
        if state.estimate is None or event.overrides:
            return _State(FilterState.starting_at(event.stamp, *event.pose))
        estimate, distance = state.estimate.updated(*event.pose)
        if distance <= self.settings.gate**2:
            if state.estimate.is_heading_unknown:
                estimate = FilterState.starting_at(event.stamp, *event.pose)
            return _State(estimate, verdict=Verdict.APPLIED)
        alternative = self._alternative(state, event.stamp, *event.pose)
        if (
            alternative.fixes >= self.settings.recovery_fixes
            and event.stamp - alternative.first_stamp >= _RECOVERY_S
            and (alternative.distance_left_m <= 0 or state.has_failed)
        ):
            return _State(alternative.estimate, verdict=Verdict.RECOVERED)
        return dataclasses.replace(state, alternative=alternative, verdict=Verdict.REFUSED)

    def _alternative(
        self, state: _State, stamp: float, pose: np.ndarray, covariance: np.ndarray
    ) -> _Alternative:
        """A vehicle is carried while its odometry fails or stands still. Against odometry that was
        driving, fixes must agree over a distance that no parked truck could account for."""
        assert state.estimate
        if last := state.alternative:
            estimate, distance = last.estimate.updated(pose, covariance)
            if distance <= self.settings.gate**2:
                return dataclasses.replace(last, estimate=estimate, fixes=last.fixes + 1)
        jump_m = math.dist(pose[:3, 3], state.estimate.map_from_base[:3, 3])
        is_plausible = state.driven_m < _STANDSTILL_M or jump_m < _SMALL_JUMP_M
        distance_m = 0.0 if is_plausible else self.settings.recovery_distance
        return _Alternative(FilterState.starting_at(stamp, pose, covariance), stamp, distance_m)


def _stamp(event: _Event) -> float:
    return event.stamp


def _usable(covariance: np.ndarray) -> np.ndarray:
    """RViz leaves z, roll and pitch at zero, which means unstated and not exact."""
    variances = covariance.diagonal()
    if variances[:2].max() >= UNKNOWN_VARIANCE:
        raise InputError("the pose's covariance says that its position is unknown")
    # Any huge variance means "unknown", and one far over the rest would swamp them in rounding.
    scales = np.sqrt(UNKNOWN_VARIANCE / np.maximum(variances, UNKNOWN_VARIANCE))
    covariance = np.clip(covariance * scales * scales[:, None], -1e12, 1e12)
    unstated = np.where(variances == 0, _UNSTATED_VARIANCES, 0)
    covariance = (covariance + covariance.T) / 2 + np.diag(unstated + _LEAST_FIX_VARIANCES)
    if np.linalg.eigvalsh(covariance)[0] < _LEAST_FIX_VARIANCES.min() / 2:
        raise InputError("the pose's covariance is not positive definite")
    return covariance
