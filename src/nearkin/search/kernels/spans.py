"""A span is the memory of an array from some element on: `span[i]`, and `span + i`.

Kernels turn their arrays into spans on entry. A span is one register where an array is seven,
and has no negative indices to test for, which makes kernels quicker to compile and to run.
"""

import operator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from nearkin.search.kernels.jit import primitive

Span: TypeAlias = Any
Record: TypeAlias = Any  # One element of a structured array, by reference.


def aligned(count: int, dtype: Any = np.float64, make: Any = np.empty) -> Any:
    """An array that, unless it is tiny, starts on a cache line, so that no vector spans two."""
    if count < 512:
        return make(count, dtype)
    array = make(count + 16, dtype)
    skip = -array.ctypes.data % 64 // array.itemsize
    return array[skip : skip + count]


class SpanType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Span({dtype})")


@register_model(SpanType)
class _SpanModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: SpanType) -> None:
        super().__init__(manager, kind, manager.lookup(kind.dtype).get_data_type().as_pointer())


def _spanned(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return SpanType(kind.dtype) if kind.layout == "C" else None
    if isinstance(kind, types.BaseNamedTuple):
        return types.BaseTuple.from_types([*map(_spanned, kind)], kind.instance_class)
    return kind


def _to_span(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.BaseNamedTuple):
        members = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        converted = [_to_span(context, builder, *member) for member in members]
        return context.make_tuple(builder, _spanned(kind), converted)
    return value


@primitive(_spanned)
def spans(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """spans(x): an array as a span, or a named tuple with each of its arrays as one."""
    return _to_span(context, builder, signature.args[0], values[0])


def _element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(values[0], [index], inbounds=True)


def _if_indexed(result: Any) -> Any:
    def typer(span: Any, index: Any = None, *_: Any) -> Any:
        fits = isinstance(span, SpanType) and isinstance(index, types.Integer)
        return result(span) if fits else None

    return typer


_INDEXED = (SpanType, types.Integer)
primitive(_if_indexed(lambda span: span), operator.add, _INDEXED)(_element)


@primitive(_if_indexed(lambda span: span.dtype), operator.getitem, _INDEXED)
def _read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = _element(context, builder, signature, values)
    return context.unpack_value(builder, signature.return_type, address)


@primitive(_if_indexed(lambda span: types.none), operator.setitem, (*_INDEXED, types.Number))
def _write(context: Any, builder: Any, signature: Any, values: Any) -> None:
    value = context.cast(builder, values[2], signature.args[2], signature.args[0].dtype)
    builder.store(value, _element(context, builder, signature, values))


def _recast(kind: Any, dtype: Any) -> Any:
    span = SpanType(dtype.instance_type)
    return types.UniTuple(span, kind.count) if isinstance(kind, types.UniTuple) else span


@primitive(_recast)
def cast(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """cast(span or tuple of spans, dtype): the same memory as another type."""
    kind = context.get_value_type(signature.return_type)
    if isinstance(signature.return_type, SpanType):
        return builder.bitcast(values[0], kind)
    members = cgutils.unpack_tuple(builder, values[0])
    return cgutils.pack_array(builder, [builder.bitcast(span, kind.element) for span in members])


@primitive(lambda span, stride, count: types.UniTuple(span, count.literal_value))
def strided(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """strided(span, stride, count): the tuple (span, span + stride, ...)."""
    span, stride, _ = values
    # Passing through empty assembly hides how they are related, so each keeps its own register.
    unchanged = ir.FunctionType(span.type, [span.type])
    steps = (builder.mul(stride, stride.type(i)) for i in range(signature.return_type.count))
    members = [builder.asm(unchanged, "", "=r,0", [builder.gep(span, [n])], False) for n in steps]
    return cgutils.pack_array(builder, members)


@primitive(lambda target, source, count: types.none)
def copy(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """copy(target, source, count), between spans that do not overlap."""
    size = context.get_abi_sizeof(context.get_data_type(signature.args[0].dtype))
    cgutils.raw_memcpy(builder, *values, size)


@primitive(lambda span: types.none)
def prefetch(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """prefetch(span): start loading its first cache line."""
    word = ir.IntType(32)
    arguments = [builder.bitcast(values[0], cgutils.voidptr_t), word(0), word(3), word(1)]
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), arguments)


@primitive(lambda address, *arguments: types.float64)
def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """call(address, *arguments): the float64 result of the `callback` at that address."""
    address, *arguments = values
    kind = ir.FunctionType(ir.DoubleType(), [argument.type for argument in arguments])
    return builder.call(builder.inttoptr(address, kind.as_pointer()), arguments)


def call_llvm(builder: Any, name: str, result: Any, arguments: Any) -> Any:
    """Emit a call of one of LLVM's intrinsics."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)
