"""Whether a consensus means anything: chance must not explain it, and it must pin the model."""

import math

import numpy as np

from feature_matching_ros.ransac.sampling import indices_within, random_below, seeded
from feature_matching_ros.support.kernels import borrowing, kernel

# The number of false models that we accept to expect of a run on unrelated pairs.
_FALSE_ALARMS = 0.01
# Decoys are only roughly like the data, which among very many pairs would pass for a model.
_LEAST_ODDS_RATIO = 2
_INSPECTED = 40
_ANCHORS = 8


@kernel
def wrongly_paired(
    data: np.ndarray, source_width: int, decoy_count: int, inspected: np.ndarray
) -> np.ndarray:
    """Sources with others' targets: so many at random, then all among the inspected inliers.

    The first tell how often the model accepts a wrong pair, however the points are spread. The
    rest tell which inliers are mere repeats of another, in the model's own measure.
    """
    total = decoy_count + len(inspected) * (len(inspected) - 1) // 2
    sources, targets = np.empty(total, np.uint32), np.empty(total, np.uint32)
    count, random = data.shape[1], seeded(0)
    for at in range(decoy_count):
        source, other = random_below(random, count), random_below(random, count - 1)
        sources[at], targets[at] = source, other + (other >= source)
    at = decoy_count
    for later in range(len(inspected)):
        for earlier in range(later):
            sources[np.uint64(at)], targets[np.uint64(at)] = inspected[later], inspected[earlier]
            at += 1
    decoys = np.empty((len(data), total))
    for row in range(len(data)):
        picks = sources if row < source_width else targets
        for at in range(total):
            decoys[row, at] = data[row, picks[at]]
    # Few points pair up in few ways, so each target also slides a little toward the next, or away.
    for row in range(source_width, len(data)):
        for at in range(decoy_count - 1):
            slide = (2 * at / decoy_count - 1) / math.sqrt(count)
            decoys[row, at] += slide * (decoys[row, at + 1] - decoys[row, at])
    return decoys


@kernel
def inliers_of(errors: np.ndarray, limit: float) -> tuple[np.ndarray, int, np.ndarray]:
    """The mask of the inliers, their number, and the indices of a few to inspect."""
    mask, count = np.empty(len(errors), np.bool_), 0
    for index in range(len(errors)):
        mask[index] = errors[index] <= limit
        count += mask[index]
    return mask, count, indices_within(errors, limit, _INSPECTED)


@kernel
def beats_chance(
    decoy_errors: np.ndarray,
    decoy_count: int,
    limit: float,
    inliers: int,
    count: int,
    sample_size: int,
    tried: int,
) -> bool:
    """Whether none of the candidates tried would have had so many inliers among wrong pairs."""
    accepted = 0
    for at in range(decoy_count):
        accepted += decoy_errors[at] <= limit
    distinct = _distinct(decoy_errors[decoy_count:], limit, inliers)
    hits, misses = accepted + 1, decoy_count - accepted + 1
    log_tail = _log_tail(distinct - sample_size, count - inliers, hits, misses)
    return math.log(tried) + log_tail < math.log(_FALSE_ALARMS)


@kernel
def _distinct(swapped_errors: np.ndarray, limit: float, inliers: int) -> int:
    """The inliers, of which n that can swap targets count as one, judged by those inspected."""
    alike, inspected, at = np.zeros(_INSPECTED), 1, 0
    while at < len(swapped_errors):
        for earlier in range(inspected):
            if swapped_errors[at + earlier] <= limit:
                alike[earlier] += 1
                alike[inspected] += 1
        at, inspected = at + inspected, inspected + 1
    share, stands_for = 0.0, (inliers - 1) / max(inspected - 1, 1)
    for index in range(inspected):
        share += 1 / (1 + alike[index] * stands_for) / inspected
    return round(inliers * share)


@kernel
def _log_tail(successes: int, failures: int, hits: int, misses: int) -> float:
    """The log of the chance of doing this well or better, at a rate known only from its hits and
    misses. That is a beta-binomial tail, which a geometric series bounds."""
    if successes <= 0 or successes * misses < _LEAST_ODDS_RATIO * failures * hits:
        return 0.0
    first = _log_beta(successes + hits, failures + misses) - _log_beta(hits, misses)
    first -= math.log(successes + failures + 1) + _log_beta(successes + 1, failures + 1)
    ratio = failures * (successes + hits) / ((successes + 1) * max(failures + misses - 1, 1))
    return first - math.log1p(-ratio) if ratio < 1 else 0.0


@kernel
def _log_beta(a: int, b: int) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


@kernel
def lie_on_a_line(points: np.ndarray, inspected: np.ndarray, limit: float) -> bool:
    """Whether the inliers do, but for the one or two outliers that such a model bends to."""
    count = len(inspected)
    strays_allowed = min(2, (count - 3) // 3)
    for anchor in range(min(_ANCHORS, count)):
        start, end = inspected[anchor], inspected[(anchor + count // 2) % count]
        strays = 0
        for point in inspected:
            strays += not _squared_distance_to_line(points, point, start, end) <= 2 * limit
            if strays > strays_allowed:
                break
        else:
            return True
    return False


@borrowing
def _squared_distance_to_line(points: np.ndarray, point: int, start: int, end: int) -> float:
    squared_length, along, squared_offset = 0.0, 0.0, 0.0
    for row in range(len(points)):
        direction = points[row, end] - points[row, start]
        offset = points[row, point] - points[row, start]
        squared_length += direction * direction
        along += direction * offset
        squared_offset += offset * offset
    return squared_offset - along * along / squared_length
