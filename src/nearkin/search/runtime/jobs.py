"""Spread a search over threads, whichever engine answers it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.select.row_filter import RowFilter
from nearkin.search.kernels.select.selection import Answers
from nearkin.search.runtime.context import RunContext
from nearkin.search.runtime.threads import (
    BRIEF,
    WORTH_THREADS,
    run_tasks,
    split_range,
    usable_threads,
)

_NO_RADII, _NO_COUNTS = np.empty(0), np.empty(0, np.int32)
WORKING_BYTES = 2**27  # For all threads together.
# Only altered codes can make a search miss a row or meet one twice.
DAMAGED = "The index's file is damaged. Load it without mmap=True to check it, or build it again."
_MOST_PER_TASK = 2**14  # Keeps progress moving.


class Job(NamedTuple):
    """Queries that an engine has made ready."""

    order: np.ndarray  # The engine's handles for them, in the best order to answer them in.
    numbers: Callable[[np.ndarray], np.ndarray]  # The query numbers behind some handles.
    answer: Callable[[np.ndarray, int, int, Answers], int]  # (handles, k, batch, answers)
    batch: int  # How many queries are best answered together.
    cost: float  # Rough nanoseconds for one query, besides those for each neighbour.
    own_rows: bool  # They are the index's rows, each to be left out of its own answer.
    row_filter: RowFilter

    def new_stop(self) -> np.ndarray:
        """The flag that ends a search early. A row filter has its own."""
        return self.row_filter.signals if self.row_filter.kinds else np.zeros(1, np.int64)


class OverBudget(Exception):
    """A row filter turned down more rows than its budget allows, so the search was stopped."""


def run_job(
    job: Job, k: int, context: RunContext, stop: np.ndarray, work: Callable[[np.ndarray, int], None]
) -> None:
    """Call work(handles, threads) for stretches of the job's queries."""
    cost = len(job.order) * (job.cost + 40 * k)
    if cost < WORTH_THREADS and context.advance is None:
        work(job.order, 1)
    else:
        _share_out(job, cost, context, stop, work)
    if stop[0]:
        raise OverBudget


def _share_out(
    job: Job,
    cost: float,
    context: RunContext,
    stop: np.ndarray,
    work: Callable[[np.ndarray, int], None],
) -> None:
    count, threads = len(job.order), usable_threads(context.threads)
    rounds = min(-(-count // (job.batch * threads)), 8, int(cost / WORTH_THREADS / threads) + 1)
    most = max(job.batch, min(_MOST_PER_TASK, int(1e9 / job.cost)))
    parts = threads * max(rounds, -(-count // (most * threads)))
    tasks = [job.order[first:last] for first, last in split_range(count, parts)]
    advance = context.advance
    on_done = None if advance is None else lambda task: advance(0 if stop[0] else len(task))
    watched = stop if cost > BRIEF or advance else None
    run_tasks(lambda task: work(task, threads), tasks, threads, watched, on_done)


def batch_size(job: Job, count: int, k: int, threads: int) -> int:
    return max(1, min(job.batch, count, WORKING_BYTES // threads // (32 * k + 8192)))


def find_nearest(
    job: Job,
    found: tuple[np.ndarray, np.ndarray],
    context: RunContext,
    guesses: np.ndarray | None = None,
    bounds: np.ndarray | None = None,
) -> None:
    """Fill (distances, rows), of k columns each. Places for which there is no row get NO_ROW.

    Guesses at the k-th distances only save time. Rows beyond a query's bound are left out.
    """
    k, stop, bounded = found[1].shape[1] + job.own_rows, job.new_stop(), bounds is not None
    radii = bounds if bounded else _NO_RADII
    answers = Answers(*found, radii, _NO_COUNTS, int(bounded), 0, 0, int(job.own_rows), 0, stop)
    if guesses is not None:
        counts = np.zeros(len(guesses), np.int32)
        guessing = answers._replace(radii=guesses, counts=counts, bounded=1, retries=1)

    def work(handles: np.ndarray, threads: int) -> None:
        if guesses is not None:
            job.answer(handles, k, batch_size(job, len(handles), k, threads), guessing)
            handles = handles[counts[job.numbers(handles)] < 0]
        if len(handles):
            job.answer(handles, k, batch_size(job, len(handles), k, threads), answers)

    run_job(job, k, context, stop, work)
