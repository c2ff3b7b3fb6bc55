"""Where on the road a box stands, from where its wheels are and from how tall it looks."""

import dataclasses
import math

import numpy as np

from feature_matching_ros.geometry.camera import Camera
from feature_matching_ros.geometry.poses import BODY_FROM_OPTICAL
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.vehicles.boxes import sizes

CAR_LENGTH_M, CAR_WIDTH_M, CAR_HEIGHT_M = 4.1, 1.7, 1.55
HEIGHT_SPREAD = 0.11  # among cars, and of a box's height
LENGTH_SIGMA_M = 0.6  # from the near end to the centre: a car may also stand across
SLOPE_SIGMA_RAD = 0.012  # the road's slope and our own pitching
EDGE_SPREAD = 0.05  # of a side of a box, as a share of its size
MAX_SLOPE_RAD = 0.12
MAX_TILT_RAD = math.radians(50)  # from higher up, vehicles show their roofs


@dataclasses.dataclass(frozen=True)
class Ground:
    """A calibrated camera above a level road. Without a mount, it looks straight ahead."""

    camera: Camera
    height_m: float
    base_from_camera: np.ndarray = dataclasses.field(default_factory=BODY_FROM_OPTICAL.copy)

    def __post_init__(self) -> None:
        if not 0.01 <= self.height_m <= 1000:
            raise InputError(f"the camera's height must be 0.01 to 1000 m, not {self.height_m:g}")

    def could_stand(self, boxes: np.ndarray) -> np.ndarray:
        """False for a box that floats higher than any road climbs."""
        return ~(self._slopes(boxes)[3] > MAX_SLOPE_RAD)

    def locate(self, boxes: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Each footprint's centre in the base frame, and the 2x2 covariance of its x and y.

        They are NaN where the box says nothing. `size` is the image's width and height.
        """
        left, top, right, bottom = self._slopes(boxes)
        margins = np.hstack([boxes[:, :2], size - boxes[:, 2:]])
        is_cut = (margins <= 2 * EDGE_SPREAD * sizes(boxes)[:, 1:]).T
        near_m, near_sigma_m = self._depth(top, bottom, is_cut[1], is_cut[3])
        # Seen from beside it, a car's outline runs from a near corner to a far one.
        left_m = left * (near_m + CAR_LENGTH_M * (left < 0))
        right_m = right * (near_m + CAR_LENGTH_M * (right > 0))
        aside_m = np.select(
            [is_cut[0] & ~is_cut[2], is_cut[2] & ~is_cut[0]],
            [right_m + CAR_WIDTH_M / 2, left_m - CAR_WIDTH_M / 2],
            (left_m + right_m) / 2,
        )
        # Cut at a side, its near end is out of view; cut below as well, it may be beside us.
        is_cut_short = is_cut[0] != is_cut[2]
        ahead_m = near_m + np.where(is_cut_short, CAR_LENGTH_M / 4, CAR_LENGTH_M / 2)
        ahead_m[is_cut_short & is_cut[3]] = np.nan
        places = np.column_stack([ahead_m, aside_m])
        along_m = np.hypot(near_sigma_m, LENGTH_SIGMA_M * (1 + 1.5 * is_cut_short))
        across_m = 0.15 + EDGE_SPREAD * (left - right) * near_m + 0.4 * is_cut_short
        heading = self._heading()[:2, :2]
        along = places / places[:, :1] @ heading.T * along_m[:, None]
        across = heading[:, 1] * across_m[:, None]
        covariances = along[:, None] * along[..., None] + across[:, None] * across[..., None]
        centres = np.column_stack([places @ heading.T, 0 * ahead_m - self.height_m])
        return centres + self.base_from_camera[:3, 3], covariances

    def _depth(
        self, top: np.ndarray, bottom: np.ndarray, cut_top: np.ndarray, cut_bottom: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of the near end. The two cues are fused as inverse depths, in which both are linear."""
        by_wheels = -bottom / self.height_m
        wheels_sigma = np.hypot(SLOPE_SIGMA_RAD, EDGE_SPREAD * (top - bottom)) / self.height_m
        by_height = (top - bottom) / CAR_HEIGHT_M
        height_sigma = by_height * np.where(cut_top, 1.0, HEIGHT_SPREAD)
        # Where they disagree, it is a van or a lorry, or the road is not level.
        discord = np.abs(by_wheels - by_height) / np.hypot(wheels_sigma, height_sigma)
        height_sigma *= np.maximum(discord - 1, 1)
        share = height_sigma**2 / (height_sigma**2 + wheels_sigma**2)
        inverse = share * by_wheels + (1 - share) * by_height
        sigma = wheels_sigma * np.sqrt(share) * np.maximum(discord / 2, 1)
        # With its wheels out of view, it is nearer than they seem.
        inverse = np.where(cut_bottom, 1.3 * inverse, inverse)
        sigma = np.where(cut_bottom, 0.3 * inverse, sigma)
        inverse[~(inverse > sigma)] = np.nan
        return 1 / inverse, sigma / inverse**2

    def _heading(self) -> np.ndarray:
        """The base frame from a level one that looks where the camera does."""
        yaw = math.atan2(self.base_from_camera[1, 2], self.base_from_camera[0, 2])
        cosine, sine = math.cos(yaw), math.sin(yaw)
        return np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])

    def _slopes(self, boxes: np.ndarray) -> np.ndarray:
        """For the left, top, right and bottom sides: metres to the left or up, a metre ahead."""
        level_from_camera = self._heading().T @ self.base_from_camera[:3, :3]
        if min(level_from_camera[0, 2], -level_from_camera[2, 1]) < math.cos(MAX_TILT_RAD):
            return np.full((4, len(boxes)), np.nan)
        left, top, right, bottom = np.asarray(boxes, float).T - 0.5  # corners to pixel centres
        u, v = (left + right) / 2, (top + bottom) / 2
        pixels = np.array([[left, v], [u, top], [right, v], [u, bottom]]).transpose(0, 2, 1)
        rays = self.camera.normalise(pixels) @ level_from_camera[:, :2].T + level_from_camera[:, 2]
        ahead = np.where(rays[..., 0] > 0.05, rays[..., 0], np.nan)
        return rays[range(4), :, [1, 2, 1, 2]] / ahead
