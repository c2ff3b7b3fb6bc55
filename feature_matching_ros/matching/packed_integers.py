"""SIMD distances between small integers that are packed into 32-bit or 64-bit words.

x86 and ARM each have instructions for summing bytes, which LLVM never selects by itself.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from feature_matching_ros.support.lanes import Lanes, call_intrinsic, shuffle, spread

_TRIPLE, _CPU, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
_PSADBW = {16: "sse2.psad.bw", 32: "avx2.psad.bw", 64: "avx512.psad.bw.512"}
_PROBE = """
declare <16 x i32> @llvm.ctpop.v16i32(<16 x i32>)
define <16 x i32> @probe(<64 x i8> %bytes) {
  %twice = add <64 x i8> %bytes, %bytes
  %words = bitcast <64 x i8> %twice to <16 x i32>
  %counts = call <16 x i32> @llvm.ctpop.v16i32(<16 x i32> %words)
  ret <16 x i32> %counts
}"""


def _cpu_capabilities() -> tuple[int, bool]:
    """Read from a sample of machine code, as Numba may know only the name of the CPU."""
    if not _TRIPLE.startswith("x86_64"):
        return 0, True
    machine = binding.Target.from_triple(_TRIPLE).create_target_machine(_CPU, _FEATURES)
    code = machine.emit_assembly(binding.parse_assembly(_PROBE))
    addition = next(line for line in code.splitlines() if "paddb" in line)
    return 64 if "zmm" in addition else 32 if "ymm" in addition else 16, "vpopcnt" in code


# The size of a vector of bytes, or 0 if this is no x86; whether vectors can count their bits.
X86_VECTOR_BYTES, COUNTS_BITS = _cpu_capabilities()
SUMS_BYTES = _TRIPLE.startswith(("x86_64", "aarch64", "arm64"))  # whether `byte_distances` works
BYTE_WORD = np.uint64 if X86_VECTOR_BYTES else np.uint32  # the words that it takes


@intrinsic
def bitcast(_: Any, lanes: Any, to: Any) -> Any:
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
        emit, size = (
            (_x86_byte_sums, X86_VECTOR_BYTES) if X86_VECTOR_BYTES else (_arm_byte_sums, 16)
        )
        return _by_vector(builder, emit, size, *_unpacked(context, builder, signature, values, 8))

    return words(words, word), generate


@intrinsic
def squared_distances(_: Any, words: Any, word: Any) -> Any:
    """For each of the int32 words, the sum of the squared differences of its two int16."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        narrow = builder.sub(*_unpacked(context, builder, signature, values, 16))
        wide = builder.sext(narrow, _integers(narrow.type.count, 32))
        squares = builder.mul(wide, wide)
        even, odd = (range(first, 2 * words.count, 2) for first in (0, 1))
        return builder.add(*(shuffle(builder, squares, squares, half) for half in (even, odd)))

    return words(words, word), generate


def _unpacked(context: Any, builder: Any, signature: Any, values: Any, bits: int) -> list[Any]:
    words, word = signature.args
    parts = _integers(words.count * word.bitwidth // bits, bits)
    both = values[0], spread(context, builder, values[1], word, words)
    return [builder.bitcast(value, parts) for value in both]


def _by_vector(builder: Any, emit: Callable[..., Any], size: int, left: Any, right: Any) -> Any:
    """Applies an instruction, which takes only `size` lanes, to all of them."""
    count = left.type.count
    if count == size:
        return emit(builder, left, right)
    low, high = (
        _by_vector(builder, emit, size, *(shuffle(builder, v, v, half) for v in (left, right)))
        for half in (range(count // 2), range(count // 2, count))
    )
    return shuffle(builder, low, high, range(2 * low.type.count))


def _x86_byte_sums(builder: Any, left: Any, right: Any) -> Any:
    size = left.type.count
    return call_intrinsic(builder, f"x86.{_PSADBW[size]}", _integers(size // 8, 64), left, right)


def _arm_byte_sums(builder: Any, left: Any, right: Any) -> Any:
    differences = call_intrinsic(builder, "aarch64.neon.uabd.v16i8", left.type, left, right)
    pairs = call_intrinsic(
        builder, "aarch64.neon.uaddlp.v8i16.v16i8", _integers(8, 16), differences
    )
    return call_intrinsic(builder, "aarch64.neon.uaddlp.v4i32.v8i16", _integers(4, 32), pairs)


def _integers(count: int, bits: int) -> Any:
    return ir.VectorType(ir.IntType(bits), count)
