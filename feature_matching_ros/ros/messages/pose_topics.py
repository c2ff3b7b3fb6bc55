"""Poses, odometry and transforms as topics of 4x4 matrices."""

import dataclasses
import math
from collections.abc import Container

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import Odometry
from std_msgs.msg import Header

from feature_matching_ros.geometry import poses
from feature_matching_ros.ros.messages.cdr import Reader, Writer
from feature_matching_ros.ros.messages.optional import message_type
from feature_matching_ros.ros.messages.topics import Topic
from feature_matching_ros.support.errors import InputError

MAX_TRANSFORMS = 10_000


@dataclasses.dataclass(frozen=True)
class UncertainPose:
    pose: np.ndarray  # 4x4, in the header's frame
    covariance: np.ndarray  # 6x6


@dataclasses.dataclass(frozen=True)
class OdometrySample:
    """An `Odometry` message."""

    child_frame: str
    pose: np.ndarray  # 4x4, of the child frame in the header's frame
    covariance: np.ndarray  # 6x6
    twist: np.ndarray  # m/s and rad/s, in the child frame
    twist_covariance: np.ndarray  # 6x6


@dataclasses.dataclass(frozen=True)
class Transform:
    parent: str
    child: str
    parent_from_child: np.ndarray  # 4x4
    stamp: float = 0.0  # in seconds, when read; one that is sent gets its header's


def pose_topic(name: str) -> Topic[UncertainPose]:
    return Topic(name, PoseWithCovarianceStamped, _encode_pose, _decode_pose)


def odometry_topic(name: str) -> Topic[OdometrySample]:
    return Topic(name, Odometry, _encode_odometry, _decode_odometry)


def _encode_pose(header: Header, value: UncertainPose) -> bytes:
    numbers = _numbers(value.pose) + value.covariance.ravel().tolist()
    return Writer().header(header).numbers("d", *numbers).message()


def _decode_pose(message: bytes) -> tuple[Header, UncertainPose]:
    reader = Reader(message)
    return reader.header(), UncertainPose(_pose(reader), _covariance(reader))


def _encode_odometry(header: Header, sample: OdometrySample) -> bytes:
    numbers = _numbers(sample.pose)
    for array in (sample.covariance, sample.twist, sample.twist_covariance):
        numbers += array.ravel().tolist()
    return Writer().header(header).text(sample.child_frame).numbers("d", *numbers).message()


def _decode_odometry(message: bytes) -> tuple[Header, OdometrySample]:
    reader = Reader(message)
    return reader.header(), OdometrySample(
        reader.text(),
        _pose(reader),
        _covariance(reader),
        np.array(_finite(reader, "twist", 6)),
        _covariance(reader, "twist's covariance"),
    )


def _encode_transforms(header: Header, transforms: list[Transform]) -> bytes:
    """The header gives the stamp; each transform names its own parent."""
    writer = Writer().numbers("I", len(transforms))
    for transform in transforms:
        _write_transform(writer, header, transform)
    return writer.message()


def _write_transform(writer: Writer, header: Header, transform: Transform) -> Writer:
    writer.numbers("i", header.stamp.sec).numbers("I", header.stamp.nanosec)
    writer.text(transform.parent).text(transform.child)
    return writer.numbers("d", *_numbers(transform.parent_from_child))


def read_transforms(message: bytes, children: Container[str] | None = None) -> list[Transform]:
    """Those of a `TFMessage`, or only those of some child frames, which is far quicker."""
    reader = Reader(message)
    if (count := reader.number("I")) > MAX_TRANSFORMS:
        raise InputError(f"the message has {count} transforms: the limit is {MAX_TRANSFORMS}")
    return [found for _ in range(count) if (found := _read_transform(reader, children))]


def _read_transform(reader: Reader, children: Container[str] | None = None) -> Transform | None:
    stamp = reader.number("i") + 1e-9 * reader.number("I")
    parent, child = reader.text().lstrip("/"), reader.text().lstrip("/")
    if children is None or child in children:
        return Transform(parent, child, _pose(reader), stamp)
    reader.numbers("d", 7)
    return None


def _encode_transform(header: Header, transform: Transform) -> bytes:
    return _write_transform(Writer(), header, transform).message()


def _decode_transform(message: bytes) -> tuple[Header, Transform]:
    transform = _read_transform(Reader(message))
    assert transform
    return Reader(message).header(), transform


def _decode_transforms(message: bytes) -> tuple[Header, list[Transform]]:
    """With the header of the first."""
    reader = Reader(message)
    return reader.header() if reader.number("I") else Header(), read_transforms(message)


def _numbers(pose: np.ndarray) -> list[float]:
    return [*pose[:3, 3].tolist(), *poses.quaternion(pose)]


def _pose(reader: Reader) -> np.ndarray:
    position, orientation = _finite(reader, "position", 3), reader.numbers("d", 4)
    # It is left unset by a publisher that only knows its speed.
    return poses.pose_from_quaternion(position, orientation if any(orientation) else (0, 0, 0, 1))


def _covariance(reader: Reader, what: str = "covariance") -> np.ndarray:
    return np.array(_finite(reader, what, 36)).reshape(6, 6)


def _finite(reader: Reader, what: str, count: int) -> tuple[float, ...]:
    values = reader.numbers("d", count)
    if not all(map(math.isfinite, values)):
        raise InputError(f"the {what} is not finite")
    return values


ODOMETRY = odometry_topic("odometry")
POSE = pose_topic("pose")
TF = Topic("/tf", message_type("tf2_msgs", "TFMessage"), _encode_transforms, _decode_transforms)
TF_STATIC = dataclasses.replace(TF, name="/tf_static", latched=True)
# The images' optical frame in the base frame, from a player that has read it in a recording's TF.
CAMERA_MOUNT = Topic(
    "camera_mount", TransformStamped, _encode_transform, _decode_transform, latched=True
)
