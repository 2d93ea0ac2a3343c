"""Sort pairs of int64 (key, tag), held in two spans.

No two pairs are equal. A distance becomes a key that sorts as it does, with NaN last.
"""

import numpy as np

from nearkin.search.kernels.jit import inline, inner
from nearkin.search.kernels.simd.lanes import convert, full, load, maximum, minimum, store, view
from nearkin.search.kernels.simd.spans import Span, cast, copy

LAST_KEY = 2**63 - 1
RUN = 16
_TWO_RUNS = 2 * RUN
SPARE = 3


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


@inline
def sort_run(
    keys: Span, tags: Span, count: int, out_keys: Span, out_tags: Span, limit: int, spare: Span
) -> None:
    """Sort up to RUN pairs, in place or not, keeping the first `limit`. Spoils entry `limit`."""
    run_keys, run_tags = load(keys, RUN), load(tags, RUN)
    ranks = full(0, np.int64, RUN)
    for i in range(count):
        # On equal keys, a lower tag counts as a key that is less by one.
        ranks += convert(keys[i] - convert(tags[i] < run_tags, np.int64) < run_keys, np.int64)
    store(spare, run_keys)
    store(spare + RUN, run_tags)
    store(spare + 2 * RUN, minimum(ranks, limit))
    for i in range(count):
        at = spare[2 * RUN + i]
        out_keys[at], out_tags[at] = spare[i], spare[RUN + i]


@inner
def _merge_sort(keys: Span, tags: Span, count: int, spare: Span) -> None:
    for start in range(0, count, RUN):
        run_keys, run_tags = keys + start, tags + start
        sort_run(run_keys, run_tags, minimum(RUN, count - start), run_keys, run_tags, RUN, spare)
    size = RUN
    while size < count:
        for start in range(0, count - size, 2 * size):
            right = minimum(size, count - start - size)
            copy(spare, keys + (start + size), right)
            copy(spare + right, tags + (start + size), right)
            merge(keys + start, tags + start, size, spare, spare + right, right, 2 * size)
        size *= 2


@inline
def _bucket(key: int, low: float, density: float, buckets: int) -> int:
    return int(minimum(maximum((key - low) * density, 0.0), buckets - 1.0))


@inner
def sort(keys: Span, tags: Span, count: int, spare: Span) -> None:
    """Sort in place. The spans need RUN entries past `count`; `spare` needs SPARE * count + 64."""
    if count <= 3 * RUN:
        _merge_sort(keys, tags, count, spare)
        return
    # Deal the pairs into buckets over the range where most of a sample's keys lie.
    for i in range(RUN):
        spare[i], spare[RUN + i] = keys[i * count // RUN], i
    _merge_sort(spare, spare + RUN, RUN, spare + 2 * RUN)
    spread = spare[RUN - 2] * 1.0 - spare[1] + 1
    buckets, low = 2 * count, spare[1] - 0.75 * spread
    density, ends = buckets / (2 * spread), cast(spare + 2 * count, np.int32)
    copy(spare, keys, count)
    copy(spare + count, tags, count)
    for bucket in range(buckets):
        ends[bucket] = 0
    for i in range(count):
        ends[_bucket(keys[i], low, density, buckets)] += 1
    start = largest = 0
    for bucket in range(buckets):
        size = ends[bucket]
        ends[bucket], start, largest = start, start + size, maximum(size, largest)
    for i in range(count):
        bucket = _bucket(spare[i], low, density, buckets)
        keys[ends[bucket]], tags[ends[bucket]] = spare[i], spare[count + i]
        ends[bucket] += 1
    start = 0
    for bucket in range(buckets if largest > RUN // 2 else 0):
        if ends[bucket] - start > RUN // 2:
            _merge_sort(keys + start, tags + start, ends[bucket] - start, spare)
        start = ends[bucket]
    for i in range(1, count):  # Now no pair is far from its place.
        key, tag = keys[i], tags[i]
        while i and (keys[i - 1] > key or (keys[i - 1] == key and tags[i - 1] > tag)):
            keys[i], tags[i] = keys[i - 1], tags[i - 1]
            i -= 1
        keys[i], tags[i] = key, tag


@inner
def sort_by_row(keys: Span, tags: Span, count: int, spare: Span) -> None:
    """As `sort`, by the tags' upper halves: different row numbers. `spare` needs 12 * RUN too."""
    if count > 4 * RUN:
        sort(tags, keys, count, spare)
        return
    old_keys, old_tags = spare, spare + 4 * RUN
    rows, ranks = cast(spare + 8 * RUN, np.int32), cast(spare + 10 * RUN, np.int32)
    for start in range(0, count, RUN):
        store(old_keys + start, load(keys + start, RUN))
        store(old_tags + start, load(tags + start, RUN))
        store(rows + start, convert(load(tags + start, RUN) >> 32, np.int32))
    for start in range(0, count, _TWO_RUNS):
        some_rows, some_ranks = load(rows + start, _TWO_RUNS), full(0, np.int32, _TWO_RUNS)
        for i in range(count):
            some_ranks += convert(rows[i] < some_rows, np.int32)
        store(ranks + start, some_ranks)
    for i in range(count):
        keys[ranks[i]], tags[ranks[i]] = old_keys[i], old_tags[i]
