"""Search by measuring every pair, while that is quicker than compiling the real search.

The metric's own function gives the distances, so the answers are the same to the last bit.
"""

from collections.abc import Callable
from time import thread_time

import numpy as np

from nearkin.search import inputs
from nearkin.search.arrays import Matrix, Neighbours
from nearkin.search.engines.radius import PairOrder, RadiusGraph, refuse_pairs
from nearkin.search.kernels.jit import compile_budget
from nearkin.search.kernels.select.row_filter import GROUPS, MASK, RowFilter
from nearkin.search.kernels.select.selection import NO_ROW
from nearkin.search.kernels.select.sorting import LAST_KEY
from nearkin.search.kernels.sparse.pairs import Sparse
from nearkin.search.kernels.sparse.search import find
from nearkin.search.kernels.tree import walk
from nearkin.search.metrics import Metric
from nearkin.search.pairwise import checked_rows, graph_of, measure_pairs
from nearkin.search.runtime.context import RunContext
from nearkin.search.runtime.first_run import CompileBudget
from nearkin.search.segments.merging import gather_lines

_MOST_VALUES = 2**22  # Whoever indexes more is better served by waiting for the compiler now.
_VALUES_AT_ONCE = 2**22  # Read for one block of queries.
_NO_DISTANCE = np.int64(LAST_KEY).view(np.float64)  # The NaN that the compiled search reports.

# Takes a span of the queries, their distances to all rows, and which rows each may have.
_BlockHandler = Callable[[slice, np.ndarray, np.ndarray], None]


def scan_if_uncompiled(rows: Matrix, metric: Metric) -> "Scan | None":
    """A scan of the rows, unless their search is compiled already or is due to be."""
    if sparse := inputs.is_sparse(rows):
        budget = compile_budget(find, Sparse)
        n_values = rows.nnz + rows.shape[0]
    else:
        budget = compile_budget(walk.search, type(metric.filter_for(rows)))
        n_values = rows.shape[0] * rows.shape[1]
    if budget is None or n_values > _MOST_VALUES or not budget.covers():
        return None
    return Scan(checked_rows(rows, metric, "points", sparse).copy(), metric, budget)


class Scan:
    """Answers as `CpuEngine` does, or with None if compiling would be quicker."""

    def __init__(self, points: Matrix, metric: Metric, budget: CompileBudget) -> None:
        self.points = points
        self._metric = metric
        self._budget = budget
        self._sparse = inputs.is_sparse(points)
        self.nbytes: int = 12 * points.nnz if self._sparse else points.nbytes

    def search(
        self,
        queries: Matrix | None,
        count: int,
        k: int,
        context: RunContext,
        row_filter: RowFilter,
        bounds: np.ndarray | None,
    ) -> Neighbours | None:
        distances = np.empty((count, k))
        rows = np.empty((count, k), np.int64)
        last = min(k, self.points.shape[0]) - 1

        def keep_nearest(span: slice, matrix: np.ndarray, eligible: np.ndarray) -> None:
            matrix[~eligible] = np.nan
            limits = np.partition(matrix, last, axis=1)[:, last]
            if bounds is not None:
                limits = np.fmin(limits, bounds[span])
            # NaN ranks last, so as a limit it lets every row through.
            near = (matrix <= limits[:, None]) | np.isnan(limits)[:, None]
            distances[span], rows[span] = _first_of(graph_of(matrix, near & eligible, False), k)

        finished = self._measure(queries, count, context, row_filter, keep_nearest)
        return (distances, rows) if finished else None

    def within(
        self,
        queries: Matrix | None,
        radii: np.ndarray,
        order: PairOrder,
        context: RunContext,
        row_filter: RowFilter,
    ) -> RadiusGraph | None:
        shape = len(radii), self.points.shape[0]
        graphs = []

        def keep_within(span: slice, matrix: np.ndarray, eligible: np.ndarray) -> None:
            inside = (matrix <= radii[span, None]) & eligible
            if order == PairOrder.LATER_ROWS:
                inside = np.triu(inside, span.start)
            graph = graph_of(matrix, inside, order != PairOrder.DISTANCE)
            graphs.append((np.arange(span.start, span.stop), graph))
            if span.start == 0:  # The first block tells how many pairs to expect.
                refuse_pairs(len(graph.data) * len(radii) // len(matrix), 0.5)

        if not self._measure(queries, len(radii), context, row_filter, keep_within):
            return None
        return gather_lines(graphs, shape)

    def count(
        self,
        queries: Matrix | None,
        radii: np.ndarray,
        context: RunContext,
        row_filter: RowFilter,
        own: np.ndarray | None,
    ) -> np.ndarray | None:
        counts = np.empty(len(radii), np.int64)

        def count_within(span: slice, matrix: np.ndarray, eligible: np.ndarray) -> None:
            if own is not None:
                eligible &= np.arange(matrix.shape[1]) != own[span, None]
            counts[span] = ((matrix <= radii[span, None]) & eligible).sum(axis=1)

        finished = self._measure(queries, len(radii), context, row_filter, count_within)
        return counts if finished else None

    def _measure(
        self,
        queries: Matrix | None,
        count: int,
        context: RunContext,
        row_filter: RowFilter,
        handle: _BlockHandler,
    ) -> bool:
        """Hand over one block of queries after another, unless their pace will break the budget."""
        if not self._budget.covers():
            return False
        n_rows, width = self.points.shape
        n_values = self.points.nnz if self._sparse else n_rows * width
        step = _VALUES_AT_ONCE // (n_values + 16 * n_rows) + 1
        own = queries is None
        asked = self.points if queries is None else queries
        self._load_formula()
        began = before = thread_time()
        for first in range(0, count, step):
            span = slice(first, min(first + step, count))
            block = checked_rows(asked[span], self._metric, "queries", self._sparse, first)
            matrix = measure_pairs(block, self.points, self._metric, threads=1)
            handle(span, matrix, _eligible(span, n_rows, own, row_filter))
            now = thread_time()
            self._budget.spend(now - before)
            before = now
            ahead = (now - began) * (count - span.stop) / span.stop
            if span.stop < count and not self._budget.covers(ahead):
                if context.advance:
                    context.advance(-first)  # The compiled search starts again.
                return False
            if context.advance:
                context.advance(span.stop - first)
        return True

    def _load_formula(self) -> None:
        """Compiling the metric's own function must not count towards a block's pace."""
        one_row = self.points[:1]
        measure_pairs(one_row, one_row, self._metric, threads=1)


def _eligible(span: slice, n_rows: int, own: bool, row_filter: RowFilter) -> np.ndarray:
    """Which rows each query of the span may have."""
    eligible = np.ones((span.stop - span.start, n_rows), bool)
    if own:
        np.fill_diagonal(eligible[:, span], False)
    if row_filter.kinds & MASK:
        eligible &= row_filter.allowed.view(bool)
    if row_filter.kinds & GROUPS:
        eligible &= row_filter.groups != row_filter.query_groups[span, None]
    return eligible


def _first_of(graph: RadiusGraph, k: int) -> Neighbours:
    """Each query's first k entries, with NaN and NO_ROW in the places that it has none for."""
    places = graph.indptr[:-1, None] + np.arange(k)
    places[places >= graph.indptr[1:, None]] = -1
    distances = np.append(np.where(np.isnan(graph.data), _NO_DISTANCE, graph.data), np.nan)
    return distances[places], np.append(graph.indices, NO_ROW)[places]
