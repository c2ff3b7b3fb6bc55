"""The absolute trajectory error (ATE) of the TUM RGB-D and EuRoC benchmarks."""

import numpy as np

MIN_POSES = 3


def absolute_trajectory_error(poses: np.ndarray, truth: np.ndarray) -> float | None:
    """The RMS position error in metres, after the best rigid alignment, without scale.

    Both are (n, 4, 4) poses of the same frame, each in its own fixed frame. Rows with NaN are left
    out. The result is None if fewer than three remain.
    """
    count = min(len(poses), len(truth))
    positions = np.array([poses[:count, :3, 3], truth[:count, :3, 3]])
    positions = positions[:, np.isfinite(positions).all(axis=(0, 2))]
    if positions.shape[1] < MIN_POSES:
        return None
    estimated, true = positions - positions.mean(axis=1, keepdims=True)
    # Kabsch's algorithm. SciPy's warns about a straight path, whose error is still well defined.
    left, _, right = np.linalg.svd(true.T @ estimated)
    rotation = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
    return float(np.sqrt(np.mean(np.sum((estimated @ rotation.T - true) ** 2, axis=1))))
