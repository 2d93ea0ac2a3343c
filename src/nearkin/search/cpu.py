"""device="cpu": choose the engine for the rows, and feed it queries in parts of bounded size."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.search import inputs
from nearkin.search.dense import DenseEngine
from nearkin.search.jobs import Job, Pace, find_nearest
from nearkin.search.metrics import Metric
from nearkin.search.radius import Graph

_CONVERTED_VALUES = 2**23  # Queries that need a copy get it in parts of this size.
_QUERIES_AT_ONCE = 2**22
_GUESSED_K, _GUESSES_AT_ONCE = 96, 2**17


class CpuSearch:
    def __init__(self, matrix: Any, metric: Metric, threads: int | None) -> None:
        self.shape, self._sparse = tuple(matrix.shape), inputs.is_sparse(matrix)
        self._metric = metric
        self._engine: Any
        if self._sparse:
            from nearkin.search.sparse import SparseEngine  # SciPy takes a while to import.

            self._engine = SparseEngine(matrix, metric)
        else:
            self._engine = DenseEngine(matrix, metric, threads)

    def points(self) -> Any:
        return self._engine.points()

    def search(self, queries: Any, count: int, k: int, pace: Pace) -> tuple[Any, Any]:
        distances, rows = np.empty((count, k)), np.empty((count, k), np.int64)
        guesses = self._guess(queries, count, k, pace.threads)
        for part, job in self._jobs(queries, pace):
            some = None if guesses is None else guesses[part]
            find_nearest(job, distances[part], rows[part], pace, some)
        return distances, rows

    def _guess(self, queries: Any, count: int, k: int, threads: int | None) -> np.ndarray | None:
        """For a large k, distances that are likely a little beyond each query's k-th.

        Without them a search measures about k rows each time it doubles the rows it has seen.
        """
        n_rows = self.shape[0]
        if k < _GUESSED_K or self._sparse or n_rows < 8 * k or count * k < n_rows // 8:
            return None
        expected = min(k // 12, 24)  # Sampled rows among the k nearest.
        sample = CpuSearch(self._engine.every(k // expected), self._metric, threads)
        rank, guesses = int(expected + 2.3 * expected**0.5), np.empty(count)
        asked = self._engine.every(1) if queries is None else queries
        for first in range(0, count, _GUESSES_AT_ONCE):
            part = slice(first, min(first + _GUESSES_AT_ONCE, count))
            distances, _ = sample.search(asked[part], part.stop - first, rank, Pace(threads, None))
            guesses[self._engine.row_numbers(part) if queries is None else part] = distances[:, -1]
        return guesses

    def within(self, queries: Any, radii: np.ndarray, by_row: bool, pace: Pace) -> Any:
        graph = Graph(len(radii), self.shape[0], by_row)
        for part, job in self._jobs(queries, pace):
            graph.add(job, part.start, radii[part], pace)
        return graph.finish()

    def _jobs(self, queries: Any, pace: Pace) -> Iterator[tuple[slice, Job]]:
        if queries is None:
            yield slice(0, None), self._engine.own_job()
            return
        count, width = queries.shape
        as_it_is = inputs.is_storable(queries) or (self._sparse and inputs.is_sparse(queries))
        step = _QUERIES_AT_ONCE if as_it_is else _CONVERTED_VALUES // width + 1
        for first in range(0, count, step):
            part = slice(first, first + step)
            yield (
                part,
                self._engine.job(queries if count <= step else queries[part], first, pace.threads),
            )
