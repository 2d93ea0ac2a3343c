"""Search sparse rows, a block at a time for a batch of queries.

A row has to pass the rough bound, then the tight one, before the selection may measure it. Rows
that have nothing in common with the query often tie, so they come last, if they are still in reach.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.jit import inline, inner, kernel
from nearkin.search.kernels.select.delivery import deliver
from nearkin.search.kernels.select.row_filter import charge, is_eligible, next_copy
from nearkin.search.kernels.select.selection import (
    Answers,
    CandidatePool,
    cut_for,
    offer,
    settle,
    start,
)
from nearkin.search.kernels.select.sorting import RUN, to_key
from nearkin.search.kernels.simd.lanes import (
    bits,
    full,
    lane_numbers,
    load,
    minimum,
    popcount,
    sqrt,
    store,
    store_chosen,
    where,
)
from nearkin.search.kernels.simd.spans import Record, Span, prefetch, spans
from nearkin.search.kernels.sparse.bounds import (
    HALF_STRIP,
    RELATED,
    UNRELATED,
    bound_strips,
    clear_query,
    least_cosine,
    least_unrelated_low,
    rough_bound,
    rough_limit,
    rough_lows,
    spread_query,
    tight_low,
)
from nearkin.search.kernels.sparse.inverted import BLOCK, STRIP, Inverted
from nearkin.search.kernels.sparse.pairs import ANGLES, PRODUCTS, Csr, Sparse, SparseBatch
from nearkin.search.kernels.sparse.sums import Workspace, add_up, make_plan, skip_terms

_CANDIDATES = 32  # They get their tight bounds together, so that their loads overlap.
_PREFETCHED = 32  # Entries of each.
# Skipping terms lets more strips pass. A query's margin follows how many do in a block.
_FIRST_MARGIN = 1.3  # Over the root of its number of terms, as chance likeness goes.
_FEW_STRIPS, _MANY_STRIPS, _TOO_MANY_STRIPS = 12, 40, 120


class Scratch(NamedTuple):
    spread: Span  # The query's values by term. All zeros between queries.
    strip_lows: Span
    strips: Span
    candidates: Span


class Search(NamedTuple):
    inverted: Inverted
    rows: Csr  # By term, as are the queries.
    queries: Csr
    positions: Span  # In the pool's order: of the indexed rows, then of the extreme ones.
    n_distinct: int
    slack: float  # For the tight bound's rounding.
    batch: SparseBatch
    pool: CandidatePool
    work: Workspace
    scratch: Scratch


def make_scratch(n_terms: int) -> Scratch:
    n_strips = BLOCK // STRIP + RUN
    return Scratch(
        np.zeros(n_terms),
        np.empty(n_strips, np.float32),
        np.empty(n_strips, np.int32),
        np.empty(_CANDIDATES + STRIP + 8, np.int32),
    )


@inline
def _limit(search: Search, query: int) -> float:
    reach = search.pool.states[query].reach
    return rough_limit(search.inverted, search.work.plans[query], reach)


@inline
def _spread(search: Search, query: int) -> None:
    number, shrink = search.batch.numbers[query], search.work.plans[query].shrink
    spread_query(search.inverted.embedding, search.queries, number, shrink, search.scratch.spread)


@inline
def _clear(search: Search, query: int) -> None:
    clear_query(search.queries, search.batch.numbers[query], search.scratch.spread)


@inner
def _settle(measurer: Sparse, search: Search, query: int) -> None:
    settle(measurer, search.batch, search.pool, query, 0)


@inline
def _offer(measurer: Sparse, search: Search, query: int, low: float, position: int) -> None:
    lows = where(lane_numbers(np.int32, 8) == 0, full(low, np.float32, 8), np.inf)
    offer(search.pool, query, lows, full(position, np.int32, 8))
    if search.pool.states[query].waiting > search.pool.crowded:
        _settle(measurer, search, query)


@inline
def _prefetch_row(search: Search, location: Record) -> None:
    for offset in range(0, _PREFETCHED, 8):
        entry = minimum(location.start + offset, location.end - 1)
        prefetch(search.rows.columns + entry)
        prefetch(search.rows.values + entry)
    prefetch(search.rows.starts + location.row)
    prefetch(search.pool.rows + location.position)


@inline
def _keep_eligible(search: Search, query: int, count: int) -> int:
    """Drop the candidates that the row filter turns down, copies and all. Count the others."""
    pool, candidates = search.pool, search.scratch.candidates
    group = pool.states[query].group
    kept = 0
    for i in range(count):
        location = search.inverted.locations[candidates[i]]
        candidates[kept] = candidates[i]
        kept += (
            is_eligible(pool.row_filter, group, location.row)
            or next_copy(pool.row_filter, group, pool.rows, location.position) >= 0
        )
    charge(pool.row_filter, count - kept)
    return kept


@inner
def _propose(measurer: Sparse, search: Search, query: int, count: int, related: int) -> int:
    """Offer the candidates that are `related`, or else the others. Count the eligible UNRELATED.

    A query with numbers takes all rows at one go, as if they were related.
    """
    index, scratch = search.inverted, search.scratch
    plan, state = search.work.plans[query], search.pool.states[query]
    if search.pool.row_filter.kinds:
        count = _keep_eligible(search, query, count)
    for i in range(count):
        _prefetch_row(search, index.locations[scratch.candidates[i]])
    n_unrelated = 0
    for i in range(count):
        location = index.locations[scratch.candidates[i]]
        low, standing = tight_low(
            index.embedding, search.rows, location, scratch.spread, plan.size, search.slack
        )
        is_due = plan.n_numbers or (standing == RELATED) == related
        if is_due and low <= state.reach:
            _offer(measurer, search, query, low, location.position)
        if standing == UNRELATED:
            n_unrelated += is_eligible(search.pool.row_filter, state.group, location.row)
    return n_unrelated


@inline
def _lowest_bit(word: int) -> int:
    """Unlike `lanes.lowest_bit`, it takes a word with none set, and gives 64."""
    return popcount((word - 1) & ~word)


@inline
def _add_candidates(search: Search, count: int, row: int, chosen: int) -> int:
    """Add the rows from `row` on whose bits are set, padding aside. Return the new count."""
    while True:  # Most have one bit or none, so the first round is made without asking.
        candidate = row + _lowest_bit(chosen)
        search.scratch.candidates[count] = candidate
        prefetch(search.inverted.locations + candidate)
        count += (chosen != 0) & (candidate < search.inverted.n_rows)
        chosen &= chosen - 1
        if not chosen:
            return count


@inner
def _visit_strips(
    measurer: Sparse, search: Search, query: int, first: int, n_strips: int, done: float, cut: float
) -> None:
    """Propose the rows with lows up to `cut`, less those that a cut at `done` has proposed."""
    index, scratch = search.inverted, search.scratch
    bound = rough_bound(index, search.work, query)
    limit = minimum(_limit(search, query), cut)
    count = 0
    for group in range(0, n_strips, RUN):
        chosen = bits(load(scratch.strip_lows + group, RUN) <= limit)
        while chosen:
            i = group + _lowest_bit(chosen)
            chosen &= chosen - 1
            above = done if scratch.strip_lows[i] <= done else -np.inf
            strip = scratch.strips[i] * STRIP
            for row in range(strip, strip + STRIP, HALF_STRIP):
                lows = rough_lows(index, bound, search.work.sums + row, first + row)
                passing = bits((lows > above) & (lows <= limit))
                count = _add_candidates(search, count, first + row, passing)
            if count >= _CANDIDATES:
                _propose(measurer, search, query, count, True)
                limit = minimum(_limit(search, query), cut)
                count = 0
    _propose(measurer, search, query, count, True)
    _settle(measurer, search, query)


@inline
def _keep_strips(scratch: Scratch, n_strips: int, limit: float) -> int:
    """Move the strips that may hold a row within the limit to the front, and count them."""
    store(scratch.strip_lows + n_strips, full(np.nan, np.float32, RUN))
    kept = 0
    for i in range(0, n_strips, 8):
        lows = load(scratch.strip_lows + i, 8)
        chosen = bits(lows <= limit)
        store_chosen(scratch.strip_lows + kept, lows, chosen)
        store_chosen(scratch.strips + kept, lane_numbers(np.int32, 8) + i, chosen)
        kept += popcount(chosen)
    store(scratch.strip_lows + kept, full(np.nan, np.float32, RUN))
    return kept


@inline
def _find_strips(search: Search, query: int, first: int) -> int:
    """Add up the block from row `first` on, and count the strips that are left in the scratch."""
    index, work, scratch = search.inverted, search.work, search.scratch
    plan = work.plans[query]
    size = minimum(BLOCK, index.stride - first)
    reach = search.pool.states[query].reach
    needed = minimum(least_cosine(index, rough_bound(index, work, query), plan, reach), 1.0)
    if first == 0:
        plan.margin = _FIRST_MARGIN / sqrt(plan.n_terms + 1.0)
    while True:
        skip_terms(index, work, query, needed - plan.margin)
        add_up(index, work, query, first, size)
        bound = rough_bound(index, work, query)
        bound_strips(index, bound, work.sums, first, size // STRIP, scratch.strip_lows)
        n_strips = _keep_strips(scratch, size // STRIP, _limit(search, query))
        has_skipped = plan.n_added < plan.n_terms
        if n_strips < _FEW_STRIPS and needed > 0:
            plan.margin *= 0.85
        elif n_strips > _MANY_STRIPS and has_skipped:
            plan.margin += 0.03 if n_strips <= _TOO_MANY_STRIPS else 0.05 + plan.margin / 4
        if n_strips <= _TOO_MANY_STRIPS or not has_skipped:
            return n_strips


@inline
def _scan_block(measurer: Sparse, search: Search, query: int, first: int) -> None:
    scratch = search.scratch
    n_strips = _find_strips(search, query, first)
    if n_strips == 0:
        return
    _spread(search, query)
    # The best rows come first, so that they rule out the others.
    done = -np.inf
    wanted = n_strips if search.pool.states[query].collects else search.pool.k
    while done < _limit(search, query):
        cut = np.inf
        if wanted + 2 < n_strips:
            # Rounded as lanes round it, or a row could count as done in one comparison only.
            cut = float(np.float32(cut_for(scratch.strip_lows, n_strips, wanted)))
        if cut > done:
            _visit_strips(measurer, search, query, first, n_strips, done, cut)
            done = cut
        wanted *= 4
    _clear(search, query)


@inline
def _scan_unrelated(measurer: Sparse, search: Search, query: int) -> None:
    """Propose the rows that are not RELATED. Their sizes alone bound their distances."""
    index, form = search.inverted, search.inverted.embedding.form
    bound = rough_bound(index, search.work, query)
    if least_unrelated_low(index, bound) > _limit(search, query):
        return
    # In these forms the UNRELATED rows tie exactly, so none after the first k can matter.
    tie = (form == ANGLES) | (form == PRODUCTS)
    state = search.pool.states[query]
    if tie and state.bound < to_key(1.0 if form == ANGLES else 0.0):
        return
    _spread(search, query)
    n_unrelated = 0
    for row in range(0, index.n_rows, RUN):
        lows = load(index.sizes + row, RUN) * bound.weight
        chosen = bits(lows <= _limit(search, query))
        if chosen:
            count = _add_candidates(search, 0, row, chosen)
            n_unrelated += _propose(measurer, search, query, count, False)
            if tie and n_unrelated >= search.pool.k and not state.collects:
                break
    _clear(search, query)


@inline
def _finish(measurer: Sparse, search: Search, query: int) -> None:
    """Offer the rows that the blocks leave out: the extreme ones, and those not RELATED."""
    is_bounded = search.work.plans[query].is_bounded
    for i in range(search.inverted.n_rows if is_bounded else 0, search.n_distinct):
        _offer(measurer, search, query, -(2.0**125), search.positions[i])
    _settle(measurer, search, query)
    if is_bounded and search.work.plans[query].n_numbers == 0:
        _scan_unrelated(measurer, search, query)
        _settle(measurer, search, query)


@kernel
def find(measurer: Sparse, arrays: Search, order: Span, answers: Answers) -> int:
    """Answer these queries. Return the number of rows written."""
    search, out = spans(arrays), spans(answers)
    numbers = search.batch.numbers
    batch_size = len(arrays.batch.numbers)
    written = 0
    for done in range(0, len(order), batch_size):
        count = minimum(batch_size, len(order) - done)
        for query in range(count):
            numbers[query] = spans(order)[done + query]
            start(measurer, search.batch, search.pool, query, out, numbers[query])
            make_plan(search.inverted, search.queries, numbers[query], search.work, query)
        for first in range(0, search.inverted.n_rows, BLOCK):
            for query in range(count):
                if out.stop[0]:
                    return written
                if search.work.plans[query].is_bounded:
                    _scan_block(measurer, search, query, first)
        for query in range(count):
            if out.stop[0]:
                return written
            _finish(measurer, search, query)
            written += deliver(search.pool, query, out, numbers[query], written)
    return written
