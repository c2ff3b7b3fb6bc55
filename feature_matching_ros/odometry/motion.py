"""The motion from the last keyframe, or the reason why there is none."""

from typing import NamedTuple

import numpy as np

from feature_matching_ros.odometry.consensus import (
    CARRIED,
    MIN_INLIERS,
    NEW,
    TRUSTED,
    Consensus,
    find_carried,
    find_consensus,
    find_escorts,
    find_fixed,
    inlier_threshold,
    new_standing,
    shows_through,
)
from feature_matching_ros.odometry.refinement import Motion, refine
from feature_matching_ros.odometry.window import Links
from feature_matching_ros.ransac import Essential, ransac

_SLIGHT = np.diag([1e-2] * 3 + [1.0] * 3)
_RIGID = 1e14
_TURN_ONLY = np.diag([_RIGID] * 3 + [1.0] * 3)
_MAX_TURN_SIGMA = 0.02  # radians
_MAX_NOISE = 25.0  # residuals of five sigmas: the images do not show a rigid scene to this camera
_NO_PARALLAX_NOISE = 4.0
_UNSEEN_SHIFT_M = 0.03  # about a pixel, of things ten metres away
_SURELY_SEEN_SHIFT_M = 10 * _UNSEEN_SHIFT_M
_TWO_VIEW_PAIRS = 300
_LEAST_TRIANGULATED = 30
_PLENTY = 80
# The share of tracks beside a lorry. One camera needs the far ones for its turns, so asks for more.
_LEAST_WORLD, _LEAST_WORLD_WITHOUT_DEPTH = 0.05, 0.1
_TRIANGULATED_INFLATION = 1.55


class LostError(Exception):
    """Its message is the cause."""


class Measured(NamedTuple):
    motion: Motion
    standing: np.ndarray  # of each link, should this frame become a keyframe
    support: np.ndarray  # the links that the motion rests on


def can_use_landmarks(links: Links) -> bool:
    """Whether one camera has triangulated enough of them."""
    return int(np.count_nonzero(_triangulated(links))) >= _LEAST_TRIANGULATED


def from_landmarks(links: Links, may_triangulate: bool) -> Measured:
    _check_count(links)
    known = links.is_measured | _triangulated(links) if may_triangulate else links.is_measured
    if (count := np.count_nonzero(known)) < MIN_INLIERS:
        raise LostError(
            f"only {count} of {len(known)} tracks have a depth: "
            "the second image is blank, or does not fit the first"
        )
    _check_disparity(links)
    found = find_consensus(links, known)
    if found is None:
        raise LostError(f"no one motion fits the {count} tracks that have a depth")
    measured = _refined(links, found, _SLIGHT)
    # Refining may have set aside the very tracks that gave the metres, as those of a lorry.
    if (count := np.count_nonzero(measured.support & known)) < MIN_INLIERS:
        raise LostError(f"only {count} of the tracks that agree have a depth")
    return measured


def at_rest(links: Links) -> Measured | None:
    """For wheels that do not roll: no motion, if enough of the view shows no turn either."""
    fixed = find_fixed(links)
    if np.count_nonzero(fixed) < _LEAST_TRIANGULATED:
        return None
    turn = refine(links, np.eye(4), np.flatnonzero(fixed), fixed, _TURN_ONLY)
    motion = turn._replace(current_from_keyframe=np.eye(4))
    return Measured(motion, new_standing(links, motion.fits, np.zeros_like(fixed)), motion.fits)


def from_two_views(links: Links, wheel_distance_m: float) -> Measured:
    """With no depths: a shift of about unit length, or of none where there is no parallax.

    Once the wheels have rolled, what shows no parallax travels with us or is of no use.
    """
    _check_count(links)
    allowed = links.standing >= NEW
    turn = refine(links, np.eye(4), np.flatnonzero(allowed), allowed, _TURN_ONLY)
    is_turn = turn.noise < _NO_PARALLAX_NOISE and turn.fits.mean() > 0.5
    if has_rolled := wheel_distance_m > _SURELY_SEEN_SHIFT_M:
        allowed &= ~find_escorts(links, turn.current_from_keyframe, _LEAST_WORLD)
    moving = np.flatnonzero(allowed & ~turn.fits if is_turn else allowed)
    if not is_turn or has_rolled or shows_through(links.seen, moving, np.flatnonzero(turn.fits)):
        found = _epipolar_consensus(links, moving[:: len(moving) // _TWO_VIEW_PAIRS + 1])
        if found:
            stiffness, shift = _SLIGHT.copy(), found.current_from_keyframe[:3, 3]
            stiffness[:3, :3] += 1e-4 * _RIGID * np.outer(shift, shift)
            return _refined(links, found, stiffness)
        if not is_turn:
            raise LostError(f"no one motion fits the {len(moving)} tracks")
        if has_rolled:
            raise LostError("the wheels roll, but what is in view travels with the camera")
    turn.current_from_keyframe[:3, 3] = 0
    turn.covariance[:3, :3] = _UNSEEN_SHIFT_M**2 * np.eye(3)
    return _checked(links, turn, turn.fits & allowed, np.zeros_like(allowed))


def _epipolar_consensus(links: Links, pairs: np.ndarray) -> Consensus | None:
    model, before, now = Essential(), links.landmarks[:2, pairs].T, links.seen[:2, pairs].T
    fit = ransac(model, before, now, inlier_threshold(links) / 2, max_iterations=500)
    if fit.parameters is None or np.count_nonzero(fit.inliers) < max(MIN_INLIERS, len(pairs) / 3):
        return None
    pose = model.relative_pose(fit.parameters, before[fit.inliers], now[fit.inliers])
    return Consensus(pose, pairs[fit.inliers])


def _triangulated(links: Links) -> np.ndarray:
    inverse_depth, variance = links.landmarks[2::6, : len(links.rows)]
    return np.sqrt(variance) < 0.25 * inverse_depth


def _check_count(links: Links) -> None:
    if len(links.rows) < MIN_INLIERS:
        raise LostError(f"only {len(links.rows)} keypoints match the frames before")


def _check_disparity(links: Links) -> None:
    inverse_depth, variance = links.seen[2::2, : len(links.rows)]
    is_all_far = np.count_nonzero(4 * inverse_depth**2 > variance) < MIN_INLIERS / 2
    if is_all_far and np.count_nonzero(variance < 1) >= 4 * MIN_INLIERS:
        raise LostError("nothing has a disparity: left and right are one image, or all is too far")


def _refined(links: Links, found: Consensus, stiffness: np.ndarray) -> Measured:
    carried = find_carried(links, found)
    usable = ~carried
    # With no depth, a vehicle that keeps pace with ours passes for the far distance.
    if np.count_nonzero(links.is_measured[found.links]) >= _PLENTY:
        usable &= links.is_measured | (links.seen[4, : len(usable)] < 1) | _triangulated(links)
    else:
        world = _LEAST_WORLD if links.is_measured.any() else _LEAST_WORLD_WITHOUT_DEPTH
        usable &= ~find_escorts(links, found.current_from_keyframe, world)
    seeds = found.links[usable[found.links]]
    usable &= links.standing >= NEW
    motion = refine(links, found.current_from_keyframe, seeds, usable, stiffness)
    if not links.is_measured.any():  # depths then share the errors of the steps that gave them
        motion = motion._replace(covariance=motion.covariance * _TRIANGULATED_INFLATION)
    return _checked(links, motion, motion.fits & usable, carried)


def _checked(links: Links, motion: Motion, support: np.ndarray, carried: np.ndarray) -> Measured:
    standings = np.bincount(links.standing[motion.fits] - CARRIED, minlength=TRUSTED - CARRIED + 1)
    suspects, (new, trusted) = standings[:-2].sum(), standings[-2:]
    if trusted < max(MIN_INLIERS, suspects / 20) and suspects > new + trusted:
        raise LostError("what is in view travels with the camera")
    is_sure = motion.covariance[3:, 3:].trace() < _MAX_TURN_SIGMA**2 and motion.noise < _MAX_NOISE
    if (count := np.count_nonzero(support)) < MIN_INLIERS or not is_sure:
        raise LostError(f"the {count} tracks that agree leave the motion uncertain")
    fits = motion.fits & ~carried
    return Measured(motion._replace(fits=fits), new_standing(links, fits, carried), support)
