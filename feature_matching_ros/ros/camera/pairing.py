"""Pairs the two images of one exposure, and accounts for each first image that finds no partner."""

import collections
import math
from collections.abc import Callable
from typing import Any

from feature_matching_ros.imaging.pairing import tolerance_at
from feature_matching_ros.ros.camera.image_messages import ImageMessage
from feature_matching_ros.ros.messages.topics import seconds

MAX_LAG_FRAMES = 5  # of one side behind the other, besides what the subscriptions hold
FAILING_AFTER_FRAMES = 3

Pair = tuple[ImageMessage, ImageMessage]


class Pairing:
    """`synchroniser` is one of `optional.synchronisers()`.

    A full synchroniser forgets its earliest stamp, so it stalls once the stamps jump back. Here
    images are given up in the order of their arrival, and it is then made anew without them.
    """

    def __init__(
        self,
        synchroniser: Any,
        tolerance_s: float,
        depth: int,
        on_unpaired: Callable[[ImageMessage], None],
    ) -> None:
        self._kind, self._on_unpaired = synchroniser, on_unpaired
        self._most_waiting = depth + MAX_LAG_FRAMES
        self._given_tolerance_s = self.tolerance_s = tolerance_s
        self._waiting: tuple[list[ImageMessage], list[ImageMessage]] = [], []
        self._periods_s: collections.deque[float] = collections.deque(maxlen=5)
        self._last_stamp = math.inf
        self._pairs: list[Pair] = []
        self._rebuild()

    def add(self, side: int, image: ImageMessage) -> Pair | None:
        """Side 0 is the first image, and 1 the right one or the depth."""
        if side == 0:
            self._follow_period(seconds(image.header))
        self._waiting[side].append(image)
        self._synchroniser.add(side, image)
        pair = self._pairs.pop() if self._pairs else None
        given_up = 0
        if pair:
            for each_side, paired in enumerate(pair):
                given_up += self._give_up(each_side, self._waiting[each_side].index(paired))
                self._waiting[each_side].remove(paired)
        elif len(self._waiting[side]) > self._most_waiting:
            given_up = self._give_up(side, 1)
        if given_up:
            self._rebuild()
        return pair

    def is_failing(self) -> bool:
        """Whether images come on both sides, and do not pair."""
        return min(map(len, self._waiting)) >= FAILING_AFTER_FRAMES

    def least_offset_s(self) -> float:
        """How near the stamps of the two sides come, while it is failing."""
        first, second = ([seconds(image.header) for image in side] for side in self._waiting)
        return min(abs(one - other) for one in first for other in second)

    def _follow_period(self, stamp: float) -> None:
        period_s, self._last_stamp = stamp - self._last_stamp, stamp
        if period_s > 0:
            self._periods_s.append(period_s)
            usual_s = sorted(self._periods_s)[len(self._periods_s) // 2]
            tolerance_s = tolerance_at(self._given_tolerance_s, usual_s)
            if not math.isclose(tolerance_s, self.tolerance_s, rel_tol=0.05):
                self.tolerance_s = tolerance_s
                self._synchroniser.allow(tolerance_s)

    def _give_up(self, side: int, count: int) -> int:
        for _ in range(count):
            image = self._waiting[side].pop(0)
            if side == 0:
                self._on_unpaired(image)
        return count

    def _rebuild(self) -> None:
        # The callback only takes note, as message_filters deadlocks if one raises.
        self._synchroniser = self._kind(
            lambda *pair: self._pairs.append(pair), self._most_waiting + 1
        )
        for side, images in enumerate(self._waiting):  # nothing pairs before a tolerance is allowed
            for image in images:
                self._synchroniser.add(side, image)
        self._synchroniser.allow(self.tolerance_s)
