"""Whether a depth image holds z, as REP 118 asks, or the range along each ray.

Along a straight row of pixels, the inverse of z changes linearly on any plane. The inverse of the
range does not. So the interpretation that finds more flat stretches is the right one.
"""

import numpy as np

_POINTS = 7  # in a stretch
_GRID = 48  # samples along the longer side
_MIN_VOTES, _MIN_MAJORITY = 25, 8


def ray_lengths(matrix: np.ndarray, width: int, height: int) -> np.ndarray:
    """Each pixel's range for a z of 1, as (height, width), from a 3x3 camera matrix."""
    rows, columns = np.ogrid[:height, :width]
    x, y = (columns - matrix[0, 2]) / matrix[0, 0], (rows - matrix[1, 2]) / matrix[1, 1]
    return np.sqrt(1 + x**2 + y**2).astype(np.float32)


def is_range(depth_m: np.ndarray, lengths: np.ndarray) -> bool | None:
    """Whether the depth is the range along each ray. `lengths` is from `ray_lengths`.

    None if the scene has too few flat surfaces to decide.
    """
    as_z, as_range = _votes(depth_m, lengths)
    if max(as_z, as_range) < max(_MIN_VOTES, _MIN_MAJORITY * min(as_z, as_range)):
        return None
    return as_range > as_z


def _votes(depth_m: np.ndarray, lengths: np.ndarray) -> tuple[int, int]:
    step = max(1, max(depth_m.shape) // _GRID)
    depth_m, lengths = (each[step // 2 :: step, step // 2 :: step] for each in (depth_m, lengths))
    with np.errstate(all="ignore"):
        inverse = np.where((depth_m > 0) & np.isfinite(depth_m), 1 / depth_m, np.nan)
    if min(inverse.shape) < 2 * _POINTS:
        return 0, 0
    as_z, as_range = _unevenness(inverse), _unevenness(inverse * lengths)
    return int((3 * as_z < as_range).sum()), int((3 * as_range < as_z).sum())


def _unevenness(inverse: np.ndarray) -> np.ndarray:
    """The relative RMS distance from a straight line of each stretch, in rows and in columns."""
    line = np.linalg.qr(np.vander(np.arange(_POINTS), 2))[0]
    windows = np.lib.stride_tricks.sliding_window_view
    stretches = np.concatenate(
        [
            windows(grid, 2 * _POINTS - 1, axis=1)[..., ::2].reshape(-1, _POINTS)
            for grid in (inverse, inverse.T)
        ]
    )
    return (stretches - stretches @ line @ line.T).std(axis=1) / stretches.mean(axis=1)
