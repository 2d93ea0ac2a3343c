"""Radius search: a search for k rows that starts with the radius as its bound.

Queries that turn out to have k rows or more are asked again with a larger k.
"""

import threading
from enum import Enum, auto
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nearkin.search.arrays import Neighbours
from nearkin.search.kernels.select.delivery import unpack
from nearkin.search.kernels.select.selection import Answers
from nearkin.search.runtime.context import RunContext
from nearkin.search.runtime.jobs import DAMAGED, WORKING_BYTES, Job, batch_size, run_job
from nearkin.search.runtime.memory import refuse_oversize
from nearkin.search.runtime.threads import run_over, split_range

if TYPE_CHECKING:
    from nearkin.search.arrays import CsrArray

_FIRST_K = 256
USUAL_PAIRS = 32  # For each query, where only the cost is estimated.
_PAIRS_AT_ONCE = 2**23  # Pairs are held twice while they are put in the queries' order.
_PILOT_STEP = 64  # At most one query in so many is asked ahead, to tell how many pairs to expect.


class PairOrder(Enum):
    """How each query's rows are listed."""

    DISTANCE = auto()
    ROW = auto()
    LATER_ROWS = auto()  # As ROW. The engine's own rows each get only those after them.

    @staticmethod
    def named(order: str) -> "PairOrder":
        if order not in ("distance", "row"):
            raise ValueError(f"There is no order {order!r}. Use 'distance' or 'row'.")
        return PairOrder.ROW if order == "row" else PairOrder.DISTANCE


class RadiusGraph(NamedTuple):
    """The arrays of a CSR graph. SciPy's own class takes longer to make than a small search."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    shape: tuple[int, int]

    def as_csr(self) -> "CsrArray":
        from scipy.sparse import csr_array  # SciPy takes a while to import.

        width = np.int32 if max(len(self.data), *self.shape) < 2**31 else np.int64
        indices = self.indices.astype(width, copy=False)
        return csr_array((self.data, indices, self.indptr.astype(width)), shape=self.shape)


def csr_line(distances: np.ndarray, rows: np.ndarray, n_columns: int) -> "CsrArray":
    """A graph of one line. It copies an empty one: SciPy's checks take longer than the search."""
    empty = _empty_line(n_columns)
    line = object.__new__(type(empty))
    line.__dict__.update(empty.__dict__)
    line.data = distances
    line.indices = rows.astype(empty.indices.dtype, copy=False)
    line.indptr = empty.indptr.copy()
    line.indptr[1] = len(rows)
    return line


@lru_cache(16)
def _empty_line(n_columns: int) -> "CsrArray":
    from scipy.sparse import csr_array

    return csr_array((1, n_columns))


def refuse_pairs(pairs: int, share: float = 1) -> None:
    """Raise unless there is memory for this share of the pairs."""
    refuse_oversize(
        int(12 * share * pairs),
        lambda: f"The {pairs:,} or so pairs within the radius",
        "Use a smaller radius, or fewer queries at a time.",
    )


def count_within(
    job: Job, radii: np.ndarray, own: np.ndarray | None, context: RunContext
) -> np.ndarray:
    """How many rows are within each query's radius, leaving out the one that is its `own`."""
    answers = Answers(
        np.empty((0, 0)),
        np.empty((0, 0), np.int64),
        radii,
        np.empty(len(radii), np.int32),
        bounded=1,
        retries=1,
        packed=1,
        skip_own=int(job.own_rows),
        by_row=0,
        stop=job.new_stop(),
        counting=1,
    )
    if own is not None:
        answers = answers._replace(own_rows=own, has_own_rows=1)

    def work(handles: np.ndarray, threads: int) -> None:
        job.answer(handles, 1, batch_size(job, len(handles), 1, threads), answers)

    run_job(job, USUAL_PAIRS // 4, context, answers.stop, work)
    return answers.counts


class _Piece(NamedTuple):
    """The answers to some queries, one after another."""

    queries: np.ndarray
    counts: np.ndarray  # For each of those, or -1 if a later piece has its answer.
    found: tuple[np.ndarray, np.ndarray]  # Flat distances and rows.


class _Round:
    """Answers some of a job's queries, in the searcher's order."""

    def __init__(self, job: Job, radii: np.ndarray, n_rows: int, order: PairOrder) -> None:
        self._job = job
        self._radii = radii
        self._order = order
        self._n_rows = n_rows
        self._usual_k = min(_FIRST_K, n_rows + 1)
        self._stop = job.new_stop()
        self._rooms: dict[int, Neighbours] = {}  # By thread.
        self.counts = np.zeros(len(radii), np.int32)

    def run(self, handles: np.ndarray, context: RunContext) -> list[_Piece]:
        pieces: list[_Piece] = []
        self._held = 0  # Pairs in `pieces`.

        def work(some: np.ndarray, threads: int) -> None:
            self._ask(some, self._usual_k, threads, pieces)

        run_job(self._job._replace(order=handles), USUAL_PAIRS, context, self._stop, work)
        self._rooms.clear()
        return pieces

    def _room(self, size: int) -> Neighbours:
        """This thread's arrays for so many packed answers. New ones would have to be paged in."""
        room = self._rooms.get(threading.get_ident())
        if room is None or room[0].size < size:
            room = np.empty((1, size + size // 8)), np.empty((1, size + size // 8), np.int64)
            self._rooms[threading.get_ident()] = room
        return room

    def _ask(self, handles: np.ndarray, k: int, threads: int, pieces: list[_Piece]) -> None:
        job = self._job
        step = WORKING_BYTES // 4 // threads // (16 * k) + 1
        for first in range(0, len(handles), step):
            some = handles[first : first + step]
            refuse_pairs(self._held + len(some) * k)
            distances, rows = self._room(len(some) * k)
            answers = Answers(
                distances,
                rows,
                self._radii,
                self.counts,
                bounded=1,
                retries=1,
                packed=1,
                skip_own=int(job.own_rows),
                by_row=int(self._order != PairOrder.DISTANCE),
                stop=self._stop,
                later_only=int(self._order == PairOrder.LATER_ROWS),
            )
            size = job.answer(some, k, batch_size(job, len(some), k, threads), answers)
            if self._stop[0]:
                return
            self._held += size
            numbers = job.numbers(some)
            counts = self.counts[numbers]
            found = distances.ravel()[:size].copy(), rows.ravel()[:size].astype(np.int32)
            pieces.append(_Piece(numbers, counts, found))
            if len(again := some[counts < 0]):
                if k > self._n_rows:
                    raise ValueError(DAMAGED)
                larger = min(16 * k, self._n_rows + 1)
                if 4 * len(again) > len(some):
                    self._usual_k = larger
                self._ask(again, larger, threads, pieces)


class GraphBuilder:
    """A CSR array that grows by the results of one job after another."""

    def __init__(self, n_queries: int, n_rows: int, order: PairOrder) -> None:
        self._shape = n_queries, n_rows
        self._order = order
        self._starts = np.zeros(n_queries + 1, np.int64)
        self._distances = np.empty(0)
        self._rows = np.empty(0, np.int32)

    def add(self, job: Job, first_query: int, radii: np.ndarray, context: RunContext) -> None:
        count = len(radii)
        asking = _Round(job, radii, self._shape[1], self._order)
        parts = 1
        if count > _PILOT_STEP and count * self._shape[1] > _PAIRS_AT_ONCE:
            pilot = job.order[:: max(_PILOT_STEP, count // 64)].copy()
            asking.run(pilot, context._replace(advance=None))
            expected = int(asking.counts[job.numbers(pilot)].mean() * count)
            refuse_pairs(expected, 0.5)  # It is only an estimate.
            parts = expected // _PAIRS_AT_ONCE + 1
        starts = self._starts[first_query:]
        for low, high in split_range(count, parts):
            handles = job.order
            if parts > 1:
                numbers = job.numbers(handles)
                handles = handles[(low <= numbers) & (numbers < high)]
            pieces = asking.run(handles, context)
            ends = asking.counts[low:high].cumsum(dtype=np.int64)
            starts[low + 1 : high + 1] = starts[low] + ends
            self._make_room(starts[high])
            cost = 4 * ends[-1] + 20 * len(ends)
            run_over(partial(self._unpack, pieces, starts), len(pieces), cost, context.threads)
            del pieces

    def _unpack(self, pieces: list[_Piece], starts: np.ndarray, first: int, last: int) -> None:
        for piece in pieces[first:last]:
            unpack(*piece, (self._distances, self._rows, starts))

    def _make_room(self, size: int) -> None:
        refuse_pairs(size, 1 - len(self._rows) / max(size, 1))
        if len(self._rows):  # Large arrays grow in place.
            self._distances.resize(size, refcheck=False)
            self._rows.resize(size, refcheck=False)
        else:
            self._distances = np.empty(size)
            self._rows = np.empty(size, np.int32)

    def finish(self) -> RadiusGraph:
        return RadiusGraph(self._distances, self._rows, self._starts, self._shape)
