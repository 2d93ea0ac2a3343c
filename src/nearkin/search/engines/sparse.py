"""The `Searcher` for sparse rows: an inverted index over the columns that occur."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

from nearkin.search.arrays import Matrix
from nearkin.search.inputs import as_storable, find_faults, is_sparse, refuse_faults
from nearkin.search.kernels import inverted
from nearkin.search.kernels.inverted import Csr
from nearkin.search.kernels.rows import MetricSpace
from nearkin.search.kernels.select.row_filter import NO_ROW_FILTER, RowFilter
from nearkin.search.kernels.select.selection import Answers, make_pool
from nearkin.search.metrics import Metric, padded
from nearkin.search.runtime.jobs import Job
from nearkin.search.runtime.threads import Threads

_SPARSE = inverted.Sparse()
_ANGLES = inverted.SparseAngles()


def canonical(matrix: Matrix, name: str, first_row: int = 0) -> Csr:
    """A copy with each row's columns in order, repeated entries summed, and no zeros."""
    if not is_sparse(matrix):
        matrix = as_storable(matrix).astype(np.float64, copy=False)
    table = csr_array(matrix, dtype=np.float64, copy=True)
    table.check_format()
    table.sum_duplicates()
    table.eliminate_zeros()
    refuse_faults(find_faults(table.data), table, name, False, first_row)
    return as_kernel_rows(table)


def as_kernel_rows(table: Matrix) -> Csr:
    """The arrays of a SciPy array that is canonical already."""
    return Csr(table.indptr.astype(np.int64), table.indices.astype(np.int64), table.data)


def _longest(rows: Csr) -> int:
    return int(np.diff(rows.starts).max(initial=0))


def _per_row(reduce: np.ufunc, rows: Csr, values: np.ndarray) -> np.ndarray:
    filled = np.flatnonzero(np.diff(rows.starts))
    result = np.zeros(len(rows.starts) - 1)
    result[filled] = reduce.reduceat(values, rows.starts[filled])
    return result


def _unit_rows(rows: Csr, width: int) -> Csr:
    """Rows of length 1. An empty one gets a column past the last, shared with empty rows alone."""
    counts = np.diff(rows.starts)
    values = rows.values / np.repeat(_per_row(np.maximum, rows, np.abs(rows.values)), counts)
    values /= np.repeat(np.sqrt(_per_row(np.add, rows, values * values)), counts)
    if counts.all():
        return rows._replace(values=values)
    empty = rows.starts[:-1][counts == 0]
    starts = np.r_[0, np.maximum(counts, 1).cumsum()]
    return Csr(starts, np.insert(rows.columns, empty, width), np.insert(values, empty, 1.0))


def sparse_source(
    points: Csr, space: MetricSpace, queries: Csr, longest_pair: int
) -> inverted.SparseSource:
    size = 8 * longest_pair + 8  # At worst, all columns fall in one lane.
    return inverted.SparseSource(
        points, space, queries, np.empty(9, np.int64), np.empty(2 * size), size
    )


def longest_pair(a: Csr, b: Csr) -> int:
    return _longest(a) + _longest(b)


def search_cost(n_rows: int) -> float:
    """Rough nanoseconds for one query."""
    return 2000 + 2 * n_rows


class SparseSearcher:
    def __init__(self, matrix: Matrix, metric: Metric) -> None:
        self.shape = matrix.shape
        self._form = metric.sparse_form or 0
        self._points = canonical(matrix, "points")
        values = self._points.values
        unit = 1.0  # A power of two that brings typical values near 1.
        if len(values) and self._form != inverted.ANGLES:
            typical = np.median(np.abs(values[:: len(values) // 64 + 1]))
            unit = 2.0 ** -int(np.clip(np.frexp(typical)[1], -1000, 1000))
        self._space = metric.space(self.shape[1], unit)
        rows, sizes = self._embed(self._points)
        self._sizes = np.pad(sizes, (0, -len(sizes) % 8))
        # Hashed features can have far more columns than entries. Then only those in use get a list.
        self._columns = np.unique(rows.columns) if self.shape[1] > 4 * len(values) else None
        n_lists = self.shape[1] + 1 if self._columns is None else len(self._columns) + 1
        renumbered = rows.values, self._list_numbers(rows.columns), rows.starts
        lists = csr_array(renumbered, shape=(self.shape[0], n_lists)).tocsc()
        self._by_column = Csr(
            lists.indptr.astype(np.int64), lists.indices.astype(np.int32), lists.data
        )
        self._longest = _longest(self._points)
        self._rows = np.arange(self.shape[0] + 1, dtype=np.int32)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self._points, *self._by_column, self._sizes))

    def _embed(self, rows: Csr) -> tuple[Csr, np.ndarray]:
        """The rows in the filter's coordinates, and their sizes."""
        with np.errstate(over="ignore", under="ignore"):
            if self._form == inverted.ANGLES:
                rows = _unit_rows(rows, self.shape[1])
            values = rows.values * self._space.unit
            terms = np.abs(values) if self._form == inverted.ABSOLUTES else values * values
            return rows._replace(values=values), _per_row(np.add, rows, terms)

    def _list_numbers(self, columns: np.ndarray) -> np.ndarray:
        """The list of each column. Those that have none get the last, which is then empty."""
        if self._columns is None:
            return columns
        places = np.searchsorted(self._columns, columns)
        return np.where(np.append(self._columns, -1)[places] == columns, places, len(self._columns))

    def points(self, chosen: np.ndarray | None = None) -> Matrix:
        rows = self._points
        points = csr_array((rows.values, rows.columns, rows.starts), shape=self.shape)
        return points.copy() if chosen is None else points[chosen]

    def own_job(self) -> Job:
        return self._job(self._points, NO_ROW_FILTER, own_rows=True)

    def job(self, matrix: Matrix, first_row: int, threads: Threads, row_filter: RowFilter) -> Job:
        return self._job(canonical(matrix, "queries", first_row), row_filter, own_rows=False)

    def _job(self, queries: Csr, row_filter: RowFilter, own_rows: bool) -> Job:
        embedded, sizes = self._embed(queries)
        longest = self._longest + _longest(queries)
        postings = inverted.Postings(
            self._by_column,
            self._sizes,
            embedded._replace(columns=self._list_numbers(embedded.columns)),
            sizes,
            self._form,
            (longest + 16) * 2.0**-50,  # The slack for rounding: see docs/search.md.
            self.shape[0],
        )
        order = np.arange(len(sizes), dtype=np.int32)
        answer = partial(self._answer, queries, postings, longest, row_filter)
        return Job(order, np.asarray, answer, 8, search_cost(self.shape[0]), own_rows, row_filter)

    def _answer(
        self,
        queries: Csr,
        postings: inverted.Postings,
        longest: int,
        row_filter: RowFilter,
        order: np.ndarray,
        k: int,
        batch: int,
        answers: Answers,
    ) -> int:
        source = sparse_source(self._points, self._space, queries, longest)
        pool = make_pool(batch=1, k=k, patience=64, rows=self._rows, copies=1)
        sums = np.full(padded(self.shape[0]), -0.0)
        measurer = _ANGLES if self._form == inverted.ANGLES else _SPARSE
        return inverted.search(
            measurer, source, postings, order, sums, pool._replace(row_filter=row_filter), answers
        )
