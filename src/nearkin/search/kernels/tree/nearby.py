"""Scan a cell of rows with up to four columns, which the coordinate filter has coded.

Here a query's time goes into choosing and measuring rows, not into scanning them. For the plain
Euclidean distance, float32 coordinates bound it from above too, and nearly exactly. So the scan
tightens a query's reach by itself, leaving about k rows to be measured once, at the end. A count
measures only the rows that lie at the radius. docs/search.md has the proof.

Each step is a long chain of dependent instructions. So it is taken for a group of queries before
the next begins, which lets the processor overlap their chains.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.bounds.coordinate_filter import Coordinates
from nearkin.search.kernels.bounds.product_filter import FACTS
from nearkin.search.kernels.jit import inline
from nearkin.search.kernels.rows import COORDINATE_LIMIT, DenseSource, MetricSpace, with_margin
from nearkin.search.kernels.select.row_filter import row_at
from nearkin.search.kernels.select.selection import (
    MOST_OFFERS,
    CandidatePool,
    settle,
    settle_batch,
    waiting_at,
)
from nearkin.search.kernels.select.sorting import RUN, to_distance
from nearkin.search.kernels.simd.byte_math import BLOCK
from nearkin.search.kernels.simd.compress import store_sixteen
from nearkin.search.kernels.simd.lanes import (
    Lanes,
    bits,
    full,
    greatest,
    lane_numbers,
    least,
    load,
    maximum,
    minimum,
    popcount,
    sqrt,
    store,
    swap,
    total,
    view,
    where,
)
from nearkin.search.kernels.simd.spans import Record, Span, cast
from nearkin.search.kernels.tree.kdtree import Tree
from nearkin.search.kernels.tree.walk import TILE_ROWS, Queries, Scanner, Strip, Walk, load_query

_MOST_K = 24  # Two rows a lane tell little about a larger k.
_FEW_K = 4  # One row a lane is enough.
_GROUP = TILE_ROWS - 2  # Queries. The other two rows of `Walk.sums` describe the strip's copies.
# Places in a probe, as float32. `aim` writes the first, and the query's offsets from FACTS on.
_MARGIN = 0  # Minus the error of distances in this cell, besides their relative error.
_ERROR = 1  # The largest such error so far, or infinity if the query was clamped.
_KTH = 2  # k rows have squares of at most this.
_LIMIT = 3  # Rows with larger squares are beyond reach.
_OFFERED = 4  # How many rows were waiting before this strip.
_NEAREST = FACTS + 4  # The least square of each lane so far, and then the second least.
_RELATIVE_ERROR = 2.0**-19
_LEAST_ERROR = 2.0**-50  # Exceeds any distance whose square underflows.
_UNCLAMPED = COORDINATE_LIMIT / 4


class _Group(NamedTuple):
    """Some of the listed queries, at one strip."""

    queries: Span
    size: int
    probes: Span  # By query, as float32.
    probe_words: int
    squares: Span  # For each of the group, `n_rows` squared distances.
    n_rows: int  # Whole blocks. Padding is infinitely far.


@inline
def _has_upper_bounds(space: MetricSpace, pool: CandidatePool) -> bool:
    """Whether the filter's distance is the metric's, and every row is eligible."""
    return (space.prepare | space.embed | space.reach | pool.row_filter.kinds) == 0


@inline
def _probe_of(group: _Group, member: int) -> Span:
    return group.probes + group.queries[member] * group.probe_words


@inline
def _positions(strip: Strip, first: int) -> Span:
    """Those of the strip's rows from `first` to the end of its block."""
    return strip.blocks + (first // BLOCK * strip.block_words + (first & (BLOCK - 1)))


@inline
def _note_copies(tree: Tree, cell: Record, strip: Strip, first: int, walk: Walk) -> None:
    """For each of the strip's rows, the cell's from `first` on: its copies, and the last one."""
    copies, last_rows = walk.sums, walk.sums + MOST_OFFERS
    n_rows = minimum(strip.n_blocks * BLOCK, cell.distinct - first)
    if cell.distinct == cell.size:
        for i in range(0, n_rows, RUN):
            store(copies + i, full(1, np.int32, RUN))
            rows = load(tree.rows + (cell.start + first + i), RUN, minimum(n_rows - i, RUN))
            store(last_rows + i, rows)
        return
    end = cell.start + cell.size
    if first + n_rows < cell.distinct:
        end = _positions(strip, n_rows)[0] + 0
    for i in range(n_rows - 1, -1, -1):
        position = _positions(strip, i)[0] + 0
        copies[i] = end - position
        last_rows[i] = row_at(tree.rows, maximum(end - 1, 0))
        end = position


@inline
def _fill_squares(bound_filter: Coordinates, group: _Group, strip: Strip) -> None:
    for member in range(group.size):
        probe, squares = _probe_of(group, member), group.squares + member * group.n_rows
        for block in range(strip.n_blocks):
            sums = bound_filter.sums(
                strip.blocks + block * strip.block_words, (probe,), strip.width
            )
            store(squares + block * BLOCK, view(sums, np.float32))


@inline
def _hide_earlier_rows(group: _Group, pool: CandidatePool, last_rows: Span) -> None:
    for member in range(group.size):
        own, squares = pool.states[group.queries[member]].own, group.squares + member * group.n_rows
        for first in range(0, group.n_rows, RUN):
            later = load(last_rows + first, RUN) > own
            store(squares + first, where(later, load(squares + first, RUN), np.inf))


@inline
def _exchange(values: Lanes, partners: Lanes, takes_greater: Lanes) -> Lanes:
    return where(takes_greater != 0, maximum(values, partners), minimum(values, partners))


@inline
def _merged(values: Lanes) -> Lanes:
    """Sort RUN lanes that rise and then fall, or the other way round."""
    lane = lane_numbers(np.int32, RUN)
    values = _exchange(values, swap(values, 8), lane & 8)
    values = _exchange(values, swap(values, 4), lane & 4)
    values = _exchange(values, swap(values, 2), lane & 2)
    return _exchange(values, swap(values, 1), lane & 1)


@inline
def _sorted(values: Lanes) -> Lanes:
    """A bitonic sort of RUN lanes."""
    lane = lane_numbers(np.int32, RUN)
    values = _exchange(values, swap(values, 1), lane & 1)
    values = _exchange(values, swap(values, 3), lane & 2)
    values = _exchange(values, swap(values, 1), lane & 1)
    values = _exchange(values, swap(values, 7), lane & 4)
    values = _exchange(values, swap(values, 2), lane & 2)
    values = _exchange(values, swap(values, 1), lane & 1)
    values = _exchange(values, swap(values, 15), lane & 8)
    values = _exchange(values, swap(values, 4), lane & 4)
    values = _exchange(values, swap(values, 2), lane & 2)
    return _exchange(values, swap(values, 1), lane & 1)


@inline
def _kth_least(firsts: Lanes, seconds: Lanes, k: int, work: Span) -> float:
    """Of the lanes' least and second least values, or for a small k of the least alone."""
    if k == 1:
        return least(firsts)
    ordered = _sorted(firsts)
    if k > _FEW_K:
        falling = swap(_sorted(seconds), 15)
        ordered = _merged(minimum(ordered, falling) if k <= RUN else maximum(ordered, falling))
    store(work, ordered)
    return work[(k - 1) & (RUN - 1)]


@inline
def _tighten(group: _Group, space: MetricSpace, pool: CandidatePool) -> None:
    """Bound each query's k-th distance by the nearest rows of each lane, here and so far."""
    for member in range(group.size):
        nearest = _probe_of(group, member) + _NEAREST
        squares = group.squares + member * group.n_rows
        firsts, seconds = load(nearest, RUN), load(nearest + RUN, RUN)
        for first in range(0, group.n_rows, RUN):
            values = load(squares + first, RUN)
            seconds = minimum(maximum(values, firsts), seconds)
            firsts = minimum(values, firsts)
        store(nearest, firsts)
        store(nearest + RUN, seconds)
    for member in range(group.size):
        probe = _probe_of(group, member)
        firsts, seconds = load(probe + _NEAREST, RUN), load(probe + (_NEAREST + RUN), RUN)
        probe[_KTH] = _kth_least(firsts, seconds, pool.k, cast(pool.stage, np.float32))
    per_unit = 1 / space.unit
    for member in range(group.size):
        probe, state = _probe_of(group, member), pool.states[group.queries[member]]
        probe[_ERROR] = maximum(-probe[_MARGIN], probe[_ERROR])
        upper = sqrt(probe[_KTH]) * (1 + _RELATIVE_ERROR) + probe[_ERROR]
        reach = with_margin(upper * per_unit, space.unit)
        state.reach = minimum(where(upper < _UNCLAMPED, reach, np.inf), state.reach)


@inline
def _set_limits(group: _Group, pool: CandidatePool) -> None:
    for member in range(group.size):
        probe, state = _probe_of(group, member), pool.states[group.queries[member]]
        reach = (state.reach - probe[_MARGIN]) * (1 + _RELATIVE_ERROR)
        probe[_LIMIT] = minimum(reach * reach, 2.0**126)


@inline
def _count_inside(group: _Group, space: MetricSpace, pool: CandidatePool, copies: Span) -> bool:
    """Count the rows that are surely within the radius, and hide them. Are others within reach?"""
    doubtful = 0
    for member in range(group.size):
        probe, state = _probe_of(group, member), pool.states[group.queries[member]]
        radius = minimum((to_distance(state.bound) - 1e-307) * space.unit, _UNCLAMPED)
        inner = (radius - maximum(-probe[_MARGIN], probe[_ERROR])) * (1 - 2 * _RELATIVE_ERROR)
        squares, limit = group.squares + member * group.n_rows, probe[_LIMIT]
        counts = full(0, np.int32, RUN)
        for first in range(0, group.n_rows, RUN):
            values = load(squares + first, RUN)
            inside = values < inner * abs(inner)
            counts += where(inside, load(copies + first, RUN), 0)
            values = where(inside, np.inf, values)
            store(squares + first, values)
            doubtful |= bits(values <= limit)
        # The query's own row is at 0, so it is sure to be counted, here or when it is measured.
        state.kept += total(counts) - (state.own >= 0)
        state.own = -1
    return doubtful != 0


@inline
def _offer_run(squares: Span, positions: Span, limit: float, lows_out: Span, out: Span) -> int:
    values = load(squares, RUN)
    chosen = bits(values <= limit)
    store_sixteen(lows_out, values, chosen)
    store_sixteen(out, load(positions, RUN), chosen)
    return popcount(chosen)


@inline
def _offer(bound_filter: Coordinates, group: _Group, strip: Strip, pool: CandidatePool) -> bool:
    """As `offer` for each block, but only rows within reach pay for a root. Is any crowded?"""
    for member in range(group.size):
        query, probe = group.queries[member], _probe_of(group, member)
        state, squares = pool.states[query], group.squares + member * group.n_rows
        lows = pool.lows + waiting_at(pool, query)
        positions = pool.positions + waiting_at(pool, query)
        limit, waiting = probe[_LIMIT], state.waiting
        cast(probe, np.int32)[_OFFERED] = waiting
        block = strip.blocks
        for first in range(0, group.n_rows, BLOCK):
            waiting += _offer_run(
                squares + first, block, limit, lows + waiting, positions + waiting
            )
            if BLOCK > RUN:
                more = squares + (first + RUN)
                waiting += _offer_run(more, block + RUN, limit, lows + waiting, positions + waiting)
            block = block + strip.block_words
        state.waiting = waiting
    crowded = False
    for member in range(group.size):
        query, probe = group.queries[member], _probe_of(group, member)
        lows, waiting = pool.lows + waiting_at(pool, query), pool.states[query].waiting
        offered = cast(probe, np.int32)[_OFFERED]
        for first in range(offered, maximum(waiting, offered + 1), RUN):
            sums = view(load(lows + first, RUN), np.int32)
            store(lows + first, bound_filter.lows(sums, strip.blocks, (probe[_MARGIN],)))
        crowded |= waiting > pool.crowded
    return crowded


class NearbyScanner(Scanner):
    @staticmethod
    @inline
    def load_query(source: DenseSource, queries: Queries, row: int, walk: Walk, place: int) -> None:
        load_query(source, queries, row, walk, place)
        probe = cast(walk.probes + place * walk.probe_words, np.float32)
        store(probe + _NEAREST, full(np.inf, np.float32, RUN))
        store(probe + (_NEAREST + RUN), full(np.inf, np.float32, RUN))
        size = greatest(abs(load(walk.embedded + place * source.space.stride, 4)))
        probe[_ERROR] = where(size < _UNCLAMPED, _LEAST_ERROR, np.inf)

    @staticmethod
    @inline
    def tightens(source: DenseSource, pool: CandidatePool) -> bool:
        # Where most rows are copies, k distinct ones bound the k-th distance too loosely.
        suits_k = pool.k <= minimum(_MOST_K, 2 * pool.wanted)
        return _has_upper_bounds(source.space, pool) and suits_k

    @staticmethod
    @inline
    def finish_walking(
        dense: Scanner, source: DenseSource, count: int, pool: CandidatePool
    ) -> None:
        collects = pool.states[0].collects and not pool.row_filter.kinds
        if collects or dense.tightens(source, pool):
            settle_batch(dense, source, pool, count)

    @staticmethod
    @inline
    def scan_cell(
        bound_filter: Coordinates,
        dense: Scanner,
        source: DenseSource,
        tree: Tree,
        node: int,
        count: int,
        walk: Walk,
        pool: CandidatePool,
    ) -> None:
        space, number = source.space, tree.nodes[node].first
        cell, origin = tree.cells[number], tree.origins + number * space.stride
        probes = cast(walk.probes, np.float32)
        squares = cast(walk.sums + 2 * MOST_OFFERS, np.float32)
        any_state = pool.states[walk.lists[0]]  # All of a batch ask the same kind of question.
        counting = any_state.counts and _has_upper_bounds(space, pool)
        tightening = dense.tightens(source, pool) and not any_state.collects
        for i in range(count):
            query = walk.lists[i]
            embedded = walk.embedded + query * space.stride
            probe = probes + query * walk.probe_words
            bound_filter.aim(cell, origin, origin, embedded, space, 0.0, probe)
        for first in range(0, cell.distinct, MOST_OFFERS):
            n_blocks = (minimum(MOST_OFFERS, cell.distinct - first) + BLOCK - 1) // BLOCK
            blocks = tree.blocks + (cell.block + first // BLOCK) * tree.block_words
            strip = Strip(blocks, n_blocks, tree.block_words, space.width)
            if counting or any_state.later_only:
                _note_copies(tree, cell, strip, first, walk)
            for i in range(0, count, _GROUP):
                size = minimum(_GROUP, count - i)
                group = _Group(
                    walk.lists + i, size, probes, walk.probe_words, squares, n_blocks * BLOCK
                )
                _fill_squares(bound_filter, group, strip)
                if any_state.later_only:
                    _hide_earlier_rows(group, pool, walk.sums + MOST_OFFERS)
                if tightening:
                    _tighten(group, space, pool)
                _set_limits(group, pool)
                if counting and not _count_inside(group, space, pool, walk.sums):
                    continue
                for member in range(size if _offer(bound_filter, group, strip, pool) else 0):
                    if pool.states[group.queries[member]].waiting > pool.crowded:
                        settle(dense, source, pool, group.queries[member], pool.patience)
