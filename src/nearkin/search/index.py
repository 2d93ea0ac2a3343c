"""`Index`: check a request, hand it to an engine, and return the answer."""

import copy
from collections.abc import Set
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from nearkin.archive.container import FilePath
from nearkin.forks import fork_safe_lock
from nearkin.messages import check_device
from nearkin.search import inputs
from nearkin.search.arrays import Matrix, Neighbours, RowNumbers
from nearkin.search.engines.radius import RadiusGraph
from nearkin.search.kernels.select.selection import NO_ROW
from nearkin.search.metrics import find_metric
from nearkin.search.runtime.context import Progress, run_context
from nearkin.search.runtime.jobs import DAMAGED
from nearkin.search.runtime.memory import refuse_oversize
from nearkin.search.runtime.threads import Threads
from nearkin.search.segments.filters import as_row_numbers
from nearkin.search.segments.measuring import reached_recall
from nearkin.search.segments.request import Request
from nearkin.search.segments.segment import compact_numbers
from nearkin.search.segments.snapshot import Snapshot
from nearkin.search.segments.spec import IndexSpec
from nearkin.search.storage import file as storage

if TYPE_CHECKING:
    from nearkin.search.arrays import CsrArray

Order = Literal["distance", "row"]


class Index:
    """Exact nearest neighbours among a set of rows.

    Args:
        points: The rows: anything that NumPy can view, or a SciPy sparse array. They are copied.
        metric: One of the names in docs/arrays.md.
        recall: The share of the true neighbours that `search` has to find, such as 0.95, in
            exchange for speed. By default it finds them all.
        threads: How many to use. By default, every core that the process may use. It may be a
            function, which is asked whenever a job is large enough to share.
        device: "cpu", or "cuda" or "cuda:1" for an NVIDIA GPU. The answers are the same.
        path: A file to hold the copy, in place of memory. It is built a part at a time.
        **options: The metric's own, such as p, w, V or VI.

    >>> index = Index([[0, 0], [3, 4], [6, 8]])
    >>> index.search([[0, 0]], k=2)
    (array([[0., 5.]]), array([[0, 1]]))
    """

    def __init__(
        self,
        points: Matrix,
        metric: str = "euclidean",
        *,
        recall: float | None = None,
        threads: Threads = None,
        device: str = "cpu",
        path: FilePath | None = None,
        **options: Any,
    ) -> None:
        matrix = inputs.as_points(points, in_memory=path is None)
        n_rows, width = matrix.shape
        check_device(device)
        sparse = inputs.is_sparse(matrix)
        spec = self._set_up(metric, options, threads, device, recall, width, sparse)
        if path is None:
            segment = spec.build(matrix, range(n_rows), self._threads)
            self._snapshot = Snapshot(spec, (segment,), n_rows)
        else:
            self._snapshot = storage.build_in_file(
                path, matrix, spec, self._settings(), self._threads
            )

    def _set_up(
        self,
        metric: str,
        options: dict[str, Any],
        threads: Threads,
        device: str,
        recall: float | None,
        width: int,
        sparse: bool,
    ) -> IndexSpec:
        self._metric = metric
        self._options = copy.deepcopy(options) if options else options
        self.threads = threads
        self._recall = inputs.as_recall(recall)
        self._changing = fork_safe_lock()
        found = find_metric(metric, width, options, sparse=sparse)
        return IndexSpec(found, width, sparse, str(device), self._recall)

    def _settings(self) -> dict[str, Any]:
        settings = {"metric": self._metric, "options": self._options}
        return settings if self._recall is None else settings | {"recall": self._recall}

    @property
    def metric(self) -> str:
        """The metric's name, as it was given."""
        return self._metric

    @property
    def options(self) -> dict[str, Any]:
        """A copy of the metric's options."""
        return copy.deepcopy(self._options)

    @property
    def recall(self) -> float | None:
        """The recall that was asked for, or None for an exact index."""
        return self._recall

    @property
    def device(self) -> str:
        return self._snapshot.spec.device

    @property
    def threads(self) -> Threads:
        return self._threads

    @threads.setter
    def threads(self, threads: Threads) -> None:
        as_it_is = threads is None or callable(threads)
        self._threads = threads if as_it_is else inputs.as_count(threads, "threads")

    @property
    def rows(self) -> RowNumbers:
        """The numbers of the rows that are in the index, rising."""
        return self._snapshot.rows()

    @property
    def points(self) -> Matrix:
        """A copy of the rows, in the order of their numbers."""
        return self._snapshot.points()

    def __len__(self) -> int:
        return self._snapshot.size

    def __repr__(self) -> str:
        width = self._snapshot.spec.width
        recall = "" if self._recall is None else f", recall={self._recall}"
        return (
            f"<Index of {len(self):,} rows and {width:,} columns, metric={self.metric!r}{recall}>"
        )

    def search(
        self,
        queries: Matrix | None = None,
        k: int = 1,
        *,
        allowed: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        query_groups: ArrayLike | None = None,
        progress: Progress | None = None,
    ) -> Neighbours:
        """Return the distances (float64) and row numbers (int64) of each query's k nearest rows.

        Both have shape (queries, k) and are ordered by (distance, row number). A 1-D query is one
        row. Without queries, each of `rows` is searched among the others.

        Args:
            allowed: True or False for each row number. Only allowed rows can be neighbours.
            groups: A label for each row number. No query gets a row of its own group.
            query_groups: A label for each query. Without queries, `groups` has them already.
            progress: Called now and then with (queries done, all queries).

        >>> index = Index([[0], [1], [5], [7]])
        >>> index.search([[0]], k=2, allowed=[False, True, False, True])[1]
        array([[1, 3]])
        >>> index.search(groups=["ash", "ash", "oak", "oak"])[1].ravel()
        array([2, 2, 1, 1])
        """
        snapshot = self._snapshot
        queries, count = _checked(queries, snapshot)
        k = inputs.as_count(k, "k")
        available = max(snapshot.size - (queries is None), 0)
        if k > available:
            rows_meant = "other rows" if queries is None else "rows"
            raise ValueError(
                f"k={k} asks for more neighbours than the {available} {rows_meant} in the index. "
                f"Use k <= {available}, or build the index from more rows."
            )
        refuse_oversize(
            16 * count * k,
            lambda: f"k={k:,} neighbours for each of {count:,} queries",
            "Use a smaller k, or fewer queries at a time.",
        )
        context = run_context(self._threads, progress, count)
        only = snapshot.plain_segment()
        if only and allowed is None and groups is None and query_groups is None:
            distances, places = only.engine.search(queries, count, k, context)
            if only.cached and places[:, -1].max(initial=0) >= NO_ROW:
                raise ValueError(DAMAGED)
            return distances, only.renumbered(places)
        return Request(snapshot, queries, count, allowed, groups, query_groups).nearest(k, context)

    def measure_recall(self, queries: Matrix | None = None, k: int = 10) -> float:
        """Run `search(queries, k)`, and return the share of true neighbours that it found.

        Up to 1,000 of the queries are checked against the exact search. A row that ties with the
        k-th true neighbour counts as one.

        >>> Index([[0], [1], [5], [7]], recall=0.9).measure_recall(k=2)
        1.0
        """
        frozen = Index.__new__(Index)  # Another thread's changes must not come between the two.
        vars(frozen).update(vars(self))
        distances, _ = frozen.search(queries, k)
        queries, _ = _checked(queries, frozen._snapshot)
        return reached_recall(frozen._snapshot, queries, distances, self._threads)

    def within(
        self,
        queries: Matrix | None = None,
        radius: ArrayLike = 1.0,
        *,
        order: Order = "distance",
        allowed: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        query_groups: ArrayLike | None = None,
        progress: Progress | None = None,
    ) -> "CsrArray":
        """Return a SciPy CSR array of each query's distances to the rows at most `radius` away.

        It has a column for each row number. Distances of zero are stored. Each query's entries
        are ordered by (distance, row number), or by row number alone. `radius` is one number, or
        one for each query. The other arguments are those of `search`.

        >>> graph = Index([[0, 0], [3, 4], [6, 8]]).within([[3, 4]], radius=5)
        >>> graph.indices.tolist(), graph.data.tolist()
        ([1, 0, 2], [0.0, 5.0, 5.0])
        """
        graph = radius_graph(self, queries, radius, order, allowed, groups, query_groups, progress)
        return graph.as_csr()

    def add(self, points: Matrix) -> RowNumbers:
        """Add rows, and return the numbers that they get. No number is ever used twice.

        >>> index = Index([[0, 0], [3, 4]])
        >>> index.remove([0])
        >>> index.add([[6, 8]]), index.rows
        (array([2]), array([1, 2]))
        """
        matrix = inputs.as_queries(points, self._snapshot.spec.width, "points")
        with self._changing:
            first = self._snapshot.issued
            if matrix.shape[0]:
                self._snapshot = self._snapshot.with_added(matrix, self._threads)
        return np.arange(first, first + matrix.shape[0])

    def remove(self, rows: ArrayLike | Set[int]) -> None:
        """Remove the rows with these numbers, all or none. The others keep theirs."""
        numbers = as_row_numbers(rows)
        with self._changing:
            self._snapshot = self._snapshot.without(numbers, self._threads)

    def save(self, path: FilePath) -> None:
        """Write the index to one file, whole or not at all, for `nearkin.load`."""
        storage.save(path, self._snapshot, self._settings(), self._threads)

    def __sizeof__(self) -> int:
        """The bytes that it holds in memory, roughly. Dask goes by this to leave it in place."""
        return sum(part.engine.nbytes for part in self._snapshot.segments if not part.mapped)

    def __getstate__(self) -> tuple[Any, ...]:
        # The codes suit this CPU alone, and building them is quick, so only the rows travel.
        snapshot = self._snapshot
        rows = compact_numbers(snapshot.rows()) if snapshot.size else range(0)
        settings = self._metric, self._options, self._threads, self.device, self._recall
        return settings, snapshot.points(), rows, snapshot.issued

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        (metric, options, threads, device, *more), points, rows, issued = state
        recall = more[0] if more else None  # Release 0.1.0 pickled none.
        sparse = inputs.is_sparse(points)
        spec = self._set_up(metric, options, threads, device, recall, points.shape[1], sparse)
        segments = (spec.build(points, rows, threads),) if len(rows) else ()
        self._snapshot = Snapshot(spec, segments, issued)


def radius_graph(
    index: Index,
    queries: Matrix | None,
    radius: ArrayLike,
    order: Order,
    allowed: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    query_groups: ArrayLike | None = None,
    progress: Progress | None = None,
) -> RadiusGraph:
    """The arrays of `index.within`, for the layers above, which need no SciPy object."""
    if order not in ("distance", "row"):
        raise ValueError(f"There is no order {order!r}. Use 'distance' or 'row'.")
    by_row = order == "row"
    snapshot = index._snapshot
    queries, count = _checked(queries, snapshot)
    radii = inputs.as_radii(radius, count, snapshot.spec.metric.signed)
    context = run_context(index._threads, progress, count)
    only = snapshot.plain_segment()
    unfiltered = allowed is None and groups is None and query_groups is None
    if only and unfiltered and only.size == snapshot.issued:
        return only.engine.within(queries, radii, by_row, context)
    request = Request(snapshot, queries, count, allowed, groups, query_groups)
    return request.within(radii, by_row, context)


def restore_index(path: FilePath, document: Any, device: str, mapped: bool) -> Index:
    """The index that an archive's document describes. One that is not sound is refused."""
    check_device(device)
    index = Index.__new__(Index)
    with storage.reporting_damage(path):
        settings = document["settings"]
        sparse = document["sparse"]
        width = storage.checked_width(document["width"], sparse)
        spec = index._set_up(
            settings["metric"],
            settings["options"],
            None,
            device,
            settings.get("recall"),
            width,
            sparse,
        )
    index._snapshot = storage.restore(path, document, spec, mapped)
    return index


def _checked(queries: Matrix | None, snapshot: Snapshot) -> tuple[Matrix | None, int]:
    """The queries as a matrix, or None for the index's own rows, and how many they are."""
    if queries is None:
        return None, snapshot.size
    queries = inputs.as_queries(queries, snapshot.spec.width)
    return queries, queries.shape[0]
