"""From tracks to the camera's pose."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from feature_matching_ros.features.keypoints import MAX_KEYPOINTS
from feature_matching_ros.geometry.poses import BODY_FROM_OPTICAL
from feature_matching_ros.matching.tracks import MATCH
from feature_matching_ros.odometry.consensus import CARRIED, MIN_INLIERS
from feature_matching_ros.odometry.depth_offset import DepthOffset
from feature_matching_ros.odometry.estimate import Estimate
from feature_matching_ros.odometry.motion import (
    LostError,
    can_use_landmarks,
    from_landmarks,
    from_two_views,
)
from feature_matching_ros.odometry.path import Path, Travel
from feature_matching_ros.odometry.refinement import Motion
from feature_matching_ros.odometry.scale import Scale, read_ground, read_wheels
from feature_matching_ros.odometry.window import Window, link, read_sightings
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.settings import Settings, setting

_WHEELS_AT_REST_M = 1e-4
_KEYFRAME_PARALLAX = 0.01  # radians
_KEYFRAME_SHARE = 0.6  # of the inliers that the keyframe began with


@dataclasses.dataclass(frozen=True)
class EstimatorSettings(Settings):
    window: int = setting(3, "How many keyframes a landmark is refined over.", limits=(2, 20))
    camera_height: float = setting(
        0.0, "Metres from the ground up to the camera; 0 if unknown.", limits=(0.0, 1000.0)
    )
    planar: bool = setting(False, "The vehicle stays on a flat floor.")


class _Frame(NamedTuple):
    track_ids: np.ndarray
    seen: np.ndarray
    standing: np.ndarray
    inliers: np.ndarray
    is_mono: bool


class PoseEstimator:
    """Measures each frame against the last keyframe, so a camera at rest gathers no drift."""

    def __init__(self, settings: EstimatorSettings | None = None) -> None:
        self.settings = settings or EstimatorSettings()
        self.base_from_camera: np.ndarray | None = None  # a level, forward camera is assumed
        self.reset()

    def reset(self) -> None:
        self._window: Window | None = None
        self._keyframe_inliers = 0
        self._path, self.depth_offset, self._scale = Path(), DepthOffset(), Scale()

    def update(self, matches: np.ndarray, stamp: float, speed_mps: float | None = None) -> Estimate:
        """`speed_mps` is the vehicle's, which gives one camera its scale."""
        frame = self._read(matches)
        self._path.clock(stamp, speed_mps)
        if len(matches) < MIN_INLIERS:  # the window is kept, as the view may come back
            return self._path.lost(
                f"only {len(matches)} keypoints: the view is blank", frame.inliers
            )
        if self._window is None:
            self._begin(frame)
            return self._path.first(frame.inliers, self._missing_source(frame, speed_mps))
        columns = link(self._window.track_ids, frame.track_ids)
        links = self._window.links(columns, frame.seen)
        try:
            if frame.is_mono and not can_use_landmarks(links):
                self._window = self._window.newest()
                links = self._window.links(columns, frame.seen)
                motion, standing = from_two_views(links)
                self._scale = Scale()
            else:
                motion, standing = from_landmarks(links)
        except LostError as error:
            frame.standing[links.rows[links.standing == CARRIED]] = CARRIED
            self._begin(frame)
            return self._path.lost(str(error), frame.inliers)
        frame.inliers[links.rows] = motion.fits
        frame.standing[links.rows] = standing
        continued = np.where(frame.inliers, columns, -1)
        return self._advance(self._window, frame, continued, motion, speed_mps)

    def _advance(
        self,
        window: Window,
        frame: _Frame,
        continued: np.ndarray,
        motion: Motion,
        speed_mps: float | None,
    ) -> Estimate:
        travel, inliers = Travel.of(motion), int(np.count_nonzero(motion.fits))
        if frame.is_mono and self._path.wheel_distance_m < _WHEELS_AT_REST_M:
            travel = Travel(np.eye(4), travel.covariance)  # so it is something else that moves
        advanced = window.advanced(
            frame.track_ids,
            frame.standing,
            frame.seen,
            continued,
            travel.undone,
            self.settings.window,
        )
        nearness = _nearness(advanced, frame.inliers)
        has_parallax = travel.length * nearness > _KEYFRAME_PARALLAX
        no_scale = self._missing_source(frame, speed_mps)
        if frame.is_mono:
            if travel.length and (has_parallax or not self._scale.is_known):
                factor = self._scale_factor(advanced, travel)
                advanced, travel = advanced.scaled(factor), travel.scaled(factor)
            if travel.length and not self._scale.is_known:
                no_scale = no_scale or "too little of the ground has been measured to give a scale"
            scale_sigma = self._scale.sigma if self._scale.is_known else 0.0
        else:
            # Dots or dirt drag on the tracks near them, which would pass for less parallax.
            is_clean = np.count_nonzero(frame.standing == CARRIED) < inliers / 2
            if has_parallax and is_clean:
                self.depth_offset.learn(window.newest().links(continued, frame.seen), motion)
            scale_sigma = self.depth_offset.sigma / max(nearness, 1e-3)
        if self.settings.planar:
            travel = travel.flattened(self._mount())
        estimate = self._path.reach(travel, scale_sigma, frame.inliers, no_scale)
        self._keyframe_inliers = self._keyframe_inliers or inliers
        if has_parallax or inliers < _KEYFRAME_SHARE * self._keyframe_inliers:
            self._window, self._keyframe_inliers = advanced, 0
            self._path.mark_keyframe()
        return estimate

    def _read(self, matches: np.ndarray) -> _Frame:
        if matches.dtype != MATCH or len(matches) > MAX_KEYPOINTS:
            raise InputError(f"matches must be at most {MAX_KEYPOINTS} rows of MATCH")
        matches = np.require(matches, requirements="CAW")
        return _Frame(
            matches["track_id"].copy(),
            read_sightings(matches, self.depth_offset.correction),
            np.zeros(len(matches), np.int8),
            np.zeros(len(matches), bool),
            is_mono=bool(np.isnan(matches["inverse_depth_sigma"]).all()),
        )

    def _begin(self, frame: _Frame) -> None:
        self._window = Window.of(frame.track_ids, frame.standing, frame.seen[None], np.eye(4)[None])
        self._keyframe_inliers = 0
        self._path.restart()

    def _mount(self) -> np.ndarray:
        return BODY_FROM_OPTICAL if self.base_from_camera is None else self.base_from_camera

    def _missing_source(self, frame: _Frame, speed_mps: float | None) -> str:
        has_source = self.settings.camera_height or speed_mps is not None or self._scale.is_known
        if has_source or not frame.is_mono:
            return ""
        return "one camera has no scale: give camera_height or wheel odometry"

    def _scale_factor(self, window: Window, travel: Travel) -> float:
        reading = read_wheels(travel.pose, self._path.wheel_distance_m, self._mount())
        if reading is None and self.settings.camera_height:
            reading = read_ground(window, self.settings.camera_height, self._mount())
        return self._scale.correction(reading)


def _nearness(window: Window, inliers: np.ndarray) -> float:
    """The inliers' mean inverse depth."""
    inverse_depth = window.landmarks[2, : len(inliers)]
    return float(inverse_depth @ inliers) / max(np.count_nonzero(inliers), 1)


def warm_up() -> None:
    """Compiles or loads every kernel, by passing a few points with their depths and without."""
    x, y, inverse_depth = np.random.default_rng(0).uniform(0.1, 0.5, (3, 100))
    for depth_sigma in (1e-3, math.nan):
        estimator, matches = PoseEstimator(), np.zeros(len(x), MATCH)
        matches["track_id"], matches["y"], matches["sigma"] = range(len(x)), y, 1e-4
        matches["inverse_depth"], matches["inverse_depth_sigma"] = inverse_depth, depth_sigma
        for stamp in range(3):
            matches["x"] = x + 0.1 * stamp * inverse_depth
            estimator.update(matches, stamp)
