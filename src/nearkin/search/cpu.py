"""device="cpu": choose the engine for the rows, and feed it queries in parts of bounded size."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.search import inputs
from nearkin.search.dense import DenseEngine
from nearkin.search.jobs import Job, find_nearest
from nearkin.search.kernels.sieve import NO_SIEVE, Sieve
from nearkin.search.metrics import Metric
from nearkin.search.pacing import Pace
from nearkin.search.packing import Packed, pack
from nearkin.search.pairwise import few_pairs_within
from nearkin.search.radius import Graph, Pairs
from nearkin.search.threads import Threads

_CONVERTED_VALUES = 2**23  # Queries that need a copy get it in parts of this size.
_QUERIES_AT_ONCE = 2**22
_GUESSED_K, _GUESSES_AT_ONCE = 96, 2**17
# Up to here, measuring every pair takes less time than building a tree and asking it.
_FEW_ROWS, _FEW_VALUES, _FEW_QUERIES = 128, 2048, 256


class CpuSearch:
    def __init__(self, rows: Any, metric: Metric, threads: Threads) -> None:
        """`rows` are a matrix, or are `Packed` already."""
        self._metric, self._sparse = metric, inputs.is_sparse(rows)
        self._few: np.ndarray | None = None  # These are packed only once a search needs that.
        self.shape = tuple((rows.stored if type(rows) is Packed else rows).shape)
        if self._sparse:
            from nearkin.search.sparse import SparseEngine  # SciPy takes a while to import.

            self.packed, self._engine = None, SparseEngine(rows, metric)
        elif type(rows) is Packed:
            self.packed = rows
        elif len(rows) <= _FEW_ROWS and len(rows) * self.shape[1] <= _FEW_VALUES:
            self._few = metric.checked(rows, "points").copy()
        else:
            self.packed = pack(rows, metric, threads)

    @cached_property
    def packed(self) -> Packed | None:
        return pack(self._few, self._metric, 1)

    @cached_property
    def _engine(self) -> Any:
        return self.packed and DenseEngine(self.packed, self._metric)

    @property
    def nbytes(self) -> int:
        if (packed := self.packed) is None:
            return int(self._engine.nbytes)
        return packed.stored.nbytes + sum(getattr(part, "nbytes", 0) for part in packed.tree)

    def on_cpu(self) -> "CpuSearch":
        return self

    def points(self, chosen: np.ndarray | None = None) -> Any:
        """A copy of the rows, or of those with the chosen numbers."""
        if self._few is not None:
            return self._few.copy() if chosen is None else self._few[chosen]
        return self._engine.points(chosen)

    def search(
        self,
        queries: Any,
        count: int,
        k: int,
        pace: Pace,
        sieve: Sieve = NO_SIEVE,
        bounds: np.ndarray | None = None,
    ) -> tuple[Any, Any]:
        distances, rows = np.empty((count, k)), np.empty((count, k), np.int64)
        guessing = k >= _GUESSED_K and bounds is None and not sieve.kinds
        for part, job in self._jobs(queries, pace, sieve):
            guesses = None
            if guessing:
                guesses = self._guess(None if queries is None else queries[part], k, pace.threads)
            limits = None if bounds is None else bounds[part]
            find_nearest(job, (distances[part], rows[part]), pace, guesses, limits)
        return distances, rows

    def _guess(self, queries: Any, k: int, threads: Threads) -> np.ndarray | None:
        """For a large k, distances that are likely a little beyond each query's k-th.

        Without them a search measures about k rows each time it doubles the rows it has seen.
        """
        n_rows = self.shape[0]
        count = n_rows if queries is None else queries.shape[0]
        if self._sparse or n_rows < 8 * k or count * k < n_rows // 8:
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

    def within(
        self, queries: Any, radii: np.ndarray, by_row: bool, pace: Pace, sieve: Sieve = NO_SIEVE
    ) -> Pairs:
        plain = queries is not None and not sieve.kinds and pace.advance is None
        if self._few is not None and plain and len(radii) <= _FEW_QUERIES:
            queries = self._metric.checked(queries, "queries")
            return few_pairs_within(queries, self._few, self._metric, radii, by_row)
        graph = Graph(len(radii), self.shape[0], by_row)
        for part, job in self._jobs(queries, pace, sieve):
            graph.add(job, part.start, radii[part], pace)
        return graph.finish()

    def _jobs(self, queries: Any, pace: Pace, sieve: Sieve) -> Iterator[tuple[slice, Job]]:
        if queries is None:
            yield slice(0, None), self._engine.own_job()
            return
        count, width = queries.shape
        as_it_is = inputs.is_storable(queries) or (self._sparse and inputs.is_sparse(queries))
        step = _QUERIES_AT_ONCE if as_it_is else _CONVERTED_VALUES // width + 1
        for first in range(0, count, step):
            part = slice(first, first + step)
            some, sifting = queries, sieve
            if count > step:
                some, sifting = queries[part], sieve._replace(query_groups=sieve.query_groups[part])
            yield part, self._engine.job(some, first, pace.threads, sifting)
