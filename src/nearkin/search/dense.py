"""The engine for dense rows: a tree of cells, each coded for the metric's filter."""

from functools import partial
from typing import Any

import numpy as np

from nearkin.search.inputs import as_storable, kernel_rows, refuse_faults
from nearkin.search.jobs import Job
from nearkin.search.kernels import cells, tree, walk
from nearkin.search.kernels.rows import Dense, DenseSource, Rows, Space, group_size
from nearkin.search.kernels.selection import Answers, Pool, make_pool
from nearkin.search.kernels.spans import aligned
from nearkin.search.metrics import Metric
from nearkin.search.threads import run_over

_SAMPLED_PER_CELL = 16
_SPARE_VALUES = 256
_DENSE = Dense()
_FIRST_ROW = np.zeros(1, np.int32)


def _by_cell(homes: np.ndarray, n_cells: int, order: np.ndarray) -> np.ndarray:
    """Fill `order` with row numbers sorted by cell, and return where each cell's start."""
    starts = np.zeros(n_cells + 2, np.int64)
    tree.group(homes, starts, order)
    return starts


def draw_sample(points: np.ndarray, metric: Metric, count: int) -> tuple[Space, np.ndarray]:
    """The metric with a unit that suits the rows, and `count` of them embedded without it."""
    space = metric.space(points.shape[1])
    sample = np.zeros((count + 1, space.stride))  # The last row is working memory.
    unit = tree.draw_sample(kernel_rows(points), len(points), space, sample)
    return metric.space(points.shape[1], unit), sample


def _without_copies(sample: np.ndarray, cell_size: int) -> tuple[np.ndarray, int]:
    """A sample and its leaf size, such that cells count distinct rows: only those take time."""
    marks = np.einsum("ij,j->i", sample[:-1], np.sqrt(np.arange(sample.shape[1]) + np.pi))
    ordered = np.sort(marks)
    if 4 * np.count_nonzero(ordered[1:] == ordered[:-1]) < len(marks):
        return sample, _SAMPLED_PER_CELL
    _, firsts, counts = np.unique(marks, return_index=True, return_counts=True)
    # A row that was drawn once stands for many that were not drawn; one drawn again, for itself.
    stands_for = np.where(counts == 1, cell_size / _SAMPLED_PER_CELL, 1).mean()
    return sample[np.append(firsts, -1)], int(cell_size / stands_for)


def search_cost(shape: tuple[int, int], metric: Metric) -> float:
    """Rough nanoseconds for one query."""
    n_rows, width = shape[0], metric.filter_width or shape[1]
    if not metric.filters:
        return n_rows * (10 + shape[1])
    return 300 + (n_rows if width > 12 else min(n_rows, 200 * 2**width)) * (width + 16) / 128


def packing_cost(shape: tuple[int, int]) -> float:
    return shape[0] * (60 + 2 * shape[1])


class DenseEngine:
    def __init__(self, matrix: Any, metric: Metric, threads: int | None) -> None:
        points = as_storable(matrix)
        self._metric, self.shape = metric, points.shape
        self._kit, given = metric.filter_for(points), kernel_rows(points)
        self._nodes, cell_table = self._grow(points)
        rows = np.zeros(len(points) + 1, np.int32)  # The last one ends any run of copies.
        homes = self._locate(points, given, "points", 0, threads)
        n_blocks, largest = tree.lay_out(cell_table, _by_cell(homes, len(cell_table), rows[:-1]))
        stride, words = self._space.stride, self._kit.block_words(self._space.width)
        self._tree = tree.Tree(
            self._nodes,
            aligned(len(self._nodes) * 2 * stride),
            cell_table,
            aligned(len(cell_table) * stride, make=np.zeros),
            aligned(n_blocks * words, np.int32, np.zeros),
            words,
            rows,
        )
        self._stored = np.empty(points.shape, points.dtype)
        self._points = kernel_rows(self._stored)
        self._copies = len(points) / self._pack(given, largest, threads)
        self._spare: dict[tuple[int, int], Any] = {}
        self._cost = search_cost(self.shape, metric)

    def _grow(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # The sample is float64 and is read by one thread, so wide rows get a thinner one.
        n_rows, cell_size = len(points), self._kit.SMALLEST_CELL * (1 + (points.shape[1] > 48))
        n_sampled = min(n_rows, max(n_rows * _SAMPLED_PER_CELL // cell_size, _SAMPLED_PER_CELL))
        self._space, sample = draw_sample(points, self._metric, n_sampled)
        leaf_size = _SAMPLED_PER_CELL
        if n_sampled > 32 * leaf_size:
            sample, leaf_size = _without_copies(sample, cell_size)
        nodes, cell_table = np.empty(2 * n_sampled, tree.NODE), np.empty(n_sampled, tree.CELL)
        work = np.empty(2 * n_sampled + 1, np.int32)
        n_cells = tree.grow(sample, self._space, leaf_size, nodes, cell_table, work)
        nodes.resize(2 * n_cells - 1, refcheck=False)
        cell_table.resize(n_cells, refcheck=False)
        return nodes, cell_table

    def _locate(
        self, array: np.ndarray, rows: Rows, name: str, first_row: int, threads: int | None
    ) -> np.ndarray:
        """The cell of each row. This pass also finds NaN and infinity."""
        space, homes = self._space, np.empty(len(array), np.int32)

        def work(first: int, last: int) -> int:
            buffers = aligned((tree.TOGETHER + 1) * space.stride)
            return tree.locate(rows, space, self._nodes, first, last, homes, buffers)

        for faults in run_over(work, len(array), len(array) * (20 + rows.width / 2), threads):
            refuse_faults(faults, array, name, self._metric.allows_nan, first_row)
        if self._metric.check:
            self._metric.check(array, name)
        return homes

    def _pack(self, given: Rows, largest_cell: int, threads: int | None) -> int:
        """Copy and code the rows. Return how many are distinct."""
        kit, space = self._kit, self._space

        def work(first: int, last: int) -> int:
            bench = cells.make_bench(largest_cell, space.stride)
            return cells.pack(kit, given, self._points, space, self._tree, first, last, bench)

        distinct = sum(run_over(work, len(self._tree.cells), packing_cost(self.shape), threads))
        cells.join_boxes(self._tree, space.stride)
        return distinct

    def row_numbers(self, positions: Any) -> np.ndarray:
        rows = self._tree.rows[positions]
        return rows ^ (rows >> 31)

    def points(self) -> np.ndarray:
        points = np.empty_like(self._stored)
        points[self.row_numbers(slice(-1))] = self._stored
        return points

    def every(self, step: int) -> np.ndarray:
        """One stored row in `step`, evenly over the cells."""
        return self._stored[step // 2 :: step]

    def own_job(self) -> Job:
        sizes = self._tree.cells["size"]
        homes = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        return self._job(self._points, homes, np.arange(len(homes), dtype=np.int32), own_rows=True)

    def job(self, matrix: Any, first_row: int, threads: int | None) -> Job:
        queries = as_storable(matrix)
        rows, order = kernel_rows(queries), _FIRST_ROW
        homes = self._locate(queries, rows, "queries", first_row, threads)
        if len(self._nodes) == 1:
            order = np.arange(len(homes), dtype=np.int32)
        elif len(homes) > 1:
            order = np.empty(len(homes), np.int32)
            _by_cell(homes, len(self._tree.cells), order)
        return self._job(rows, homes, order, own_rows=False)

    def _job(self, rows: Rows, homes: np.ndarray, order: np.ndarray, own_rows: bool) -> Job:
        width = self._space.width
        batch = 72 if width <= 8 else max(6, min(252, 2**19 // width // 6 * 6))
        numbers = self.row_numbers if own_rows else np.asarray
        return Job(
            order,
            numbers,
            partial(self._answer, rows, homes, own_rows),
            batch,
            self._cost,
            own_rows,
        )

    def _answer(
        self,
        rows: Rows,
        homes: np.ndarray,
        own_rows: bool,
        order: np.ndarray,
        k: int,
        batch: int,
        answers: Answers,
    ) -> int:
        # Single queries come in loops, and making their memory takes longer than answering them.
        source, memory, pool = self._spare.pop((k, batch), None) or self._workspace(k, batch)
        queries = walk.Queries(rows, homes, order, own_rows)
        written = walk.search(self._kit, _DENSE, source, self._tree, queries, memory, pool, answers)
        if batch * (k + rows.width) <= _SPARE_VALUES:
            self._spare = {(k, batch): (source, memory, pool)}
        return written

    def _workspace(self, k: int, batch: int) -> tuple[DenseSource, walk.Walk, Pool]:
        space = self._space
        buffers = aligned(batch * space.stride), aligned(group_size(space.stride) * space.stride)
        # The longer a row takes to measure, the more it pays to wait for a tighter bound.
        patience = 0 if self.shape[1] <= 16 else min(self.shape[1] // 2, 512)
        return (
            DenseSource(self._points, space, *buffers),
            walk.make_walk(batch, space.width, space.stride, len(self._nodes)),
            make_pool(batch, k, patience, self._tree.rows, self._copies),
        )
