"""Feeds the live nodes over DDS as a driver would, and times their answers."""

import array
import functools
import struct
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import ros_harness
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CompressedImage

from benchmarks.drives import Footage
from feature_matching_ros.ros.messages.cdr import Reader
from feature_matching_ros.ros.messages.pose_topics import ODOMETRY
from feature_matching_ros.ros.messages.topics import Topic, header_at, nanoseconds

SETTLING_S = 0.3


class Channel(NamedTuple):
    """A topic's message for each frame, serialised beforehand so that sending is cheap."""

    name: str
    message_type: Any
    messages: list[bytes]

    @classmethod
    def of(cls, topic: Topic[Any], values: Iterable[Any], frame_id: str) -> "Channel":
        messages = [topic.encode(header_at(0, frame_id), value) for value in values]
        return cls(topic.name, topic.message_type, messages)


def camera_channels(footage: Footage, sensor: str = "stereo", compressed: bool = False) -> list:
    shots = footage.shots
    encode = _png_message if compressed else functools.partial(ros_harness.image_message, stamp=0)
    left, right = (
        [ros_harness.camera_info(projection, shots[0].left.shape)] * len(shots)
        for projection in footage.camera.projections()
    )
    topics = {"camera_info": left}
    if sensor == "stereo":
        topics |= {"right/camera_info": right, "right/image": [encode(s.right) for s in shots]}
    if sensor == "rgbd":
        topics["depth/image"] = [encode((1000 * s.depth_m).astype(np.uint16)) for s in shots]
    topics["image"] = [encode(shot.left) for shot in shots]
    return [
        Channel(name, type(messages[0]), list(map(serialize_message, messages)))
        for name, messages in topics.items()
    ]


class Feed:
    """Publishers, and a listener on `answers`, in a graph that is not yet connected.

    It plays the frames forwards, then backwards, and so on, so that it lasts with no cut.
    """

    def __init__(self, graph: Any, channels: Sequence[Channel], answers: Topic = ODOMETRY) -> None:
        self.latencies_ms: list[float] = []
        self.position = 0
        self._graph, self._answers, self._answer = graph, answers, b""
        self._sent_at: dict[int, float] = {}
        self._last = len(channels[0].messages) - 1
        self._publishers = [
            (graph.node.create_publisher(kind, name, ros_harness.RELIABLE), messages)
            for name, kind, messages in channels
        ]
        graph.node.create_subscription(
            answers.message_type, answers.name, self._hear, 100, raw=True
        )

    def send(self, stamp_ns: int | None = None) -> None:
        """The latency includes the driver's share, as its clock starts before publishing."""
        index = self._last - abs(self.position % (2 * self._last) - self._last)
        self.position += 1
        stamp_ns = stamp_ns or time.time_ns()
        self._sent_at[stamp_ns] = time.monotonic()
        stamp = struct.pack("<iI", *divmod(stamp_ns, 10**9))
        for publisher, messages in self._publishers:
            message = memoryview(messages[index])
            publisher.publish(b"".join([message[:4], stamp, message[12:]]))

    def play(self, frames: int, rate_hz: float) -> None:
        self.latencies_ms.clear()
        start = time.monotonic()
        for sent in range(1, frames + 1):
            self.send()
            self._graph.spin(start + sent / rate_hz - time.monotonic())
        self._graph.spin(SETTLING_S)

    def step(self, stamp_ns: int | None = None) -> float:
        """Sends a frame, waits for its answer, and returns the latency in ms."""
        self.latencies_ms.clear()
        self.send(stamp_ns=stamp_ns)
        return self._graph.wait(lambda: self.latencies_ms, f"an answer on {self._answers.name}")[0]

    def answer(self) -> Any:
        """The latest."""
        return self._answers.decode(self._answer)[1]

    def _hear(self, message: bytes) -> None:
        if sent_at := self._sent_at.pop(nanoseconds(Reader(message).header()), None):
            self.latencies_ms.append(1000 * (time.monotonic() - sent_at))
            self._answer = message


def _png_message(image: np.ndarray) -> CompressedImage:
    data = array.array("B", cv2.imencode(".png", image)[1].tobytes())
    return CompressedImage(header=ros_harness.header(0), format="png", data=data)
