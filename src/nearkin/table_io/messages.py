"""Word errors and remarks for whoever is calling: a shell or Python."""

import logging
import shlex
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from numbers import Integral

log = logging.getLogger("nearkin")
_in_shell = ContextVar("in_shell", default=False)
_quiet = ContextVar("quiet", default=False)


class OptionError(ValueError):
    """The call is wrong whatever the data holds."""


def remark(text: str) -> None:
    """Say what was decided for the user. Python shows warnings without any logging setup."""
    if not _quiet.get():
        log.warning("%s", text)


@contextmanager
def _switched_on(switch: ContextVar[bool]) -> Iterator[None]:
    token = switch.set(True)
    try:
        yield
    finally:
        switch.reset(token)


def shell_spelling() -> AbstractContextManager[None]:
    """Make `option` spell command-line flags instead of keywords."""
    return _switched_on(_in_shell)


def quietly() -> AbstractContextManager[None]:
    """Drop remarks, for an inner model whose options the user cannot set."""
    return _switched_on(_quiet)


def cell_text(value: object) -> str:
    """Write a cell for reading. A gap is empty, and a float keeps about six digits."""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"
    return "" if value is None else str(value)


def option(name: str, value: object = None, *, column: str | None = None) -> str:
    """Spell an option so that the caller can paste it.

    >>> option("na", "tbd", column="price")
    "na={'price': 'tbd'}"
    >>> with shell_spelling():
    ...     option("na", "tbd", column="price")
    '--na price=tbd'
    """
    if not _in_shell.get():
        if value is None:
            return f"{name}="
        return f"{name}={value if column is None else {column: value}!r}"
    flag = {"types": "--as", "k": "-k"}.get(name, "--" + name.replace("_", "-"))
    if value is None:
        return flag
    return f"{flag} {shlex.quote(str(value) if column is None else f'{column}={value}')}"


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is neither None nor one of `choices`."""
    if value is not None and value not in choices:
        raise OptionError(
            f"{option(name, value)} is not known. Use one of {listing(choices, len(choices))}."
        )


def check_seed(seed: object) -> None:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise OptionError(f"{option('seed', seed)} is not a seed. Use a whole number from 0 up.")


def listing(items: Iterable[object], limit: int = 8) -> str:
    """Join the first few items, quoting text."""
    shown = [repr(item) if isinstance(item, str) else str(item) for item in items]
    rest = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(wanted: str, known: Iterable[str]) -> str:
    """Return ' Did you mean ...?' for the near matches, or nothing if there are none."""
    spellings = {name.casefold(): name for name in known}
    key = wanted.casefold()
    partial = [name for name in spellings if len(key) > 2 and key in name][:3]
    close = list(dict.fromkeys(partial + get_close_matches(key, spellings, cutoff=0.7)))[:3]
    return f" Did you mean {' or '.join(repr(spellings[name]) for name in close)}?" if close else ""
