"""What the depths of the keypoints in a box say about the distance to the vehicle."""

import math

import numpy as np

from feature_matching_ros.geometry.camera import Camera
from feature_matching_ros.support.kernels import borrowing
from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.ground.cuboids import GAPS_M

_BODY = np.array([0.05, 0.15, -0.05, 0.0])  # leaves out a box's margins, which show background
_MAX_POINTS = 24
_INDEPENDENT_POINTS = 3.0  # points on one vehicle share their errors
_MAX_RELATIVE_SIGMA = 0.3
# Most points lie on the near end. Others lie along the side or the roof, and some on other things.
_END_INSET_M, _END_SIGMA_M, _SIDE_LENGTH_M = 0.2, 0.25, 4.0
_VEHICLE_SHARE, _BEHIND_SHARE, _BEFORE_SHARE = 0.75, 0.2, 0.05
_END_ASPECT = 1.1  # what a box has in width beyond this times its height shows the side
_SCALE_SIGMA = 0.015  # of the calibration


def depth_likelihoods(
    boxes: np.ndarray, keypoints: np.ndarray, camera: Camera, ahead_in_camera: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each box: the likelihood of each of GAPS_M, at most 1, and the number of depths used.

    `keypoints` are rows of KEYPOINT. `ahead_in_camera` is the level x axis in the optical frame.
    """
    inverse, sigma = keypoints["inverse_depth"], keypoints["inverse_depth_sigma"]
    usable = np.flatnonzero((sigma < _MAX_RELATIVE_SIGMA * inverse) & (sigma >= 0))
    x, y = keypoints["x"][usable], keypoints["y"][usable]
    u, v = camera.fx * x + camera.cx + 0.5, camera.fy * y + camera.cy + 0.5
    ahead_m = (ahead_in_camera[0] * x + ahead_in_camera[1] * y + ahead_in_camera[2]) / inverse[
        usable
    ]
    points = np.array([ahead_m, sigma[usable] / inverse[usable]], float)
    left, top, right, bottom = (boxes + _BODY * np.tile(box.sizes(boxes), 2)).T[..., None]
    inside = (left < u) & (u < right) & (top < v) & (v < bottom) & (ahead_m > 0)
    # Where boxes overlap, the one whose bottom is lower hides the other.
    inside &= bottom >= np.where(inside, bottom, -np.inf).max(axis=0)
    likelihoods, counts = np.ones((len(boxes), len(GAPS_M))), inside.sum(axis=1)
    widths, heights = np.maximum(box.sizes(boxes), 1).T
    side_shares = np.clip(1 - _END_ASPECT * heights / widths, 0.05, 0.5)
    for index in np.flatnonzero(counts):
        chosen = np.flatnonzero(inside[index])[:: 1 + counts[index] // _MAX_POINTS]
        _multiply(likelihoods[index], points.take(chosen, axis=1), side_shares[index])
        likelihoods[index] **= min(_INDEPENDENT_POINTS / len(chosen), 1.0)
    return likelihoods / likelihoods.max(axis=1, keepdims=True), counts


@borrowing
def _multiply(likelihoods: np.ndarray, points: np.ndarray, side_share: float) -> None:
    """By each point's density per unit of log distance. `points` has distances and their sigmas."""
    for point in range(points.shape[1]):
        distance = points[0, point]
        variance = _END_SIGMA_M**2 + (points[1, point] ** 2 + _SCALE_SIGMA**2) * distance**2
        sigma = math.sqrt(variance)
        for cell in range(len(likelihoods)):
            behind = distance - GAPS_M[cell] - _END_INSET_M
            on_end = 0.385 / sigma / (1 + behind * behind / (7 * variance)) ** 4  # Student's t
            on_side = 1 / (_SIDE_LENGTH_M + sigma) if 0 < behind < _SIDE_LENGTH_M + sigma else 0.0
            elsewhere = (_BEHIND_SHARE if behind > 0 else _BEFORE_SHARE) / 2
            on_vehicle = on_end + side_share * (on_side - on_end)
            likelihoods[cell] *= distance * _VEHICLE_SHARE * on_vehicle + elsewhere
