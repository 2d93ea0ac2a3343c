"""Bound each pair of the index's own rows once, and give the result to both rows.

Each row keeps a shortlist of the least lower bounds, and measures nothing until all pairs are done.
Invariant: a shortlist has every row met so far whose bound is below its cutoff. So an answer from
it is the exact one if its reach is below the cutoff. If it is not, the row is searched again.

Rows go by their slot: the number of their block times BLOCK, plus their lane.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.bounds.product_filter import Euclidean, facts_of
from nearkin.search.kernels.jit import inline, inner, kernel
from nearkin.search.kernels.rows import (
    COORDINATE_LIMIT,
    Dense,
    DenseSource,
    MetricSpace,
    Rows,
    embed_row,
    prefetch_row,
    read_row,
)
from nearkin.search.kernels.select.delivery import deliver
from nearkin.search.kernels.select.selection import (
    UNBOUNDED,
    Answers,
    CandidatePool,
    cut_for,
    offer,
    settle,
    start,
)
from nearkin.search.kernels.select.sorting import RUN
from nearkin.search.kernels.simd.byte_math import BLOCK
from nearkin.search.kernels.simd.lanes import (
    bits,
    lane_numbers,
    load,
    lowest_bit,
    maximum,
    minimum,
    popcount,
    store,
    store_chosen,
    where,
)
from nearkin.search.kernels.simd.spans import Span, aligned, cast, spans, strided
from nearkin.search.kernels.tree.kdtree import Tree
from nearkin.search.kernels.tree.walk import (
    STRIP_WORDS,
    Queries,
    Strip,
    Walk,
    load_query,
    query_number,
)

_HEIGHT = Euclidean.HEIGHT


class Shortlists(NamedTuple):
    cutoffs: Span  # By slot, as float32. Minus infinity where the slot has no row.
    counts: Span
    entries: Span  # By slot, `capacity` lower bounds as float32, and then as many positions.
    kept: int  # How many are kept when a list is full.
    capacity: int


def capacity_for(kept: int) -> int:
    """Room for what `cut_for` keeps and for a few more, in whole runs."""
    return (kept + kept // 4 + 12 + RUN - 1) // RUN * RUN


def make_shortlists(slots: np.ndarray, n_blocks: int, kept: int) -> Shortlists:
    """Empty lists for the rows in these slots."""
    cutoffs = aligned(n_blocks * BLOCK, np.float32)
    cutoffs[:] = -np.inf
    cutoffs[slots] = UNBOUNDED
    capacity = capacity_for(kept)
    entries = aligned(len(cutoffs) * 2 * capacity, np.int32)
    return Shortlists(cutoffs, np.zeros(len(cutoffs), np.int32), entries, kept, capacity)


@inner
def _shorten(lists: Shortlists, slot: int) -> None:
    """Lower a full list's cutoff, which drops at least one of its rows."""
    lows = cast(lists.entries + slot * 2 * lists.capacity, np.float32)
    positions = lists.entries + (slot * 2 + 1) * lists.capacity
    cutoff, count = np.float32(cut_for(lows, lists.capacity, lists.kept)), 0
    for i in range(0, lists.capacity, 8):
        some_lows, some_positions = load(lows + i, 8), load(positions + i, 8)
        chosen = bits(some_lows < cutoff)
        store_chosen(lows + count, some_lows, chosen)
        store_chosen(positions + count, some_positions, chosen)
        count += popcount(chosen)
    lists.cutoffs[slot] = cutoff
    lists.counts[slot] = count


@inline
def _add(lists: Shortlists, slot: int, low: float, position: int) -> None:
    entry = lists.entries + (slot * 2 * lists.capacity + lists.counts[slot])
    cast(entry, np.float32)[0] = low
    entry[lists.capacity] = position
    lists.counts[slot] += low < lists.cutoffs[slot]
    if lists.counts[slot] == lists.capacity:
        _shorten(lists, slot)


@inner
def _take(lists: Shortlists, slot: int, lows: Span, block: Span) -> None:
    """Give a row its bounds to a block's rows."""
    chosen = bits(load(lows, BLOCK) < lists.cutoffs[slot])
    while chosen:
        lane = lowest_bit(chosen)
        _add(lists, slot, lows[lane], block[lane])
        chosen &= chosen - 1


@inner
def _give(lists: Shortlists, first_slot: int, lows: Span, position: int) -> None:
    """Give each of a block's rows its bound to the row at this position."""
    chosen = bits(load(lows, BLOCK) < load(lists.cutoffs + first_slot, BLOCK))
    while chosen:
        lane = lowest_bit(chosen)
        _add(lists, first_slot + lane, lows[lane], position)
        chosen &= chosen - 1


@inner
def _compare_strip(
    bound_filter: Euclidean,
    strip: Strip,
    first_slot: int,
    slots: Span,
    count: int,
    table: Span,
    room: int,
    walk: Walk,
    lists: Shortlists,
) -> None:
    """With `room` for each of the rows in `slots`, their bounds only go into the table."""
    lows = cast(walk.sums + _HEIGHT * BLOCK, np.float32)
    for first in range(0, count, _HEIGHT):
        probe = walk.probes + first * walk.probe_words
        probes = strided(probe, walk.probe_words, _HEIGHT)  # Spare rows are cheap to ignore.
        for number in range(strip.n_blocks):
            block, at = strip.blocks + number * strip.block_words, first_slot + number * BLOCK
            store(walk.sums, bound_filter.sums(block, probes, strip.width))
            for i in range(minimum(_HEIGHT, count - first)):
                slot, facts = slots[first + i], facts_of(probe + i * walk.probe_words)
                sums = load(walk.sums + i * BLOCK, BLOCK)
                cutoffs = maximum(load(lists.cutoffs + at, BLOCK), lists.cutoffs[slot])
                if room:
                    found = bound_filter.lows(sums, block, facts)
                    line = table + ((first + i) * room + number * BLOCK)
                    store(line, where(found < UNBOUNDED, found, np.nan))
                elif bound_filter.passes_each(sums, block, facts, cutoffs):
                    store(lows, bound_filter.lows(sums, block, facts))
                    _take(lists, slot, lows, block)
                    _give(lists, at, lows, walk.lists[first + i])


@inline
def _start_list(
    lists: Shortlists, slot: int, lows: Span, count: int, blocks: Span, words: int
) -> None:
    """Choose a row's first shortlist from all its bounds at once, which is quicker than in turn."""
    lists.cutoffs[slot] = cut_for(lows, count, lists.kept)
    for number in range(count // BLOCK):
        _take(lists, slot, lows + number * BLOCK, blocks + number * words)


@kernel
def compare(
    bound_filter: Euclidean,
    points: Rows,
    space: MetricSpace,
    tree: Tree,
    slots: Span,
    blocks: tuple[int, int],
    table: Span,
    walk: Walk,
    shortlists: Shortlists,
    stop: Span,
) -> None:
    """Bound the rows in `slots` against the (first, end) blocks, for the lists of both.

    To start their lists instead, give a table of NaN, of shape (batch, slots in the blocks).
    """
    rows, metric, index = spans(points), spans(space), spans(tree)
    work, lists, batch = spans(walk), spans(shortlists), len(walk.lists)
    words, room = index.block_words, table.shape[1]
    step = maximum(STRIP_WORDS // words, 1)
    for first in range(0, len(slots), batch):
        count, some = minimum(batch, len(slots) - first), spans(slots) + first
        for i in range(count):
            work.lists[i] = index.blocks[some[i] // BLOCK * words + some[i] % BLOCK]
            row, embedded = cast(work.probes, np.float64), work.embedded + i * metric.stride
            read_row(rows, work.lists[i], row)
            embed_row(metric, row, rows.width, embedded, COORDINATE_LIMIT)
        for number in range(len(tree.cells)):
            if spans(stop)[0]:
                return
            cell, origin = index.cells[number], index.origins + number * metric.stride
            box = index.boxes + cell.node * 2 * metric.stride
            low = maximum(cell.block, blocks[0])
            high = minimum(cell.block + (cell.distinct + BLOCK - 1) // BLOCK, blocks[1])
            for i in range(count if low < high else 0):
                query, probe = work.embedded + i * metric.stride, work.probes + i * work.probe_words
                reach = np.float64(lists.cutoffs[some[i]])
                bound_filter.aim(cell, origin, box, query, metric, reach, probe)
            for block in range(low, high, step):
                strip = Strip(
                    index.blocks + block * words, minimum(step, high - block), words, metric.width
                )
                lines = spans(table) + (block - blocks[0]) * BLOCK
                _compare_strip(
                    bound_filter, strip, block * BLOCK, some, count, lines, room, work, lists
                )
        for i in range(count if room else 0):
            _start_list(
                lists,
                some[i],
                spans(table) + i * room,
                room,
                index.blocks + blocks[0] * words,
                words,
            )


@kernel
def conclude(
    dense: Dense,
    source: DenseSource,
    tree: Tree,
    queries: Queries,
    walk: Walk,
    pool: CandidatePool,
    answers: Answers,
    shortlists: Shortlists,
    slot_of: Span,
    proven: Span,
) -> int:
    """Answer own rows from their shortlists. `slot_of` and `proven` go by position."""
    rows, index, asked, work = spans(source), spans(tree), spans(queries), spans(walk)
    best, out, lists = spans(pool), spans(answers), spans(shortlists)
    for i in range(len(queries.order)):
        if out.stop[0]:
            break
        prefetch_row(asked.rows, asked.order[minimum(i + 1, len(queries.order) - 1)])
        position = asked.order[i]
        slot, number = spans(slot_of)[position], query_number(asked, index, position)
        load_query(rows, asked, position, work, 0)
        start(dense, rows, best, 0, out, number)
        entries = lists.entries + slot * 2 * lists.capacity
        for j in range(0, lists.counts[slot], RUN):
            filled = lane_numbers(np.int32, RUN) < lists.counts[slot] - j
            lows = where(filled, load(cast(entries, np.float32) + j, RUN), np.inf)
            offer(best, 0, lows, load(entries + (lists.capacity + j), RUN))
        settle(dense, rows, best, 0, 0)
        spans(proven)[position] = int(best.states[0].reach < lists.cutoffs[slot])
        deliver(best, 0, out, number, 0)
    return 0
