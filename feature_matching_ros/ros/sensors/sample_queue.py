"""The messages of a fast sensor, read when a frame needs them."""

import collections
import math
from collections.abc import Callable
from typing import Generic

from feature_matching_ros.ros.messages.topics import Topic, Value, seconds
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.node.inputs import Input
from feature_matching_ros.support.errors import InputError

DEPTH = 1000  # of the subscription, which is also drained four times a second
CAPACITY = 6000  # at 1 kHz, more than the longest gap between frames that is bridged
MAX_CLOCK_DIFFERENCE_S = 1.0


class SampleQueue(Generic[Value]):
    """Its messages trigger no callback: at 200 Hz, that would cost more than the odometry.

    Samples are released by their stamps, so that no result depends on how early one has arrived.
    """

    def __init__(
        self, node: PerceptionNode, topic: Topic[Value], when: Callable[[], bool] | None = None
    ) -> None:
        self.input = Input(node, [node.source_of(topic)], depth=DEPTH, when=when)
        self.frame_id: str | None = None  # of the latest message
        self.latest_stamp = -math.inf
        self._node, self._topic = node, topic
        self._samples: collections.deque[tuple[float, Value]] = collections.deque(maxlen=CAPACITY)
        self._released_stamp = -math.inf
        self._on_arrival: Callable[[], None] | None = None
        node.inputs.append(self.input)
        node.checks.append(self._poll)

    def wake_node(self, callback: Callable[[], None] | None) -> None:
        """From the next housekeeping on, calls this for new messages. None ends that."""
        self._on_arrival, self.input.on_ready = callback, self._poll if callback else None

    def drain(self) -> None:
        """Moves the messages that have arrived from the middleware to the queue."""
        for message in self.input.take():
            try:
                header, value = self._topic.decode(message)
            except InputError as error:
                self._node.warn(f"{self._topic.name}: {error}")
                continue
            self.frame_id, self.latest_stamp = header.frame_id, seconds(header)
            self._samples.append((self.latest_stamp, value))

    def release(self, stamp: float, overshoot_s: float = 0.0) -> list[tuple[float, Value]]:
        """The samples up to `stamp`, and the next one if it is within `overshoot_s` of it."""
        queue = self._samples
        count = next(
            (len(queue) - n for n, (at, _) in enumerate(reversed(queue)) if at <= stamp), 0
        )
        taken = [queue.popleft() for _ in range(count)]
        samples = [sample for sample in taken if sample[0] <= stamp]
        if len(samples) < count:  # a wrong stamp, or the end of a bag that has looped
            self._node.warn(
                f"{self._topic.name}: a sample is skipped, as its stamp is out of order"
            )
        released_stamp = samples[-1][0] if samples else self._released_stamp
        if queue and released_stamp < stamp and queue[0][0] <= stamp + overshoot_s:
            samples.append(queue.popleft())
        if samples:
            self._released_stamp = samples[-1][0]
        return samples

    def check_clock(self, stamp: float) -> None:
        """Warns if the sensor has sent messages, but none near this frame. Call after `release`."""
        if self.frame_id is None or abs(stamp - self._released_stamp) <= MAX_CLOCK_DIFFERENCE_S:
            return
        name, age_s = self._topic.name, stamp - self.latest_stamp
        if age_s > MAX_CLOCK_DIFFERENCE_S:
            self._node.warn(
                f"the latest sample on {name} is {age_s:.1f} s older than the image: the sensor "
                "has stopped, or its stamps are from another clock"
            )
        elif self._samples and (lead_s := self._samples[0][0] - stamp) > MAX_CLOCK_DIFFERENCE_S:
            self._node.warn(f"the stamps on {name} are {lead_s:.1f} s ahead of the images'")

    def _poll(self) -> None:
        self.drain()
        if self._on_arrival:
            self._on_arrival()
