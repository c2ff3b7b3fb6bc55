"""The motion from the last keyframe, or the reason why there is none."""

import numpy as np

from feature_matching_ros.odometry.consensus import (
    CARRIED,
    MIN_INLIERS,
    TRUSTED,
    find_consensus,
    inlier_threshold,
)
from feature_matching_ros.odometry.refinement import Motion, refine
from feature_matching_ros.odometry.window import Links
from feature_matching_ros.ransac import Essential, ransac

_SLIGHT = np.diag([1e-2] * 3 + [1.0] * 3)
_RIGID = 1e14
_TURN_ONLY = np.diag([_RIGID] * 3 + [1.0] * 3)
_MAX_TURN_SIGMA = 0.02  # radians
_MAX_NOISE = 100.0  # residuals of ten sigmas: the images do not show a rigid scene to this camera
_NO_PARALLAX_NOISE = 4.0
_TWO_VIEW_PAIRS = 300
_LEAST_TRIANGULATED = 30


class LostError(Exception):
    """Its message is the cause."""


def has_depth(links: Links, is_mono: bool) -> np.ndarray:
    inverse_depth, variance = links.landmarks[2::6, : len(links.rows)]
    return np.sqrt(variance) < 0.25 * inverse_depth if is_mono else variance < 1


def can_use_landmarks(links: Links) -> bool:
    """Whether one camera has triangulated enough of them."""
    return np.count_nonzero(has_depth(links, is_mono=True)) >= _LEAST_TRIANGULATED


def from_landmarks(links: Links, is_mono: bool) -> Motion:
    _check_count(links)
    known = has_depth(links, is_mono)
    if (count := np.count_nonzero(known)) < MIN_INLIERS:
        raise LostError(
            f"only {count} of {len(known)} tracks have a depth: "
            "the second image is blank, or does not fit the first"
        )
    found = find_consensus(links, known)
    if found is None:
        raise LostError(f"no one motion fits the {count} tracks that have a depth")
    return _checked(links, refine(links, found.current_from_keyframe, found.links, _SLIGHT))


def from_two_views(links: Links) -> Motion:
    """With no depths: a shift of about unit length, or of none where there is no parallax."""
    _check_count(links)
    allowed = np.flatnonzero(links.standing >= 0)
    turn = refine(links, np.eye(4), allowed, _TURN_ONLY)
    if turn.noise < _NO_PARALLAX_NOISE and turn.fits.mean() > 0.5:
        turn.current_from_keyframe[:3, 3] = 0
        return _checked(links, turn)
    pairs = allowed[:: len(allowed) // _TWO_VIEW_PAIRS + 1]
    before, now = links.landmarks[:2, pairs].T, links.seen[:2, pairs].T
    model = Essential()
    fit = ransac(model, before, now, inlier_threshold(links) / 2, max_iterations=500)
    if fit.parameters is None:
        raise LostError(f"no one motion fits the {len(pairs)} tracks")
    guess = model.relative_pose(fit.parameters, before[fit.inliers], now[fit.inliers])
    stiffness = _SLIGHT.copy()
    stiffness[:3, :3] += 1e-4 * _RIGID * np.outer(guess[:3, 3], guess[:3, 3])
    return _checked(links, refine(links, guess, pairs[fit.inliers], stiffness))


def _check_count(links: Links) -> None:
    if len(links.rows) < MIN_INLIERS:
        raise LostError(f"only {len(links.rows)} keypoints match the frames before")


def _checked(links: Links, motion: Motion) -> Motion:
    standings = np.bincount(links.standing[motion.fits] - CARRIED, minlength=TRUSTED - CARRIED + 1)
    if standings[-1] < MIN_INLIERS and standings[0] > standings[1:].sum():
        raise LostError("what is in view travels with the camera")
    is_sure = motion.covariance[3:, 3:].trace() < _MAX_TURN_SIGMA**2 and motion.noise < _MAX_NOISE
    if standings[-CARRIED:].sum() < MIN_INLIERS or not is_sure:
        raise LostError(f"the {standings.sum()} tracks that agree leave the motion uncertain")
    return motion
