"""How the errors of a camera's calibration change an observation (x, y, inverse depth).

The errors are small, so the model is linear in them: observed = ideal + Jacobian @ errors.
"""

from typing import Any

import numpy as np

from feature_matching_ros.support.kernels import inlined

# Shares of the focal length; the principal point in focal lengths; the first radial coefficient;
# and a rolling shutter's seconds for each focal length down the image.
FOCAL_LENGTH, ASPECT_RATIO, CENTER_X, CENTER_Y, RADIAL_DISTORTION, READOUT_TIME = range(6)
# A share of every inverse depth; the right camera's yaw and focal length relative to the left
# one's; a yaw that its principal point cancels in the image's centre; and how much later it
# exposes. A depth camera counts as a pair with a 1 m baseline.
# The rows show its roll, so the extractor has corrected that.
DEPTH_SCALE, STEREO_YAW, STEREO_FOCAL_LENGTH, STEREO_KEYSTONE, STEREO_LAG, PARAMETERS = range(6, 12)


@inlined
def calibration_jacobian(
    x: float, y: float, inverse_depth: float, twists: np.ndarray, slot: int, baseline_m: float
) -> tuple[Any, Any, Any]:
    """A row each for x, y and the inverse depth. A twist is the camera's, in its own frame."""
    vx, vy, vz = twists[slot, 0], twists[slot, 1], twists[slot, 2]
    wx, wy, wz = twists[slot, 3], twists[slot, 4], twists[slot, 5]
    flow_x = inverse_depth * (x * vz - vx) + x * y * wx - (1 + x * x) * wy + y * wz
    flow_y = inverse_depth * (y * vz - vy) + (1 + y * y) * wx - x * y * wy - x * wz
    radius_squared, right_x = x * x + y * y, x - baseline_m * inverse_depth
    by_lens = inverse_depth if baseline_m > 0 else 0.0  # a disparity is measured through the lens
    per_angle = 1 / baseline_m if baseline_m > 0 else 1.0
    right_flow = inverse_depth * (right_x * vz - vx + baseline_m * right_x * -wy) + y * wz
    right_flow += right_x * y * wx - (1 + right_x * right_x) * wy
    by_lag = -right_flow * per_angle if baseline_m > 0 else 0.0
    of_x = (x, 0.0, 1.0, 0.0, x * radius_squared, y * flow_x, 0.0, 0.0, 0.0, 0.0, 0.0)
    of_y = (y, y, 0.0, 1.0, y * radius_squared, y * flow_y, 0.0, 0.0, 0.0, 0.0, 0.0)
    of_lens = (by_lens, 0.0, 0.0, 0.0, by_lens * (3 * x * x + y * y), 0.0, inverse_depth)
    by_keystone = right_x * right_x * per_angle
    of_pair = (per_angle + by_keystone, right_x * per_angle, by_keystone, by_lag)
    return of_x, of_y, of_lens + of_pair


@inlined
def calibration_effect(row: Any, errors: np.ndarray) -> float:
    effect = 0.0
    for index in range(PARAMETERS):
        effect += row[index] * errors[index]
    return effect
