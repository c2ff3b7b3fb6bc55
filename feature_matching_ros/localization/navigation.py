"""Where the vehicle is in the map, from odometry and fixes that come in any order."""

import bisect
import dataclasses
import enum

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.poses import UNKNOWN_VARIANCE
from feature_matching_ros.localization.dead_reckoning import (
    DeadReckoning,
    OdometryReading,
    is_possible,
)
from feature_matching_ros.localization.filter_settings import FilterSettings
from feature_matching_ros.localization.filter_state import (
    MAX_COORDINATE_M,
    FilterState,
    OdometryStep,
)
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.stamps import check_stamp

_SAME_STAMP_S = 1e-6
_RECOVERY_S = 0.5
_RESTART_S = 1.0  # a source whose stamps go back this far has started again
_LEAST_FIX_VARIANCES = np.repeat(np.square([1e-3, 1e-4]), 3)
_UNSTATED_VARIANCES = np.repeat(np.square([0.5, 0.1]), 3)


class Verdict(str, enum.Enum):
    """What became of a fix."""

    STARTED = "started"
    APPLIED = "applied"
    REFUSED = "refused"
    RECOVERED = "recovered"  # the vehicle is somewhere else than the filter believed


@dataclasses.dataclass(frozen=True)
class _State:
    belief: FilterState | None = None
    rival: FilterState | None = None  # follows the refused fixes, for as long as they agree
    rival_stamps: tuple[float, ...] = ()
    verdict: Verdict = Verdict.STARTED


@dataclasses.dataclass
class _Event:
    """An odometry reading or, with a pose, a fix; and the state that follows from it."""

    stamp: float
    motion: OdometryStep | None = None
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
        """At the newest stamp. None until there has been a fix or an initial pose."""
        return self._events[-1].state.belief if self._events else None

    @property
    def map_from_odom(self) -> np.ndarray | None:
        reading = self._reckoning.latest
        if reading is None:
            return None
        # A fix may be ahead of the odometry, or the odometry may have stopped for good.
        has_stopped = self._events[-1].stamp - reading.stamp > _RESTART_S
        belief = self.belief if has_stopped else self.belief_at(reading.stamp)
        return belief.map_from_base @ poses.inverse(reading.odom_from_base) if belief else None

    def belief_at(self, stamp: float) -> FilterState | None:
        """From the input up to that stamp, and constant velocity after the last of it."""
        index = self._index_after(stamp)
        belief = self._events[index - 1].state.belief if index else None
        return self._advanced(belief, stamp, None)

    def add_odometry(self, reading: OdometryReading) -> None:
        _check("odometry", reading.stamp, reading.odom_from_base, reading.twist)
        if not is_possible(reading.twist):
            raise InputError(f"the odometry's twist is beyond any vehicle: {reading.twist}")
        self._begin_at(reading.stamp)
        latest = self._reckoning.latest
        if latest and latest.stamp - _RESTART_S < reading.stamp <= latest.stamp + _SAME_STAMP_S:
            raise InputError("the odometry's stamp is repeated or out of order")
        if (latest and reading.stamp < latest.stamp) or self._is_too_old(reading.stamp):
            self.reset()
        event = _Event(reading.stamp, self._reckoning.motion_to(reading, self.settings))
        index = bisect.bisect_left(self._events, event.stamp, key=_stamp)
        self._events.insert(index, event)
        while index > 1 and self._events[index - 1].pose:
            index -= 1  # fixes that came ahead of this reading were predicted without it
        self._replay(index)

    def add_fix(self, stamp: float, map_from_base: np.ndarray, covariance: np.ndarray) -> Verdict:
        _check("fix", stamp, map_from_base, covariance)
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

    def set_pose(self, stamp: float, map_from_base: np.ndarray, covariance: np.ndarray) -> None:
        """Where a person says the vehicle is now. The stamp counts only before any other input."""
        _check("initial pose", stamp, map_from_base, covariance)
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
            motion = next((later.motion for later in events[index:] if not later.pose), None)
            belief = self._advanced(state.belief, event.stamp, motion)
            rival = self._advanced(state.rival, event.stamp, motion)
            state = _State(belief, rival, state.rival_stamps)
            event.state = state = self._after_fix(state, event) if event.pose else state
        del events[: max(0, self._index_after(events[-1].stamp - self.settings.history) - 2)]

    def _advanced(
        self, belief: FilterState | None, stamp: float, motion: OdometryStep | None
    ) -> FilterState | None:
        if belief is None or stamp <= belief.stamp:
            return belief
        if motion:
            return belief.driven(stamp, motion)
        accelerations = self.settings.acceleration, self.settings.angular_acceleration
        return belief.coasted(stamp, np.repeat(np.square(accelerations), 3))

    def _after_fix(self, state: _State, event: _Event) -> _State:
        assert event.pose
        if state.belief is None or event.overrides:
            return _State(FilterState.starting_at(event.stamp, *event.pose))
        belief, distance = state.belief.corrected(*event.pose)
        if distance <= self.settings.gate**2:
            if state.belief.is_vague:
                belief = FilterState.starting_at(event.stamp, *event.pose)
            return _State(belief, verdict=Verdict.APPLIED)
        rival, distance = state.rival.corrected(*event.pose) if state.rival else (None, np.inf)
        stamps = (*state.rival_stamps, event.stamp)
        if distance > self.settings.gate**2:
            rival, stamps = FilterState.starting_at(event.stamp, *event.pose), (event.stamp,)
        if len(stamps) >= self.settings.recovery_fixes and stamps[-1] - stamps[0] >= _RECOVERY_S:
            return _State(rival, verdict=Verdict.RECOVERED)
        return _State(state.belief, rival, stamps, Verdict.REFUSED)


def _stamp(event: _Event) -> float:
    return event.stamp


def _check(name: str, stamp: float, pose: np.ndarray, *others: np.ndarray) -> None:
    if not (np.isfinite(stamp) and all(np.isfinite(each).all() for each in (pose, *others))):
        raise InputError(f"the {name} holds NaN or infinity")
    check_stamp(stamp, f"the {name}'s stamp")
    if (distance := abs(pose[:3, 3]).max()) > MAX_COORDINATE_M:
        raise InputError(f"the {name} is {distance:g} m from the origin, which is not on Earth")
    rotation = pose[:3, :3].clip(-2, 2)
    if abs(rotation @ rotation.T - np.eye(3)).max() > 0.01 or np.linalg.det(rotation) < 0:
        raise InputError(f"the {name}'s orientation is no rotation")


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
