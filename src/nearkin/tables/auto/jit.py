"""How the few loops of fitting that NumPy cannot express are compiled.

They only learn. No prediction passes through them. They run without the GIL, and must neither
allocate nor use negative indices. The cache notices edits to a function's own file and to the
search's kernels alone, so keep what it calls in those.
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from nearkin.search.kernels.jit import inner, vectorised
from nearkin.search.kernels.simd.lanes import maximum, minimum

__all__ = ["compiled", "inner", "maximum", "minimum"]  # Python's min and max compile slowly.

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Compile, on first use, a function that Python calls. It may call `inner` ones."""
    return vectorised(function)
