"""`Index`: check a request, hand it to an engine, and return the answer."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np

from nearkin.search import inputs
from nearkin.search.cpu import CpuSearch
from nearkin.search.devices import CudaSearch
from nearkin.search.jobs import Pace
from nearkin.search.metrics import find_metric

Progress = Callable[[int, int], object]


class Index:
    """Exact nearest neighbours among a set of rows.

    Args:
        points: The rows: anything that NumPy can view, or a SciPy sparse array. They are copied.
        metric: One of the names in docs/arrays.md.
        threads: How many to use. By default, every core that the process may use.
        device: "cpu", or "cuda" for an NVIDIA GPU. The answers are the same.
        **options: The metric's own, as SciPy names them: p, w, V or VI.

    >>> index = Index([[0, 0], [3, 4], [6, 8]])
    >>> index.search([[0, 0]], k=2)
    (array([[0., 5.]]), array([[0, 1]]))
    """

    def __init__(
        self,
        points: Any,
        metric: str = "euclidean",
        *,
        threads: int | None = None,
        device: str = "cpu",
        **options: Any,
    ) -> None:
        matrix = inputs.as_points(points)
        self.metric, self.threads, self.device, self._options = metric, threads, device, options
        found = find_metric(metric, matrix.shape[1], options, sparse=inputs.is_sparse(matrix))
        self._signed = found.signed
        self._engine = (
            CpuSearch(matrix, found, self._threads)
            if device == "cpu"
            else CudaSearch(matrix, found, self._threads, device)
        )

    @property
    def threads(self) -> int | None:
        return self._threads

    @threads.setter
    def threads(self, threads: int | None) -> None:
        self._threads = None if threads is None else inputs.as_count(threads, "threads")

    @property
    def points(self) -> Any:
        """A copy of the rows, in the order in which they were given."""
        return self._engine.points()

    def __len__(self) -> int:
        return int(self._engine.shape[0])

    def __repr__(self) -> str:
        n_rows, width = self._engine.shape
        return f"<Index of {n_rows:,} rows and {width:,} columns, metric={self.metric!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # The codes suit this CPU alone, and building them is quick, so only the rows travel.
        settings = {"threads": self.threads, "device": self.device, **self._options}
        return partial(type(self), **settings), (self.points, self.metric)

    def search(
        self, queries: Any = None, k: int = 1, *, progress: Progress | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances (float64) and row numbers (int64) of each query's k nearest rows.

        Both have shape (queries, k) and are ordered by (distance, row number). A 1-D query is one
        row. Without queries, each indexed row is searched among the others. `progress` is called
        with (queries done, all queries) now and then.
        """
        queries, count = self._checked(queries)
        k, available = inputs.as_count(k, "k"), len(self) - (queries is None)
        if k > available:
            rows_meant = "other rows" if queries is None else "rows"
            raise ValueError(
                f"k={k} asks for more neighbours than the {available} {rows_meant} in the index. "
                f"Use k <= {available}, or build the index from more rows."
            )
        return self._engine.search(queries, count, k, self._pace(progress, count))

    def within(
        self,
        queries: Any = None,
        radius: Any = 1.0,
        *,
        order: Literal["distance", "row"] = "distance",
        progress: Progress | None = None,
    ) -> Any:
        """Return a SciPy CSR array of each query's distances to the rows at most `radius` away.

        Distances of zero are stored. Each query's entries are ordered by (distance, row number),
        or by row number alone. `radius` is one number, or one for each query. Without queries,
        each indexed row is searched among the others.

        >>> graph = Index([[0, 0], [3, 4], [6, 8]]).within([[3, 4]], radius=5)
        >>> graph.indices.tolist(), graph.data.tolist()
        ([1, 0, 2], [0.0, 5.0, 5.0])
        """
        if order not in ("distance", "row"):
            raise ValueError(f"There is no order {order!r}. Use 'distance' or 'row'.")
        queries, count = self._checked(queries)
        radii = inputs.as_radii(radius, count, self._signed)
        return self._engine.within(queries, radii, order == "row", self._pace(progress, count))

    def _checked(self, queries: Any) -> tuple[Any, int]:
        if queries is None:
            return None, len(self)
        queries = inputs.as_queries(queries, self._engine.shape[1])
        return queries, queries.shape[0]

    def _pace(self, progress: Progress | None, count: int) -> Pace:
        if progress is None:
            return Pace(self._threads, None)
        done = 0

        def advance(more: int) -> None:
            nonlocal done
            done += more
            progress(done, count)

        return Pace(self._threads, advance)
