"""One rigid transform, (x, y, yaw) of the other in our frame, and the pairs that fit it.

`partners` holds, for each of our nodes, the index of the other's node or -1.
"""

import math

import numpy as np

from feature_matching_ros.support.formulas import invert_symmetric
from feature_matching_ros.support.kernels import inlined, kernel

_GATE = 13.8  # squared sigmas that hold 99.9 % of normal errors in the plane
_MAX_NEIGHBOURS = 16  # bounds the work when objects are all in one place
# Errors follow Student's t, as detectors have occasional large errors.
_DEGREES = 5.0


@inlined
def _invert(matrix: np.ndarray, inverse: np.ndarray) -> float:
    """Of a symmetric 3x3 matrix, as LAPACK costs more. Returns the determinant."""
    xx, xy, yy = matrix[0, 0], matrix[0, 1], matrix[1, 1]
    a, b, c, d, e, f = invert_symmetric(xx, xy, matrix[0, 2], yy, matrix[1, 2], matrix[2, 2])
    for index, value in enumerate((a, b, c, b, d, e, c, e, f)):
        inverse[index // 3, index % 3] = value
    return (xx * yy - xy * xy) / f


@inlined
def _rotated(
    node: np.record, cosine: float, sine: float
) -> tuple[float, float, float, float, float]:
    """The node's x, y and covariance along our axes."""
    mean, half = (node.xx + node.yy) / 2, (node.xx - node.yy) / 2
    cosine2, sine2 = cosine * cosine - sine * sine, 2 * cosine * sine
    difference = half * cosine2 - node.xy * sine2
    x, y = cosine * node.x - sine * node.y, sine * node.x + cosine * node.y
    return x, y, mean + difference, half * sine2 + node.xy * cosine2, mean - difference


@inlined
def _chi_squared(dx: float, dy: float, xx: float, xy: float, yy: float) -> tuple[float, float]:
    """The squared Mahalanobis distance, and the covariance's determinant."""
    determinant = xx * yy - xy * xy
    return (dx * dx * yy - 2 * dx * dy * xy + dy * dy * xx) / determinant, determinant


@inlined
def _log_density(square: float, determinant: float) -> float:
    """Student's t in the plane, at a squared Mahalanobis distance."""
    tail = (_DEGREES / 2 + 1) * math.log1p(square / _DEGREES)
    return -math.log(math.tau * math.sqrt(determinant)) - tail


@kernel
def initial_pose(
    pose: np.ndarray, ego: np.ndarray, other: np.ndarray, partners: np.ndarray
) -> None:
    """The closed-form fit, with each pair's uncertainty taken as isotropic."""
    total, our_sum, their_sum, products = 0.0, 0j, 0j, 0j
    for ours, theirs in enumerate(partners):
        if theirs >= 0:
            a, b = ego[ours], other[theirs]
            weight = 1 / (a.xx + a.yy + b.xx + b.yy)
            total += weight
            our_sum += weight * complex(a.x, a.y)
            their_sum += weight * complex(b.x, b.y)
            products += weight * complex(a.x, a.y) * complex(b.x, -b.y)
    correlation = products - our_sum * their_sum.conjugate() / total
    pose[2] = math.atan2(correlation.imag, correlation.real)
    translation = (our_sum - complex(math.cos(pose[2]), math.sin(pose[2])) * their_sum) / total
    pose[0], pose[1] = translation.real, translation.imag


@kernel
def refine_pose(
    pose: np.ndarray,
    covariance: np.ndarray,
    prior_pose: np.ndarray,
    prior_information: np.ndarray,
    ego: np.ndarray,
    other: np.ndarray,
    partners: np.ndarray,
) -> float:
    """Reweighted Gauss-Newton, in place. Returns the log-likelihood, integrated over poses."""
    information, gradient = np.empty((3, 3)), np.empty(3)
    for _ in range(2):
        likelihood = 0.0
        for row in range(3):
            gradient[row] = 0.0
            for column in range(3):
                information[row, column] = prior_information[row, column]
                gradient[row] += information[row, column] * (prior_pose[column] - pose[column])
        cosine, sine = math.cos(pose[2]), math.sin(pose[2])
        for ours, theirs in enumerate(partners):
            if theirs < 0:
                continue
            node = ego[ours]
            x, y, xx, xy, yy = _rotated(other[theirs], cosine, sine)
            xx, xy, yy = xx + node.xx, xy + node.xy, yy + node.yy
            dx, dy = node.x - x - pose[0], node.y - y - pose[1]
            square, determinant = _chi_squared(dx, dy, xx, xy, yy)
            likelihood += _log_density(square, determinant)
            weight = (_DEGREES + 2) / (_DEGREES + square)
            weight /= determinant
            jacobian = ((1.0, 0.0), (0.0, 1.0), (-y, x))
            for row, (jx, jy) in enumerate(jacobian):
                wx, wy = weight * (yy * jx - xy * jy), weight * (xx * jy - xy * jx)
                gradient[row] += wx * dx + wy * dy
                for column, (kx, ky) in enumerate(jacobian):
                    information[row, column] += wx * kx + wy * ky
        volume = math.tau**3 / _invert(information, covariance)
        for row in range(3):
            for column in range(3):
                pose[row] += covariance[row, column] * gradient[column]
    return likelihood + 0.5 * math.log(volume)


@kernel
def pair_gains(
    pose: np.ndarray,
    covariance: np.ndarray,
    ego: np.ndarray,
    other: np.ndarray,
    attributes: np.ndarray,
) -> list[tuple[float, int, int]]:
    """The log-likelihood ratio, our node and theirs, of each pair that this pose brings close."""
    gains: list[tuple[float, int, int]] = []
    cosine, sine = math.cos(pose[2]), math.sin(pose[2])
    for theirs, their_node in enumerate(other):
        x, y, their_xx, their_xy, their_yy = _rotated(their_node, cosine, sine)
        their_xx += covariance[0, 0] - 2 * y * covariance[0, 2] + y * y * covariance[2, 2]
        their_yy += covariance[1, 1] + 2 * x * covariance[1, 2] + x * x * covariance[2, 2]
        their_xy += covariance[0, 1] + x * covariance[0, 2]
        their_xy -= y * (covariance[1, 2] + x * covariance[2, 2])
        x, y, room = x + pose[0], y + pose[1], len(gains) + _MAX_NEIGHBOURS
        for ours, node in enumerate(ego):
            dx, dy, xx, yy = node.x - x, node.y - y, node.xx + their_xx, node.yy + their_yy
            if dx * dx + dy * dy < _GATE * (xx + yy) and len(gains) < room:
                square, determinant = _chi_squared(dx, dy, xx, node.xy + their_xy, yy)
                gain = _log_density(square, determinant) + attributes[ours, theirs]
                gain += (node.surprisal + their_node.surprisal) / 2
                if square < _GATE and gain > 0:
                    gains.append((gain, ours, theirs))
    return gains


@kernel
def mean_chi_squared(
    pose: np.ndarray, ego: np.ndarray, other: np.ndarray, pairs: np.ndarray
) -> float:
    """Of the position errors of the (k, 2) pairs at this pose; 0 without pairs."""
    total, cosine, sine = 0.0, math.cos(pose[2]), math.sin(pose[2])
    for index in range(len(pairs)):
        node = ego[pairs[index, 0]]
        x, y, xx, xy, yy = _rotated(other[pairs[index, 1]], cosine, sine)
        dx, dy = node.x - x - pose[0], node.y - y - pose[1]
        total += _chi_squared(dx, dy, xx + node.xx, xy + node.xy, yy + node.yy)[0] / len(pairs)
    return total


@kernel
def pair_cost(paired: int, our_count: int, their_count: int) -> float:
    """The cost of one more pair, if any number of pairs is as likely as any other."""
    return math.log(max((our_count - paired) * (their_count - paired) / (paired + 1), 1.0))


@kernel
def pair_probabilities(
    pose: np.ndarray,
    covariance: np.ndarray,
    ego: np.ndarray,
    other: np.ndarray,
    attributes: np.ndarray,
    cost: float,
) -> np.ndarray:
    """Of each pair of nodes, over all one-to-one assignments, by belief propagation."""
    gains = pair_gains(pose, covariance, ego, other, attributes)
    to_ours, to_theirs = np.ones(len(gains)), np.empty(len(gains))
    probabilities = np.zeros((len(ego), len(other)))
    # Capped, as messages around a loop of near-certain pairs would converge too slowly.
    odds = [math.exp(min(gain - cost, 20.0)) for gain, _, _ in gains]
    for _ in range(20):
        our_sums, their_sums = np.ones(len(ego)), np.ones(len(other))
        for index, (_, ours, _) in enumerate(gains):
            our_sums[ours] += odds[index] * to_ours[index]
        for index, (_, ours, theirs) in enumerate(gains):
            message = odds[index] * to_ours[index]
            probabilities[ours, theirs] = message / our_sums[ours]
            to_theirs[index] = odds[index] / (our_sums[ours] - message)
            their_sums[theirs] += to_theirs[index]
        for index, (_, _, theirs) in enumerate(gains):
            to_ours[index] = 1 / (their_sums[theirs] - to_theirs[index])
    return probabilities
