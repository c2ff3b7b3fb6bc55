"""True poses at the stamps of the frames."""

import numpy as np

SAME_STAMP_S = 0.002
MAX_GAP_S = 0.25  # motion is not linear over a longer one, unless the truth is that slow anyway


def interpolated_poses(
    stamps_ns: np.ndarray, poses: np.ndarray, wanted_stamps_ns: np.ndarray
) -> np.ndarray:
    """(m, 4, 4) poses from (n, 4, 4) poses with increasing stamps.

    A pose is NaN outside the stamps and in a gap, as where motion capture lost the vehicle.
    """
    result = np.full((len(wanted_stamps_ns), 4, 4), np.nan)
    if len(stamps_ns) < 2:
        return result
    after = np.searchsorted(stamps_ns, wanted_stamps_ns).clip(1, len(stamps_ns) - 1)
    since_s = (wanted_stamps_ns - stamps_ns[after - 1]) / 1e9
    until_s = (stamps_ns[after] - wanted_stamps_ns) / 1e9
    max_gap_s = max(MAX_GAP_S, 2.5 * np.median(np.diff(stamps_ns)) / 1e9)
    is_between = (since_s >= 0) & (until_s >= 0) & (since_s + until_s <= max_gap_s)
    is_known = is_between | (np.minimum(abs(since_s), abs(until_s)) <= SAME_STAMP_S)
    shares = (since_s / np.maximum(since_s + until_s, 1e-9)).clip(0, 1)[:, None, None]
    blended = ((1 - shares) * poses[after - 1] + shares * poses[after])[is_known]
    left, _, right = np.linalg.svd(blended[:, :3, :3])  # the nearest rotation: the chordal mean
    blended[:, :3, :3] = left @ right
    result[is_known] = blended
    return result
