"""The recent samples of a sensor that is faster than the camera: an IMU, or the wheels."""

import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.kernels import kernel

MAX_SAMPLES = 16_384  # kept at least: 16 s at 1 kHz
_STRAY_S = 1.0
_FAULTS = ("is not finite", "is absurdly large", "is repeated or out of order")


class SampleBuffer:
    """Rows of a stamp in seconds and some values, in the order of their stamps."""

    def __init__(self, sensor: str, limits: ArrayLike) -> None:
        """`limits` has the largest magnitude that each value can have."""
        self._sensor, self._limits = sensor, np.array(limits, float)
        self._rows, self._count = np.empty((64, 1 + len(self._limits))), 0

    @property
    def rows(self) -> np.ndarray:
        return self._rows[: self._count]

    def clear(self) -> None:
        self._count = 0

    def between(self, start: float, end: float) -> np.ndarray:
        first, last = self.rows[:, 0].searchsorted((start, end), "right").tolist()
        return self._rows[first:last]

    def add(self, stamps: ArrayLike, *parts: tuple[ArrayLike | None, int]) -> None:
        """Each part is some values and how many make one sample. None is kept as NaN.

        Bad samples are skipped. The good ones are kept, and then InputError names the cause.
        """
        try:
            stamps = np.asarray(stamps, float).reshape(-1)
            rows, column = np.empty((len(stamps), self._rows.shape[1])), 1
            rows[:, 0], is_given = stamps, np.ones(len(self._limits), bool)
            for values, width in parts:
                if values is None:
                    values, is_given[column - 1 : column - 1 + width] = np.nan, False
                else:
                    values = np.asarray(values, float).reshape(len(stamps), width)
                rows[:, column : column + width] = values
                column += width
        except (TypeError, ValueError) as error:
            raise InputError(f"the {self._sensor} samples have the wrong shape: {error}") from None
        if self._count + len(rows) > len(self._rows):
            kept = self.rows[-MAX_SAMPLES:]
            self._rows, self._count = np.empty((2 * len(kept) + len(rows), column)), len(kept)
            self._rows[: len(kept)] = kept
        self._count, fault = _append(self._rows, self._count, rows, self._limits, is_given)
        if fault >= 0:
            raise InputError(f"a sample of the {self._sensor} {_FAULTS[fault]}, and is skipped")


@kernel
def _append(
    rows: np.ndarray, count: int, new: np.ndarray, limits: np.ndarray, is_given: np.ndarray
) -> tuple[int, int]:
    """Returns the new count, and the index of the last fault or -1."""
    fault = -1
    for row in new:
        is_finite, is_bounded = np.isfinite(row[0]), True
        for column in range(len(limits)):
            is_finite &= np.isfinite(row[column + 1]) or not is_given[column]
            is_bounded &= not abs(row[column + 1]) > limits[column]
        if not (is_finite and is_bounded):
            fault = 1 if is_finite else 0
            continue
        if count and row[0] <= rows[count - 1, 0]:
            fault = 2
            # One stamp far in the future must not shut out all that follow.
            is_stray = rows[count - 1, 0] - row[0] > _STRAY_S
            if not (is_stray and (count == 1 or row[0] > rows[count - 2, 0])):
                continue
            count -= 1
        for column in range(len(row)):
            rows[count, column] = row[column]
        count += 1
    return count, fault
