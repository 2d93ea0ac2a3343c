"""How the few loops of fitting that NumPy cannot express are compiled.

They only learn. No prediction passes through them.
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from numba import config, njit

from nearkin.search import with_code_cache

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Compile on first use. The function must not allocate, and runs without the GIL.

    Numba's cache notices edits to the function's own file alone, so keep what it calls there.
    """
    if config.DISABLE_JIT:
        return function
    dispatcher = njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)(function)
    return with_code_cache(dispatcher, function, "fitting")
