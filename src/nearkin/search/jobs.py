"""Spread a search over threads and gather its results, whichever engine answers it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin.search.kernels.selection import Answers, unpack
from nearkin.search.threads import BRIEF, WORTH_THREADS, run_tasks, stretches, usable_threads

_NO_RADII, _NO_COUNTS = np.empty(0), np.empty(0, np.int32)
_WORKING_BYTES = 2**27  # For all threads together.
_MOST_PER_TASK = 2**14  # Keeps progress moving.
_FIRST_RADIUS_K = 256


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


def _spread(
    job: Job, k: int, pace: Pace, stop: np.ndarray, work: Callable[[np.ndarray, int], Any]
) -> list[Any]:
    """Return work(handles, threads) for stretches of the job's queries."""
    count = len(job.order)
    cost = count * (job.cost + 40 * k)
    if cost < WORTH_THREADS and pace.advance is None:
        return [work(job.order, 1)]
    threads = usable_threads(pace.threads)
    rounds = min(-(-count // (job.batch * threads)), 8, int(cost / WORTH_THREADS / threads) + 1)
    most = max(job.batch, min(_MOST_PER_TASK, int(1e9 / job.cost)))
    parts = threads * max(rounds, -(-count // (most * threads)))
    tasks = [job.order[first:last] for first, last in stretches(count, parts)]
    advance = pace.advance
    on_done = None if advance is None else lambda task: advance(len(task))
    watched = stop if cost > BRIEF or advance else None
    return run_tasks(lambda task: work(task, threads), tasks, threads, watched, on_done)


def _batch(job: Job, count: int, k: int, threads: int) -> int:
    return max(1, min(job.batch, count, _WORKING_BYTES // threads // (32 * k + 8192)))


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
            job.answer(handles, k, _batch(job, len(handles), k, threads), guessing)
            handles = handles[counts[job.numbers(handles)] < 0]
        job.answer(handles, k, _batch(job, len(handles), k, threads), answers)

    _spread(job, k, pace, stop, work)


def find_within(job: Job, radii: np.ndarray, n_rows: int, by_row: bool, pace: Pace) -> Any:
    """The CSR array of the rows within each query's radius.

    This is a search for k rows that starts with the radius as its bound. Queries that have k or
    more are asked again with a larger k.
    """
    from scipy.sparse import csr_array

    counts, stop, pieces = np.zeros(len(radii), np.int32), np.zeros(1, np.int8), []
    usual_k = [min(_FIRST_RADIUS_K, n_rows + 1)]

    def ask(handles: np.ndarray, k: int, threads: int) -> None:
        step = max(1, _WORKING_BYTES // 2 // threads // (16 * k))
        for first in range(0, len(handles), step):
            some = handles[first : first + step]
            found = np.empty((len(some), k)), np.empty((len(some), k), np.int64)
            answers = Answers(*found, radii, counts, 1, 1, int(job.own_rows), int(by_row), stop)
            size = job.answer(some, k, _batch(job, len(some), k, threads), answers)
            if stop[0]:
                return
            numbers = job.numbers(some)
            sizes = counts[numbers]
            pieces.append(
                (
                    numbers,
                    sizes,
                    (found[0].ravel()[:size].copy(), found[1].ravel()[:size].astype(np.int32)),
                )
            )
            if len(again := some[sizes < 0]):
                larger = min(16 * k, n_rows + 1)
                if 4 * len(again) > len(some):
                    usual_k[0] = larger
                ask(again, larger, threads)

    _spread(job, 32, pace, stop, lambda handles, threads: ask(handles, usual_k[0], threads))
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    distances, rows = np.empty(starts[-1]), np.empty(starts[-1], np.int32)
    while pieces:
        unpack(*pieces.pop(), (distances, rows, starts))
    graph = distances, rows, starts.astype(np.int32) if len(rows) < 2**31 else starts
    return csr_array(graph, shape=(len(radii), n_rows))
