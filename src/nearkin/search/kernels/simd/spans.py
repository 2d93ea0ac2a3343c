"""A span is the memory of an array from some element on: `span[i]`, and `span + i`.

Kernels turn their arrays into spans on entry. A span is one register where an array is seven,
and has no negative indices to test for, which makes kernels quicker to compile and to run.

With NUMBA_BOUNDSCHECK=1 a span also carries the ends of its array, and any access beyond them
ends the process.
"""

import ctypes
import operator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import models, register_model

from nearkin.search.kernels.jit import primitive

Span: TypeAlias = Any
Record: TypeAlias = Any  # One element of a structured array, by reference.
_CHECKED = bool(config.BOUNDSCHECK)
_WORD = ir.IntType(64)


def aligned(count: int, dtype: Any = np.float64, make: Any = np.empty) -> Any:
    """An array that, unless it is tiny, starts on a cache line, so that no vector spans two."""
    if count < 512:
        return make(count, dtype)
    array = make(count + 64, dtype)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(array)) % 64 // array.itemsize
    return array[skip : skip + count]


class SpanType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Span({dtype})")


@register_model(SpanType)
class _SpanModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: SpanType) -> None:
        pointer = manager.lookup(kind.dtype).get_data_type().as_pointer()
        fat = ir.LiteralStructType([pointer, _WORD, _WORD])
        super().__init__(manager, kind, fat if _CHECKED else pointer)


def pointer_of(builder: Any, span: Any) -> Any:
    return builder.extract_value(span, 0) if _CHECKED else span


def _pointing(builder: Any, span: Any, pointer: Any) -> Any:
    """Emit a span of the same array that starts at `pointer`."""
    if not _CHECKED:
        return pointer
    ends = [builder.extract_value(span, i) for i in (1, 2)]
    return cgutils.make_anonymous_struct(builder, [pointer, *ends])


def advanced(builder: Any, span: Any, count: Any) -> Any:
    """Emit span + count."""
    return _pointing(builder, span, builder.gep(pointer_of(builder, span), [count], inbounds=True))


def access(builder: Any, span: Any, count: Any, kind: Any = None) -> Any:
    """Emit the address, as a pointer to `kind`, at which `count` elements are read or written."""
    pointer = pointer_of(builder, span)
    if _CHECKED:
        past = builder.gep(pointer, [_WORD(count) if isinstance(count, int) else count])
        start, end = builder.ptrtoint(pointer, _WORD), builder.ptrtoint(past, _WORD)
        before = builder.icmp_unsigned("<", start, builder.extract_value(span, 1))
        beyond = builder.icmp_unsigned(">", end, builder.extract_value(span, 2))
        with builder.if_then(builder.or_(before, beyond), likely=False):
            message = f"Out of bounds in {builder.function.name}\0".encode()
            text = cgutils.global_constant(
                builder.module,
                builder.module.get_unique_name("fault"),
                cgutils.make_bytearray(message),
            )
            call_llvm(builder, "perror", ir.VoidType(), [builder.bitcast(text, cgutils.voidptr_t)])
            call_llvm(builder, "abort", ir.VoidType(), [])
    return pointer if kind is None else builder.bitcast(pointer, kind.as_pointer())


def _spanned(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return SpanType(kind.dtype) if kind.layout == "C" else None
    if isinstance(kind, types.BaseNamedTuple):
        return types.BaseTuple.from_types([*map(_spanned, kind)], kind.instance_class)
    return kind


def _to_span(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        if not _CHECKED:
            return array.data
        ends = array.data, builder.gep(array.data, [array.nitems])
        return cgutils.make_anonymous_struct(
            builder, [array.data, *(builder.ptrtoint(end, _WORD) for end in ends)]
        )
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
    return advanced(builder, values[0], index)


def _if_indexed(result: Any) -> Any:
    def typer(span: Any, index: Any = None, *_: Any) -> Any:
        fits = isinstance(span, SpanType) and isinstance(index, types.Integer)
        return result(span) if fits else None

    return typer


_INDEXED = (SpanType, types.Integer)
primitive(_if_indexed(lambda span: span), operator.add, _INDEXED)(_element)


@primitive(_if_indexed(lambda span: span.dtype), operator.getitem, _INDEXED)
def _read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = access(builder, _element(context, builder, signature, values), 1)
    return context.unpack_value(builder, signature.return_type, address)


@primitive(_if_indexed(lambda span: types.none), operator.setitem, (*_INDEXED, types.Number))
def _write(context: Any, builder: Any, signature: Any, values: Any) -> None:
    value = context.cast(builder, values[2], signature.args[2], signature.args[0].dtype)
    builder.store(value, access(builder, _element(context, builder, signature, values), 1))


def _recast(kind: Any, dtype: Any) -> Any:
    span = SpanType(dtype.instance_type)
    return types.UniTuple(span, kind.count) if isinstance(kind, types.UniTuple) else span


@primitive(_recast)
def cast(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """cast(span or tuple of spans, dtype): the same memory as another type."""
    kind = context.get_data_type(signature.args[1].instance_type).as_pointer()

    def recast(span: Any) -> Any:
        return _pointing(builder, span, builder.bitcast(pointer_of(builder, span), kind))

    if isinstance(signature.return_type, SpanType):
        return recast(values[0])
    return cgutils.pack_array(builder, [*map(recast, cgutils.unpack_tuple(builder, values[0]))])


@primitive(lambda span, stride, count: types.UniTuple(span, count.literal_value))
def strided(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """strided(span, stride, count): the tuple (span, span + stride, ...)."""
    span, stride, _ = values
    first = pointer_of(builder, span)
    # Passing through empty assembly hides how they are related, so each keeps its own register.
    unchanged = ir.FunctionType(first.type, [first.type])
    steps = (builder.mul(stride, stride.type(i)) for i in range(signature.return_type.count))
    members = [builder.asm(unchanged, "", "=r,0", [builder.gep(first, [n])], False) for n in steps]
    return cgutils.pack_array(builder, [_pointing(builder, span, member) for member in members])


@primitive(lambda span, stride, numbers, valid, count: types.UniTuple(span, count.literal_value))
def gathered(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """gathered(span, stride, numbers, valid, count): span + stride * number for `count` numbers.

    Only the first `valid` numbers are read. The first stands in for the others.
    """
    span, stride, numbers, valid, _ = values
    members = []
    for i in map(_WORD, range(signature.return_type.count)):
        at = builder.select(builder.icmp_signed("<", i, valid), i, _WORD(0))
        number = builder.load(access(builder, advanced(builder, numbers, at), 1))
        members.append(advanced(builder, span, builder.mul(builder.sext(number, _WORD), stride)))
    return cgutils.pack_array(builder, members)


@primitive(lambda target, source, count: types.none)
def copy(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """copy(target, source, count), between spans that do not overlap."""
    size = context.get_abi_sizeof(context.get_data_type(signature.args[0].dtype))
    target, source = (access(builder, span, values[2]) for span in values[:2])
    cgutils.raw_memcpy(builder, target, source, values[2], size)


@primitive(lambda span: types.none)
def prefetch(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """prefetch(span): start loading its first cache line."""
    word = ir.IntType(32)
    address = builder.bitcast(pointer_of(builder, values[0]), cgutils.voidptr_t)
    arguments = [address, word(0), word(3), word(1)]
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), arguments)


@primitive(lambda address, *arguments: types.float64)
def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """call(address, *arguments): the float64 result of the `callback` at that address."""
    address, *arguments = values
    kind = ir.FunctionType(ir.DoubleType(), [argument.type for argument in arguments])
    return builder.call(builder.inttoptr(address, kind.as_pointer()), arguments)


def call_llvm(builder: Any, name: str, result: Any, arguments: Any) -> Any:
    """Emit a call of one of LLVM's intrinsics, or of the C library's functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)
