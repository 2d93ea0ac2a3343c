"""Merge two answers to the same queries, each ordered by (distance, row number)."""

from nearkin.search.kernels.jit import kernel
from nearkin.search.kernels.select.sorting import merge, to_distance, to_key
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
