"""`Ground`: a camera above the road, and the positions of the boxes in its image."""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.geometry.camera import Camera
from feature_matching_ros.geometry.poses import BODY_FROM_OPTICAL
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.kernels import borrowing
from feature_matching_ros.vehicles.boxes import sizes
from feature_matching_ros.vehicles.detections import CLASS_ERROR_RATE
from feature_matching_ros.vehicles.ground import cuboids, road
from feature_matching_ros.vehicles.ground.depths import depth_likelihoods
from feature_matching_ros.vehicles.ground.horizon import Horizon

MAX_SLOPE_RAD = 0.12
MAX_TILT_RAD = math.radians(50)  # from higher up, vehicles show only their roofs
_USUAL_HEIGHT_M = 1.5  # of a camera, for a box's perspective where the height is unknown
_CUT_MARGIN = 0.1  # of a box's size: an edge this near the border may be cut by it
_MIN_LIKELIHOOD = 1e-3  # a box that fits a vehicle on the road no better gets no position
_SIDES = ("left", "top", "right", "bottom")


class Positions(NamedTuple):
    """Of n vehicles, in a level frame at the camera, with x where it looks. NaN where unknown."""

    centres: np.ndarray  # (n, 3) of the footprints, in metres
    covariances: np.ndarray  # (n, 2, 2) of x and y
    gaps_m: np.ndarray  # (n,) x of the nearest corners
    horizons_rad: np.ndarray  # (n,) the `Horizon.elevation_rad` that each vehicle implies
    horizon_sigmas_rad: np.ndarray


def cut_edges(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """(n, 4) bool: the edges that are at the border of an image of this width and height."""
    margins = np.concatenate([boxes[:, :2], size - boxes[:, 2:]], axis=1)
    return margins <= _CUT_MARGIN * sizes(boxes).min(axis=1, keepdims=True) + 1


def _occluded_sides(boxes: np.ndarray) -> np.ndarray:
    """(n, 2) bool: the left and right edges that touch a nearer box, whose bottom is lower."""
    left, top, right, bottom = boxes.T
    is_nearer = (bottom > bottom[:, None]) & (top < (top + bottom)[:, None] / 2)
    beyond = boxes[:, ::2] + _CUT_MARGIN * np.outer(right - left, (-1, 1))
    return ((left < beyond[..., None]) & (beyond[..., None] < right) & is_nearer[:, None]).any(2)


@dataclasses.dataclass(frozen=True)
class Ground:
    """A calibrated, upright camera above the road.

    `height_m` is the camera's height. Without it, only vehicles with measured depths get positions.
    `base_from_camera` is the 4x4 pose of the optical frame. By default, it looks straight ahead.
    """

    camera: Camera
    height_m: float | None
    base_from_camera: np.ndarray = dataclasses.field(default_factory=BODY_FROM_OPTICAL.copy)

    def __post_init__(self) -> None:
        if self.height_m is not None and not 0.01 <= self.height_m <= 1000:
            raise InputError(f"the camera's height must be 0.01 to 1000 m, not {self.height_m:g}")

    @functools.cached_property
    def base_from_level(self) -> np.ndarray:
        """The 4x4 pose of a level frame at the camera, with x where it looks and z up."""
        yaw = math.atan2(self.base_from_camera[1, 2], self.base_from_camera[0, 2])
        pose, cosine, sine = np.eye(4), math.cos(yaw), math.sin(yaw)
        pose[:2, :2], pose[:3, 3] = ((cosine, -sine), (sine, cosine)), self.base_from_camera[:3, 3]
        return pose

    def could_stand(self, boxes: np.ndarray, horizon: Horizon | None = None) -> np.ndarray:
        """(n,) bool: false for a box that floats higher than any road climbs."""
        rotation = self._level_from_camera(horizon or Horizon())
        return ~(self._slopes(boxes, rotation)[3] > MAX_SLOPE_RAD)

    def locate(
        self,
        boxes: np.ndarray,
        size: tuple[int, int],
        truck_probabilities: ArrayLike = CLASS_ERROR_RATE,
        keypoints: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (n, 3) footprint centres in the base frame, and (n, 2, 2) covariances of x and y.

        `boxes` are (n, 4) pixels: left, top, right, bottom. `size` is the image's width and height.
        `truck_probabilities` are (n,), from `Detections`. By default, all are probably cars.
        `keypoints` are the same image's, from `FeatureExtractor`, for their depths. The results
        are in metres, and NaN where unknown. `VehicleTracker` also learns the horizon.
        """
        found = self.measure(boxes, size, truck_probabilities, keypoints, Horizon())
        rotation, origin = self.base_from_level[:3, :3], self.base_from_level[:3, 3]
        covariances = rotation[:2, :2] @ found.covariances @ rotation[:2, :2].T
        return found.centres @ rotation.T + origin, covariances

    def measure(
        self,
        boxes: np.ndarray,
        size: tuple[int, int],
        truck_probabilities: ArrayLike,
        keypoints: np.ndarray | None,
        horizon: Horizon,
    ) -> Positions:
        """As `locate`, but in the level frame and with a learnt horizon."""
        boxes, rotation = np.asarray(boxes, float), self._level_from_camera(horizon)
        is_cut, slopes = cut_edges(boxes, size), self._slopes(boxes, rotation)
        left, top, right, bottom = slopes
        observed = np.zeros(len(boxes), cuboids.OBSERVATION)
        for side, slope, cut in zip(_SIDES, slopes, is_cut.T, strict=True):
            observed[side], observed[f"is_cut_{side}"] = slope, cut
        is_hidden = is_cut[:, ::2] | _occluded_sides(boxes)
        observed["is_hidden_left"], observed["is_hidden_right"] = is_hidden.T
        observed["truck_probability"] = np.clip(truck_probabilities, 0, 1)
        bearings, road_sigmas = (left + right) / 2, road.slope_sigmas((left + right) / 2)
        observed["horizon_sigma"] = np.hypot(road_sigmas, horizon.sigma_rad) if self.height_m else 1
        by_depths, depth_counts = np.ones((len(boxes), len(cuboids.GAPS_M))), np.zeros(len(boxes))
        if keypoints is not None and len(boxes):
            by_depths, depth_counts = depth_likelihoods(boxes, keypoints, self.camera, rotation[0])
        sums = self._posterior_sums(observed, by_depths)

        # The wheels lie below the horizon by the camera's height over the distance.
        is_whole = (sums["free_weight"] > _MIN_LIKELIHOOD) & ~is_cut.any(axis=1)
        weights = np.where(is_whole, sums["free_weight"], np.nan)
        inverse, squared = sums["inverse_gap"] / weights, sums["squared_inverse_gap"] / weights
        height_m = self.height_m or math.nan
        implied_rad = np.arctan(bottom) + np.arctan(height_m * inverse)
        variances = height_m**2 * (squared - inverse**2)
        variances += (cuboids.EDGE_SIGMA * (top - bottom)) ** 2
        if self.height_m and len(boxes) > 1:
            observed["horizon"], observed["horizon_sigma"] = road.slopes_from_neighbours(
                bearings, implied_rad, variances, horizon.sigma_rad
            )
            sums = self._posterior_sums(observed, by_depths)

        is_known = (sums["weight"] > _MIN_LIKELIHOOD) & (bottom < MAX_SLOPE_RAD)
        is_known &= self.height_m is not None or depth_counts > 0
        weights = np.where(is_known, sums["weight"], np.nan)
        x, y, xx, xy, yy, gaps_m = sums[:, None].view(float).T[1:7] / weights
        covariances = np.array([[xx - x * x, xy - x * y], [xy - x * y, yy - y * y]]).T
        z = 0 * x - self.height_m if self.height_m else bottom * gaps_m
        horizons_rad = horizon.elevation_rad + implied_rad
        sigmas_rad = np.sqrt(variances + road_sigmas**2)
        return Positions(np.array([x, y, z]).T, covariances, gaps_m, horizons_rad, sigmas_rad)

    def _posterior_sums(self, observed: np.ndarray, by_depths: np.ndarray) -> np.ndarray:
        sums = np.zeros(len(observed), cuboids.MOMENTS)
        cuboids.sum_posteriors(observed, by_depths, float(self.height_m or _USUAL_HEIGHT_M), sums)
        return sums

    def _level_from_camera(self, horizon: Horizon) -> np.ndarray:
        cosine, sine = math.cos(horizon.elevation_rad), math.sin(horizon.elevation_rad)
        pitch = np.array([[cosine, 0, sine], [0, 1, 0], [-sine, 0, cosine]])
        return pitch @ self.base_from_level[:3, :3].T @ self.base_from_camera[:3, :3]

    def _slopes(self, boxes: np.ndarray, level_from_camera: np.ndarray) -> np.ndarray:
        """(4, n): y / x of the left and right edges, and z / x of the top and bottom ones."""
        if min(level_from_camera[0, 2], -level_from_camera[2, 1]) < math.cos(MAX_TILT_RAD):
            return np.full((4, len(boxes)), np.nan)
        camera, slopes = self.camera, np.empty((4, len(boxes)))
        lens = float(camera.fx), float(camera.fy), float(camera.cx), float(camera.cy)
        _fill_slopes(np.array(boxes, float, order="C"), lens, level_from_camera, slopes)
        return slopes


@borrowing
def _fill_slopes(
    boxes: np.ndarray, lens: tuple[float, ...], rotation: np.ndarray, slopes: np.ndarray
) -> None:
    fx, fy, cx, cy = lens
    for index, edges in enumerate(boxes):
        for side in range(4):
            is_level = side % 2  # the top or the bottom edge
            u = (edges[0] + edges[2]) / 2 if is_level else edges[side]
            v = edges[side] if is_level else (edges[1] + edges[3]) / 2
            x, y = (u - 0.5 - cx) / fx, (v - 0.5 - cy) / fy  # from corners to pixel centres
            ahead = rotation[0, 0] * x + rotation[0, 1] * y + rotation[0, 2]
            axis = rotation[1 + is_level]
            slope = (axis[0] * x + axis[1] * y + axis[2]) / ahead
            slopes[side, index] = slope if ahead > 0.05 else np.nan
