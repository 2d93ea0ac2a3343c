"""How many threads a request uses, and whom it tells of its progress."""

from collections.abc import Callable
from typing import NamedTuple

from nearkin.search.runtime.threads import Threads

Progress = Callable[[int, int], object]


class RunContext(NamedTuple):
    threads: Threads
    advance: Callable[[float], None] | None  # Told how many more queries are done.
    exact: bool = False  # Even if the index has a recall.

    def share(self, weight: float) -> "RunContext":
        """The context of a pass over the queries that is this much of all the work on them."""
        if (advance := self.advance) is None:
            return self
        return self._replace(advance=lambda more: advance(more * weight))


def run_context(
    threads: Threads, progress: Progress | None, total: int, exact: bool = False
) -> RunContext:
    """A context that calls progress(done, total) with rising numbers, even if work is redone."""
    if progress is None:
        return RunContext(threads, None, exact)
    done = 0.0
    told = 0

    def advance(more: float) -> None:
        nonlocal done, told
        done += more
        if (whole := min(int(done + 1e-3), total)) > told:
            told = whole
            progress(whole, total)

    return RunContext(threads, advance, exact)
