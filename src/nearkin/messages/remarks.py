"""Say what was decided for the user."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("nearkin")
_held: ContextVar[list[str] | None] = ContextVar("held", default=None)


def remark(text: str) -> None:
    """Log one line. Python shows warnings without any logging setup."""
    if (held := _held.get()) is None:
        log.warning("%s", text)
    else:
        held.append(text)


def remark_all(texts: Iterable[str]) -> None:
    """Say what `quietly` kept back."""
    for text in texts:
        remark(text)


@contextmanager
def quietly() -> Iterator[list[str]]:
    """Keep remarks back, as those of an inner model whose options the user cannot set.

    Yield the list that they go to.
    """
    held: list[str] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)


@contextmanager
def switched_on(switch: ContextVar[bool]) -> Iterator[None]:
    token = switch.set(True)
    try:
        yield
    finally:
        switch.reset(token)
