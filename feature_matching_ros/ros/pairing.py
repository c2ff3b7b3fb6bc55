"""Pairs the two images of one exposure, and accounts for each first image that finds no partner."""

import collections
import math
from collections.abc import Callable
from typing import Any

from feature_matching_ros.geometry.alignment import MAX_SHARE_OF_PERIOD
from feature_matching_ros.ros.image_messages import ImageMessage
from feature_matching_ros.ros.topics import seconds

MIN_QUEUE = 10

Pair = tuple[ImageMessage, ImageMessage]


class Pairing:
    """`synchroniser` is one of `optional.synchronisers()`."""

    def __init__(
        self,
        synchroniser: Any,
        tolerance_s: float,
        queue_size: int,
        on_unpaired: Callable[[ImageMessage], None],
    ) -> None:
        self._heard_since_pair = [0, 0]
        self._kind, self._on_unpaired = synchroniser, on_unpaired
        self._queue_size = max(MIN_QUEUE, queue_size)
        self._given_tolerance_s = self.tolerance_s = tolerance_s
        self._unpaired: collections.deque[ImageMessage] = collections.deque()
        self._periods_s: collections.deque[float] = collections.deque(maxlen=5)
        self._recent = [collections.deque[float](maxlen=self._queue_size) for _ in range(2)]
        self._pairs: list[Pair] = []
        self._restart()

    def add(self, side: int, image: ImageMessage) -> Pair | None:
        """Side 0 is the first image, and 1 the right one or the depth."""
        stamp, recent = seconds(image.header), self._recent[side]
        if recent and stamp < recent[-1]:
            self._restart()  # a synchroniser forgets the earliest stamps first, and would stall
        elif recent and side == 0 and stamp > recent[-1]:
            self._follow_period(stamp - recent[-1])
        recent.append(stamp)
        self._heard_since_pair[side] += 1
        if side == 0:
            self._unpaired.append(image)
            if len(self._unpaired) > self._queue_size:
                self._give_up_oldest()
        self._synchroniser.add(side, image)
        return self._accept(self._pairs.pop()) if self._pairs else None

    def is_failing(self) -> bool:
        """Whether images come on both sides, and do not pair."""
        return min(self._heard_since_pair) >= 3

    def least_offset_s(self) -> float:
        """How near the recent stamps of the two sides come."""
        first, second = self._recent
        return min((abs(one - other) for one in first for other in second), default=math.inf)

    def _accept(self, pair: Pair) -> Pair | None:
        if pair[0] not in self._unpaired:
            return None
        while self._unpaired[0] is not pair[0]:
            self._give_up_oldest()
        self._unpaired.popleft()
        self._heard_since_pair = [0, 0]
        return pair

    def _follow_period(self, period_s: float) -> None:
        self._periods_s.append(period_s)
        usual_s = sorted(self._periods_s)[len(self._periods_s) // 2]
        tolerance_s = min(self._given_tolerance_s, MAX_SHARE_OF_PERIOD * usual_s)
        if not math.isclose(tolerance_s, self.tolerance_s, rel_tol=0.05):
            self.tolerance_s = tolerance_s
            self._synchroniser.allow(tolerance_s)

    def _give_up_oldest(self) -> None:
        self._on_unpaired(self._unpaired.popleft())

    def _restart(self) -> None:
        while self._unpaired:
            self._give_up_oldest()
        for recent in self._recent:
            recent.clear()
        # The callback only takes note, as message_filters deadlocks if one raises.
        self._synchroniser = self._kind(lambda *pair: self._pairs.append(pair), self._queue_size)
        self._synchroniser.allow(self.tolerance_s)
