"""Call a kernel again and again with the same arguments, which Numba then need not unpack.

Unpacking a search's forty arrays takes several times as long as answering one query. So they are
laid out once, as the words that the machine code takes, and a stub passes those on.
"""

import ctypes
import struct
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from nearkin.search.kernels.jit import Strategy, Variant, variant_for

_CALLS_BEFORE_BINDING = 8  # Laying the words out takes about as long as so many calls.
_WORD = ir.IntType(64)
_STUB = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)  # ctypes releases the GIL.


class RepeatedCall:
    """`run()` calls a kernel that returns an integer or nothing, on what its arrays then hold.

    Only one thread may use it at a time.
    """

    def __init__(self, kernel: Callable[..., Any], *arguments: Any) -> None:
        self._kernel = kernel
        self._arguments = arguments  # This keeps the arrays alive, too.
        self._calls = 0
        self._bound: tuple[Callable[[int], int], int] | None = None  # The stub and its argument.

    def run(self) -> int:
        if bound := self._bound:
            return bound[0](bound[1])
        result = self._kernel(*self._arguments)  # The first call loads the machine code.
        self._calls += 1
        if self._calls == _CALLS_BEFORE_BINDING:
            with global_compiler_lock:
                stub, layout, _ = _stub_for(variant_for(self._kernel, self._arguments))
            self._words = ctypes.create_string_buffer(layout.pack(*_flattened(self._arguments)))
            self._bound = stub, ctypes.addressof(self._words)
        return result


def _flattened(value: Any) -> Iterator[float]:
    """The numbers that Numba passes for a value."""
    if isinstance(value, np.ndarray):
        yield from (0, 0, value.size, value.itemsize, value.ctypes.data)  # No owner is counted.
        yield from (*value.shape, *value.strides)
    elif isinstance(value, tuple):
        for member in value:
            yield from _flattened(member)
    else:
        yield 0 if isinstance(value, Strategy) else value


@cache
def _stub_for(variant: Variant) -> tuple[Callable[[int], int], struct.Struct, object]:
    """A function of the words' address that calls the kernel, their layout, and its library."""
    compiled, context = variant.compiled, cpu_target.target_context
    signature = compiled.signature
    kind = context.call_conv.get_function_type(signature.return_type, signature.args)
    result_kind, error_kind, *word_kinds = kind.args
    library = context.codegen().create_library("stub")
    module = library.create_ir_module("stub")
    name = f"nearkin_stub_{id(variant)}"
    stub = ir.Function(module, ir.FunctionType(_WORD, [_WORD.as_pointer()]), name)
    builder = ir.IRBuilder(stub.append_basic_block())
    result = builder.alloca(_WORD)
    arguments = [builder.bitcast(result, result_kind), builder.alloca(error_kind.pointee)]
    for place, word_kind in enumerate(word_kinds):
        word = builder.gep(stub.args[0], [_WORD(place)])
        arguments.append(builder.load(builder.bitcast(word, word_kind.as_pointer())))
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    builder.call(builder.inttoptr(_WORD(address), kind.as_pointer()), arguments)
    builder.ret(builder.load(result))
    library.add_ir_module(module)
    library.finalize()
    # A narrower integer is the start of its word: Numba runs on little-endian machines alone.
    codes = {ir.DoubleType: "d", ir.FloatType: "f4x"}
    layout = struct.Struct("<" + "".join(codes.get(type(one), "q") for one in word_kinds))
    return _STUB(library.get_pointer_to_function(name)), layout, library
