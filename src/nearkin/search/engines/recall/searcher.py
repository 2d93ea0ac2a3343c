"""The `Searcher` for cells around centres. Besides exact jobs, it makes ones that stop early."""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from nearkin.search.engines.cpu import CpuEngine
from nearkin.search.engines.dense import DenseSearcher
from nearkin.search.engines.packing import PackedRows
from nearkin.search.inputs import kernel_rows
from nearkin.search.kernels.rows import Rows
from nearkin.search.kernels.select.row_filter import RowFilter
from nearkin.search.kernels.tree import probing, walk
from nearkin.search.metrics import Metric, find_metric
from nearkin.search.runtime.context import RunContext
from nearkin.search.runtime.jobs import Job
from nearkin.search.runtime.threads import Threads

_FIRST_ROUND = 3  # Cells that give a query its first bound.
_LONGER = 4  # How many times more cells are ranked for a query that has run out of them.


class Plan(NamedTuple):
    """When a query stops."""

    cells: int  # It visits at least so many.
    # With a limit for each query, it then doubles them until its k-th distance is within that and
    # no longer changes.
    limits: np.ndarray | None = None

    @property
    def confirms(self) -> bool:
        return self.limits is not None

    @property
    def ranked(self) -> int:
        """How many cells are enough for most queries."""
        return self.cells * _LONGER if self.confirms else self.cells


@lru_cache(64)
def _round_ends(planned: int, confirms: bool, length: int) -> np.ndarray:
    """How many of `length` ranked cells are visited by the end of each round."""
    ends = {planned << doublings for doublings in range(length.bit_length())}
    if confirms:  # Its last planned round must be a doubling too.
        ends.add(planned // 2)
    if min(ends) > _FIRST_ROUND:
        ends.add(_FIRST_ROUND)
    return np.array([*sorted(end for end in ends if end < length), length])


def _centre_engine(centres: np.ndarray, metric: Metric) -> CpuEngine:
    """An engine that ranks the centres as the metric does."""
    if metric.prepare is None:
        return CpuEngine(centres, metric, 1)
    # Cosine would normalise a centre each time it measured it. Products of unit ones rank alike.
    lengths = np.linalg.norm(centres, axis=1, keepdims=True)
    products = find_metric("dot", centres.shape[1], {}, sparse=False)
    return CpuEngine(centres / np.where(lengths > 0, lengths, 1), products, 1)


class ClusterSearcher(DenseSearcher):
    def __init__(self, packed: PackedRows, metric: Metric) -> None:
        super().__init__(packed, metric)
        assert packed.centres is not None
        self.n_cells = len(packed.centres)
        self.middle = (packed.centres / self.n_cells).sum(axis=0, dtype=np.float64)
        self._centres = _centre_engine(packed.centres, metric)

    def nearest_cells(self, queries: np.ndarray, count: int, threads: Threads) -> np.ndarray:
        """For each query, up to `count` cells, nearest centre first."""
        context = RunContext(threads, None)
        return self._centres.search(queries, len(queries), min(count, self.n_cells), context)[1]

    def cells_of(self, rows: np.ndarray) -> np.ndarray:
        """The cells that hold the rows with these numbers."""
        positions = self._positions.take(rows, mode="clip")
        return self._tree.cells["start"].searchsorted(positions, "right") - 1

    def _locate(
        self, queries: np.ndarray, rows: Rows, first_row: int, threads: Threads
    ) -> np.ndarray:
        super()._locate(queries, rows, first_row, threads)  # This tree has no cuts, but it checks.
        return self.nearest_cells(queries, 1, threads)[:, 0].astype(np.int32)

    def probing_job(
        self,
        queries: np.ndarray | None,
        part: slice,
        plan: Plan,
        threads: Threads,
        row_filter: RowFilter,
    ) -> Job:
        """The job for a part of the checked queries or, without any, of the stored rows."""
        own_rows = queries is None
        asked = self._stored if queries is None else queries
        ranked = self.nearest_cells(asked[part], plan.ranked, threads)
        order = (part.start + ranked[:, 0].argsort(kind="stable")).astype(np.int32)
        traverse = partial(self._probe, asked, ranked, part.start, plan)
        job = self._job(kernel_rows(asked), order[:0], order, row_filter, own_rows, traverse)
        return job._replace(cost=job.cost * min(2 * plan.ranked / self.n_cells, 1))

    def _probe(
        self, asked: np.ndarray, ranked: np.ndarray, first: int, plan: Plan, *arguments: Any
    ) -> int:
        """Takes the arguments of `walk.search`. `ranked` starts at query `first`."""
        *index, queries, memory, pool, answers = arguments
        handles = queries.order
        cells = ranked.take(handles - first, axis=0)
        batch = len(memory.home_cells)
        while True:
            length = cells.shape[1]
            stopped = np.zeros(len(handles), np.uint8)
            ends = _round_ends(plan.cells, plan.confirms, length)
            limits = np.empty(0) if plan.limits is None else plan.limits.take(handles)
            route = probing.Route(
                cells, length, ends, plan.cells, int(plan.confirms), limits, stopped
            )
            visits = probing.Visits(
                np.full(self.n_cells, -1), np.empty(batch * length, np.int32), np.empty(batch, int)
            )
            some = walk.Queries(queries.rows, queries.cells, handles, queries.stored)
            written = probing.search(*index, some, memory, pool, answers, route, visits)
            if stopped.all() or length == self.n_cells or answers.stop[0]:
                return written
            handles = handles[stopped == 0]
            cells = self.nearest_cells(asked[handles], _LONGER * length, 1)
