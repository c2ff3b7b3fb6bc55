"""Integrates the motion between two frames, with its transition matrix and its noise.

Both are accumulated over all samples first, so the large covariance is updated once a frame.
The equations are in docs/odometry.md.
"""

import numpy as np

from feature_matching_ros.odometry.error_state import (
    ACCELEROMETER_BIAS,
    ANGULAR_VELOCITY,
    BODY,
    BODY_POSE,
    GRAVITY,
    GYRO_BIAS,
    VELOCITY,
)
from feature_matching_ros.optimization.kalman import transform
from feature_matching_ros.optimization.lie import (
    IDENTITY,
    rotation_exp,
    rotation_of,
    store_block,
    store_pose,
    translation_of,
)
from feature_matching_ros.optimization.vectors import (
    cross_matrix,
    plus,
    product,
    scaled,
    times,
    vector_at,
)
from feature_matching_ros.support.kernels import inlined, kernel
from feature_matching_ros.support.lanes import load, store

# A step's row: its seconds, the mean angular velocity and specific force (NaN where they are not
# measured), and the spectral densities of the noise on each, or on the rate of what is not.
SECONDS, GYRO, ACCELEROMETER, ROTATION_NOISE, VELOCITY_NOISE, STEP_COLUMNS = 0, 1, 4, 7, 8, 9
# Without measurements a vehicle is expected to slow down, which bounds its speed's variance.
VELOCITY_DECAY_S, ANGULAR_VELOCITY_DECAY_S = 30.0, 1.0

MOVING_STATES = 12  # the body's pose, velocity and angular velocity
_SIZE = 24  # those and the states that drive them, from BODY on
_P, _R, _V, _W = 0, 3, VELOCITY - BODY, ANGULAR_VELOCITY - BODY


@kernel
def preintegrate(
    poses: np.ndarray, values: np.ndarray, steps: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Moves the body through the steps. Returns the moving states' Jacobian and added noise."""
    rotation, position = rotation_of(poses, BODY_POSE), translation_of(poses, BODY_POSE)
    velocity, rate = vector_at(values, VELOCITY), vector_at(values, ANGULAR_VELOCITY)
    gravity = vector_at(values, GRAVITY)
    transition, noise = np.zeros((_SIZE, _SIZE)), np.zeros((1, _SIZE, _SIZE))
    for index in range(_SIZE):
        transition[index, index] = 1.0
    for step in steps:
        seconds, has_gyro = step[SECONDS], not np.isnan(step[GYRO])
        # Each block is the step's length times one of the continuous-time Jacobian's.
        change = np.zeros((MOVING_STATES, _SIZE))
        if has_gyro:
            rate = plus(vector_at(step, GYRO), -1.0, vector_at(values, GYRO_BIAS))
        half = rotation_exp(scaled(rate, seconds / 2))
        middle = product(rotation, half)
        rate_at, sign = (GYRO_BIAS - BODY, -seconds) if has_gyro else (_W, seconds)
        halfway = plus(position, seconds / 2, velocity)
        store_block(middle, sign, change, _R, rate_at)
        store_block(product(cross_matrix(halfway), middle), sign, change, _P, rate_at)
        store_block(IDENTITY, seconds, change, _P, _V)
        if np.isnan(step[ACCELEROMETER]):  # the velocity turns with the body
            spin, decay = times(middle, rate), seconds / VELOCITY_DECAY_S
            turned = times(rotation_exp(scaled(spin, seconds)), velocity)
            new_velocity = scaled(turned, np.exp(-decay))
            store_block(cross_matrix(spin), seconds, change, _V, _V)
            for axis in range(_V, _V + 3):
                change[axis, axis] = -decay
        else:
            force = plus(
                vector_at(step, ACCELEROMETER), -1.0, vector_at(values, ACCELEROMETER_BIAS)
            )
            new_velocity = plus(velocity, seconds, plus(times(middle, force), 1.0, gravity))
            lever = cross_matrix(scaled(plus(velocity, 1.0, new_velocity), 0.5))
            store_block(cross_matrix(gravity), seconds, change, _V, _R)
            store_block(product(lever, middle), sign, change, _V, rate_at)
            store_block(middle, -seconds, change, _V, ACCELEROMETER_BIAS - BODY)
            store_block(IDENTITY, seconds, change, _V, GRAVITY - BODY)
        if not has_gyro:
            rate = scaled(rate, np.exp(-seconds / ANGULAR_VELOCITY_DECAY_S))
            for axis in range(_W, _W + 3):
                change[axis, axis] = -seconds / ANGULAR_VELOCITY_DECAY_S
        position = plus(position, seconds / 2, plus(velocity, 1.0, new_velocity))
        rotation, velocity = product(middle, half), new_velocity
        _advance(transition, noise, change, step, has_gyro)

    store_pose(rotation, position, poses, BODY_POSE)
    for axis in range(3):
        values[VELOCITY + axis], values[ANGULAR_VELOCITY + axis] = velocity[axis], rate[axis]
    jacobian = np.zeros((MOVING_STATES, size))
    for row in range(MOVING_STATES):
        for column in range(_SIZE):
            jacobian[row, BODY + column] = transition[row, column]
    return jacobian, noise[0, :MOVING_STATES, :MOVING_STATES]


@inlined
def _advance(
    transition: np.ndarray, noise: np.ndarray, change: np.ndarray, step: np.ndarray, has_gyro: bool
) -> None:
    """Applies one step's transition, I + F dt + (F dt)^2 / 2, and adds its noise."""
    single, seconds = np.zeros((MOVING_STATES, _SIZE)), step[SECONDS]
    _multiply(change, change, 0.5, single)
    for row in range(MOVING_STATES):
        store(
            single, row * _SIZE, load(single, row * _SIZE, _SIZE) + load(change, row * _SIZE, _SIZE)
        )
        single[row, row] += 1.0
    if has_gyro:  # the angular velocity is replaced by the measured one
        for axis in range(3):
            single[_W + axis, _W + axis], single[_W + axis, GYRO_BIAS - BODY + axis] = 0.0, -1.0
    product = np.zeros((MOVING_STATES, _SIZE))
    _multiply(single, transition, 1.0, product)
    for row in range(MOVING_STATES):
        store(transition, row * _SIZE, load(product, row * _SIZE, _SIZE))

    # A gyro's noise acts as a bias that lasts for one step. Other noise is added at both ends.
    half_rate_noise = 0.0 if has_gyro else step[ROTATION_NOISE] * seconds / 2
    for is_end in (False, True):
        if is_end:
            transform(np.zeros((1, _SIZE)), noise, 0, single)
        for axis in range(3):
            noise[0, _V + axis, _V + axis] += step[VELOCITY_NOISE] * seconds / 2
            noise[0, _W + axis, _W + axis] += half_rate_noise
    if has_gyro:
        for bias in range(GYRO_BIAS - BODY, GYRO_BIAS - BODY + 3):
            for row in range(MOVING_STATES):
                scale = single[row, bias] * step[ROTATION_NOISE] / seconds
                for column in range(MOVING_STATES):
                    noise[0, row, column] += scale * single[column, bias]


@inlined
def _multiply(sparse: np.ndarray, dense: np.ndarray, factor: float, out: np.ndarray) -> None:
    """out += factor * sparse @ dense, where the rows that `dense` lacks are zero."""
    for row in range(MOVING_STATES):
        summed = load(out, row * _SIZE, _SIZE)
        for inner in range(len(dense)):
            if sparse[row, inner]:
                summed += load(dense, inner * _SIZE, _SIZE) * (factor * sparse[row, inner])
        store(out, row * _SIZE, summed)
