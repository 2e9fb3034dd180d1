"""Sixteen numbers side by side, as a Numba type that LLVM fits to the processor's vectors.

LLVM's own vectoriser cannot keep a block of variables in registers while the loop runs over
chromosomes, and halves its width wherever float32 meets float64.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16


def padded(count: int) -> int:
    return -(-count // LANES) * LANES


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


def broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(
        ir.VectorType(value.type, LANES)(None), value, cgutils.int32_t(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))


def _convert(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    """From lanes of either precision, or from one number for all the lanes."""
    if not isinstance(wanted, Lanes):
        return context.cast(builder, value, given, wanted)
    vector = context.get_value_type(wanted)
    if not isinstance(given, Lanes):
        return broadcast(builder, context.cast(builder, value, given, wanted.dtype))
    if given == wanted:
        return value
    return (builder.fpext if wanted.dtype == types.float64 else builder.fptrunc)(value, vector)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind, positions = signature.args[:2]
    array = context.make_array(kind)(context, builder, arguments[0])
    indices = [
        context.cast(builder, value, given, types.intp)
        for value, given in zip(cgutils.unpack_tuple(builder, arguments[1]), positions, strict=True)
    ]
    first = cgutils.get_item_pointer(context, builder, kind, array, indices)
    return builder.bitcast(first, context.get_value_type(Lanes(kind.dtype)).as_pointer())


def _load(_: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return Lanes(array.dtype)(array, position), generate


def _store(_: Any, array: Any, position: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = _convert(context, builder, arguments[2], lanes, Lanes(array.dtype))
        builder.store(value, _address(context, builder, signature, arguments), align=4)

    return types.none(array, position, lanes), generate


def _like(_: Any, model: Any, number: Any) -> Any:
    """`number` in the type of `model`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _convert(context, builder, arguments[1], number, model)

    return model(model, number), generate


def _all_below(_: Any, lanes: Any, limit: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        limits, word = _convert(context, builder, arguments[1], limit, lanes), ir.IntType(LANES)
        bits = builder.bitcast(builder.fcmp_unordered(">=", arguments[0], limits), word)
        return builder.icmp_unsigned("==", bits, word(0))

    return types.boolean(lanes, limit), generate


def _is_single(_: Any, value: Any) -> Any:
    answer = getattr(value, "dtype", value) == types.float32
    return types.boolean(value), lambda *_: cgutils.bool_t(answer)


def _nearest_whole(_: Any, value: Any) -> Any:
    def generate(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, bits = arguments[0].type, getattr(value, "dtype", value).bitwidth
        name = f"llvm.rint.{f'v{LANES}' * isinstance(value, Lanes)}f{bits}"
        rint = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
        return builder.call(rint, arguments)

    return value(value), generate


#: These three take lanes or a number.
is_single: Any = intrinsic(_is_single)
nearest_whole: Any = intrinsic(_nearest_whole)
like: Any = intrinsic(_like)

all_below: Any = intrinsic(_all_below)
#: Both take an array and the index, as a tuple, of the first lane. Rows must hold whole blocks.
load: Any = intrinsic(_load)
store: Any = intrinsic(_store)


def _define(function: Callable, build: Callable) -> None:
    """Extend a function of two numbers to lanes. The result has the lanes' wider precision."""

    def result_type(a: Any, b: Any) -> Lanes | None:
        kinds = [kind for kind in (a, b) if isinstance(kind, Lanes)]
        return max(kinds, key=lambda kind: kind.dtype.bitwidth, default=None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return build(
            builder, *(_convert(context, builder, *p, signature.return_type) for p in pairs)
        )

    type_callable(function)(lambda _: result_type)
    for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *operands)(generate)


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_define(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
# 1.0 where it holds, and otherwise 0.0.
_define(operator.lt, lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<", a, b), a.type))
