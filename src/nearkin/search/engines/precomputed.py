"""Search distances that come from outside: a matrix, a graph, or a Python function.

Both classes answer `search` and `within` as `Index` does: by (distance, row number), with
NaN last and the boundary inside. Dense distances are handled a block of queries at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from nearkin.search.arrays import Matrix
from nearkin.search.segments.merging import without_own

_BLOCK_CELLS = 2**18


class _Candidates(NamedTuple):
    """Candidates as flat arrays, grouped by rising query number."""

    queries: np.ndarray
    rows: np.ndarray
    distances: np.ndarray

    def pick(self, which: np.ndarray) -> "_Candidates":
        return _Candidates(self.queries[which], self.rows[which], self.distances[which])

    def starts(self, n_queries: int) -> np.ndarray:
        return np.searchsorted(self.queries, np.arange(n_queries + 1))

    def nearest_first(self) -> "_Candidates":
        queries, rows, distances = self
        rising = distances[1:] > distances[:-1]
        rising |= (distances[1:] == distances[:-1]) & (rows[1:] > rows[:-1])
        if (rising | (queries[1:] > queries[:-1])).all():
            return self
        return self.pick(np.lexsort((rows, distances, queries)))


class _GivenDistances(ABC):
    """Selection over the distances that a subclass supplies."""

    points: Matrix

    def __len__(self) -> int:
        return self.points.shape[0]

    def search(self, queries: Matrix = None, k: int = 5) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and row numbers of each query's k nearest rows."""
        own = queries is None
        queries = self.points if own else self._checked(queries)
        width = k + own
        if k < 1 or width > len(self):
            raise ValueError(f"k={k} is out of range. Use k from 1 to {len(self) - own}.")

        def kth_distance(block: np.ndarray, first: int) -> np.ndarray:
            return np.partition(block, width - 1, axis=1)[:, width - 1 : width]

        found = []
        for first, count, pairs in self._candidates(queries, kth_distance):
            starts = pairs.starts(count)
            if (fewest := np.diff(starts).min()) < width:
                raise ValueError(
                    f"{width} neighbors per samples are needed, but a row of the graph stores "
                    f"only {fewest}. Lower n_neighbors, or compute a graph with more neighbours."
                )
            places = starts[:-1, None] + np.arange(width)
            pairs = pairs.nearest_first()
            if own:
                own_rows = np.arange(first, first + count)
                places, _ = without_own((places, pairs.rows[places]), own_rows)
            found.append(pairs.pick(places))
        _, rows, distances = map(np.concatenate, zip(*found, strict=True))
        return distances.astype(np.float64, copy=False), rows.astype(np.int64, copy=False)

    def within(self, queries: Matrix, radius: ArrayLike, order: str) -> sparse.csr_array:
        """Return the distances up to `radius`, one number or one for each query, as a graph."""
        own = queries is None
        queries = self.points if own else self._checked(queries)
        n_queries = queries.shape[0]
        radii = np.asarray(radius, dtype=np.float64)
        if radii.shape not in ((), (n_queries,)) or not (radii >= 0).all():
            raise ValueError(
                f"radius={radius!r} is invalid. Give one number of at least 0, or {n_queries}."
            )
        if order not in ("distance", "row"):
            raise ValueError(f"order={order!r} is unknown. Use 'distance' or 'row'.")
        radii = np.broadcast_to(radii, n_queries)

        def radius_of(block: np.ndarray, first: int) -> np.ndarray:
            return radii[first : first + len(block), None]

        found = []
        for first, _, pairs in self._candidates(queries, radius_of):
            pairs = pairs._replace(queries=pairs.queries + first)
            inside = pairs.distances <= radii[pairs.queries]
            pairs = pairs.pick(inside & (pairs.rows != pairs.queries) if own else inside)
            found.append(pairs.nearest_first() if order == "distance" else pairs)
        pairs = _Candidates(*map(np.concatenate, zip(*found, strict=True)))
        graph = sparse.csr_array(
            (pairs.distances.astype(np.float64, copy=False), pairs.rows, pairs.starts(n_queries)),
            shape=(n_queries, len(self)),
        )
        if order == "row":
            graph.sort_indices()
        return graph

    def _checked(self, queries: Matrix) -> Matrix:
        queries = _as_matrix(queries, copy=False)
        if queries.shape[1] != self.points.shape[1]:
            raise ValueError(
                f"The queries have {queries.shape[1]} columns. Give {self.points.shape[1]}."
            )
        return queries

    def _candidates(
        self, queries: Matrix, bound: Callable[[np.ndarray, int], np.ndarray]
    ) -> Iterator[tuple[int, int, _Candidates]]:
        """Yield (first query, number of queries, the pairs not beyond the bound) for each block."""
        step = max(_BLOCK_CELLS // len(self), 1)
        for first in range(0, queries.shape[0], step):
            block = self._distances(queries[first : first + step])
            cells = np.flatnonzero(~(block > bound(block, first)))  # NaN stays a candidate
            asking, rows = np.divmod(cells, len(self))
            yield first, len(block), _Candidates(asking, rows, block[asking, rows])

    @abstractmethod
    def _distances(self, queries: Matrix) -> np.ndarray:
        """Return the distance from each of a few queries to every row."""


class PrecomputedIndex(_GivenDistances):
    """Searches a square matrix of distances; queries are rows of distances to the indexed rows.

    In a sparse matrix only the stored entries are candidates, stored zeros included.

    >>> PrecomputedIndex([[0, 3, 1], [3, 0, 2], [1, 2, 0]]).search(k=1)[1].ravel()
    array([2, 2, 0])
    """

    def __init__(self, distances: Any) -> None:
        self.points = _as_matrix(distances, copy=True)
        if self.points.shape[0] != self.points.shape[1]:
            raise ValueError(
                f"Precomputed distances must be square, but have shape {self.points.shape}. "
                "Give the distance from each training row to each training row."
            )

    def _candidates(
        self, queries: Matrix, bound: Callable[[np.ndarray, int], np.ndarray]
    ) -> Iterator[tuple[int, int, _Candidates]]:
        if sparse.issparse(queries):
            summed = queries.copy()
            summed.sum_duplicates()
            # Summing reorders the entries, which most often were nearest first already.
            yield 0, queries.shape[0], _entries(queries if summed.nnz == queries.nnz else summed)
        else:
            yield from super()._candidates(queries, bound)

    def _distances(self, queries: Matrix) -> np.ndarray:
        return queries


class CallableIndex(_GivenDistances):
    """Calls `metric(query, row)` for every pair, so it need not be a true metric.

    >>> CallableIndex([[1], [5], [8]], lambda a, b: abs(a[0] - b[0])).search([[7]], k=2)
    (array([[1., 2.]]), array([[2, 1]]))
    """

    def __init__(self, points: Any, metric: Callable[[Any, Any], float]) -> None:
        self.points = _as_matrix(points, copy=True)
        self.metric = metric

    def _distances(self, queries: Matrix) -> np.ndarray:
        rows = self._separate(self.points)
        block = np.empty((queries.shape[0], len(rows)))
        for place, query in enumerate(self._separate(queries)):
            block[place] = np.ravel([self.metric(query, row) for row in rows])
        return block

    def _separate(self, matrix: Matrix) -> list[Any]:
        """List the rows, sparse or dense as the indexed ones are."""
        if sparse.issparse(self.points):
            matrix = type(self.points)(matrix, copy=True)
            matrix.sum_duplicates()
            return [matrix[row : row + 1] for row in range(matrix.shape[0])]
        return list(matrix.toarray() if sparse.issparse(matrix) else matrix)


def is_nearest_first(graph: Matrix) -> bool:
    """Tell whether no row of a CSR graph stores a distance after a larger one."""
    falls = np.flatnonzero(graph.data[1:] < graph.data[:-1]) + 1
    return bool(np.isin(falls, graph.indptr).all())


def _entries(graph: Matrix) -> _Candidates:
    queries = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
    return _Candidates(queries, graph.indices, graph.data)


def _as_matrix(matrix: Matrix, copy: bool) -> Matrix:
    """Return an array or CSR matrix of floats, in which differences cannot wrap around."""
    matrix = matrix.tocsr() if sparse.issparse(matrix) else np.asarray(matrix)
    if matrix.ndim != 2 or not all(matrix.shape):
        raise ValueError(f"The data has shape {matrix.shape}. Give a 2-D array that is not empty.")
    dtype = np.float32 if matrix.dtype == np.float32 else np.float64
    if sparse.issparse(matrix):
        # SciPy's own astype would sort the entries by column.
        parts = (matrix.data.astype(dtype, copy=False), matrix.indices, matrix.indptr)
        return type(matrix)(parts, shape=matrix.shape, copy=copy)
    return matrix.astype(dtype, copy=copy)
