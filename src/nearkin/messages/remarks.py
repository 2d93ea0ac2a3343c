"""Say what was decided for the user."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

log = logging.getLogger("nearkin")
_quiet = ContextVar("quiet", default=False)


def remark(text: str) -> None:
    """Log one line. Python shows warnings without any logging setup."""
    if not _quiet.get():
        log.warning("%s", text)


def quietly() -> AbstractContextManager[None]:
    """Drop remarks, for an inner model whose options the user cannot set."""
    return switched_on(_quiet)


@contextmanager
def switched_on(switch: ContextVar[bool]) -> Iterator[None]:
    token = switch.set(True)
    try:
        yield
    finally:
        switch.reset(token)
