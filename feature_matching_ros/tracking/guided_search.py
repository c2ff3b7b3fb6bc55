"""Nearest neighbours by Hamming distance, each inside its own box of the image."""

import numpy as np

from feature_matching_ros.matching.bits import hamming_256
from feature_matching_ros.support.kernels import kernel
from feature_matching_ros.support.lanes import bits, first_bit, load

_RUN = 32
_FAR = 256


@kernel
def match_in_boxes(
    descriptors: np.ndarray,
    boxes: np.ndarray,
    old_descriptors: np.ndarray,
    old_pixels: np.ndarray,
    max_distance: int,
    ratio: float,
) -> np.ndarray:
    """The old row of each new one, or -1; one to one. Old rows run from the top of the image down.

    Descriptors are rows of four 64-bit words.
    """
    count = len(old_pixels)
    us, vs = np.full(count + _RUN, np.nan, np.float32), np.full(count + _RUN, np.nan, np.float32)
    for old in range(count):
        us[old], vs[old] = old_pixels[old, 0], old_pixels[old, 1]
    partners = np.full(len(boxes), -1)
    claimant, claimed_at = np.full(count, -1), np.full(count, _FAR)
    for new in range(len(boxes)):
        left, top, right, bottom = boxes[new, 0], boxes[new, 1], boxes[new, 2], boxes[new, 3]
        best, least, second = -1, _FAR, _FAR
        start = 0
        while start + _RUN < count and vs[start + _RUN] < top:
            start += _RUN
        while start < count and vs[start] <= bottom:
            u, v = load(us, start, _RUN), load(vs, start, _RUN)
            inside = bits((u > left) & (u < right) & (v > top) & (v < bottom))
            while inside:
                old = start + first_bit(inside)
                inside &= inside - 1
                distance = hamming_256(descriptors[new], old_descriptors[old])
                second = min(second, max(distance, least))
                best = old if distance < least else best
                least = min(distance, least)
            start += _RUN
        if least <= max_distance and least < ratio * second and least < claimed_at[best]:
            if claimant[best] >= 0:
                partners[claimant[best]] = -1
            partners[new], claimant[best], claimed_at[best] = best, new, least
    return partners
