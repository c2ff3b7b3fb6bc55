"""Inverse depth of keypoints, from a depth image that is registered to theirs."""

import numpy as np

from feature_matching_ros.support.kernels import inlined, kernel

# Depth cameras triangulate, so their noise is about constant in inverse depth: Khoshelham and
# Elberink (2012) measured this much on a Kinect.
_SENSOR_SIGMA = 0.0014
_NEAREST_M, _FARTHEST_M = 0.05, 1000.0
_MAX_BEND = 0.05  # of the inverse depth


@kernel
def sample_depth(depth_m: np.ndarray, reach_px: int, keypoints: np.ndarray) -> None:
    """Fills in the inverse depths, but not on an object's edge, where either side may be meant."""
    for keypoint in keypoints:
        x, y = int(keypoint["u"]), int(keypoint["v"])  # it lies between this pixel and the next
        middle, bend, lines = _mean_inverse(depth_m, x + 1, y + 1, x, y), 0.0, 0
        for right, down in ((1, 0), (0, 1), (1, 1), (1, -1)):
            across, along = right * reach_px, down * reach_px
            ends = _mean_inverse(depth_m, x + 1 + across, y + 1 + along, x - across, y - along)
            if ends > 0:  # inverse depth is linear across a plane, however slanted
                bend, lines = max(bend, abs(ends - middle)), lines + 1
        if middle > 0 and lines >= 2 and bend < _MAX_BEND * middle + 2 * _SENSOR_SIGMA:
            keypoint["inverse_depth"] = middle
            keypoint["inverse_depth_sigma"] = np.hypot(_SENSOR_SIGMA, bend)


@inlined
def _mean_inverse(depth_m: np.ndarray, x: int, y: int, other_x: int, other_y: int) -> float:
    """Of two pixels, or 0 where either has no depth."""
    one, other = depth_m[y, x], depth_m[other_y, other_x]
    are_known = _NEAREST_M < one < _FARTHEST_M and _NEAREST_M < other < _FARTHEST_M
    return 0.5 / one + 0.5 / other if are_known else 0.0
