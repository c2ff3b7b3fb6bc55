"""A bag's `Imu` and `Odometry` messages as arrays."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from feature_matching_ros.geometry.wheels import WheelSample, WheelVelocities
from feature_matching_ros.recordings.bags.fields import pose_of, stamp_ns_of, vector_of
from feature_matching_ros.recordings.motion import ImuSamples, to_seconds
from feature_matching_ros.support.errors import InputError


def imu_samples(messages: Sequence[Any]) -> ImuSamples | None:
    """A covariance that starts with -1 marks a quantity that the sensor lacks."""
    messages = [each for each in messages if each.angular_velocity_covariance[0] != -1]
    if not messages:
        return None
    acceleration = np.array([vector_of(each.linear_acceleration) for each in messages])
    is_gyro = messages[0].linear_acceleration_covariance[0] == -1 or not acceleration.any()
    return ImuSamples(
        np.array([stamp_ns_of(each) for each in messages], np.int64),
        np.array([vector_of(each.angular_velocity) for each in messages]),
        None if is_gyro else acceleration,
    )


def wheel_samples(messages: Sequence[Any], velocities: WheelVelocities) -> tuple[WheelSample, ...]:
    """A message whose pose is not finite is left out."""
    samples = []
    for message in messages:
        given, covariance = message.twist.twist, np.reshape(message.twist.covariance, (6, 6))
        twist = np.array([*vector_of(given.linear), *vector_of(given.angular)])
        with contextlib.suppress(InputError):
            pose = pose_of(message.pose.pose, may_be_unset=True)
            samples.append(
                velocities.add(to_seconds(stamp_ns_of(message)), pose, twist, covariance)
            )
    return tuple(sample for sample in samples if sample)
