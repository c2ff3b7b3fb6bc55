"""Our reading and writing of the wire format, against rclpy's."""

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message, serialize_message
from ros_harness import header
from scipy.spatial.transform import Rotation

from feature_matching_ros.geometry.poses import pose_from
from feature_matching_ros.ros.messages.pose_topics import (
    ODOMETRY,
    POSE,
    TF,
    OdometrySample,
    Transform,
    UncertainPose,
)
from feature_matching_ros.ros.node.status import STATUS, WARN, Report
from feature_matching_ros.support.errors import InputError

TURN = Rotation.from_rotvec([0.3, -0.2, 1.0])
PLACE = pose_from(TURN.as_matrix(), [1, 2, 3])
COVARIANCE = np.arange(36.0).reshape(6, 6)
FRAMES = ["", "odom", "odom_frame_x"]


def numbers(message, names="xyz"):
    return [getattr(message, name) for name in names]


@pytest.mark.parametrize("frame", FRAMES)
def test_odometry(frame):
    motion = OdometrySample("base", PLACE, COVARIANCE, np.arange(6.0), 2 * COVARIANCE)
    message = deserialize_message(ODOMETRY.encode(header(7.25, frame), motion), Odometry)
    assert (message.header, message.child_frame_id) == (header(7.25, frame), "base")
    assert numbers(message.pose.pose.position) == [1, 2, 3]
    assert numbers(message.pose.pose.orientation, "xyzw") == pytest.approx(TURN.as_quat())
    assert numbers(message.twist.twist.angular) == [3, 4, 5]
    assert (message.pose.covariance[7], message.twist.covariance[35]) == (7, 70)
    _, decoded = ODOMETRY.decode(serialize_message(message))
    for name in ("pose", "covariance", "twist", "twist_covariance"):
        np.testing.assert_allclose(getattr(decoded, name), getattr(motion, name), atol=1e-12)


@pytest.mark.parametrize("frame", FRAMES)
def test_pose(frame):
    sent = POSE.encode(header(1, frame), UncertainPose(PLACE, COVARIANCE))
    message = deserialize_message(sent, PoseWithCovarianceStamped)
    assert numbers(message.pose.pose.position) == [1, 2, 3] and message.pose.covariance[35] == 35
    np.testing.assert_allclose(POSE.decode(serialize_message(message))[1].pose, PLACE, atol=1e-12)


def test_a_pose_that_is_not_finite_is_refused():
    message = PoseWithCovarianceStamped()
    message.pose.pose.position.y = float("nan")
    with pytest.raises(InputError, match="position is not finite"):
        POSE.decode(serialize_message(message))


@pytest.mark.parametrize("frame", FRAMES)
def test_transforms(frame):
    messages = pytest.importorskip("tf2_msgs.msg")
    sent = TF.encode(header(2.5), [Transform(frame, "a", PLACE), Transform("a", "bcd", np.eye(4))])
    message = deserialize_message(sent, messages.TFMessage)
    assert message.transforms[0].header == header(2.5, frame)
    assert numbers(message.transforms[0].transform.translation) == [1, 2, 3]
    first, second = TF.decode(serialize_message(message))[1]
    assert (second.parent, second.child) == ("a", "bcd")
    np.testing.assert_allclose(first.parent_from_child, PLACE, atol=1e-12)


def test_status():
    report = Report("/node", WARN, "dark", {"state": "lost", "é": ""})
    message = deserialize_message(STATUS.encode(header(1), [report]), DiagnosticArray)
    (status,) = message.status
    assert (status.level, status.name, status.message) == (DiagnosticStatus.WARN, "/node", "dark")
    assert {pair.key: pair.value for pair in status.values} == report.values
    assert STATUS.decode(serialize_message(message)) == (header(1), [report])
