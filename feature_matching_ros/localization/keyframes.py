"""Picks keyframes from a stereo or RGB-D drive, and places their landmarks."""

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

_FEATURES = 2000
_SPACING = 0.08  # of the distance to the landmarks
_TURN = math.radians(10)
_MAX_DEPTH_SIGMA = 0.4  # this and the next are shares of the depth
_CALIBRATION_SIGMA = 0.01
_DISPARITY_SIGMA_PX = 0.25
_DEPTH_CAMERA_SIGMA = 0.004  # of the inverse depth, in 1/m
_MISFIT_MEMORY = 0.8  # one pair of keyframes says little, so a run of them is averaged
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
        step = poses.inverse(self.map_from_camera) @ map_from_camera
        is_near = math.hypot(*step[:3, 3]) < _SPACING * np.median(self.points[:, 2])
        return bool(is_near and math.hypot(*poses.rotation_vector(step)) < _TURN)

    def photo(self) -> Photo:
        rotation, origin = self.map_from_camera[:3, :3], self.map_from_camera[:3, 3]
        offsets, depths = self.points @ rotation.T, self.points[:, 2]
        doubts = offsets * self.depth_sigmas[:, None]
        focal_px = math.sqrt(self.seen.camera.fx * self.seen.camera.fy)
        landmarks = new_landmarks(self.seen.features, offsets, doubts, depths / focal_px)
        place = np.array((origin, rotation[:, 2], np.median(depths), 0, self.variances), PLACE)
        return Photo(place, landmarks[self.is_ground])


def keyframe_photos(drive: Iterable[PosedImages], describer: Describer) -> Iterator[Photo]:
    last = None
    for images in drive:
        if last and last.covers(images.map_from_camera):
            continue
        keyframe = _measured(images, describer)
        if len(keyframe.points) >= MIN_LANDMARKS:
            if last:
                _mark_passengers(last, keyframe)
                _compare_poses(last, keyframe)
                yield last.photo()
            last = keyframe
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


def _compare_poses(earlier: _Keyframe, later: _Keyframe) -> None:
    """Poses from GNSS or odometry jitter. Fixes inherit that, so their covariance must know."""
    later.variances = _MISFIT_MEMORY * earlier.variances
    pairs = pair_by_looks(later.seen, earlier.photo())
    camera_from_map = consensus(later.seen, pairs)
    if camera_from_map is not None and (fix := refined(later.seen, pairs, camera_from_map)):
        misfit = poses.log(poses.inverse(later.map_from_camera) @ fix.map_from_camera)
        unexplained = (misfit**2 - fix.covariance.diagonal()).reshape(2, 3).mean(axis=1)
        later.variances += (1 - _MISFIT_MEMORY) * np.maximum(unexplained, 0)
        earlier.variances = np.maximum(earlier.variances, later.variances)
