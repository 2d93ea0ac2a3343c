"""How fits use the cores: one BLAS thread each, and several fits at once."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

import numpy as np

from nearkin.forks import fork_safe_lock
from nearkin.search import run_tasks, usable_threads

Task = TypeVar("Task")
Result = TypeVar("Result")
Checkpoint = Callable[[int, int], None]  # A `progress` for `fit`, which ends it after Ctrl-C.

_MOST_FITS = 4  # More would only wait for the interpreter's lock.
_MOST_CELLS = 500_000  # Larger fits take much memory, and reach a checkpoint too seldom.

_counting, _limit, _n_inside = fork_safe_lock(), ExitStack(), 0


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  It has a BLAS of its own, which is only found once loaded.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS rounds differently for each number of threads, which would give another model.

    Its threads gain nothing here. The limit is the whole process's, so the last to leave lifts it.
    """
    global _n_inside
    with _counting:
        if not _n_inside:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _n_inside += 1
    try:
        yield
    finally:
        with _counting:
            _n_inside -= 1
            if not _n_inside:
                _limit.close()


def side_by_side(
    work: Callable[[Task, Checkpoint], Result],
    tasks: Sequence[Task],
    n_cells: int,
    device: str,
    advance: Callable[[], object],
) -> list[Result]:
    """Return each task's result, in order. Each fits a model to a table of `n_cells`."""
    threads = min(usable_threads(None), _MOST_FITS, len(tasks))
    stop, context, results = np.zeros(1, bool), copy_context(), {}

    def checkpoint(done: int, total: int) -> None:
        if stop[0]:
            raise CancelledError

    def run(number: int) -> None:
        results[number] = context.copy().run(work, tasks[number], checkpoint)

    if threads < 2 or n_cells > _MOST_CELLS or device != "cpu":  # They would share a GPU's memory.
        for number in range(len(tasks)):
            run(number)
            advance()
    else:
        run_tasks(run, range(len(tasks)), threads, stop, lambda _: advance())
    return [results[number] for number in range(len(tasks))]
