"""A keyframe's features and their depths, and what its neighbour tells about them."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from feature_matching_ros.geometry import Camera, poses
from feature_matching_ros.geometry.rectification import RectifiedImages
from feature_matching_ros.localization.describer import Describer, shrinking
from feature_matching_ros.localization.landmark_matching import (
    Query,
    match_by_appearance,
    match_by_projection,
)
from feature_matching_ros.localization.photos import (
    MIN_LANDMARKS,
    Photo,
    local_photo,
    new_landmarks,
)
from feature_matching_ros.localization.verification import (
    VERIFYING_RADIUS_PX,
    Fix,
    Verifier,
    inlier_mask,
    ransac_pose,
    refine,
)
from feature_matching_ros.mapping.disparity_offset import DisparityOffset
from feature_matching_ros.mapping.neighbours import among_marked
from feature_matching_ros.mapping.settings import MapperSettings
from feature_matching_ros.mapping.triangulation import triangulate
from feature_matching_ros.tracking.extractor import FeatureExtractor

_MAX_DEPTH_SIGMA = 0.4  # this and the next are shares of the depth
_CALIBRATION_SIGMA = 0.01
_DISPARITY_SIGMA_PX = 0.25
_DEPTH_CAMERA_SIGMA = 0.004  # of the inverse depth, in 1/m
_FIRST_DEPTH_M = 3.0  # what one camera assumes until it has triangulated something
_MOTIONS = 3  # the ground's, and those of two vehicles
_CLEAR_INLIER_RATIO = 0.6  # with this many at the predicted pose, no other motion is sought
_DEPTH_GATE = 3.0  # sigmas
_NEIGHBOURS = MIN_LANDMARKS
_DEPTH_WEIGHT = 0.3  # 10 % deeper is as far off as 0.03 rad to the side


@dataclasses.dataclass(eq=False)
class Keyframe:
    """Everything is in its own optical frame."""

    query: Query
    depths_m: np.ndarray  # for each feature; NaN where unknown
    depth_sigmas: np.ndarray  # as shares of the depth
    is_mono: bool
    scene_depth_m: float = _FIRST_DEPTH_M  # the median, or else that of the keyframe before
    is_static: np.ndarray | None = None  # None until it has been compared with a neighbour
    disparity_offset_px: float | None = None  # that was subtracted, with a stereo camera
    _photo: Photo | None = None

    def add_depths(
        self, features: np.ndarray, inverse_depths: np.ndarray, sigmas: np.ndarray
    ) -> None:
        """Keeps those that are precise enough, for features that have none. Both are in 1/m."""
        is_new = (sigmas < _MAX_DEPTH_SIGMA * inverse_depths) & np.isnan(self.depths_m[features])
        features, inverse_depths = features[is_new], inverse_depths[is_new]
        self.depths_m[features], self._photo = 1 / inverse_depths, None
        self.depth_sigmas[features] = np.hypot(sigmas[is_new] / inverse_depths, _CALIBRATION_SIGMA)
        if len(known := self.depths_m[np.isfinite(self.depths_m)]) >= MIN_LANDMARKS:
            self.scene_depth_m = float(np.median(known))

    def photo(self) -> Photo:
        """A landmark for each feature that has a depth."""
        if self._photo is None:
            known, camera = np.isfinite(self.depths_m), self.query.camera
            depths = self.depths_m[known]
            rays = np.column_stack(
                [camera.normalise(self.query.pixels[known]), np.ones(len(depths))]
            )
            points = rays * depths[:, None]
            errors = points * self.depth_sigmas[known, None]
            sizes = depths / math.sqrt(camera.fx * camera.fy)
            landmarks = new_landmarks(self.query.features[known], points, errors, sizes)
            self._photo = local_photo(landmarks)
        return self._photo

    def static_landmarks(self) -> np.ndarray:
        """A hood or a moving vehicle, as landmarks, would place us here wherever we are.

        Only every second blob is found again, so a landmark among static ones counts as static.
        """
        landmarks = self.photo().landmarks
        if self.is_static is None or len(landmarks) < _NEIGHBOURS:
            return landmarks
        is_static, points = self.is_static[np.isfinite(self.depths_m)], landmarks["position"]
        places = np.hstack([points[:, :2] / points[:, 2:], _DEPTH_WEIGHT * np.log(points[:, 2:])])
        return landmarks[among_marked(places, is_static, _NEIGHBOURS)]

    def confirm(self, other: "Keyframe", self_from_other: np.ndarray) -> None:
        """Marks as static the landmarks that the other has at the same pixel and depth."""
        matches = match_by_projection(
            self.query, [other.photo()], self_from_other, VERIFYING_RADIUS_PX
        )
        depths = self.depths_m[matches.features]
        errors = poses.transform(self_from_other, matches.points)[:, 2] - depths
        own_sigmas = depths * self.depth_sigmas[matches.features]
        sigmas = np.hypot(own_sigmas, matches.point_errors @ self_from_other[2, :3])
        agree = inlier_mask(self.query, matches, self_from_other)
        if self.is_static is None:
            self.is_static = np.zeros(len(self.depths_m), bool)
        self.is_static[matches.features[agree & (abs(errors) < _DEPTH_GATE * sigmas)]] = True


class KeyframeFactory:
    """Describes images, and decides how far apart keyframes are."""

    def __init__(self, describer: Describer, settings: MapperSettings) -> None:
        self._describer, self.settings = describer, settings
        self._extractors: dict[Camera, FeatureExtractor] = {}
        self.disparity_offset = DisparityOffset()

    def make(self, images: RectifiedImages, previous: Keyframe | None) -> Keyframe:
        camera, left = images.camera, images.image
        features = self._describer.describe(left, self.settings.keyframe_features, images.mask)
        count, is_mono = len(features), images.right is None and images.depth_m is None
        unknown = np.full((2, count), np.nan)
        keyframe = Keyframe(Query(features, camera, left.shape), unknown[0], unknown[1], is_mono)
        if previous:
            keyframe.scene_depth_m = previous.scene_depth_m
        if count >= MIN_LANDMARKS and not is_mono:
            if camera not in self._extractors:
                self._extractors = {camera: FeatureExtractor(camera)}
                self.disparity_offset = DisparityOffset()
            inverse_depths = self._extractors[camera].inverse_depths(
                keyframe.query.pixels, left, images.right, images.depth_m
            )
            sigma = _DEPTH_CAMERA_SIGMA
            if images.right is not None:
                sigma = _DISPARITY_SIGMA_PX * shrinking(left.shape) / camera.fx / camera.baseline_m
                keyframe.disparity_offset_px = offset_px = self.disparity_offset.pixels
                inverse_depths = inverse_depths - offset_px / camera.fx / camera.baseline_m
            keyframe.add_depths(np.arange(count), inverse_depths, np.full(count, sigma))
        return keyframe

    def spacings(self, step: np.ndarray, depth_m: float, is_dense: bool = False) -> float:
        """How many keyframes a relative pose spans, by its distance or by its rotation."""
        x, y, z = step[:3, 3].tolist()
        sideways, forward = self.settings.keyframe_distance, self.settings.keyframe_forward_distance
        forward = min(forward, sideways) if is_dense else forward
        distance = math.hypot(x / sideways, y / sideways, z / forward) / depth_m
        angle = math.hypot(*poses.rotation_vector(step))
        return max(distance, angle / self.settings.keyframe_angle)

    def measure_step(self, earlier: Keyframe, later: Keyframe, predicted: np.ndarray) -> Fix | None:
        """The later camera in the earlier one's frame, as the images show it."""
        photo, depth_m = earlier.photo(), earlier.scene_depth_m
        if len(photo.landmarks) < MIN_LANDMARKS:
            return None
        fix = Verifier(later.query, lambda *_: [photo]).at(predicted, depth_m)
        if fix and fix.inlier_ratio > _CLEAR_INLIER_RATIO and fix.is_reliable(2 * MIN_LANDMARKS):
            return fix
        # Most matches may be on a truck, so the ground's motion is the one nearest the prediction.
        return min(
            _rigid_motions(later.query, photo),
            key=lambda each: self.spacings(
                poses.inverse(predicted) @ each.map_from_camera, depth_m
            ),
            default=None,
        )


def share_landmarks(earlier: Keyframe, later: Keyframe, step: np.ndarray, is_seen: bool) -> None:
    """Finds the static landmarks of both, and with one camera their depths.

    `step` is `earlier_from_later`. `is_seen` says that the two have a view in common.
    """
    found = triangulate(earlier.query, later.query, step) if later.is_mono else None
    if found:
        later.add_depths(*found.second)
    if is_seen:
        earlier.confirm(later, step)
        later.confirm(earlier, poses.inverse(step))
    if found:
        earlier.add_depths(*found.first)
        if found.inlier_ratio and len(later.photo().landmarks) < MIN_LANDMARKS:
            later.scene_depth_m = max(later.scene_depth_m, found.least_depth_m)


def _rigid_motions(query: Query, photo: Photo) -> Iterator[Fix]:
    """The pose that most matches agree on, then that of most of the rest, and so on."""
    matches = match_by_appearance(query, photo)
    for _ in range(_MOTIONS):
        camera_from_photo = ransac_pose(query, matches)
        if camera_from_photo is None or not (fix := refine(query, matches, camera_from_photo)):
            return
        yield fix
        matches = matches.only(~inlier_mask(query, matches, poses.inverse(fix.map_from_camera)))
