"""Pairs the two images of each exposure by their stamps, for nodes and recordings alike."""

import collections
import math
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

SYNC_TOLERANCE_S = 0.012
FAILING_AFTER_FRAMES = 3
_MAX_SHARE_OF_PERIOD = 0.35  # further apart, two stamps may be of neighbouring exposures


class Stamped(Protocol):
    @property
    def stamp_ns(self) -> int: ...


Image = TypeVar("Image", bound=Stamped)


def tolerance_at(given_s: float, period_s: float) -> float:
    """How far apart the two stamps of one exposure may be, at this frame period."""
    return min(given_s, _MAX_SHARE_OF_PERIOD * period_s)


class NearestStamps:
    """A synchroniser of two streams, where `message_filters` is not used."""

    def __init__(self, on_pair: Callable[[Any, Any], None], queue_size: int) -> None:
        self._on_pair, self._queue_size, self._tolerance_ns = on_pair, queue_size, 0.0
        self._waiting: tuple[dict[int, Any], dict[int, Any]] = {}, {}

    def allow(self, tolerance_s: float) -> None:
        self._tolerance_ns = 1e9 * tolerance_s

    def add(self, side: int, image: Stamped) -> None:
        own, others = self._waiting[side], self._waiting[1 - side]
        nearest = min(others, key=lambda other: abs(other - image.stamp_ns), default=None)
        if nearest is not None and abs(nearest - image.stamp_ns) < self._tolerance_ns:
            partner = others.pop(nearest)
            self._on_pair(*((partner, image) if side else (image, partner)))
            return
        own[image.stamp_ns] = image
        if len(own) > self._queue_size:
            del own[min(own)]


class Pairing(Generic[Image]):
    """Side 0 is the left image, and side 1 the right one or the depth. Images compare by identity.

    Each left image is either paired or passed to `on_unpaired`, in the order of arrival. One side
    may lag the other by `max_waiting` images.

    A full synchroniser forgets its earliest stamp, so it would stall once the stamps jump back.
    Here the image that arrived first is dropped, and the synchroniser is rebuilt without it.
    """

    def __init__(
        self,
        tolerance_s: float,
        max_waiting: int,
        on_unpaired: Callable[[Image], None],
        synchroniser: Any = NearestStamps,
    ) -> None:
        self._kind, self._on_unpaired, self._max_waiting = synchroniser, on_unpaired, max_waiting
        self._given_tolerance_s = self.tolerance_s = tolerance_s
        self._waiting: tuple[list[Image], list[Image]] = [], []
        self._periods_s: collections.deque[float] = collections.deque(maxlen=5)
        self._last_stamp_ns = math.inf
        self._pairs: list[tuple[Image, Image]] = []
        self._rebuild()

    def add(self, side: int, image: Image) -> tuple[Image, Image] | None:
        """The pair that this image completes, if any."""
        if side == 0:
            self._follow_period(image.stamp_ns)
        self._waiting[side].append(image)
        self._synchroniser.add(side, image)
        pair = self._pairs.pop() if self._pairs else None
        dropped = 0
        if pair:
            for each_side, paired in enumerate(pair):
                dropped += self._drop(each_side, self._waiting[each_side].index(paired))
                self._waiting[each_side].remove(paired)
        elif len(self._waiting[side]) > self._max_waiting:
            dropped = self._drop(side, 1)
        if dropped:
            self._rebuild()
        return pair

    def finish(self) -> None:
        """At the end of a recording, the images that still wait have no partner."""
        self._drop(0, len(self._waiting[0]))

    def is_failing(self) -> bool:
        """Whether images come on both sides, and do not pair."""
        return min(map(len, self._waiting)) >= FAILING_AFTER_FRAMES

    def least_offset_s(self) -> float:
        """The smallest difference between the stamps of the two sides, while it is failing."""
        first, second = self._waiting
        return min(abs(one.stamp_ns - other.stamp_ns) for one in first for other in second) / 1e9

    def _follow_period(self, stamp_ns: int) -> None:
        period_s, self._last_stamp_ns = (stamp_ns - self._last_stamp_ns) / 1e9, stamp_ns
        if period_s > 0:
            self._periods_s.append(period_s)
            median_s = sorted(self._periods_s)[len(self._periods_s) // 2]
            tolerance_s = tolerance_at(self._given_tolerance_s, median_s)
            if not math.isclose(tolerance_s, self.tolerance_s, rel_tol=0.05):
                self.tolerance_s = tolerance_s
                self._synchroniser.allow(tolerance_s)

    def _drop(self, side: int, count: int) -> int:
        for _ in range(count):
            image = self._waiting[side].pop(0)
            if side == 0:
                self._on_unpaired(image)
        return count

    def _rebuild(self) -> None:
        # The callback only stores the pair, as message_filters deadlocks if a callback raises.
        self._synchroniser = self._kind(
            lambda *pair: self._pairs.append(pair), self._max_waiting + 1
        )
        for side, images in enumerate(self._waiting):  # nothing pairs before a tolerance is allowed
            for image in images:
                self._synchroniser.add(side, image)
        self._synchroniser.allow(self.tolerance_s)
