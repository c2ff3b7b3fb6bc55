"""From tracks to the camera's pose."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.geometry.ground import GroundSettings
from feature_matching_ros.geometry.poses import BODY_FROM_OPTICAL
from feature_matching_ros.odometry.consensus import CARRIED, MIN_INLIERS, NEW, TRUSTED
from feature_matching_ros.odometry.depth_offset import DepthOffset
from feature_matching_ros.odometry.estimate import Estimate
from feature_matching_ros.odometry.motion import (
    LostError,
    Measured,
    at_rest,
    can_use_landmarks,
    from_landmarks,
    from_two_views,
)
from feature_matching_ros.odometry.path import Path, Travel
from feature_matching_ros.odometry.refinement import Motion
from feature_matching_ros.odometry.scale import (
    SCALE_DRIFT,
    Reading,
    Scale,
    read_ground,
    read_wheels,
)
from feature_matching_ros.odometry.window import Links, Window, link, read_sightings
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.settings import setting
from feature_matching_ros.tracking.keypoints import MAX_KEYPOINTS
from feature_matching_ros.tracking.tracker import MATCH

_KEYFRAME_PARALLAX = 0.02  # radians
_KEYFRAME_SHARE = 0.6  # of the inliers that the keyframe began with
_UNCLEAN_SHARE = 0.25  # of the links
_THIN_SHARE = 0.2  # of the keypoints
_MOST_DEPTHLESS = 10  # keyframes for which triangulation may stand in for a failed sensor
_NO_SOURCE = "one camera has no scale: give camera_height or wheel odometry"


@dataclasses.dataclass(frozen=True)
class EstimatorSettings(GroundSettings):
    window: int = setting(3, "How many keyframes a landmark is refined over.", limits=(2, 20))
    planar: bool = setting(False, "The vehicle stays on a flat floor.")


class _Frame(NamedTuple):
    track_ids: np.ndarray
    seen: np.ndarray
    standing: np.ndarray
    inliers: np.ndarray
    is_mono: bool
    no_scale: str  # why there can be none


class PoseEstimator:
    """Measures each frame against the last keyframe, so a camera at rest gathers no drift."""

    def __init__(self, settings: EstimatorSettings | None = None) -> None:
        self.settings = settings or EstimatorSettings()
        self._mount = BODY_FROM_OPTICAL
        self.reset()

    @property
    def base_from_camera(self) -> np.ndarray:
        """The optical frame on the vehicle. None sets the default: level and facing forward."""
        return self._mount

    @base_from_camera.setter
    def base_from_camera(self, pose: ArrayLike | None) -> None:
        mount = BODY_FROM_OPTICAL if pose is None else np.asarray(pose, float)
        if mount.shape != (4, 4) or not np.isfinite(mount).all():
            raise InputError("base_from_camera must be a 4x4 pose of finite numbers")
        self._mount = mount

    def reset(self) -> None:
        self._window: Window | None = None
        self._keyframe_inliers = self._depthless_keyframes = 0
        self._path, self.depth_offset, self._scale = Path(), DepthOffset(), Scale()

    def update(self, matches: np.ndarray, stamp: float, speed_mps: float | None = None) -> Estimate:
        """`speed_mps` is the vehicle's, which gives one camera its scale."""
        frame = self._read(matches, speed_mps)
        self._path.clock(stamp, speed_mps)
        if len(matches) < MIN_INLIERS:  # the window is kept, as the view may come back
            return self._path.lost(f"only {len(matches)} keypoints: a blank view", frame.inliers)
        if self._window is None:
            self._begin(frame)
            return self._path.first(frame.inliers, frame.no_scale)
        columns = link(self._window.track_ids, frame.track_ids)
        links = self._window.links(columns, frame.seen)
        try:
            window, (motion, standing, _) = self._measure(self._window, links, columns, frame)
            frame.inliers[links.rows], frame.standing[links.rows] = motion.fits, standing
            return self._advance(window, frame, np.where(frame.inliers, columns, -1), motion)
        except LostError as error:
            frame.inliers[:], frame.standing[:] = False, NEW
            frame.standing[links.rows[links.standing == CARRIED]] = CARRIED
            self._begin(frame)
            return self._path.lost(str(error), frame.inliers)

    def _measure(
        self, window: Window, links: Links, columns: np.ndarray, frame: _Frame
    ) -> tuple[Window, Measured]:
        """Also gives what of the window is in the motion's scale."""
        if not frame.is_mono:
            return window, from_landmarks(links, self._depthless_keyframes < _MOST_DEPTHLESS)
        if self._path.wheels_rest and (resting := at_rest(links)):
            return window, resting
        if can_use_landmarks(links):
            return window, from_landmarks(links, may_triangulate=True)
        self._window, self._scale = window.newest(), Scale()
        self._depthless_keyframes = _MOST_DEPTHLESS  # or a sensor would take this unit for a metre
        links = self._window.links(columns, frame.seen)
        return self._window, from_two_views(links, self._path.wheel_distance_m)

    def _advance(
        self, window: Window, frame: _Frame, continued: np.ndarray, motion: Motion
    ) -> Estimate:
        travel, inliers = Travel.of(motion), int(np.count_nonzero(motion.fits))
        keyframe = frame.track_ids, frame.standing, frame.seen
        advanced = window.advanced(*keyframe, continued, travel.undone, self.settings.window)
        nearness = float(advanced.landmarks[2, : len(continued)] @ frame.inliers) / max(inliers, 1)
        has_parallax, no_scale = travel.length * nearness > _KEYFRAME_PARALLAX, frame.no_scale
        if not frame.is_mono:
            if has_parallax:
                self._check_depths(window.newest().links(continued, frame.seen), motion, frame)
            scale_sigma = self.depth_offset.sigma / max(nearness, 1e-3)
            scale_sigma += SCALE_DRIFT * math.sqrt(self._depthless_keyframes)
        else:
            if travel.length and (has_parallax or not self._scale.is_known):
                factor = self._scale.correction(self._read_scale(advanced, travel))
                advanced, travel = advanced.scaled(factor), travel.scaled(factor)
            if travel.length and not self._scale.is_known:
                no_scale = no_scale or "neither the ground nor the wheels have given a scale yet"
            scale_sigma = self._scale.sigma if self._scale.is_known else 0.0
        # After a long step, a row of like things can pass for a much shorter one.
        is_thin = np.count_nonzero(frame.standing == TRUSTED) < _THIN_SHARE * len(continued)
        if is_thin and not no_scale and not self._path.is_plausible(travel):
            raise LostError(f"the {inliers} tracks that agree contradict the vehicle's speed")
        if self.settings.planar:
            travel = travel.flattened(self._mount)
        estimate = self._path.reach(travel, scale_sigma, frame.inliers, no_scale)
        self._keyframe_inliers = self._keyframe_inliers or inliers
        if has_parallax or inliers < _KEYFRAME_SHARE * self._keyframe_inliers:
            self._window, self._keyframe_inliers = advanced, 0
            self._path.mark_keyframe()
        return estimate

    def _check_depths(self, links: Links, motion: Motion, frame: _Frame) -> None:
        has_depths = np.count_nonzero(links.is_measured) >= MIN_INLIERS
        self._depthless_keyframes = 0 if has_depths else self._depthless_keyframes + 1
        # Dots or dirt drag on the tracks near them, which would pass for less parallax.
        if np.count_nonzero(frame.standing < NEW) < _UNCLEAN_SHARE * len(motion.fits):
            self.depth_offset.learn(links, motion)

    def _read(self, matches: np.ndarray, speed_mps: float | None) -> _Frame:
        if matches.dtype != MATCH or len(matches) > MAX_KEYPOINTS:
            raise InputError(f"matches must be at most {MAX_KEYPOINTS} rows of MATCH")
        matches = np.require(matches, requirements=["C", "A", "W"])
        is_mono = bool(np.isnan(matches["inverse_depth_sigma"]).all())
        has_source = self.settings.camera_height or speed_mps is not None or self._scale.is_known
        return _Frame(
            matches["track_id"].copy(),
            read_sightings(matches, self.depth_offset.correction),
            np.zeros(len(matches), np.int8),
            np.zeros(len(matches), bool),
            is_mono,
            "" if has_source or not is_mono else _NO_SOURCE,
        )

    def _begin(self, frame: _Frame) -> None:
        self._window = Window.of(frame.track_ids, frame.standing, frame.seen[None], np.eye(4)[None])
        self._keyframe_inliers = 0
        self._path.restart()

    def _read_scale(self, window: Window, travel: Travel) -> Reading | None:
        reading = read_wheels(travel.pose, self._path.wheel_distance_m, self._mount)
        if reading is None and self.settings.camera_height:
            return read_ground(window, self.settings.camera_height, self._mount)
        return reading


def warm_up(with_mono: bool = True) -> None:
    """Compiles or loads the kernels, by passing a few points with their depths and without."""
    x, y, inverse_depth = np.random.default_rng(0).uniform(0.1, 0.5, (3, 100))
    for depth_sigma in (1e-3, math.nan) if with_mono else (1e-3,):
        estimator, matches = PoseEstimator(), np.zeros(len(x), MATCH)
        matches["track_id"], matches["y"], matches["sigma"] = range(len(x)), y, 1e-4
        matches["inverse_depth"], matches["inverse_depth_sigma"] = inverse_depth, depth_sigma
        for stamp in range(3):
            matches["x"] = x + 0.1 * stamp * inverse_depth
            estimator.update(matches, stamp)
