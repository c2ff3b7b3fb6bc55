"""Picks keyframes from a stereo or RGB-D drive, and places their landmarks."""

import collections
import dataclasses
import math
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.spatial import KDTree

from feature_matching_ros.geometry import Camera, poses
from feature_matching_ros.localization.describer import Describer, shrinking
from feature_matching_ros.localization.landmark_matching import (
    Correspondences,
    Query,
    match_by_appearance,
    match_by_projection,
)
from feature_matching_ros.localization.photos import MIN_LANDMARKS, PLACE, Photo, new_landmarks
from feature_matching_ros.localization.verification import Fix, consensus, fitting, refined
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.tracking.extractor import FeatureExtractor

_FEATURES = 2000
_SPACING = 0.08  # of the distance to the landmarks
_TURN = math.radians(10)
_MAX_DEPTH_SIGMA = 0.4  # this and the next are shares of the depth
_CALIBRATION_SIGMA = 0.01
_DISPARITY_SIGMA_PX = 0.25
_DEPTH_CAMERA_SIGMA = 0.004  # of the inverse depth, in 1/m
_MISFIT_MEMORY = 0.8  # one pair of keyframes says little, so a run of them is averaged
_WRONG_STEP = 0.7  # of a step's size: real poses miss by 0.01 to 0.4, and a body frame's by 1.4
_MOTIONS = 3  # the ground's, and those of two vehicles
_CONFIRMING_RADIUS_PX = 12.0
_DEPTH_GATE = 3.0  # sigmas
_AROUND, _VOUCHERS = MIN_LANDMARKS, 2
_DEPTH_WEIGHT = 0.3  # 10 % deeper is as far off as 0.03 rad aside


@dataclasses.dataclass(frozen=True)
class PosedImages:
    """One rectified exposure, with a right image or a depth image."""

    map_from_camera: np.ndarray
    camera: Camera
    left: np.ndarray
    right: np.ndarray | None = None
    depth_m: np.ndarray | None = None
    mask: np.ndarray | None = None
    depth_offset: float = 0.0  # to add to each inverse depth, in 1/m


@dataclasses.dataclass
class _Keyframe:
    map_from_camera: np.ndarray
    seen: Query
    points: np.ndarray  # in the optical frame
    depth_sigmas: np.ndarray  # as shares of the depth
    is_still: np.ndarray | None = None  # None until it has been compared with a neighbour
    variances: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(2))  # as in PLACE

    def covers(self, map_from_camera: np.ndarray) -> bool:
        return self.spacings(self.map_from_camera, map_from_camera) < 1

    def same_step(self, first: np.ndarray, second: np.ndarray) -> bool:
        """Whether the steps from here to two poses are alike, for their size."""
        size = min(self.spacings(self.map_from_camera, end) for end in (first, second))
        return self.spacings(first, second) < _WRONG_STEP * size

    def spacings(self, first: np.ndarray, second: np.ndarray) -> float:
        """How many keyframes apart two poses are here, by their distance or by their turn."""
        step = poses.inverse(first) @ second
        distance = math.hypot(*step[:3, 3]) / (_SPACING * float(np.median(self.points[:, 2])))
        return max(distance, math.hypot(*poses.rotation_vector(step)) / _TURN)

    def photo(self) -> Photo:
        rotation, origin = self.map_from_camera[:3, :3], self.map_from_camera[:3, 3]
        offsets, depths = self.points @ rotation.T, self.points[:, 2]
        point_errors = offsets * self.depth_sigmas[:, None]
        focal_px = math.sqrt(self.seen.camera.fx * self.seen.camera.fy)
        landmarks = new_landmarks(self.seen.features, offsets, point_errors, depths / focal_px)
        place = np.array((origin, rotation[:, 2], np.median(depths), 0, self.variances), PLACE)
        return Photo(place, landmarks)

    def confirm(self, other: "_Keyframe", self_from_other: np.ndarray) -> None:
        """Marks the landmarks that the other has at the same place, in the image and in depth."""
        camera_from_map = self_from_other @ poses.inverse(other.map_from_camera)
        pairs = match_by_projection(
            self.seen, [other.photo()], camera_from_map, _CONFIRMING_RADIUS_PX
        )
        depths = self.points[pairs.features, 2]
        gaps = poses.transform(camera_from_map, pairs.points)[:, 2] - depths
        sigmas = np.hypot(
            depths * self.depth_sigmas[pairs.features], pairs.point_errors @ camera_from_map[2, :3]
        )
        agree = fitting(self.seen, pairs, camera_from_map) & (abs(gaps) < _DEPTH_GATE * sigmas)
        if self.is_still is None:
            self.is_still = np.zeros(len(self.points), bool)
        self.is_still[pairs.features[agree]] = True

    def still_photo(self) -> Photo:
        """A hood or a moving vehicle, as landmarks, would place us here wherever we are.

        Only every second blob is found again, so those around a landmark may vouch for it.
        """
        photo = self.photo()
        if self.is_still is None:
            return photo
        depths = self.points[:, 2:]
        places = np.hstack([self.points[:, :2] / depths, _DEPTH_WEIGHT * np.log(depths)])
        around = KDTree(places).query(places, _AROUND)[1]
        is_kept = self.is_still | (self.is_still[around].sum(axis=1) >= _VOUCHERS)
        return Photo(photo.place, photo.landmarks[is_kept])


def keyframe_photos(
    drive: Iterable[PosedImages], describer: Describer, source: str = "the drive"
) -> Iterator[Photo]:
    """Ends with an InputError, which names the poses' source, if the images contradict them."""
    last, verdicts = None, collections.Counter[bool | None]()
    for images in drive:
        if last and last.covers(images.map_from_camera):
            continue
        keyframe = _measured(images, describer)
        if len(keyframe.points) >= MIN_LANDMARKS:
            if last:
                verdicts[_compare(last, keyframe)] += 1
                yield last.still_photo()
            last = keyframe
    if verdicts[False] > verdicts[True]:
        raise InputError(
            f"the poses of {source} contradict the images in {verdicts[False]} of "
            f"{verdicts[False] + verdicts[True]} steps: each must be the left optical frame "
            "(x right, y down, z forward) in the map, in metres"
        )
    if last:
        yield last.still_photo()


def _measured(images: PosedImages, describer: Describer) -> _Keyframe:
    features = describer.describe(images.left, _FEATURES, images.mask)
    pixels = np.column_stack([features["u"], features["v"]]).astype(float)
    extractor, camera = FeatureExtractor(images.camera), images.camera
    inverse_depths = extractor.inverse_depths(pixels, images.left, images.right, images.depth_m)
    inverse_depths += images.depth_offset
    sigma = _DEPTH_CAMERA_SIGMA
    if images.right is not None:
        sigma = _DISPARITY_SIGMA_PX * shrinking(images.left.shape) / (camera.fx * camera.baseline_m)
    known = sigma < _MAX_DEPTH_SIGMA * inverse_depths
    inverse_depths = inverse_depths[known]
    rays = np.column_stack([camera.normalise(pixels[known]), np.ones(known.sum())])
    return _Keyframe(
        images.map_from_camera,
        Query(features[known], camera, images.left.shape),
        rays / inverse_depths[:, None],
        np.hypot(sigma / inverse_depths, _CALIBRATION_SIGMA),
    )


def _compare(earlier: _Keyframe, later: _Keyframe) -> bool | None:
    """Whether the images bear out the step between the poses; None if they cannot tell.

    Poses from GNSS or odometry jitter. Fixes inherit that, so their covariance must know.
    """
    later.variances = _MISFIT_MEMORY * earlier.variances
    given = later.map_from_camera
    # Most pairs may be on a lorry, so the ground's motion is the one that is most like the poses'.
    fixes = _motions(later.seen, match_by_appearance(later.seen, earlier.photo()))
    fix = min(fixes, key=lambda each: earlier.spacings(given, each.map_from_camera), default=None)
    if fix is None:
        return None
    misfit = poses.log(poses.inverse(given) @ fix.map_from_camera)
    unexplained = (misfit**2 - fix.covariance.diagonal()).reshape(2, 3).mean(axis=1)
    later.variances += (1 - _MISFIT_MEMORY) * np.maximum(unexplained, 0)
    earlier.variances = np.maximum(earlier.variances, later.variances)
    agrees = earlier.same_step(given, fix.map_from_camera)
    step = poses.inverse(earlier.map_from_camera) @ (fix.map_from_camera if agrees else given)
    earlier.confirm(later, step)
    later.confirm(earlier, poses.inverse(step))
    return agrees


def _motions(seen: Query, pairs: Correspondences) -> Iterator[Fix]:
    """The pose that most pairs agree on, then that of most of the rest, and so on."""
    for _ in range(_MOTIONS):
        camera_from_map = consensus(seen, pairs)
        if camera_from_map is None or not (fix := refined(seen, pairs, camera_from_map)):
            return
        yield fix
        pairs = pairs.only(~fitting(seen, pairs, poses.inverse(fix.map_from_camera)))
