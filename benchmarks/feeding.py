"""Feeds the live nodes over DDS as a camera's driver would, and times their answers."""

import dataclasses
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.timing import DATA
from feature_matching_ros.geometry import Camera
from feature_matching_ros.ros.cdr import Reader
from feature_matching_ros.ros.pose_topics import ODOMETRY
from feature_matching_ros.ros.topics import seconds

sys.path.append(str(Path(__file__).parents[1] / "test"))
import ros_harness

STREET = DATA / "drives" / "street"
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

    def to_and_fro(self, index: int) -> Sequence[np.ndarray]:
        """Plays forwards, then backwards, and so on, so that it lasts with no cut."""
        last = len(self.pairs) - 1
        return self.pairs[last - abs(index % (2 * last) - last)]


class Feed:
    """A camera and a listener on `odometry`, in a graph that is not yet connected."""

    def __init__(self, graph: Any, footage: Footage) -> None:
        self.latencies_ms: list[float] = []
        self.last_message = b""
        self.sent = 0
        self._graph, self._footage, self._driver = graph, footage, graph.camera(footage.camera)
        graph.node.create_subscription(
            ODOMETRY.message_type, ODOMETRY.name, self._hear, 100, raw=True
        )

    def send(self) -> None:
        """The stamp is taken before publishing, so the latency includes the driver's share."""
        images = [
            ros_harness.image_message(image, 0) for image in self._footage.to_and_fro(self.sent)
        ]
        self.sent += 1
        stamp = time.time()
        for image in images:
            image.header = ros_harness.header(stamp)
        self._driver.send(stamp, *images)

    def play(self, frames: int, rate_hz: float) -> None:
        self.latencies_ms.clear()
        start = time.monotonic()
        for index in range(frames):
            self.send()
            self._graph.spin(max(1e-4, start + (index + 1) / rate_hz - time.monotonic()))
        self._graph.spin(0.3)

    def step(self) -> None:
        """Sends a frame and waits for its pose."""
        self.latencies_ms.clear()
        self.send()
        self._graph.wait(lambda: self.latencies_ms)

    def _hear(self, message: bytes) -> None:
        self.latencies_ms.append(1000 * (time.time() - seconds(Reader(message).header())))
        self.last_message = message
