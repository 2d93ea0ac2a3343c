"""`DaskIndex`: an `Index` for each partition, and a task graph that asks them all."""

import operator
from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import Any, NamedTuple, overload

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask.delayed import Delayed
from dask.distributed import Client, Future, get_client

from nearkin.distributed import partitions
from nearkin.messages import check_device
from nearkin.search import inputs
from nearkin.search.arrays import Matrix, Neighbours
from nearkin.search.metrics import find_metric
from nearkin.search.runtime.memory import refuse_oversize
from nearkin.search.runtime.threads import split_range

_INDEX_SETTINGS = ("recall", "threads", "device")  # Its other options are the metric's.
_MERGED_AT_ONCE = 8
_SENT_BYTES = 2**23  # Queries travel in the task graph, which Dask wants under 10 MB.
_PLACES_PER_TASK = 2**22

LazyNeighbours = tuple[da.Array, da.Array]
_Workers = Mapping[Any, list[str]]  # By a future's key, the workers that hold its result.


class _Partition(NamedTuple):
    future: Future  # Of its Index.
    first_row: int
    size: int


class _UnfusedArray(da.Array):
    """Dask's fusion of an array's tasks would drop the notes that say where each should run."""

    __slots__ = ()

    @staticmethod
    def __dask_optimize__(graph: object, keys: object, **options: object) -> object:
        return graph


class DaskIndex:
    """Exact nearest neighbours among rows that are spread over a Dask cluster.

    Each partition is indexed once, on the worker that holds it, and again only if that worker is
    lost. Rows are numbered through the partitions in order. Answers are those of `Index`.

    Args:
        points: A Dask array, or a Dask frame of numbers.
        metric: One of the names in docs/arrays.md.
        client: By default, the current one.
        **options: Those of `Index`, such as `recall`. Each task has one thread unless `threads`
            says otherwise.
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
        check_device(options.get("device", "cpu"))
        inputs.as_recall(options.get("recall"))
        self._metric = metric
        self._client = current_client(client)
        self._columns = list(points.columns) if hasattr(points, "columns") else None
        blocks, self._width = _row_blocks(points, "points")
        own = {name: value for name, value in options.items() if name not in _INDEX_SETTINGS}
        find_metric(metric, self._width, own, sparse=False)
        options = {"threads": 1, **options}
        build = dask.delayed(partitions.build)
        indexes = self._client.compute(
            [build(block, number, metric, options) for number, block in enumerate(blocks)]
        )
        sizes = self._client.gather(self._client.map(partitions.length, indexes))
        found = map(_Partition, indexes, accumulate(sizes, initial=0), sizes)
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
    def search(self, queries: None = None, k: int = 1) -> LazyNeighbours: ...
    @overload
    def search(self, queries: da.Array | dd.DataFrame, k: int = 1) -> LazyNeighbours: ...
    @overload
    def search(self, queries: Matrix, k: int = 1) -> Neighbours: ...
    def search(self, queries: Any = None, k: int = 1) -> Neighbours | LazyNeighbours:
        """Return the distances and row numbers of each query's k nearest rows, as `Index` does.

        NumPy queries give NumPy arrays. A Dask array or frame gives two lazy Dask arrays; compute
        them together, with `dask.compute`, to search once. So does a search without queries, in
        which each row is searched among the others.
        """
        k = inputs.as_count(k, "k")
        available = len(self) - (queries is None)
        if k > available:
            raise ValueError(
                f"k={k} asks for more neighbours than the {available} rows that a query can have. "
                f"Use k <= {available}, or build the index from more rows."
            )
        workers = self._client.who_has([partition.future for partition in self._partitions])
        if queries is None:
            return self._search_own(k, workers)
        if self._columns is not None and hasattr(queries, "columns"):
            queries = _in_order(queries, self._columns)
        if dask.is_dask_collection(queries):
            return self._search_lazily(queries, k, workers)
        return self._search_now(inputs.as_queries(queries, self._width), k, workers)

    def _search_now(self, queries: Any, k: int, workers: _Workers) -> Neighbours:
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
        parts = max(for_size, for_answers, for_threads) + 1
        # Unlike scattered data, data in a task comes back when its worker is lost.
        answers = [
            self._client.compute(self._answer(dask.delayed(queries[first:last]), first, k, workers))
            for first, last in split_range(count, parts)
        ]
        distances, rows = map(np.concatenate, zip(*self._client.gather(answers), strict=True))
        return distances, rows

    def _search_lazily(self, queries: Any, k: int, workers: _Workers) -> LazyNeighbours:
        blocks, width = _row_blocks(queries, "queries")
        inputs.as_queries(np.empty((0, width)), self._width)
        sizes: list[Any] = list(queries.chunks[0]) if isinstance(queries, da.Array) else [np.nan]
        if np.isnan(sizes).any():
            counted = [dask.delayed(partitions.length)(block) for block in blocks]
            sizes = self._client.gather(self._client.compute(counted))
        firsts = accumulate(sizes, initial=0)
        answers = [self._answer(block, next(firsts), k, workers) for block in blocks]
        return _as_arrays(answers, sizes, k)

    def _search_own(self, k: int, workers: _Workers) -> LazyNeighbours:
        answers = []
        for partition in self._partitions:
            points = _on_its_worker(partition, workers, partitions.points_of)
            found = self._answer(points, partition.first_row, k + 1, workers)
            answers.append(dask.delayed(partitions.leave_own_out)(found, partition.first_row))
        return _as_arrays(answers, [partition.size for partition in self._partitions], k)

    def _answer(self, queries: Any, first_query: int, k: int, workers: _Workers) -> Delayed:
        """The task that gives (distances, rows) for one block of queries."""
        # Partitions of one worker go side by side, so that their answers merge before they travel.
        answers = [
            _on_its_worker(
                partition, workers, partitions.search, partition.first_row, queries, first_query, k
            )
            for partition in sorted(self._partitions, key=lambda own: workers[own.future.key])
        ]
        while len(answers) > 1:
            answers = [
                dask.delayed(partitions.merge)(*answers[first : first + _MERGED_AT_ONCE])
                for first in range(0, len(answers), _MERGED_AT_ONCE)
            ]
        return answers[0]


def current_client(client: Client | None) -> Client:
    try:
        return client or get_client()
    except ValueError:
        raise ValueError(
            "There is no Dask client. Start one with dask.distributed.Client() on this machine, "
            "or Client(address) for a cluster."
        ) from None


def _on_its_worker(
    partition: _Partition, workers: _Workers, work: Callable[..., object], *arguments: object
) -> Delayed:
    """A task on the partition's index, for the worker that holds it while that worker lasts."""
    with dask.annotate(workers=list(workers[partition.future.key]), allow_other_workers=True):
        return dask.delayed(work)(partition.future, *arguments)


def _row_blocks(table: Any, name: str) -> tuple[list[Delayed], int]:
    """A task for each partition of whole rows, and the number of columns."""
    if table.ndim != 2 or np.isnan(table.shape[1]):
        raise ValueError(
            f"{name} must be a table of rows and a known number of columns. For a single column, "
            f"use {name}[:, None] of an array, or {name}.to_frame() of a series."
        )
    if isinstance(table, da.Array):
        whole = table.rechunk({1: -1}) if table.numblocks[1] > 1 else table
        return list(whole.to_delayed().ravel()), table.shape[1]
    return table.to_delayed(), table.shape[1]


def _in_order(frame: Any, columns: list[Any]) -> Any:
    if missing := [name for name in columns if name not in frame.columns]:
        raise ValueError(f"queries has no column {missing[0]!r}. Give the columns of the points.")
    return frame[columns]


def _as_arrays(answers: list[Delayed], sizes: list[int], k: int) -> LazyNeighbours:
    def side(number: int, dtype: type) -> da.Array:
        pick = dask.delayed(operator.itemgetter(number))
        pairs = zip(answers, sizes, strict=True)
        blocks = [da.from_delayed(pick(one), (size, k), dtype) for one, size in pairs]
        whole = da.concatenate(blocks)
        return _UnfusedArray(whole.dask, whole.name, whole.chunks, dtype)

    return side(0, np.float64), side(1, np.int64)
