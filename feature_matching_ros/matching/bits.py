"""Popcount and the Hamming distance, for kernels."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from feature_matching_ros.support.kernels import inlined
from feature_matching_ros.support.lanes import Lanes, call_intrinsic


@intrinsic
def popcount(typing_context: Any, word: Any) -> Any:
    """The set bits of an integer or of each of its lanes, in the same type. For kernels only."""
    if isinstance(word, Lanes):
        name = f"ctpop.v{word.count}i{word.dtype.bitwidth}"
    elif isinstance(word, types.Integer):
        name = f"ctpop.i{word.bitwidth}"
    else:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_intrinsic(builder, name, values[0].type, *values)

    return word(word), generate


@inlined
def hamming_256(first: np.ndarray, second: np.ndarray) -> int:
    """The distance between two descriptors of four 64-bit words."""
    total: Any = 0
    for word in range(4):
        total += np.int64(popcount(first[word] ^ second[word]))
    return total
