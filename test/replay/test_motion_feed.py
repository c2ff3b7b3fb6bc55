import numpy as np
import pytest

from feature_matching_ros.geometry.imu import ImuCalibration
from feature_matching_ros.geometry.wheels import WheelSample
from feature_matching_ros.recordings.motion import ImuSamples
from feature_matching_ros.recordings.recording import Frame, Message, Recording
from feature_matching_ros.replay.motion_feed import with_motion_messages
from feature_matching_ros.ros.messages.imu_topics import IMU
from feature_matching_ros.ros.messages.odometry_topics import WHEEL_ODOMETRY
from feature_matching_ros.ros.messages.topics import nanoseconds

MILLISECOND = 10**6


def recording(frame_stamps_ms, delay_ms=0, offset_s=0.0):
    """At 20 Hz. Samples come at 200 Hz, and are recorded `delay_ms` after their stamps."""

    def frames():
        for stamp_ms in frame_stamps_ms:
            stamps_ns = (stamp_ms - delay_ms + np.arange(-45, 5, 5)) * MILLISECOND
            imu = ImuSamples(stamps_ns, np.ones((10, 3)), None)
            wheels = tuple(WheelSample(each / 1e9, (-2.0, 0.5), 0.25) for each in stamps_ns)
            yield Frame("", stamp_ms * MILLISECOND, imu=imu, wheels=wheels)

    calibration = ImuCalibration(np.eye(4), offset_s)
    sources = {"imu": "a file", "wheel_odometry": "a file"}
    return Recording("drive", "mono", frames, sources=sources, imu_calibration=calibration)


def stamps_ms(frame, topic):
    messages = (topic.decode(each.data) for each in frame.messages if each.topic == topic.name)
    return [nanoseconds(header) // MILLISECOND for header, _ in messages]


@pytest.mark.parametrize(("delay_ms", "offset_s"), [(0, 0.0), (50, 0.0), (0, 0.3)])
def test_each_sample_is_sent_once_and_before_the_frame_that_needs_it(delay_ms, offset_s):
    frames = list(with_motion_messages(recording(range(1000, 3000, 50), delay_ms, offset_s)))
    for topic, lead_ms in ((IMU, 125 + 1000 * offset_s), (WHEEL_ODOMETRY, 0)):
        sent = []
        for frame in frames:
            sent += stamps_ms(frame, topic)
            needed_ms = frame.stamp_ns // MILLISECOND + lead_ms
            assert min(needed_ms, 2950 - delay_ms) <= sent[-1] <= needed_ms + 5
        assert sent == list(range(955 - delay_ms, 2955 - delay_ms, 5))
    values = {each.topic: each.data for each in frames[0].messages}
    assert IMU.decode(values["imu"])[1] == ((1, 1, 1), None)
    assert WHEEL_ODOMETRY.decode(values["wheel_odometry"])[1].twist[[0, 1, 5]].tolist() == [
        -2,
        0.5,
        0.25,
    ]


def test_the_samples_of_a_bags_next_loop_wait_for_it():
    frames = list(with_motion_messages(recording([5000, 5050, 5100, 1000, 1050])))
    assert min(stamp for frame in frames[:3] for stamp in stamps_ms(frame, IMU)) == 4955
    assert stamps_ms(frames[3], IMU) == list(range(955, 1055, 5))


def test_a_damaged_message_stays_with_its_frame():
    damaged = Message("imu", "sensor_msgs/msg/Imu", b"\0\1")
    frames = [Frame("", 0), Frame("", 1, messages=(damaged,))]
    bag = Recording("bag", "mono", frames.__iter__, sources={"imu": "/imu"})
    assert [frame.messages for frame in with_motion_messages(bag)] == [(), (damaged,)]
