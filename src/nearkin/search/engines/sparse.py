"""The `Searcher` for sparse rows: an inverted index over the columns that occur."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

from nearkin.search.arrays import Matrix
from nearkin.search.engines.inverting import ENTRY_COST, invert
from nearkin.search.inputs import as_storable, find_faults, is_sparse, refuse_faults
from nearkin.search.kernels.select.row_filter import NO_ROW_FILTER, RowFilter
from nearkin.search.kernels.select.selection import Answers, make_pool
from nearkin.search.kernels.sparse.inverted import BLOCK
from nearkin.search.kernels.sparse.pairs import ANGLES, Csr, Sparse, SparseBatch, make_source
from nearkin.search.kernels.sparse.search import Search, find, make_scratch
from nearkin.search.kernels.sparse.sums import make_workspace
from nearkin.search.kernels.sparse.tidying import make_sorting_room, sort_entries
from nearkin.search.metrics import Metric
from nearkin.search.runtime.jobs import Job
from nearkin.search.runtime.threads import Threads, run_over

_SPARSE = Sparse()
_BATCH = 256  # Queries that go through a block while it is in the cache.
_MANY_ENTRIES = 2**15  # SciPy sorts fewer in a moment, with nothing to compile.


def canonical(matrix: Matrix, name: str, first_row: int = 0, threads: Threads = 1) -> Csr:
    """A copy with each row's columns in order, repeated entries summed, and no zeros."""
    if not is_sparse(matrix):
        matrix = as_storable(matrix).astype(np.float64, copy=False)
    given = csr_array(matrix, dtype=np.float64)
    given.check_format()
    if given.nnz >= _MANY_ENTRIES and (rows := _sorted_copy(given, threads)):
        return rows
    table = given.copy()
    table.sum_duplicates()
    table.eliminate_zeros()
    refuse_faults(find_faults(table.data), table, name, False, first_row)
    return as_kernel_rows(table)


def _sorted_copy(given: Matrix, threads: Threads) -> Csr | None:
    """The canonical rows, quickly, unless they take more than sorting."""
    entries = np.empty((2, given.nnz), np.int64)  # One array is more likely to get huge pages.
    rows = Csr(given.indptr.astype(np.int64), entries[0], entries[1].view(np.float64))
    longest = _longest(rows)

    def copy_and_sort(first: int, last: int) -> bool:
        part = slice(rows.starts[first], rows.starts[last])
        rows.columns[part] = given.indices[part]
        values = rows.values[part] = given.data[part]
        is_sound = values.all() and not find_faults(values)
        return is_sound and sort_entries(rows, first, last, make_sorting_room(longest))

    are_sorted = run_over(copy_and_sort, given.shape[0], ENTRY_COST * given.nnz, threads)
    return rows if all(are_sorted) else None


def as_kernel_rows(table: Matrix) -> Csr:
    """The arrays of a SciPy array that is canonical already."""
    return Csr(np.asarray(table.indptr, np.int64), np.asarray(table.indices, np.int64), table.data)


def _longest(rows: Csr) -> int:
    return int(np.diff(rows.starts).max(initial=0))


def longest_pair(a: Csr, b: Csr) -> int:
    return _longest(a) + _longest(b)


def search_cost(n_rows: int, mean_entries: float = 30) -> float:
    """Rough nanoseconds for one query."""
    return 2000 + mean_entries * (100 + n_rows / 200)


def _typical_unit(values: np.ndarray) -> float:
    """A power of two that brings typical values near 1."""
    if not len(values):
        return 1.0
    exponents = np.frexp(values[:: len(values) // 64 + 1])[1]
    return 2.0 ** -int(np.clip(np.median(exponents), -1000, 1000))


class SparseSearcher:
    def __init__(self, matrix: Matrix, metric: Metric, threads: Threads) -> None:
        self.shape = matrix.shape
        form = metric.sparse_form or 0
        self._points = self._by_term = canonical(matrix, "points", threads=threads)
        self._longest = _longest(self._points)
        unit = _typical_unit(self._points.values)
        # For angles the unit cancels out, so the reach must not have it.
        self._space = metric.space(self.shape[1], 1.0 if form == ANGLES else unit)
        self._used_columns = None
        n_terms = self.shape[1]
        if n_terms > len(self._points.values):  # As for hashed features.
            self._used_columns, terms = np.unique(self._points.columns, return_inverse=True)
            self._by_term = self._points._replace(columns=terms.astype(np.int64, copy=False))
            n_terms = len(self._used_columns) + 1
        self._index, self._order, self._positions = invert(
            self._by_term, n_terms, form, unit if form == ANGLES else self._space.unit, threads
        )

    @property
    def nbytes(self) -> int:
        held = *self._points, *self._by_term, *self._index, *self._index.embedding
        arrays = {id(x): x for x in (*held, self._order, self._positions, self._used_columns)}
        return sum(x.nbytes for x in arrays.values() if isinstance(x, np.ndarray))

    def _in_terms(self, queries: Csr) -> Csr:
        """Columns that no row has become the last term, whose list is empty."""
        used = self._used_columns
        if used is None:
            return queries
        places = np.searchsorted(used, queries.columns)
        is_used = np.searchsorted(used, queries.columns, "right") > places
        return queries._replace(columns=np.where(is_used, places, len(used)))

    def points(self, chosen: np.ndarray | None = None) -> Matrix:
        rows = self._points
        points = csr_array((rows.values, rows.columns, rows.starts), shape=self.shape)
        return points.copy() if chosen is None else points[chosen]

    def own_job(self) -> Job:
        return self._job(self._points, self._by_term, NO_ROW_FILTER, own_rows=True)

    def job(self, matrix: Matrix, first_row: int, threads: Threads, row_filter: RowFilter) -> Job:
        queries = canonical(matrix, "queries", first_row, threads)
        return self._job(queries, self._in_terms(queries), row_filter, own_rows=False)

    def _job(self, queries: Csr, by_term: Csr, row_filter: RowFilter, own_rows: bool) -> Job:
        order = np.arange(len(queries.starts) - 1, dtype=np.int32)
        answer = partial(self._answer, queries, by_term, _longest(queries), row_filter)
        batch = _BATCH if self._index.n_rows > BLOCK else 1
        cost = search_cost(self._index.n_rows, len(queries.values) / max(len(order), 1))
        return Job(order, np.asarray, answer, batch, cost, own_rows, row_filter)

    def _answer(
        self,
        queries: Csr,
        by_term: Csr,
        longest_query: int,
        row_filter: RowFilter,
        order: np.ndarray,
        k: int,
        batch: int,
        answers: Answers,
    ) -> int:
        longest = self._longest + longest_query
        source = make_source(self._points, self._space, queries, longest)
        copies = self.shape[0] / max(len(self._positions), 1)
        pool = make_pool(batch, k, patience=0, rows=self._order, copies=max(copies, 1))
        search = Search(
            self._index,
            self._by_term,
            by_term,
            self._positions,
            n_distinct=len(self._positions),
            slack=(longest + 16) * 2.0**-50,
            batch=SparseBatch(source, self._order, np.empty(batch, np.int64)),
            pool=pool._replace(row_filter=row_filter),
            work=make_workspace(self._index, batch, longest_query),
            scratch=make_scratch(len(self._index.embedding.slots)),
        )
        return find(_SPARSE, search, order, answers)
