"""Visual localisation: finds a camera in a map."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from feature_matching_ros.features.kinds import checked_mask
from feature_matching_ros.geometry import Camera, poses
from feature_matching_ros.imaging.images import to_grey
from feature_matching_ros.localization.aliasing import AMBIGUOUS_SHARE, competes, repeats_of
from feature_matching_ros.localization.describer import FEATURE
from feature_matching_ros.localization.filter_state import rotated_covariance
from feature_matching_ros.localization.landmark_matching import Query, unexplained
from feature_matching_ros.localization.map_file import PhotoMap
from feature_matching_ros.localization.photos import LANDMARK, Photo, local_photo
from feature_matching_ros.localization.recognition.inverted_index import GrowingIndex
from feature_matching_ros.localization.recognition.place_sequence import PlaceSequence
from feature_matching_ros.localization.recognition.retrieval import (
    best_photos,
    nearby_photos,
    photo_votes,
)
from feature_matching_ros.localization.verification import (
    MIN_COVERAGE,
    VEHICLE_LENGTH_M,
    VERIFYING_RADIUS_PX,
    Fix,
    Verifier,
    inlier_count,
    is_within,
)
from feature_matching_ros.support.settings import Settings, setting

_MIN_COVERAGE_WHILE_TRACKING = 0.25  # the last fix supports it, so more may be hidden
_MIN_COVERAGE_FROM_ABOVE = 0.2  # no vehicle fills that view, and fields and water never match
_SAME_PHOTOS = 0.02  # of the distance to the landmarks, and in radians
_KEYFRAME_VIEW_CHANGE = 0.2  # radians: about that from one keyframe to the next
_NEARBY_TRIED = 4
_RETRY_FEATURES = 3  # times as many
_CANDIDATES = 12
_CANDIDATES_BY_SEQUENCE = 2
_CANDIDATES_WITHOUT_FIX = 6
_CANDIDATE_SHARE = 0.25  # of the best candidate's score
_MAX_ACCELERATION = 3.0  # m/s², kept up for the whole time between two fixes
_UNKNOWN_SPEED = 50.0  # m/s

NOT_IN_MAP = "nothing in the map matches the image"
AMBIGUOUS = "the place looks like more than one in the map"
FEATURELESS = "the image has too few features"
ONE_OBJECT = "only one object matches the map, and it may have been moved"
OUT_OF_REACH = "the matching place is too far from the last fix, and too small to be sure of"


@dataclasses.dataclass(frozen=True)
class LocalizerSettings(Settings):
    map_features: int = setting(1000, "Features to find in each image.", limits=(100, 20_000))
    min_inliers: int = setting(25, "Landmarks that must agree on a fix.", limits=(10, 1000))
    map_sigma: float = setting(
        0.0, "Metres by which the map may be off, beyond what it shows itself.", limits=(0.0, 100.0)
    )
    lens_sigma: float = setting(
        0.005,
        "The share by which the focal length may be off. It sets a fix's least uncertainty.",
        limits=(0.0, 0.2),
    )
    search_all_after: float = setting(
        2.0, "After this many seconds with no fix, the whole map is searched.", limits=(0.0, 3600.0)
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
        """Forgets the last fix, so that the next is a cold start."""
        self._last: Fix | None = None
        self._last_stamp = -math.inf
        self._velocity: np.ndarray | None = None  # a twist a second, in the optical frame
        self._sequence: PlaceSequence | None = None  # of the images since the last fix

    def locate(
        self, image: np.ndarray, camera: Camera, stamp: float, mask: np.ndarray | None = None
    ) -> Fix | None:
        """The camera's pose in the map, or None with the reason in `cause`.

        `image` is rectified, grey or BGR, and `stamp` is in seconds. `mask` has the image's height
        and width, and is zero where not to look.
        """
        image = to_grey(image)
        if mask is not None:
            mask = checked_mask(mask, image)
        features = self.map.describer.describe(image, self.settings.map_features, mask)
        if len(features) < self.settings.min_inliers:
            self.cause = FEATURELESS
            return None
        query, seconds = Query(features, camera, image.shape), stamp - self._last_stamp
        verifier = Verifier(query, functools.partial(self._nearby, query))

        def with_more_features() -> Verifier:
            more = self.map.describer.describe(image, _RETRY_FEATURES * len(features), mask)
            return dataclasses.replace(verifier, query=Query(more, camera, image.shape))

        last = self._last if 0 < seconds <= self.settings.search_all_after else None
        self.cause, self._looked_up = "", None
        if last and (fix := self._track(verifier, last, seconds)):
            step = poses.inverse(last.map_from_camera) @ fix.map_from_camera
            self._velocity = poses.log(step) / seconds
        elif (fix := self._search(verifier, with_more_features)) and self._is_plausible(
            fix, seconds
        ):
            self._velocity = None
        else:
            return None
        self._last, self._last_stamp, self._sequence = fix, stamp, None
        return self._with_systematic_errors(query, fix)

    def candidates(self, features: np.ndarray) -> list[int]:
        """Place recognition alone: the ids of the photos to verify for the next image, best first.

        `features` are from the map's describer. The images since the last fix count too.
        """
        votes, by_sequence = photo_votes(self.map.index, features), []
        if not self.map.is_overhead:  # tiles lie along no route
            self._sequence = self._sequence or PlaceSequence(self.map.photo_count)
            by_sequence = self._sequence.rank(votes, _CANDIDATES_BY_SEQUENCE)
        ranked = best_photos(votes, _CANDIDATES)
        by_image = (photo for photo, score in ranked if score >= _CANDIDATE_SHARE * ranked[0][1])
        return list(dict.fromkeys([*by_sequence, *by_image]))

    def _with_systematic_errors(self, query: Query, fix: Fix) -> Fix:
        """Those of the map and the lens, which the residuals do not show."""
        photos = self._nearby(query, fix.map_from_camera, fix.depth_m)
        variances = np.max([np.zeros(2), *(photo.place["variances"] for photo in photos)], axis=0)
        if not self.map.is_overhead:
            # What the map measured includes a wrong lens, whose effect grows as the view changes.
            changes = (_view_change(photo, fix) for photo in photos)
            variances *= max(1.0, min(changes, default=0.0) / _KEYFRAME_VIEW_CHANGE) ** 2
        variances[0] += self.settings.map_sigma**2
        # A wrong focal length moves the camera along its axis. Distortion and a wrong principal
        # point rotate it and move it sideways, by about half as much.
        shares = np.array([*fix.depth_m * np.array([0.5, 0.5, 1]), 0.5, 0.5, 0.5])
        lens = np.diag((self.settings.lens_sigma * shares) ** 2)
        covariance = rotated_covariance(lens, fix.map_from_camera[:3, :3]) + fix.covariance
        return dataclasses.replace(fix, covariance=covariance + np.diag(np.repeat(variances, 3)))

    def _track(self, verifier: Verifier, last: Fix, seconds: float) -> Fix | None:
        velocity = np.zeros(6) if self._velocity is None else self._velocity
        predicted = last.map_from_camera @ poses.exp(velocity * seconds)
        fix = verifier.near(predicted, last.depth_m)
        best = fix if fix and self._is_reliable(fix, _MIN_COVERAGE_WHILE_TRACKING) else None
        # A sudden loss of inliers is what locking on to the wrong row of windows looks like.
        if inlier_count(best) > AMBIGUOUS_SHARE * inlier_count(last):
            return best
        for photo in verifier.photos_near(predicted, last.depth_m)[:_NEARBY_TRIED]:
            fix = verifier.by_appearance(photo, [best] if best else [])
            is_better = fix and self._is_reliable(fix) and inlier_count(fix) > inlier_count(best)
            if fix and is_better and not fix.rests_on_one_object():
                best = fix
        return best

    def _search(self, verifier: Verifier, with_more_features: Callable[[], Verifier]) -> Fix | None:
        """Goes on after the first fix, to see whether the image fits elsewhere too."""
        fixes: list[Fix] = []
        for rank, photo_id in enumerate(self.candidates(verifier.query.features)):
            if rank >= _CANDIDATES_WITHOUT_FIX and not any(map(self._is_reliable, fixes)):
                break
            _add_fixes(verifier, self.map.photo(photo_id), fixes)
        best = max(fixes, key=inlier_count, default=None)
        if best and self.map.is_overhead and not self._is_reliable(best):
            # Few of a low camera's features are coarse enough for the map, so it needs more.
            best = with_more_features().near(best.map_from_camera, best.depth_m)
        if not (best and self._is_reliable(best)):
            self.cause = NOT_IN_MAP
        elif not self.map.is_overhead and best.rests_on_one_object():
            self.cause = ONE_OBJECT
        elif any(competes(fix, best) for fix in itertools.chain(fixes, repeats_of(verifier, best))):
            self.cause = AMBIGUOUS
        return None if self.cause else best

    def _is_plausible(self, fix: Fix, seconds: float) -> bool:
        """A jump that the vehicle could not have made needs more evidence than any one vehicle."""
        if self._last is None or seconds <= 0:
            return True
        if self._velocity is None:
            predicted, reach_m = self._last.map_from_camera[:3, 3], _UNKNOWN_SPEED * seconds
        else:
            predicted = poses.transform(self._last.map_from_camera, self._velocity[:3] * seconds)
            reach_m = _MAX_ACCELERATION * seconds**2 / 2 + 0.1 * fix.depth_m
        extent_m = np.linalg.norm(np.ptp(np.quantile(fix.points, [0.05, 0.95], axis=0), axis=0))
        if math.dist(predicted, fix.map_from_camera[:3, 3]) > reach_m:
            self.cause = OUT_OF_REACH if extent_m < VEHICLE_LENGTH_M else ""
        return not self.cause

    def _is_reliable(self, fix: Fix, min_coverage: float = MIN_COVERAGE) -> bool:
        if self.map.is_overhead:
            min_coverage = _MIN_COVERAGE_FROM_ABOVE
        return fix.is_reliable(self.settings.min_inliers, min_coverage)

    def _nearby(self, query: Query, map_from_camera: np.ndarray, depth_m: float) -> list[Photo]:
        if self._looked_up and is_within(
            self._looked_up[0], map_from_camera, _SAME_PHOTOS, depth_m
        ):
            return self._looked_up[1]
        focal_px = query.camera.fx
        spread, pixel = math.hypot(*query.shape) / (2 * focal_px), query.pixel / focal_px
        ids = nearby_photos(self.map, map_from_camera, depth_m, spread, pixel)
        self._looked_up = map_from_camera, [self.map.photo(photo_id) for photo_id in ids]
        return self._looked_up[1]


def _view_change(keyframe: Photo, fix: Fix) -> float:
    """The angle between two cameras' axes, plus that between their rays to the scene."""
    parallax = math.dist(keyframe.place["origin"], fix.map_from_camera[:3, 3]) / fix.depth_m
    return parallax + math.dist(keyframe.place["axis"], fix.map_from_camera[:3, 2])


def _add_fixes(verifier: Verifier, photo: Photo, fixes: list[Fix]) -> None:
    """Adds up to two new fixes, since a place and its copy may be in one photo."""
    for _ in range(2):
        rest = photo
        for fix in fixes:
            camera_from_map = poses.inverse(fix.map_from_camera)
            rest = unexplained(verifier.query, rest, camera_from_map, VERIFYING_RADIUS_PX)
        if not (found := verifier.by_appearance(rest, known=fixes)):
            return
        fixes.append(found)


def warm_up(photo_map: PhotoMap) -> None:
    """Compiles or loads every kernel, and builds the map's index."""
    photo_map.describer.describe(np.zeros((64, 64), np.uint8), 100)
    landmarks, camera = np.zeros(100, LANDMARK), Camera(64.0, 64.0, 32.0, 32.0)
    random = np.random.RandomState(0)
    landmarks["descriptor"] = random.randint(256, size=landmarks["descriptor"].shape)
    landmarks["position"] = random.uniform((-1, -1, 3), (1, 1, 4), (len(landmarks), 3))
    features = np.zeros(len(landmarks), FEATURE)
    features["descriptor"] = landmarks["descriptor"]
    features["u"], features["v"] = camera.project(landmarks["position"]).T
    photo = local_photo(landmarks)
    Verifier(Query(features, camera, (64, 64)), lambda *_: [photo]).by_appearance(photo)
    for index in (GrowingIndex(lambda _: landmarks, 1), photo_map.index):
        photo_votes(index, features)
