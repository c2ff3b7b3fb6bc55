"""Counting bits, with whichever instruction the processor has for it."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from feature_matching_ros.support.kernels import inlined
from feature_matching_ros.support.lanes import Lanes


@intrinsic
def popcount(typing_context: Any, word: Any) -> Any:
    """The set bits of an integer or of each of its lanes, in the same type. For kernels only."""
    if isinstance(word, Lanes):
        name = f"llvm.ctpop.v{word.count}i{word.dtype.bitwidth}"
    elif isinstance(word, types.Integer):
        name = f"llvm.ctpop.i{word.bitwidth}"
    else:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return word(word), generate


@inlined
def hamming_256(first: np.ndarray, second: np.ndarray) -> int:
    """The distance between two descriptors of four 64-bit words."""
    total: Any = 0
    for word in range(4):
        total += np.int64(popcount(first[word] ^ second[word]))
    return total
