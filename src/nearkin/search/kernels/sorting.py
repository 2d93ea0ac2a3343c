"""Sort pairs of int64 (key, tag), held in two spans, without unpredictable branches.

No two pairs are equal. A distance becomes a key that sorts as it does, with NaN last.
"""

import numpy as np

from nearkin.search.kernels.jit import inline, inner
from nearkin.search.kernels.lanes import convert, full, load, minimum, store, view
from nearkin.search.kernels.spans import Span, copy

LAST_KEY = 2**63 - 1
RUN = 16


@inline
def to_key(distance: float) -> int:
    word = view(distance + 0.0, np.int64)  # Adding zero turns -0.0 into 0.0.
    return word ^ ((word >> 63) & LAST_KEY) if distance == distance else LAST_KEY


@inline
def to_distance(key: int) -> float:
    return view(key ^ ((key >> 63) & LAST_KEY), np.float64)


@inner
def merge(
    keys: Span, tags: Span, count: int, new_keys: Span, new_tags: Span, new: int, limit: int
) -> None:
    """Merge sorted new pairs into sorted pairs, keeping the first `limit`. Spoils entry `limit`."""
    while count > 0 and new > 0:
        key, tag = keys[count - 1], tags[count - 1]
        new_key, new_tag = new_keys[new - 1], new_tags[new - 1]
        old_last = ((key > new_key) | ((key == new_key) & (tag > new_tag))) * 1
        at = minimum(count + new - 1, limit)
        keys[at] = new_key ^ ((key ^ new_key) & -old_last)
        tags[at] = new_tag ^ ((tag ^ new_tag) & -old_last)
        count -= old_last
        new -= 1 - old_last
    if new:
        copy(keys, new_keys, minimum(new, limit))
        copy(tags, new_tags, minimum(new, limit))


@inner
def sort(keys: Span, tags: Span, count: int, spare: Span) -> None:
    """Sort in place. The spans need RUN entries past `count`; `spare` needs 2 * count + 3 * RUN."""
    for start in range(0, count, RUN):
        size = minimum(RUN, count - start)
        run_keys, run_tags = load(keys + start, RUN), load(tags + start, RUN)
        ranks = full(0, np.int64, RUN)
        for i in range(start, start + size):
            # On equal keys, a lower tag counts as a key that is less by one.
            ranks += convert(keys[i] - convert(tags[i] < run_tags, np.int64) < run_keys, np.int64)
        store(spare, run_keys)
        store(spare + RUN, run_tags)
        store(spare + 2 * RUN, ranks + start)
        for i in range(size):
            at = spare[2 * RUN + i]
            keys[at], tags[at] = spare[i], spare[RUN + i]
    size = RUN
    while size < count:
        for start in range(0, count - size, 2 * size):
            right = minimum(size, count - start - size)
            copy(spare, keys + (start + size), right)
            copy(spare + right, tags + (start + size), right)
            merge(keys + start, tags + start, size, spare, spare + right, right, 2 * size)
        size *= 2
