"""Prepares a recording's IMU and wheel samples as messages, each in time for its frame."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np

from feature_matching_ros.recordings.recording import Frame, Message, Recording
from feature_matching_ros.ros.messages.cdr import Reader
from feature_matching_ros.ros.messages.imu_topics import IMU, ImuSample
from feature_matching_ros.ros.messages.odometry_topics import WHEEL_ODOMETRY
from feature_matching_ros.ros.messages.pose_topics import OdometrySample
from feature_matching_ros.ros.messages.topics import header_at, nanoseconds
from feature_matching_ros.support.errors import InputError

# The estimator needs samples past a frame's stamp: by the time offset, up to 0.1 s, and one more.
IMU_LEAD_S = 0.13
MAX_RECORDING_DELAY_S = 0.1  # by which a sample may have been recorded later than the images
MAX_FRAMES_AHEAD = 32


def with_motion_messages(recording: Recording) -> Iterator[Frame]:
    """The frames, whose `messages` are all those that must be published before their images.

    The nodes then never wait for a sample, and use the same samples in every run.
    """
    offset_s = recording.imu_calibration.time_offset_s if recording.imu_calibration else 0.0
    leads_ns = {IMU.name: round(1e9 * (IMU_LEAD_S + max(offset_s, 0))), WHEEL_ODOMETRY.name: 0}
    if not leads_ns.keys() & recording.sources.keys():
        yield from recording.frames()
        return
    horizon_ns = leads_ns[IMU.name] + 1e9 * MAX_RECORDING_DELAY_S
    # Each frame with the messages that were recorded before it, and when each of those is due.
    ahead = collections.deque[tuple[Frame, list[tuple[float, Message]]]]()

    def next_frame() -> Frame:
        frame, messages = ahead.popleft()
        for later, its_messages in ahead:
            if later.stamp_ns >= frame.stamp_ns:  # or else the bag has looped
                messages += [each for each in its_messages if each[0] <= frame.stamp_ns]
                its_messages[:] = [each for each in its_messages if each[0] > frame.stamp_ns]
        return dataclasses.replace(frame, messages=tuple(message for _, message in messages))

    for frame in recording.frames():
        messages = _messages(frame, recording)
        ahead.append((frame, [(_due_ns(each, leads_ns), each) for each in messages]))
        while ahead and (
            not 0 <= frame.stamp_ns - ahead[0][0].stamp_ns < horizon_ns
            or len(ahead) > MAX_FRAMES_AHEAD
        ):
            yield next_frame()
    while ahead:
        yield next_frame()


def _due_ns(message: Message, leads_ns: dict[str, int]) -> float:
    """The stamp of the first frame that may need the message."""
    try:
        return nanoseconds(Reader(message.data).header()) - leads_ns[message.topic]
    except (InputError, KeyError):  # these stay with their own frame
        return np.inf


def _messages(frame: Frame, recording: Recording) -> Iterable[Message]:
    """A bag's own messages, or else its samples as a driver would send them."""
    yield from frame.messages
    if (imu := frame.imu) and IMU.name not in recording.other_topics:
        rates, accelerations = imu.angular_velocity, imu.linear_acceleration
        for row, stamp_ns in enumerate(imu.stamps_ns):
            acceleration = None if accelerations is None else tuple(accelerations[row])
            sample = ImuSample(tuple(rates[row]), acceleration)
            data = IMU.encode(header_at(stamp_ns, recording.imu_frame_id), sample)
            yield Message(IMU.name, "sensor_msgs/msg/Imu", data)
    if WHEEL_ODOMETRY.name not in recording.other_topics:
        no_covariance = np.zeros((6, 6))
        for stamp, velocity_mps, yaw_rate in frame.wheels:
            twist = np.array([*velocity_mps, 0, 0, 0, yaw_rate or 0.0])
            odometry = OdometrySample("", np.eye(4), no_covariance, twist, no_covariance)
            data = WHEEL_ODOMETRY.encode(header_at(round(1e9 * stamp)), odometry)
            yield Message(WHEEL_ODOMETRY.name, "nav_msgs/msg/Odometry", data)
