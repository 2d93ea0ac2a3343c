"""The engine for dense rows: a tree of cells, each coded for the metric's filter."""

import threading
from functools import cached_property, partial
from typing import Any

import numpy as np

from nearkin.search.engines.packing import PackedRows, by_cell, locate
from nearkin.search.inputs import as_storable, kernel_rows
from nearkin.search.kernels.rows import Dense, DenseSource, Rows, group_size
from nearkin.search.kernels.select.row_filter import NO_ROW_FILTER, RowFilter
from nearkin.search.kernels.select.selection import Answers, CandidatePool, make_pool
from nearkin.search.kernels.simd.spans import aligned
from nearkin.search.kernels.tree import walk
from nearkin.search.metrics import Metric
from nearkin.search.runtime.jobs import Job
from nearkin.search.runtime.threads import Threads

_SPARE_VALUES = 256
_DENSE = Dense()
_FIRST_ROW = np.zeros(1, np.int32)


def search_cost(shape: tuple[int, int], metric: Metric) -> float:
    """Rough nanoseconds for one query."""
    n_rows, width = shape[0], metric.filter_width or shape[1]
    if not metric.filters:
        return n_rows * (10 + shape[1])
    return 300 + (n_rows if width > 12 else min(n_rows, 200 * 2**width)) * (width + 16) / 128


def in_row_order(stored: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Undo the sorting into cells. `order` is a tree's `rows`."""
    return stored.take(_positions_of_rows(order), axis=0)


def _positions_of_rows(order: np.ndarray) -> np.ndarray:
    positions = np.empty(len(order) - 1, np.int32)
    positions[_decoded(order[:-1])] = np.arange(len(positions), dtype=np.int32)
    return positions


def _decoded(rows: np.ndarray) -> np.ndarray:
    return rows ^ (rows >> 31)


class DenseSearcher:
    def __init__(self, packed: PackedRows, metric: Metric) -> None:
        self._stored, self._tree, self._bound_filter, self._space, distinct = packed
        self._metric, self.shape = metric, self._stored.shape
        self._points, self._copies = kernel_rows(self._stored), len(self._stored) / distinct
        self._spare: dict[tuple[int, int], Any] = {}
        self._cost = search_cost(self.shape, metric)

    def row_numbers(self, positions: Any) -> np.ndarray:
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

    def own_job(self) -> Job:
        sizes = self._tree.cells["size"]
        home_cells = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        order = np.arange(len(home_cells), dtype=np.int32)
        return self._job(self._points, home_cells, order, NO_ROW_FILTER, own_rows=True)

    def job(self, matrix: Any, first_row: int, threads: Threads, row_filter: RowFilter) -> Job:
        queries = as_storable(matrix)
        rows, order, nodes = kernel_rows(queries), _FIRST_ROW, self._tree.nodes
        known_as = "queries", first_row
        home_cells = locate(queries, rows, self._metric, self._space, nodes, known_as, threads)
        if len(nodes) == 1:
            order = np.arange(len(home_cells), dtype=np.int32)
        elif len(home_cells) > 1:
            order = np.empty(len(home_cells), np.int32)
            by_cell(home_cells, len(self._tree.cells), order)
        return self._job(rows, home_cells, order, row_filter, own_rows=False)

    def _job(
        self,
        rows: Rows,
        home_cells: np.ndarray,
        order: np.ndarray,
        row_filter: RowFilter,
        own_rows: bool,
    ) -> Job:
        width = self._space.width
        batch = 72 if width <= 8 else max(6, min(252, 2**19 // width // 6 * 6))
        numbers = self.row_numbers if own_rows else np.asarray
        answer = partial(self._answer, rows, home_cells, row_filter, own_rows, {})
        return Job(order, numbers, answer, batch, self._cost, own_rows, row_filter)

    def _answer(
        self,
        rows: Rows,
        home_cells: np.ndarray,
        row_filter: RowFilter,
        own_rows: bool,
        in_use: dict[int, Any],
        order: np.ndarray,
        k: int,
        batch: int,
        answers: Answers,
    ) -> int:
        """`in_use` keeps each thread's working memory from one of the job's tasks to the next."""
        # Single queries come in loops, and making their memory takes longer than answering them.
        size, workspace = in_use.pop(thread := threading.get_ident(), (None, None))
        if size != (k, batch):
            workspace = self._spare.pop((k, batch), None)
        source, memory, pool = workspace = workspace or self._workspace(k, batch)
        queries = walk.Queries(rows, home_cells, order, own_rows)
        best = pool._replace(row_filter=row_filter) if row_filter.kinds else pool
        written = walk.search(
            self._bound_filter, _DENSE, source, self._tree, queries, memory, best, answers
        )
        if batch * (k + rows.width) <= _SPARE_VALUES:
            self._spare = {(k, batch): workspace}
        else:
            in_use[thread] = (k, batch), workspace
        return written

    def _workspace(self, k: int, batch: int) -> tuple[DenseSource, walk.Walk, CandidatePool]:
        space = self._space
        buffers = aligned(batch * space.stride), aligned(group_size(space.stride) * space.stride)
        # The longer a row takes to measure, the more it pays to wait for a tighter bound.
        patience = 0 if self.shape[1] <= 16 else min(self.shape[1] // 2, 512)
        return (
            DenseSource(self._points, space, *buffers),
            walk.make_walk(batch, space.width, space.stride, len(self._tree.nodes)),
            make_pool(batch, k, patience, self._tree.rows, self._copies),
        )
