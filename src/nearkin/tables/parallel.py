"""How fits use the cores: one BLAS thread each, and several fits at once."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from threading import Event, Thread
from typing import Any, TypeVar

import numpy as np

from nearkin.forks import fork_safe_lock
from nearkin.search import run_tasks, usable_threads

Task = TypeVar("Task")
Result = TypeVar("Result")
Checkpoint = Callable[[int, int], None]  # A `progress` for `fit`, which ends it after Ctrl-C.

_MOST_FITS = 4  # More would only wait for the interpreter's lock.
_MOST_CELLS = 500_000  # Larger fits take much memory, and reach a checkpoint too seldom.

_counting = fork_safe_lock()
_shared_limit = ExitStack()
_n_inside = 0


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  It has a BLAS of its own, which is only found once loaded.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS rounds differently for each number of threads, which would give another model.

    Its threads gain nothing here. OpenBLAS has one limit for the process, which the last fit to end
    lifts. Other libraries have one for each thread.
    """
    global _n_inside
    with _counting:
        if not _n_inside:
            _shared_limit.enter_context(_limit_in_own_thread())
        _n_inside += 1
    try:
        with _libraries().limit(limits=1, user_api="blas"):
            yield
    finally:
        with _counting:
            _n_inside -= 1
            if not _n_inside:
                _shared_limit.close()


@contextmanager
def _limit_in_own_thread() -> Iterator[None]:
    """Only the thread that set a limit can lift it, and the first fit may not be the last."""
    libraries, is_set, is_over = _libraries(), Event(), Event()

    def hold() -> None:
        with libraries.limit(limits=1, user_api="blas"):
            is_set.set()
            is_over.wait()

    holder = Thread(target=hold, daemon=True)
    holder.start()
    try:
        is_set.wait()
        yield
    finally:
        is_over.set()
        holder.join()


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
        with one_blas_thread():  # Inside a caller's own limit, only its thread can set another.
            run_tasks(run, range(len(tasks)), threads, stop, lambda _: advance())
    return [results[number] for number in range(len(tasks))]
