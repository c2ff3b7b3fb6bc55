"""Picks keyframes from a stereo or RGB-D drive, and places their landmarks."""

import dataclasses
import math
from collections.abc import Iterable, Iterator

import numpy as np

from feature_matching_ros.features.extractor import FeatureExtractor
from feature_matching_ros.geometry import Camera, poses
from feature_matching_ros.localization.describer import Describer, shrinking
from feature_matching_ros.localization.photos import MIN_LANDMARKS, Photo, new_landmarks, new_place
from feature_matching_ros.matching import match

_FEATURES = 2000
_SPACING = 0.08  # of the distance to the landmarks
_TURN = math.radians(10)
_MAX_DEPTH_SIGMA = 0.4  # this and the next are shares of the depth
_CALIBRATION_SIGMA = 0.01
_DISPARITY_SIGMA_PX = 0.25
_DEPTH_CAMERA_SIGMA = 0.004  # of the inverse depth, in 1/m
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


@dataclasses.dataclass
class _Keyframe:
    map_from_camera: np.ndarray
    camera: Camera
    features: np.ndarray
    points: np.ndarray  # in the optical frame
    depth_sigmas: np.ndarray  # as shares of the depth
    is_ground: np.ndarray  # false for what travels with the camera

    @property
    def pixels(self) -> np.ndarray:
        return np.column_stack([self.features["u"], self.features["v"]])

    def covers(self, map_from_camera: np.ndarray) -> bool:
        step = poses.inverse(self.map_from_camera) @ map_from_camera
        is_near = math.hypot(*step[:3, 3]) < _SPACING * np.median(self.points[:, 2])
        return bool(is_near and math.hypot(*poses.rotation_vector(step)) < _TURN)

    def photo(self) -> Photo:
        rotation, origin = self.map_from_camera[:3, :3], self.map_from_camera[:3, 3]
        offsets, depths = self.points @ rotation.T, self.points[:, 2]
        doubts = offsets * self.depth_sigmas[:, None]
        focal_px = math.sqrt(self.camera.fx * self.camera.fy)
        landmarks = new_landmarks(self.features, offsets, doubts, depths / focal_px)
        place = new_place(origin, rotation[:, 2], float(np.median(depths)))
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
                yield last.photo()
            last = keyframe
    if last:
        yield last.photo()


def _measured(images: PosedImages, describer: Describer) -> _Keyframe:
    features = describer.describe(images.left, _FEATURES, images.mask)
    pixels = np.column_stack([features["u"], features["v"]]).astype(float)
    extractor, camera = FeatureExtractor(images.camera), images.camera
    inverse_depths = extractor.inverse_depths(pixels, images.left, images.right, images.depth_m)
    sigma = _DEPTH_CAMERA_SIGMA
    if images.right is not None:
        sigma = _DISPARITY_SIGMA_PX * shrinking(images.left.shape) / (camera.fx * camera.baseline_m)
    known = sigma < _MAX_DEPTH_SIGMA * inverse_depths
    inverse_depths = inverse_depths[known]
    rays = np.column_stack([camera.normalise(pixels[known]), np.ones(known.sum())])
    return _Keyframe(
        images.map_from_camera,
        camera,
        features[known],
        rays / inverse_depths[:, None],
        np.hypot(sigma / inverse_depths, _CALIBRATION_SIGMA),
        np.ones(len(rays), bool),
    )


def _mark_passengers(earlier: _Keyframe, later: _Keyframe) -> None:
    """The bonnet, or a car that keeps pace, stays put in the image where the ground would move.
    As landmarks, they would place the vehicle here wherever it is."""
    pairs = match(earlier.features["descriptor"], later.features["descriptor"], distance="hamming")
    later_from_earlier = poses.inverse(later.map_from_camera) @ earlier.map_from_camera
    expected = later.camera.project(
        poses.transform(later_from_earlier, earlier.points[pairs.query])
    )
    before, after = earlier.pixels[pairs.query], later.pixels[pairs.train]
    stayed = np.linalg.norm(after - before, axis=1) < _STILL_PX
    stayed &= np.linalg.norm(expected - before, axis=1) > _MOVED_PX
    earlier.is_ground[pairs.query[stayed]] = later.is_ground[pairs.train[stayed]] = False
