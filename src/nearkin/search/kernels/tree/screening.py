"""Walk a tree of projected rows, and scan the full codes of just those blocks that it lets through.

The screen is a second tree with the same cells, whose blocks have the same rows in the same lanes.
Invariant: it only passes over blocks. Every row that is offered has a bound from its full code.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.bounds.product_filter import Euclidean, InnerProduct, facts_of
from nearkin.search.kernels.bounds.projection import (
    TOGETHER,
    Projecting,
    Projection,
    project_taken,
    take_offsets,
)
from nearkin.search.kernels.bounds.protocol import BoundFilter
from nearkin.search.kernels.jit import inline, inner
from nearkin.search.kernels.rows import COORDINATE_LIMIT, DenseSource, MetricSpace, clamped
from nearkin.search.kernels.select.selection import CandidatePool, offer, settle
from nearkin.search.kernels.simd.byte_math import BLOCK
from nearkin.search.kernels.simd.lanes import (
    convert,
    load,
    minimum,
    sqrt,
    store,
)
from nearkin.search.kernels.simd.spans import Span, gathered, strided
from nearkin.search.kernels.tree.kdtree import Tree
from nearkin.search.kernels.tree.walk import Queries, Scanner, Strip, Walk, load_query

SPARE_COLUMNS = 8  # After a projected query's coordinates. They hold its STRETCH and DRIFT.
_STRETCH, _DRIFT = range(2)
_STRIP = 8  # Blocks that are screened at a time.
_HEIGHT = Euclidean.HEIGHT
# A query does without the screen once that has seen this share of the blocks and passed most.
_TRIAL, _MOST_PASSED = 1 / 4, 7 / 8
_measure, _reach = Scanner.measure, Scanner.reach

TALLY = np.dtype([("screened", "i4"), ("passed", "i4")])


class Screening(NamedTuple):
    """Working memory for one batch. A query's place is that in the walk's list for a cell."""

    tallies: Span  # By query, in blocks.
    slots: Span  # By place, which of the full probes is the query's, or -1.
    chosen: Span  # The slots for the block in hand.
    counts: Span  # By block of a strip, how many queries it may have a row for,
    places: Span  # and their places, a batch for each block.
    batch: int
    trial: int  # Blocks.


class ScreenedSource(NamedTuple):
    space: MetricSpace  # Of the projected rows, which the walk takes for the only ones.
    nodes: Span
    projection: Projection
    projecting: Projecting
    screening: Screening
    # The same for the rows in full. This walk's list has the query of each of its probes.
    full: DenseSource
    tree: Tree
    walk: Walk


def make_screening(batch: int, n_rows: int) -> Screening:
    return Screening(
        np.empty(batch, TALLY),
        np.empty(batch, np.int32),
        np.empty(batch, np.int32),
        np.empty(_STRIP, np.int32),
        np.empty(_STRIP * batch, np.int32),
        batch,
        int(_TRIAL * n_rows / BLOCK),
    )


@inline
def _screen_reach(query: Span, width: int, reach: float) -> float:
    return reach * query[width + _STRETCH] + query[width + _DRIFT]


def _on_projected_rows(reaches: Callable[..., bool]) -> Callable[..., bool]:
    """A filter's test of a box, with the longer reach that a projected query has."""

    @inline
    def reaches_projected(query: Span, low: Span, high: Span, width: int, reach: float) -> bool:
        return reaches(query, low, high, width, _screen_reach(query, width, reach))

    return reaches_projected


class ScreenedEuclidean(Euclidean):
    BOUNDS_EACH_COLUMN = 0  # A cut's test has no room for the projection's error.
    reaches = staticmethod(_on_projected_rows(Euclidean.reaches))


class ScreenedProduct(InnerProduct):
    reaches = staticmethod(_on_projected_rows(InnerProduct.reaches))


@inline
def _put_screened_first(screening: Screening, count: int, walk: Walk) -> int:
    """Move the listed queries that gain by the screen to the front, and return their number."""
    kept = 0
    for place in range(count):
        query = walk.lists[place]
        walk.lists[place], walk.lists[kept] = walk.lists[kept], query
        tally = screening.tallies[query]
        kept += tally.screened < screening.trial or tally.passed < _MOST_PASSED * tally.screened
    return kept


@inline
def _screen_tile(
    bound_filter: BoundFilter,
    strip: Strip,
    probes: tuple[Span, ...],
    places: tuple[int, int],
    screening: Screening,
    walk: Walk,
) -> None:
    """Put each of the (first, count) places on the list of every block that passes for it."""
    first, count = places
    for number in range(strip.n_blocks):
        block = strip.blocks + number * strip.block_words
        store(walk.sums, bound_filter.sums(block, probes, strip.width))
        listed, length = screening.places + number * screening.batch, screening.counts[number]
        for i in range(count):
            facts = facts_of(walk.probes + (first + i) * walk.probe_words)
            listed[length] = first + i
            length += bound_filter.passes(load(walk.sums + i * BLOCK, BLOCK), block, facts)
        screening.counts[number] = length


@inner
def _screen_strip(
    bound_filter: BoundFilter,
    strip: Strip,
    screened: int,
    count: int,
    screening: Screening,
    walk: Walk,
) -> None:
    """List the queries for each block. Those from place `screened` on are listed for all."""
    for number in range(strip.n_blocks):
        screening.counts[number] = count - screened
        for place in range(screened, count):
            screening.places[number * screening.batch + place - screened] = place
    first = 0
    while first < screened:
        probe, height = walk.probes + first * walk.probe_words, minimum(screened - first, _HEIGHT)
        if height > 2:
            probes = strided(probe, walk.probe_words, _HEIGHT)
            _screen_tile(bound_filter, strip, probes, (first, height), screening, walk)
        else:
            height = 1
            _screen_tile(bound_filter, strip, (probe,), (first, 1), screening, walk)
        first += height


@inner
def _scan_block(
    bound_filter: BoundFilter, source: ScreenedSource, block: Span, count: int, pool: CandidatePool
) -> None:
    """Offer the block's rows to the queries of the `count` chosen full probes."""
    walk, slots, width = source.walk, source.screening.chosen, source.full.space.width
    for first in range(0, count, _HEIGHT):
        some, height = slots + first, minimum(count - first, _HEIGHT)
        if height > 3:
            six = gathered(walk.probes, walk.probe_words, some, height, _HEIGHT)
            store(walk.sums, bound_filter.sums(block, six, width))
        elif height > 1:
            three = gathered(walk.probes, walk.probe_words, some, height, 3)
            store(walk.sums, bound_filter.sums(block, three, width))
        else:
            one = gathered(walk.probes, walk.probe_words, some, height, 1)
            store(walk.sums, bound_filter.sums(block, one, width))
        for i in range(height):
            sums = load(walk.sums + i * BLOCK, BLOCK)
            facts = facts_of(walk.probes + some[i] * walk.probe_words)
            if bound_filter.passes(sums, block, facts):
                lows = bound_filter.lows(sums, block, facts)
                offer(pool, walk.lists[some[i]], lows, load(block, BLOCK))


@inner
def _aim(
    bound_filter: BoundFilter,
    tree: Tree,
    space: MetricSpace,
    node: int,
    query: Span,
    reach: float,
    probe: Span,
) -> None:
    number = tree.nodes[node].first
    origin, box = tree.origins + number * space.stride, tree.boxes + node * 2 * space.stride
    bound_filter.aim(tree.cells[number], origin, box, query, space, reach, probe)
    bound_filter.tighten(probe, reach)


@inline
def _choose_probes(
    bound_filter: BoundFilter,
    source: ScreenedSource,
    node: int,
    passed: tuple[Span, int],
    aimed: int,
    walk: Walk,
    pool: CandidatePool,
) -> int:
    """Choose the full probes of the (places, count) that passed. Return how many are now aimed."""
    screening, space, wide = source.screening, source.full.space, source.walk
    places, count = passed
    for i in range(count):
        place = places[i]
        query = walk.lists[place]
        if screening.slots[place] < 0:
            # Coding a probe spills onto the next, so slots are given out in turn.
            screening.slots[place] = aimed
            wide.lists[aimed] = query
            embedded, reach = wide.embedded + query * space.stride, pool.states[query].reach
            probe = wide.probes + aimed * wide.probe_words
            _aim(bound_filter, source.tree, space, node, embedded, reach, probe)
            aimed += 1
        screening.tallies[query].passed += 1
        screening.chosen[i] = screening.slots[place]
    return aimed


@inline
def _settle_crowded(
    bound_filter: BoundFilter,
    dense: "ScreenedScanner",
    source: ScreenedSource,
    passed: tuple[Span, int],
    walk: Walk,
    pool: CandidatePool,
) -> None:
    """Measure for those of the (places, count) with many rows waiting, and tighten both probes."""
    space, wide = source.space, source.walk
    places, count = passed
    for i in range(count):
        place = places[i]
        query = walk.lists[place]
        if pool.states[query].waiting > pool.crowded:
            settle(dense, source, pool, query, pool.patience)
            reach, slot = pool.states[query].reach, source.screening.slots[place]
            bound_filter.tighten(wide.probes + slot * wide.probe_words, reach)
            longer = _screen_reach(walk.embedded + query * space.stride, space.width, reach)
            bound_filter.tighten(walk.probes + place * walk.probe_words, longer)


@inline
def _leaf_of(nodes: Span, query: Span) -> int:
    number = 0
    while nodes[number].left != number:
        node = nodes[number]
        number = node.left + (query[node.column] > node.split)
    return number


class ScreenedScanner(Scanner):
    """Takes a `ScreenedSource`, and the screen as the walk's tree."""

    @staticmethod
    @inline
    def measure(source: ScreenedSource, query: int, positions: Span, count: int, out: Span) -> None:
        _measure(source.full, query, positions, count, out)

    @staticmethod
    @inline
    def reach(source: ScreenedSource, query: int, distance: float) -> float:
        return _reach(source.full, query, distance)

    @staticmethod
    @inline
    def load_query(
        source: ScreenedSource, queries: Queries, row: int, walk: Walk, place: int
    ) -> None:
        load_query(source.full, queries, row, source.walk, place)
        tally = source.screening.tallies[place]
        tally.screened = tally.passed = 0

    @staticmethod
    @inner
    def finish_loading(source: ScreenedSource, count: int, walk: Walk) -> None:
        projection, space, work = source.projection, source.full.space, source.projecting
        for first in range(0, count, TOGETHER):
            size = minimum(TOGETHER, count - first)
            for i in range(size):
                embedded = source.walk.embedded + (first + i) * space.stride
                take_offsets(projection, space, embedded, i, work)
            step = project_taken(projection, space, size, work)
            for i in range(size):
                query = walk.embedded + (first + i) * source.space.stride
                for c in range(0, projection.width, 8):
                    values = convert(load(work.projected + (i * step + c), 8), np.float64)
                    store(query + c, clamped(values, COORDINATE_LIMIT))
                length = sqrt(work.squares[i]) + 2.0**-40
                drift = projection.drift * length if length < COORDINATE_LIMIT / 2 else np.inf
                query[projection.width + _STRETCH] = projection.stretch
                query[projection.width + _DRIFT] = drift
        # A lone query needs no sorting, so it comes with no cell, unless the tree has no cuts.
        if count == 1 and source.nodes[0].split == source.nodes[0].split:
            walk.home_cells[0] = _leaf_of(source.nodes, walk.embedded)

    @staticmethod
    @inline
    def scan_cell(
        bound_filter: BoundFilter,
        dense: "ScreenedScanner",
        source: ScreenedSource,
        screen: Tree,
        node: int,
        count: int,
        walk: Walk,
        pool: CandidatePool,
    ) -> None:
        space, screening, tree = source.space, source.screening, source.tree
        screened = _put_screened_first(screening, count, walk)
        for place in range(count):
            screening.slots[place] = -1
        for place in range(screened):
            query = walk.embedded + walk.lists[place] * space.stride
            reach = _screen_reach(query, space.width, pool.states[walk.lists[place]].reach)
            probe = walk.probes + place * walk.probe_words
            _aim(bound_filter, screen, space, node, query, reach, probe)
        cell = tree.cells[tree.nodes[node].first]
        end, aimed = cell.block + (cell.distinct + BLOCK - 1) // BLOCK, 0
        for first in range(cell.block, end, _STRIP):
            blocks = screen.blocks + first * screen.block_words
            strip = Strip(blocks, minimum(_STRIP, end - first), screen.block_words, space.width)
            _screen_strip(bound_filter, strip, screened, count, screening, walk)
            for number in range(strip.n_blocks):
                passed = screening.places + number * screening.batch, screening.counts[number] + 0
                aimed = _choose_probes(bound_filter, source, node, passed, aimed, walk, pool)
                block = tree.blocks + (first + number) * tree.block_words
                _scan_block(bound_filter, source, block, passed[1], pool)
                _settle_crowded(bound_filter, dense, source, passed, walk, pool)
        for place in range(count):
            screening.tallies[walk.lists[place]].screened += end - cell.block
