"""Typed topics: a name, a message type, and how values become messages and back."""

import dataclasses
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from builtin_interfaces.msg import Time
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message, serialize_message
from std_msgs.msg import Header

from feature_matching_ros.ros.messages.cdr import Reader, shared_header
from feature_matching_ros.ros.node import intra_process
from feature_matching_ros.support.errors import InputError

Value = TypeVar("Value")


@dataclasses.dataclass(frozen=True)
class Topic(Generic[Value]):
    """`dataclasses.replace(topic, name=...)` gives the same kind of topic under another name."""

    name: str
    message_type: Any  # None where its package is not installed: nothing is then sent or taken
    encode: Callable[[Header, Value], Any]  # to a message, serialised or not
    decode: Callable[[bytes], tuple[Header, Value]]  # raises InputError
    latched: bool = False  # the last message also reaches those who subscribe later
    copy: Callable[[Value], Value] | None = None  # with it, `decode` takes a `LocalMessage` too


class LocalMessage(NamedTuple):
    """A message that was not serialised, for a subscriber in the publisher's process."""

    topic: Topic[Any]
    header: Header
    value: Any


def header_of(message: bytes | LocalMessage) -> Header:
    return message.header if isinstance(message, LocalMessage) else Reader(message).header()


def message_topic(name: str, message_type: Any, latched: bool = False) -> Topic[Any]:
    """A topic whose values are the ROS messages themselves."""

    def encode(header: Header, message: Any) -> Any:
        if hasattr(message, "header"):
            message.header = header
        return message

    def decode(serialised: bytes) -> tuple[Header, Any]:
        try:
            message = deserialize_message(serialised, message_type)
        except (RuntimeError, ValueError, MemoryError) as error:
            raise InputError(f"the message is no {message_type.__name__}") from error
        return getattr(message, "header", None) or Header(), message

    return Topic(name, message_type, encode, decode, latched)


def seconds(header: Header) -> float:
    return float(header.stamp.sec + 1e-9 * header.stamp.nanosec)


def nanoseconds(header: Header) -> int:
    return int(header.stamp.sec * 10**9 + header.stamp.nanosec)


def header_at(stamp_ns: int, frame_id: str = "") -> Header:
    sec, nanosec = divmod(int(stamp_ns), 10**9)
    return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=frame_id)


def in_frame(header: Header, frame_id: str) -> Header:
    """The same stamp in another frame."""
    return shared_header(header.stamp.sec, header.stamp.nanosec, frame_id)


class Output(Generic[Value]):
    """A reliable publisher of one topic. It bypasses DDS while all subscribers are in-process."""

    def __init__(self, node: Node, topic: Topic[Value], depth: int = 10) -> None:
        self.topic = topic
        self.published = 0
        self.publisher = None
        if topic.message_type is not None:
            qos = QoSProfile(depth=depth)
            if topic.latched:
                qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            self.publisher = node.create_publisher(topic.message_type, topic.name, qos)
            self._channel = intra_process.channel(
                node, self.publisher.topic_name, topic.message_type
            )
            self._channel.has_publisher = True

    @property
    def subscribers(self) -> int:
        return int(self.publisher.get_subscription_count()) if self.publisher else 0

    @property
    def wanted(self) -> bool:
        """Whether it has a subscriber. Ask before computing a costly value."""
        return self.subscribers > 0

    def publish(self, header: Header, value: Value) -> None:
        self.published += 1
        if self.publisher is None:
            return
        local_queues = tuple(self._channel.local_queues)
        if self.topic.latched or self.subscribers > len(local_queues):
            self.publisher.publish(self.topic.encode(header, value))  # reaches our own nodes too
        elif self.topic.copy:
            for local_queue in local_queues:
                local_queue.put(LocalMessage(self.topic, header, self.topic.copy(value)))
        elif local_queues:
            message = self.topic.encode(header, value)
            serialised = message if isinstance(message, bytes) else serialize_message(message)
            for local_queue in local_queues:
                local_queue.put(serialised)
