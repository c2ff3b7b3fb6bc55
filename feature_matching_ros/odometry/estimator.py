"""From tracks to the camera's pose."""

import dataclasses
import math

import numpy as np

from feature_matching_ros.features.keypoints import MAX_KEYPOINTS
from feature_matching_ros.geometry.poses import inverse
from feature_matching_ros.matching.tracks import MATCH
from feature_matching_ros.odometry import consensus
from feature_matching_ros.odometry.estimate import UNKNOWN_VARIANCE, Estimate, Status
from feature_matching_ros.odometry.path import SCALE_SIGMA, Place
from feature_matching_ros.odometry.refinement import Links, Motion, gather_links, refine
from feature_matching_ros.odometry.window import Window, link, read_sightings
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.settings import Settings, setting

_KEYFRAME_PARALLAX = 0.01  # radians
_KEYFRAME_SHARE = 0.6  # of the inliers that the keyframe began with
_STILL = 30.0  # a chi-square of six that chance passes once in 25,000 frames
_DAMPING = np.diag([1e-2] * 3 + [1.0] * 3)
_MAX_TURN_SIGMA = 0.02  # radians
_UNKNOWN = UNKNOWN_VARIANCE * np.eye(6)


@dataclasses.dataclass(frozen=True)
class EstimatorSettings(Settings):
    window: int = setting(5, "How many keyframes a landmark is refined over.", limits=(1, 20))
    camera_height: float = setting(
        0.0, "Metres from the ground up to the camera; 0 if unknown.", limits=(0.0, 1000.0)
    )
    planar: bool = setting(False, "The vehicle stays on a flat floor.")


class _LostError(Exception):
    """Its message is the cause."""


class PoseEstimator:
    """Measures each frame against the last keyframe, so a camera at rest gathers no drift."""

    def __init__(self, settings: EstimatorSettings | None = None) -> None:
        self.settings = settings or EstimatorSettings()
        self.base_from_camera: np.ndarray | None = None
        self.reset()

    def reset(self) -> None:
        self._window: Window | None = None
        self._keyframe = self._place = Place.origin()
        self._keyframe_inliers = 0
        self._stamp = math.nan  # of the place
        self._speed_mps = 0.0

    def update(self, matches: np.ndarray, stamp: float, speed_mps: float | None = None) -> Estimate:
        if matches.dtype != MATCH or len(matches) > MAX_KEYPOINTS:
            raise InputError(f"matches must be at most {MAX_KEYPOINTS} rows of MATCH")
        matches = np.require(matches, requirements="CAW")
        track_ids, seen = matches["track_id"].copy(), read_sightings(matches)
        inliers = np.zeros(len(matches), bool)
        if len(matches) < consensus.MIN_INLIERS:
            return self._lost(f"only {len(matches)} keypoints: the view is blank", inliers)
        standing = np.zeros(len(matches), np.int8)
        if self._window is None:
            self._begin(track_ids, standing, seen, stamp)
            place = self._place
            return Estimate(
                place.pose, place.covariance, Status.TRACKING, "", np.eye(4), _UNKNOWN, 0.0, inliers
            )
        window = self._window
        columns = link(window.track_ids, track_ids)
        links = gather_links(columns, window.standing, window.landmarks, seen)
        try:
            motion = self._measure(links)
        except _LostError as error:
            standing[links.rows[links.standing == consensus.CARRIED]] = consensus.CARRIED
            self._begin(track_ids, standing, seen, stamp)
            return self._lost(str(error), inliers)
        inliers[links.rows] = motion.fits
        estimate = self._move(motion, stamp, inliers)
        if self._needs_keyframe(links, motion):
            standing[links.rows] = consensus.new_standing(links, motion.fits)
            continued = np.where(inliers, columns, -1)
            self._window = window.advanced(
                track_ids,
                standing,
                seen,
                continued,
                motion.current_from_keyframe,
                self.settings.window,
            )
            self._keyframe, self._keyframe_inliers = self._place, 0
        return estimate

    def _measure(self, links: Links) -> Motion:
        count = len(links.rows)
        if count < consensus.MIN_INLIERS:
            raise _LostError(f"only {count} keypoints match the frames before")
        known = links.landmarks[8, :count] < 1
        found = consensus.find_consensus(links, known)
        if found is None:
            raise _LostError(f"no motion fits the {known.sum()} tracks that have a depth")
        motion = refine(links, found.current_from_keyframe, found.links, _DAMPING)
        return motion

    def _move(self, motion: Motion, stamp: float, inliers: np.ndarray) -> Estimate:
        travel, covariance = (
            inverse(motion.current_from_keyframe),
            np.linalg.inv(motion.information),
        )
        previous, seconds = self._place, stamp - self._stamp
        self._place, self._stamp = self._keyframe.after(travel, covariance, SCALE_SIGMA), stamp
        step = inverse(previous.pose) @ self._place.pose
        return Estimate(
            self._place.pose,
            self._place.covariance,
            Status.TRACKING,
            "",
            step,
            covariance,
            seconds,
            inliers,
        )

    def _needs_keyframe(self, links: Links, motion: Motion) -> bool:
        inliers = int(np.count_nonzero(motion.fits))
        self._keyframe_inliers = self._keyframe_inliers or inliers
        nearness = links.landmarks[2, : len(links.rows)] @ motion.fits / max(inliers, 1)
        parallax = math.hypot(*motion.current_from_keyframe[:3, 3]) * nearness
        return parallax > _KEYFRAME_PARALLAX or inliers < _KEYFRAME_SHARE * self._keyframe_inliers

    def _begin(
        self, track_ids: np.ndarray, standing: np.ndarray, seen: np.ndarray, stamp: float
    ) -> None:
        self._window = Window.of(track_ids, standing, seen[None], np.eye(4)[None])
        self._keyframe, self._keyframe_inliers, self._stamp = self._place, 0, stamp

    def _lost(self, cause: str, inliers: np.ndarray) -> Estimate:
        return Estimate(
            self._place.pose, _UNKNOWN, Status.LOST, cause, np.eye(4), _UNKNOWN, 0.0, inliers
        )


def warm_up() -> None:
    """Compiles or loads every kernel."""
    random = np.random.default_rng(0)
    matches = np.zeros(100, MATCH)
    matches["track_id"] = np.arange(len(matches))
    matches["x"], matches["y"], matches["inverse_depth"] = random.uniform(
        0.1, 0.5, (3, len(matches))
    )
    matches["sigma"] = matches["inverse_depth_sigma"] = 1e-3
    estimator = PoseEstimator()
    for stamp in range(3):
        estimator.update(matches, stamp)
        matches["x"] += 0.1 * matches["inverse_depth"]
