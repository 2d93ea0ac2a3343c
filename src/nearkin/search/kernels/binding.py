"""Call a kernel again and again with the same arguments, which Numba then need not unpack.

Unpacking a search's forty arrays takes several times as long as answering one query. So they are
laid out once, as the words that the machine code takes, and a stub passes those on.
"""

import ctypes
import struct
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from nearkin.search.kernels.jit import Strategy, Variant, variant_for

_CALLS_BEFORE_BINDING = 8  # Laying the words out takes about as long as so many calls.
_STUB_TYPE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)  # ctypes releases the GIL.


class _Stub(NamedTuple):
    call: Callable[[int], int]  # It takes the address of the words.
    layout: struct.Struct  # Of the words.
    engine: object  # It owns the machine code.


class RepeatedCall:
    """`run()` calls a kernel that returns an integer, on what its arrays then hold.

    Only one thread may use it at a time.
    """

    def __init__(self, kernel: Callable[..., Any], *arguments: Any) -> None:
        self._kernel = kernel
        self._arguments = arguments  # This keeps the arrays alive, too.
        self._calls = 0
        self._stub: _Stub | None = None

    def run(self) -> int:
        if self._stub:
            return self._stub.call(self._address)
        result = self._kernel(*self._arguments)  # The first call loads the machine code.
        # The stub is compiled at once, so that a service's first query is its only slow one.
        stub = _stub_for(variant_for(self._kernel, self._arguments))
        self._calls += 1
        if self._calls == _CALLS_BEFORE_BINDING:
            self._bind(stub)
        return result

    def _bind(self, stub: _Stub) -> None:
        self._words = ctypes.create_string_buffer(stub.layout.pack(*_flattened(self._arguments)))
        self._address: int = ctypes.addressof(self._words)
        self._stub = stub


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
@global_compiler_lock
def _stub_for(variant: Variant) -> _Stub:
    compiled, convention = variant.compiled, cpu_target.target_context.call_conv
    function = convention.get_function_type(compiled.signature.return_type, compiled.signature.args)
    # The first two parameters are where the result and any error go.
    kinds = ["ptr" if isinstance(kind, ir.PointerType) else str(kind) for kind in function.args[2:]]
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    # Numba's own builder and optimiser would take ten times as long over these few lines.
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        opt=0, jit=True
    )
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(_stub_source(kinds, address)), machine)
    engine.finalize_object()
    # A narrower integer is the start of its word: Numba runs on little-endian machines alone.
    layout = "<" + "".join({"double": "d", "float": "f4x"}.get(kind, "q") for kind in kinds)
    return _Stub(_STUB_TYPE(engine.get_function_address("stub")), struct.Struct(layout), engine)


def _stub_source(kinds: list[str], address: int) -> str:
    """LLVM IR that calls the function at an address with one word for each kind of parameter."""
    loads = "".join(
        f"%place{i} = getelementptr i64, ptr %words, i64 {i}\n"
        f"%word{i} = load {kind}, ptr %place{i}\n"
        for i, kind in enumerate(kinds)
    )
    words = ", ".join(f"{kind} %word{i}" for i, kind in enumerate(kinds))
    return f"""
        define i64 @stub(ptr %words) nounwind {{
            %result = alloca i64
            %error = alloca ptr
            {loads}
            %status = call i32 inttoptr (i64 {address} to ptr)(ptr %result, ptr %error, {words})
            %value = load i64, ptr %result
            ret i64 %value
        }}
    """
