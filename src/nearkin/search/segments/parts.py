"""Split a request into parts, each of some queries and the rows that they may have.

A search turns down ineligible rows one by one. That is slow where they surround the query, as
the rows of its own class do, or where they are nearly all, as other tenants' rows are. So such
queries are asked apart, of a view that holds just their rows and may get an index of its own.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearkin.search import inputs
from nearkin.search.arrays import Matrix
from nearkin.search.runtime.threads import Threads
from nearkin.search.segments.filters import Filters, Groups, as_groups, as_mask, by_row_number
from nearkin.search.segments.snapshot import REJECTION_COST, Snapshot

_VALUES_AT_ONCE = 2**24  # More of a file's own rows than this become queries a segment at a time.
_MOST_MASKS = 64  # A group with a smaller share of the rows is not worth a pass over them all.


class Part(NamedTuple):
    asking: np.ndarray  # Which of the request's queries these are, rising.
    queries: Matrix
    own: np.ndarray | None  # Their row numbers, if they are rows of the index.
    view: Snapshot  # The rows that they may have,
    groups: Groups | None  # except those of their own group.


class Splitter:
    """The parts of a request for `count` queries, or for the snapshot's own rows."""

    def __init__(
        self, snapshot: Snapshot, queries: Matrix | None, count: int, filters: Filters
    ) -> None:
        self._snapshot = snapshot
        self._queries = inputs.as_storable(queries) if inputs.is_tensor(queries) else queries
        self._count = count
        self._own = snapshot.rows() if queries is None else None
        self._same_group = filters.same_group
        self._groups: Groups | None = None
        self.view = snapshot  # Its allowed rows.
        mask = None if filters.allowed is None else as_mask(filters.allowed, snapshot)
        if filters.by_group:
            self._groups = as_groups(filters, self._own, count, snapshot)
            labelled = len(self._groups.of_rows)
            if labelled < snapshot.issued:  # Later rows have no label, and are left out.
                mask = np.ones(labelled, bool) if mask is None else mask[:labelled]
                of_rows = by_row_number(self._groups.of_rows, snapshot.issued)
                self._groups = self._groups._replace(of_rows=of_rows)
        if mask is not None:
            self.view = snapshot.allowing(by_row_number(mask, snapshot.issued))
        # An engine checks only the queries that reach it, and counts them within their part.
        if self._queries is not None and (filters.by_group or not self.view.size):
            snapshot.spec.check_queries(self._queries)

    def parts(self, threads: Threads, *, bounded: bool) -> Iterator[Part]:
        """Queries that no part has can have no row. A `bounded` search meets few rows anyway."""
        groups = self._groups
        everyone = np.arange(self._count)
        if not (self._count and self.view.size):
            return
        if groups is None or (bounded and not self._same_group):
            yield from self._parts_for(everyone, self.view, groups)
        elif self._same_group:
            for asking, view in self._own_groups(groups, threads):
                yield from self._parts_for(asking, view, None)
        else:
            large = self._large_groups(groups)
            for label in large:
                outside = self.view.narrowed(groups.of_rows != label)
                yield from self._parts_for(everyone[groups.of_queries == label], outside, None)
            rest = everyone[~np.isin(groups.of_queries, large)] if len(large) else everyone
            yield from self._parts_for(rest, self.view, groups)

    def _parts_for(
        self, asking: np.ndarray, view: Snapshot, groups: Groups | None
    ) -> Iterator[Part]:
        for some in self._stretches(asking) if len(asking) and view.size else ():
            own = None if self._own is None else self._own[some]
            if own is not None:
                queries = self._snapshot.points_of(own)
            else:
                assert self._queries is not None
                queries = self._queries if len(some) == self._count else self._queries[some]
            yield Part(some, queries, own, view, groups and groups.for_queries(some))

    def _stretches(self, asking: np.ndarray) -> list[np.ndarray]:
        snapshot = self._snapshot
        if self._own is None or len(asking) * snapshot.spec.width <= _VALUES_AT_ONCE:
            return [asking]
        ends = np.cumsum([segment.size for segment in snapshot.segments if segment.mapped])
        return [some for some in np.split(asking, asking.searchsorted(ends)) if len(some)]

    def _own_groups(
        self, groups: Groups, threads: Threads
    ) -> Iterator[tuple[np.ndarray, Snapshot]]:
        """For each group that has queries: those queries, and a view of its rows."""
        queries_of = _members(groups.of_queries, np.arange(self._count))
        rows_of = self._rows_of_small_groups(groups.of_rows, list(queries_of))
        for label, asking in queries_of.items():
            if label not in rows_of:
                yield asking, self.view.allowing(groups.of_rows == label)
            elif len(rows := rows_of[label][self.view.holds(rows_of[label])]):
                yield asking, self.view.indexed_apart(rows, threads)

    def _rows_of_small_groups(
        self, of_rows: np.ndarray, labels: list[int]
    ) -> dict[int, np.ndarray]:
        """The row numbers, removed ones included, of those labels that are not worth a mask."""
        most = len(of_rows) // _MOST_MASKS
        if len(labels) == 1:  # As a service asks. It is spared the sorting.
            mask = of_rows == labels[0]
            return {labels[0]: np.flatnonzero(mask)} if np.count_nonzero(mask) <= most else {}
        rows = np.flatnonzero(np.isin(of_rows, labels))
        rows_of = dict.fromkeys(labels, rows[:0]) | _members(of_rows[rows], rows)
        return {label: own for label, own in rows_of.items() if len(own) <= most}

    def _large_groups(self, groups: Groups) -> np.ndarray:
        """The labels whose queries could spend several builds' time on turning down their rows."""
        most_pairs = 4 * self._snapshot.spec.build_cost(len(groups.of_rows)) / REJECTION_COST
        labels, n_queries = np.unique(groups.of_queries, return_counts=True)
        if n_queries.max(initial=0) * len(groups.of_rows) <= most_pairs:
            return labels[:0]
        ordered = np.sort(groups.of_rows)
        n_rows = ordered.searchsorted(labels, "right") - ordered.searchsorted(labels)
        return labels[n_queries * n_rows > most_pairs]


def _members(labels: np.ndarray, numbers: np.ndarray) -> dict[int, np.ndarray]:
    """For each label, the numbers that have it, in their order."""
    order = labels.argsort(kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(numbers[order], starts)[1:], strict=True))
