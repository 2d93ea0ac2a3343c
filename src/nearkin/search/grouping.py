"""Search outside each query's own group.

The search turns down the group's rows one by one, which is slow where a large group surrounds its
queries, as a class does. The queries of such a group are asked apart, with its rows masked, so
that the other rows get an index of their own if that pays.
"""

from functools import partial
from typing import Any

import numpy as np

from nearkin.search.filters import Groups
from nearkin.search.kernels.selection import NO_ROW
from nearkin.search.merging import Found
from nearkin.search.pacing import Pace
from nearkin.search.segments import nearest_among
from nearkin.search.snapshot import REFUSAL_COST, Recipe, Segments, Snapshot


def nearest_outside(
    recipe: Recipe,
    queries: Any,
    k: int,
    groups: Groups | None,
    segments: Segments,
    signals: np.ndarray,
    pace: Pace,
) -> Found:
    """As `nearest_among`, however large the groups are."""
    if groups is None or not len(large := _large_groups(recipe, groups)):
        return nearest_among(segments, queries, k, groups, signals, pace)
    shape = queries.shape[0], k
    distances, rows = np.full(shape, np.nan), np.full(shape, NO_ROW)
    for label in large:
        asking = np.flatnonzero(groups.of_queries == label)
        outside = tuple(part.narrowed(part.own_part(groups.of_rows) != label) for part in segments)
        if (view := Snapshot(recipe, outside, len(groups.of_rows))).size:
            ask = partial(nearest_outside, recipe, queries[asking], k, None)
            distances[asking], rows[asking] = view.consult(ask, len(asking), k, False, pace)
    if len(rest := np.flatnonzero(~np.isin(groups.of_queries, large))):
        distances[rest], rows[rest] = nearest_among(
            segments, queries[rest], k, groups.for_queries(rest), signals, pace
        )
    return distances, rows


def _large_groups(recipe: Recipe, groups: Groups) -> np.ndarray:
    """The labels whose queries could spend several builds' time on turning down their rows."""
    most_pairs = 4 * recipe.build_cost(len(groups.of_rows)) / REFUSAL_COST
    labels, n_queries = np.unique(groups.of_queries, return_counts=True)
    if n_queries.max(initial=0) * len(groups.of_rows) <= most_pairs:
        return labels[:0]
    ordered = np.sort(groups.of_rows)
    n_rows = ordered.searchsorted(labels, "right") - ordered.searchsorted(labels)
    return labels[n_queries * n_rows > most_pairs]
