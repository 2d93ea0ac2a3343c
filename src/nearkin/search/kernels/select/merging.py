"""Finish answers: merge two to the same queries, or put one in the form that users get."""

import numpy as np

from nearkin.search.arrays import EMPTY_PLACE
from nearkin.search.kernels.jit import kernel
from nearkin.search.kernels.select.sorting import merge, to_distance, to_key
from nearkin.search.kernels.simd.lanes import where
from nearkin.search.kernels.simd.spans import Span, spans


@kernel
def merge_into(
    best: tuple[Span, Span], new: tuple[Span, Span], first: int, last: int, work: Span
) -> None:
    """Keep in `best` the nearest of both (distances, rows). `work` has three rows of k + 1."""
    k = best[0].shape[1]
    keys, new_keys, tags = spans(work), spans(work) + (k + 1), spans(work) + 2 * (k + 1)
    for query in range(first, last):
        distances, rows = spans(best[0]) + query * k, spans(best[1]) + query * k
        new_distances, new_rows = spans(new[0]) + query * k, spans(new[1]) + query * k
        count, worst = 0, to_key(distances[k - 1])
        while count < k and to_key(new_distances[count]) <= worst:
            new_keys[count] = to_key(new_distances[count])
            count += 1
        if count:
            for i in range(k):
                keys[i], tags[i] = to_key(distances[i]), rows[i]
            merge(keys, tags, k, new_keys, new_rows, count, k)
            for i in range(k):
                distances[i], rows[i] = to_distance(keys[i]), tags[i]


@kernel
def mark_empty(found: tuple[Span, Span], bounds: Span, first: int, last: int) -> None:
    """In (distances, rows), mark as empty each place that has no row within its query's bound."""
    k = found[0].shape[1]
    distances, rows = spans(found[0]), spans(found[1])
    for query in range(first, last):
        bound = spans(bounds)[query]
        for i in range(query * k, (query + 1) * k):
            inside = distances[i] <= bound
            distances[i] = where(inside, distances[i], np.inf)
            rows[i] = where(inside, rows[i], EMPTY_PLACE)


@kernel
def list_pairs(
    starts: Span, columns: Span, pairs: tuple[Span, Span], first: int, last: int
) -> None:
    """For lines first to last of a CSR graph, write each entry's line and column as int64."""
    lines_out, columns_out = spans(pairs[0]), spans(pairs[1])
    for line in range(first, last):
        for i in range(spans(starts)[line], spans(starts)[line + 1]):
            lines_out[i], columns_out[i] = line, spans(columns)[i]
