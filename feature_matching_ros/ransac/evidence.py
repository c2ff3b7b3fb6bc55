"""Whether a consensus means anything: chance must not explain it, and it must pin the model."""

import math

import numpy as np

from feature_matching_ros.ransac.sampling import indices_within, random_below, seeded
from feature_matching_ros.support.kernels import kernel

DECOYS = 1024
# The number of false models that we accept to expect of a run on unrelated pairs.
_FALSE_ALARMS = 0.01
_INSPECTED = 40
_ANCHORS = 8


@kernel
def wrongly_paired(data: np.ndarray, source_width: int, inspected: np.ndarray) -> np.ndarray:
    """Sources with others' targets: `DECOYS` at random, then all among the inspected inliers.

    The first tell how often the model accepts a wrong pair, however the points are spread. The
    rest tell which inliers are mere repeats of another, in the model's own measure.
    """
    total = DECOYS + len(inspected) * (len(inspected) - 1) // 2
    sources, targets = np.empty(total, np.uint32), np.empty(total, np.uint32)
    count, random = data.shape[1], seeded(0)
    for at in range(DECOYS):
        source, other = random_below(random, count), random_below(random, count - 1)
        sources[at], targets[at] = source, other + (other >= source)
    at = DECOYS
    for later in range(len(inspected)):
        for earlier in range(later):
            sources[at], targets[at] = inspected[later], inspected[earlier]
            at += 1
    decoys = np.empty((len(data), total))
    for row in range(len(data)):
        picks = sources if row < source_width else targets
        for at in range(total):
            decoys[row, at] = data[row, picks[at]]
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
    decoy_errors: np.ndarray, limit: float, inliers: int, count: int, sample_size: int, tried: int
) -> bool:
    """Whether none of the candidates tried would have had so many inliers among wrong pairs."""
    accepted = 1
    for at in range(DECOYS):
        accepted += decoy_errors[at] <= limit
    chance = accepted / (DECOYS + 2)
    distinct = round(inliers * _distinct_share(decoy_errors[DECOYS:], limit))
    log_tail = _log_binomial_tail(distinct - sample_size, count - sample_size, chance)
    return math.log(tried) + log_tail < math.log(_FALSE_ALARMS)


@kernel
def _distinct_share(swapped_errors: np.ndarray, limit: float) -> float:
    """The share of the inspected inliers that fit no earlier one's target."""
    inspected, distinct, at = 1, 1, 0
    while at < len(swapped_errors):
        repeats = False
        for _ in range(inspected):
            repeats |= swapped_errors[at] <= limit
            at += 1
        inspected += 1
        distinct += not repeats
    return distinct / inspected


@kernel
def _log_binomial_tail(least: int, trials: int, chance: float) -> float:
    """A bound on the log of the chance of `least` successes or more, by a geometric series."""
    if least <= trials * chance:
        return 0.0
    ways = math.lgamma(trials + 1) - math.lgamma(least + 1) - math.lgamma(trials - least + 1)
    first = ways + least * math.log(chance) + (trials - least) * math.log1p(-chance)
    return first - math.log1p(-(trials - least) * chance / ((least + 1) * (1 - chance)))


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


@kernel
def _squared_distance_to_line(points: np.ndarray, point: int, start: int, end: int) -> float:
    squared_length, along, squared_offset = 0.0, 0.0, 0.0
    for row in range(len(points)):
        direction = points[row, end] - points[row, start]
        offset = points[row, point] - points[row, start]
        squared_length += direction * direction
        along += direction * offset
        squared_offset += offset * offset
    return squared_offset - along * along / squared_length
