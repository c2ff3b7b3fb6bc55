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
from feature_matching_ros.odometry.state import POSTERIOR, PRIOR, State
from feature_matching_ros.odometry.visual.consensus import Consensus, Prediction

_TRUSTED_AFTER = 5  # frames in which rolling wheels agree with the camera
_ROLLING_MPS = 0.05
_ABRUPT_AGILITY = 100.0  # for a step that the camera measured and no vehicle should make


class Interval(NamedTuple):
    """From the frame before to the present one."""

    start: float  # the stamp before; NaN if the stamps give no time, and `seconds` is a guess
    seconds: float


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
        self.base_from_camera = np.eye(4)
        self.reset()

    def reset(self) -> None:
        self.imu.reset()
        self.wheels.buffer.clear()
        self._wheel_credit, self.wheel_fault = 0, ""

    @property
    def has_trusted_wheels(self) -> bool:
        return self._wheel_credit >= _TRUSTED_AFTER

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
            if not self.imu.has_gravity:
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
        return Predicted(state, _step(state, reference), has_gyro, has_force, None)

    def with_wheels(
        self, inertial: Predicted, interval: Interval, reference: int, with_tilt: bool = False
    ) -> Predicted:
        """The same object if the wheels are silent."""
        motion = self.wheels.motion(interval.start, interval.start + interval.seconds)
        if motion is None:
            return inertial
        state = inertial.state.copy()
        factor = wheel_factor(state, motion, self.base_from_camera, with_tilt)
        for which in (PRIOR, POSTERIOR):
            state.update(which, *factor)
        state.retract(state.means[POSTERIOR].copy())
        return inertial._replace(state=state, step=_step(state, reference), wheels=motion)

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

    def record_wheels(self, offered: Predicted, agreed: bool, seconds: float) -> None:
        if offered.wheels is None:
            self.wheel_fault = ""
        elif not agreed:
            self._wheel_credit = max(self._wheel_credit - 1, -_TRUSTED_AFTER)
            self.wheel_fault = (
                "they disagree with the camera: they slip, or their sign or unit is wrong"
            )
        else:
            is_rolling = offered.wheels.distance_m > _ROLLING_MPS * seconds
            self._wheel_credit = min(self._wheel_credit + is_rolling, 2 * _TRUSTED_AFTER)
            self.wheel_fault = ""


def _step(state: State, reference: int) -> Prediction:
    step, jacobian = state.relative_pose(reference, state.slots[-1])
    return Prediction(step, state.covariance_of(jacobian))
