"""What a keypoint looks like: an upright binary descriptor to find it, a patch to pin it down."""

import numpy as np

from feature_matching_ros.support.kernels import borrowing
from feature_matching_ros.support.lanes import WINDOW, bits, load, load_window, store
from feature_matching_ros.tracking.keypoints import PATCH

# Each pair of coarse 8x8 windows, at these (x, y) from the keypoint's own, gives 64 comparisons.
_COMPARED = np.array([[-4, -1, 0, -1], [1, -4, 1, 0], [-3, 4, 0, 1], [4, 4, 1, 1]])


@borrowing
def describe(
    fine: np.ndarray, coarse: np.ndarray, step: int, windows: np.ndarray, keypoints: np.ndarray
) -> None:
    """Fills in the descriptors and patches. `windows` are top left pixels in the fine image."""
    fine_width, width = fine.shape[1], coarse.shape[1]
    rim = (PATCH - WINDOW) // 2
    for index in range(len(windows)):
        x, y = windows[index, 0], windows[index, 1]
        keypoint = keypoints[index]
        for row in range(PATCH):
            values = load(fine, (y - rim + row) * fine_width + x - rim, PATCH)
            store(keypoint["patch"], row * PATCH, values)
        half = WINDOW // 2
        at = ((y + half) // step - half) * width + (x + half) // step - half
        for pair in range(len(_COMPARED)):
            first = load_window(coarse, at + _COMPARED[pair, 1] * width + _COMPARED[pair, 0], width)
            second = load_window(
                coarse, at + _COMPARED[pair, 3] * width + _COMPARED[pair, 2], width
            )
            word = bits(first > second)
            for byte in range(8):
                keypoint["descriptor"][8 * pair + byte] = word >> 8 * byte
