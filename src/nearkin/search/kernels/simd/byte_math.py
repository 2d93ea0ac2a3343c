"""The two byte instructions that the filters rest on, for each family of CPU.

The family follows the features that Numba compiles for, so NUMBA_CPU_NAME and
NUMBA_CPU_FEATURES select a narrower one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from nearkin.search.kernels.jit import inline, primitive
from nearkin.search.kernels.simd.lanes import (
    Lanes,
    LanesType,
    broadcast,
    excess,
    shuffle,
    swap,
    view,
)
from nearkin.search.kernels.simd.spans import call_llvm


def _instruction_set() -> str:
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    flags = set(features.split(","))
    if {"+avx512vnni", "+avx512bw"} <= flags:
        return "avx512-vnni"
    return "avx2" if "+avx2" in flags else "portable"


INSTRUCTION_SET = _instruction_set()
VNNI = INSTRUCTION_SET == "avx512-vnni"
_BITS = 512 if VNNI else 256
REGISTER = _BITS // 32  # Its 32-bit lanes.
_HALF_REGISTER = REGISTER // 2
BLOCK = 2 * REGISTER  # The rows in a block.
# Without VNNI, products are summed in pairs of int16, which `widen` joins.
PARTIAL = np.int32 if VNNI else np.int16


def _vector(width: int) -> Any:
    return ir.VectorType(ir.IntType(width), _BITS // width)


def _by_register(builder: Any, emit: Callable[..., Any], *rows: Any) -> Any:
    """Apply emit(builder, *registers) to each register's worth of the rows."""
    size = REGISTER
    count = rows[0].type.count * rows[0].type.element.width // 32
    words = [builder.bitcast(row, ir.VectorType(ir.IntType(32), count)) for row in rows]
    parts = [
        emit(builder, *(shuffle(builder, row, range(at, at + size)) for row in words))
        for at in range(0, count, size)
    ]
    while len(parts) > 1:
        both = range(2 * parts[0].type.count)
        parts = [shuffle(builder, a, both, b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _instruction(emit: Callable[..., Any], dtype: Any) -> Any:
    """A primitive whose result is as wide and tall as its first argument, in lanes of `dtype`."""

    def typer(first: LanesType, *others: LanesType) -> LanesType:
        height = max(kind.height for kind in (first, *others))
        return LanesType(dtype, first.count * first.dtype.bitwidth // dtype.bitwidth, height)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = signature.return_type
        columns = []
        for kind, value in zip(signature.args, values, strict=True):
            count = result.count * dtype.bitwidth // kind.dtype.bitwidth
            shape = LanesType(kind.dtype, count, result.height)
            columns.append(broadcast(context, builder, kind, value, shape))
        rows = [_by_register(builder, emit, *row) for row in zip(*columns, strict=True)]
        return cgutils.pack_array(builder, rows)

    return primitive(typer)(lower)


def _multiply_add(builder: Any, total: Any, unsigned: Any, signed: Any) -> Any:
    if VNNI:
        return call_llvm(
            builder, "llvm.x86.avx512.vpdpbusd.512", total.type, [total, unsigned, signed]
        )
    if INSTRUCTION_SET == "avx2":
        operands = [builder.bitcast(x, _vector(8)) for x in (unsigned, signed)]
        products = call_llvm(builder, "llvm.x86.avx2.pmadd.ub.sw", _vector(16), operands)
    else:
        a, b = (builder.bitcast(x, _vector(16)) for x in (unsigned, signed))
        eight = _vector(16)([8] * a.type.count)
        even = builder.mul(
            builder.lshr(builder.shl(a, eight), eight), builder.ashr(builder.shl(b, eight), eight)
        )
        products = builder.add(even, builder.mul(builder.lshr(a, eight), builder.ashr(b, eight)))
    return builder.add(builder.bitcast(total, _vector(16)), products)


def _widen(builder: Any, partial: Any) -> Any:
    if VNNI:
        return partial
    if INSTRUCTION_SET == "avx2":
        halves = builder.bitcast(partial, _vector(16))
        ones = halves.type([1] * halves.type.count)
        return call_llvm(builder, "llvm.x86.avx2.pmadd.wd", partial.type, [halves, ones])
    half = partial.type([16] * partial.type.count)
    return builder.add(builder.ashr(builder.shl(partial, half), half), builder.ashr(partial, half))


def _sum_differences(builder: Any, a: Any, b: Any) -> Any:
    name = "llvm.x86.avx512.psad.bw.512" if VNNI else "llvm.x86.avx2.psad.bw"
    return call_llvm(builder, name, _vector(64), [builder.bitcast(x, _vector(8)) for x in (a, b)])


# multiply_add(partial, unsigned, signed) adds the products of each word's four pairs of bytes.
# Without VNNI, two neighbouring products must sum to an int16, and the sums wrap around.
multiply_add = _instruction(_multiply_add, types.int32 if VNNI else types.int16)
widen = _instruction(_widen, types.int32)


@inline
def sum_words(partial: Lanes) -> Lanes:
    """One register of partial sums, with the sum of all its words in each."""
    partial += view(swap(view(partial, np.int32), 1), PARTIAL)
    partial += view(swap(view(partial, np.int32), 2), PARTIAL)
    partial += view(swap(view(partial, np.int32), 4), PARTIAL)
    if VNNI:
        partial += view(swap(view(partial, np.int32), _HALF_REGISTER), PARTIAL)
    return partial


@inline
def _portable_sum_differences(a: Lanes, b: Lanes) -> Lanes:
    x, y = view(a, np.uint8), view(b, np.uint8)
    gaps = view(excess(x, y) | excess(y, x), np.uint16)
    sums = view((gaps & 255) + (gaps >> 8), np.uint64)
    sums += sums >> 32
    return view((sums + (sums >> 16)) & 0xFFFF, np.int64)


# sum_differences(a, b) sums the absolute differences of each int64 lane's eight bytes.
sum_differences = (
    _portable_sum_differences
    if INSTRUCTION_SET == "portable"
    else _instruction(_sum_differences, types.int64)
)
