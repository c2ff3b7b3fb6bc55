"""Predicts a frame from the IMU, the wheels and the motion model, without faulty sensors."""

import math
from typing import NamedTuple

import numpy as np

from feature_matching_ros.geometry.imu import ImuNoise
from feature_matching_ros.odometry.calibration_states import DRIFT
from feature_matching_ros.odometry.error_state import CLONES, TIME_OFFSET
from feature_matching_ros.odometry.inertial import motion_model
from feature_matching_ros.odometry.inertial.imu import Imu
from feature_matching_ros.odometry.inertial.preintegration import ACCELEROMETER, GYRO
from feature_matching_ros.odometry.inertial.wheels import WheelMotion, Wheels, wheel_factor
from feature_matching_ros.odometry.settings import EstimatorSettings
from feature_matching_ros.odometry.state import POSTERIOR, PRIOR, State
from feature_matching_ros.odometry.visual.consensus import Consensus, Prediction
from feature_matching_ros.odometry.visual.moving_objects import Expectation

_TRUSTED_AFTER = 5  # frames in which rolling wheels agree with the camera
_GYRO_ANGLE, _GYRO_RATE = 0.05, 0.25  # radians and rad/s: no sound gyro errs by more
_ROLLING_MPS = 0.05
_ABRUPT_AGILITY = 100.0  # for a step that the camera measured and no vehicle should make


class Interval(NamedTuple):
    """From the frame before to the present one."""

    start: float  # the stamp before; NaN if the stamps give no time, and `seconds` is a guess
    seconds: float

    @property
    def end(self) -> float:
        return self.start + self.seconds


class Predicted(NamedTuple):
    state: State  # with a clone for the present frame
    step: Prediction  # from the reference frame
    has_gyro: bool
    has_accelerometer: bool
    wheels: WheelMotion | None


class Predictor:
    def __init__(self) -> None:
        self.imu, self.wheels = Imu(), Wheels()
        self.noise = ImuNoise()
        self.base_from_camera, self.is_mount_known = np.eye(4), False
        self.reset()

    def reset(self) -> None:
        self.imu.reset()
        self.wheels.buffer.clear()
        self._wheel_credit, self.wheel_fault = 0, ""
        self._disputed_m = 0.0  # by which unconfirmed wheels have overruled the camera
        self.uses_accelerometer = False  # it needs a state that is in metres

    @property
    def has_trusted_wheels(self) -> bool:
        return self._wheel_credit >= _TRUSTED_AFTER

    def supervise_imu(
        self, state: State, stamp: float, settings: EstimatorSettings, is_lost: bool = False
    ) -> None:
        if self.imu.calibration:
            self.noise = self.imu.noise(settings.imu_noise(self.imu.calibration.noise))
        if math.isfinite(stamp):
            self.imu.supervise(state, stamp, settings.use_imu, is_lost)

    def wheel_motion(self, interval: Interval) -> WheelMotion | None:
        return self.wheels.motion(interval.start, interval.end)

    def advance(
        self, state: State, interval: Interval, with_imu: bool, agility: float = 1.0
    ) -> tuple[State, np.ndarray]:
        """A copy of the state at the interval's end, and the steps that took it there."""
        state, start = state.copy(), interval.start + self.imu.time_offset_s(state)
        # The body is at the time offset of the frame before, which has been corrected since.
        correction = state.values[TIME_OFFSET] - state.body_time_offset_s
        start, seconds = start - correction, max(interval.seconds + correction, 1e-4)
        state.body_time_offset_s += seconds - interval.seconds
        samples = motion_model.NO_SAMPLES
        if with_imu and self.imu.is_fused and math.isfinite(start):
            samples = self.imu.samples(start, start + seconds)
            if not self.uses_accelerometer:
                samples[:, 4:] = math.nan
        steps = motion_model.integration_steps(
            samples, start if len(samples) else 0.0, seconds, self.noise, agility
        )
        motion_model.propagate(state, steps)
        state.variances[:, :CLONES] += DRIFT * seconds
        self.imu.add_bias_drift(state, self.noise, seconds)
        return state, steps

    def inertial(
        self,
        state: State,
        interval: Interval,
        reference: int,
        with_imu: bool = True,
        agility: float = 1.0,
    ) -> Predicted:
        state, steps = self.advance(state, interval, with_imu, agility)
        state.add_clone(state.seconds[state.slots[-1]] + interval.seconds)
        has_gyro = with_imu and self.imu.is_fused and motion_model.measured_share(steps, GYRO) > 0.5
        has_force = has_gyro and motion_model.measured_share(steps, ACCELEROMETER) > 0.5
        return Predicted(state, _step(state, reference, has_gyro), has_gyro, has_force, None)

    def with_wheels(
        self, inertial: Predicted, interval: Interval, reference: int, with_tilt: bool = False
    ) -> Predicted:
        """The same object if the wheels are silent."""
        if (motion := self.wheel_motion(interval)) is None:
            return inertial
        state = inertial.state.copy()
        factor = wheel_factor(state, motion, self.base_from_camera, with_tilt)
        for which in (PRIOR, POSTERIOR):
            state.update(which, *factor)
        state.retract(state.means[POSTERIOR].copy())
        step = _step(state, reference, inertial.has_gyro)
        return inertial._replace(state=state, step=step, wheels=motion)

    def expectation(
        self, fused: Predicted, inertial: Predicted, reference: int, seen_seconds: float
    ) -> Expectation:
        """`seen_seconds` is when the world was last in view, on the state's clock."""
        seconds, has_wheels = fused.state.seconds, fused.wheels is not None
        now = seconds[fused.state.slots[-1]]
        return Expectation(
            fused.step,
            inertial.step,
            now - seconds[reference],
            has_trusted_imu=fused.has_gyro and self.imu.is_trusted,
            has_new_imu=fused.has_gyro and not self.imu.is_trusted,
            has_agreeing_imu=fused.has_gyro and self.imu.is_agreeing,
            has_wheels=has_wheels,
            has_trusted_wheels=has_wheels and self.has_trusted_wheels,
            unseen_s=now - seen_seconds,
            last_rate=math.hypot(*fused.state.twists[fused.state.slots[-2], 3:].tolist()),
        )

    def dead_reckoned(
        self,
        fused: Predicted,
        inertial: Predicted,
        rejected: Consensus | None,
        interval: Interval,
        reference: int,
    ) -> Predicted:
        """The prediction for a frame in which the camera has not found the world."""
        if fused.wheels is None:
            return fused
        if not fused.has_gyro:
            fused = self.with_wheels(inertial, interval, reference, with_tilt=True)
        if rejected and not self.has_trusted_wheels:
            # Nothing has confirmed the wheels, so the camera may be right after all.
            before = self._disputed_m
            self._disputed_m += math.dist(rejected.step[:3, 3], fused.step.step[:3, 3])
            fused.state.variances[:, :3] += (self._disputed_m**2 - before**2) / 4
        return fused

    def agreeing_with(
        self,
        world: Consensus,
        state: State,
        inertial: Predicted,
        interval: Interval,
        reference: int,
    ) -> Predicted:
        """The prediction from the most sensors that allows the motion that the camera measured."""
        if inertial.step.allows(world):
            return inertial
        unaided = self.inertial(state, interval, reference, with_imu=False)
        for candidate in (self.with_wheels(unaided, interval, reference), unaided):
            if candidate.step.allows(world):
                return candidate
        return self.inertial(state, interval, reference, False, _ABRUPT_AGILITY)

    def record_agreement(
        self,
        offered: Predicted,
        used: Predicted,
        world: Consensus,
        interval: Interval,
        has_step: bool,
    ) -> None:
        """Notes which sensors have agreed with the camera."""
        self._record_wheels(offered, used.wheels is not None, interval.seconds)
        if self.imu.calibration and has_step and math.isfinite(interval.start):
            rotation = used.state.twists[used.state.slots[-1], 3:] * interval.seconds
            agreed = used.has_gyro if offered.has_gyro else None
            variance = float(world.covariance[3:, 3:].trace())
            self.imu.record(interval.start, interval.end, rotation, variance, agreed)

    def _record_wheels(self, offered: Predicted, agreed: bool, seconds: float) -> None:
        if offered.wheels is None:
            self.wheel_fault = ""
        elif not agreed:
            self._wheel_credit = max(self._wheel_credit - 1, -_TRUSTED_AFTER)
            self.wheel_fault = (
                "they disagree with the camera: they slip, their sign or unit is wrong, "
                "or the baseline, the depth's unit or camera_height is"
            )
        else:
            is_rolling = offered.wheels.distance_m > _ROLLING_MPS * seconds
            self._wheel_credit = min(self._wheel_credit + is_rolling, 2 * _TRUSTED_AFTER)
            self.wheel_fault = ""


def _step(state: State, reference: int, has_gyro: bool) -> Prediction:
    step, jacobian = state.relative_pose(reference, state.slots[-1])
    seconds = state.seconds[state.slots[-1]] - state.seconds[reference]
    largest_angle = _GYRO_ANGLE + _GYRO_RATE * seconds if has_gyro else math.pi
    return Prediction(step, state.covariance_of(jacobian), largest_angle)
