"""Search outside each query's own group.

The search turns down the group's rows one by one, which is slow where a large group surrounds its
queries, as a class does. The queries of such a group are asked apart, with its rows masked, so
that the other rows get an index of their own if that pays.
"""

from functools import partial

import numpy as np

from nearkin.search.arrays import Matrix, Neighbours
from nearkin.search.kernels.select.selection import NO_ROW
from nearkin.search.runtime.context import RunContext
from nearkin.search.segments.filters import Groups
from nearkin.search.segments.segment import Segments, nearest_among
from nearkin.search.segments.snapshot import REJECTION_COST, Snapshot
from nearkin.search.segments.spec import IndexSpec


def nearest_outside(
    spec: IndexSpec,
    queries: Matrix,
    k: int,
    groups: Groups | None,
    segments: Segments,
    signals: np.ndarray,
    context: RunContext,
) -> Neighbours:
    """As `nearest_among`, however large the groups are."""
    if groups is None or not len(large := _large_groups(spec, groups)):
        return nearest_among(segments, queries, k, groups, signals, context)
    shape = queries.shape[0], k
    distances = np.full(shape, np.nan)
    rows = np.full(shape, NO_ROW)
    for label in large:
        asking = np.flatnonzero(groups.of_queries == label)
        outside = tuple(part.narrowed(part.own_part(groups.of_rows) != label) for part in segments)
        if (view := Snapshot(spec, outside, len(groups.of_rows))).size:
            ask = partial(nearest_outside, spec, queries[asking], k, None)
            distances[asking], rows[asking] = view.run_search(ask, len(asking), k, False, context)
    if len(rest := np.flatnonzero(~np.isin(groups.of_queries, large))):
        distances[rest], rows[rest] = nearest_among(
            segments, queries[rest], k, groups.for_queries(rest), signals, context
        )
    return distances, rows


def _large_groups(spec: IndexSpec, groups: Groups) -> np.ndarray:
    """The labels whose queries could spend several builds' time on turning down their rows."""
    most_pairs = 4 * spec.build_cost(len(groups.of_rows)) / REJECTION_COST
    labels, n_queries = np.unique(groups.of_queries, return_counts=True)
    if n_queries.max(initial=0) * len(groups.of_rows) <= most_pairs:
        return labels[:0]
    ordered = np.sort(groups.of_rows)
    n_rows = ordered.searchsorted(labels, "right") - ordered.searchsorted(labels)
    return labels[n_queries * n_rows > most_pairs]
