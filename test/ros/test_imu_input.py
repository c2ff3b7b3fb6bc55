"""A real node's IMU input, in the test's own process, so that nothing depends on timing."""

import threading
import time

import numpy as np
import pytest
import rclpy
from ros_harness import PATIENCE_S, flush, header

from feature_matching_ros.ros.messages.imu_topics import IMU, ImuSample
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.sensors import imu
from feature_matching_ros.ros.supervision.domain import isolated_domain
from feature_matching_ros.ros.tf.mount import Mount, MountSettings

AT_REST = ImuSample((0.0, 0.0, 0.0), (0.0, 0.0, 9.8))


class ImuNode(PerceptionNode):
    SETTINGS = (MountSettings, imu.ImuSettings)

    def __init__(self):
        super().__init__("imu_node")
        self.imu, self.warnings = imu.ImuInput(self, Mount(self)), []
        self.driver = self.create_publisher(IMU.message_type, IMU.name, 2000)

    def warn(self, cause):
        self.warnings.append(cause)

    def send(self, stamps, sample=AT_REST):
        for stamp in stamps:
            self.driver.publish(IMU.encode(header(stamp, "imu_link"), sample))
        flush([self.driver])

    def frame(self, stamp):
        """The stamps of the samples that a frame gets."""
        self.imu.wait_for(stamp)
        stamps = [round(at, 6) for batch in self.imu.take(stamp) for at in batch.stamps]
        self.imu.queue.check_clock(stamp)
        return stamps


@pytest.fixture
def node():
    with isolated_domain():
        rclpy.init(args=[])
        node, deadline = ImuNode(), time.monotonic() + PATIENCE_S
        while not (node.imu.queue.input.has_publisher and node.driver.get_subscription_count()):
            assert time.monotonic() < deadline
            node.housekeeping()
        yield node
        node.destroy_node()
        rclpy.shutdown()


def test_a_second_of_samples_at_1_khz_waits_in_the_middleware(node):
    stamps = np.round(10 + np.arange(1000) / 1000, 3).tolist()
    node.send(stamps)
    assert node.frame(10.1005) == stamps[:102]  # with the first one after the frame
    assert node.frame(10.1008) == []
    assert node.frame(10.998) + node.frame(10.9985) == stamps[102:]
    assert node.imu.waited_s == 0 and node.warnings == []


def test_a_frame_waits_until_its_late_samples_come(node, monkeypatch):
    monkeypatch.setattr(imu, "MAX_WAIT_S", PATIENCE_S)
    node.send([10.0])
    (late := threading.Timer(0.1, node.send, [[10.02, 10.04, 10.06]])).start()
    assert node.frame(10.05) == [10.0, 10.02, 10.04, 10.06]
    late.join()


def test_a_frame_waits_50_ms_at_most_and_not_at_all_for_an_imu_that_has_stopped(node, monkeypatch):
    node.send([10.0])
    sleeps, sleep = [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: (sleeps.append(seconds), sleep(seconds)))
    assert node.frame(10.05) == [10.0]
    assert 0 < sum(sleeps) <= 0.05 <= node.imu.waited_s
    sleeps.clear()
    assert node.frame(10.1) == node.frame(12.0) == sleeps == []
    assert len(node.warnings) == 1 and "2.0 s older than the image" in node.warnings[0]


def test_a_wrong_stamp_holds_nothing_back(node):
    node.send([10.0, 5000.0, 10.01, 10.02])
    assert node.frame(10.02) == [10.0, 10.01, 10.02]
    assert node.warnings == ["imu: a sample is skipped, as its stamp is out of order"]


def test_stamps_of_another_clock_are_named_and_not_waited_for(node):
    node.send([500.0, 500.01])
    assert node.frame(10.0) == [] and node.imu.waited_s == 0
    assert node.warnings == ["the stamps on imu are 490.0 s ahead of the images'"]


def test_a_gyro_alone_is_passed_on_and_an_accelerometer_alone_is_named(node):
    node.send([10.0], AT_REST._replace(linear_acceleration=None))
    node.send([10.01], AT_REST._replace(angular_velocity=None))
    node.send([10.02])
    node.imu.queue.drain()
    gyro, both = node.imu.take(10.02)
    assert (gyro.stamps, gyro.linear_acceleration) == (10.0, None)
    assert both.linear_acceleration.tolist() == [[0, 0, 9.8]]
    assert "unite_imu_method" in node.warnings[0]
