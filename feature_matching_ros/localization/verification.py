"""From pairs to a pose with its covariance, if the geometry bears them out."""

import dataclasses
import math

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.localization.filter_state import rotated_covariance
from feature_matching_ros.localization.landmark_matching import Correspondences, Query
from feature_matching_ros.ransac import AbsolutePose, ransac
from feature_matching_ros.support.kernels import kernel

INLIER_PX = 3.0
_MAX_DRAWS = 400
_LEAST_CONSENSUS = 7
_REFINEMENTS = 4
_SETTLED = 0.5**2  # a step of half a sigma
_BLOB_SIGMA = 0.12  # how well a blob is placed, as a share of its size, ...
_LEAST_SIGMA_PX = 0.3  # ... and at best
_INLIER_CHI_SQUARED = 12.0
_LEAST_MISFIT = 0.2  # the covariance follows the residuals, down to this share of the above
_TILES = 60
# Neighbouring landmarks err alike, so more of them than this add no certainty.
_INDEPENDENT_LANDMARKS = 200


@dataclasses.dataclass(frozen=True)
class Fix:
    """Where the camera is."""

    map_from_camera: np.ndarray  # 4x4, of the optical frame
    covariance: np.ndarray  # 6x6, in the map's axes
    inliers: np.ndarray  # the pixels (u, v) of the features that agree on it
    depth_m: float  # the median distance to their landmarks, along the lens
    agreement: float  # their share of all pairs
    coverage: float  # the share that they are spread over, of the image where it shows the map

    def of_frame(self, frame_from_camera: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pose and covariance of a frame that is fixed to the camera."""
        map_from_frame = self.map_from_camera @ poses.inverse(frame_from_camera)
        lever = self.map_from_camera[:3, 3] - map_from_frame[:3, 3]
        carry = poses.adjoint(poses.pose_from(np.eye(3), lever))
        return map_from_frame, carry @ self.covariance @ carry.T


def consensus(query: Query, pairs: Correspondences) -> np.ndarray | None:
    """The `camera_from_map` that most pairs agree on, if chance does not explain them."""
    if len(pairs.features) < _LEAST_CONSENSUS:
        return None
    model, pixels = AbsolutePose(query.camera), query.pixels[pairs.features]
    fit = ransac(model, pairs.points, pixels, INLIER_PX * query.pixel, max_iterations=_MAX_DRAWS)
    return fit.parameters if fit.inliers.sum() >= _LEAST_CONSENSUS else None


def refined(query: Query, pairs: Correspondences, camera_from_map: np.ndarray) -> Fix | None:
    """Robust Gauss-Newton, in which a landmark counts less where its unsure depth shows."""
    seen = _sightings(query, pairs)
    for _ in range(_REFINEMENTS):
        terms, errors = _linearise(*_in_camera(pairs, camera_from_map), *seen)
        inliers = errors < _INLIER_CHI_SQUARED
        products = terms.T @ terms
        if inliers.sum() < _LEAST_CONSENSUS:
            return None
        strengths, axes = np.linalg.eigh(products[:6, :6])
        if strengths[0] < 1e-14 * strengths[-1]:
            return None
        covariance = axes / strengths @ axes.T
        step = covariance @ products[:6, 6]
        camera_from_map = poses.exp(step) @ camera_from_map
        if step @ products[:6, 6] < _SETTLED:
            break
    map_from_camera = poses.inverse(camera_from_map)
    misfit = max(errors[inliers].mean() / 2, _LEAST_MISFIT)
    covariance *= misfit * (1 + inliers.sum() / _INDEPENDENT_LANDMARKS)
    return Fix(
        map_from_camera,
        rotated_covariance(covariance, map_from_camera[:3, :3]),
        query.pixels[pairs.features[inliers]],
        float(np.median(poses.transform(camera_from_map, pairs.points[inliers])[:, 2])),
        float(inliers.mean()),
        _coverage(query, pairs.features[inliers], pairs.compared),
    )


def fitting(query: Query, pairs: Correspondences, camera_from_map: np.ndarray) -> np.ndarray:
    """Whether each pair's feature is where this pose puts its landmark."""
    errors = _linearise(*_in_camera(pairs, camera_from_map), *_sightings(query, pairs))[1]
    return errors < _INLIER_CHI_SQUARED


def _in_camera(
    pairs: Correspondences, camera_from_map: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return poses.transform(camera_from_map, pairs.points), pairs.point_errors @ camera_from_map[
        :3, :3
    ].T


def _sightings(query: Query, pairs: Correspondences) -> tuple[np.ndarray, np.ndarray]:
    """The paired features' normalised coordinates, and their sigmas."""
    sizes = query.features["size"][pairs.features].astype(float)
    sigmas = np.hypot(_LEAST_SIGMA_PX * query.pixel, _BLOB_SIGMA * sizes) / query.camera.fx
    return query.camera.normalise(query.pixels[pairs.features]), sigmas


def _coverage(query: Query, inliers: np.ndarray, compared: np.ndarray) -> float:
    """A car of the same make, or the same poster, gives many inliers, but all in one spot."""
    side = math.sqrt(math.prod(query.shape) / _TILES)
    columns, rows = (query.pixels / side).astype(int).T
    tiles = rows * (columns.max() + 1) + columns
    agreeing, shown = (
        np.bincount(tiles[each], minlength=tiles.max() + 1) for each in (inliers, compared)
    )
    return float(np.minimum(agreeing, 2).sum() / np.minimum(shown, 2).sum())


@kernel
def _linearise(
    points: np.ndarray, point_errors: np.ndarray, seen: np.ndarray, sigmas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Two weighted rows a pair, of six slopes and the residual; and each pair's chi squared."""
    terms, errors = np.zeros((2 * len(points), 7)), np.full(len(points), np.inf)
    for pair in range(len(points)):
        if points[pair, 2] <= 0:
            continue
        near = 1 / points[pair, 2]
        x, y = points[pair, 0] * near, points[pair, 1] * near
        slide_x = (point_errors[pair, 0] - x * point_errors[pair, 2]) * near
        slide_y = (point_errors[pair, 1] - y * point_errors[pair, 2]) * near
        slide = np.sqrt(slide_x**2 + slide_y**2)
        cosine, sine = (slide_x / slide, slide_y / slide) if slide > 0 else (1.0, 0.0)
        along, across = 1 / np.sqrt(sigmas[pair] ** 2 + slide**2), 1 / sigmas[pair]
        row_x = (near, 0.0, -x * near, -x * y, 1 + x * x, -y, seen[pair, 0] - x)
        row_y = (0.0, near, -y * near, -1 - y * y, x * y, x, seen[pair, 1] - y)
        first, second = terms[2 * pair], terms[2 * pair + 1]
        for column in range(7):
            first[column] = along * (cosine * row_x[column] + sine * row_y[column])
            second[column] = across * (cosine * row_y[column] - sine * row_x[column])
        errors[pair] = first[6] ** 2 + second[6] ** 2
        weight = 1 / (1 + errors[pair] / _INLIER_CHI_SQUARED)  # Geman and McClure's, rooted
        for column in range(7):
            first[column] *= weight
            second[column] *= weight
    return terms, errors
