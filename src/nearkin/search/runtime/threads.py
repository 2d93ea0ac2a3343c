"""Run kernels on a pool of threads that survives a fork and stops promptly on Ctrl-C."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import pairwise
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, TypeVar

import numpy as np

from nearkin.forks import at_fork

Task = TypeVar("Task")
Result = TypeVar("Result")
Threads = int | Callable[[], int | None] | None  # A function is asked only if the job is large.

# Work is counted in rough nanoseconds. Below this, waking threads costs more than it saves.
WORTH_THREADS = 500_000
BRIEF = 5e7  # Work that Ctrl-C can wait for.


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(1024, "nearkin")  # It starts threads only as they are needed.


_pool: ThreadPoolExecutor
_new_pool()
at_fork(after_in_child=_new_pool)


def _start(work: Callable[[], None]) -> Callable[[], object]:
    """Begin `work` on another thread, and return a function that waits for its end."""
    try:
        return _pool.submit(work).exception
    except RuntimeError:  # A pool takes no more once the main thread has ended.
        thread = Thread(target=work, name="nearkin")
        thread.start()
        return thread.join


def _next_of(queue: SimpleQueue[Result]) -> Result:
    while True:  # On Windows, a wait with no time-out ignores Ctrl-C.
        with suppress(Empty):
            return queue.get(timeout=0.1)


@cache
def _count_cores(affinity: int | None) -> int:
    """Within a container's quota. That is read from files, so only when the affinity changes."""
    try:
        from joblib import cpu_count  # Small jobs never need it.
    except RuntimeError:  # It cannot be imported once the main thread has ended.
        return affinity or os.cpu_count() or 1
    return cpu_count()


def usable_threads(requested: Threads) -> int:
    """Every core that the process may use, less where joblib or the user set OMP_NUM_THREADS."""
    if callable(requested):
        requested = requested()
    if requested is not None:
        return requested
    cores = _count_cores(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None)
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(limit))) if limit.isdecimal() else cores


def split_range(count: int, parts: int) -> list[tuple[int, int]]:
    """Cut range(count) into at most `parts` stretches of nearly equal length."""
    parts = max(1, min(parts, count))
    return list(pairwise(count * i // parts for i in range(parts + 1)))


def run_tasks(
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    threads: int,
    stop: np.ndarray | None = None,
    on_done: Callable[[Task], object] | None = None,
) -> list[Result]:
    """Return work(task) for each task, in any order.

    Without `stop` the tasks must be short, and the caller takes its share. With it, the caller
    only waits, so that it notices Ctrl-C and can set stop[0] for the kernels to see.
    """
    waiting = iter(tasks)
    finished = SimpleQueue[Any]()  # Of (task, result, error).

    def take_tasks() -> None:
        for task in waiting:
            try:
                finished.put((task, work(task), None))
            except Exception as error:
                finished.put((task, None, error))
                return

    waits = []
    results = []
    n_workers = min(threads, len(tasks)) - (stop is None)
    try:
        for _ in range(n_workers):
            waits.append(_start(take_tasks))
        if stop is None:
            take_tasks()
        for _ in tasks:
            task, result, error = _next_of(finished)
            if error:
                raise error
            results.append(result)
            if on_done:
                on_done(task)
    except BaseException:
        list(waiting)  # Leaves the workers no more to take.
        if stop is not None:
            stop[0] = 1
        for wait in waits:
            wait()
        raise
    return results


def run_over(
    work: Callable[[int, int], Result], count: int, cost: float, threads: Threads
) -> list[Result]:
    """Call work(first, last) on stretches of range(count) that together cost `cost`."""
    if cost < WORTH_THREADS:
        return [work(0, count)]
    usable = usable_threads(threads)
    # Stretches stay short enough for Ctrl-C, and many enough to even out the threads' loads.
    for_balance = min(4, cost / WORTH_THREADS / usable)
    for_interrupts = cost / BRIEF / usable
    parts = usable * int(max(for_balance, for_interrupts, 1))
    return run_tasks(lambda stretch: work(*stretch), split_range(count, parts), usable)
