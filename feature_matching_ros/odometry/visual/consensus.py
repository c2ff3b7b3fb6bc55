"""The motion that most tracks agree on: from the prediction if it holds, or else by RANSAC."""

import math
from typing import NamedTuple

import numpy as np

from feature_matching_ros.geometry.poses import inverse, pose_from, rotation_from_vector
from feature_matching_ros.odometry.visual.frame import FIXED_IN_IMAGE, Correspondences
from feature_matching_ros.odometry.visual.pose_solver import (
    INLIER_CHI_SQUARED,
    POINT_COLUMNS,
    VARIANCE,
    fit_tracks,
    refine_step,
    twist_between,
)
from feature_matching_ros.odometry.visual.sampling import MIN_INLIERS, SAMPLE_SIZE, draw_sample
from feature_matching_ros.optimization.kalman import BLOCK, factorize
from feature_matching_ros.optimization.lie import rotation_of, translation_of
from feature_matching_ros.optimization.vectors import times, transposed
from feature_matching_ros.ransac import AbsolutePose, Essential, ransac
from feature_matching_ros.support.formulas import dot
from feature_matching_ros.support.kernels import kernel

STILL_FLOW = 0.0012  # about half a pixel
_INFINITE_INVERSE_DEPTH = 1 / 2000
_CLEAR_MAJORITY, _SIMILAR_SUPPORT = 0.7, 0.8
_IMPLAUSIBLE_WEIGHT, _CLEARLY_MORE = 0.3, 1.05
_MAX_ITERATIONS = 300
_GATE_CHI_SQUARED = 40.0
# Errors that neither the prediction nor two frames alone model: a share and a floor each.
_TRANSLATION_TOLERANCE, _ROTATION_TOLERANCE = (0.02, 0.002), (0.02, 0.0005)
_NOMINAL_INVERSE_DEPTH = 0.1
_NO_TRANSLATION_M = 0.005
_NO_PRIOR = np.zeros((6, 6))
_PRIOR_INFLATION, _PRIOR_FLOOR = 2.0, np.diag([0.002**2] * 3 + [0.0005**2] * 3)
_LEAST_PARALLAX, _CLEARLY_BETTER = 0.001, 0.9


class Prediction(NamedTuple):
    step: np.ndarray  # before_from_now
    covariance: np.ndarray  # of a twist on its right
    largest_angle: float = math.pi  # of its error, beyond which the covariance means nothing

    def allows(self, consensus: "Consensus") -> bool:
        error = twist_between(self.step, consensus.step)
        chi_squared = _chi_squared(error, self.step, self.covariance, consensus.covariance)[1]
        angle = math.hypot(*error.tolist()[3:])
        return chi_squared < _GATE_CHI_SQUARED and angle < self.largest_angle

    def rotation_chi_squared(self, consensus: "Consensus") -> float:
        error = twist_between(self.step, consensus.step)
        return _chi_squared(error, self.step, self.covariance, consensus.covariance)[0]


class Consensus(NamedTuple):
    step: np.ndarray
    covariance: np.ndarray
    whitening: np.ndarray  # a square root of the covariance's inverse
    inliers: np.ndarray  # a bool for each correspondence
    chi_squared: np.ndarray  # of each one
    depths: np.ndarray  # each one's inverse depth now under this motion, and its variance
    support: int  # how many of the sample agree
    cost: float  # the sample's chi squared, truncated as in MSAC

    def exclude(self, chosen: np.ndarray) -> None:
        self.inliers[chosen], self.chi_squared[chosen] = False, np.inf


def find_consensus(
    tracks: Correspondences, eligible: np.ndarray, prediction: Prediction
) -> Consensus | None:
    length = math.hypot(*prediction.step[:3, 3].tolist())
    is_length_known = _is_length_predicted(prediction.step, prediction.covariance)
    known_length = length if is_length_known else math.nan
    sample, with_depth, votes, can_use_depths = draw_sample(tracks, eligible, known_length)
    if len(sample) < MIN_INLIERS:
        return None
    # Without depths, two views are often ambiguous, and the prediction must help.
    prior = None if can_use_depths else prediction.covariance
    is_sharp = not can_use_depths and _is_sharp(prediction)
    if is_sharp and length < _NO_TRANSLATION_M:
        sample = _background_at_rest(tracks, sample)
    predicted = _refine(tracks, sample, prediction.step, prior)
    if can_use_depths and predicted and not prediction.allows(predicted):
        predicted = _held_to_prediction(tracks, sample, predicted, prediction)
    is_clear = predicted and predicted.support >= _CLEAR_MAJORITY * len(sample)
    if is_clear and (can_use_depths or is_sharp):
        return predicted
    if can_use_depths:
        others = with_depth[~predicted.inliers[with_depth]] if predicted else with_depth
        step = _absolute_pose(tracks, others if len(others) >= MIN_INLIERS else with_depth)
    else:
        if predicted and not is_sharp:
            predicted = _best_direction(tracks, sample, predicted, prediction)
        step = _two_view_pose(tracks, sample, eligible, predicted, prediction)
    rival = None if step is None else _refine(tracks, sample, step)
    # A small minority that fits the prediction as it is would be lost in a wide robust loss.
    fitting = sample[
        fit_tracks(tracks.before, tracks.now, prediction.step)[0][sample] < INLIER_CHI_SQUARED
    ]
    is_minority = can_use_depths and MIN_INLIERS <= len(fitting) < len(sample) / 3
    minority = _refine(tracks, fitting, prediction.step) if is_minority else None
    best, best_score = None, 0.0
    for each in filter(None, (minority, predicted, rival)):
        score = votes @ each.inliers * (1 if prediction.allows(each) else _IMPLAUSIBLE_WEIGHT)
        if score > _CLEARLY_MORE * best_score:
            best, best_score = each, score
    return best


def refit_without(
    tracks: Correspondences, found: Consensus, eligible: np.ndarray, left_out: np.ndarray
) -> Consensus:
    """The same object if too few tracks remain."""
    refit = find_consensus(tracks, eligible & ~left_out, Prediction(found.step, found.covariance))
    if refit:
        refit.exclude(left_out)
    return refit or found


@kernel
def _chi_squared(
    error: np.ndarray, step: np.ndarray, one: np.ndarray, other: np.ndarray
) -> tuple[float, float]:
    """Of the twist between two estimates of a step: for its rotation alone, and for all of it."""
    length = np.sqrt(step[0, 3] ** 2 + step[1, 3] ** 2 + step[2, 3] ** 2)
    angle = np.sqrt(max(3 - step[0, 0] - step[1, 1] - step[2, 2], 0.0))
    system = np.zeros((6, BLOCK))  # in reverse, so that the rotation is factorised first
    for row in range(6):
        for column in range(6):
            system[5 - row, 5 - column] = one[row, column] + other[row, column]
        share, floor = _TRANSLATION_TOLERANCE if row < 3 else _ROTATION_TOLERANCE
        system[5 - row, 5 - row] += (share * (length if row < 3 else angle) + floor) ** 2
        system[5 - row, 6] = error[row]
    factorize(system)
    of_rotation = system[0, 6] ** 2 + system[1, 6] ** 2 + system[2, 6] ** 2
    return of_rotation, of_rotation + system[3, 6] ** 2 + system[4, 6] ** 2 + system[5, 6] ** 2


def _refine(
    tracks: Correspondences, sample: np.ndarray, step: np.ndarray, prior: np.ndarray | None = None
) -> Consensus | None:
    """`prior` is a covariance of the initial step."""
    information = (
        _NO_PRIOR if prior is None else np.linalg.inv(_PRIOR_INFLATION * prior + _PRIOR_FLOOR)
    )
    found = Consensus(*_fit_sample(tracks.before, tracks.now, sample, step, information))
    return found if found.support >= MIN_INLIERS else None


@kernel
def _fit_sample(
    before: np.ndarray, now: np.ndarray, sample: np.ndarray, step: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, int, float]:
    """The fields of a `Consensus`. `prior` is the information on the initial step."""
    pose, information = step.reshape(1, 4, 4), prior.copy()
    along = times(transposed(rotation_of(pose, 0)), translation_of(pose, 0))
    squared_length = dot(along, along)
    for row in range(3):  # only the length needs holding: without depths, nothing else gives it
        information[row, row] += 1 / (squared_length + 0.05**2)
        information[3 + row, 3 + row] += 1.0
        for column in range(3):
            information[row, column] += (
                100 * along[row] * along[column] / (squared_length + 1e-6) ** 2
            )
    sampled = np.empty((2, len(sample), POINT_COLUMNS))
    for index in range(len(sample)):
        for column in range(POINT_COLUMNS):
            sampled[0, index, column] = before[sample[index], column]
            sampled[1, index, column] = now[sample[index], column]
    step, whitening, covariance = refine_step(sampled[0], sampled[1], step, information)
    chi_squared, depths = fit_tracks(before, now, step)
    support, cost = 0, 0.0
    for index in sample:
        support += chi_squared[index] < INLIER_CHI_SQUARED
        cost += min(chi_squared[index], INLIER_CHI_SQUARED)
    inliers = chi_squared < INLIER_CHI_SQUARED
    return step, covariance, whitening, inliers, chi_squared, depths, support, cost


def _held_to_prediction(
    tracks: Correspondences, sample: np.ndarray, free: Consensus, prediction: Prediction
) -> Consensus:
    """Where translation and rotation look alike, a few false depths can pull the motion far. They
    contradict the other sensors only if the predicted motion has much less support."""
    held = _refine(tracks, sample, prediction.step, prediction.covariance)
    is_as_good = held and held.support >= _SIMILAR_SUPPORT * free.support
    return held if held and is_as_good and prediction.allows(held) else free


def _threshold(tracks: Correspondences, sample: np.ndarray) -> float:
    variances = np.sort(tracks.now[sample, VARIANCE])
    return math.sqrt(2 * INLIER_CHI_SQUARED * variances[len(sample) // 2])


def _absolute_pose(tracks: Correspondences, sample: np.ndarray) -> np.ndarray | None:
    points = tracks.before[sample, :3]
    depths = 1 / np.maximum(points[:, 2:], _INFINITE_INVERSE_DEPTH)
    points[:, 2] = 1.0
    observed, threshold = tracks.now[sample, :2], 1.5 * _threshold(tracks, sample)
    fit = ransac(
        AbsolutePose(), points * depths, observed, threshold, max_iterations=_MAX_ITERATIONS
    )
    return None if fit.parameters is None else inverse(fit.parameters)


def _best_direction(
    tracks: Correspondences, sample: np.ndarray, found: Consensus, prediction: Prediction
) -> Consensus:
    """Little parallax fits several mixes of rotation and translation, so each axis is tried."""
    parallax = _median_parallax(tracks, sample[found.inliers[sample]], found.step)
    if parallax < _LEAST_PARALLAX:
        return found
    best, length = found, _length(prediction, parallax)
    inverse_depth = found.depths[found.inliers, 0].mean()
    for direction in np.vstack([np.eye(3), -np.eye(3)]):
        # The rotation takes over the sideways flow that the new translation no longer gives.
        x, y, _ = inverse_depth * found.step[:3, 3] - 2 * parallax * direction
        rotation = found.step[:3, :3] @ rotation_from_vector(np.array([-y, x, 0]))
        step = pose_from(rotation, length * direction)
        rival = _refine(tracks, sample, step)
        is_better = rival and rival.cost < min(best.cost, _CLEARLY_BETTER * found.cost)
        if rival and is_better and prediction.allows(rival):
            best = rival
    return best


def _two_view_pose(
    tracks: Correspondences,
    sample: np.ndarray,
    eligible: np.ndarray,
    predicted: Consensus | None,
    prediction: Prediction,
) -> np.ndarray | None:
    """From the essential matrix of the tracks that the prediction does not explain."""
    if predicted and predicted.support > len(sample) / 2:
        others = np.flatnonzero(eligible & ~predicted.inliers & (tracks.scores > FIXED_IN_IMAGE))
        if len(others) < max(2 * MIN_INLIERS, len(eligible) / 10):
            return None
        # Parallax in one part of the view only is that of a passing object.
        if tracks.now[others, 0].std() < 0.7 * tracks.now[:, 0].std():
            return None
        sample = others[:: len(others) // SAMPLE_SIZE + 1]
    model, before, now = Essential(), tracks.before[sample, :2], tracks.now[sample, :2]
    fit = ransac(model, before, now, _threshold(tracks, sample) / 3, max_iterations=_MAX_ITERATIONS)
    if fit.parameters is None or np.count_nonzero(fit.inliers) < max(MIN_INLIERS, len(sample) / 3):
        return None
    step = inverse(model.relative_pose(fit.parameters, before[fit.inliers], now[fit.inliers]))
    step[:3, 3] *= _length(prediction, _median_parallax(tracks, sample[fit.inliers], step))
    return step


def _is_sharp(prediction: Prediction) -> bool:
    """Whether it tells the translation's direction, or that there is none, given the rotation."""
    translation, covariance = prediction.step[:3, 3], prediction.covariance + _PRIOR_FLOOR
    variance = np.linalg.inv(np.linalg.inv(covariance)[:3, :3]).trace()
    return bool(variance < max(translation @ translation / 10, _NO_TRANSLATION_M**2))


def _background_at_rest(tracks: Correspondences, sample: np.ndarray) -> np.ndarray:
    """The tracks that stand still, if they surround the others. Or else the whole sample.

    One camera could explain a departing truck as our own motion before a scene at infinity.
    """
    is_still = tracks.flows[sample] < STILL_FLOW
    still, moving = sample[is_still], sample[~is_still]
    if len(still) < max(MIN_INLIERS, len(sample) / 4) or len(moving) < 2:
        return sample
    return still if tracks.now[still, 0].std() > tracks.now[moving, 0].std() else sample


@kernel
def _is_length_predicted(step: np.ndarray, covariance: np.ndarray) -> bool:
    variance = covariance[0, 0] + covariance[1, 1] + covariance[2, 2]
    return step[0, 3] ** 2 + step[1, 3] ** 2 + step[2, 3] ** 2 > variance / 10


def _length(prediction: Prediction, parallax: float) -> float:
    """Of a translation that two views give only the direction of."""
    length = math.hypot(*prediction.step[:3, 3].tolist())
    if _is_length_predicted(prediction.step, prediction.covariance):
        return length
    return max(length, 2 * parallax / _NOMINAL_INVERSE_DEPTH)


def _median_parallax(tracks: Correspondences, chosen: np.ndarray, step: np.ndarray) -> float:
    rays = tracks.before[chosen, :2] @ step[:2, :3] + step[2, :3]
    flows = np.hypot(*(rays[:, :2] / rays[:, 2:] - tracks.now[chosen, :2]).T)
    return float(np.sort(flows)[len(flows) // 2])
