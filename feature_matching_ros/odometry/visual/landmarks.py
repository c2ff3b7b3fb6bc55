"""The kernels that add landmarks to the window's arrays and take them out.

A free row has the host -1.
"""

import numpy as np

from feature_matching_ros.odometry.visual import pose_solver
from feature_matching_ros.odometry.visual.frame import NEW, Correspondences, Frame
from feature_matching_ros.odometry.visual.reprojection import (
    CHI_SQUARED,
    DEPTH_VARIANCE,
    DEPTH_WEIGHT,
    INVERSE_DEPTH,
    LEAST_PARALLAX,
    OBSERVATION_COLUMNS,
    WEIGHT,
    Problem,
)
from feature_matching_ros.odometry.visual.sampling import has_enough_depths
from feature_matching_ros.optimization.lie import rotation_of, translation_of
from feature_matching_ros.optimization.vectors import inner, plus, times, transposed
from feature_matching_ros.support.formulas import dot
from feature_matching_ros.support.kernels import inlined, kernel

_OUTLIER_CHI_SQUARED = 25.0
_FAR_SHARE, _NEAR_SHARE = 0.3, 2.0  # of the mean measured inverse depth
_CARRIED_DEPTH_SHARE = 0.03  # the error that a frame's motion adds to a triangulated depth


@kernel
def reject_contradicted(
    frame: Frame, rows: np.ndarray, inliers: np.ndarray, depths: np.ndarray
) -> None:
    """An inlier whose measured depth is far from its parallax keeps pace, or is a false match."""
    for index in range(len(rows)):
        if inliers[index] and frame.observations[rows[index], DEPTH_WEIGHT] > 0:
            measured = frame.points[rows[index], pose_solver.INVERSE_DEPTH]
            variance = frame.points[rows[index], pose_solver.DEPTH_VARIANCE] + depths[index, 1]
            allowed = np.sqrt(_OUTLIER_CHI_SQUARED * variance) + max(measured, depths[index, 0]) / 2
            inliers[index] = abs(measured - depths[index, 0]) < allowed


@kernel
def observe(
    problem: Problem,
    old: Frame,
    old_slot: int,
    new: Frame,
    new_slot: int,
    tracks: Correspondences,
    inliers: np.ndarray,
    depths: np.ndarray,
    most: int,
) -> None:
    """Continues the inliers' landmarks, and starts new ones, evenly spread, up to `most`."""
    is_candidate, continued = np.zeros(len(inliers), np.bool_), 0
    may_start, may_continue = _not_keeping_pace(new, tracks.rows, inliers, depths, most // 6)
    for index in range(len(inliers)):
        if may_continue[index]:
            landmark, x = (
                old.landmarks[tracks.old_rows[index]],
                old.observations[tracks.old_rows[index], 0],
            )
            # Its row may have been freed and given to another since.
            if (
                landmark >= 0
                and problem.hosts[landmark] >= 0
                and problem.observations[landmark, old_slot, 0] == x
            ):
                new.landmarks[tracks.rows[index]], continued = landmark, continued + 1
            else:
                is_candidate[index] = (
                    may_start[index]
                    and min(tracks.scores[index], new.scores[tracks.rows[index]]) >= NEW
                )
    share, credit, free = (most - continued) / max(is_candidate.sum(), 1), 0.5, 0
    for index in range(len(inliers)):
        row, credit = tracks.rows[index], credit + min(share, 1.0) * is_candidate[index]
        if is_candidate[index] and credit >= 1:
            while free < len(problem.hosts) and problem.hosts[free] >= 0:
                free += 1
            if free < len(problem.hosts):
                new.landmarks[row] = old.landmarks[tracks.old_rows[index]] = free
                credit -= 1
                problem.observations[free] = 0.0
                for column in range(OBSERVATION_COLUMNS):
                    value = old.observations[tracks.old_rows[index], column]
                    problem.observations[free, old_slot, column] = value
        landmark = new.landmarks[row]
        if landmark >= 0:
            for column in range(OBSERVATION_COLUMNS):
                problem.observations[landmark, new_slot, column] = new.observations[row, column]
            problem.hosts[landmark] = new_slot
            problem.landmarks[landmark, 0] = new.points[row, 0]
            problem.landmarks[landmark, 1] = new.points[row, 1]
            problem.landmarks[landmark, INVERSE_DEPTH] = depths[index, 0]
            problem.landmarks[landmark, CHI_SQUARED] = 0.0


@inlined
def _not_keeping_pace(
    frame: Frame, rows: np.ndarray, inliers: np.ndarray, depths: np.ndarray, enough: int
) -> tuple[np.ndarray, np.ndarray]:
    """The inliers that may start a landmark, and those that may continue one.

    A measured depth is preferred, and then parallax. For a pair, parallax that puts a point much
    nearer than the measured ones is taken for noise.
    """
    is_measured, has_parallax = inliers.copy(), inliers.copy()
    measured, total = 0, 0.0
    for index in range(len(rows)):
        is_measured[index] &= frame.observations[rows[index], DEPTH_WEIGHT] > 0
        measured += is_measured[index]
        total += is_measured[index] * depths[index, 0]
    mean = total / max(measured, 1)
    is_bounded = frame.is_stereo and has_enough_depths(measured, int(inliers.sum()))
    least, most = (
        max(_FAR_SHARE * mean, LEAST_PARALLAX),
        _NEAR_SHARE * mean if is_bounded else np.inf,
    )
    for index in range(len(rows)):
        has_parallax[index] &= is_measured[index] or least < depths[index, 0] < most
    if measured >= 2 * enough:
        return is_measured, has_parallax
    usable = has_parallax if is_bounded or np.count_nonzero(has_parallax) >= enough else inliers
    return usable, usable


@kernel
def refine_points(
    problem: Problem, frame: Frame, rows: np.ndarray, inliers: np.ndarray, depths: np.ndarray
) -> None:
    """Gives a solved frame's points what the window knows, and ends landmarks that do not fit."""
    points = frame.points
    for index in range(len(rows)):
        row = rows[index]
        landmark, is_measured = frame.landmarks[row], frame.observations[row, DEPTH_WEIGHT] > 0
        inverse_depth, variance = depths[index, 0], depths[index, 1]
        if landmark >= 0 and problem.landmarks[landmark, CHI_SQUARED] > _OUTLIER_CHI_SQUARED:
            frame.landmarks[row], frame.scores[row] = -1, NEW - 1
        elif landmark >= 0:
            points[row, 0], points[row, 1] = (
                problem.landmarks[landmark, 0],
                problem.landmarks[landmark, 1],
            )
            inverse_depth = problem.landmarks[landmark, INVERSE_DEPTH]
            variance, is_measured = problem.landmarks[landmark, DEPTH_VARIANCE], False
        if inliers[index] and not is_measured:
            points[row, pose_solver.INVERSE_DEPTH] = inverse_depth
            points[row, pose_solver.DEPTH_VARIANCE] = (
                variance + (_CARRIED_DEPTH_SHARE * inverse_depth) ** 2
            )


@kernel
def leaving(problem: Problem, oldest: int, newest: int) -> np.ndarray:
    """The landmarks to marginalise with the oldest slot: those that it saw, and those that ended.

    A marginalised landmark forgets its triangulated depth. So that the others can hand the scale
    on, at most half of the live ones leave at once. The rest only lose their oldest observation.
    """
    observations, hosts = problem.observations, problem.hosts
    live = triangulated = 0
    for index in range(len(hosts)):
        if hosts[index] == newest and not observations[index, newest, DEPTH_WEIGHT] > 0:
            live += 1
            triangulated += observations[index, oldest, WEIGHT] > 0
    chosen, count, credit = np.empty(len(hosts), np.int64), 0, 0.0
    for index in range(len(hosts)):
        leaves = hosts[index] >= 0 and (
            hosts[index] != newest or observations[index, oldest, WEIGHT] > 0
        )
        if leaves and hosts[index] == newest and not observations[index, newest, DEPTH_WEIGHT] > 0:
            credit += min(live / (2 * triangulated), 1.0)
            leaves = credit >= 1
            credit -= leaves
        chosen[count] = index
        count += leaves
    return chosen[:count]


@kernel
def keep_only_in(
    observations: np.ndarray, hosts: np.ndarray, chosen: np.ndarray, slot: int
) -> None:
    """Forgets the chosen landmarks' other observations, and frees those hosted elsewhere."""
    for index in chosen:
        for other in range(observations.shape[1]):
            observations[index, other, WEIGHT] *= other == slot
        if hosts[index] != slot:
            hosts[index] = -1


@kernel
def drop_slot(problem: Problem, slot: int, slots: np.ndarray, newest: int) -> None:
    """Forgets a slot's observations. `slots` are those that stay, oldest first."""
    observations, landmarks, hosts = problem.observations, problem.landmarks, problem.hosts
    for index in range(len(hosts)):
        if hosts[index] < 0 or not observations[index, slot, WEIGHT] > 0:
            continue
        observations[index, slot, WEIGHT], count, host = 0.0, 0, -1
        for other in slots:
            if observations[index, other, WEIGHT] > 0:
                count, host = count + 1, other
        if hosts[index] == slot and count > 1:
            bearing = times(
                rotation_of(problem.poses, slot), (landmarks[index, 0], landmarks[index, 1], 1.0)
            )
            baseline = plus(
                translation_of(problem.poses, slot), -1.0, translation_of(problem.poses, host)
            )
            ray = plus(bearing, landmarks[index, INVERSE_DEPTH], baseline)
            x, y, z = times(transposed(rotation_of(problem.poses, host)), ray)
            z = max(z, 0.1)
            landmarks[index, 0], landmarks[index, 1] = x / z, y / z
            landmarks[index, INVERSE_DEPTH] /= z
        hosts[index] = host if count > 1 or host == newest else -1


@kernel
def compare_views(problem: Problem, first: int, second: int) -> tuple[float, float, float]:
    """The mean parallax and the angle of two slots, and their landmarks' mean inverse depth."""
    baseline = plus(
        translation_of(problem.poses, first), -1.0, translation_of(problem.poses, second)
    )
    count, inverse_depth = 0, 0.0
    for index in range(len(problem.hosts)):
        if problem.hosts[index] == second:
            count += 1
            inverse_depth += max(problem.landmarks[index, INVERSE_DEPTH], 0.0)
    inverse_depth /= max(count, 1)
    trace = inner(rotation_of(problem.poses, first), rotation_of(problem.poses, second))
    return (
        inverse_depth * np.sqrt(dot(baseline, baseline)),
        np.sqrt(max(3 - trace, 0.0)),
        inverse_depth,
    )


@kernel
def typical_landmark(problem: Problem, slot: int) -> tuple[float, float, float]:
    """Of a slot's observations: the harmonic mean of their variances, their mean inverse depth, and
    the variance of the scale that their measured depths give. That is zero where there are none.
    """
    count, weight, inverse_depth, scale_weight = 0, 0.0, 0.0, 0.0
    for index in range(len(problem.hosts)):
        if problem.hosts[index] == slot:
            own = max(problem.landmarks[index, INVERSE_DEPTH], 0.0)
            count, inverse_depth = count + 1, inverse_depth + own
            weight += problem.observations[index, slot, WEIGHT] * problem.image_weight
            scale_weight += problem.observations[index, slot, DEPTH_WEIGHT] * own**2
    if not count:
        return 0.0, 0.0, 0.0
    scale_weight *= problem.depth_weight
    return count / weight, inverse_depth / count, 1 / (scale_weight + 1) if scale_weight else 0.0


@kernel
def depth_offset(
    old: Frame, new: Frame, tracks: Correspondences, inliers: np.ndarray, depths: np.ndarray
) -> float:
    """By how much the measured inverse depths have all jumped, as after a knock; or else 0."""
    count, jumped, total = 0, 0, 0.0
    for index in range(len(inliers)):
        weight = new.observations[tracks.rows[index], DEPTH_WEIGHT]
        was_measured = old.observations[tracks.old_rows[index], DEPTH_WEIGHT] > 0
        if inliers[index] and was_measured and weight > 0 and depths[index, 1] * weight < 100:
            innovation = tracks.now[index, INVERSE_DEPTH] - depths[index, 0]
            count += 1
            if innovation**2 > 2 * tracks.now[index, pose_solver.DEPTH_VARIANCE]:
                jumped, total = jumped + (1 if innovation > 0 else -1), total + innovation
    return total / abs(jumped) if count >= 20 and abs(jumped) > 0.7 * count else 0.0
