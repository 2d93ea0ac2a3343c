"""Check options, and spell them for whoever is calling: a shell or Python."""

import re
import shlex
from collections.abc import Collection
from contextlib import AbstractContextManager
from contextvars import ContextVar
from numbers import Integral

from nearkin.messages.remarks import switched_on
from nearkin.messages.text import listing

_in_shell = ContextVar("in_shell", default=False)
_in_frame = ContextVar("in_frame", default=False)
_FRAME_TYPES = {"number": "a numeric type", "date": "a date type"}


class OptionError(ValueError):
    """The call is wrong whatever the data holds."""


def shell_spelling() -> AbstractContextManager[None]:
    """Make `option` spell command-line flags instead of keywords."""
    return switched_on(_in_shell)


def frame_spelling() -> AbstractContextManager[None]:
    """Make `option` say what stands in for a reading option in a frame, which nothing read."""
    return switched_on(_in_frame)


def option(name: str, value: object = None, *, column: str | None = None) -> str:
    """Spell an option so that the caller can paste it.

    >>> option("na", "tbd", column="price")
    "na={'price': 'tbd'}"
    >>> with shell_spelling():
    ...     option("na", "tbd", column="price")
    '--na price=tbd'
    """
    if _in_frame.get() and not _in_shell.get():
        return _in_a_frame(name, value)
    if not _in_shell.get():
        if value is None:
            return f"{name}="
        return f"{name}={value if column is None else {column: value}!r}"
    flag = {"types": "--as", "k": "-k"}.get(name, "--" + name.replace("_", "-"))
    if value is None:
        return flag
    return f"{flag} {shlex.quote(str(value) if column is None else f'{column}={value}')}"


def _in_a_frame(name: str, value: object) -> str:
    if name == "na":
        return "None"
    if name == "types":
        return _FRAME_TYPES.get(str(value), "the type category")
    return f"read_table's {name}={'' if value is None else repr(value)}"


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is neither None nor one of `choices`."""
    if value is not None and value not in choices:
        raise OptionError(
            f"{option(name, value)} is not known. Use one of {listing(choices, len(choices))}."
        )


def check_seed(seed: object) -> None:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise OptionError(f"{option('seed', seed)} is not a seed. Use a whole number from 0 up.")


def check_device(device: object) -> None:
    """Refuse what names no device. The search finds out whether that one is present."""
    if not re.fullmatch(r"cpu|cuda(:[0-9]+)?", str(device)):
        raise OptionError(
            f"{option('device', device)} is no device. "
            "Use 'cpu', 'cuda' or a GPU's number, as in 'cuda:1'."
        )
