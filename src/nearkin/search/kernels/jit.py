"""The ways in which a function becomes machine code.

No kernel allocates, holds the GIL or lets the compiler reorder floating-point arithmetic.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit, types
from numba.core import caching, typing
from numba.core.ccallback import CFunc
from numba.core.imputils import lower_builtin, lower_getattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import NativeValue, infer_getattr, models, register_model, unbox

_OPTIONS = {"error_model": "numpy", "_nrt": False}


@cache
def _sources_digest() -> bytes:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


def _cached(compiled: Any, function: Callable[..., Any]) -> Any:
    """Keep the machine code on disk until any kernel source changes, not just this one."""
    with suppress(RuntimeError):  # With nowhere to write, each process compiles for itself.
        disk = caching.FunctionCache(function)
        disk._cache_file = caching.IndexDataCacheFile(
            disk.cache_path, disk._impl.filename_base, _sources_digest()
        )
        compiled._cache = disk
    return compiled


def kernel(function: Callable[..., Any]) -> Any:
    """Compile, on first use, a function that Python calls."""
    return _cached(njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function), function)


def _plain(kind: Any) -> Any:
    return types.intp if isinstance(kind, types.Integer) else types.unliteral(kind)


def inner(function: Callable[..., Any], **options: bool) -> Any:
    """Compile a function that only kernels call."""
    compiled = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS, **options)(function)
    # Numba would compile one more copy for each constant or narrow integer that a caller passes.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda args, kws: resolve([*map(_plain, args)], kws)
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """Like `inner`, for a function whose vectors must stay in its caller's registers."""
    return inner(function, forceinline=True)


@cache
def callback(function: Callable[..., Any], signature: Any) -> CFunc:
    """Compile a function that kernels call by address, so that they need no copy per function."""
    compiled = CFunc(function, (signature.args, signature.return_type), {}, dict(_OPTIONS))
    _cached(compiled, function).compile()
    return compiled


def primitive(typer: Callable[..., Any], key: Any = None, *patterns: tuple[Any, ...]) -> Any:
    """Define a function that emits LLVM IR in place, which costs next to no compile time.

    `typer` maps argument types to the result type, or to None to refuse them. The decorated
    function takes (context, builder, signature, values). With `key`, it extends that operator
    for the argument types in `patterns`.
    """

    def register(emit: Callable[..., Any]) -> Any:
        name = key or emit

        class Template(AbstractTemplate):
            prefer_literal = True

            def generic(self, args: Any, kws: Any) -> Any:
                result = typer(*args)
                return None if result is None else typing.signature(result, *args)

        Template.key = name
        infer_global(name, types.Function(Template))
        for pattern in patterns or [(types.VarArg(types.Any),)]:
            lower_builtin(name, *pattern)(emit)
        return name

    return register


class Kit:
    """A set of compiled functions and constants that a kernel takes as one argument.

    The kernel is compiled once per subclass, and calls its functions directly.
    """

    def __init__(self) -> None:
        self._numba_type_ = _KitType(type(self))


class _KitType(types.Dummy):
    def __init__(self, kit: type[Kit]) -> None:
        self.kit = kit
        super().__init__(f"nearkin.{kit.__name__}")


register_model(_KitType)(models.OpaqueModel)


@unbox(_KitType)
def _unbox_kit(kind: Any, value: Any, unboxer: Any) -> NativeValue:
    return NativeValue(unboxer.context.get_dummy_value())


@infer_getattr
class _KitMembers(AttributeTemplate):
    key = _KitType

    def generic_resolve(self, kind: _KitType, name: str) -> Any:
        member = getattr(kind.kit, name)
        return types.literal(member) if isinstance(member, int) else types.Dispatcher(member)


@lower_getattr_generic(_KitType)
def _kit_member(context: Any, builder: Any, kind: _KitType, value: Any, name: str) -> Any:
    member = getattr(kind.kit, name)
    if isinstance(member, int):
        return context.get_constant(types.intp, member)
    return context.get_dummy_value()
