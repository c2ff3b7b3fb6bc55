import numpy as np
import pytest
from rclpy.serialization import deserialize_message, serialize_message
from ros_harness import header
from sensor_msgs.msg import Imu

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.frames import CameraMount, FrameTree
from feature_matching_ros.geometry.imu import ImuCalibration, ImuNoise
from feature_matching_ros.geometry.wheels import WheelVelocities
from feature_matching_ros.ros.messages.imu_topics import IMU, IMU_CALIBRATION, ImuSample
from feature_matching_ros.ros.tf.extrinsics import optical_from_frame
from feature_matching_ros.support.errors import InputError

BASE_FROM_IMU = poses.exp(np.array([0.3, -0.2, 0.1, 1.0, 0.5, -2.0]))
BASE_FROM_OPTICAL = poses.base_from_optical((1, 0.2, 1.5, 0, 0.1, 0.3))
REVERSING = np.array([-2.0, 0.1, 0, 0, 0, 0.4])


@pytest.mark.parametrize("frame_id", ["", "imu", "imu_link", "camera_imu_optical_frame"])
def test_imu_messages_are_read_and_written_as_rclpy_does(frame_id):
    sample = ImuSample((0.1, -0.2, 0.3), (4.0, 5.0, -9.0))
    message = deserialize_message(IMU.encode(header(7.5, frame_id), sample), Imu)
    rate, acceleration = message.angular_velocity, message.linear_acceleration
    assert (message.header, rate.x, rate.z) == (header(7.5, frame_id), 0.1, 0.3)
    assert (acceleration.x, acceleration.z, message.orientation_covariance[0]) == (4, -9, -1)
    assert IMU.decode(serialize_message(message)) == (message.header, sample)
    acceleration.x = acceleration.y = acceleration.z = 0.0
    assert IMU.decode(serialize_message(message))[1] == (sample[0], None)
    acceleration.z, message.linear_acceleration_covariance[0] = 9.8, -1
    assert IMU.decode(serialize_message(message))[1] == (sample[0], None)
    message.angular_velocity_covariance[0] = -1
    assert IMU.decode(serialize_message(message))[1] == (None, None)
    with pytest.raises(InputError, match="cut short"):
        IMU.decode(serialize_message(message)[:-40])


@pytest.mark.parametrize("noise", [None, ImuNoise(1e-4, 2e-5, 3e-3, 4e-3)])
def test_an_imus_calibration_passes_exactly(noise):
    sent = ImuCalibration(BASE_FROM_IMU, -0.004, noise)
    received = IMU_CALIBRATION.decode(IMU_CALIBRATION.encode(header(1), sent))[1]
    assert np.array_equal(received.camera_from_imu, BASE_FROM_IMU)
    assert (received.time_offset_s, received.noise) == (-0.004, noise)
    with pytest.raises(InputError, match="must be a pose"):
        IMU_CALIBRATION.decode(IMU_CALIBRATION.encode(header(1), ImuCalibration(np.ones((4, 4)))))


@pytest.mark.parametrize(
    ("image_frame", "base_from_frame"),
    [
        ("left_optical", BASE_FROM_OPTICAL),
        ("camera_link", BASE_FROM_OPTICAL @ poses.BODY_FROM_OPTICAL.T),
        ("not_in_tf", None),  # its mount is a parameter
    ],
)
def test_the_imu_is_found_in_tf(image_frame, base_from_frame):
    tree = FrameTree({"imu_link": ("base_link", BASE_FROM_IMU)})
    if base_from_frame is not None:
        tree.add("base_link", image_frame, base_from_frame)
    camera = CameraMount("base_link", BASE_FROM_OPTICAL, True)
    found = optical_from_frame(tree, "/imu_link", image_frame, camera)
    assert BASE_FROM_OPTICAL @ found == pytest.approx(BASE_FROM_IMU)
    assert optical_from_frame(tree, "another_imu", image_frame, camera) is None


def wheel_samples(has_pose, twist, variances=(0.0,) * 6):
    wheels = WheelVelocities()
    for stamp in (10.0, 10.1, 10.2):
        pose = poses.exp(stamp * REVERSING) if has_pose else np.eye(4)
        yield wheels.add(stamp, pose, twist, np.diag(variances))


@pytest.mark.parametrize(
    ("has_pose", "twist", "variances", "stamp", "yaw_rate"),
    [
        (False, REVERSING, (0,) * 6, 10.2, 0.4),
        (True, np.zeros(6), (0,) * 6, 10.15, 0.4),
        (True, np.ones(6), (1e6,) * 6, 10.15, 0.4),
        (True, REVERSING * (1, 1, 0, 0, 0, 0), (0,) * 6, 10.2, 0.4),
        (False, REVERSING * (1, 1, 0, 0, 0, 0), (0,) * 6, 10.2, None),
        (False, REVERSING, (0, 0, 0, 0, 0, -1), 10.2, None),
    ],
)
def test_the_wheels_give_what_their_driver_fills_in(has_pose, twist, variances, stamp, yaw_rate):
    last = list(wheel_samples(has_pose, twist, variances))[-1]
    assert (last.stamp, *last.velocity_mps) == pytest.approx((stamp, -2, 0.1))
    assert last.yaw_rate == (yaw_rate and pytest.approx(yaw_rate))


def test_an_empty_twist_is_a_standstill_only_once_that_is_known():
    assert next(wheel_samples(True, np.zeros(6))) is None
    wheels, zeros = WheelVelocities(), np.zeros((6, 6))
    wheels.add(1.0, BASE_FROM_IMU, REVERSING, zeros)
    reset = wheels.add(1.1, np.eye(4), np.zeros(6), zeros)
    assert (*reset.velocity_mps, reset.yaw_rate) == (0, 0, 0)
