"""Tests of a consensus set: an a-contrario test against chance, and a test for degeneracy."""

import math

import numpy as np

from feature_matching_ros.ransac.sampling import indices_within, random_below, seeded
from feature_matching_ros.support.kernels import borrowing, inlined, kernel

# The accepted number of false alarms (NFA): models expected from a run on unrelated pairs.
_FALSE_ALARMS = 0.01
# Mismatches only approximate the null distribution. With many pairs, that alone is significant.
_MIN_ODDS_RATIO = 2
INSPECTED = 40
# A few mismatches decide a clear case. A close one needs a better estimate of chance.
FEW_MISMATCHES, MANY_MISMATCHES = 256, 4096
_ANCHORS = 8


@kernel
def mismatched_pairs(
    data: np.ndarray, source_width: int, mismatch_count: int, inspected: np.ndarray
) -> np.ndarray:
    """Sources paired with wrong targets: some at random, then all among the inspected inliers.

    The random ones measure how often the model accepts a wrong pair, for any distribution of the
    points. The others show which inliers duplicate each other, by the model's own error.
    """
    total = mismatch_count + len(inspected) * (len(inspected) - 1) // 2
    sources, targets = np.empty(total, np.uint32), np.empty(total, np.uint32)
    count, random = data.shape[1], seeded(0)
    for at in range(mismatch_count):
        sources[at], targets[at] = random_mismatch(random, count)
    at = mismatch_count
    for later in range(len(inspected)):
        for earlier in range(later):
            sources[np.uint64(at)], targets[np.uint64(at)] = inspected[later], inspected[earlier]
            at += 1
    mismatches = np.empty((len(data), total))
    for row in range(len(data)):
        picks = sources if row < source_width else targets
        for at in range(total):
            mismatches[row, at] = data[row, picks[at]]
    for row in range(source_width, len(data)):
        for at in range(mismatch_count - 1):
            jitter = jitter_of(at, mismatch_count, count)
            mismatches[row, at] += jitter * (mismatches[row, at + 1] - mismatches[row, at])
    return mismatches


@inlined
def random_mismatch(random: np.ndarray, count: int) -> tuple[np.uint64, np.uint64]:
    source, other = random_below(random, count), random_below(random, count - 1)
    return np.uint64(source), np.uint64(other + (other >= source))


@inlined
def jitter_of(at: int, mismatch_count: int, count: int) -> float:
    """Few points give few combinations, so each target moves by this share towards another."""
    return (2 * at / mismatch_count - 1) / math.sqrt(count)


@kernel
def inliers_of(errors: np.ndarray, limit: float) -> tuple[np.ndarray, int, np.ndarray]:
    """The mask of the inliers, their number, and the indices of a few to inspect."""
    mask, count = np.empty(len(errors), np.bool_), 0
    for index in range(len(errors)):
        mask[index] = errors[index] <= limit
        count += mask[index]
    return mask, count, indices_within(errors, limit, INSPECTED)


@kernel
def is_significant(
    mismatch_errors: np.ndarray,
    mismatch_count: int,
    limit: float,
    inliers: int,
    count: int,
    sample_size: int,
    tried: int,
) -> bool:
    """Whether none of the candidates tried would have had so many inliers among wrong pairs."""
    accepted = 0
    for at in range(mismatch_count):
        accepted += mismatch_errors[at] <= limit
    distinct = _distinct(mismatch_errors[mismatch_count:], limit, inliers)
    hits, misses = accepted + 1, mismatch_count - accepted + 1
    log_tail = _log_tail(distinct - sample_size, count - inliers, hits, misses)
    return math.log(tried) + log_tail < math.log(_FALSE_ALARMS)


@kernel
def _distinct(swapped_errors: np.ndarray, limit: float, inliers: int) -> int:
    """Estimates the number of distinct inliers. Those that can swap targets count as one."""
    duplicates, inspected, at = np.zeros(INSPECTED), 1, 0
    close = 0
    for index in range(len(swapped_errors)):
        close += swapped_errors[index] <= limit
    if not close:
        return inliers
    while at < len(swapped_errors):
        for earlier in range(inspected):
            if swapped_errors[at + earlier] <= limit:
                duplicates[earlier] += 1
                duplicates[inspected] += 1
        at, inspected = at + inspected, inspected + 1
    share, stands_for = 0.0, (inliers - 1) / max(inspected - 1, 1)
    for index in range(inspected):
        share += 1 / (1 + duplicates[index] * stands_for) / inspected
    return round(inliers * share)


@kernel
def _log_tail(successes: int, failures: int, hits: int, misses: int) -> float:
    """The log probability of so many successes or more, at a rate estimated from hits and
    misses. That is a beta-binomial tail, bounded here by a geometric series."""
    if successes <= 0 or successes * misses < _MIN_ODDS_RATIO * failures * hits:
        return 0.0
    first = _log_beta(successes + hits, failures + misses) - _log_beta(hits, misses)
    first -= math.log(successes + failures + 1) + _log_beta(successes + 1, failures + 1)
    ratio = failures * (successes + hits) / ((successes + 1) * max(failures + misses - 1, 1))
    return first - math.log1p(-ratio) if ratio < 1 else 0.0


@kernel
def _log_beta(a: int, b: int) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


@kernel
def are_collinear(points: np.ndarray, inspected: np.ndarray, limit: float) -> bool:
    """Whether the inliers are, except for the one or two outliers that a degenerate model fits."""
    count = len(inspected)
    max_off_line = min(2, (count - 3) // 3)
    for anchor in range(min(_ANCHORS, count)):
        start, end = inspected[anchor], inspected[(anchor + count // 2) % count]
        off_line = 0
        for point in inspected:
            off_line += not _squared_distance_to_line(points, point, start, end) <= 2 * limit
            if off_line > max_off_line:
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
