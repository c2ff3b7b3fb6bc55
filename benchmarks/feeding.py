"""Feeds the live nodes over DDS as a driver would, and times their answers."""

import array
import functools
import struct
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import ros_harness
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CompressedImage

from benchmarks.drives import Footage
from feature_matching_ros.geometry.imu import ImuCalibration
from feature_matching_ros.recordings.motion import ImuSamples
from feature_matching_ros.recordings.opening import Request, open_recording
from feature_matching_ros.ros.messages.cdr import Reader
from feature_matching_ros.ros.messages.imu_topics import IMU, ImuSample
from feature_matching_ros.ros.messages.pose_topics import ODOMETRY
from feature_matching_ros.ros.messages.topics import Topic, header_at, nanoseconds

PERIOD_S = 0.1
SETTLING_S = 0.3
IMU_LEAD_NS = 30_000_000  # an image takes longer to read out and send than a sample does


class Channel(NamedTuple):
    """A topic's message for each frame, serialised beforehand so that sending is cheap."""

    name: str
    message_type: Any
    messages: list[bytes]

    @classmethod
    def of(cls, topic: Topic[Any], values: Iterable[Any], frame_id: str) -> "Channel":
        messages = [topic.encode(header_at(0, frame_id), value) for value in values]
        return cls(topic.name, topic.message_type, messages)


class Inertial(NamedTuple):
    """A recording's IMU. Its frames keep their own spacing in time, and play only forwards."""

    frame_stamps_ns: list[int]
    samples: ImuSamples
    calibration: ImuCalibration | None

    @classmethod
    def of(cls, path: Path) -> "Inertial":
        recording = open_recording(path, Request())
        stamps_ns, parts = zip(*((f.stamp_ns, f.imu) for f in recording.frames()), strict=True)
        columns = zip(*filter(None, parts), strict=True)
        samples = ImuSamples(*map(np.concatenate, columns))
        return cls(list(stamps_ns), samples, recording.imu_calibration)

    def rows_before(self, frame: int) -> slice:
        """Of the samples that arrive between this frame and the one before."""
        ends = np.add(self.frame_stamps_ns[max(frame - 1, 0) : frame + 1], IMU_LEAD_NS)
        rows = np.searchsorted(self.samples.stamps_ns, ends)
        return slice(rows[0] if frame else 0, rows[-1])

    def messages_before(self, frame: int, shift_ns: int) -> list[bytes]:
        rows = zip(
            *(column[self.rows_before(frame)].tolist() for column in self.samples), strict=True
        )
        return [IMU.encode(header_at(at + shift_ns, "imu"), ImuSample(*both)) for at, *both in rows]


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
    """Publishers, and a subscription to `answers`, in a graph that is not yet connected.

    It plays the frames forwards, then backwards, and so on, so that it lasts with no cut.
    The stamps are `period_s` apart, or as the IMU's recording has them, at any rate of sending.
    """

    def __init__(
        self,
        graph: Any,
        channels: Sequence[Channel],
        answers: Topic = ODOMETRY,
        imu: Inertial | None = None,
        period_s: float = PERIOD_S,
    ) -> None:
        self.latencies_ms: list[float] = []
        self.position = 0
        self._first_ns, self._period_ns = time.time_ns(), round(1e9 * period_s)
        self._graph, self._answers, self._answer = graph, answers, b""
        self._sent_at: dict[int, float] = {}
        self._last = len(channels[0].messages) - 1
        self._publishers = [
            (graph.node.create_publisher(kind, name, ros_harness.RELIABLE), messages)
            for name, kind, messages in channels
        ]
        self._imu, self._imu_messages = imu, []
        if imu:
            self._shift_ns = self._first_ns - imu.frame_stamps_ns[0]
            self._imu_publisher = graph.node.create_publisher(IMU.message_type, IMU.name, 100)
            frames = range(len(imu.frame_stamps_ns))
            self._imu_messages = [imu.messages_before(frame, self._shift_ns) for frame in frames]
        graph.node.create_subscription(
            answers.message_type, answers.name, self._on_answer, 100, raw=True
        )

    def send(self) -> None:
        """The latency includes the driver's share, as its clock starts before publishing."""
        index = self._last - abs(self.position % (2 * self._last) - self._last)
        stamp_ns = self._first_ns + self.position * self._period_ns
        if self._imu:
            self._send_imu_until(0.0)
            stamp_ns = self._imu.frame_stamps_ns[self.position] + self._shift_ns
        self.position += 1
        stamp = struct.pack("<iI", *divmod(stamp_ns, 10**9))
        stamped = [
            (publisher, b"".join([messages[index][:4], stamp, memoryview(messages[index])[12:]]))
            for publisher, messages in self._publishers
        ]
        self._sent_at[stamp_ns] = time.monotonic()
        for publisher, message in stamped:
            publisher.publish(message)

    def play(self, frames: int, rate_hz: float) -> None:
        self.latencies_ms.clear()
        start = time.monotonic()
        for sent in range(1, frames + 1):
            self.send()
            self._send_imu_until(due := start + sent / rate_hz)
            self._graph.spin(due - time.monotonic())
        self._graph.spin(SETTLING_S)

    def step(self) -> float:
        """Sends a frame, waits for its answer, and returns the latency in ms."""
        self.latencies_ms.clear()
        self.send()
        return self._graph.wait(lambda: self.latencies_ms, f"an answer on {self._answers.name}")[0]

    def answer(self) -> Any:
        """The latest."""
        return self._answers.decode(self._answer)[1]

    def _send_imu_until(self, due: float) -> None:
        """The next frame's samples, evenly spaced, as each one wakes a thread of DDS."""
        messages = (
            self._imu_messages[self.position] if self.position < len(self._imu_messages) else []
        )
        while messages:
            if (left_s := due - time.monotonic()) > 0:
                self._graph.spin(left_s / len(messages))
            self._imu_publisher.publish(messages.pop(0))

    def _on_answer(self, message: bytes) -> None:
        if sent_at := self._sent_at.pop(nanoseconds(Reader(message).header()), None):
            self.latencies_ms.append(1000 * (time.monotonic() - sent_at))
            self._answer = message


def _png_message(image: np.ndarray) -> CompressedImage:
    data = array.array("B", cv2.imencode(".png", image)[1].tobytes())
    return CompressedImage(header=ros_harness.header(0), format="png", data=data)
