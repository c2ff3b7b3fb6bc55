"""Checks descriptors, and converts them to the narrowest type that keeps distances exact."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.matching.brute_force import (
    BIT_WORDS,
    MAX_INT_DISTANCE,
    SearchKernel,
    search_byte_sad,
    search_hamming,
    search_int16_ssd,
    search_sad,
    search_ssd,
)
from feature_matching_ros.matching.packed_integers import BYTE_WORD, SUMS_BYTES, X86_VECTOR_BYTES
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.kernels import kernel

DISTANCES = ("hamming", "ssd", "sad")
MAX_DESCRIPTORS = 10_000_000
MAX_WIDTH = 65_536
_BYTES: dict[type, int] = {np.uint8: 1, np.int16: 2, np.int32: 4, np.uint32: 4, np.uint64: 8}


class DescriptorSets(NamedTuple):
    """Two sets of descriptors as the kernels take them, and the kernel for their distance."""

    query: np.ndarray
    train: np.ndarray
    update: SearchKernel
    infinity: Any  # beyond every distance, and of their type

    def values_of(self, rows: np.ndarray) -> np.ndarray:
        """Some rows of either set, with one value in each column, whatever words they are in."""
        if self.update is search_hamming:
            return np.unpackbits(rows.view(np.uint8), axis=1)
        packed = {search_byte_sad: np.uint8, search_int16_ssd: np.int16}
        return rows.view(packed.get(self.update, rows.dtype))


def descriptor_sets(
    query: ArrayLike | None, train: ArrayLike | None, distance: str
) -> DescriptorSets | None:
    """None where either set is empty."""
    if distance not in DISTANCES:
        raise InputError(f"distance must be one of {', '.join(DISTANCES)}, not {distance!r}")
    queries, trains = _as_rows("query", query), _as_rows("train", train)
    if queries is None or trains is None:
        return None
    if queries.shape[1] != trains.shape[1]:
        raise InputError(
            f"query descriptors are {queries.shape[1]} wide, "
            f"but train descriptors are {trains.shape[1]} wide"
        )
    if distance == "hamming":
        if queries.dtype != trains.dtype:
            raise InputError(f"query is of {queries.dtype}, but train is of {trains.dtype}")
        return DescriptorSets(_as_bits(queries), _as_bits(trains), search_hamming, MAX_INT_DISTANCE)
    if "f" in (queries.dtype.kind, trains.dtype.kind):
        return _float_sets(*_as_floats(queries, trains), distance)
    return _integer_sets(queries, trains, distance)


def _float_sets(query: np.ndarray, train: np.ndarray, distance: str) -> DescriptorSets:
    update = search_ssd if distance == "ssd" else search_sad
    return DescriptorSets(query, train, update, query.dtype.type(np.inf))


def _integer_sets(query: np.ndarray, train: np.ndarray, distance: str) -> DescriptorSets:
    ends = [0, *_range(query), *_range(train)]
    low, spread = min(ends), max(ends) - min(ends)
    longest = query.shape[1] * spread ** (2 if distance == "ssd" else 1)
    if distance == "sad" and SUMS_BYTES and spread < 2**8:
        if low:
            query, train = query.astype(np.int16) - low, train.astype(np.int16) - low
        query, train = (_packed(rows, np.uint8, BYTE_WORD) for rows in (query, train))
        return DescriptorSets(query, train, search_byte_sad, MAX_INT_DISTANCE)
    if (
        distance == "ssd"
        and X86_VECTOR_BYTES
        and spread < 2**15
        and longest < int(MAX_INT_DISTANCE)
    ):
        query, train = (_packed(rows, np.int16, np.int32) for rows in (query, train))
        return DescriptorSets(query, train, search_int16_ssd, MAX_INT_DISTANCE)
    if longest > 2**53:  # floats hold integers exactly up to 2**24 and 2**53
        raise InputError(f"the descriptors span {spread:g}, which is too much for exact distances")
    dtype = np.float32 if longest <= 2**24 else np.float64
    return _float_sets(_contiguous(query, dtype), _contiguous(train, dtype), distance)


def _range(rows: np.ndarray) -> tuple[int, int]:
    return (0, 255) if rows.dtype == np.uint8 else (int(rows.min()), int(rows.max()))


def _as_rows(name: str, descriptors: ArrayLike | None) -> np.ndarray | None:
    if descriptors is None:  # what OpenCV gives for an image without features
        return None
    try:
        rows = np.asarray(descriptors)
    except ValueError:
        raise InputError(f"the rows of {name} differ in width") from None
    if rows.ndim and len(rows) == 0:
        return None
    if rows.ndim != 2 or rows.dtype.kind not in "buif":
        raise InputError(
            f"{name} must have a descriptor of numbers in each row, "
            f"not {rows.dtype} of the shape {rows.shape}"
        )
    if len(rows) > MAX_DESCRIPTORS or not 0 < rows.shape[1] <= MAX_WIDTH:
        raise InputError(
            f"{name} has the shape {rows.shape}: the limits are {MAX_DESCRIPTORS:,} "
            f"descriptors, 1 to {MAX_WIDTH:,} wide"
        )
    return rows


def _contiguous(rows: np.ndarray, dtype: type) -> np.ndarray:
    """Numba would compile again for an array that is strided, read-only or unaligned."""
    return rows if rows.dtype == dtype and rows.flags.carray else rows.astype(dtype, order="C")


def _packed(rows: np.ndarray, dtype: type, word: type, multiple: int = 1) -> np.ndarray:
    """Values of `dtype` in words, with zeros to fill a multiple of so many."""
    if spare := -rows.shape[1] % (multiple * _BYTES[word] // _BYTES[dtype]):
        rows = np.concatenate((rows, np.zeros((len(rows), spare), rows.dtype)), axis=1)
    return _contiguous(rows, dtype).view(word)


def _as_bits(rows: np.ndarray) -> np.ndarray:
    if rows.dtype != np.uint8:
        if rows.dtype != bool:
            raise InputError(
                f"Hamming distance is for bits, as uint8 or bool, not {rows.dtype}: "
                "use the distance 'ssd' or 'sad'"
            )
        rows = np.packbits(rows, axis=1)
    return _packed(rows, np.uint8, np.int32, BIT_WORDS)


def _as_floats(query: np.ndarray, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In single precision if both are, and if their squares neither overflow nor vanish in it."""
    if np.promote_types(query.dtype, train.dtype).itemsize <= 4:
        narrow = _contiguous(query, np.float32), _contiguous(train, np.float32)
        if 1e-15 < _sum_of_squares(narrow[0]) + _sum_of_squares(narrow[1]) < 1e37:
            return narrow
    wide = _contiguous(query, np.float64), _contiguous(train, np.float64)
    for name, rows in zip(("query", "train"), wide, strict=True):
        if not _sum_of_squares(rows) < 1e307:
            raise InputError(f"{name} holds NaN or infinity, or numbers too large to square")
    return wide


@kernel
def _sum_of_squares(rows: np.ndarray) -> float:
    values, total = rows.reshape(-1), rows.dtype.type(0)
    for at in range(len(values)):
        total += values[at] * values[at]
    return total
