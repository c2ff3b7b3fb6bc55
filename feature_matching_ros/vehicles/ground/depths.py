"""What the depths of the keypoints in a box say about the distance to the vehicle."""

import math

import numpy as np

from feature_matching_ros.geometry.camera import Camera
from feature_matching_ros.support.kernels import borrowing, inlined
from feature_matching_ros.vehicles.ground.cuboids import GAPS_M

_SIDE_MARGIN, _TOP_MARGIN = 0.05, 0.15  # of a box: these show background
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
    points = np.array([u, v, ahead_m, sigma[usable] / inverse[usable]], float)
    likelihoods, counts = np.ones((len(boxes), len(GAPS_M))), np.zeros(len(boxes), int)
    _fill(np.array(boxes, float, order="C"), points, np.empty(len(u), int), likelihoods, counts)
    return likelihoods / likelihoods.max(axis=1, keepdims=True), counts


@borrowing
def _fill(
    boxes: np.ndarray,
    points: np.ndarray,
    owners: np.ndarray,
    likelihoods: np.ndarray,
    counts: np.ndarray,
) -> None:
    """`points` has a row each for u, v, the distance and its relative sigma."""
    for point in range(len(owners)):
        owner = owners[point] = _owner(boxes, points[0, point], points[1, point])
        if owner >= 0 and points[2, point] > 0:
            counts[owner] += 1
    for index, edges in enumerate(boxes):
        aspect = max(edges[3] - edges[1], 1.0) / max(edges[2] - edges[0], 1.0)
        side_share = min(max(1 - _END_ASPECT * aspect, 0.05), 0.5)
        seen, used, step = 0, 0, 1 + counts[index] // _MAX_POINTS
        for point in range(len(owners)):
            if owners[point] == index and points[2, point] > 0:
                if seen % step == 0:
                    _multiply(likelihoods[index], points[2, point], points[3, point], side_share)
                    used += 1
                seen += 1
        if used > _INDEPENDENT_POINTS:
            for cell in range(len(GAPS_M)):
                likelihoods[index, cell] **= _INDEPENDENT_POINTS / used


@inlined
def _owner(boxes: np.ndarray, u: float, v: float) -> int:
    """The box that shows this pixel, or -1. Of several, the one whose bottom is lowest."""
    owner, lowest = -1, -np.inf
    for index, edges in enumerate(boxes):
        left, top, right, bottom = edges[0], edges[1], edges[2], edges[3]
        margin, roof = _SIDE_MARGIN * (right - left), top + _TOP_MARGIN * (bottom - top)
        if left + margin < u < right - margin and roof < v < bottom and bottom > lowest:
            owner, lowest = index, bottom
    return owner


@inlined
def _multiply(
    likelihoods: np.ndarray, distance: float, relative_sigma: float, side_share: float
) -> None:
    """By one point's density per unit of log distance."""
    variance = _END_SIGMA_M**2 + (relative_sigma**2 + _SCALE_SIGMA**2) * distance**2
    sigma = math.sqrt(variance)
    for cell in range(len(likelihoods)):
        behind = distance - GAPS_M[cell] - _END_INSET_M
        on_end = 0.385 / sigma / (1 + behind * behind / (7 * variance)) ** 4  # Student's t
        on_side = 1 / (_SIDE_LENGTH_M + sigma) if 0 < behind < _SIDE_LENGTH_M + sigma else 0.0
        elsewhere = (_BEHIND_SHARE if behind > 0 else _BEFORE_SHARE) / 2
        on_vehicle = on_end + side_share * (on_side - on_end)
        likelihoods[cell] *= distance * _VEHICLE_SHARE * on_vehicle + elsewhere
