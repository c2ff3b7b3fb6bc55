"""The table of one image's keypoints. Its rows spare the matcher the image and the camera."""

import numpy as np

from feature_matching_ros.support.kernels import inlined

MAX_KEYPOINTS = 20_000
PATCH = 16
DESCRIPTOR_BYTES = 32

KEYPOINT = np.dtype(
    [
        ("u", "f4"),  # pixels of the rectified left image
        ("v", "f4"),
        ("x", "f4"),  # x / z and y / z in the optical frame
        ("y", "f4"),
        ("inverse_depth", "f4"),  # 1 / z in 1/m; NaN where unknown
        ("sigma", "f4"),  # of x and y: the camera's own error, which no matching removes
        ("inverse_depth_sigma", "f4"),  # NaN without a depth sensor, infinite where it failed
        ("baseline", "f4"),  # in metres, of the stereo pair that measured the depth; else 0
        ("strength", "f4"),  # the mean squared gradient in the corner's weaker direction
        ("fx", "f4"),  # pixels to a unit of x and of y
        ("fy", "f4"),
        ("patch_step", "f4"),  # pixels between the patch's samples
        ("descriptor", "u1", (DESCRIPTOR_BYTES,)),
        ("patch", "u1", (PATCH * PATCH,)),  # smoothed grey values around (u, v), row by row
    ]
)


@inlined
def off_axis_factor(x: float, y: float) -> float:
    """How much larger errors are than in the middle: lens models fit worst at the edges."""
    return np.sqrt(1 + 5 * (x * x + y * y))
