"""The ways in which a function becomes machine code.

No kernel allocates, holds the GIL or lets the compiler reorder floating-point arithmetic.
"""

import hashlib
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
from numba import config, njit, typeof, types
from numba.core import compiler, typed_passes, typing, untyped_passes
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.imputils import lower_builtin, lower_getattr_generic
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import NativeValue, infer_getattr, models, register_model, unbox

from nearkin.search.kernels.lowering import LeanLowering
from nearkin.search.runtime.code_cache import CodeCache, with_code_cache
from nearkin.search.runtime.first_run import CompileBudget, announce_compiling

# Every kernel, with the machine code that it has in this process so far.
ENTRY_POINTS: dict[Callable[..., Any], dict[Any, Any]] = {}

_OPTIONS = {"error_model": "numpy", "_nrt": False}
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.IRLegalization,
    typed_passes.AnnotateTypes,
    LeanLowering,
    typed_passes.NoPythonBackend,
)


@cache
def _sources_digest() -> bytes:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


def _cached(compiled: Any, function: Callable[..., Any], variant: object = None) -> Any:
    """Keep the machine code on disk until any kernel source changes, not just this one.

    Each variant and CPU has files of its own. Two processes that add different entries to one
    of Numba's index files at once can leave it pointing at each other's code. So has each version
    of the sources, since Numba unpickles an index, with its old module names, before checking it.
    """
    cpu = cpu_target.target_context.codegen().magic_tuple()
    target = repr((variant, config.BOUNDSCHECK, cpu, _sources_digest()))
    return with_code_cache(compiled, function, hashlib.sha256(target.encode()).hexdigest()[:12])


class _KernelLibrary(JITCodeLibrary):
    """Optimised once, as written: the loops are vectorised by hand, and most are short."""

    speed_level = 3
    vectorises = False

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.blocks and "alwaysinline" not in function.attributes:
                function.attributes.add("nounwind")  # llvmlite prints no alignment on its own.
                function.attributes.alignstack = 64  # A spilled vector must not span two pages.
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        tuning = llvm.create_pipeline_tuning_options(speed_level=self.speed_level)
        tuning.loop_vectorization = self.vectorises
        tuning.slp_vectorization = tuning.loop_unrolling = tuning.loop_interleaving = False
        passes = llvm.create_pass_builder(self._codegen._tm, tuning)
        passes.getModulePassManager().run(self._final_module, passes)


class _LoopsLibrary(_KernelLibrary):
    """For plain loops over arrays, which the compiler has to vectorise."""

    speed_level = 1
    vectorises = True

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _InnerLibrary(_KernelLibrary):
    """Left as IR for the kernel to link. Numba would compile it again at each level of calls."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Compiler(compiler.CompilerBase):
    """Just the passes that kernels need: they have no closures, exceptions or array expressions."""

    library = _KernelLibrary

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        flags = self.state.flags
        kind = _InnerLibrary if flags.no_compile and flags.no_cfunc_wrapper else self.library
        self.state.library = kind(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)

    def define_pipelines(self) -> list[PassManager]:
        manager = PassManager("nopython")
        for step in _PASSES:
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class _LoopsCompiler(_Compiler):
    library = _LoopsLibrary


def _dispatcher(function: Callable[..., Any], pipeline: type[_Compiler], variant: object) -> Any:
    options = {"nogil": True, "no_cfunc_wrapper": True, "pipeline_class": pipeline}
    return _cached(njit(**options, **_OPTIONS)(function), function, variant)


class Variant:
    """A kernel for one Strategy, or for none."""

    def __init__(self, function: Callable[..., Any], strategy: type | None) -> None:
        self._dispatcher = _dispatcher(function, _Compiler, strategy)
        self._is_slow = strategy is not None  # The others compile in a moment.
        self.budget: CompileBudget | None = None  # Only while there is no machine code.
        files = self._dispatcher._cache
        if not isinstance(files, CodeCache):
            self.budget = CompileBudget(None)
        elif not files.has_code():
            self.budget = CompileBudget(files.ledger)

    @property
    def compiled(self) -> Any:
        """Numba's record of the machine code, once there is any."""
        (compiled,) = self._dispatcher.overloads.values()
        return compiled

    def entry_point(self, arguments: tuple[Any, ...]) -> Any:
        if self.budget and self._is_slow:
            announce_compiling()
        entry_point = self._dispatcher.compile(tuple(_writable(typeof(arguments))))
        if self.budget:
            self.budget.close()
            self.budget = None
        return entry_point


_variant: Callable[..., Variant] = cache(Variant)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile, on first use, a function that Python calls.

    Its arguments must have the same types in every call, except that a leading Strategy may vary.
    They are not looked at again, which would take ten times as long as a short search.
    """
    entry_points = ENTRY_POINTS[function] = {}

    @wraps(function)
    def run(*arguments: Any) -> Any:
        strategy = type(arguments[0]) if isinstance(arguments[0], Strategy) else None
        if strategy not in entry_points:
            with global_compiler_lock:  # Threads arrive together, and only the first compiles.
                entry_points[strategy] = _variant(function, strategy).entry_point(arguments)
        return entry_points[strategy](*arguments)

    return run


def variant_for(run: Any, arguments: tuple[Any, ...]) -> Variant:
    strategy = type(arguments[0]) if isinstance(arguments[0], Strategy) else None
    return _variant(run.__wrapped__, strategy)


def compile_budget(run: Any, strategy: type) -> CompileBudget | None:
    """What may be spent on doing without a kernel, or None if it needs no compiling."""
    if strategy in ENTRY_POINTS[run.__wrapped__]:
        return None
    with global_compiler_lock:
        return _variant(run.__wrapped__, strategy).budget


def vectorised(function: Callable[..., Any]) -> Any:
    """Like `kernel`, for plain loops over arrays. It is compiled for each set of argument types."""
    dispatcher = _dispatcher(function, _LoopsCompiler, None)
    ENTRY_POINTS[function] = dispatcher.overloads
    return dispatcher


def _writable(kind: Any) -> Any:
    """The type with all its arrays writable, so that those of a mapped file share its code."""
    if isinstance(kind, types.BaseTuple):
        named = getattr(kind, "instance_class", None)
        return types.BaseTuple.from_types([*map(_writable, kind)], named)
    return kind.copy(readonly=False) if isinstance(kind, types.Array) else kind


def inner(function: Callable[..., Any], always_inline: bool = False) -> Any:
    """Let kernels call a function. Its integer arguments are int64, whatever is passed."""

    @cache
    def compile_for(*kinds: Any) -> Any:
        flags = cpu_target.options.parse_as_flags(compiler.Flags(), {"nopython": True, **_OPTIONS})
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.forceinline = always_inline
        contexts = cpu_target.typing_context, cpu_target.target_context
        return compiler.compile_extra(
            *contexts, function, kinds, None, flags, {}, pipeline_class=_Compiler
        )

    def typer(*kinds: Any) -> Any:
        plain = (types.intp if isinstance(x, types.Integer) else types.unliteral(x) for x in kinds)
        return compile_for(*plain).signature

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compiled = compile_for(*signature.args)
        context.add_linking_libs([compiled.library])
        return context.call_internal_no_propagate(builder, compiled.fndesc, signature, values)[1]

    return primitive(typer, function)(emit)


def inline(function: Callable[..., Any]) -> Any:
    """Like `inner`, for a function whose vectors must stay in its caller's registers."""
    return inner(function, always_inline=True)


@cache
def callback(function: Callable[..., Any], signature: Any) -> CFunc:
    """Compile a function that kernels call by address, so that they need no copy per function."""
    compiled = CFunc(
        function, (signature.args, signature.return_type), {}, dict(_OPTIONS), _Compiler
    )
    _cached(compiled, function).compile()
    return compiled


def primitive(typer: Callable[..., Any], key: Any = None, *patterns: tuple[Any, ...]) -> Any:
    """Define a function that emits LLVM IR in place, which costs next to no compile time.

    `typer` maps argument types to the result type or a signature, or to None to refuse them. The
    decorated function takes (context, builder, signature, values). With `key`, it extends that
    function or operator, for the argument types in `patterns`.
    """

    def register(emit: Callable[..., Any]) -> Any:
        name = key or emit

        class Template(AbstractTemplate):
            prefer_literal = True

            def generic(self, args: Any, kws: Any) -> Any:
                result = typer(*args)
                return typing.signature(result, *args) if isinstance(result, types.Type) else result

        Template.key = name
        infer_global(name, types.Function(Template))
        for pattern in patterns or [(types.VarArg(types.Any),)]:
            lower_builtin(name, *pattern)(emit)
        return name

    return register


class Strategy:
    """A set of compiled functions and constants that a kernel takes as one argument.

    The kernel is compiled once per subclass, and calls its functions directly.
    """

    def __init__(self) -> None:
        self._numba_type_ = _StrategyType(type(self))


class _StrategyType(types.Dummy):
    def __init__(self, strategy: type[Strategy]) -> None:
        self.strategy = strategy
        super().__init__(f"nearkin.{strategy.__name__}")


register_model(_StrategyType)(models.OpaqueModel)


@unbox(_StrategyType)
def _unbox_strategy(kind: Any, value: Any, unboxer: Any) -> NativeValue:
    return NativeValue(unboxer.context.get_dummy_value())


@infer_getattr
class _StrategyMembers(AttributeTemplate):
    key = _StrategyType

    def generic_resolve(self, kind: _StrategyType, name: str) -> Any:
        member = getattr(kind.strategy, name)
        return (
            types.literal(member)
            if isinstance(member, int)
            else self.context.resolve_value_type(member)
        )


@lower_getattr_generic(_StrategyType)
def _strategy_member(context: Any, builder: Any, kind: _StrategyType, value: Any, name: str) -> Any:
    member = getattr(kind.strategy, name)
    if isinstance(member, int):
        return context.get_constant(types.intp, member)
    return context.get_dummy_value()
