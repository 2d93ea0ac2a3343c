"""Store the chosen ones of sixteen 32-bit lanes side by side: one instruction with AVX-512."""

from typing import Any

from llvmlite import ir
from numba import types

from nearkin.search.kernels.jit import primitive
from nearkin.search.kernels.simd.byte_math import VNNI
from nearkin.search.kernels.simd.lanes import store_chosen
from nearkin.search.kernels.simd.spans import access, call_llvm


@primitive(lambda span, lanes, chosen: types.none if lanes.count == 16 else None)
def _store_compressed(context: Any, builder: Any, signature: Any, values: Any) -> None:
    span, lanes, chosen = values
    words = ir.VectorType(ir.IntType(32), 16)
    row = builder.bitcast(builder.extract_value(lanes, 0), words)
    mask = builder.bitcast(builder.trunc(chosen, ir.IntType(16)), ir.VectorType(ir.IntType(1), 16))
    # Merging into the source spares AMD's false dependency on the target register.
    packed = call_llvm(builder, "llvm.x86.avx512.mask.compress.v16i32", words, [row, row, mask])
    builder.store(packed, access(builder, span, 16, words), align=1)


# store_sixteen(span, lanes, bits) may spoil the 16 elements from `span` on.
store_sixteen = _store_compressed if VNNI else store_chosen
