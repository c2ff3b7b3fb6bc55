"""Adds the travel from keyframe to keyframe up to a pose, and its errors up to a covariance."""

import math
from typing import NamedTuple

import numpy as np

from feature_matching_ros.geometry.poses import (
    UNKNOWN_VARIANCE,
    inverse,
    log,
    pose_from,
    rotation_from_rpy,
    rotation_vector,
    skew,
)
from feature_matching_ros.odometry.estimate import Estimate, Status
from feature_matching_ros.odometry.refinement import Motion

# What imperfect calibration adds to every step alike, so that it never averages out. Good stereo
# systems drift about 1 % and 0.2 degrees in 100 m on the KITTI benchmark, in all axes together.
_SCALE_SIGMA = 0.005
_TURN_SIGMA_PER_M = math.radians(0.1) / 100
_TURN_SCALE_SIGMA = 0.005  # an error in the focal length stretches every turn as much
# A principal point that is two pixels off tilts the way of travel and the axis of each turn.
_TILT_SIGMA = 0.003
# Neighbouring keyframes share tracks and ground, so their errors add up as if this many were alike.
_ALIKE, _ALIKE_IN_SCALE = 3.0, 8.0
_STILL = 60.0  # a chi-square of six that chance would not pass, were the variances twice ours
# What a vehicle may do unseen.
_BLIND_ACCELERATION, _BLIND_TURN_RATE = 2.0, 0.5  # m/s², rad/s
_HARD_BRAKING = 10.0  # m/s²
_LEEWAY, _LEEWAY_M = 0.3, 0.1  # for stamps that jitter, and for turning
_LONGEST_ROLL_S = 2.0  # two speeds further apart say little of the way between, or the clock jumped
_IDENTITY = np.eye(6)
_LEAST = 1e-12 * _IDENTITY  # keeps every covariance positive definite
_UNKNOWN = UNKNOWN_VARIANCE * _IDENTITY
_UNKNOWN_POSITION = np.diag([UNKNOWN_VARIANCE] * 3 + [0.0] * 3)


class Travel(NamedTuple):
    """From the last keyframe to the camera."""

    pose: np.ndarray
    covariance: np.ndarray  # of a twist on its right

    @classmethod
    def of(cls, motion: Motion) -> "Travel":
        """What noise would explain is no travel at all."""
        pose = inverse(motion.current_from_keyframe)
        if pose[2, 3] ** 2 <= _STILL * motion.covariance[2, 2]:  # a quick look first
            twist = log(pose)
            if twist @ np.linalg.solve(motion.covariance + _LEAST, twist) < _STILL:
                pose = np.eye(4)
        return cls(pose, motion.covariance)

    @property
    def undone(self) -> np.ndarray:
        return inverse(self.pose)

    @property
    def length(self) -> float:
        return math.hypot(*self.pose[:3, 3].tolist())

    def scaled(self, factor: float) -> "Travel":
        factors = np.array([factor, factor, factor, 1, 1, 1])
        pose = pose_from(self.pose[:3, :3], factor * self.pose[:3, 3])
        return Travel(pose, factors * self.covariance * factors[:, None])

    def flattened(self, base_from_camera: np.ndarray) -> "Travel":
        """As if the base had only moved in x and y, and turned about z."""
        camera_from_base = inverse(base_from_camera)
        of_base = base_from_camera @ self.pose @ camera_from_base
        yaw = math.atan2(of_base[1, 0] - of_base[0, 1], of_base[0, 0] + of_base[1, 1])
        flat = pose_from(rotation_from_rpy(0, 0, yaw), (of_base[0, 3], of_base[1, 3], 0))
        return Travel(camera_from_base @ flat @ base_from_camera, self.covariance)


class _Place(NamedTuple):
    """A pose with its errors, in the first camera's frame."""

    pose: np.ndarray
    random: np.ndarray  # the covariance of the errors that are independent from step to step
    systematic: np.ndarray  # what one sigma of each bias has done: `_biases`, then the tilts

    @property
    def covariance(self) -> np.ndarray:
        return self.random + self.systematic @ self.systematic.T

    def after(self, travel: Travel, scale_sigma: float) -> "_Place":
        pose = self.pose @ travel.pose
        lever, turned = _IDENTITY.copy(), np.zeros((6, 6))
        lever[:3, 3:] = skew(self.pose[:3, 3] - pose[:3, 3])
        turned[:3, :3] = turned[3:, 3:] = pose[:3, :3]
        shift, turn = _shift_and_turn(travel.pose)
        biases = _biases(shift, turn, scale_sigma)
        added = _ALIKE * travel.covariance + _ALIKE_IN_SCALE * biases[:, :1] * biases[:, 0]
        random = lever @ self.random @ lever.T + turned @ added @ turned.T
        tilts = _TILT_SIGMA * np.concatenate([skew(shift), skew(turn)])
        biases = np.concatenate([biases, tilts], axis=1)
        return _Place(pose, random, lever @ self.systematic + turned @ biases)

    def doubted(self, square_metres: float, square_radians: float) -> "_Place":
        doubt = np.diag([square_metres] * 3 + [square_radians] * 3)
        return self._replace(random=self.random + doubt)


class Path:
    """Where the camera is, where the last keyframe was, and what users are told of it."""

    def __init__(self) -> None:
        self._keyframe = self._place = _Place(np.eye(4), _LEAST, np.zeros((6, 8)))
        self._now = self._place_stamp = self._keyframe_stamp = math.nan
        self._measured_stamp = math.nan  # of the last pose that was reached in metres
        self._speed_mps = self._lost_turn = 0.0
        self._velocity: np.ndarray | None = None  # in the camera's frame; None after a break
        self._missed = _LEAST
        self._wheel_speed_mps: float | None = None
        self.wheel_distance_m = math.nan  # since the keyframe; NaN where the wheels were silent

    @property
    def wheels_rest(self) -> bool:
        return self.wheel_distance_m < 1e-4

    def clock(self, stamp: float, wheel_speed_mps: float | None) -> None:
        seconds = stamp - self._now
        if wheel_speed_mps is None or not math.isfinite(wheel_speed_mps):
            self.wheel_distance_m, wheel_speed_mps = math.nan, None
        else:
            before = wheel_speed_mps if self._wheel_speed_mps is None else self._wheel_speed_mps
            if mean_mps := abs(before + wheel_speed_mps) / 2:
                is_timed = 0 < seconds <= _LONGEST_ROLL_S
                self.wheel_distance_m += mean_mps * seconds if is_timed else math.nan
        self._now, self._wheel_speed_mps = stamp, wheel_speed_mps

    def is_plausible(self, travel: Travel) -> bool:
        """Whether a vehicle could have got there, from the velocity that it had."""
        seconds = self._now - self._place_stamp
        if self._velocity is None or not seconds > 0:
            return True
        step = inverse(self._place.pose) @ self._keyframe.pose @ travel.pose
        expected = self._velocity * seconds
        leeway_m = _LEEWAY_M + _LEEWAY * math.hypot(*expected) + _HARD_BRAKING * seconds**2 / 2
        return math.dist(step[:3, 3], expected) < leeway_m

    def mark_keyframe(self) -> None:
        self._missed = _LEAST
        self._keyframe, self._keyframe_stamp, self.wheel_distance_m = self._place, self._now, 0.0

    def restart(self) -> None:
        """Goes on from the last pose, owning up to any turn since."""
        if (seconds := self._now - self._place_stamp) > 0:
            # Lost frames in a row miss the same turn, so their sigmas add, not their variances.
            turn = min(self._lost_turn + unobserved_rotation_rad(seconds), math.pi)
            self._place = self._place.doubted(0.0, turn**2 - self._lost_turn**2)
            self._lost_turn = turn
        if math.isnan(self._measured_stamp):
            self._measured_stamp = self._now
        self._place_stamp, self._velocity = self._now, None
        self.mark_keyframe()

    def first(self, inliers: np.ndarray, no_scale: str) -> Estimate:
        return self._estimate(np.eye(4), _UNKNOWN, 0.0, inliers, no_scale)

    def lost(self, cause: str, inliers: np.ndarray) -> Estimate:
        pose, step = self._place.pose.copy(), np.eye(4)
        return Estimate(
            pose, _UNKNOWN.copy(), Status.LOST, cause, step, _UNKNOWN.copy(), 0.0, inliers
        )

    def reach(
        self, travel: Travel, scale_sigma: float, inliers: np.ndarray, no_scale: str
    ) -> Estimate:
        """`no_scale` says why the travel is not in metres, and then only its turn counts."""
        scale_sigma, seconds = math.hypot(scale_sigma, _SCALE_SIGMA), self._now - self._place_stamp
        seconds = seconds if seconds > 0 else 0.0
        if not no_scale:
            self._own_up_to_missed_way(travel)
        previous, self._lost_turn = self._place, 0.0
        self._place = self._keyframe.after(travel.scaled(0.0) if no_scale else travel, scale_sigma)
        self._place_stamp = self._now
        step = inverse(previous.pose) @ self._place.pose
        biases = _biases(*_shift_and_turn(step), scale_sigma)
        if seconds and self._missed is not _UNKNOWN_POSITION and not no_scale:
            self._velocity = step[:3, 3] / seconds
            self._speed_mps = math.hypot(*self._velocity.tolist())
        # Between keyframes, each step also makes up for part of the error of the one before.
        missed, self._missed = self._missed, travel.covariance * (0.5 if travel.length else 1.0)
        if no_scale:
            self._missed = _UNKNOWN_POSITION
        covariance = travel.covariance + missed + biases @ biases.T + _LEAST
        return self._estimate(step, covariance, seconds, inliers, no_scale)

    def _estimate(
        self,
        step: np.ndarray,
        step_covariance: np.ndarray,
        seconds: float,
        inliers: np.ndarray,
        no_scale: str,
    ) -> Estimate:
        unknown = _UNKNOWN_POSITION if no_scale else 0.0
        return Estimate(
            self._place.pose.copy(),
            self._place.covariance + unknown,
            Status.NO_SCALE if no_scale else Status.TRACKING,
            no_scale,
            step,
            np.minimum(step_covariance + unknown, UNKNOWN_VARIANCE),
            seconds,
            inliers,
        )

    def _own_up_to_missed_way(self, travel: Travel) -> None:
        """While lost or without a scale, the pose stood still and the vehicle may not have."""
        if (missed_s := self._keyframe_stamp - self._measured_stamp) > 0:
            seconds = self._now - self._keyframe_stamp
            speed_mps = max(self._speed_mps, travel.length / seconds if seconds > 0 else 0.0)
            self._keyframe = self._keyframe.doubted(
                unobserved_distance_m(speed_mps, missed_s) ** 2, 0.0
            )
        self._measured_stamp = self._now


def unobserved_distance_m(speed_mps: float, seconds: float) -> float:
    """How far a vehicle may have gone while nothing was measured."""
    return min((speed_mps + _BLIND_ACCELERATION * seconds / 2) * seconds, 1e3)


def unobserved_rotation_rad(seconds: float) -> float:
    return min(_BLIND_TURN_RATE * seconds, math.pi)


def _shift_and_turn(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In the frame at the step's end."""
    return step[:3, 3] @ step[:3, :3], rotation_vector(step)


def _biases(shift: np.ndarray, turn: np.ndarray, scale_sigma: float) -> np.ndarray:
    """The twists that one sigma of each bias adds to a step."""
    twists = np.zeros((6, 5))
    twists[:3, 0], twists[3:, 1] = scale_sigma * shift, _TURN_SCALE_SIGMA * turn
    twists[3, 2] = twists[4, 3] = twists[5, 4] = _TURN_SIGMA_PER_M * math.hypot(*shift.tolist())
    return twists
