"""Portable SIMD vectors, for kernels whose loops LLVM does not vectorise by itself.

A `Lanes` value is an LLVM vector, which compiles for any CPU. It takes arithmetic and comparisons,
with other lanes of its own type or with a number, and keeps its element type: `uint8` wraps.
Arrays must be contiguous and are indexed flat. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from feature_matching_ros.support.kernels import FAST_MATH

WINDOW = 8


class Lanes(types.Type):
    def __init__(self, dtype: types.Type, count: int) -> None:
        self.dtype, self.count = dtype, count
        self.is_float = isinstance(dtype, types.Float)
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    order = [ir.IntType(32)(index) for index in order]
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(order))(order))


def call_intrinsic(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    """Emits a call of the LLVM intrinsic `llvm.{name}`. The name includes any type suffix."""
    signature = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(f"llvm.{name}", (), signature), arguments)


def spread(context: Any, builder: Any, value: Any, given: Any, lanes: Lanes) -> Any:
    """Broadcasts a number to all lanes."""
    if isinstance(given, Lanes):
        return value
    empty = context.get_value_type(lanes)(ir.Undefined)
    element = context.cast(builder, value, given, lanes.dtype)
    first = builder.insert_element(empty, element, ir.IntType(32)(0))
    return shuffle(builder, first, empty, [0] * lanes.count)


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, at: Any, count: int) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(Lanes(array_type.dtype, count))
    return builder.bitcast(builder.gep(data, [at]), vector.as_pointer())


def _common(left: Any, right: Any) -> Lanes | None:
    for lanes, other in ((left, right), (right, left)):
        if isinstance(lanes, Lanes) and (other == lanes or isinstance(other, types.Number)):
            return lanes
    return None


def _define(function: Any, emit: Callable[..., Any], is_comparison: bool = False) -> None:
    """Teaches Numba a function of two operands, of which one may be a number."""

    def typer(left: Any, right: Any) -> Lanes | None:
        lanes = _common(left, right)
        return Lanes(types.boolean, lanes.count) if lanes and is_comparison else lanes

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _common(*signature.args)
        assert lanes
        left, right = (
            spread(context, builder, value, given, lanes)
            for value, given in zip(values, signature.args, strict=True)
        )
        return emit(builder, lanes, left, right)

    type_callable(function)(lambda _: typer)
    for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *operands)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, lanes: Lanes, left: Any, right: Any) -> Any:
        if lanes.is_float:
            return getattr(builder, f"f{name}")(left, right, flags=FAST_MATH)
        return getattr(builder, name)(left, right)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, lanes: Lanes, left: Any, right: Any) -> Any:
        if lanes.is_float:
            return builder.fcmp_ordered(symbol, left, right)
        compare = builder.icmp_signed if lanes.dtype.signed else builder.icmp_unsigned
        return compare(symbol, left, right)

    return emit


def _choice(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, lanes: Lanes, left: Any, right: Any) -> Any:
        return builder.select(_comparison(symbol)(builder, lanes, left, right), left, right)

    return emit


for _name in ("add", "sub", "mul"):
    _define(getattr(operator, _name), _arithmetic(_name))
    _define(getattr(operator, f"i{_name}"), _arithmetic(_name))
_define(operator.truediv, _arithmetic("div"))
_define(operator.and_, _arithmetic("and_"))
_define(operator.xor, _arithmetic("xor"))
_define(operator.rshift, _arithmetic("lshr"))
_define(operator.lt, _comparison("<"), is_comparison=True)
_define(operator.gt, _comparison(">"), is_comparison=True)
_define(operator.ge, _comparison(">="), is_comparison=True)


def _binary(emit: Callable[..., Any]) -> Any:
    def function(left: Any, right: Any) -> Any:
        raise TypeError("lanes exist only inside kernels")

    _define(function, emit)
    return function


minimum = _binary(_choice("<"))
maximum = _binary(_choice(">"))


def _reduction(emit: Callable[..., Any]) -> Any:
    def reduce(_: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value, count = values[0], lanes.count
            while count := count // 2:
                low = shuffle(builder, value, value, range(count))
                high = shuffle(builder, value, value, range(count, 2 * count))
                value = emit(builder, lanes, low, high)
            return builder.extract_element(value, ir.IntType(32)(0))

        return lanes.dtype(lanes), generate

    return intrinsic(reduce)


total = _reduction(_arithmetic("add"))
lowest = _reduction(_choice("<"))


@intrinsic
def load(_: Any, array: Any, at: Any, count: Any) -> Any:
    """`count` elements, which must be a constant, from a flat index on."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, array, values[0], values[1], count.literal_value)
        return builder.load(pointer, align=1)

    return Lanes(array.dtype, count.literal_value)(array, types.intp, count), generate


@intrinsic
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, array, values[0], values[1], lanes.count)
        builder.store(values[2], pointer, align=1)
        return context.get_dummy_value()

    return (types.none(array, types.intp, lanes), generate) if array.dtype == lanes.dtype else None


@intrinsic
def load_window(_: Any, image: Any, at: Any, stride: Any) -> Any:
    """The 8x8 pixels whose top left one is at a flat index, row by row."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, start, step = values
        starts = (builder.add(start, builder.mul(step, step.type(row))) for row in range(WINDOW))
        pointers = (_pointer(context, builder, image, array, row, WINDOW) for row in starts)
        parts = [builder.load(pointer, align=1) for pointer in pointers]
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [shuffle(builder, first, second, both) for first, second in pairs]
        return parts[0]

    return Lanes(image.dtype, WINDOW**2)(image, types.intp, types.intp), generate


@intrinsic
def convert(_: Any, lanes: Any, to: Any) -> Any:
    """Unsigned integers or booleans as another NumPy type."""
    result = Lanes(to.instance_type, lanes.count)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target = context.get_value_type(result)
        if result.is_float:
            return builder.uitofp(values[0], target)
        widens = target.element.width > values[0].type.element.width
        return (builder.zext if widens else builder.trunc)(values[0], target)

    return result(lanes, to), generate


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    lanes = _common(chosen, otherwise)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        assert lanes
        first = spread(context, builder, values[1], chosen, lanes)
        second = spread(context, builder, values[2], otherwise, lanes)
        return builder.select(values[0], first, second)

    return lanes and (lanes(mask, chosen, otherwise), generate)


@intrinsic
def root(_: Any, lanes: Any) -> Any:
    """The square root of each lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = f"sqrt.v{lanes.count}f{lanes.dtype.bitwidth}"
        return call_intrinsic(builder, name, values[0].type, values[0])

    return lanes(lanes), generate


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """Up to 64 booleans as an integer, the first in the lowest bit."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.count)), ir.IntType(64))

    return types.int64(mask), generate


@intrinsic
def first_bit(_: Any, word: Any) -> Any:
    """The index of the lowest set bit: the count of trailing zeros."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@intrinsic
def absolute(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        if not lanes.is_float:
            return _choice(">")(builder, lanes, value, builder.neg(value))
        name = f"fabs.v{lanes.count}f{lanes.dtype.bitwidth}"
        return call_intrinsic(builder, name, value.type, value)

    return lanes(lanes), generate
