"""device="cpu": choose the searcher for the rows, and feed it queries in parts of bounded size."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from nearkin.forks import cached_property, fork_safe_lock
from nearkin.search import inputs
from nearkin.search.arrays import Matrix, Neighbours
from nearkin.search.engines.dense import DenseSearcher
from nearkin.search.engines.few import FewRows
from nearkin.search.engines.graph import search_pairs_once, shortlist_length
from nearkin.search.engines.packing import PackedRows
from nearkin.search.engines.projected.packing import pack
from nearkin.search.engines.projected.searcher import ScreenedSearcher
from nearkin.search.engines.protocol import Searcher
from nearkin.search.engines.radius import GraphBuilder, PairOrder, RadiusGraph, count_within
from nearkin.search.engines.scan import Scan, scan_if_uncompiled
from nearkin.search.engines.single import Single, SingleWalk
from nearkin.search.kernels.select.row_filter import NO_ROW_FILTER, RowFilter
from nearkin.search.metrics import Metric
from nearkin.search.pairwise import few_pairs_within
from nearkin.search.runtime.context import RunContext
from nearkin.search.runtime.jobs import Job, find_nearest
from nearkin.search.runtime.threads import Threads

_CONVERTED_VALUES = 2**23  # Queries that need a copy get it in parts of this size.
_QUERIES_AT_ONCE = 2**22
_GUESSED_K = 96  # From here on, a sample is searched first for a bound.
_GUESSES_AT_ONCE = 2**17
# Up to here, measuring every pair takes less time than building a tree and asking it.
_FEW_ROWS, _FEW_VALUES, _FEW_QUERIES = 128, 2048, 256

_ending_scan = fork_safe_lock()


class CpuEngine:
    """The `Engine` for device="cpu"."""

    _scan: Scan | None = None  # It answers for as long as compiling would not pay.
    _few: FewRows | None = None  # These are packed only once a search needs that.
    _single: Single | None = None
    _sparse = False

    def __init__(self, rows: Matrix | PackedRows, metric: Metric, threads: Threads) -> None:
        self._metric = metric
        self._sparse = inputs.is_sparse(rows)
        self._threads = threads
        self.shape = tuple((rows.stored if isinstance(rows, PackedRows) else rows).shape)
        if isinstance(rows, PackedRows):
            self.packed = rows
        elif scan := scan_if_uncompiled(rows, metric):
            self._scan = scan
        elif self._sparse:
            self._searcher = self._sparse_searcher(rows)
        elif len(rows) <= _FEW_ROWS and len(rows) * self.shape[1] <= _FEW_VALUES:
            self._few = FewRows.of(metric.checked(rows, "points"), metric)
        else:
            self.packed = pack(rows, metric, threads)

    @cached_property
    def packed(self) -> PackedRows | None:
        """The tree and codes of dense rows."""
        return None if self._sparse else pack(self.points(), self._metric, self._threads)

    @cached_property
    def _searcher(self) -> Searcher:
        if self.packed is None:
            return self._sparse_searcher(self.points())
        kind = DenseSearcher if self.packed.screen is None else ScreenedSearcher
        return kind(self.packed, self._metric)

    def _sparse_searcher(self, rows: Matrix) -> Searcher:
        from nearkin.search.engines.sparse import SparseSearcher  # SciPy is slow to import.

        return SparseSearcher(rows, self._metric, self._threads)

    def _end_scan(self) -> None:
        with _ending_scan:  # Threads arrive together, and each would build a copy.
            self._searcher  # noqa: B018  It is built from the scan's rows.
            self._scan = None

    @property
    def nbytes(self) -> int:
        return (self._scan or self._searcher).nbytes

    @property
    def is_few(self) -> bool:
        return self._few is not None

    def on_cpu(self) -> "CpuEngine":
        return self

    def points(self, chosen: np.ndarray | None = None) -> Matrix:
        """A copy of the rows, or of those with the chosen numbers."""
        if scan := self._scan:
            return scan.points.copy() if chosen is None else scan.points[chosen]
        return (self._few or self._searcher).points(chosen)

    def search(
        self,
        queries: Matrix,
        count: int,
        k: int,
        context: RunContext,
        row_filter: RowFilter = NO_ROW_FILTER,
        bounds: np.ndarray | None = None,
    ) -> Neighbours:
        """As `Engine.search`, among the rows that pass the filter and are within `bounds`."""
        if scan := self._scan:
            if found := scan.search(queries, count, k, context, row_filter, bounds):
                return found
            self._end_scan()
        distances = np.empty((count, k))
        rows = np.empty((count, k), np.int64)
        unfiltered = bounds is None and not row_filter.kinds
        if queries is None and unfiltered and self._search_pairs_once((distances, rows), context):
            return distances, rows
        guessing = k >= _GUESSED_K and unfiltered
        for part, job in self._jobs(queries, context, row_filter):
            guesses = None
            if guessing:
                asked = None if queries is None else queries[part]
                guesses = self._guess(asked, k, context.threads)
            limits = None if bounds is None else bounds[part]
            find_nearest(job, (distances[part], rows[part]), context, guesses, limits)
        return distances, rows

    def single(self) -> Single | None:
        """The quick way to answer one dense query, unless the rows are sparse or not indexed."""
        if self._single is None and not (self._sparse or self._scan):
            self._single = self._few or SingleWalk(
                cast(DenseSearcher, self._searcher), self._metric
            )
        return self._single

    def extended(self, rows: np.ndarray) -> "CpuEngine | None":
        """An engine with these checked rows too, if all are so few that they need no tree yet."""
        if not (few := self._few and self._few.extended(rows)):
            return None
        engine = CpuEngine.__new__(CpuEngine)
        engine._metric = self._metric
        engine._threads = self._threads
        engine._few = engine._single = few
        engine.shape = few.rows.shape
        return engine

    def _search_pairs_once(self, found: Neighbours, context: RunContext) -> bool:
        """Fill in every row's neighbours with each pair bounded once, if that is quicker."""
        packed, k = self.packed, found[1].shape[1]
        silent = RunContext(context.threads, None, exact=True)

        def search(queries: np.ndarray, count: int) -> np.ndarray:
            rows = self.search(queries, len(queries), count, silent)[1]
            return self.points(rows.clip(max=self.shape[0] - 1))  # A damaged file can leave gaps.

        length = packed and shortlist_length(packed, self._metric, k, context, search)
        if packed is None or not length:
            return False
        unproven = search_pairs_once(packed, self._metric, length, found, context)
        if len(unproven):
            find_nearest(self._searcher.own_job()._replace(order=unproven), found, silent)
        return True

    def _guess(self, queries: Matrix | None, k: int, threads: Threads) -> np.ndarray | None:
        """For a large k, distances that are likely a little beyond each query's k-th.

        Without them a search measures about k rows each time it doubles the rows it has seen.
        """
        searcher = self._searcher
        n_rows = self.shape[0]
        count = n_rows if queries is None else queries.shape[0]
        if not isinstance(searcher, DenseSearcher) or n_rows < 8 * k or count * k < n_rows // 8:
            return None
        expected = min(k // 12, 24)  # Sampled rows among the k nearest.
        rank = int(expected + 2.3 * expected**0.5)  # That, plus 2.3 standard deviations.
        sample = CpuEngine(searcher.every(k // expected), self._metric, threads)
        asked = searcher.every(1) if queries is None else queries
        context = RunContext(threads, None)
        guesses = np.empty(count)
        for first in range(0, count, _GUESSES_AT_ONCE):
            part = slice(first, min(first + _GUESSES_AT_ONCE, count))
            distances, _ = sample.search(asked[part], part.stop - first, rank, context)
            guesses[searcher.row_numbers(part) if queries is None else part] = distances[:, -1]
        return guesses

    def within(
        self,
        queries: Matrix,
        radii: np.ndarray,
        order: PairOrder,
        context: RunContext,
        row_filter: RowFilter = NO_ROW_FILTER,
    ) -> RadiusGraph:
        """The rows that pass the filter and are within each query's radius."""
        if scan := self._scan:
            if found := scan.within(queries, radii, order, context, row_filter):
                return found
            self._end_scan()
        plain = queries is not None and not row_filter.kinds and context.advance is None
        if self._few is not None and plain and len(radii) <= _FEW_QUERIES:
            queries = self._metric.checked(queries, "queries")
            by_row = order != PairOrder.DISTANCE
            return few_pairs_within(queries, self._few.rows, self._metric, radii, by_row)
        graph = GraphBuilder(len(radii), self.shape[0], order)
        for part, job in self._jobs(queries, context, row_filter):
            graph.add(job, part.start, radii[part], context)
        return graph.finish()

    def count(
        self,
        queries: Matrix,
        radii: np.ndarray,
        context: RunContext,
        row_filter: RowFilter = NO_ROW_FILTER,
        own: np.ndarray | None = None,
    ) -> np.ndarray:
        """How many rows `within` finds for each query, not counting its `own` if it has one."""
        if scan := self._scan:
            if (found := scan.count(queries, radii, context, row_filter, own)) is not None:
                return found
            self._end_scan()
        counts = np.empty(len(radii), np.int64)
        for part, job in self._jobs(queries, context, row_filter):
            counts[part] = count_within(
                job, radii[part], own if own is None else own[part], context
            )
        return counts

    def _jobs(
        self, queries: Matrix, context: RunContext, row_filter: RowFilter
    ) -> Iterator[tuple[slice, Job]]:
        if queries is None:
            yield slice(0, None), self._searcher.own_job()
            return
        count, width = queries.shape
        as_it_is = inputs.is_storable(queries) or (self._sparse and inputs.is_sparse(queries))
        step = _QUERIES_AT_ONCE if as_it_is else _CONVERTED_VALUES // width + 1
        for first in range(0, count, step):
            part = slice(first, first + step)
            asked = queries if count <= step else queries[part]  # A sparse slice is a copy.
            part_filter = row_filter.for_queries(part)
            yield part, self._searcher.job(asked, first, context.threads, part_filter)
