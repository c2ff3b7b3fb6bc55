"""A whole path in a bounded number of poses."""

import math
from typing import Generic, TypeVar

import numpy as np

Item = TypeVar("Item")

FIRST_SPACING_M = 0.05


class ThinnedPath(Generic[Item]):
    """Keeps evenly spaced items along a path, and the latest one. The spacing grows as needed."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._spacing_m = capacity, FIRST_SPACING_M
        self._kept: list[tuple[np.ndarray, Item]] = []

    @property
    def items(self) -> list[Item]:
        return [item for _, item in self._kept]

    def add(self, position: np.ndarray, item: Item) -> None:
        self._extend(position, item)
        while len(self._kept) > self._capacity:
            self._spacing_m *= 1.5
            previous, self._kept = self._kept, []
            for entry in previous:
                self._extend(*entry)

    def _extend(self, position: np.ndarray, item: Item) -> None:
        kept = self._kept
        if len(kept) >= 2 and math.dist(kept[-1][0], kept[-2][0]) < self._spacing_m:
            kept.pop()
        kept.append((position, item))
