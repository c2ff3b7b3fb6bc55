"""Tells the world from what moves in front of it: vehicles, the hood, dirt.

A consensus is a moving object if the prediction rules it out, or if it moves rigidly with tracks
that were found moving before. The next largest consensus is then tried.
"""

import math
from typing import NamedTuple

import numpy as np

from feature_matching_ros.odometry.visual.coherence import without_isolated
from feature_matching_ros.odometry.visual.consensus import (
    STILL_FLOW,
    Consensus,
    Prediction,
    find_consensus,
)
from feature_matching_ros.odometry.visual.fixed_in_image import (
    FIXED_FLOW,
    in_front_of_world,
    without_fixed,
)
from feature_matching_ros.odometry.visual.frame import (
    FIXED_IN_IMAGE,
    MOVING,
    NEW,
    STATIC,
    Correspondences,
    Frame,
    count_depths,
)
from feature_matching_ros.odometry.visual.pose_solver import (
    DEPTH_VARIANCE,
    INLIER_CHI_SQUARED,
    INVERSE_DEPTH,
)
from feature_matching_ros.odometry.visual.reprojection import UNKNOWN_DEPTH_VARIANCE
from feature_matching_ros.odometry.visual.sampling import MIN_INLIERS, has_enough_depths, have_depth
from feature_matching_ros.support.kernels import kernel

_FAST_FLOW = 10 * STILL_FLOW
_ATTEMPTS = 3
_MOVING_CHI_SQUARED = 3 * INLIER_CHI_SQUARED
_REST_SPEED_MPS = 0.3
_REST_RATE, _USUAL_ANGULAR_BRAKING = 0.1, 2.0  # rad/s and rad/s²
_SAME_SPEED_SHARE, _SAME_SPEED_MPS = 0.15, 0.5
_HARDEST_BRAKING, _COLLISION_SPEED_MPS = 10.0, 3.0  # m/s², and what may stop at once
_LONGEST_HOOD_M = 4.0
_LONGEST_PASSING_S = 8.0  # what fills the view and moves for longer is the world
_ONE_IMAGE = "nothing has a disparity: are left and right one image?"
_TRAVELS_WITH_US = "what is in view travels with the camera"


class Expectation(NamedTuple):
    """What the other sensors and the motion model say of a step."""

    fused: Prediction  # from all of them
    inertial: Prediction  # without the wheels
    seconds: float
    has_trusted_imu: bool
    has_new_imu: bool  # one that the camera has not confirmed yet
    has_agreeing_imu: bool  # with most of the recent frames, however few
    has_wheels: bool
    has_trusted_wheels: bool
    unseen_s: float  # since the world was last seen
    last_rate: float  # of the rotation in the frame before, in rad/s


class Scene(NamedTuple):
    world: Consensus | None
    is_still: bool  # the world has not moved in the image
    is_predicted: bool  # the prediction allows its motion
    scores: np.ndarray  # of each correspondence from now on
    cause: str  # why there is no world
    rejected: Consensus | None  # the largest consensus, if it is not the world


class _History(NamedTuple):
    """How many of some tracks have behaved in each way before."""

    moving: int
    fixed: int  # in the image, as they still are
    fitting: int  # the world, in the last frame
    static: int  # for longer
    total: int

    @property
    def is_established(self) -> bool:
        return self.static >= max(MIN_INLIERS, self.moving, self.total / 5)


class _Candidate(NamedTuple):
    """A consensus that may be the world."""

    consensus: Consensus
    members: np.ndarray  # its inliers, without those of the candidates that were rejected
    stays: bool  # it stands still in the image
    is_predicted: bool
    history: _History


def blank_view(frame: Frame) -> str:
    return f"only {len(frame.scores)} keypoints: a blank view"


def no_world(tracks: Correspondences, cause: str) -> Scene:
    return Scene(None, False, False, tracks.scores.copy(), cause, None)


def find_world(frame: Frame, tracks: Correspondences, expected: Expectation) -> Scene:
    scores, count = tracks.scores.copy(), len(tracks.scores)
    if len(frame.scores) < MIN_INLIERS:
        return no_world(tracks, blank_view(frame))
    measured, nonzero = count_depths(frame)
    if measured >= MIN_INLIERS and nonzero < measured / 20:
        return no_world(tracks, _ONE_IMAGE)
    if count < MIN_INLIERS:
        return no_world(tracks, f"only {count} keypoints match the frames before")
    is_dirt = in_front_of_world(tracks, expected.fused)
    cause, rejected, eligible, scores[is_dirt] = "", None, ~is_dirt, FIXED_IN_IMAGE
    on_object = np.zeros(count, bool)
    for _ in range(_ATTEMPTS):
        if not (found := find_consensus(tracks, eligible, expected.fused)):
            break
        members, stays, history = _describe(tracks, found.inliers, eligible)
        if not stays and history.fixed >= max(MIN_INLIERS, history.total / 4):
            # An orbit about them keeps such tracks still, so they would support that motion.
            eligible &= tracks.flows >= STILL_FLOW
            continue
        if np.count_nonzero(found.inliers & on_object) > history.total:
            eligible &= ~members  # the same object again, found from its outliers
            continue
        is_predicted = expected.fused.allows(found)
        candidate = _Candidate(found, members, stays, is_predicted, history)
        objection, is_proven = _objection(tracks, candidate, expected)
        if not objection:
            if not stays:
                found = without_fixed(tracks, found, eligible)
                found = without_isolated(tracks, found, eligible, is_dirt)
            found.exclude(is_dirt)
            scores = _rescored(scores, found.chi_squared, tracks.flows)
            return Scene(found, stays, is_predicted, scores, "", rejected)
        if is_proven:
            scores[members] = FIXED_IN_IMAGE if stays else MOVING
        cause, rejected, eligible = cause or objection, rejected or found, eligible & ~members
        if stays:  # or its outliers would offer the same standstill again
            eligible &= tracks.flows >= STILL_FLOW
        else:
            on_object |= members & (tracks.scores < NEW)
    return Scene(
        None, False, False, scores, cause or f"no one motion fits the {count} tracks", rejected
    )


@kernel
def _describe(
    tracks: Correspondences, inliers: np.ndarray, eligible: np.ndarray
) -> tuple[np.ndarray, bool, _History]:
    """The `members`, `stays` and `history` of a candidate."""
    members, total, still, fast = inliers.copy(), 0, 0, 0
    moving = fixed = fitting = static = released = 0
    for index in range(len(members)):
        members[index] &= eligible[index]
        if members[index]:
            flow, score = tracks.flows[index], tracks.scores[index]
            total, still, fast = total + 1, still + (flow < STILL_FLOW), fast + (flow > _FAST_FLOW)
            moving += score < NEW
            fixed += score == FIXED_IN_IMAGE and flow < STILL_FLOW
            released += score == FIXED_IN_IMAGE and flow >= STILL_FLOW
            fitting, static = fitting + (score > NEW), static + (score == STATIC)
    stays = still > 0.8 * total and fast < 3 * MIN_INLIERS  # not just the far part of a moving view
    if not stays:  # what was fixed and now moves was no hood or dirt
        moving -= fixed + released
    return members, stays, _History(moving, fixed, fitting, static, total)


def _objection(
    tracks: Correspondences, candidate: _Candidate, expected: Expectation
) -> tuple[str, bool]:
    """Why a consensus is not the world, and whether that is sure enough to remember."""
    found, stays = candidate.consensus, candidate.stays
    is_overdue = expected.unseen_s > _LONGEST_PASSING_S
    if is_overdue and not (stays or _may_be_aliased(found, expected)):
        return "", False
    if _is_known_object(tracks, candidate, expected):
        return (_TRAVELS_WITH_US if stays else "a moving object fills the view"), True
    if stays:
        return (
            ("", False) if _is_standstill(tracks, candidate, expected) else (_TRAVELS_WITH_US, True)
        )
    return ("", False) if candidate.is_predicted else _contradiction(candidate, expected)


def _is_known_object(tracks: Correspondences, candidate: _Candidate, expected: Expectation) -> bool:
    """Whether it moves with tracks that were found moving, and nothing speaks for it."""
    found, members, stays, is_predicted, history = candidate
    if history.moving <= max(history.fitting, history.total / 4):
        return False
    # One frame's mismatches mark good tracks too. An object leaves the static tracks out.
    if history.fitting >= max(MIN_INLIERS, history.moving / 4, 0.7 * np.sum(tracks.scores > NEW)):
        return False
    # A hood stands still whether we do or not, but nothing far is mounted on the vehicle.
    is_far = np.count_nonzero(members & _is_far(tracks)) > history.total / 2
    keeps_speed = (is_far or not stays) and _keeps_speed(found, expected)
    # Rolling wheels that agree with a consensus need no earlier proof.
    has_wheels = expected.has_trusted_wheels or (expected.has_wheels and not stays)
    is_measured = (expected.has_trusted_imu or has_wheels) and _is_sharp(expected)
    return not (is_predicted and (keeps_speed or is_measured))


def _is_standstill(tracks: Correspondences, candidate: _Candidate, expected: Expectation) -> bool:
    """Whether tracks that stand still in the image mean that the vehicle does."""
    found, members, _, is_predicted, history = candidate
    with_depth = int(np.count_nonzero(have_depth(tracks.before) & members))
    has_depth = has_enough_depths(with_depth, history.total)
    if history.is_established and has_depth:  # wheels may spin, but a vehicle has its inertia
        stoppable_mps = _COLLISION_SPEED_MPS + _HARDEST_BRAKING * min(expected.seconds, 0.1)
        could_stop = _speed(expected.inertial, expected) < stoppable_mps
        is_possible = expected.inertial.allows(found) if expected.has_trusted_imu else could_stop
    else:  # without a depth, nothing tells the far distance from dirt or a sensor's noise
        speed_sigma = math.sqrt(expected.fused.covariance[:3, :3].trace()) / expected.seconds
        is_slow = _speed(expected.fused, expected) < max(_REST_SPEED_MPS, speed_sigma / 4)
        is_possible = (is_predicted or expected.has_new_imu) and bool(has_depth or is_slow)
        is_possible &= history.is_established or not _is_still_moving(tracks, candidate, expected)
    return is_possible


def _is_still_moving(tracks: Correspondences, candidate: _Candidate, expected: Expectation) -> bool:
    """Whether the camera was too fast to have stopped, or the world's tracks have moved on."""
    stoppable_rate = _REST_RATE + _USUAL_ANGULAR_BRAKING * expected.unseen_s
    stoppable_mps = _REST_SPEED_MPS + _HARDEST_BRAKING * expected.unseen_s
    is_fast = _speed(expected.fused, expected) > stoppable_mps
    if (is_fast or expected.last_rate > stoppable_rate) and tracks.flows.any():  # not a repeat
        return True
    scores = tracks.scores[(tracks.flows > STILL_FLOW) & ~candidate.consensus.inliers]
    moved = np.count_nonzero(scores > NEW), np.count_nonzero(scores == STATIC)
    stopped = candidate.history.fitting, candidate.history.static
    return any(one >= max(MIN_INLIERS, other) for one, other in zip(moved, stopped, strict=True))


def _contradiction(candidate: _Candidate, expected: Expectation) -> tuple[str, bool]:
    """As `_objection`, for a motion that the prediction rules out. The sensors may be wrong too."""
    found, speeds = candidate.consensus, (_speed(each, expected) for each in expected[:2])
    is_parked = expected.has_trusted_wheels and max(speeds) < _REST_SPEED_MPS / 10
    is_weak = expected.has_agreeing_imu and candidate.history.total < 3 * MIN_INLIERS
    if is_weak and not expected.inertial.allows(found):
        return f"the motion of {candidate.history.total} tracks contradicts the IMU", False
    if candidate.history.is_established and not is_parked:
        return "", False  # the camera wins over slip, and over a faulty IMU
    if expected.has_wheels and (expected.has_trusted_wheels or _may_be_aliased(found, expected)):
        return "the motion in the image contradicts the wheels", expected.has_trusted_wheels
    if expected.has_new_imu or expected.inertial.allows(found):
        return "", False
    return "the motion in the image contradicts the vehicle's speed", expected.has_trusted_imu


def _is_far(tracks: Correspondences) -> np.ndarray:
    is_measured = tracks.now[:, DEPTH_VARIANCE] < UNKNOWN_DEPTH_VARIANCE
    return is_measured & (tracks.now[:, INVERSE_DEPTH] < 1 / _LONGEST_HOOD_M)


def _is_sharp(expected: Expectation) -> bool:
    """Whether the prediction could tell a slow object from the world."""
    step, covariance = expected.fused.step, expected.fused.covariance[:3, :3]
    along, slow_m = step[:3, 3] @ step[:3, :3], _REST_SPEED_MPS * expected.seconds
    weights = along[:, None] * along + slow_m**2 * np.eye(3)  # in motion, the speed decides
    return bool(np.vdot(covariance, weights) / weights.trace() < slow_m**2 / 3)


def _keeps_speed(found: Consensus, expected: Expectation) -> bool:
    """An object would hardly move as the world was expected to."""
    predicted = expected.fused.step[:3, 3]
    allowed_m = max(_SAME_SPEED_SHARE * math.hypot(*predicted), _SAME_SPEED_MPS * expected.seconds)
    return math.dist(found.step[:3, 3], predicted) < allowed_m


def _may_be_aliased(found: Consensus, expected: Expectation) -> bool:
    """In a row of like things, tracks go to the nearest one, which shortens or reverses a step."""
    rolled = expected.fused.step[:3, 3]
    return expected.has_wheels and bool(found.step[:3, 3] @ rolled < 0.8 * rolled @ rolled - 1e-4)


def _speed(prediction: Prediction, expected: Expectation) -> float:
    return math.hypot(*prediction.step[:3, 3].tolist()) / expected.seconds


@kernel
def _rescored(old: np.ndarray, chi_squared: np.ndarray, flows: np.ndarray) -> np.ndarray:
    """What is fixed in the image fits a world at rest too, so only motion can clear it."""
    scores, balance, inliers = np.empty_like(old), 0, chi_squared < INLIER_CHI_SQUARED
    fast = 0
    for index in range(len(old)):
        fast += inliers[index] and flows[index] > _FAST_FLOW
    for index in range(len(old)):
        scores[index] = min(old[index] + 1, STATIC) if inliers[index] else MOVING
        is_marginal = not inliers[index] and chi_squared[index] < _MOVING_CHI_SQUARED
        if is_marginal:
            scores[index] = min(old[index], NEW)  # a shutter or a blur can do that much
        # While the world rushes by, the hood fits it too, as a point at infinity.
        is_left_behind = fast >= 4 * MIN_INLIERS and flows[index] < FIXED_FLOW
        is_outlier = not (inliers[index] or is_marginal)
        if flows[index] < STILL_FLOW and (
            is_left_behind or is_outlier or old[index] == FIXED_IN_IMAGE
        ):
            scores[index] = FIXED_IN_IMAGE
        if inliers[index]:
            balance += 1 if scores[index] >= NEW else -1 * (scores[index] != FIXED_IN_IMAGE)
    if balance < 0:  # what was taken for an object is the world
        for index in range(len(old)):
            if inliers[index] and scores[index] != FIXED_IN_IMAGE:
                scores[index] = NEW
    return scores
