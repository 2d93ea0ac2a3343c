"""Spread a search over threads, whichever searcher answers it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.search.arrays import Neighbours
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

_NO_RADII = np.empty(0)
_NO_COUNTS = np.empty(0, np.int32)
NEIGHBOUR_COST = 40  # Rough nanoseconds to deliver one.
WORKING_BYTES = 2**27  # For all threads together.
# Only altered codes can make a search miss a row or meet one twice.
DAMAGED = "The index's file is damaged. Load it without mmap=True to check it, or build it again."
_MOST_PER_TASK = 2**14  # Keeps progress moving.


class Job(NamedTuple):
    """Queries that a searcher has made ready."""

    order: np.ndarray  # The searcher's handles for them, in the best order to answer them in.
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
    cost = len(job.order) * (job.cost + NEIGHBOUR_COST * k)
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
    count = len(job.order)
    threads = usable_threads(context.threads)
    # Several tasks a thread even out the loads, if each is a full batch and worth a thread's while.
    full_batches = -(-count // (job.batch * threads))
    worthwhile = int(cost / WORTH_THREADS / threads) + 1
    tasks_for_balance = min(full_batches, worthwhile, 8)
    # No task takes much over a second.
    largest_task = max(job.batch, min(_MOST_PER_TASK, int(1e9 / job.cost)))
    tasks_for_progress = -(-count // (largest_task * threads))
    parts = threads * max(tasks_for_balance, tasks_for_progress)
    tasks = [job.order[first:last] for first, last in split_range(count, parts)]
    advance = context.advance
    on_done = None if advance is None else lambda task: advance(0 if stop[0] else len(task))
    watched = stop if cost > BRIEF or advance else None
    run_tasks(lambda task: work(task, threads), tasks, threads, watched, on_done)


def batch_size(job: Job, count: int, k: int, threads: int) -> int:
    bytes_per_query = 32 * k + 8192
    return max(1, min(job.batch, count, WORKING_BYTES // threads // bytes_per_query))


def find_nearest(
    job: Job,
    found: Neighbours,
    context: RunContext,
    guesses: np.ndarray | None = None,
    bounds: np.ndarray | None = None,
) -> None:
    """Fill (distances, rows), of k columns each. Places for which there is no row get NO_ROW.

    Guesses at the k-th distances only save time. Rows beyond a query's bound are left out.
    """
    distances, rows = found
    k = rows.shape[1] + job.own_rows
    stop = job.new_stop()
    answers = Answers(
        distances,
        rows,
        radii=_NO_RADII if bounds is None else bounds,
        counts=_NO_COUNTS,
        bounded=int(bounds is not None),
        retries=0,
        packed=0,
        skip_own=int(job.own_rows),
        by_row=0,
        stop=stop,
    )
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
