"""Complete docstrings from a table, so that a parameter that many names share is described once."""

import inspect
import re
import textwrap
from collections.abc import Callable, Mapping
from typing import TypeVar

Public = TypeVar("Public", bound=Callable[..., object])

_EXAMPLES = re.compile(r"^(?=>>>)|\Z", re.M)


def parameters_from(descriptions: Mapping[str, str]) -> Callable[..., Callable[[Public], Public]]:
    """Return a decorator factory, whose keywords describe further parameters or replace these."""

    def with_parameters(**own: str) -> Callable[[Public], Public]:
        def decorate(public: Public) -> Public:
            known = {**descriptions, **own}
            names = [name for name in inspect.signature(public).parameters if name != "self"]
            entries = "".join(f"{name}\n{textwrap.indent(known[name], '    ')}\n" for name in names)
            prose, examples = _EXAMPLES.split(inspect.cleandoc(public.__doc__ or ""), maxsplit=1)
            public.__doc__ = f"{prose.rstrip()}\n\nParameters\n----------\n{entries}"
            if examples:
                public.__doc__ += f"\nExamples\n--------\n{examples}\n"
            return public

        return decorate

    return with_parameters
