"""`DaskIndex`: an `Index` for each partition, and the questions that can be put to them all."""

from itertools import accumulate
from typing import TYPE_CHECKING, Any, overload

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask.delayed import Delayed
from dask.distributed import Client, get_client
from numpy.typing import ArrayLike
from scipy import sparse

from nearkin.distributed import partitions
from nearkin.distributed.questions import Count, Nearest, Question, Within
from nearkin.distributed.tasks import Partition, TaskGraph, as_arrays, row_blocks
from nearkin.messages import check_device
from nearkin.search import frames, inputs
from nearkin.search.arrays import Counts, Matrix, Neighbours
from nearkin.search.engines.radius import PairOrder
from nearkin.search.index import Order
from nearkin.search.metrics import find_metric
from nearkin.search.runtime.memory import refuse_oversize
from nearkin.search.runtime.threads import split_range
from nearkin.search.whole_numbers import check_whole_numbers

if TYPE_CHECKING:
    from nearkin.search.arrays import CsrArray

_INDEX_SETTINGS = ("recall", "threads", "device")  # Its other options are the metric's.
_SENT_BYTES = 2**23  # Queries travel in the task graph, which Dask wants under 10 MB.
_PLACES_PER_TASK = 2**22

LazyQueries = da.Array | dd.DataFrame | None
LazyNeighbours = tuple[da.Array, da.Array]
Mask = ArrayLike | da.Array | None


class DaskIndex:
    """Exact nearest neighbours among rows that are spread over a Dask cluster.

    Each partition is indexed once, on the worker that holds it, and again only if that worker is
    lost. Rows are numbered through the partitions in order. Answers are those of `Index`.

    Args:
        points: A Dask array, or a Dask frame of numbers.
        metric: Any that `Index` takes, such as euclidean, cosine, dot or manhattan.
        client: By default, the current one.
        **options: `recall`, the share of true neighbours that `search` has to find; `threads`
            for each task, by default 1; `device`, "cpu" or "cuda"; and the metric's own, such as
            p, w, V or VI. They mean what they mean for `Index`.
    """

    def __init__(
        self,
        points: da.Array | dd.DataFrame,
        metric: str = "euclidean",
        *,
        client: Client | None = None,
        **options: Any,
    ) -> None:
        if not dask.is_dask_collection(points):
            raise TypeError(
                f"points is a {type(points).__name__}. Give a Dask array or frame, such as "
                "dask.array.from_array(points), or use nearkin.Index."
            )
        if "path" in options:
            raise ValueError("DaskIndex takes no path. Leave it out: workers hold their rows.")
        if "ids" in options:
            raise ValueError(
                "DaskIndex takes no ids. Its rows keep their places, so use ids[rows]."
            )
        check_device(options.get("device", "cpu"))
        inputs.as_recall(options.get("recall"))
        self._metric = metric
        self._client = current_client(client)
        self._columns = frames.column_names(points)
        blocks, self._width = row_blocks(points, "points")
        own = {name: value for name, value in options.items() if name not in _INDEX_SETTINGS}
        self._found_metric = find_metric(metric, self._width, own, sparse=False)
        options = {"threads": 1, **options}
        build = dask.delayed(partitions.build)
        indexes = self._client.compute(
            [build(block, number, metric, options) for number, block in enumerate(blocks)]
        )
        sizes = self._client.gather(self._client.map(partitions.length, indexes))
        found = map(Partition, indexes, accumulate(sizes, initial=0), sizes)
        self._partitions = [partition for partition in found if partition.size]
        if not self._partitions:
            raise ValueError("points is empty. Give at least one row.")

    @property
    def metric(self) -> str:
        return self._metric

    @property
    def client(self) -> Client:
        return self._client

    def __len__(self) -> int:
        return sum(partition.size for partition in self._partitions)

    def __repr__(self) -> str:
        return (
            f"<DaskIndex of {len(self):,} rows and {self._width:,} columns "
            f"in {len(self._partitions):,} partitions, metric={self._metric!r}>"
        )

    @overload
    def search(
        self,
        queries: LazyQueries = None,
        k: int = 1,
        *,
        max_distance: ArrayLike | None = None,
        allowed: Mask = None,
    ) -> LazyNeighbours: ...
    @overload
    def search(
        self,
        queries: Matrix,
        k: int = 1,
        *,
        max_distance: ArrayLike | None = None,
        allowed: Mask = None,
    ) -> Neighbours: ...
    def search(
        self,
        queries: Any = None,
        k: int = 1,
        *,
        max_distance: ArrayLike | None = None,
        allowed: Mask = None,
    ) -> Any:
        """Return the distances and row numbers of each query's k nearest rows, as `Index` does.

        Args:
            queries: NumPy or pandas queries give NumPy arrays. A Dask array or frame gives two
                lazy Dask arrays; compute them together, with `dask.compute`, to search once. So
                does a search without queries, in which each row is searched among the others.
            k: How many rows each query gets. Without `max_distance`, too few are an error.
            max_distance: One number, or one for each query. No row beyond it is looked for, and
                places that no row fills hold infinity and -1.
            allowed: True or False for each row, in a NumPy or a Dask array.
        """
        k = inputs.as_count(k, "k")
        available = len(self) - (queries is None)
        if k > available and max_distance is None:
            raise ValueError(
                f"k={k} asks for more neighbours than the {available} rows that a query can have. "
                f"Use k <= {available}, or give max_distance=numpy.inf to get up to k."
            )
        return self._ask(Nearest(k), queries, max_distance, allowed, k)

    @overload
    def within(
        self,
        queries: LazyQueries = None,
        radius: ArrayLike = 1.0,
        *,
        order: Order = "distance",
        allowed: Mask = None,
    ) -> da.Array: ...
    @overload
    def within(
        self,
        queries: Matrix,
        radius: ArrayLike = 1.0,
        *,
        order: Order = "distance",
        allowed: Mask = None,
    ) -> "CsrArray": ...
    def within(
        self,
        queries: Any = None,
        radius: ArrayLike = 1.0,
        *,
        order: Order = "distance",
        allowed: Mask = None,
    ) -> Any:
        """Return a SciPy CSR array of each query's distances to the rows at most `radius` away.

        Args:
            queries: As for `search`. A lazy result is a Dask array whose blocks are CSR arrays.
            radius: One number, or one for each query.
            order: Of each line's entries: by ("distance", row number), or by "row" number alone.
            allowed: As for `search`.
        """
        PairOrder.named(order)
        return self._ask(Within(order, len(self)), queries, radius, allowed)[0]

    @overload
    def count(
        self, queries: LazyQueries = None, radius: ArrayLike = 1.0, *, allowed: Mask = None
    ) -> da.Array: ...
    @overload
    def count(
        self, queries: Matrix, radius: ArrayLike = 1.0, *, allowed: Mask = None
    ) -> Counts: ...
    def count(self, queries: Any = None, radius: ArrayLike = 1.0, *, allowed: Mask = None) -> Any:
        """Return how many rows are at most `radius` from each query, without listing them.

        Args:
            queries, allowed: As for `search`.
            radius: One number, or one for each query.
        """
        return self._ask(Count(), queries, radius, allowed)[0]

    def _ask(
        self, question: Question[Any], queries: Any, radius: Any, allowed: Mask, k: int = 1
    ) -> tuple[Matrix, ...]:
        graph = TaskGraph(self._client, self._partitions, question, allowed)
        queries = frames.in_order(queries, self._columns, "queries")
        at_once = queries is not None and not dask.is_dask_collection(queries)
        if queries is None:
            blocks, sizes = graph.own_points(), [part.size for part in self._partitions]
        elif at_once:
            blocks, sizes = self._split(queries, k)
        else:
            blocks, sizes = self._lazy_blocks(queries)
        count = sum(sizes) if np.size(radius) != 1 else 1  # One radius travels as one number.
        radii = question.radii(radius, count, self._found_metric.signed)
        answers = graph.answers(blocks, sizes, radii, own=queries is None)
        if not at_once:
            return as_arrays(answers, sizes, question.empty())
        futures = [self._client.compute(answer) for answer in answers]
        return tuple(map(_stacked, zip(*self._client.gather(futures), strict=True)))

    def _split(self, given: Matrix, k: int) -> tuple[list[Delayed], list[int]]:
        """Tasks for blocks of the queries, and their sizes."""
        queries = inputs.as_queries(given, self._width)
        check_whole_numbers(given, queries, "queries", self._found_metric)
        queries = queries if inputs.is_sparse(queries) else inputs.as_storable(queries)
        count = queries.shape[0]
        refuse_oversize(
            32 * count * k,
            lambda: f"k={k:,} neighbours for each of {count:,} queries",
            "Give the queries as a Dask array, which keeps the answer on the cluster.",
        )
        threads = sum(self._client.nthreads().values())
        for_size = queries.data.nbytes // _SENT_BYTES
        for_answers = count * k // _PLACES_PER_TASK
        for_threads = (threads - 1) // len(self._partitions)
        spans = split_range(count, max(for_size, for_answers, for_threads) + 1)
        # Unlike scattered data, data in a task comes back when its worker is lost.
        blocks = [dask.delayed(queries[first:last]) for first, last in spans]
        return blocks, [last - first for first, last in spans]

    def _lazy_blocks(self, queries: Any) -> tuple[list[Delayed], list[int]]:
        blocks, width = row_blocks(queries, "queries")
        inputs.as_queries(np.empty((0, width)), self._width)
        sizes: list[Any] = list(queries.chunks[0]) if isinstance(queries, da.Array) else [np.nan]
        if np.isnan(sizes).any():
            counted = [dask.delayed(partitions.length)(block) for block in blocks]
            sizes = self._client.gather(self._client.compute(counted))
        return blocks, sizes


def current_client(client: Client | None) -> Client:
    try:
        return client or get_client()
    except ValueError:
        raise ValueError(
            "There is no Dask client. Start one with dask.distributed.Client() on this machine, "
            "or Client(address) for a cluster."
        ) from None


def _stacked(parts: tuple[Matrix, ...]) -> Matrix:
    return sparse.vstack(parts, "csr") if inputs.is_sparse(parts[0]) else np.concatenate(parts)
