"""Geometric verification, for the localizer and the loop closer: from matches to a pose, by PnP."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.localization.filter_state import rotated_covariance
from feature_matching_ros.localization.landmark_matching import (
    Correspondences,
    Query,
    match_by_appearance,
    match_by_projection,
    match_on_ground,
)
from feature_matching_ros.localization.photos import Photo
from feature_matching_ros.optimization.pose_refinement import (
    INLIER_CHI_SQUARED,
    refine_pose,
    reprojection_chi_squared,
)
from feature_matching_ros.ransac import AbsolutePose, ransac

INLIER_PX = 3.0
VERIFYING_RADIUS_PX = 12.0  # wide enough that a wrong pose finds mostly outliers
VEHICLE_LENGTH_M = 20.0  # longer than a truck with its trailer
MIN_COVERAGE = 0.35
_SEARCH_RADIUS_PX = 48.0
_MAX_RANSAC_ITERATIONS = 400
_MIN_CONSENSUS = 7
_BLOB_SIGMA = 0.12  # how well a blob is located, as a share of its size, ...
_MIN_SIGMA_PX = 0.3  # ... and at best
_MIN_VARIANCE_FACTOR = 0.2  # the covariance follows the residuals, down to this share of the above
_GRID_CELLS = 60
# Neighbouring landmarks have correlated errors, so more of them than this add no certainty.
_INDEPENDENT_LANDMARKS = 200
_MIN_INLIER_RATIO = 0.3
_MAX_ANGLE_SIGMA = math.radians(1.5)
_MAX_POSITION_SIGMA = 0.03  # of the distance to the landmarks
_SAME_PLACE = 0.05  # likewise, and in radians
_MIN_BACKGROUND = 20  # landmarks in view beyond the inliers, for their absence to tell anything
_MIN_BACKGROUND_AGREEMENT = 0.2  # their inlier ratio, as a share of that among the inliers


@dataclasses.dataclass(frozen=True)
class Fix:
    """Where the camera is."""

    map_from_camera: np.ndarray  # 4x4, of the optical frame
    covariance: np.ndarray  # 6x6, in the map's axes: metres, then radians
    inliers: np.ndarray  # (n, 2) pixels (u, v) of the features that agree on it
    depth_m: float  # the median depth of their landmarks
    inlier_ratio: float  # their share of all matches
    coverage: float  # the share that they are spread over, of the image where it shows the map
    points: np.ndarray  # (n, 3) their landmarks, in the map
    expected_points: np.ndarray  # (m, 3) the landmarks that had a feature near them, like or not

    def of_frame(self, frame_from_camera: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The 4x4 pose in the map, and its 6x6 covariance, of a frame fixed to the camera."""
        map_from_frame = self.map_from_camera @ poses.inverse(frame_from_camera)
        lever_arm = self.map_from_camera[:3, 3] - map_from_frame[:3, 3]
        jacobian = poses.adjoint(poses.pose_from(np.eye(3), lever_arm))
        return map_from_frame, jacobian @ self.covariance @ jacobian.T

    def is_reliable(self, min_inliers: int, min_coverage: float = MIN_COVERAGE) -> bool:
        position_sigma, angle_sigma = np.sqrt(self.covariance.diagonal().reshape(2, 3).sum(axis=1))
        return bool(
            len(self.inliers) >= min_inliers
            and self.inlier_ratio >= _MIN_INLIER_RATIO
            and self.coverage >= min_coverage
            and position_sigma < _MAX_POSITION_SIGMA * self.depth_m
            and angle_sigma < _MAX_ANGLE_SIGMA
        )

    def rests_on_one_object(self) -> bool:
        """Whether the inliers would fit on one vehicle, while what should be behind it is not."""
        centre = np.median(self.points, axis=0)
        found, expected = (
            np.linalg.norm(points - centre, axis=1)
            for points in (self.points, self.expected_points)
        )
        radius = 1.5 * np.quantile(found, 0.8)
        if radius > VEHICLE_LENGTH_M / 2 or np.sum(expected > radius) < _MIN_BACKGROUND:
            return False
        background = np.sum(found > radius) / np.sum(expected > radius)
        foreground = np.sum(found <= radius) / max(np.sum(expected <= radius), 1)
        return bool(background < _MIN_BACKGROUND_AGREEMENT * foreground)

    def is_at(self, map_from_camera: np.ndarray, share: float = _SAME_PLACE) -> bool:
        """Within this share of the landmarks' depth, and this many radians."""
        return is_within(self.map_from_camera, map_from_camera, share, self.depth_m)


def is_within(first: np.ndarray, second: np.ndarray, share: float, depth_m: float) -> bool:
    offset = poses.inverse(first) @ second
    distance, angle = math.hypot(*offset[:3, 3]), math.hypot(*poses.rotation_vector(offset))
    return distance < share * depth_m and angle < share


def inlier_count(fix: Fix | None) -> int:
    return len(fix.inliers) if fix else 0


@dataclasses.dataclass(frozen=True)
class Verifier:
    """Finds an image's pose among photos. A fix may be wrong: ask it `is_reliable`."""

    query: Query
    # The photos that a camera would see from a pose, given the depth of the scene.
    photos_near: Callable[[np.ndarray, float], Sequence[Photo]]

    def by_appearance(self, photo: Photo, known: Sequence[Fix] = ()) -> Fix | None:
        """With no prior. Gives none of the known fixes again."""
        match = match_on_ground if photo.place["ground_pixel"] else match_by_appearance
        matches = match(self.query, photo)
        camera_from_map = ransac_pose(self.query, matches)
        rough = None if camera_from_map is None else refine(self.query, matches, camera_from_map)
        if not rough or any(fix.is_at(rough.map_from_camera) for fix in known):
            return None
        return self.near(rough.map_from_camera, rough.depth_m)

    def near(self, map_from_camera: np.ndarray, depth_m: float) -> Fix | None:
        """From a rough pose to the best one near it."""
        photos = self.photos_near(map_from_camera, depth_m)
        matches = match_by_projection(
            self.query, photos, poses.inverse(map_from_camera), _SEARCH_RADIUS_PX
        )
        if (camera_from_map := ransac_pose(self.query, matches)) is None:
            return None
        return self.at(poses.inverse(camera_from_map), depth_m)

    def at(self, map_from_camera: np.ndarray, depth_m: float) -> Fix | None:
        """Refines a pose that is right to a few pixels."""
        photos, camera_from_map = (
            self.photos_near(map_from_camera, depth_m),
            poses.inverse(map_from_camera),
        )
        matches = match_by_projection(self.query, photos, camera_from_map, VERIFYING_RADIUS_PX)
        return refine(self.query, matches, camera_from_map)


def ransac_pose(query: Query, matches: Correspondences) -> np.ndarray | None:
    """The `camera_from_map` that most matches agree on, if chance does not explain them."""
    if len(matches.features) < _MIN_CONSENSUS:
        return None
    fit = ransac(
        AbsolutePose(query.camera),
        matches.points,
        query.pixels[matches.features],
        INLIER_PX * query.pixel,
        max_iterations=_MAX_RANSAC_ITERATIONS,
    )
    return fit.parameters if fit.inliers.sum() >= _MIN_CONSENSUS else None


def refine(query: Query, matches: Correspondences, camera_from_map: np.ndarray) -> Fix | None:
    refined = refine_pose(camera_from_map, *_observed(query, matches), min_inliers=_MIN_CONSENSUS)
    if refined is None:
        return None
    inliers, map_from_camera = refined.inliers, poses.inverse(refined.camera_from_world)
    features, points = matches.features[inliers], matches.points[inliers]
    variance_factor = max(refined.chi_squared[inliers].mean() / 2, _MIN_VARIANCE_FACTOR)
    covariance = refined.covariance * variance_factor * (1 + len(points) / _INDEPENDENT_LANDMARKS)
    return Fix(
        map_from_camera,
        rotated_covariance(covariance, map_from_camera[:3, :3]),
        query.pixels[features],
        float(np.median((points - map_from_camera[:3, 3]) @ map_from_camera[:3, 2])),
        float(inliers.mean()),
        _coverage(query, features, matches.compared),
        points,
        matches.compared_points,
    )


def inlier_mask(query: Query, matches: Correspondences, camera_from_map: np.ndarray) -> np.ndarray:
    """Whether each match's reprojection error is small at this pose."""
    return (
        reprojection_chi_squared(camera_from_map, *_observed(query, matches)) < INLIER_CHI_SQUARED
    )


def observation_sigmas(query: Query, features: np.ndarray) -> np.ndarray:
    """Of these features' positions, in normalised image coordinates."""
    sizes = query.features["size"][features].astype(float)
    return np.hypot(_MIN_SIGMA_PX * query.pixel, _BLOB_SIGMA * sizes) / query.camera.fx


def _observed(query: Query, matches: Correspondences) -> tuple[np.ndarray, ...]:
    observations = query.camera.normalise(query.pixels[matches.features])
    sigmas = observation_sigmas(query, matches.features)
    return matches.points, observations, sigmas, matches.point_errors


def _coverage(query: Query, inliers: np.ndarray, compared: np.ndarray) -> float:
    """A car of the same make, or the same poster, gives many inliers, but all in one spot."""
    side = math.sqrt(math.prod(query.shape) / _GRID_CELLS)
    columns, rows = (query.pixels / side).astype(int).T
    cells = rows * (columns.max() + 1) + columns
    agreeing, shown = (
        np.bincount(cells[each], minlength=cells.max() + 1) for each in (inliers, compared)
    )
    return float(np.minimum(agreeing, 2).sum() / np.minimum(shown, 2).sum())
