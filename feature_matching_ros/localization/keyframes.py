"""Picks keyframes from a stereo or RGB-D drive, and places their landmarks."""

import collections
import dataclasses
import math
from collections.abc import Iterable, Iterator

import numpy as np

from feature_matching_ros.features.extractor import FeatureExtractor
from feature_matching_ros.geometry import Camera, poses
from feature_matching_ros.localization.describer import Describer, shrinking
from feature_matching_ros.localization.pairing import Query, pair_by_looks
from feature_matching_ros.localization.photos import MIN_LANDMARKS, PLACE, Photo, new_landmarks
from feature_matching_ros.localization.verification import consensus, refined
from feature_matching_ros.matching import match
from feature_matching_ros.support.errors import InputError

_FEATURES = 2000
_SPACING = 0.08  # of the distance to the landmarks
_TURN = math.radians(10)
_MAX_DEPTH_SIGMA = 0.4  # this and the next are shares of the depth
_CALIBRATION_SIGMA = 0.01
_DISPARITY_SIGMA_PX = 0.25
_DEPTH_CAMERA_SIGMA = 0.004  # of the inverse depth, in 1/m
_MISFIT_MEMORY = 0.8  # one pair of keyframes says little, so a run of them is averaged
_WRONG_STEP = 0.7  # of a step's size: real poses miss by 0.01 to 0.4, and a body frame's by 1.4
_STILL_PX = 1.0
_MOVED_PX = 4.0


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
    is_ground: np.ndarray  # false for what travels with the camera
    variances: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(2))  # as in PLACE

    def covers(self, map_from_camera: np.ndarray) -> bool:
        return self._spacings(self.map_from_camera, map_from_camera) < 1

    def same_step(self, first: np.ndarray, second: np.ndarray) -> bool:
        """Whether the steps from here to two poses are alike, for their size."""
        size = min(self._spacings(self.map_from_camera, end) for end in (first, second))
        return self._spacings(first, second) < _WRONG_STEP * size

    def _spacings(self, first: np.ndarray, second: np.ndarray) -> float:
        """How many keyframes apart two poses are here, by their distance or by their turn."""
        step = poses.inverse(first) @ second
        distance = math.hypot(*step[:3, 3]) / (_SPACING * float(np.median(self.points[:, 2])))
        return max(distance, math.hypot(*poses.rotation_vector(step)) / _TURN)

    def photo(self) -> Photo:
        rotation, origin = self.map_from_camera[:3, :3], self.map_from_camera[:3, 3]
        offsets, depths = self.points @ rotation.T, self.points[:, 2]
        doubts = offsets * self.depth_sigmas[:, None]
        focal_px = math.sqrt(self.seen.camera.fx * self.seen.camera.fy)
        landmarks = new_landmarks(self.seen.features, offsets, doubts, depths / focal_px)
        place = np.array((origin, rotation[:, 2], np.median(depths), 0, self.variances), PLACE)
        return Photo(place, landmarks[self.is_ground])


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
                _mark_passengers(last, keyframe)
                verdicts[_compare_poses(last, keyframe)] += 1
                yield last.photo()
            last = keyframe
    if verdicts[False] > verdicts[True]:
        raise InputError(
            f"the poses of {source} contradict the images in {verdicts[False]} of "
            f"{verdicts[False] + verdicts[True]} steps: each must be the left optical frame "
            "(x right, y down, z forward) in the map, in metres"
        )
    if last:
        yield last.photo()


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
        np.ones(len(rays), bool),
    )


def _mark_passengers(earlier: _Keyframe, later: _Keyframe) -> None:
    """The bonnet, or a car that keeps pace, stays put in the image where the ground would move.
    As landmarks, they would place the vehicle here wherever it is."""
    pairs = match(
        earlier.seen.features["descriptor"], later.seen.features["descriptor"], distance="hamming"
    )
    later_from_earlier = poses.inverse(later.map_from_camera) @ earlier.map_from_camera
    expected = later.seen.camera.project(
        poses.transform(later_from_earlier, earlier.points[pairs.query])
    )
    before, after = earlier.seen.pixels[pairs.query], later.seen.pixels[pairs.train]
    stayed = np.linalg.norm(after - before, axis=1) < _STILL_PX
    stayed &= np.linalg.norm(expected - before, axis=1) > _MOVED_PX
    earlier.is_ground[pairs.query[stayed]] = later.is_ground[pairs.train[stayed]] = False


def _compare_poses(earlier: _Keyframe, later: _Keyframe) -> bool | None:
    """Whether the images bear out the step between the poses; None if they cannot tell.

    Poses from GNSS or odometry jitter. Fixes inherit that, so their covariance must know.
    """
    later.variances = _MISFIT_MEMORY * earlier.variances
    pairs = pair_by_looks(later.seen, earlier.photo())
    camera_from_map = consensus(later.seen, pairs)
    if camera_from_map is None or not (fix := refined(later.seen, pairs, camera_from_map)):
        return None
    given, found = later.map_from_camera, fix.map_from_camera
    misfit = poses.log(poses.inverse(given) @ found)
    unexplained = (misfit**2 - fix.covariance.diagonal()).reshape(2, 3).mean(axis=1)
    later.variances += (1 - _MISFIT_MEMORY) * np.maximum(unexplained, 0)
    earlier.variances = np.maximum(earlier.variances, later.variances)
    if earlier.same_step(given, found):
        return True
    # Most pairs may be on a lorry ahead, while the rest agree with the poses.
    near = refined(later.seen, pairs, poses.inverse(given))
    return bool(near and earlier.same_step(given, near.map_from_camera))
