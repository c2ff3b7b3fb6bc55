"""Visual words: a tree of two levels that sorts descriptors into lists of similar ones."""

import dataclasses

import numpy as np

from feature_matching_ros.localization.describer import BITS
from feature_matching_ros.matching.bits import hamming_256
from feature_matching_ros.support.kernels import kernel

_TRAINING_ROUNDS = 3
_SAMPLES_PER_CENTRE = 48
_BRANCHES_TRIED = 4
_WORDS_TRIED = 3
_NONE, _INDEX = 2**62, 2**32 - 1


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Descriptors here are rows of four uint64."""

    branches: np.ndarray
    words: np.ndarray  # those of each branch lie together
    branch_ends: np.ndarray  # int64: where each branch's words end

    def words_near(self, descriptors: np.ndarray) -> np.ndarray:
        """A few words for each descriptor, as noise often moves one out of its own; -1 pads."""
        return _words_near(descriptors, self.branches, self.words, self.branch_ends)


def packed(descriptors: np.ndarray | bytes) -> np.ndarray:
    """Descriptors as a writable array of their own, with four uint64 in each row."""
    data = descriptors if isinstance(descriptors, bytes) else descriptors.tobytes()
    return np.frombuffer(bytearray(data), np.uint64).reshape(-1, BITS // 64)


def cluster(descriptors: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` centres by k-majority, which is k-means for bits."""
    shuffled = np.random.RandomState(0).permutation(len(descriptors))
    sample = descriptors[shuffled[: _SAMPLES_PER_CENTRE * count]]
    bits = np.unpackbits(sample.view(np.uint8), axis=1)
    centres = sample[:count]
    for _ in range(_TRAINING_ROUNDS):
        centres = packed(np.packbits(_majorities(bits, nearest_centres(sample, centres)), axis=1))
    return centres


@kernel
def _majorities(bits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    votes = np.zeros((labels.max() + 1, BITS), np.int32)
    for row in range(len(bits)):
        for bit in range(BITS):
            votes[labels[row], bit] += 2 * bits[row, bit] - 1
    return votes > 0


@kernel
def nearest_centres(descriptors: np.ndarray, centres: np.ndarray) -> np.ndarray:
    labels, best = np.empty(len(descriptors), np.int64), np.empty(1, np.int64)
    for row in range(len(descriptors)):
        best[0] = _NONE
        _keep_nearest(descriptors[row], centres, 0, len(centres), best)
        labels[row] = best[0] & _INDEX
    return labels


@kernel
def _words_near(
    descriptors: np.ndarray, branches: np.ndarray, words: np.ndarray, branch_ends: np.ndarray
) -> np.ndarray:
    found = np.full((len(descriptors), _WORDS_TRIED), _NONE, np.int64)
    near = np.empty(_BRANCHES_TRIED, np.int64)
    for row in range(len(descriptors)):
        near.fill(_NONE)
        _keep_nearest(descriptors[row], branches, 0, len(branches), near)
        for rank in range(min(_BRANCHES_TRIED, len(branches))):
            branch = near[rank] & _INDEX
            first = branch_ends[branch - 1] if branch else 0
            _keep_nearest(descriptors[row], words, first, branch_ends[branch], found[row])
        for rank in range(_WORDS_TRIED):
            found[row, rank] = -1 if found[row, rank] == _NONE else found[row, rank] & _INDEX
    return found


@kernel
def _keep_nearest(
    descriptor: np.ndarray, centres: np.ndarray, first: int, end: int, best: np.ndarray
) -> None:
    """`best` stays sorted. Each entry is a distance, with a centre's index in the low half."""
    for index in range(first, end):
        entry = hamming_256(descriptor, centres[index]) << 32 | index
        if entry < best[-1]:
            for rank in range(len(best)):
                best[rank], entry = min(best[rank], entry), max(best[rank], entry)
