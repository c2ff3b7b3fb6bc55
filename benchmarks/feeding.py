"""Feeds the live nodes over DDS as a camera's driver would, and times their answers."""

import argparse
import array
import dataclasses
import functools
import struct
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CompressedImage, Image

from benchmarks.timing import DATA
from feature_matching_ros.geometry import Camera
from feature_matching_ros.ros.cdr import Reader
from feature_matching_ros.ros.pose_topics import ODOMETRY
from feature_matching_ros.ros.topics import seconds

sys.path.append(str(Path(__file__).parents[1] / "test"))
import ros_harness

STREET = DATA / "drives" / "street"
SETTLING_S = 0.3
Graph = ros_harness.Graph


@dataclasses.dataclass(frozen=True)
class Footage:
    camera: Camera
    pairs: Sequence[Sequence[np.ndarray]]

    @classmethod
    def street(cls, frames: int | None = None) -> "Footage":
        rows = (STREET / "calib.txt").read_text().splitlines()[:2]
        camera = Camera.from_projections(*(np.array(row.split()[1:], float) for row in rows))
        names = sorted(path.name for path in (STREET / "image_0").iterdir())[:frames]
        sides = STREET / "image_0", STREET / "image_1"
        return cls(camera, [[cv2.imread(str(side / name), 0) for side in sides] for name in names])


class Feed:
    """A camera and a listener on `odometry`, in a graph that is not yet connected.

    It plays the footage forwards, then backwards, and so on, so that it lasts with no cut.
    """

    def __init__(self, graph: Any, footage: Footage, compressed: bool = False) -> None:
        self.latencies_ms: list[float] = []
        self.position = 0
        self._graph, self._shape, self._odometry = graph, footage.pairs[0][0].shape, b""
        encode = (
            _png_message if compressed else functools.partial(ros_harness.image_message, stamp=0)
        )
        self._messages = [
            [serialize_message(encode(each)) for each in pair] for pair in footage.pairs
        ]
        image_type = CompressedImage if compressed else Image
        self._driver = graph.camera(footage.camera, image_type=image_type)
        graph.node.create_subscription(ODOMETRY.message_type, "odometry", self._hear, 100, raw=True)

    def send(self, advance: bool = True) -> None:
        """The stamp is taken before publishing, so the latency includes the driver's share."""
        last = len(self._messages) - 1
        messages = self._messages[last - abs(self.position % (2 * last) - last)]
        self.position += advance
        stamp = struct.pack("<iI", *divmod(time.time_ns(), 10**9))
        if advance:
            self._driver.send_info(self._shape, time.time())
        for publisher, message in zip(self._driver.images, messages, strict=True):
            publisher.publish(b"".join([message[:4], stamp, memoryview(message)[12:]]))

    def play(self, frames: int, rate_hz: float, repeats: int = 1) -> None:
        """Sends `frames` pairs, moving on in the footage after every `repeats` of them."""
        self.latencies_ms.clear()
        start = time.monotonic()
        for sent in range(1, frames + 1):
            self.send(advance=sent % repeats == 0)
            self._graph.spin(start + sent / rate_hz - time.monotonic())
        self._graph.spin(SETTLING_S)

    def step(self) -> None:
        """Sends a frame and waits for its pose."""
        self.latencies_ms.clear()
        self.send()
        self._graph.wait(lambda: self.latencies_ms)

    def pose(self) -> np.ndarray:
        return ODOMETRY.decode(self._odometry)[1].pose

    def _hear(self, message: bytes) -> None:
        self.latencies_ms.append(1000 * (time.time() - seconds(Reader(message).header())))
        self._odometry = message


def run_parts(description: str | None, *parts: Callable[[], None]) -> None:
    """Runs all of a benchmark's parts, or the one that `--only` names."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", choices=[part.__name__ for part in parts])
    only = parser.parse_args().only
    for part in parts:
        if only in (None, part.__name__):
            part()


def _png_message(image: np.ndarray) -> CompressedImage:
    data = array.array("B", cv2.imencode(".png", image)[1].tobytes())
    return CompressedImage(header=ros_harness.header(0), format="png", data=data)
