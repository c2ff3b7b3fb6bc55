"""Finds whether the objects stand in rows of equal bays, as in a car park.

Two views of such a lattice fit each other in many poses. The pose with the largest overlap fits
best, whether it is right or not. Positions on a lattice are therefore no evidence of a match.
"""

import math

import numpy as np

from feature_matching_ros.correspondence.graph import ROW_SIGMA, Graphs, mean_square_range
from feature_matching_ros.support.kernels import borrowing

_MAX_OBJECTS = 48  # the nearest to the middle of the pairs
_DIRECTIONS = 180
_MIN_ROW = 3
_STRAY_SHARE = 0.1  # of the objects, which keep to no row or no bay
_OCCUPANCIES = np.geomspace(0.3, 1.05, 128)  # the shares of full bays that are tried
_MIN_ROWS_LOG_ODDS = 10.0  # short rows have less, and their bays must then be all the clearer
_CROWDED_SIGMAS = 10.0  # in a row with less spacing than this, noise hides the bays


def lattice_members(graphs: Graphs, pairs: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """For each of the (k, 2) pairs, whether it stands in a row of a lattice.

    The lattice is fitted to the objects of both views, with the other's at this pose.
    """
    ego, other = graphs.ego, graphs.other
    rotation, translation = complex(math.cos(pose[2]), math.sin(pose[2])), complex(*pose[:2])
    points = np.append(
        ego["x"] + 1j * ego["y"], (other["x"] + 1j * other["y"]) * rotation + translation
    )
    variances = np.append(ego["xx"] + ego["yy"], other["xx"] + other["yy"]) / 2
    ours, theirs = pairs[:, 0], pairs[:, 1] + len(ego)
    gain = variances[ours] / (variances[ours] + variances[theirs])
    points[ours] += gain * (points[theirs] - points[ours])
    variances[ours] *= 1 - gain
    distances = np.abs(points - points[ours].sum() / len(ours))
    distances[theirs] = distances[len(ego) - 1] = distances[-1] = np.inf  # and the observers
    chosen = np.argsort(distances)[: min(_MAX_OBJECTS, len(points) - len(pairs) - 2)]
    rows = _lattice_rows(points[chosen], variances[chosen] + ROW_SIGMA**2 * mean_square_range(ego))
    is_member = np.full(len(points), rows is not None)
    if rows is not None:
        is_member[chosen] = rows >= 0
    return is_member[ours]


def _lattice_rows(points: np.ndarray, variances: np.ndarray) -> np.ndarray | None:
    """Each point's row or -1, if the rows are a lattice. Points are complex numbers."""
    rows, (x, y) = np.full(len(points), -1), np.array([points.real, points.imag])
    lacking = max(_MIN_ROWS_LOG_ODDS - _find_rows(x, y, variances, rows), 0.0)
    if lacking > _MIN_ROWS_LOG_ODDS or rows.max(initial=-1) < 0:
        return None
    members = [rows == row for row in range(rows.max() + 1)]
    spacing = sum(np.ptp(x[each]) for each in members) / sum(each.sum() - 1 for each in members)
    spacing_sigmas = spacing / math.sqrt(np.median(variances))
    if spacing_sigmas < 1:
        return None  # a heap, not a row
    if spacing_sigmas < _CROWDED_SIGMAS and not lacking:
        return rows
    periods = spacing * _OCCUPANCIES[:, None]
    log_odds = sum(_bays_log_odds(x[each], variances[each], periods) for each in members)
    # The finer the positions, the more different periods there are for chance to choose from.
    return rows if np.max(log_odds) > math.log(spacing_sigmas) + lacking / 2 else None


def _bays_log_odds(x: np.ndarray, variances: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Of one row, for each period: equal bays against any spacing. The phase is integrated out."""
    phase = np.angle((np.exp(1j * math.tau * x / periods) / variances).sum(axis=1, keepdims=True))
    errors = (x - phase / math.tau * periods + periods / 2) % periods - periods / 2
    ratios = periods * np.exp(-(errors**2) / (2 * variances)) / np.sqrt(math.tau * variances)
    fit = np.log((1 - _STRAY_SHARE) * ratios + _STRAY_SHARE).sum(axis=1)
    return fit - np.log(periods[:, 0] * math.sqrt((1 / variances).sum() / math.tau))


@borrowing
def _find_rows(x: np.ndarray, y: np.ndarray, variances: np.ndarray, rows: np.ndarray) -> float:
    """Rotates the points so that their rows run along x, and numbers the rows, the fullest first.

    Returns the log odds of straight, parallel rows against a scatter.
    """
    count, width = len(x), _rotate_to_rows(x, y, variances)
    log_odds = count * math.log(_STRAY_SHARE)
    for row in range(count):
        middle, most = -1, _MIN_ROW - 1.0
        for first in range(count):
            support = 0.0
            for second in range(count):
                square = (y[first] - y[second]) ** 2 / (variances[first] + variances[second])
                support += max(1 - square / 9, 0.0) * (rows[first] < 0 and rows[second] < 0)
            if support > most:
                middle, most = first, support
        if middle < 0:
            break
        size = information = mean = 0.0
        for at in range(count):
            if rows[at] < 0 and (y[at] - y[middle]) ** 2 < 9 * (variances[at] + variances[middle]):
                rows[at], size, information = row, size + 1, information + 1 / variances[at]
                mean += (y[at] - mean) / variances[at] / information
        log_odds -= math.log(width * math.sqrt(information / math.tau))  # the row's place is fitted
        for at in range(count):
            if rows[at] == row:
                density = math.exp(-((y[at] - mean) ** 2) / (2 * variances[at]))
                density *= size / count / math.sqrt(math.tau * variances[at])
                log_odds += math.log(1 + (1 / _STRAY_SHARE - 1) * width * density)
    return log_odds


@borrowing
def _rotate_to_rows(x: np.ndarray, y: np.ndarray, variances: np.ndarray) -> float:
    """Turns the direction in which most pairs of points lie on to x. Returns the points' width."""
    count, best, most, squares = len(x), 0, 0.0, 0.0
    step_cosine, step_sine = math.cos(math.pi / _DIRECTIONS), math.sin(math.pi / _DIRECTIONS)
    precision = 0.0
    for first in range(count):
        precision += 1 / (12 * variances[first] * count)
        for second in range(first):
            squares += (x[first] - x[second]) ** 2 + (y[first] - y[second]) ** 2
    for step in range(2 * _DIRECTIONS):  # the second half-turn stops at the best direction
        if step == _DIRECTIONS + best:
            break
        support = 0.0
        for first in range(count if step < _DIRECTIONS else 0):
            for second in range(count):
                support += max(1 - precision * (y[first] - y[second]) ** 2, 0.0)
        if support > most:
            best, most = step, support
        for at in range(count):
            x[at], y[at] = (
                step_cosine * x[at] + step_sine * y[at],
                step_cosine * y[at] - step_sine * x[at],
            )
    return 2.5 * math.sqrt(squares) / count
