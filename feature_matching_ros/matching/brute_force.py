"""Exact two-nearest-neighbour search, in memory that is linear in the inputs.

Each lane of a vector is one query, and the train rows pass by one value at a time. So a query's
nearest and second nearest never leave their lane, and nothing is summed across lanes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from feature_matching_ros.matching.bits import popcount
from feature_matching_ros.matching.packed_integers import (
    BYTE_WORD,
    COUNTS_BITS,
    X86_VECTOR_BYTES,
    bitcast,
    byte_distances,
    squared_distances,
)
from feature_matching_ros.support.kernels import borrowing, compile_closure, inlined, kernel
from feature_matching_ros.support.lanes import (
    absolute,
    bits,
    convert,
    load,
    maximum,
    minimum,
    store,
    where,
)

# For each query: the nearest train row, its distance, and the distance of the second nearest.
Neighbours = tuple[np.ndarray, np.ndarray, np.ndarray]
SearchKernel = Callable[..., None]
MAX_INT_DISTANCE = np.int32(2**31 - 1)  # beyond every distance between bits, bytes or shorts

# The sums of four train rows against so many bytes of queries take half of the registers, of which
# x86 may have only 16, and ARM has 32.
_GROUP_BYTES = 2 * X86_VECTOR_BYTES or 64
_LANES = _GROUP_BYTES // 4
_BYTE_LANES = _GROUP_BYTES // np.dtype(BYTE_WORD).itemsize
BIT_WORDS = 1 if COUNTS_BITS else 8  # rows of bits are padded to a multiple of so many int32


@inlined
def _identity(sums: Any) -> Any:
    return sums


def _assemble(
    part: Callable[..., Any],
    step: int = 1,
    lanes: int = _LANES,
    finish: Callable[[Any], Any] = _identity,
    is_premixed: bool = False,
) -> SearchKernel:
    """The search for one distance. `part(panel, train, row, column)` is what `step` columns add to
    the sums between the panel's queries and a train row. `finish` makes distances of the sums."""

    def update(
        query: np.ndarray,
        query_indices: np.ndarray,
        train: np.ndarray,
        first_index: int,
        neighbours: Neighbours,
    ) -> None:
        """Updates the neighbours of the queries at `query_indices` with these train rows."""
        width, last = query.shape[1], len(train) - 1
        panel = np.zeros((width, lanes), query.dtype)
        indices, found = np.zeros(lanes, np.int32), np.zeros((2, lanes), neighbours[1].dtype)
        if is_premixed:
            train = train.copy()
            _premix(train, 1)
        for start in range(0, len(query_indices), lanes):
            group = query_indices[start : start + lanes]
            _load_group(query, group, neighbours, panel, indices, found)
            if is_premixed:
                _premix(panel, lanes)
            state = load(indices, 0, lanes), load(found, 0, lanes), load(found, lanes, lanes)
            for row in range(0, last + 1, 4):
                a, b = np.uint64(row), np.uint64(min(row + 1, last))
                c, d = np.uint64(min(row + 2, last)), np.uint64(min(row + 3, last))
                to_a, to_b = part(panel, train, a, 0), part(panel, train, b, 0)
                to_c, to_d = part(panel, train, c, 0), part(panel, train, d, 0)
                for column in range(step, width, step):
                    to_a += part(panel, train, a, column)
                    to_b += part(panel, train, b, column)
                    to_c += part(panel, train, c, column)
                    to_d += part(panel, train, d, column)
                state = _ranked(state, finish(to_a), first_index + row)
                if row + 1 <= last:
                    state = _ranked(state, finish(to_b), first_index + row + 1)
                if row + 2 <= last:
                    state = _ranked(state, finish(to_c), first_index + row + 2)
                if row + 3 <= last:
                    state = _ranked(state, finish(to_d), first_index + row + 3)
            _store_group(state, group, neighbours, indices, found)

    return compile_closure(update, part)


@borrowing
def _load_group(
    query: np.ndarray,
    group: np.ndarray,
    neighbours: Neighbours,
    panel: np.ndarray,
    indices: np.ndarray,
    found: np.ndarray,
) -> None:
    """Transposes a group of queries into the panel, and their neighbours into lanes."""
    nearest, distance, second_distance = neighbours
    for lane in range(len(group)):
        query_index = group[lane]
        for column in range(len(panel)):
            panel[column, lane] = query[query_index, column]
        indices[lane] = nearest[query_index]
        found[0, lane], found[1, lane] = distance[query_index], second_distance[query_index]


@inlined
def _store_group(
    state: Any, group: np.ndarray, neighbours: Neighbours, indices: np.ndarray, found: np.ndarray
) -> None:
    store(indices, 0, state[0])
    store(found, 0, state[1])
    store(found, len(indices), state[2])
    nearest, distance, second_distance = neighbours
    for lane in range(len(group)):
        query_index = group[lane]
        nearest[query_index] = indices[lane]
        distance[query_index], second_distance[query_index] = found[0, lane], found[1, lane]


@inlined
def _ranked(state: Any, distances: Any, index: int) -> Any:
    nearest, best, second = state
    # SSE2 has no integer minimum, but so few lanes that most rows change none of them.
    if X86_VECTOR_BYTES == 16 and not bits(distances < second):
        return state
    return (
        where(distances < best, index, nearest),
        minimum(distances, best),
        minimum(maximum(distances, best), second),
    )


@inlined
def _squared_difference(panel: np.ndarray, train: np.ndarray, row: int, column: int) -> Any:
    differences = load(panel, column * _LANES, _LANES) - train[row, np.uint64(column)]
    return differences * differences


@inlined
def _absolute_difference(panel: np.ndarray, train: np.ndarray, row: int, column: int) -> Any:
    return absolute(load(panel, column * _LANES, _LANES) - train[row, np.uint64(column)])


@inlined
def _squares_of_shorts(panel: np.ndarray, train: np.ndarray, row: int, column: int) -> Any:
    return squared_distances(load(panel, column * _LANES, _LANES), train[row, np.uint64(column)])


@inlined
def _differences_of_bytes(panel: np.ndarray, train: np.ndarray, row: int, column: int) -> Any:
    return byte_distances(
        load(panel, column * _BYTE_LANES, _BYTE_LANES), train[row, np.uint64(column)]
    )


@inlined
def _narrowed(sums: Any) -> Any:
    return convert(sums, np.int32)


@inlined
def _bits_of_a_word(panel: np.ndarray, train: np.ndarray, row: int, column: int) -> Any:
    return popcount(load(panel, column * _LANES, _LANES) ^ train[row, np.uint64(column)])


@inlined
def _bits_of_eight_words(panel: np.ndarray, train: np.ndarray, row: int, column: int) -> Any:
    """Without a vector popcount, carry-save adders (Harley-Seal) reduce eight words to four.

    The words are from `_premix`, which has already done the adders' first steps.
    """

    def differing(word: int) -> Any:
        return load(panel, (column + word) * _LANES, _LANES) ^ train[row, np.uint64(column + word)]

    abc, def_, abcg = differing(0), differing(3), differing(6)
    first, second = (
        _carry(abc, differing(1), differing(2)),
        _carry(def_, differing(4), differing(5)),
    )
    ones = abcg ^ def_
    third = _carry(ones, abcg, abc ^ def_)
    odd = first ^ second
    twos = odd ^ third
    fours = _carry(twos, odd, first ^ third)
    counts = _bits_by_byte(ones) + _bits_by_byte(differing(7))
    counts += 2 * (_bits_by_byte(twos) + 2 * _bits_by_byte(fours))
    return (counts * 0x01010100 >> 24) + (counts >> 24)  # all four bytes may sum to 256


@inlined
def _carry(total: Any, a_xor_b: Any, a_xor_c: Any) -> Any:
    """Three bits carry what they sum to if they are all equal, and else its opposite."""
    return total ^ (a_xor_b ^ a_xor_c ^ (a_xor_b & a_xor_c))  # compiles to an OR


@borrowing
def _premix(words: np.ndarray, pitch: int) -> None:
    """Replaces each eight words, `pitch` apart, by XORs of them. XOR with another row commutes."""
    flat = words.flat
    for block in range(0, words.size, 8 * pitch):
        for at in range(block, block + pitch):
            for start in (at, at + 3 * pitch):
                a, b, c = flat[start], flat[start + pitch], flat[start + 2 * pitch]
                flat[start], flat[start + pitch], flat[start + 2 * pitch] = a ^ b ^ c, a ^ b, a ^ c
            flat[at + 6 * pitch] ^= flat[at]


@inlined
def _bits_by_byte(words: Any) -> Any:
    return bitcast(popcount(bitcast(words, np.uint8)), np.int32)


_hamming = _assemble(
    _bits_of_a_word if COUNTS_BITS else _bits_of_eight_words, BIT_WORDS, is_premixed=not COUNTS_BITS
)
_ssd = _assemble(_squared_difference)
_sad = _assemble(_absolute_difference)
_short_ssd = _assemble(_squares_of_shorts)
_byte_sad = _assemble(_differences_of_bytes, lanes=_BYTE_LANES, finish=_narrowed)


@kernel
def search_hamming(*arguments: Any) -> None:
    _hamming(*arguments)


@kernel
def search_ssd(*arguments: Any) -> None:
    _ssd(*arguments)


@kernel
def search_sad(*arguments: Any) -> None:
    _sad(*arguments)


@kernel
def search_int16_ssd(*arguments: Any) -> None:
    _short_ssd(*arguments)


@kernel
def search_byte_sad(*arguments: Any) -> None:
    _byte_sad(*arguments)


def no_neighbours(count: int, infinity: Any) -> Neighbours:
    """`infinity` is a NumPy number beyond every distance, whose type the distances get."""
    distances = np.empty((2, count), infinity.dtype)
    distances.fill(infinity)
    return np.zeros(count, np.int32), distances[0], distances[1]


def two_nearest(
    query: np.ndarray, train: np.ndarray, update: SearchKernel, infinity: Any
) -> Neighbours:
    """Of train rows at the same distance, the first is the nearest."""
    neighbours = no_neighbours(len(query), infinity)
    update(query, np.arange(len(query), dtype=np.uint32), train, 0, neighbours)
    return neighbours
