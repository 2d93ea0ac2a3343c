"""Decide when compiling a search pays, and say so to whoever waits for it.

Until then, jobs are measured pair by pair. Their time is noted beside the cache, so that many
short runs fill it as one long run would.
"""

import os
import sys
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from nearkin.messages import log

COMPILE_SECONDS = 4.0  # Of the processor, roughly, for one metric's search.
_WORTH_NOTING = 0.02  # Seconds. Loading compiled code would take as long.

# Whether even the smallest job waits for the compiler.
eager = ContextVar("eager", default=os.environ.get("NEARKIN_EAGER_COMPILE") == "1")


class CompileBudget:
    """The time that jobs may take without one kernel, before it is compiled after all."""

    def __init__(self, ledger: Path | None) -> None:
        """`ledger` has a line of seconds for each earlier stretch of such jobs."""
        self._ledger = ledger
        self._unnoted = 0.0
        self._left = COMPILE_SECONDS
        if ledger:
            with suppress(OSError, ValueError):
                self._left -= sum(map(float, ledger.read_text().split()))

    def covers(self, seconds: float = 0) -> bool:
        return seconds < self._left and not eager.get()

    def spend(self, seconds: float) -> None:
        self._left -= seconds
        self._unnoted += seconds
        if self._ledger and self._unnoted >= _WORTH_NOTING:
            with suppress(OSError), self._ledger.open("a") as file:
                file.write(f"{self._unnoted:.3f}\n")
            self._unnoted = 0

    def close(self) -> None:
        """The kernel is there, so nothing is gained by doing without it."""
        self._left = 0


@cache
def announce_compiling() -> None:
    """Tell a terminal, once. A log or a pipe has nobody waiting at it."""
    if sys.stderr and sys.stderr.isatty() and not eager.get():
        log.warning(
            "Compiling the search for this machine, which takes some seconds and is kept for "
            "later runs. To do it ahead, run: nearkin compile"
        )
