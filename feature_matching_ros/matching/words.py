"""Lanes of words that each pack several small integers, and the sums within each word.

x86 sums a word's byte differences in one instruction, which LLVM never chooses unasked. Every other
processor gets plain vector arithmetic.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from feature_matching_ros.support.lanes import Lanes, shuffle, spread

_PSADBW = {16: "sse2.psad.bw", 32: "avx2.psad.bw", 64: "avx512.psad.bw.512"}
_PROBE = """
declare <16 x i32> @llvm.ctpop.v16i32(<16 x i32>)
define <16 x i32> @probe(<64 x i8> %bytes) {
  %twice = add <64 x i8> %bytes, %bytes
  %words = bitcast <64 x i8> %twice to <16 x i32>
  %counts = call <16 x i32> @llvm.ctpop.v16i32(<16 x i32> %words)
  ret <16 x i32> %counts
}"""


def _abilities() -> tuple[int, bool]:
    """Read from a sample of machine code, as Numba may know only the name of the CPU."""
    triple, name, features = cpu_target.target_context.codegen().magic_tuple()
    if not triple.startswith("x86_64"):
        return 0, True
    machine = binding.Target.from_triple(triple).create_target_machine(name, features)
    code = machine.emit_assembly(binding.parse_assembly(_PROBE))
    addition = next(line for line in code.splitlines() if "paddb" in line)
    return 64 if "zmm" in addition else 32 if "ymm" in addition else 16, "vpopcnt" in code


# The size of a vector of bytes, or 0 if this is no x86; whether vectors can count their bits.
X86_VECTOR_BYTES, COUNTS_BITS = _abilities()
BYTE_WORD = np.uint64 if X86_VECTOR_BYTES else np.uint32  # what `byte_distances` is quickest on


@intrinsic
def viewed(_: Any, lanes: Any, to: Any) -> Any:
    """The same bits as lanes of another NumPy type."""
    dtype = to.instance_type
    result = Lanes(dtype, lanes.count * lanes.dtype.bitwidth // dtype.bitwidth)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(lanes, to), generate


@intrinsic
def byte_distances(_: Any, words: Any, word: Any) -> Any:
    """For each of the words, the sum of the absolute differences from the bytes of `word`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = _unpacked(context, builder, signature, values, 8)
        if X86_VECTOR_BYTES and word.bitwidth == 64:
            return _psadbw(builder, left, right)
        less = builder.icmp_unsigned("<", left, right)
        sums = builder.sub(builder.select(less, right, left), builder.select(less, left, right))
        while sums.type.count > words.count:
            wider = ir.VectorType(ir.IntType(2 * sums.type.element.width), sums.type.count // 2)
            sums = builder.add(*(builder.zext(half, wider) for half in _dealt(builder, sums)))
        return sums

    return words(words, word), generate


@intrinsic
def squared_distances(_: Any, words: Any, word: Any) -> Any:
    """For each of the int32 words, the sum of the squared differences of its two int16."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        narrow = builder.sub(*_unpacked(context, builder, signature, values, 16))
        wide = builder.sext(narrow, ir.VectorType(ir.IntType(32), narrow.type.count))
        return builder.add(*_dealt(builder, builder.mul(wide, wide)))

    return words(words, word), generate


def _unpacked(context: Any, builder: Any, signature: Any, values: Any, bits: int) -> list[Any]:
    words, word = signature.args
    parts = ir.VectorType(ir.IntType(bits), words.count * word.bitwidth // bits)
    both = values[0], spread(context, builder, values[1], word, words)
    return [builder.bitcast(value, parts) for value in both]


def _dealt(builder: Any, value: Any) -> list[Any]:
    """The even lanes and the odd ones."""
    return [shuffle(builder, value, value, range(first, value.type.count, 2)) for first in (0, 1)]


def _psadbw(builder: Any, left: Any, right: Any) -> Any:
    count = left.type.count
    if count > X86_VECTOR_BYTES:
        halves = (
            _psadbw(builder, *(shuffle(builder, side, side, half) for side in (left, right)))
            for half in (range(count // 2), range(count // 2, count))
        )
        return shuffle(builder, *halves, range(count // 8))
    kind = ir.FunctionType(ir.VectorType(ir.IntType(64), count // 8), [left.type, right.type])
    name = f"llvm.x86.{_PSADBW[count]}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [left, right])
