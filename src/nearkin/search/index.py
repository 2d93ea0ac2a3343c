"""`Index`: the public face of the search. It holds the latest snapshot, and passes calls on."""

import copy
from collections.abc import Set
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from nearkin.archive.container import FilePath
from nearkin.forks import fork_safe_lock
from nearkin.messages import check_device
from nearkin.search import inputs
from nearkin.search.arrays import Counts, Matrix, Neighbours, Pairs, RowNumbers
from nearkin.search.engines.radius import PairOrder, RadiusGraph
from nearkin.search.metrics import find_metric
from nearkin.search.numbering import compact_numbers
from nearkin.search.runtime.context import Progress
from nearkin.search.runtime.threads import Threads
from nearkin.search.segments import changes, lookup, single
from nearkin.search.segments.filters import Filters, as_row_numbers
from nearkin.search.segments.measuring import reached_recall
from nearkin.search.segments.request import Request
from nearkin.search.segments.snapshot import Snapshot
from nearkin.search.segments.spec import IndexSpec
from nearkin.search.storage import file as storage
from nearkin.search.storage.catalog import describe_catalog, restore_catalog
from nearkin.search.whole_numbers import check_whole_numbers

if TYPE_CHECKING:
    from nearkin.search.arrays import CsrArray

Order = Literal["distance", "row"]


class Index:
    """Exact nearest neighbours among a set of rows, which threads may share and change.

    Args:
        points: The rows: anything that NumPy can view, a frame of numbers, a column of arrays or
            a SciPy sparse array. They are copied. A frame's columns are later matched by name.
            To start with no rows, give numpy.empty((0, columns)).
        metric: euclidean, sqeuclidean, manhattan, cosine or dot, which take sparse rows too;
            chebyshev, minkowski, seuclidean, mahalanobis, correlation, haversine, hamming,
            nan_euclidean, mixed, braycurtis or canberra; or, for true and false, dice, jaccard,
            rogerstanimoto, russellrao, sokalmichener, sokalsneath or yule.
        ids: A whole number or a text for each row, all different. See `ids_of` and `rows_of`.
        recall: The share of the true neighbours that `search` has to find, such as 0.95, in
            exchange for speed. By default it finds them all.
        threads: How many to use. By default, every core that the process may use. It may be a
            function, which is asked whenever a job is large enough to share.
        device: "cpu", or "cuda" or "cuda:1" for an NVIDIA GPU. The answers are the same.
        path: A file to hold the copy, in place of memory. It is built a part at a time.
        **options: The metric's own: the power p and weights w of minkowski, the variances V of
            seuclidean, the covariance V or its inverse VI of mahalanobis, the levels and p
            of mixed, and packed=True for hamming and jaccard on bytes from numpy.packbits.

    >>> index = Index([[0, 0], [3, 4], [6, 8]])
    >>> index.search([[0, 0]], k=2)
    (array([[0., 5.]]), array([[0, 1]]))
    """

    def __init__(
        self,
        points: Matrix,
        metric: str = "euclidean",
        *,
        ids: ArrayLike | None = None,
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
        check_whole_numbers(points, matrix, "points", spec.metric)
        catalog = changes.first_catalog(points, matrix, ids)
        if path is None:
            segments = (spec.build(matrix, range(n_rows), self._threads),) if n_rows else ()
            self._snapshot = Snapshot(spec, segments, n_rows, catalog)
        else:
            self._snapshot = storage.build_in_file(
                path, matrix, spec, self._settings(), catalog, self._threads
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
        given = {"metric": self._metric, **self._options, "recall": self._recall}
        settings = ", ".join(
            f"{name}={'[...]' if np.ndim(value) else repr(value)}"
            for name, value in given.items()
            if value is not None
        )
        return (
            f"<Index of {len(self):,} rows and {self._snapshot.spec.width:,} columns, {settings}>"
        )

    def search(
        self,
        queries: Matrix | None = None,
        k: int = 1,
        *,
        max_distance: ArrayLike | None = None,
        allowed: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        query_groups: ArrayLike | None = None,
        same_group: bool = False,
        progress: Progress | None = None,
    ) -> Neighbours:
        """Return the distances (float64) and row numbers (int64) of each query's k nearest rows.

        Both have shape (queries, k) and are ordered by (distance, row number).

        Args:
            queries: Rows in any form that the index takes. A 1-D query is one row. Without
                queries, each of `rows` is searched among the others.
            k: How many rows each query gets. Without `max_distance`, too few are an error.
            max_distance: One number, or one for each query. No row beyond it is looked for, and
                places that no row fills hold infinity and -1. It may be infinity itself.
            allowed: True or False for each row number. Only allowed rows can be neighbours, and
                rows that were added after the mask was made are not.
            groups: A label for each row number. No query gets a row of its own group.
            query_groups: A label for each query. Without queries, `groups` has them already.
            same_group: Give each query only rows of its own group instead, as for tenants.
            progress: Called now and then with (queries done, all queries).

        >>> index = Index([[0], [1], [5], [7]])
        >>> index.search([[0]], k=3, max_distance=2)
        (array([[ 0.,  1., inf]]), array([[ 0,  1, -1]]))
        >>> index.search([[0]], k=2, allowed=[False, True, False, True])[1]
        array([[1, 3]])
        >>> index.search(groups=["ash", "ash", "oak", "oak"])[1].ravel()
        array([2, 2, 1, 1])
        """
        if allowed is groups is query_groups is progress is None and not same_group:
            found = single.nearest(self._snapshot, queries, k, max_distance, self._threads)
            if found is not None:
                return found
        filters = Filters(allowed, groups, query_groups, same_group)
        request = Request(self._snapshot, queries, filters, self._threads, progress)
        k = inputs.as_count(k, "k")
        if max_distance is None:
            return request.nearest(k)
        return request.nearest_within(k, max_distance)

    def within(
        self,
        queries: Matrix | None = None,
        radius: ArrayLike = 1.0,
        *,
        order: Order = "distance",
        allowed: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        query_groups: ArrayLike | None = None,
        same_group: bool = False,
        progress: Progress | None = None,
    ) -> "CsrArray":
        """Return a SciPy CSR array of each query's distances to the rows at most `radius` away.

        It has a column for each row number and, without queries, a line for each too. Distances
        of zero are stored, but SciPy's `nonzero`, `>` and `+` drop them; `pairs` lists them.

        Args:
            radius: One number, or one for each query.
            order: Of each line's entries: by ("distance", row number), or by "row" number alone.
            queries, allowed, groups, query_groups, same_group, progress: As for `search`.

        >>> graph = Index([[0, 0], [3, 4], [6, 8]]).within([[3, 4]], radius=5)
        >>> graph.indices.tolist(), graph.data.tolist()
        ([1, 0, 2], [0.0, 5.0, 5.0])
        """
        pair_order = PairOrder.named(order)
        if allowed is groups is query_groups is progress is None and not same_group:
            graph = single.within(self._snapshot, queries, radius, pair_order, self._threads)
            if graph is not None:
                return graph
        filters = Filters(allowed, groups, query_groups, same_group)
        request = Request(self._snapshot, queries, filters, self._threads, progress)
        return request.within(radius, pair_order).as_csr()

    def count(
        self,
        queries: Matrix | None = None,
        radius: ArrayLike = 1.0,
        *,
        allowed: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        query_groups: ArrayLike | None = None,
        same_group: bool = False,
        progress: Progress | None = None,
    ) -> Counts:
        """Return how many rows are at most `radius` from each query, without listing them.

        Args:
            radius: One number, or one for each query.
            queries, allowed, groups, query_groups, same_group, progress: As for `search`.

        >>> Index([[0], [1], [1], [5]]).count(radius=1)  # No row counts itself.
        array([2, 2, 2, 0])
        """
        if allowed is groups is query_groups is progress is None and not same_group:
            counts = single.count(self._snapshot, queries, radius, self._threads)
            if counts is not None:
                return counts
        filters = Filters(allowed, groups, query_groups, same_group)
        return Request(self._snapshot, queries, filters, self._threads, progress).count(radius)

    def pairs(
        self,
        radius: float = 1.0,
        *,
        allowed: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        same_group: bool = False,
        progress: Progress | None = None,
    ) -> Pairs:
        """Return (first, second, distances) for the pairs of rows at most `radius` apart.

        The row numbers have first < second, and are sorted by both. Copies are pairs too.

        Args:
            allowed: True or False for each row number. Both rows of a pair have to be allowed.
            groups: A label for each row number. The rows of a pair are of different groups.
            same_group: They are of one group instead.
            progress: Called now and then with (rows done, all rows).

        >>> Index([[0], [1], [1], [5]]).pairs(radius=1)
        (array([0, 0, 1]), array([1, 2, 2]), array([1., 1., 0.]))
        """
        filters = Filters(allowed, groups, None, same_group)
        return Request(self._snapshot, None, filters, self._threads, progress).pairs(radius)

    def measure_recall(self, queries: Matrix | None = None, k: int = 10) -> float:
        """Run `search(queries, k)`, and return the share of true neighbours that it found.

        Up to 1,000 of the `queries` are checked against the exact search. A row that ties with the
        `k`-th true neighbour counts as one.

        >>> Index([[0], [1], [5], [7]], recall=0.9).measure_recall(k=2)
        1.0
        """
        return reached_recall(self._snapshot, queries, inputs.as_count(k, "k"), self._threads)

    def add(self, points: Matrix, ids: ArrayLike | None = None) -> RowNumbers:
        """Add rows, all or none, and return the numbers that they get. None is ever used twice.

        Args:
            points: Rows in any form that the index takes. Lists are rounded to a float16 or
                float32 index's type. An array widens the index if its values need that.
            ids: One for each row, if the index has ids. That of a removed row may come again.

        >>> index = Index([[0, 0], [3, 4]])
        >>> index.remove([0])
        >>> index.add([[6, 8]]), index.rows
        (array([2]), array([1, 2]))
        """
        with self._changing:
            before = self._snapshot
            self._snapshot = after = changes.with_new_rows(before, points, ids, self._threads)
        return np.arange(before.issued, after.issued)

    def remove(self, rows: ArrayLike | Set[int]) -> None:
        """Remove the `rows` with these numbers, all or none. The others keep theirs."""
        numbers = np.unique(as_row_numbers(rows))
        with self._changing:
            self._snapshot = self._snapshot.without(numbers, self._threads)

    def get(self, rows: ArrayLike) -> Matrix:
        """Return a copy of the rows with these numbers. After a removal, `points[rows]` is not.

        Dense rows come in the shape of `rows` plus the columns, and sparse ones as one CSR array.
        """
        return lookup.points_of(self._snapshot, rows)

    def ids_of(self, rows: ArrayLike) -> np.ndarray:
        """Return the ids of the `rows` with these numbers, in the same shape.

        An empty place, -1, gives None among text and a masked value among numbers. A removed row
        keeps its id until the index is saved and loaded, so an answer can always be named.

        >>> index = Index([[0], [1], [5]], ids=["ash", "elm", "oak"])
        >>> index.ids_of(index.search([4], k=2, max_distance=2)[1]).tolist()
        [['oak', None]]
        """
        return lookup.ids_of(self._snapshot, rows)

    def rows_of(self, ids: ArrayLike) -> RowNumbers:
        """Return the row numbers of these `ids`, in the same shape. All must be present."""
        return lookup.rows_of(self._snapshot, ids)

    def save(self, path: FilePath) -> None:
        """Write the index to the file `path`, whole or not at all, for `nearkin.load`."""
        storage.save(path, self._snapshot, self._settings(), self._threads)

    def __sizeof__(self) -> int:
        """The bytes that it holds in memory, roughly. Dask goes by this to leave it in place."""
        return sum(part.engine.nbytes for part in self._snapshot.segments if not part.mapped)

    def __getstate__(self) -> tuple[Any, ...]:
        # The codes suit this CPU alone, and building them is quick, so only the rows travel.
        snapshot = self._snapshot
        rows = compact_numbers(snapshot.rows()) if snapshot.size else range(0)
        catalog = describe_catalog(snapshot.catalog, snapshot.rows)
        settings = self._metric, self._options, self._threads, self.device, self._recall, catalog
        return settings, snapshot.points(), rows, snapshot.issued

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        (metric, options, threads, device, *more), points, rows, issued = state
        recall, saved = more or (None, {})  # Release 0.1.0 pickled neither.
        sparse = inputs.is_sparse(points)
        spec = self._set_up(metric, options, threads, device, recall, points.shape[1], sparse)
        segments = (spec.build(points, rows, threads),) if len(rows) else ()
        catalog = restore_catalog(saved, [rows] if len(rows) else [], [points.dtype])
        self._snapshot = Snapshot(spec, segments, issued, catalog)


def radius_graph(
    index: Index, queries: Matrix | None, radius: ArrayLike, order: Order
) -> RadiusGraph:
    """The arrays of `index.within`, for the layers above, which need no SciPy object."""
    request = Request(index._snapshot, queries, Filters(), index.threads)
    return request.within(radius, PairOrder.named(order))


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
