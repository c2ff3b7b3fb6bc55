"""The distances, and descriptors checked and put in the narrowest type that keeps them exact."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.matching.brute_force import (
    Improver,
    improve_by_hamming,
    improve_by_sad,
    improve_by_ssd,
)
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.kernels import kernel

DISTANCES = ("hamming", "ssd", "sad")
MAX_DESCRIPTORS = 10_000_000
MAX_WIDTH = 65_536


class Space(NamedTuple):
    """Two sets of descriptors as the kernels take them, and how to measure between them."""

    query: np.ndarray
    train: np.ndarray
    improve: Improver
    far: float  # beyond every distance

    @property
    def is_binary(self) -> bool:
        return self.improve is improve_by_hamming


def space_of(query: ArrayLike | None, train: ArrayLike | None, distance: str) -> Space | None:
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
        return Space(_as_words(queries), _as_words(trains), improve_by_hamming, 2.0**31)
    improve = improve_by_ssd if distance == "ssd" else improve_by_sad
    if "f" in (queries.dtype.kind, trains.dtype.kind):
        return Space(*_as_floats(queries, trains), improve, math.inf)
    dtype, far = _exact_type(queries, trains, 2 if distance == "ssd" else 1)
    return Space(_plain(queries, dtype), _plain(trains, dtype), improve, far)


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


def _plain(rows: np.ndarray, dtype: type) -> np.ndarray:
    """Numba would compile again for an array that is strided, read-only or unaligned."""
    return rows if rows.dtype == dtype and rows.flags.carray else rows.astype(dtype, order="C")


def _as_words(rows: np.ndarray) -> np.ndarray:
    if rows.dtype != np.uint8:
        if rows.dtype != bool:
            raise InputError(
                f"Hamming distance is for bits, as uint8 or bool, not {rows.dtype}: "
                "use the distance 'ssd' or 'sad'"
            )
        rows = np.packbits(rows, axis=1)
    if spare := -rows.shape[1] % 4:
        rows = np.pad(rows, ((0, 0), (0, spare)))
    return _plain(rows, np.uint8).view(np.uint32)


def _as_floats(query: np.ndarray, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In single precision if both are, and if their squares neither overflow nor vanish in it."""
    if np.promote_types(query.dtype, train.dtype).itemsize <= 4:
        narrow = _plain(query, np.float32), _plain(train, np.float32)
        if 1e-15 < _sum_of_squares(narrow[0]) + _sum_of_squares(narrow[1]) < 1e37:
            return narrow
    wide = _plain(query, np.float64), _plain(train, np.float64)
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


def _exact_type(query: np.ndarray, train: np.ndarray, power: int) -> tuple[type, float]:
    ends = [0, *_range(query), *_range(train)]
    spread = max(ends) - min(ends)
    longest = query.shape[1] * spread**power
    if longest < 2**15 - 1:
        return np.int16, 2.0**15 - 1
    if longest <= 2**53:  # floats hold whole numbers exactly up to 2**24 and 2**53
        return (np.float32 if longest <= 2**24 else np.float64), math.inf
    raise InputError(f"the descriptors span {spread:g}, which is too much for exact distances")


def _range(rows: np.ndarray) -> tuple[int, int]:
    return (0, 255) if rows.dtype == np.uint8 else (int(rows.min()), int(rows.max()))
