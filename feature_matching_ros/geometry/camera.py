"""The rectified pinhole camera that every algorithm sees."""

import dataclasses

import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.support.errors import InputError

MAX_BASELINE_M = 5.0
_MIN_FOCAL_PX, _MAX_PX = 0.01, 1e7
_PAIR_ADVICE = (
    "calibrate the two cameras together, so that the right P[0, 3] is -fx x baseline, "
    "or connect the frames that their images name in TF"
)


@dataclasses.dataclass(frozen=True)
class Camera:
    """A rectified camera, in pixels. With a baseline, it is the left one of a stereo pair."""

    fx: float
    fy: float
    cx: float
    cy: float
    baseline_m: float = 0.0
    disparity_at_infinity_px: float = 0.0  # the left cx minus the right cx

    def __post_init__(self) -> None:
        is_bounded = all(abs(value) < _MAX_PX for value in dataclasses.astuple(self))
        if not is_bounded or min(self.fx, self.fy) < _MIN_FOCAL_PX:
            raise InputError(f"the camera is not calibrated: it is {self}")
        if self.baseline_m < 0:
            raise InputError(f"the baseline is {self.baseline_m:g} m: left and right are swapped")
        if self.baseline_m > MAX_BASELINE_M:
            raise InputError(f"the baseline is {self.baseline_m:g} m: is it in millimetres?")

    @classmethod
    def from_projections(cls, left: ArrayLike, right: ArrayLike | None = None) -> "Camera":
        """From the 3x4 projection matrices of `CameraInfo.p` or KITTI's `calib.txt`."""
        left_p = _projection(left)
        fx, fy, cx, cy = (float(left_p[at]) for at in ((0, 0), (1, 1), (0, 2), (1, 2)))
        camera = cls(fx, fy, cx, cy)
        if right is None:
            return camera
        right_p = _projection(right)
        if not are_rectified_pair(left_p, right_p):
            raise InputError(
                f"the left and right projections are no rectified pair: {_PAIR_ADVICE}"
            )
        # Drivers put the baseline in either matrix, so only their difference counts.
        baseline_m = float(left_p[0, 3] - right_p[0, 3]) / fx
        if baseline_m == 0:
            raise InputError(f"the baseline is zero in the two P matrices: {_PAIR_ADVICE}")
        return cls(fx, fy, cx, cy, baseline_m, cx - float(right_p[0, 2]))

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    def projections(self) -> tuple[np.ndarray, np.ndarray]:
        """The left and right 3x4 projection matrices."""
        left = np.column_stack([self.matrix, np.zeros(3)])
        right = left.copy()
        right[0, 2:] = self.cx - self.disparity_at_infinity_px, -self.fx * self.baseline_m
        return left, right

    def normalise(self, pixels: np.ndarray) -> np.ndarray:
        """Pixels (..., 2) as normalised coordinates (x / z, y / z)."""
        return (pixels - np.array([self.cx, self.cy])) / np.array([self.fx, self.fy])

    def project(self, points: np.ndarray) -> np.ndarray:
        """Points (..., 3) of the optical frame (x right, y down, z forward) as pixels (..., 2)."""
        normalised = points[..., :2] / points[..., 2:]
        return normalised * np.array([self.fx, self.fy]) + np.array([self.cx, self.cy])


def are_rectified_pair(left: np.ndarray, right: np.ndarray) -> bool:
    """Whether two 3x4 projections share their focal lengths, and their rows or their columns."""
    x, y = abs(left - right)[:2, 3]
    shared = (0, 1, 0 if y > x else 1), (0, 1, 2)
    return np.allclose(right[shared], left[shared], rtol=1e-3)


def _projection(matrix: ArrayLike) -> np.ndarray:
    values = np.asarray(matrix, float)
    if values.size != 12:
        raise InputError(f"a projection matrix has 3x4 numbers, not {values.shape}")
    return values.reshape(3, 4)
