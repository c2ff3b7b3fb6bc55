"""Finds a camera in a photo map."""

import dataclasses
import itertools
import math
from collections.abc import Iterator

import numpy as np

from feature_matching_ros.features.kinds import checked_mask
from feature_matching_ros.geometry import Camera, poses
from feature_matching_ros.imaging.images import to_grey
from feature_matching_ros.localization.aliasing import likely_repeats
from feature_matching_ros.localization.describer import FEATURE
from feature_matching_ros.localization.landmark_matching import (
    Query,
    match_by_appearance,
    match_by_projection,
    unexplained,
)
from feature_matching_ros.localization.map_file import PhotoMap
from feature_matching_ros.localization.photos import LANDMARK, PLACE, Photo
from feature_matching_ros.localization.retrieval import nearby_photos, similar_photos
from feature_matching_ros.localization.verification import Fix, consensus, refined
from feature_matching_ros.support.settings import Settings, setting

_SEARCH_RADIUS_PX = 48.0
_VERIFYING_RADIUS_PX = 12.0  # wide enough that a wrong pose finds mostly outliers
_LEAST_AGREEMENT = 0.3
_LEAST_COVERAGE = 0.35
_LEAST_COVERAGE_WHERE_EXPECTED = 0.25  # the last fix vouches for it, so more may be hidden
_MAX_ANGLE_SIGMA = math.radians(1.5)
_MAX_POSITION_SIGMA = 0.03  # of the distance to the landmarks
_SAME_PLACE = 0.05  # likewise, and in radians
_SAME_PHOTOS = 0.02  # likewise
_NEARBY_TRIED = 4
_CANDIDATES = 12
_CANDIDATES_WITHOUT_FIX = 6
_CANDIDATE_SHARE = 0.25  # of the best candidate's score
_RIVAL_SHARE = 0.5  # of the best pose's inliers

NOT_IN_MAP = "nothing in the map matches the image"
AMBIGUOUS = "the place looks like more than one in the map"
FEATURELESS = "the image has too few features"


@dataclasses.dataclass(frozen=True)
class LocalizerSettings(Settings):
    map_features: int = setting(1000, "Features to find in each image.", limits=(100, 20_000))
    min_inliers: int = setting(25, "Landmarks that must agree on a fix.", limits=(10, 1000))
    map_sigma: float = setting(
        0.0, "Metres by which the map may be off, beyond what it shows itself.", limits=(0.0, 100.0)
    )
    search_all_after: float = setting(
        2.0, "After this many seconds with no fix, the last one is no guide.", limits=(0.0, 3600.0)
    )


class Localizer:
    """Looks near its last fix, and in the whole map where that fails."""

    def __init__(self, photo_map: PhotoMap, settings: LocalizerSettings | None = None) -> None:
        self.map = photo_map
        self.settings = settings or LocalizerSettings()
        self.cause = ""  # why the last image gave no fix
        self._looked_up: tuple[np.ndarray, list[Photo]] | None = None  # for the present image
        self.reset()

    def reset(self) -> None:
        self._last: Fix | None = None
        self._last_stamp = -math.inf
        self._velocity = np.zeros(6)

    def locate(
        self, image: np.ndarray, camera: Camera, stamp: float, mask: np.ndarray | None = None
    ) -> Fix | None:
        """Takes a rectified image and its time in seconds. A mask is zero where not to look."""
        image = to_grey(image)
        if mask is not None:
            mask = checked_mask(mask, image)
        features = self.map.describer.describe(image, self.settings.map_features, mask)
        if len(features) < self.settings.min_inliers:
            self.cause = FEATURELESS
            return None
        query, seconds = Query(features, camera, image.shape), stamp - self._last_stamp
        last = self._last if 0 < seconds <= self.settings.search_all_after else None
        self.cause, self._looked_up = "", None
        if last and (fix := self._follow(query, last, seconds)):
            step = poses.inverse(last.map_from_camera) @ fix.map_from_camera
            self._velocity = poses.log(step) / seconds
        elif fix := self._search(query):
            self._velocity = np.zeros(6)
        else:
            return None
        self._last, self._last_stamp = fix, stamp
        return self._with_the_maps_error(query, fix)

    def _with_the_maps_error(self, query: Query, fix: Fix) -> Fix:
        photos = self._nearby(query, fix.map_from_camera, fix.depth_m)
        variances = np.max([np.zeros(2), *(photo.place["variances"] for photo in photos)], axis=0)
        variances[0] += self.settings.map_sigma**2
        return dataclasses.replace(
            fix, covariance=fix.covariance + np.diag(np.repeat(variances, 3))
        )

    def _follow(self, query: Query, last: Fix, seconds: float) -> Fix | None:
        expected = last.map_from_camera @ poses.exp(self._velocity * seconds)
        fix = self._around(query, expected, last.depth_m)
        best = fix if fix and self._is_sure(fix, _LEAST_COVERAGE_WHERE_EXPECTED) else None
        # A sudden loss of support is what locking on to the wrong row of windows looks like.
        if _support(best) > _RIVAL_SHARE * _support(last):
            return best
        for photo in self._nearby(query, expected, last.depth_m)[:_NEARBY_TRIED]:
            fix = self._from_photo(query, photo, [best] if best else [])
            if fix and self._is_sure(fix) and _support(fix) > _support(best):
                best = fix
        return best

    def _search(self, query: Query) -> Fix | None:
        """Goes on after the first fix, to see whether the image fits elsewhere too."""
        candidates = similar_photos(self.map, query.features, _CANDIDATES)
        fixes: list[Fix] = []
        for rank, (photo_id, score) in enumerate(candidates):
            is_hopeless = rank >= _CANDIDATES_WITHOUT_FIX and not any(map(self._is_sure, fixes))
            if is_hopeless or score < _CANDIDATE_SHARE * candidates[0][1]:
                break
            self._try_photo(query, self.map.photo(photo_id), fixes)
        best = max(fixes, key=_support, default=None)
        if not (best and self._is_sure(best)):
            self.cause = NOT_IN_MAP
            return None
        others = itertools.chain(fixes, self._repeats_of(query, best))
        rivals = (fix for fix in others if not _is_same_place(fix.map_from_camera, best))
        if any(_support(rival) > _RIVAL_SHARE * _support(best) for rival in rivals):
            self.cause = AMBIGUOUS
            return None
        return best

    def _repeats_of(self, query: Query, fix: Fix) -> Iterator[Fix]:
        photos = self._nearby(query, fix.map_from_camera, fix.depth_m)[:_NEARBY_TRIED]
        for moved in likely_repeats(query, photos, fix, _VERIFYING_RADIUS_PX):
            if repeat := self._around(query, moved, fix.depth_m):
                yield repeat

    def _try_photo(self, query: Query, photo: Photo, fixes: list[Fix]) -> None:
        """Adds up to two new fixes, since a place and its twin may be in one photo."""
        for _ in range(2):
            rest = photo
            for fix in fixes:
                camera_from_map = poses.inverse(fix.map_from_camera)
                rest = unexplained(query, rest, camera_from_map, _VERIFYING_RADIUS_PX)
            if not (found := self._from_photo(query, rest, known=fixes)):
                return
            fixes.append(found)

    def _from_photo(self, query: Query, photo: Photo, known: list[Fix]) -> Fix | None:
        pairs = match_by_appearance(query, photo)
        camera_from_map = consensus(query, pairs)
        rough = None if camera_from_map is None else refined(query, pairs, camera_from_map)
        if not rough or any(_is_same_place(rough.map_from_camera, fix) for fix in known):
            return None
        return self._around(query, rough.map_from_camera, rough.depth_m)

    def _around(self, query: Query, map_from_camera: np.ndarray, depth_m: float) -> Fix | None:
        """From a rough pose to the best near it, which may still be wrong."""
        photos = self._nearby(query, map_from_camera, depth_m)
        pairs = match_by_projection(
            query, photos, poses.inverse(map_from_camera), _SEARCH_RADIUS_PX
        )
        if (camera_from_map := consensus(query, pairs)) is None:
            return None
        photos = self._nearby(query, poses.inverse(camera_from_map), depth_m)
        pairs = match_by_projection(query, photos, camera_from_map, _VERIFYING_RADIUS_PX)
        return refined(query, pairs, camera_from_map)

    def _is_sure(self, fix: Fix, least_coverage: float = _LEAST_COVERAGE) -> bool:
        position_sigma, angle_sigma = np.sqrt(fix.covariance.diagonal().reshape(2, 3).sum(axis=1))
        return bool(
            _support(fix) >= self.settings.min_inliers
            and fix.agreement >= _LEAST_AGREEMENT
            and fix.coverage >= least_coverage
            and position_sigma < _MAX_POSITION_SIGMA * fix.depth_m
            and angle_sigma < _MAX_ANGLE_SIGMA
        )

    def _nearby(self, query: Query, map_from_camera: np.ndarray, depth_m: float) -> list[Photo]:
        if self._looked_up:
            offset = poses.inverse(self._looked_up[0]) @ map_from_camera
            if _is_within(offset, _SAME_PHOTOS, depth_m):
                return self._looked_up[1]
        focal_px = query.camera.fx
        spread, pixel = math.hypot(*query.shape) / (2 * focal_px), query.pixel / focal_px
        ids = nearby_photos(self.map, map_from_camera, depth_m, spread, pixel)
        self._looked_up = map_from_camera, [self.map.photo(photo_id) for photo_id in ids]
        return self._looked_up[1]


def _support(fix: Fix | None) -> int:
    return len(fix.inliers) if fix else 0


def _is_same_place(map_from_camera: np.ndarray, fix: Fix) -> bool:
    offset = poses.inverse(fix.map_from_camera) @ map_from_camera
    return _is_within(offset, _SAME_PLACE, fix.depth_m)


def _is_within(offset: np.ndarray, share: float, depth_m: float) -> bool:
    distance, angle = math.hypot(*offset[:3, 3]), math.hypot(*poses.rotation_vector(offset))
    return distance < share * depth_m and angle < share


def warm_up(photo_map: PhotoMap) -> None:
    """Compiles or loads every kernel."""
    photo_map.describer.describe(np.zeros((64, 64), np.uint8), 100)
    landmarks, camera = np.zeros(100, LANDMARK), Camera(64.0, 64.0, 32.0, 32.0)
    random = np.random.RandomState(0)
    landmarks["descriptor"] = random.randint(256, size=landmarks["descriptor"].shape)
    landmarks["position"] = random.uniform((-1, -1, 3), (1, 1, 4), (len(landmarks), 3))
    features = np.zeros(len(landmarks), FEATURE)
    features["descriptor"] = landmarks["descriptor"]
    features["u"], features["v"] = camera.project(landmarks["position"]).T
    query, photo = Query(features, camera, (64, 64)), Photo(np.zeros((), PLACE), landmarks)
    pairs = match_by_appearance(query, photo)
    consensus(query, pairs)
    refined(query, pairs, np.eye(4))
    match_by_projection(query, [photo], np.eye(4), _VERIFYING_RADIUS_PX)
    similar_photos(photo_map, features, _CANDIDATES)
