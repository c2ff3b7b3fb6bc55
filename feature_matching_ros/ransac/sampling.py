"""Seeded random samples. The data has a row for each coordinate and a column for each pair."""

import numpy as np

from feature_matching_ros.support.kernels import borrowing, kernel


@kernel
def seeded(seed: int) -> np.ndarray:
    """The state of a generator. It is our own, so that NumPy's is neither read nor disturbed."""
    state = np.empty(1, np.uint64)
    state[0] = (np.uint64(seed) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return state


@borrowing
def random_below(random: np.ndarray, count: int) -> int:
    # Knuth's MMIX generator, of which only the high bits are good.
    random[0] = random[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return int(np.int64(random[0] >> np.uint64(32))) * count >> 32


@borrowing
def draw_sample(
    random: np.ndarray, data: np.ndarray, picks: np.ndarray, sample: np.ndarray
) -> None:
    """Fills `sample` with different pairs."""
    (rows, size), count = sample.shape, data.shape[1]
    drawn = 0
    while drawn < size:
        pick = picks[np.uint64(drawn)] = random_below(random, count)
        first = 0
        while picks[np.uint64(first)] != pick:
            first += 1
        if first == drawn:
            # LLVM would vectorise a `for`, which for so few rows costs more than it saves.
            while pick < rows * count:
                sample.flat[np.uint64(first)] = data.flat[np.uint64(pick)]
                first, pick = first + size, pick + count
            drawn += 1


@kernel
def gather(data: np.ndarray, picks: np.ndarray) -> np.ndarray:
    gathered = np.empty((len(data), len(picks)))
    for row in range(len(data)):
        for index in range(len(picks)):
            gathered[row, index] = data[row, picks[index]]
    return gathered


@kernel
def random_pairs(random: np.ndarray, data: np.ndarray, count: int) -> np.ndarray:
    picks = np.empty(count, np.uint32)
    for index in range(count):
        picks[index] = random_below(random, data.shape[1])
    return gather(data, picks)


@kernel
def indices_within(errors: np.ndarray, limit: float, max_count: int) -> np.ndarray:
    """The indices of the errors within the limit, evenly subsampled to `max_count` at most."""
    picks = np.empty(len(errors), np.uint32)
    count = 0
    for index in range(len(errors)):
        picks[np.uint64(count)] = index
        count += errors[index] <= limit
    if count <= max_count:
        return picks[:count]
    stride = count / max_count
    for index in range(max_count):
        picks[index] = picks[int(index * stride)]
    return picks[:max_count]
