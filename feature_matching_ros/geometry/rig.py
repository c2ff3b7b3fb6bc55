"""The calibration of a whole sensor, and stereo rectification from its extrinsics."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.imu import ImuCalibration
from feature_matching_ros.support.errors import InputError

_MAX_VERGENCE_DEG = 45.0
_NEGLIGIBLE_RAD = 1e-5  # a file's rounding; 0.01 px at a focal length of 1000 px
_ZOOMS = np.arange(0.99, 0.75, -0.01)
_WIDEST_VIEW_DEG = 110.0  # a wider pinhole image spends most of its pixels on its edges


@dataclasses.dataclass(frozen=True)
class RigCalibration:
    """One camera or a stereo pair, perhaps with an IMU. A pair's R and P rectify it."""

    left: Calibration
    right: Calibration | None = None
    imu: ImuCalibration | None = None  # relative to the raw left optical frame

    @property
    def cameras(self) -> list[Calibration]:
        return [self.left] if self.right is None else [self.left, self.right]


def stereo_rectify(
    left: Calibration, right: Calibration, right_from_left: np.ndarray
) -> tuple[Calibration, Calibration]:
    """Gives two raw cameras the R and P of a rectified pair, by Bouguet's method.

    `right_from_left` is the 4x4 pose of the left optical frame in the right one, in metres.
    Unlike OpenCV's two functions, this treats all lens models alike, in every version.
    """
    half_rotation = poses.rotation_vector(right_from_left) / 2
    if (angle_deg := 2 * np.degrees(np.linalg.norm(half_rotation))) > _MAX_VERGENCE_DEG:
        raise InputError(f"the two cameras are rotated by {angle_deg:.0f}°: they are no pair")
    middle_from_left = poses.rotation_from_vector(half_rotation)
    translation = middle_from_left.T @ right_from_left[:3, 3]
    if np.linalg.norm(translation[:2]) <= abs(translation[2]):
        raise InputError(
            "the baseline is zero, or along the optical axis: the second camera is at "
            f"{(0.0 - translation).round(3).tolist()} m in the first one's optical frame"
        )
    axis = int(abs(translation[1]) > abs(translation[0]))  # 1 for a vertical pair
    aligned = np.eye(3)[axis] * np.copysign(np.linalg.norm(translation), translation[axis])
    rectified_from_middle = _shortest_rotation(translation, aligned)
    rotations = [
        _without_rounding(rectified_from_middle @ rotation)
        for rotation in (middle_from_left, middle_from_left.T)
    ]
    left_p = _common_projection([left, right], rotations)
    right_p = np.column_stack([left_p[:, :3], left_p[:, :3] @ aligned])
    return (
        left.with_rectification(rotations[0], left_p),
        right.with_rectification(rotations[1], right_p),
    )


def mono_rectify(camera: Calibration) -> Calibration:
    """Gives one raw camera a P that keeps as much of its view as it can."""
    return camera.with_rectification(np.eye(3), _common_projection([camera], [np.eye(3)]))


def _shortest_rotation(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Between two vectors of equal length."""
    start, end = start / np.linalg.norm(start), end / np.linalg.norm(end)
    x, y, z = np.cross(start, end)
    return poses.rotation_from_quaternion(x, y, z, 1 + start @ end)


def _without_rounding(rotation: np.ndarray) -> np.ndarray:
    return np.eye(3) if np.abs(rotation - np.eye(3)).max() < _NEGLIGIBLE_RAD else rotation


def _common_projection(
    cameras: Sequence[Calibration], rotations: Sequence[np.ndarray]
) -> np.ndarray:
    """The widest view that has no black border, and no longer a focal length than the lenses'."""
    width, height = cameras[0].presumed_size
    centre = np.array([width - 1, height - 1]) / 2
    focal = np.mean([camera.camera_matrix.diagonal()[:2] for camera in cameras], axis=0)
    rays = [
        rotation @ np.linalg.solve(camera.camera_matrix, [*centre, 1])
        for camera, rotation in zip(cameras, rotations, strict=True)
    ]
    centre_ray = np.mean([ray[:2] / ray[2] for ray in rays], axis=0)
    steps = np.linspace(0, 2, 9)
    border = centre * [point for t in steps for point in ((t, 0), (t, 2), (0, t), (2, t))]

    def projection(zoom: float) -> np.ndarray:
        (fx, fy), (cx, cy) = zoom * focal, centre - zoom * focal * centre_ray
        return np.array([[fx, 0, cx, 0], [0, fy, cy, 0], [0, 0, 1, 0]])

    def is_filled(zoom: float) -> bool:
        raw_borders = [
            camera.with_rectification(rotation, projection(zoom)).distort_points(border)
            for camera, rotation in zip(cameras, rotations, strict=True)
        ]
        return bool((np.abs(raw_borders - centre) <= centre).all())

    best = 1.0
    for zoom in _ZOOMS:
        view_deg = 2 * np.degrees(np.arctan(max(centre / (zoom * focal))))
        if view_deg > _WIDEST_VIEW_DEG or not is_filled(zoom):
            break
        best = zoom
    return projection(best)
