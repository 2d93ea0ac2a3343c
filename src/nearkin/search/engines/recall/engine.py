"""Choose for each request how early its queries stop. docs/recall.md has the reasoning."""

import weakref
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.search.arrays import Matrix, Neighbours
from nearkin.search.engines.cpu import CpuEngine
from nearkin.search.engines.packing import PackedRows
from nearkin.search.engines.projected.packing import pack
from nearkin.search.engines.recall import tuning
from nearkin.search.engines.recall.clustering import pack_in_clusters
from nearkin.search.engines.recall.searcher import ClusterSearcher, Plan, ScreenedClusterSearcher
from nearkin.search.engines.recall.single import SingleProbe
from nearkin.search.engines.single import Single
from nearkin.search.inputs import as_storable
from nearkin.search.kernels.select.row_filter import NO_ROW_FILTER, RowFilter
from nearkin.search.kernels.select.selection import NO_ROW
from nearkin.search.metrics import Metric
from nearkin.search.runtime.context import RunContext
from nearkin.search.runtime.jobs import find_nearest
from nearkin.search.runtime.threads import Threads

_LEAST_COLUMNS, _LEAST_ROWS, _LEAST_VALUES = 16, 4096, 2**19  # Below these, exact is as quick.
_MOST_VISITED = 1 / 3  # Of the cells. Beyond it, the exact search's larger cells are as quick.
_USUAL_K = 20
_LEAST_CONFIRMED = 10
_ALWAYS_TUNED = 2048  # Queries.
_ROWS_PER_NEIGHBOUR = 16  # A larger k is searched exactly.
_CONFIRMING_COST = 3  # How many times its planned cells a query that confirms usually pays for.
_RANKS_AT_ONCE = 2**21


def gains_from_recall(n_rows: int, width: int) -> bool:
    """Whether rows of this shape can be searched sooner with a recall than exactly."""
    return width >= _LEAST_COLUMNS and n_rows >= _LEAST_ROWS and n_rows * width >= _LEAST_VALUES


def build_engine(
    matrix: Matrix, metric: Metric, recall: float, threads: Threads, first_row: int = 0
) -> CpuEngine:
    """A `RecallEngine`, or an exact one if the rows have too little structure to gain by it."""
    points = metric.checked(as_storable(matrix), "points", first_row)
    engine = RecallEngine(pack_in_clusters(points, metric, threads), metric, recall)
    if engine.pays(threads):
        return engine
    del engine  # Its copy of the rows goes before the next is made.
    return CpuEngine(pack(points, metric, threads), metric, threads)


class _Usual(NamedTuple):
    """What a sample of the rows shows about searching them among each other, for one k."""

    cells: int  # So many reach the recall.
    distance: float  # Under dot, few rows have their k-th neighbour further away.
    clearance: float  # Most rows have more after those cells.


class RecallEngine(CpuEngine):
    """A `CpuEngine` whose k-nearest searches may miss a share of the true neighbours."""

    _searcher: ClusterSearcher

    def __init__(self, packed: PackedRows, metric: Metric, recall: float) -> None:
        super().__init__(packed, metric, 1)
        kind = ClusterSearcher if packed.screen is None else ScreenedClusterSearcher
        self._searcher = kind(packed, metric)
        self._recall = recall
        self._most_k = self.shape[0] // _ROWS_PER_NEIGHBOUR
        # Those that confirm look for so many rows that one of them stands for the share to spare.
        distinct = max(round(1 / (1 - recall)), _LEAST_CONFIRMED)
        self._confirmed_k = round(distinct * self.shape[0] / packed.distinct)
        self._own_truth = np.empty((0, 0)), np.empty((0, 0), np.int64)
        self._usual_by_k: dict[int, _Usual] = {}

    def single(self) -> Single:
        if self._single is None:
            # The planner must not keep the engine, and its rows, alive in a cycle.
            planner = partial(RecallEngine._plan_for_one, weakref.proxy(self))
            self._single = SingleProbe(self._searcher, self._metric, planner)
        return self._single

    def _plan_for_one(self, query: np.ndarray, k: int) -> tuple[int, Plan] | None:
        """How many rows `search` would seek for this query and how, unless it would be exact."""
        sought = max(k, self._confirmed_k)
        if sought > self._most_k:
            return None
        plan = self._confirming_plan(query.reshape(1, -1), self._usual(sought, 1))
        return (sought, plan) if plan.cells < self._searcher.n_cells else None

    def _confirming_plan(self, queries: np.ndarray, usual: _Usual) -> Plan:
        limits = np.empty(len(queries))
        limits[:] = usual.distance
        if self._metric.signed:
            zeros, scales = self._units(queries)
            limits = zeros + limits * scales
        return Plan(max(usual.cells, 2), limits, usual.clearance)

    def pays(self, threads: Threads) -> bool:
        """Whether queries like the rows themselves can leave out most cells."""
        return self._usual(_USUAL_K, threads).cells <= _MOST_VISITED * self._searcher.n_cells

    def search(
        self,
        queries: Matrix,
        count: int,
        k: int,
        context: RunContext,
        row_filter: RowFilter = NO_ROW_FILTER,
        bounds: np.ndarray | None = None,
    ) -> Neighbours:
        """Unless the search is exact, rows beyond `bounds` may be given too."""
        if count and k <= self._most_k and not context.exact:
            checked = None if queries is None else self._metric.checked(queries, "queries")
            plan = self._plan(checked, k, context.threads, row_filter)
            sought = max(k, self._confirmed_k) if plan.confirms else k
            # An exact search of all rows against each other bounds each pair only once.
            most_cells = self._searcher.n_cells / (2 if queries is None else 1)
            if plan.cells < most_cells and sought <= self._most_k:
                distances, rows = self._probe(checked, count, sought, plan, context, row_filter)
                return np.ascontiguousarray(distances[:, :k]), np.ascontiguousarray(rows[:, :k])
        return super().search(queries, count, k, context, row_filter, bounds)

    def _plan(
        self, queries: np.ndarray | None, k: int, threads: Threads, row_filter: RowFilter
    ) -> Plan:
        if queries is None:
            return Plan(self._usual(k, threads).cells)
        count = len(queries)
        n_cells = self._searcher.n_cells
        if count < _ALWAYS_TUNED:
            usual = self._usual(min(max(k, self._confirmed_k), self._most_k), threads)
            confirming_cost = count * min(_CONFIRMING_COST * usual.cells, n_cells / 2)
            if confirming_cost < tuning.sample_size(count) * n_cells:
                return self._confirming_plan(queries, usual)
        sample = tuning.sample_of(count)
        _, ranks = self._truth(queries[sample], k, threads, row_filter.for_queries(sample))
        # The nearest row may be the query itself, which the caller then drops.
        views = (ranks, ranks[:, 1:]) if k > 1 else (ranks,)
        return Plan(max(tuning.cells_needed(view, n_cells, self._recall) for view in views))

    def _usual(self, k: int, threads: Threads) -> _Usual:
        if k not in self._usual_by_k:
            sample = self.points(tuning.sample_of(self.shape[0]))
            distances, ranks = self._own_truth
            if ranks.shape[1] <= k:  # Each row is its own first neighbour.
                distances, ranks = self._own_truth = self._truth(
                    sample, k + 1, threads, NO_ROW_FILTER
                )
            cells = tuning.cells_needed(ranks[:, 1 : k + 1], self._searcher.n_cells, self._recall)
            clearances = self._searcher.clearances(sample, distances[:, k], max(cells, 2), threads)
            furthest = np.inf
            if self._metric.signed:
                zeros, scales = self._units(sample)
                furthest = tuning.furthest_usual((distances[:, k] - zeros) / scales)
            self._usual_by_k[k] = _Usual(cells, furthest, tuning.usual_clearance(clearances))
        return self._usual_by_k[k]

    def _units(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The zero and the scale that make queries' distances under dot comparable."""
        to_middle = -np.einsum("ij,j->i", queries, self._searcher.middle)
        squares = np.einsum("ij,ij->i", queries, queries, dtype=np.float64)
        return to_middle, np.sqrt(squares).clip(2.0**-500, 2.0**500)

    def _truth(
        self, queries: np.ndarray, k: int, threads: Threads, row_filter: RowFilter
    ) -> tuple[np.ndarray, np.ndarray]:
        """The distances to each query's k true neighbours, and where it ranks their cells."""
        searcher = self._searcher
        context = RunContext(threads, None)
        distances, rows = super().search(queries, len(queries), k, context, row_filter)
        ranked = searcher.nearest_cells(queries, searcher.n_cells, threads)
        rank_of_cell = ranked.cells.argsort(axis=1)
        ranks = np.take_along_axis(rank_of_cell, searcher.cells_of(rows), axis=1)
        return distances, np.where(rows < NO_ROW, ranks, searcher.n_cells - 1)

    def _probe(
        self,
        queries: np.ndarray | None,
        count: int,
        k: int,
        plan: Plan,
        context: RunContext,
        row_filter: RowFilter,
    ) -> Neighbours:
        found = np.empty((count, k)), np.empty((count, k), np.int64)
        step = _RANKS_AT_ONCE // plan.ranked + 1
        for first in range(0, count, step):
            part = slice(first, first + step)
            job = self._searcher.probing_job(queries, part, plan, context.threads, row_filter)
            find_nearest(job, found, context)
        return found
