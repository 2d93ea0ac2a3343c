"""The `Searcher` for cells around centres. Besides exact jobs, it makes ones that stop early."""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from nearkin.search.engines.dense import DenseSearcher
from nearkin.search.engines.packing import PackedRows
from nearkin.search.engines.projected.searcher import ScreenedSearcher
from nearkin.search.engines.recall.ranking import as_centres, nearest_centres
from nearkin.search.inputs import kernel_rows
from nearkin.search.kernels.binding import RepeatedCall
from nearkin.search.kernels.rows import Rows
from nearkin.search.kernels.select.row_filter import RowFilter
from nearkin.search.kernels.select.selection import Answers
from nearkin.search.kernels.tree import centres, probing, walk
from nearkin.search.kernels.tree.centres import Ranked
from nearkin.search.metrics import Metric
from nearkin.search.runtime.jobs import Job
from nearkin.search.runtime.threads import Threads

_LONGER = 4  # How many times more cells are ranked for a query that has run out of them.
_MOST_TOGETHER = 126  # Queries. Each is coded again for every cell, so they have to stay in cache.
_ALL_RANKED = 512  # For a lone query, sorting so many cells costs less than sometimes asking again.


class Plan(NamedTuple):
    """When a query stops."""

    cells: int  # It visits at least so many.
    # With a limit for each query, it then doubles them until its k-th distance is within that and
    # no longer changes, and the last centre has this clearance.
    limits: np.ndarray | None = None
    clearance: float = 0.0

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
    ends.add(1)  # The nearest cell gives a query its first bound.
    return np.array([*sorted(end for end in ends if end < length), length])


class ClusterSearcher(DenseSearcher):
    def __init__(self, packed: PackedRows, metric: Metric) -> None:
        super().__init__(packed, metric)
        assert packed.centres is not None
        self.n_cells = len(packed.centres)
        origins = packed.tree.origins.reshape(self.n_cells, -1)[:, : self.shape[1]]
        self.middle = origins.mean(axis=0) / self._space.unit
        projection = packed.screen.projection if packed.screen else None
        self._centres = as_centres(packed.centres, self._space, projection, metric.signed)

    def nearest_cells(self, queries: np.ndarray, count: int, threads: Threads) -> Ranked:
        """For each checked query, up to `count` cells, nearest centre first."""
        return nearest_centres(queries, self._space, self._centres, count, threads)

    def clearances(
        self, queries: np.ndarray, distances: np.ndarray, cells: int, threads: Threads
    ) -> np.ndarray:
        """What `probing` would find for queries with these last distances, after so many cells."""
        scores = self.nearest_cells(queries, cells, threads).scores.astype(np.float64)
        metric, unit = self._metric, self._space.unit
        with np.errstate(all="ignore"):
            if metric.signed:
                lengths = np.linalg.norm(queries * np.float64(unit), axis=1)
                return (scores[:, -1] - distances * unit**2) / lengths
            reaches = (
                metric.reach(metric.settings, None, distances, 0) if metric.reach else distances
            )
            return (scores[:, -1] - scores[:, 0]) / (reaches * unit) ** 2

    def cells_of(self, rows: np.ndarray) -> np.ndarray:
        """The cells that hold the rows with these numbers."""
        positions = self._positions.take(rows, mode="clip")
        return self._tree.cells["start"].searchsorted(positions, "right") - 1

    def _locate(
        self, queries: np.ndarray, rows: Rows, first_row: int, threads: Threads
    ) -> np.ndarray:
        self._metric.checked(queries, "queries", first_row)
        return self.nearest_cells(queries, 1, threads).cells[:, 0]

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
        order = (part.start + ranked.cells[:, 0].argsort(kind="stable")).astype(np.int32)
        traverse = partial(self._probe, asked, ranked, part.start, plan)
        job = self._job(kernel_rows(asked), order[:0], order, row_filter, own_rows, traverse)
        cost = job.cost * min(2 * plan.ranked / self.n_cells, 1)
        return job._replace(cost=cost, batch=min(job.batch, _MOST_TOGETHER))

    def _probe(
        self, asked: np.ndarray, ranked: Ranked, first: int, plan: Plan, *arguments: Any
    ) -> int:
        """Takes the arguments of `walk.search`. `ranked` starts at query `first`."""
        *index, queries, memory, pool, answers = arguments
        handles = queries.order
        ranked = Ranked(*(part.take(handles - first, axis=0) for part in ranked))
        while True:
            limits = np.empty(0) if plan.limits is None else plan.limits.take(handles)
            route, visits = self._route(ranked, plan, limits, len(memory.home_cells))
            some = walk.Queries(queries.rows, queries.cells, handles, queries.stored)
            written = probing.search(*index, some, memory, pool, answers, route, visits)
            if written >= 0:
                return written
            handles = handles[route.stopped == 0]
            ranked = self.nearest_cells(asked[handles], _LONGER * route.length, 1)

    def _route(
        self, ranked: Ranked, plan: Plan, limits: np.ndarray, batch: int
    ) -> tuple[probing.Route, probing.Visits]:
        """The way through each query's ranked cells, and the memory for a batch to take it."""
        count, length = ranked.cells.shape
        ends = _round_ends(plan.cells, plan.confirms, length)
        stopped = np.empty(count, np.uint8)
        route = probing.Route(
            ranked.cells,
            ranked.scores,
            length,
            ends,
            plan.cells,
            int(plan.confirms),
            limits,
            plan.clearance,
            stopped,
        )
        links = np.empty(batch * length, np.int32)
        return route, probing.Visits(np.full(self.n_cells, -1), links, np.empty(batch, np.int64))

    def probing_calls(
        self, query: np.ndarray, k: int, plan: Plan, row_filter: RowFilter, answers: Answers
    ) -> tuple[RepeatedCall, RepeatedCall]:
        """As `repeated_calls`, for a plan that confirms."""
        assert plan.limits is not None
        rows, only_row = kernel_rows(query), np.zeros(1, np.int32)
        length = self.n_cells if self.n_cells <= _ALL_RANKED else _LONGER * plan.ranked
        ranked = centres.make_ranked(1, min(length, self.n_cells))
        ranking = centres.make_ranking(self._space.stride, self._centres)
        source, memory, pool = self._workspace(k, 1)
        index = self._bound_filter, self._scanner, source, self._tree
        asking = (
            walk.Queries(rows, only_row, only_row, False),
            memory,
            pool._replace(row_filter=row_filter),
        )
        return (
            RepeatedCall(centres.rank, rows, self._space, self._centres, 0, 1, ranking, ranked),
            RepeatedCall(
                probing.search, *index, *asking, answers, *self._route(ranked, plan, plan.limits, 1)
            ),
        )


class ScreenedClusterSearcher(ClusterSearcher, ScreenedSearcher):
    """The centres are those of the projected rows, and each cell that is visited is screened."""
