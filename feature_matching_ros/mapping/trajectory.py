"""A drive's optimised trajectory: the keyframes' corrections, spread over the odometry."""

import numpy as np

from feature_matching_ros.optimization import pose_arrays

# A row for each keyframe of a drive. Poses are of the base, as the top three rows of a 4x4.
TRAJECTORY = np.dtype(
    [
        ("stamp", "f8"),
        ("map_from_base", "f8", 12),  # NaN in a part that is not joined to the map
        ("odom_from_base", "f8", 12),
        ("loop_end", "f8", 3),  # where the keyframe is that this one closed a loop with, or NaN
        ("continues", "u4"),  # 1 if the odometry was unbroken since the row before
        ("keyframe", "u4"),  # its node in the pose graph
    ]
)
_SAME_STAMP_S = 1e-4


def optimized_poses(
    table: np.ndarray, stamps: np.ndarray, odom_from_base: np.ndarray
) -> np.ndarray:
    """(n, 4, 4) `map_from_base` for the odometry's (n,) stamps and (n, 4, 4) poses.

    `table` has TRAJECTORY rows. A pose is NaN where its part is not joined to the map.
    """
    if not (len(table) and len(stamps)):
        return np.full((len(stamps), 4, 4), np.nan)
    stamps, odom_from_base = np.asarray(stamps, float), np.asarray(odom_from_base, float)
    map_from_odom = _poses(table["map_from_base"]) @ pose_arrays.inverse(
        _poses(table["odom_from_base"])
    )
    before = (np.searchsorted(table["stamp"], stamps + _SAME_STAMP_S) - 1).clip(0)
    after = (before + 1).clip(max=len(table) - 1)
    after = np.where(table["continues"][after], after, before)
    start, end = table["stamp"][before], table["stamp"][after]
    shares = ((stamps - start) / np.maximum(end - start, _SAME_STAMP_S)).clip(0, 1)
    early, late = (map_from_odom[rows] @ odom_from_base for rows in (before, after))
    differences = pose_arrays.error(pose_arrays.between(early, late))
    return early @ pose_arrays.exp(shares[:, None] * differences)


def loop_segments(table: np.ndarray) -> np.ndarray:
    """(k, 2, 3): the two ends of each loop closure, in the map."""
    ends = np.stack([_poses(table["map_from_base"])[:, :3, 3], table["loop_end"]], axis=1)
    return ends[np.isfinite(ends).all(axis=(1, 2))]


def _poses(rows: np.ndarray) -> np.ndarray:
    return np.hstack([rows, np.tile([0, 0, 0, 1], (len(rows), 1))]).reshape(-1, 4, 4)
