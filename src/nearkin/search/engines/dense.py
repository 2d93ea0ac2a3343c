"""The `Searcher` for dense rows: a tree of cells, each coded for the metric's filter."""

import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.forks import cached_property
from nearkin.search.arrays import Matrix
from nearkin.search.engines.packing import PackedRows, by_cell, locate
from nearkin.search.inputs import as_storable, kernel_rows
from nearkin.search.kernels.binding import RepeatedCall
from nearkin.search.kernels.rows import DenseSource, Rows, group_size
from nearkin.search.kernels.select.row_filter import NO_ROW_FILTER, RowFilter
from nearkin.search.kernels.select.selection import Answers, CandidatePool, make_pool
from nearkin.search.kernels.simd.spans import aligned
from nearkin.search.kernels.tree import kdtree, nearby, walk
from nearkin.search.kernels.tree.screening import ScreenedSource
from nearkin.search.metrics import Metric
from nearkin.search.runtime.jobs import Job
from nearkin.search.runtime.threads import Threads

_SPARE_VALUES = 2048  # Working memory for up to so many values is kept between searches.
_FIRST_ROW = np.zeros(1, np.int32)


def search_cost(shape: tuple[int, int], metric: Metric) -> float:
    """Rough nanoseconds for one query."""
    n_rows, n_columns = shape
    if not metric.filters:
        return n_rows * (10 + n_columns)
    width = metric.filter_width or n_columns
    scanned = n_rows if width > 12 else min(n_rows, 200 * 2**width)  # The tree skips the others.
    return 300 + scanned * (width + 16) / 128


def batch_for(width: int) -> int:
    """How many queries are best answered together. A tile has six, so it is a multiple of six."""
    return 72 if width <= 8 else max(6, min(252, 2**19 // width // 6 * 6))


def in_row_order(stored: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Undo the sorting into cells. `order` is a tree's `rows`."""
    return stored.take(_positions_of_rows(order), axis=0)


def _positions_of_rows(order: np.ndarray) -> np.ndarray:
    positions = np.empty(len(order) - 1, np.int32)
    positions[_decoded(order[:-1])] = np.arange(len(positions), dtype=np.int32)
    return positions


def _decoded(rows: np.ndarray) -> np.ndarray:
    """Row numbers, without the inversion that marks a copy of the row before."""
    return rows ^ (rows >> 31)


class Workspace(NamedTuple):
    """One thread's working memory, for batches of one size and one k."""

    source: DenseSource | ScreenedSource
    walk: walk.Walk
    pool: CandidatePool


# By thread: the (k, batch) of its last task, and the memory that this used.
_InUse = dict[int, tuple[tuple[int, int], Workspace]]


class DenseSearcher:
    _scanner = walk.Scanner()

    def __init__(self, packed: PackedRows, metric: Metric) -> None:
        self._stored = packed.stored
        self._tree = packed.tree
        self._bound_filter = packed.bound_filter
        if isinstance(packed.bound_filter, nearby.Coordinates):
            self._scanner = nearby.NearbyScanner()
        self._space = packed.space
        self._metric = metric
        self.shape = packed.stored.shape
        self._points = kernel_rows(packed.stored)
        self._copies = len(packed.stored) / packed.distinct
        self._spare: dict[tuple[int, int], Workspace] = {}
        self._cost = search_cost(self.shape, metric)

    @property
    def nbytes(self) -> int:
        return self._stored.nbytes + sum(getattr(part, "nbytes", 0) for part in self._tree)

    def row_numbers(self, positions: np.ndarray | slice) -> np.ndarray:
        return _decoded(self._tree.rows[positions])

    @cached_property
    def _positions(self) -> np.ndarray:
        return _positions_of_rows(self._tree.rows)

    def points(self, chosen: np.ndarray | None = None) -> np.ndarray:
        if chosen is None:
            return in_row_order(self._stored, self._tree.rows)
        return self._stored.take(self._positions.take(chosen), axis=0)

    def every(self, step: int) -> np.ndarray:
        """One stored row in `step`, evenly over the cells."""
        return self._stored[step // 2 :: step]

    def own_job(self, traverse: Callable[..., int] = walk.search) -> Job:
        sizes = self._tree.cells["size"]
        home_cells = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        order = np.arange(len(home_cells), dtype=np.int32)
        return self._job(self._points, home_cells, order, NO_ROW_FILTER, True, traverse)

    def job(self, matrix: Matrix, first_row: int, threads: Threads, row_filter: RowFilter) -> Job:
        queries = as_storable(matrix)
        rows = kernel_rows(queries)
        home_cells = self._locate(queries, rows, first_row, threads)
        if len(self._tree.nodes) == 1:
            order = np.arange(len(home_cells), dtype=np.int32)
        elif len(home_cells) > 1:
            order = np.empty(len(home_cells), np.int32)
            by_cell(home_cells, len(self._tree.cells), order)
        else:
            order = _FIRST_ROW
        return self._job(rows, home_cells, order, row_filter, own_rows=False)

    def repeated_calls(
        self, query: np.ndarray, k: int, row_filter: RowFilter, answers: Answers
    ) -> tuple[RepeatedCall, RepeatedCall]:
        """The calls that find the faults and cell of the one row in `query`, and then answer it."""
        rows, home_cell = kernel_rows(query), np.zeros(1, np.int32)
        work = aligned(2 * self._space.stride)
        source, memory, pool = self._workspace(k, 1)
        queries = walk.Queries(rows, home_cell, _FIRST_ROW, False)
        index = self._bound_filter, self._scanner, source, self._tree
        return (
            RepeatedCall(kdtree.locate, rows, self._space, self._tree.nodes, 0, 1, home_cell, work),
            RepeatedCall(
                walk.search, *index, queries, memory, pool._replace(row_filter=row_filter), answers
            ),
        )

    def _locate(
        self, queries: np.ndarray, rows: Rows, first_row: int, threads: Threads
    ) -> np.ndarray:
        """Check the queries, and find the cell in which each starts."""
        known_as = "queries", first_row
        return locate(queries, rows, self._metric, self._space, self._tree.nodes, known_as, threads)

    def _job(
        self,
        rows: Rows,
        home_cells: np.ndarray,
        order: np.ndarray,
        row_filter: RowFilter,
        own_rows: bool,
        traverse: Callable[..., int] = walk.search,
    ) -> Job:
        batch = batch_for(self._space.width)
        numbers = self.row_numbers if own_rows else np.asarray
        answer = partial(self._answer, traverse, rows, home_cells, row_filter, own_rows, {})
        return Job(order, numbers, answer, batch, self._cost, own_rows, row_filter)

    def _answer(
        self,
        traverse: Callable[..., int],
        rows: Rows,
        home_cells: np.ndarray,
        row_filter: RowFilter,
        own_rows: bool,
        in_use: _InUse,
        order: np.ndarray,
        k: int,
        batch: int,
        answers: Answers,
    ) -> int:
        """`in_use` keeps each thread's working memory from one of the job's tasks to the next."""
        thread = threading.get_ident()
        size = k, batch
        last_size, workspace = in_use.pop(thread, (None, None))
        if last_size != size:
            workspace = self._spare.pop(size, None)
        workspace = workspace or self._workspace(k, batch)
        source, memory, pool = workspace
        if row_filter.kinds:
            pool = pool._replace(row_filter=row_filter)
        queries = walk.Queries(rows, home_cells, order, own_rows)
        written = traverse(
            self._bound_filter, self._scanner, source, self._tree, queries, memory, pool, answers
        )
        # Single queries come in loops, and making their memory takes longer than answering them.
        if batch * (k + rows.width) <= _SPARE_VALUES:
            self._spare = {size: workspace}
        else:
            in_use[thread] = size, workspace
        return written

    def _source(self, batch: int) -> DenseSource:
        stride = self._space.stride
        prepared_queries = aligned(batch * stride)
        row_buffer = aligned(group_size(stride) * stride)
        return DenseSource(self._points, self._space, prepared_queries, row_buffer)

    def _workspace(self, k: int, batch: int) -> Workspace:
        space = self._space
        # The longer a row takes to measure, the more it pays to wait for a tighter bound.
        patience = 0 if self.shape[1] <= 16 else min(self.shape[1] // 2, 512)
        return Workspace(
            self._source(batch),
            walk.make_walk(batch, space.width, space.stride, len(self._tree.nodes)),
            make_pool(batch, k, patience, self._tree.rows, self._copies),
        )
