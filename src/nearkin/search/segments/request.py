"""Answer a request: by one engine where that can, and else a part at a time."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from nearkin.search import inputs
from nearkin.search.arrays import Matrix, Neighbours, Pairs
from nearkin.search.engines.radius import USUAL_PAIRS, PairOrder, RadiusGraph
from nearkin.search.kernels.select.selection import NO_ROW
from nearkin.search.runtime.context import Progress, RunContext, run_context
from nearkin.search.runtime.jobs import DAMAGED
from nearkin.search.runtime.memory import refuse_oversize
from nearkin.search.runtime.threads import Threads
from nearkin.search.segments import merging
from nearkin.search.segments.filters import Filters
from nearkin.search.segments.parts import Part, Splitter
from nearkin.search.segments.segment import Segments, count_among, nearest_among, within_among
from nearkin.search.segments.snapshot import Ask, Result, Snapshot


class Request:
    """Queries, or None for the snapshot's own rows, with the filters that go with them."""

    def __init__(
        self,
        snapshot: Snapshot,
        queries: object,
        filters: Filters,
        threads: Threads,
        progress: Progress | None = None,
        exact: bool = False,
    ) -> None:
        self._snapshot = snapshot
        self._queries: Matrix | None = None if queries is None else snapshot.as_queries(queries)
        self._count = snapshot.size if self._queries is None else self._queries.shape[0]
        self._filters = filters
        self._filtered = filters.allowed is not None or filters.by_group
        self._plain = None if self._filtered else snapshot.plain_segment()
        self._context = run_context(threads, progress, self._count, exact)

    def nearest(self, k: int) -> Neighbours:
        """Each query's k nearest rows. It is an error if one has fewer."""
        available = max(self._snapshot.size - (self._queries is None), 0)
        if k > available:
            rows_meant = "other rows" if self._queries is None else "rows"
            raise ValueError(
                f"k={k} asks for more neighbours than the {available} {rows_meant} in the index. "
                f"Use k <= {available}, or give max_distance=numpy.inf to get up to k."
            )
        self._refuse_oversize(k)
        if only := self._plain:
            distances, places = only.engine.search(self._queries, self._count, k, self._context)
            if only.cached and places[:, -1].max(initial=0) >= NO_ROW:
                raise ValueError(DAMAGED)
            return distances, only.renumbered(places)
        splitter = self._splitter()
        if k > (allowed := splitter.view.size):
            raise ValueError(
                f"k={k} asks for more neighbours than the {allowed} rows that are allowed. "
                f"Use k <= {allowed}, or give max_distance=numpy.inf to get up to k."
            )
        distances, rows = self._nearest_in_parts(splitter, k, None)
        if (short := rows[:, -1] >= NO_ROW).any():
            raise ValueError(self._shortage(k, int(short.argmax()), rows))
        return distances, rows

    def nearest_within(self, k: int, max_distance: ArrayLike) -> Neighbours:
        """Up to k rows for each query, and then empty places."""
        bounds = self._radii(max_distance, "max_distance")
        self._refuse_oversize(k)
        sought = max(min(k, self._snapshot.size), 1)
        if (only := self._plain) and self._snapshot.spec.device == "cpu":
            distances, places = only.engine.on_cpu().search(
                self._queries, self._count, sought, self._context, bounds=bounds
            )
            found = distances, only.renumbered(places)
        else:
            found = self._nearest_in_parts(self._splitter(), sought, bounds)
        merging.cut_at(found, bounds, self._context.threads)
        return merging.with_empty_places(found, k)

    def within(self, radius: ArrayLike, order: PairOrder) -> RadiusGraph:
        """A line for each query or, for the index's own rows, for each row number."""
        radii = self._radii(radius)
        snapshot = self._snapshot
        if only := self._plain:
            graph = only.engine.on_cpu().within(self._queries, radii, order, self._context)
            if only.size == snapshot.issued:
                return graph
            graph = only.renumbered_graph(graph, snapshot.issued)
        else:
            graph = self._within_in_parts(radii, order)
        if self._queries is None:
            return merging.gather_lines([(snapshot.rows(), graph)], (snapshot.issued,) * 2)
        return graph

    def count(self, radius: ArrayLike) -> np.ndarray:
        radii = self._radii(radius)
        if only := self._plain:
            return only.engine.on_cpu().count(self._queries, radii, self._context)
        counts = np.zeros(self._count, np.int64)
        for part in self._splitter().parts(self._context.threads, bounded=True):
            ask = partial(count_among, part.queries, radii[part.asking], part.own, part.groups)
            counts[part.asking] = self._run(part, ask, USUAL_PAIRS)
        self._finish()
        return counts

    def pairs(self, radius: float) -> Pairs:
        """Of the index's own rows. Both rows of a pair have to be allowed."""
        if np.ndim(radius):
            raise ValueError("pairs takes one radius. For one for each row, use within.")
        graph = self.within(radius, PairOrder.LATER_ROWS)
        first, second, distances = merging.pairs_in(graph, self._context.threads)
        if self._plain:
            return first, second, distances
        kept = (first < second) & self._splitter().view.holds(first)
        return first[kept], second[kept], distances[kept]

    def _splitter(self) -> Splitter:
        return Splitter(self._snapshot, self._queries, self._count, self._filters)

    def _radii(self, radius: ArrayLike, name: str = "radius") -> np.ndarray:
        return inputs.as_radii(radius, self._count, self._snapshot.spec.metric.signed, name)

    def _refuse_oversize(self, k: int) -> None:
        refuse_oversize(
            16 * self._count * k,
            lambda: f"k={k:,} neighbours for each of {self._count:,} queries",
            "Use a smaller k, or fewer queries at a time.",
        )

    def _run(self, part: Part, ask: Ask[Result], k: int) -> Result:
        grouped = part.groups is not None
        return part.view.run_search(ask, len(part.asking), k, grouped, self._context)

    def _finish(self) -> None:
        """Count the queries that no part had as done."""
        if self._context.advance:
            self._context.advance(self._count)

    def _nearest_in_parts(
        self, splitter: Splitter, k: int, bounds: np.ndarray | None
    ) -> Neighbours:
        found = merging.no_neighbours(self._count, k)
        for part in splitter.parts(self._context.threads, bounded=False):
            limits = None if bounds is None else bounds[part.asking]
            distances, rows = self._run(part, partial(self._nearest_for, part, k, limits), k)
            if len(part.asking) == self._count:
                found = distances, rows
            else:
                found[0][part.asking], found[1][part.asking] = distances, rows
        self._finish()
        return found

    def _nearest_for(
        self,
        part: Part,
        k: int,
        bounds: np.ndarray | None,
        segments: Segments,
        signals: np.ndarray,
        context: RunContext,
    ) -> Neighbours:
        among = partial(nearest_among, part.queries, bounds, part.groups)
        if part.own is None:
            return among(k, segments, signals, context)
        first = segments[0]
        is_whole = len(first.numbers) == first.size == len(part.own) == self._snapshot.size
        if is_whole and part.groups is None and self._snapshot.spec.device == "cpu":
            engine = first.engine.on_cpu()  # The segments have just become one.
            distances, places = engine.search(None, first.size, k, context, bounds=bounds)
            return distances, first.renumbered(places)
        return merging.without_own(among(k + 1, segments, signals, context), part.own)

    def _within_in_parts(self, radii: np.ndarray, order: PairOrder) -> RadiusGraph:
        issued = self._snapshot.issued
        if order == PairOrder.LATER_ROWS:  # An engine knows only its own rows' places.
            order = PairOrder.ROW
        graphs = []
        for part in self._splitter().parts(self._context.threads, bounded=True):
            shape = len(part.asking), issued
            ask = partial(within_among, part.queries, radii[part.asking], shape, order, part.groups)
            graph = self._run(part, ask, USUAL_PAIRS)
            if part.own is not None:
                graph = merging.graph_without_own(graph, part.own)
            graphs.append((part.asking, graph))
        self._finish()
        return merging.gather_lines(graphs, (self._count, issued))

    def _shortage(self, k: int, query: int, rows: np.ndarray) -> str:
        if not self._filtered:
            return DAMAGED
        found = int(np.count_nonzero(rows[query] < NO_ROW))
        asker = f"query {query}"
        if self._queries is None:
            asker = f"row {self._snapshot.rows()[query]}"
        which = "allowed"
        if self._filters.by_group:
            which = f"eligible and {'in' if self._filters.same_group else 'outside'} its group"
        return (
            f"k={k} asks for more neighbours than {asker} can have: {found} other rows are "
            f"{which}. Use a smaller k, or give max_distance=numpy.inf to get up to k."
        )
