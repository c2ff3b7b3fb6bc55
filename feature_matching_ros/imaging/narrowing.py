"""From 16 bits to 8. No message or file says which part of the 16 bits a sensor uses."""

from typing import NamedTuple

import cv2
import numpy as np

_SAMPLES = 4096
_MARGIN = 0.1  # of the histogram's width, left free at each end of a new window


class Window(NamedTuple):
    """The counts that become 0 to 255."""

    start: float
    counts_per_level: float

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        if not self.start and self.counts_per_level in (1, 4, 16, 64, 256):
            return (pixels >> int(np.log2(self.counts_per_level))).clip(0, 255).astype(np.uint8)
        gain = 1 / self.counts_per_level
        return cv2.addWeighted(pixels, gain, pixels, 0, -self.start * gain, dtype=cv2.CV_8U)

    def suits(self, low: float, high: float) -> bool:
        first, last = ((count - self.start) / self.counts_per_level for count in (low, high))
        return 0 <= first <= last <= 255 and (last - first > 96 or self.counts_per_level == 1)


class Narrower:
    """Chooses the window for each image of one camera or pair.

    An ordinary image starts near zero. It is scaled by the highest bit seen so far, so that a dark
    frame stays dark. A thermal image is a narrow band on a large offset. That band is stretched,
    and its window is kept while it suits, so that the brightness does not flicker.
    """

    def __init__(self) -> None:
        self._bits = 8
        self._windows: dict[int, Window] = {}

    def window(self, pixels: np.ndarray, side: int = 0) -> Window:
        """`side` is 1 for a pair's second camera, which shares the first one's window if it can."""
        low, high = _band(pixels)
        if 3 * low > high > 255:
            kept = (self._windows.get(each) for each in (0, side))
            window = next((each for each in kept if each and each.suits(low, high)), None)
            if window is None:
                counts_per_level = max(1.0, (high - low) * (1 + 2 * _MARGIN) / 255)
                window = Window(round((low + high - 255 * counts_per_level) / 2), counts_per_level)
            self._windows[side] = window
            return window
        bits = int(pixels.max()).bit_length()
        self._bits = max(self._bits, bits + bits % 2)
        return Window(0, 1 << (self._bits - 8))


def _band(pixels: np.ndarray) -> tuple[float, float]:
    """The counts of the scene, without dead pixels or a small, very hot object."""
    step = max(1, round(np.sqrt(pixels.size / _SAMPLES))) | 1  # odd, to meet all Bayer colours
    samples = np.sort(pixels[::step, ::step], axis=None)
    low, high = (int(samples[len(samples) * tenths // 10]) for tenths in (1, 9))
    reach = 2 * (high - low) or np.inf
    scene = samples[(samples >= low - reach) & (samples <= high + reach)]
    return float(scene[len(scene) // 100]), float(scene[len(scene) * 99 // 100])
