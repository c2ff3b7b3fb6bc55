"""How far a pair's rows are apart, as after a knock or with an old calibration.

The offset is a plane over the image: the right camera's pitch, roll and focal length.
"""

from collections.abc import Callable

import numpy as np

from feature_matching_ros.support.formulas import invert_symmetric
from feature_matching_ros.support.kernels import borrowing, kernel

MAX_OFFSET = 0.025  # of the focal length
_PROBES = 100
_SUDDEN_FALL = 0.7  # in the share of keypoints that match
_FRAMES_BETWEEN_SEARCHES = 10
_LEAST_MATCHES, _CLEAR_GAIN = 12, 1.3
_USUAL_FRAMES = 200
_ZOOM_STEP_PX = 0.03  # a knock changes no focal length, but a camera that lags looks as if it did
_DAMPING = 20.0  # the present plane counts as this many matches

# Takes windows and a plane, and gives the rows of `measure_disparity`.
Measure = Callable[[np.ndarray, np.ndarray], np.ndarray]


class RowOffset:
    """`plane` is the offset in fine pixels at the image's centre, and its change to two edges."""

    def __init__(self) -> None:
        self.plane = np.zeros(3)
        self.usual_plane, self._frames = np.zeros(3), 0  # its mean over many frames
        self._usual_share, self._frames_to_search = 1.0, 0

    def measure(
        self,
        measure: Measure,
        windows: np.ndarray,
        shape: tuple[int, ...],
        focal_px: float,
        step: int,
    ) -> np.ndarray:
        """Matches the windows, and follows the offset. When few match, it searches for it anew."""
        measured = measure(windows, self.plane)
        share = _count(measured) / max(len(windows), 1)
        self._frames_to_search -= 1
        if share < _SUDDEN_FALL * self._usual_share and self._frames_to_search <= 0:
            self._frames_to_search = _FRAMES_BETWEEN_SEARCHES
            if self._search(measure, windows, MAX_OFFSET * focal_px, step):
                for _ in range(3):
                    _refit(measure(windows, self.plane), windows, shape[0], shape[1], self.plane)
                measured = measure(windows, self.plane)
        self._usual_share += 0.1 * (share - self._usual_share)
        _refit(measured, windows, shape[0], shape[1], self.plane)
        self._frames = min(self._frames + 1, _USUAL_FRAMES)
        _clip_and_average(self.plane, 2 * MAX_OFFSET * focal_px, self.usual_plane, self._frames)
        return measured

    def roll(self, shape: tuple[int, ...]) -> float:
        """The angle in radians by which the right image is turned clockwise."""
        return 2 * float(self.plane[1]) / shape[1]

    def _search(self, measure: Measure, windows: np.ndarray, reach_px: float, step: int) -> bool:
        probes = windows[:: len(windows) // _PROBES + 1].copy()
        reach = int(min(reach_px / step, 16)) + 1
        planes = [
            self.plane,
            *(np.array([step * row, 0.0, 0.0]) for row in range(-reach, reach + 1)),
        ]
        counts = [_count(measure(probes, plane)) for plane in planes]
        if max(counts) < max(_LEAST_MATCHES, _CLEAR_GAIN * counts[0]):
            return False
        self.plane = planes[int(np.argmax(counts))]
        return True


@borrowing
def _count(measured: np.ndarray) -> int:
    count = 0
    for index in range(len(measured)):
        count += not np.isnan(measured[index, 0])
    return count


@borrowing
def _clip_and_average(plane: np.ndarray, limit: float, mean: np.ndarray, frames: int) -> None:
    for axis in range(3):
        plane[axis] = min(max(plane[axis], -limit), limit)
        mean[axis] += (plane[axis] - mean[axis]) / frames


@kernel
def _refit(
    measured: np.ndarray, windows: np.ndarray, height: int, width: int, plane: np.ndarray
) -> None:
    """One step of robust least squares, on what the matches have left of the offset."""
    count, xx, yy, sum_x, sum_y, xy = _DAMPING, _DAMPING, _DAMPING, 0.0, 0.0, 0.0
    total = by_x = by_y = 0.0
    for index in range(len(measured)):
        residual = measured[index, 2]
        if not np.isnan(residual):
            x, y = 2 * windows[index, 0] / width - 1, 2 * windows[index, 1] / height - 1
            weight = 1 / (1 + residual * residual)
            count, sum_x, sum_y = count + weight, sum_x + weight * x, sum_y + weight * y
            xx, xy, yy = xx + weight * x * x, xy + weight * x * y, yy + weight * y * y
            residual *= weight
            total, by_x, by_y = total + residual, by_x + residual * x, by_y + residual * y
    a, b, c, d, e, f = invert_symmetric(count, sum_x, sum_y, xx, xy, yy)
    plane[0] += a * total + b * by_x + c * by_y
    plane[1] += b * total + d * by_x + e * by_y
    plane[2] += min(max(c * total + e * by_x + f * by_y, -_ZOOM_STEP_PX), _ZOOM_STEP_PX)
