"""`match`: nearest-neighbour matching with Lowe's ratio test and a cross-check."""

import dataclasses
import math
import numbers

import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.matching.brute_force import Neighbours, search_ssd, two_nearest
from feature_matching_ros.matching.distances import DescriptorSets, descriptor_sets
from feature_matching_ros.matching.kd_tree import two_nearest_in_tree
from feature_matching_ros.matching.packed_integers import X86_VECTOR_BYTES
from feature_matching_ros.matching.quantized_search import two_nearest_quantized
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.kernels import kernel

SEARCHES = ("brute_force", "kd_tree")


@dataclasses.dataclass(frozen=True, eq=False)
class Pairs:
    """Row `query[i]` matches row `train[i]` at `distance[i]`, in query order. All are (n,)."""

    query: np.ndarray
    train: np.ndarray
    distance: np.ndarray

    def __len__(self) -> int:
        return len(self.query)


def match(
    query: ArrayLike | None,
    train: ArrayLike | None,
    distance: str = "hamming",
    ratio: float | None = 0.8,
    *,
    max_distance: float | None = None,
    mutual: bool = False,
    search: str = "brute_force",
    leaves: int = 16,
) -> Pairs:
    """Pairs each row of `query` with the nearest row of `train`, where the filters allow.

    Both have the shape (descriptors, width). `distance` is "hamming" for bits as uint8 or bool,
    "ssd" (sum of squared differences) or "sad" (sum of absolute differences).

    A pair's distance must be less than `ratio` times the second nearest's (None or 1 turns that
    off), and at most `max_distance`. With `mutual`, the query must be its train row's nearest too.
    The search `kd_tree` looks in `leaves` leaves only, so it may miss the nearest.
    """
    if search not in SEARCHES:
        raise InputError(f"search must be one of {', '.join(SEARCHES)}, not {search!r}")
    if ratio is not None and not 0 < ratio <= 1:
        raise InputError(f"ratio must be above 0 and at most 1, not {ratio}")
    if max_distance is not None and not max_distance >= 0:
        raise InputError(f"max_distance must be 0 or more, not {max_distance}")
    if not (isinstance(leaves, (int, numbers.Integral)) and leaves >= 1):
        raise InputError(f"leaves must be a whole number, 1 or more, not {leaves!r}")
    sets = descriptor_sets(query, train, distance)
    if sets is None:
        return Pairs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    limit = math.inf if max_distance is None else float(max_distance)
    ratio = 1.0 if ratio is None or len(sets.train) == 1 else float(ratio)
    queries, trains, distances = _filtered(*_search(sets, search, leaves, ratio), ratio, limit)
    if mutual and len(queries):
        claimed, claim = np.unique(trains, return_inverse=True)
        back = sets._replace(query=sets.train[claimed], train=sets.query)
        agreed = _search(back, search, leaves, 1.0)[0][claim] == queries
        return Pairs(queries[agreed], trains[agreed], distances[agreed])
    return Pairs(queries, trains, distances)


def _search(sets: DescriptorSets, search: str, leaves: int, ratio: float) -> Neighbours:
    if search == "kd_tree":
        return two_nearest_in_tree(sets, int(leaves))
    if sets.update is search_ssd and X86_VECTOR_BYTES:  # on ARM, floats are as quick as int16
        return two_nearest_quantized(sets.query, sets.train, ratio)
    return two_nearest(*sets)


@kernel
def _filtered(
    nearest: np.ndarray,
    distance: np.ndarray,
    second_distance: np.ndarray,
    ratio: float,
    limit: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    total, kept = len(nearest), 0
    queries, trains, distances = (
        np.empty(total, np.int64),
        np.empty(total, np.int64),
        np.empty(total),
    )
    for query in range(total):
        best = np.float64(distance[query])
        if best <= limit and (ratio == 1 or best < ratio * second_distance[query]):
            queries[kept], trains[kept], distances[kept] = query, nearest[query], best
            kept += 1
    return queries[:kept], trains[:kept], distances[:kept]
