"""Predicts the next pose: from the IMU where it has samples, and else at constant velocity."""

import math

import numpy as np

from feature_matching_ros.geometry.imu import ImuNoise
from feature_matching_ros.odometry.error_state import BODY, VELOCITY
from feature_matching_ros.odometry.inertial.preintegration import (
    ACCELEROMETER,
    GYRO,
    MOVING_STATES,
    ROTATION_NOISE,
    SECONDS,
    STEP_COLUMNS,
    VELOCITY_NOISE,
    preintegrate,
)
from feature_matching_ros.odometry.state import State
from feature_matching_ros.support.kernels import kernel

# What a vehicle may do unmeasured, as white noise: emergency braking, and a robot that spins.
ACCELERATION_DENSITY = 3.0  # m/s²/√Hz
ANGULAR_ACCELERATION_DENSITY = 4.0  # rad/s²/√Hz
INITIAL_SPEED_SIGMA, INITIAL_RATE_SIGMA = 15.0, 1.5  # m/s, rad/s
NO_SAMPLES = np.empty((0, 7))

_LONGEST_GAP_S = 0.06  # between samples that are interpolated
_LONGEST_HOLD_S = 0.025  # beyond the first or the last sample
_LONGEST_STEP_S = 0.05
# A data sheet's noise is a floor. Scale factors and misaligned axes err with the signal, and
# sampling folds vibration down into the band of the motion.
_GYRO_SCALE_DENSITY, _ACCELEROMETER_SCALE_DENSITY = 0.001, 0.001  # shares, over a second
_VIBRATION_SHARE = 0.1  # of its variance
_LEAST_RANGES = (3.0,) * 3 + (15.0,) * 3  # rad/s and m/s²: no IMU saturates below these


def propagate(state: State, steps: np.ndarray) -> None:
    jacobian, noise = preintegrate(state.poses, state.values, steps, state.size)
    state.transform(BODY, jacobian)
    state.covariances[:, BODY : BODY + MOVING_STATES, BODY : BODY + MOVING_STATES] += noise


def forget_velocity(state: State) -> None:
    state.values[VELOCITY : VELOCITY + 6] = state.twists[:] = 0.0
    state.reset(VELOCITY, np.repeat([INITIAL_SPEED_SIGMA, INITIAL_RATE_SIGMA], 3))


def integration_steps(
    samples: np.ndarray, start: float, seconds: float, noise: ImuNoise, agility: float = 1.0
) -> np.ndarray:
    """Cuts an interval at the samples. `agility` multiplies the noise of unmeasured motion."""
    floors = noise.gyroscope_noise_density**2, noise.accelerometer_noise_density**2
    unmeasured = agility * ANGULAR_ACCELERATION_DENSITY**2, agility * ACCELERATION_DENSITY**2
    errors = _GYRO_SCALE_DENSITY**2, _ACCELEROMETER_SCALE_DENSITY**2, _VIBRATION_SHARE
    return _cut(samples, start, seconds, floors, unmeasured, errors)


@kernel
def measured_share(steps: np.ndarray, column: int) -> float:
    """The share of the time for which the GYRO or the ACCELEROMETER has samples."""
    measured_s = total_s = 0.0
    for index in range(len(steps)):
        measured_s += 0.0 if np.isnan(steps[index, column]) else steps[index, SECONDS]
        total_s += steps[index, SECONDS]
    return measured_s / total_s


def unobserved_distance_m(speed_mps: float, seconds: float) -> float:
    """One sigma of how far a vehicle went while nothing was measured or predicted."""
    return min(math.hypot(speed_mps, ACCELERATION_DENSITY * math.sqrt(seconds / 3)) * seconds, 1e3)


def unobserved_rotation_rad(seconds: float) -> float:
    return min(INITIAL_RATE_SIGMA / 2 * seconds, math.pi)


@kernel
def _cut(
    samples: np.ndarray,
    start: float,
    seconds: float,
    floors: tuple[float, float],
    unmeasured: tuple[float, float],
    errors: tuple[float, float, float],
) -> np.ndarray:
    after = len(samples)
    while after and samples[after - 1, 0] > start:
        after -= 1
    steps = np.empty((len(samples) - after + int(seconds / _LONGEST_STEP_S) + 4, STEP_COLUMNS))
    count, now = 0, 0.0  # times are from the start, which keeps their digits
    while now < seconds - 1e-9 or count == 0:
        while after < len(samples) and samples[after, 0] - start <= now + 1e-9:
            after += 1
        before_at = samples[after - 1, 0] - start if after else -np.inf
        after_at = samples[after, 0] - start if after < len(samples) else np.inf
        end = min(seconds, after_at, now + _LONGEST_STEP_S)
        first, second, share = after - 1, after, 0.0
        if after_at - before_at <= _LONGEST_GAP_S:
            share = ((now + end) / 2 - before_at) / (after_at - before_at)
        elif end - before_at <= _LONGEST_HOLD_S:
            second = first
        elif after_at - now <= _LONGEST_HOLD_S:
            first = second
        else:
            first = -1
        step = steps[count]
        step[SECONDS] = end - now
        for sensor, (at, noise_at) in enumerate(
            ((GYRO, ROTATION_NOISE), (ACCELEROMETER, VELOCITY_NOISE))
        ):
            density = floors[sensor]
            for axis in range(at, at + 3):
                one, other = (
                    (samples[first, axis], samples[second, axis])
                    if first >= 0
                    else (np.nan, np.nan)
                )
                step[axis] = one + share * (other - one)
                period = after_at - before_at if first != second else _LONGEST_HOLD_S
                density += errors[sensor] * one * one + errors[2] * period * (other - one) ** 2 / 6
                if first == second or (one == other and abs(one) > _LEAST_RANGES[axis - GYRO]):
                    # Held beyond the samples, or saturated.
                    density += (
                        unmeasured[sensor] * period**2 / 30 if first == second else one**2 * period
                    )
            step[noise_at] = unmeasured[sensor] if np.isnan(step[at]) else density
        count, now = count + 1, end
    return steps[:count]
