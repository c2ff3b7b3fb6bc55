"""Inverse depth of keypoints, from a depth image that is registered to theirs."""

import numpy as np

from feature_matching_ros.support.kernels import kernel

# Depth cameras triangulate, so their noise is about constant in inverse depth: Khoshelham and
# Elberink (2012) measured 0.0014 /m on a Kinect, and RealSense cameras are a few times worse.
_SENSOR_SIGMA = 0.003
_NEAREST_M, _FARTHEST_M = 0.05, 1000.0
_MAX_BEND = 0.05  # of the inverse depth


@kernel
def sample_depth(depth_m: np.ndarray, reach_px: int, keypoints: np.ndarray) -> None:
    """Fills in the inverse depths, but not on an object's edge, where either side may be meant."""
    for keypoint in keypoints:
        x, y = int(keypoint["u"]), int(keypoint["v"])
        if not _NEAREST_M < depth_m[y, x] < _FARTHEST_M:
            continue
        middle, bend, lines = 1 / depth_m[y, x], 0.0, 0
        for right, down in ((1, 0), (0, 1), (1, 1), (1, -1)):
            ahead = depth_m[y + down * reach_px, x + right * reach_px]
            behind = depth_m[y - down * reach_px, x - right * reach_px]
            if _NEAREST_M < ahead < _FARTHEST_M and _NEAREST_M < behind < _FARTHEST_M:
                # Inverse depth is linear across a plane, however slanted.
                bend = max(bend, abs(0.5 / ahead + 0.5 / behind - middle))
                lines += 1
        if lines >= 2 and bend < _MAX_BEND * middle + _SENSOR_SIGMA:
            keypoint["inverse_depth"] = middle
            keypoint["inverse_depth_sigma"] = np.hypot(_SENSOR_SIGMA, bend)
