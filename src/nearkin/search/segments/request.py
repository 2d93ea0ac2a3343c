"""Answer a request that no single engine can: on a changed, filtered or mapped index."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from nearkin.search import inputs
from nearkin.search.arrays import Matrix, Neighbours
from nearkin.search.engines.radius import USUAL_PAIRS, RadiusGraph
from nearkin.search.kernels.select.selection import NO_ROW
from nearkin.search.runtime.context import RunContext
from nearkin.search.runtime.jobs import DAMAGED
from nearkin.search.segments.filters import Groups, as_groups, as_labels, as_mask
from nearkin.search.segments.groups import nearest_outside
from nearkin.search.segments.merging import graph_without_own, stack_graphs, without_own
from nearkin.search.segments.segment import Segments, within_among
from nearkin.search.segments.snapshot import Snapshot


class Request:
    """`count` queries, or the snapshot's own rows, with the filters that go with them."""

    def __init__(
        self,
        snapshot: Snapshot,
        queries: Matrix,
        count: int,
        allowed: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        query_groups: ArrayLike | None = None,
    ) -> None:
        self._snapshot = snapshot
        self._view = snapshot  # Its allowed rows.
        self._count = count
        self._groups: Groups | None = None
        self._queries = inputs.as_storable(queries) if inputs.is_tensor(queries) else queries
        if allowed is not None:
            self._view = snapshot.allowing(
                as_mask(allowed, snapshot.rows_spanned(), snapshot.issued)
            )
        if groups is not None or query_groups is not None:
            lengths = snapshot.rows_spanned(), snapshot.issued
            if queries is None and query_groups is None:
                query_groups = as_labels(groups, *lengths)[snapshot.rows()]
            self._groups = as_groups(groups, query_groups, count, *lengths)

    def nearest(self, k: int, context: RunContext) -> Neighbours:
        if k > self._view.size:
            raise ValueError(
                f"k={k} asks for more neighbours than the {self._view.size} rows that are allowed. "
                f"Use k <= {self._view.size}, or allow more rows."
            )

        ask = partial(self._nearest_in, k)
        grouped = self._groups is not None
        distances, rows = self._view.run_search(ask, self._count, k, grouped, context)
        if (short := rows[:, -1] >= NO_ROW).any():
            raise ValueError(self._shortage(k, int(short.argmax()), rows))
        return distances, rows

    def _nearest_in(
        self, k: int, segments: Segments, signals: np.ndarray, context: RunContext
    ) -> Neighbours:
        spec = self._snapshot.spec
        if self._queries is not None:
            return nearest_outside(spec, self._queries, k, self._groups, segments, signals, context)
        first = segments[0]
        unfiltered = self._view is self._snapshot and self._groups is None
        if unfiltered and len(first.numbers) == first.size == self._count:
            distances, places = first.engine.search(None, self._count, k, context)
            return distances, first.renumbered(places)
        distances = np.empty((self._count, k))
        rows = np.empty((self._count, k), np.int64)
        for span, queries, own, groups in self._own_parts():
            found = nearest_outside(spec, queries, k + 1, groups, segments, signals, context)
            distances[span], rows[span] = without_own(found, own)
        return distances, rows

    def within(self, radii: np.ndarray, by_row: bool, context: RunContext) -> RadiusGraph:
        issued = self._snapshot.issued

        def ask(segments: Segments, signals: np.ndarray, context: RunContext) -> RadiusGraph:
            graphs = []
            for span, queries, own, groups in self._parts():
                shape = queries.shape[0], issued
                graph = within_among(
                    segments, queries, radii[span], shape, by_row, groups, signals, context
                )
                graphs.append(graph if own is None else graph_without_own(graph, own))
            return stack_graphs(graphs or [RadiusGraph.empty((0, issued))])

        return self._view.run_search(
            ask, self._count, USUAL_PAIRS, self._groups is not None, context
        )

    def _parts(self) -> Iterable[tuple[slice, Matrix, np.ndarray | None, Groups | None]]:
        """Stretches of the queries: their span, values, own row numbers if any, and groups."""
        if self._queries is None:
            return self._own_parts()
        return [(slice(None), self._queries, None, self._groups)]

    def _own_parts(self) -> Iterator[tuple[slice, Matrix, np.ndarray, Groups | None]]:
        first = 0
        for segment in self._snapshot.segments:
            span = slice(first, first + segment.size)
            first = span.stop
            groups = self._groups and self._groups.for_queries(span)
            yield span, segment.points(), segment.rows(), groups

    def _shortage(self, k: int, query: int, rows: np.ndarray) -> str:
        if self._view is self._snapshot and self._groups is None:
            return DAMAGED
        found = int(np.count_nonzero(rows[query] < NO_ROW))
        asker = f"query {query}"
        if self._queries is None:
            asker = f"row {self._snapshot.rows()[query]}"
        which = "allowed" if self._groups is None else "eligible and outside its group"
        return (
            f"k={k} asks for more neighbours than {asker} can have: {found} other rows are "
            f"{which}. Use a smaller k, or leave out fewer rows."
        )
