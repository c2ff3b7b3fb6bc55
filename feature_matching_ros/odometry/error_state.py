"""The layout of the error state, and the kernels that depend on it.

Poses are in a local frame whose origin is the oldest keyframe, so that the covariance stays well
conditioned however far the vehicle drives. The anchor is that frame's pose in the first camera
frame. Errors are right-invariant (Barrau and Bonnabel, 2017), translation first:

    R = Exp(dr) R^,   p = p^ + dr x p^ + dp,   v = Exp(dr) v^ + dv

No measurement of relative motion then gives information on the absolute pose, wherever it was
linearised. The anchor's error is applied on its right, which is the same local frame.
"""

import numpy as np

from feature_matching_ros.optimization.lie import (
    IDENTITY,
    rotation_exp,
    rotation_of,
    store_block,
    store_pose,
    translation_of,
)
from feature_matching_ros.optimization.vectors import (
    cross,
    cross_matrix,
    plus,
    product,
    times,
    transposed,
    vector_at,
)
from feature_matching_ros.support.kernels import inlined, kernel

# The body frame has the axes of the camera as calibrated, and its origin at the IMU.
ANCHOR, BODY, VELOCITY, ANGULAR_VELOCITY = 0, 6, 12, 15
GYRO_BIAS, ACCELEROMETER_BIAS, GRAVITY, IMU_ROTATION, TIME_OFFSET = 18, 21, 24, 27, 30
WHEEL_SCALE, WHEEL_YAW_SCALE, WHEEL_ROTATION, GROUND_HEIGHT = 31, 32, 33, 36
CAMERA = 40  # the 11 parameters of `visual.camera_model`, and a spare for the residuals
CLONES = 52  # a camera pose for each slot of the window
# Indices of the array of poses.
ANCHOR_POSE, BODY_POSE, FIRST_CLONE_POSE = 0, 1, 2
_LARGEST_ANGLE = 0.5  # radians: at rest the direction of scale is noise, and is not followed


@inlined
def _error_index(pose: int) -> int:
    return 6 * pose if pose < FIRST_CLONE_POSE else CLONES + 6 * (pose - FIRST_CLONE_POSE)


@kernel
def retract(poses: np.ndarray, values: np.ndarray, error: np.ndarray) -> None:
    """Adds an error to the poses and to the other values, which share the error's indices."""
    for pose in range(len(poses)):
        at = _error_index(pose)
        offset, rotation = vector_at(error, at), rotation_exp(vector_at(error, at + 3))
        old_rotation, position = rotation_of(poses, pose), translation_of(poses, pose)
        if pose == ANCHOR_POSE:
            position = plus(position, 1.0, times(old_rotation, offset))
            store_pose(product(old_rotation, rotation), position, poses, pose)
        else:
            # To first order, so that a large rotation about the camera itself does not move it.
            position = plus(
                plus(position, 1.0, cross(vector_at(error, at + 3), position)), 1.0, offset
            )
            store_pose(product(rotation, old_rotation), position, poses, pose)
        if pose == BODY_POSE:
            velocity = times(rotation, vector_at(values, VELOCITY))
            values[VELOCITY], values[VELOCITY + 1], values[VELOCITY + 2] = velocity
    for index in range(VELOCITY, CLONES):
        values[index] += error[index]


@kernel
def relative_pose(
    poses: np.ndarray, first_slot: int, second_slot: int, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """`first_from_second`, and the Jacobian of a twist on its right.

    The first slot may be -1, for the first camera frame of all.
    """
    second = FIRST_CLONE_POSE + second_slot
    rotation, position = rotation_of(poses, second), translation_of(poses, second)
    inverse = transposed(rotation)
    result, jacobian = np.zeros((1, 4, 4)), np.zeros((6, size))
    result[0, 3, 3] = 1.0
    if first_slot < 0:
        first, sign, onto = ANCHOR_POSE, 1.0, rotation_of(poses, ANCHOR_POSE)
        translation = plus(times(onto, position), 1.0, translation_of(poses, first))
    else:
        first = FIRST_CLONE_POSE + first_slot
        sign, onto = -1.0, transposed(rotation_of(poses, first))
        translation = times(onto, plus(position, -1.0, translation_of(poses, first)))
    store_pose(product(onto, rotation), translation, result, 0)
    lever = product(inverse, cross_matrix(position))
    for at, factor in ((_error_index(first), sign), (_error_index(second), 1.0)):
        store_block(inverse, factor, jacobian, 0, at)
        store_block(lever, -factor, jacobian, 0, at + 3)
        store_block(inverse, factor, jacobian, 3, at + 3)
    return result[0], jacobian


@kernel
def clone_camera(
    poses: np.ndarray, values: np.ndarray, slot: int, imu_position: np.ndarray, size: int
) -> np.ndarray:
    """Writes the camera's pose into a slot, and returns its Jacobian.

    The IMU's rotation and time offset are estimated through it (Li and Mourikis, 2014).
    """
    body = rotation_of(poses, BODY_POSE)
    body_position = translation_of(poses, BODY_POSE)
    position = plus(body_position, -1.0, times(body, vector_at(imu_position, 0)))
    rotation = product(body, rotation_exp(vector_at(values, IMU_ROTATION)))
    store_pose(rotation, position, poses, FIRST_CLONE_POSE + slot)
    jacobian = np.zeros((6, size))
    for axis in range(6):
        jacobian[axis, BODY + axis] = 1.0
    store_block(product(cross_matrix(position), body), 1.0, jacobian, 0, IMU_ROTATION)
    store_block(body, 1.0, jacobian, 3, IMU_ROTATION)
    spin = times(body, vector_at(values, ANGULAR_VELOCITY))
    moving = plus(vector_at(values, VELOCITY), 1.0, cross(body_position, spin))
    for axis in range(3):
        jacobian[axis, TIME_OFFSET], jacobian[3 + axis, TIME_OFFSET] = moving[axis], spin[axis]
    return jacobian


@kernel
def move_origin(poses: np.ndarray, values: np.ndarray, slots: np.ndarray, size: int) -> np.ndarray:
    """Makes the first of the slots in use the local origin, and returns the errors' Jacobian."""
    origin, at_origin = translation_of(poses, FIRST_CLONE_POSE + slots[0]), CLONES + 6 * slots[0]
    jacobian, lever = np.zeros((size, size)), cross_matrix(origin)
    for index in range(CLONES):
        jacobian[index, index] = 1.0
    store_block(cross_matrix(vector_at(values, GRAVITY)), 1.0, jacobian, GRAVITY, at_origin + 3)
    for index in range(FIRST_CLONE_POSE + len(slots)):
        is_clone = index >= FIRST_CLONE_POSE
        pose = FIRST_CLONE_POSE + slots[index - FIRST_CLONE_POSE] if is_clone else index
        rotation, position = rotation_of(poses, pose), translation_of(poses, pose)
        sign = 1.0 if pose == ANCHOR_POSE else -1.0
        offset = times(rotation, origin) if pose == ANCHOR_POSE else origin
        store_pose(rotation, plus(position, sign, offset), poses, pose)
        if index != FIRST_CLONE_POSE:
            for column, factor in ((_error_index(pose), 1.0), (at_origin, sign)):
                store_block(IDENTITY, factor, jacobian, _error_index(pose), column)
                store_block(lever, -factor, jacobian, _error_index(pose), column + 3)
                store_block(IDENTITY, factor, jacobian, _error_index(pose) + 3, column + 3)
    return jacobian


@kernel
def scale_direction(
    poses: np.ndarray, values: np.ndarray, slots: np.ndarray, size: int
) -> np.ndarray:
    direction = np.zeros(size)
    for axis in range(3):
        direction[BODY + axis] = poses[FIRST_CLONE_POSE + slots[-1], axis, 3]  # not its lever arm
        direction[VELOCITY + axis] = values[VELOCITY + axis]
        for slot in slots:
            direction[CLONES + 6 * slot + axis] = poses[FIRST_CLONE_POSE + slot, axis, 3]
    return direction


@kernel
def follow_scale_direction(
    mean: np.ndarray, covariance: np.ndarray, before: np.ndarray, after: np.ndarray
) -> None:
    """Rotates a Gaussian's uncertainty of scale from the old estimate's direction to the new.

    One camera's factors are blind to the scale of the estimate that they were linearised at. Were
    those directions to differ, they would agree only at a scale of zero, and pull towards it.
    """
    size, along, squared_length, squared_change = len(mean), 0.0, 1e-12, 0.0
    for index in range(CLONES, size):
        along += before[index] * after[index]
        squared_length += before[index] ** 2
    change, reader, crossed = np.empty(size), np.zeros(size), np.zeros(size)
    for index in range(size):
        change[index] = after[index] - before[index] * along / squared_length
        squared_change += change[index] ** 2 * (index >= CLONES)
    scale_error = scale_variance = 0.0
    for index in range(CLONES, size):  # `reader` takes the error of the scale from an error
        reader[index] = before[index] / (squared_length + _LARGEST_ANGLE**-2 * squared_change)
        scale_error += reader[index] * mean[index]
        for column in range(size):
            crossed[column] += reader[index] * covariance[index, column]
    for index in range(size):
        scale_variance += reader[index] * crossed[index]
    for index in range(size):
        crossed[index] += scale_variance / 2 * change[index]
    for row in range(size):
        mean[row] += change[row] * scale_error
        for column in range(size):
            covariance[row, column] += change[row] * crossed[column] + crossed[row] * change[column]
