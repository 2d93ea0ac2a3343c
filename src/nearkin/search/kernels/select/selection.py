"""Keep the k nearest rows of each query in a batch, whatever proposes them.

A filter offers rows with a lower bound on their distance. They wait until `settle` measures the
most promising ones, which tightens the query's reach and rules out most of the others unmeasured.

Invariant: a row is dropped only when its lower bound exceeds `reach`, or its exact distance
exceeds `bound`, which k rows have already met. Kept rows are sorted by (distance, row number),
so the order of the offers cannot change the answer.
"""

from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from nearkin.search.kernels.jit import inline, inner
from nearkin.search.kernels.select.row_filter import (
    GROUPS,
    NO_ROW_FILTER,
    RowFilter,
    charge,
    is_eligible,
    next_copy,
    row_at,
)
from nearkin.search.kernels.select.sorting import (
    LAST_KEY,
    RUN,
    SPARE,
    merge,
    sort,
    sort_run,
    to_distance,
    to_key,
)
from nearkin.search.kernels.simd.compress import store_sixteen
from nearkin.search.kernels.simd.lanes import (
    Lanes,
    bits,
    convert,
    full,
    greatest,
    lane_numbers,
    least,
    load,
    maximum,
    minimum,
    popcount,
    store,
    store_chosen,
    total,
)
from nearkin.search.kernels.simd.spans import Span, aligned, cast, copy

UNBOUNDED = 2.0**126  # The reach of a query that has no bound yet. Padding lies beyond it.
MOST_OFFERS = 384  # Between two looks at `crowded`.
NO_ROW = 2**62  # From here on, row numbers fill the places of an answer that is short of rows.
_COPIED, POSITION = 2**31, 2**31 - 1  # The low half of a tag.

_WHOLE_FIELDS = "bound", "waiting", "kept", "collects", "group", "counts", "later_only", "own"
STATE = np.dtype([("reach", "f8"), *((name, "i8") for name in _WHOLE_FIELDS)])


Source = TypeVar("Source", contravariant=True)


class Measurer(Protocol[Source]):
    """A `Strategy` that gives exact distances to the rows, dense or sparse, of its source."""

    def measure(self, source: Source, query: int, positions: Span, count: int, out: Span) -> None:
        """Write the query's distances to the rows at `count` positions."""

    def reach(self, source: Source, query: int, distance: float) -> float:
        """The largest lower bound that a row at this distance can have."""


class CandidatePool(NamedTuple):
    """Working memory for one batch of queries."""

    states: Span
    lows: Span  # Per query, `capacity` lower bounds of waiting rows,
    positions: Span  # and where those rows are stored.
    best: Span  # Per query, k + 1 keys, then k + 1 tags: row number, copied bit, position.
    stage: Span  # Keys, tags and room to sort them, in spans of `capacity` + k.
    rows: Span  # The row number at each position; inverted (~) for a copy of the row before.
    has_copies: int
    k: int
    wanted: int  # How many distinct rows usually make k.
    crowded: int  # With more rows waiting, a query has to settle.
    patience: int  # With no more than this waiting, they may wait on.
    capacity: int
    row_filter: RowFilter


class Answers(NamedTuple):
    """Where results go. A radius search is a search for k rows that starts with a bound."""

    distances: Span
    rows: Span
    radii: Span  # If `bounded`, the bound that each query starts with.
    counts: Span  # If `retries`, set to -1 for a query that must be asked again.
    bounded: int
    retries: int  # The bound is a radius or a close guess, and more or fewer than k rows is a miss.
    packed: int  # Radius search: results follow each other, and `counts` gets their number.
    skip_own: int  # Queries are stored rows, and leave themselves out.
    by_row: int
    stop: Span  # Set by another thread to end the search early.
    counting: int = 0  # Radius search: only `counts` is written, and k sets no limit.
    later_only: int = 0  # Radius search: stored rows leave out those before them too.
    own_rows: Span = np.empty(0, np.int64)  # For each query, a row not to count, or -1.
    has_own_rows: int = 0  # Whether `own_rows` is given.


def make_pool(batch: int, k: int, patience: int, rows: np.ndarray, copies: float) -> CandidatePool:
    """`copies` is the mean number of times that a row is stored."""
    crowded = 2 * k + 128 + 2 * patience
    # An odd number of cache lines keeps the queries' lists out of each other's cache sets.
    capacity = (crowded + MOST_OFFERS + 4 * RUN) // 32 * 32 + 16
    return CandidatePool(
        np.empty(batch, STATE),
        aligned((batch + 1) * capacity, np.float32),
        aligned((batch + 1) * capacity, np.int32),
        np.empty(batch * 2 * (k + 1), np.int64),
        np.empty((2 + SPARE) * (capacity + k), np.int64),
        rows,
        copies > 1,
        k,
        int((k - 1) / copies) + 1,
        crowded,
        patience,
        capacity,
        NO_ROW_FILTER,
    )


@inline
def waiting_at(pool: CandidatePool, query: int) -> int:
    return (query + 1) * pool.capacity  # The first list holds the rows picked for measuring.


@inner
def _set_bound(
    measurer: Measurer[Source], source: Source, pool: CandidatePool, query: int, bound: int
) -> None:
    state = pool.states[query]
    reach = measurer.reach(source, query, to_distance(bound))
    state.bound, state.reach = bound, maximum(minimum(reach, UNBOUNDED), -UNBOUNDED / 4)


@inline
def start(
    measurer: Measurer[Source],
    source: Source,
    pool: CandidatePool,
    query: int,
    answers: Answers,
    number: int,
) -> None:
    state = pool.states[query]
    state.bound, state.reach, state.waiting, state.kept = LAST_KEY, UNBOUNDED, 0, 0
    state.collects = answers.packed
    state.counts = answers.counting
    state.later_only = answers.later_only
    state.own = number if answers.skip_own else -1
    if answers.has_own_rows:
        state.own = answers.own_rows[number]
    if pool.row_filter.kinds & GROUPS:
        state.group = pool.row_filter.query_groups[number]
    if answers.bounded:
        _set_bound(measurer, source, pool, query, to_key(answers.radii[number]))


@inline
def offer(pool: CandidatePool, query: int, lows: Lanes, positions: Lanes) -> None:
    state = pool.states[query]
    chosen, at = bits(lows <= state.reach), waiting_at(pool, query) + state.waiting
    state.waiting += popcount(chosen)
    store_chosen(pool.lows + at, lows, chosen)
    store_chosen(pool.positions + at, positions, chosen)


@inner
def cut_for(lows: Span, count: int, wanted: int) -> float:
    """A value that at least `wanted` of the lows reach, and seldom many more."""
    smallest, largest = full(np.inf, np.float32, RUN), full(-np.inf, np.float32, RUN)
    for i in range(0, count, RUN):
        smallest = minimum(load(lows + i, RUN), smallest)
        largest = maximum(load(lows + i, RUN), largest)
    low, high = np.float64(least(smallest)), np.float64(greatest(largest))
    if wanted == 1 or low == high:
        return low
    for _ in range(24):
        middle, below = 0.625 * low + 0.375 * high, full(0, np.int32, RUN)
        for i in range(0, count, RUN):
            below += convert(load(lows + i, RUN) <= middle, np.int32)
        found = total(below)
        if wanted <= found <= wanted + wanted // 4 + 4:
            return middle
        low, high = (middle, high) if found < wanted else (low, middle)
    return high


@inner
def _move_between(
    pool: CandidatePool, source: int, count: int, above: float, upto: float, target: int
) -> int:
    """Copy the waiting rows with above < low <= upto to another list, or within their own."""
    end = target
    for i in range(source, source + count, 8):
        lows, positions = load(pool.lows + i, 8), load(pool.positions + i, 8)
        chosen = bits((lows > above) & (lows <= upto))
        store_chosen(pool.lows + end, lows, chosen)
        store_chosen(pool.positions + end, positions, chosen)
        end += popcount(chosen)
    return end - target


@inline
def any_copied(pool: CandidatePool, tags: Span, count: int) -> bool:
    together = 0
    for i in range(count if pool.has_copies else 0):
        together |= tags[i]
    return together & _COPIED != 0


@inline
def _bound_of(pool: CandidatePool, group: int, keys: Span, tags: Span, kept: int) -> int:
    """The key of the k-th row, counting copies, or LAST_KEY if there are not that many."""
    if not any_copied(pool, tags, kept):
        return keys[kept - 1] if kept == pool.k else LAST_KEY
    short = pool.k
    for i in range(kept):
        position = tags[i] & POSITION
        while short > 0 and position >= 0:
            short, position = short - 1, next_copy(pool.row_filter, group, pool.rows, position)
        if short == 0:
            return keys[i]
    return LAST_KEY


@inline
def _count_rows(pool: CandidatePool, query: int, tags: Span, count: int) -> int:
    """How many eligible rows the tags stand for, copies included, besides the query's own."""
    state, found = pool.states[query], 0
    for i in range(count):
        position = tags[i] & POSITION
        while position >= 0:
            found += row_at(pool.rows, position) != state.own
            position = next_copy(pool.row_filter, state.group, pool.rows, position)
    return found


@inline
def _stage(pool: CandidatePool, query: int, positions: Span, distances: Span, measured: int) -> int:
    """Stage the keys and tags of those measured rows that are within the bound. Count them."""
    keys, tags = pool.stage, pool.stage + (pool.capacity + pool.k)
    count, bound = 0, pool.states[query].bound
    for i in range(measured):
        key, position = to_key(distances[i]), np.int64(positions[i])
        copied = pool.rows[position + 1] & _COPIED
        keys[count], tags[count] = key, row_at(pool.rows, position) << 32 | copied | position
        count += key <= bound
    return count


@inner
def _measure_picked(
    measurer: Measurer[Source], source: Source, pool: CandidatePool, query: int, picked: int
) -> None:
    state, room = pool.states[query], pool.capacity + pool.k
    keys, tags = pool.stage, pool.stage + room
    distances = cast(pool.stage + 2 * room, np.float64)
    measurer.measure(source, query, pool.positions, picked, distances)
    count, bound = _stage(pool, query, pool.positions, distances, picked), state.bound
    if count == 0:
        return
    if state.counts:
        state.kept += _count_rows(pool, query, tags, count)
        return
    best_keys = pool.best + query * 2 * (pool.k + 1)
    best_tags = best_keys + (pool.k + 1)
    if state.collects:  # All within the radius are wanted, so they are sorted once, at the end.
        count = minimum(count, pool.k - state.kept)
        copy(best_keys + state.kept, keys, count)
        copy(best_tags + state.kept, tags, count)
        state.kept += count
        if state.kept == pool.k:  # It will be asked again, so it need look no further.
            state.reach = minimum(state.reach, 0.0)
        return
    if count > 1:
        sort(keys, tags, count, pool.stage + 2 * room)
    merge(best_keys, best_tags, state.kept, keys, tags, minimum(count, pool.k), pool.k)
    state.kept = minimum(state.kept + count, pool.k)
    tighter = _bound_of(pool, state.group, best_keys, best_tags, state.kept)
    if tighter < bound:
        _set_bound(measurer, source, pool, query, tighter)


@inner
def _drop_ineligible(pool: CandidatePool, query: int) -> None:
    state, row_filter, at = pool.states[query], pool.row_filter, waiting_at(pool, query)
    lows, positions, kept = pool.lows + at, pool.positions + at, 0
    for i in range(state.waiting):
        position = np.int64(positions[i])
        eligible = is_eligible(row_filter, state.group, row_at(pool.rows, position))
        if pool.has_copies and not eligible:
            position = next_copy(row_filter, state.group, pool.rows, position)
            eligible = position >= 0
        lows[kept], positions[kept] = lows[i], position
        kept += eligible
    charge(row_filter, state.waiting - kept)
    state.waiting = kept


@inner
def settle(
    measurer: Measurer[Source], source: Source, pool: CandidatePool, query: int, patience: int
) -> None:
    """Measure waiting rows, the most promising first, until at most `patience` are left."""
    state, at = pool.states[query], waiting_at(pool, query)
    wanted = state.waiting if state.collects else pool.wanted
    if pool.row_filter.kinds:
        _drop_ineligible(pool, query)
    while state.waiting:
        waiting, cut = state.waiting, state.reach
        store(pool.lows + (at + waiting), full(np.nan, np.float32, RUN))
        if waiting > wanted + wanted // 4 + 2:
            cut = minimum(cut_for(pool.lows + at, waiting, wanted), cut)
        picked = _move_between(pool, at, waiting, -np.inf, cut, 0)
        _measure_picked(measurer, source, pool, query, picked)
        state.waiting = 0
        if picked < waiting and cut < state.reach:
            state.waiting = _move_between(pool, at, waiting, cut, state.reach, at)
        if state.waiting <= patience:
            break
        wanted = pool.k if state.bound == LAST_KEY and wanted < pool.k else state.waiting


@inline
def settle_batch(
    measurer: Measurer[Source], source: Source, pool: CandidatePool, count: int
) -> None:
    """Settle for good each query that has only a few rows left within reach, and none kept yet.

    A step is taken for all queries before the next, so that their waits overlap. No row filter
    may apply.
    """
    for query in range(0 if pool.states[0].collects else count):  # A radius never shrinks.
        _drop_beyond_reach(pool, query)
    for query in range(count):
        state, at = pool.states[query], waiting_at(pool, query)
        if _has_few_left(pool, query):  # Their distances take the place of their lower bounds.
            distances = cast(pool.lows + at, np.float64)
            measurer.measure(source, query, pool.positions + at, state.waiting, distances)
    for query in range(count):
        state, at = pool.states[query], waiting_at(pool, query)
        if _has_few_left(pool, query):
            distances = cast(pool.lows + at, np.float64)
            found = _stage(pool, query, pool.positions + at, distances, state.waiting)
            _keep_first(pool, query, found)
            state.waiting = 0


@inline
def _drop_beyond_reach(pool: CandidatePool, query: int) -> None:
    state, at = pool.states[query], waiting_at(pool, query)
    lows, positions = pool.lows + at, pool.positions + at
    reach, waiting, kept = state.reach, state.waiting, 0
    for i in range(0, waiting, RUN):
        some_lows, some_positions = load(lows + i, RUN), load(positions + i, RUN)
        chosen = bits((some_lows <= reach) & (lane_numbers(np.int32, RUN) < waiting - i))
        store_sixteen(lows + kept, some_lows, chosen)
        store_sixteen(positions + kept, some_positions, chosen)
        kept += popcount(chosen)
    state.waiting = kept


@inline
def _has_few_left(pool: CandidatePool, query: int) -> bool:
    state = pool.states[query]
    return (state.waiting > 0) & (state.waiting <= 4 * RUN) & ((state.kept | state.counts) == 0)


@inline
def _keep_first(pool: CandidatePool, query: int, count: int) -> None:
    """Keep the first k staged rows, for a query that has none and will get no more."""
    state, room = pool.states[query], pool.capacity + pool.k
    keys, tags = pool.stage, pool.stage + room
    best_keys = pool.best + query * 2 * (pool.k + 1)
    best_tags = best_keys + (pool.k + 1)
    state.kept = minimum(count, pool.k)
    if count <= RUN and not state.collects:
        sort_run(keys, tags, count, best_keys, best_tags, pool.k, pool.stage + 2 * room)
        return
    if not state.collects:
        sort(keys, tags, count, pool.stage + 2 * room)
    copy(best_keys, keys, state.kept)
    copy(best_tags, tags, state.kept)
