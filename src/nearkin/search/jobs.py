"""Spread a search over threads, whichever engine answers it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.selection import Answers
from nearkin.search.threads import BRIEF, WORTH_THREADS, run_tasks, stretches, usable_threads

_NO_RADII, _NO_COUNTS = np.empty(0), np.empty(0, np.int32)
WORKING_BYTES = 2**27  # For all threads together.
_MOST_PER_TASK = 2**14  # Keeps progress moving.


class Job(NamedTuple):
    """Queries that an engine has made ready."""

    order: np.ndarray  # The engine's handles for them, in the best order to answer them in.
    numbers: Callable[[np.ndarray], np.ndarray]  # The query numbers behind some handles.
    answer: Callable[[np.ndarray, int, int, Answers], int]  # (handles, k, batch, answers)
    batch: int  # How many queries are best answered together.
    cost: float  # Rough nanoseconds for one query, besides those for each neighbour.
    own_rows: bool  # They are the index's rows, each to be left out of its own answer.


class Pace(NamedTuple):
    threads: int | None
    advance: Callable[[int], None] | None  # Told how many more queries are done.


def spread(
    job: Job, k: int, pace: Pace, stop: np.ndarray, work: Callable[[np.ndarray, int], None]
) -> None:
    """Call work(handles, threads) for stretches of the job's queries."""
    count = len(job.order)
    cost = count * (job.cost + 40 * k)
    if cost < WORTH_THREADS and pace.advance is None:
        work(job.order, 1)
        return
    threads = usable_threads(pace.threads)
    rounds = min(-(-count // (job.batch * threads)), 8, int(cost / WORTH_THREADS / threads) + 1)
    most = max(job.batch, min(_MOST_PER_TASK, int(1e9 / job.cost)))
    parts = threads * max(rounds, -(-count // (most * threads)))
    tasks = [job.order[first:last] for first, last in stretches(count, parts)]
    advance = pace.advance
    on_done = None if advance is None else lambda task: advance(len(task))
    watched = stop if cost > BRIEF or advance else None
    run_tasks(lambda task: work(task, threads), tasks, threads, watched, on_done)


def batch_size(job: Job, count: int, k: int, threads: int) -> int:
    return max(1, min(job.batch, count, WORKING_BYTES // threads // (32 * k + 8192)))


def find_nearest(
    job: Job, distances: np.ndarray, rows: np.ndarray, pace: Pace, guesses: np.ndarray | None
) -> None:
    """Fill the two (queries, k) arrays. Guesses at the k-th distances only save time."""
    k, stop = rows.shape[1] + job.own_rows, np.zeros(1, np.int8)
    answers = Answers(distances, rows, _NO_RADII, _NO_COUNTS, 0, 0, int(job.own_rows), 0, stop)
    if guesses is not None:
        counts = np.zeros(len(rows), np.int32)
        guessing = answers._replace(radii=guesses, counts=counts, bounded=1)

    def work(handles: np.ndarray, threads: int) -> None:
        if guesses is not None:
            job.answer(handles, k, batch_size(job, len(handles), k, threads), guessing)
            handles = handles[counts[job.numbers(handles)] < 0]
        if len(handles):
            job.answer(handles, k, batch_size(job, len(handles), k, threads), answers)

    spread(job, k, pace, stop, work)
