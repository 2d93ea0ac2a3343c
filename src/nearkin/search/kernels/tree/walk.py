"""Search the tree with a batch of queries, for any filter and for k-nearest and radius alike.

Queries come sorted by cell. Each scans its own cell, then climbs, visiting the other child at
every level, so it meets near rows first. Queries that have climbed to the same node go on
together: where boxes rule out little, as with many columns, the walk becomes one tiled scan.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.bounds.product_filter import FACTS, facts_of
from nearkin.search.kernels.bounds.protocol import BoundFilter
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
from nearkin.search.kernels.select.delivery import deliver, prefetch_answer, prefetch_question
from nearkin.search.kernels.select.row_filter import row_at
from nearkin.search.kernels.select.selection import (
    MOST_OFFERS,
    UNBOUNDED,
    Answers,
    CandidatePool,
    offer,
    settle,
    start,
)
from nearkin.search.kernels.simd.byte_math import BLOCK
from nearkin.search.kernels.simd.lanes import load, maximum, minimum, store
from nearkin.search.kernels.simd.spans import Span, aligned, prefetch, spans, strided
from nearkin.search.kernels.tree.kdtree import Tree

STRIP_WORDS = 4096  # The blocks that a batch goes over at a time fill half a first-level cache.
_MOST_HEIGHT = 6
TILE_ROWS = 14  # `Walk.sums` has so many rows of MOST_OFFERS words.


class Queries(NamedTuple):
    rows: Rows
    cells: Span  # The cell of each row.
    order: Span  # The rows to search for, sorted by cell.
    stored: int  # The rows are the index's own, so their numbers are in Tree.rows.


class Walk(NamedTuple):
    """Working memory for one batch of queries."""

    embedded: Span  # One stride per query.
    home_cells: Span  # The leaf of each query.
    probes: Span
    probe_words: int
    sums: Span
    lists: Span  # Queries in play. A child's list is the front of its parent's.
    stack: Span
    paused: Span


class Strip(NamedTuple):
    blocks: Span
    n_blocks: int
    block_words: int
    width: int


def make_walk(batch: int, width: int, stride: int, n_nodes: int) -> Walk:
    # The scan of few columns keeps 36 words of its own after the facts, which this covers too.
    probe_words = FACTS + 2 * -(-width // 8) * 2 + 2 * BLOCK
    return Walk(
        aligned(batch * stride),
        np.empty(batch, np.int32),
        # Coding a probe spills past its end.
        np.empty((batch + _MOST_HEIGHT) * probe_words + 4 * stride, np.int32),
        probe_words,
        aligned(TILE_ROWS * MOST_OFFERS, np.int32),
        np.empty(batch, np.int32),
        np.empty(n_nodes + 5, np.int32),
        np.empty(2 * batch, np.int32),
    )


@inline
def _sum_tile(bound_filter: BoundFilter, probes: tuple[Span, ...], strip: Strip, out: Span) -> int:
    for number in range(strip.n_blocks):
        sums = bound_filter.sums(strip.blocks + number * strip.block_words, probes, strip.width)
        store(out + number * len(probes) * BLOCK, sums)
    return len(probes)


@inner
def _scan_strip(
    bound_filter: BoundFilter, strip: Strip, first: int, count: int, walk: Walk, pool: CandidatePool
) -> int:
    """Scan for listed queries from `first` on, until one is crowded. Return how far it got."""
    crowded = False
    while first < count and not crowded:
        probe = walk.probes + first * walk.probe_words
        # A tile's spare rows are cheap to ignore.
        if bound_filter.HEIGHT > 1 and 2 * (count - first) >= bound_filter.HEIGHT:
            probes = strided(probe, walk.probe_words, bound_filter.HEIGHT)
            height = _sum_tile(bound_filter, probes, strip, walk.sums)
        else:
            height = _sum_tile(bound_filter, (probe,), strip, walk.sums)
        for i in range(minimum(height, count - first)):
            query = walk.lists[first + i]
            facts = facts_of(probe + i * walk.probe_words)
            for number in range(strip.n_blocks):
                block = strip.blocks + number * strip.block_words
                sums = load(walk.sums + (number * height + i) * BLOCK, BLOCK)
                if bound_filter.passes(sums, block, facts):
                    offer(pool, query, bound_filter.lows(sums, block, facts), load(block, BLOCK))
            crowded |= pool.states[query].waiting > pool.crowded
        first = minimum(first + height, count)
    return first


@inline
def scan_cell(
    bound_filter: BoundFilter,
    dense: Dense,
    source: DenseSource,
    tree: Tree,
    node: int,
    count: int,
    walk: Walk,
    pool: CandidatePool,
) -> None:
    space, number = source.space, tree.nodes[node].first
    cell, origin = tree.cells[number], tree.origins + number * space.stride
    box = tree.boxes + node * 2 * space.stride
    for i in range(count):
        query, probe = walk.lists[i], walk.probes + i * walk.probe_words
        reach = pool.states[query].reach
        bound_filter.aim(
            cell, origin, box, walk.embedded + query * space.stride, space, reach, probe
        )
        bound_filter.tighten(probe, reach)
    n_blocks = (cell.distinct + BLOCK - 1) // BLOCK
    step = maximum(minimum(STRIP_WORDS // tree.block_words, MOST_OFFERS // BLOCK), 1)
    for block in range(0, n_blocks, step):
        blocks = tree.blocks + (cell.block + block) * tree.block_words
        strip = Strip(blocks, minimum(step, n_blocks - block), tree.block_words, space.width)
        done = 0
        while done < count:
            done = _scan_strip(bound_filter, strip, done, count, walk, pool)
            for i in range(maximum(done - bound_filter.HEIGHT, 0), done):
                query = walk.lists[i]
                if pool.states[query].waiting > pool.crowded:
                    settle(dense, source, pool, query, pool.patience)
                    bound_filter.tighten(
                        walk.probes + i * walk.probe_words, pool.states[query].reach
                    )


@inline
def _sift(
    bound_filter: BoundFilter,
    box: Span,
    space: MetricSpace,
    count: int,
    walk: Walk,
    pool: CandidatePool,
) -> int:
    """Move the listed queries that reach the box to the front, and return their number."""
    kept = 0
    for i in range(count):
        query = walk.lists[i]
        walk.lists[i], walk.lists[kept] = walk.lists[kept], query
        at, reach = walk.embedded + query * space.stride, pool.states[query].reach
        kept += bound_filter.reaches(at, box, box + space.stride, space.width, reach)
    return kept


@inline
def _visit(
    bound_filter: BoundFilter,
    dense: "Scanner",
    source: DenseSource,
    tree: Tree,
    top: int,
    count: int,
    walk: Walk,
    pool: CandidatePool,
    stop: Span,
) -> None:
    """Offer the listed queries every row under `top` that they may reach."""
    space, stack, depth = source.space, walk.stack, 2
    stack[0], stack[1] = top, count
    while depth and not stop[0]:
        depth -= 2
        number = stack[depth]
        node, box = tree.nodes[number], tree.boxes + number * 2 * space.stride
        count = _sift(bound_filter, box, space, stack[depth + 1], walk, pool)
        if count and node.left == number:
            dense.scan_cell(bound_filter, dense, source, tree, number, count, walk, pool)
        elif count:
            near = walk.embedded[walk.lists[0] * space.stride + node.column] > node.split
            stack[depth], stack[depth + 1] = node.left + 1 - near, count
            stack[depth + 2], stack[depth + 3] = node.left + near, count
            depth += 4


@inline
def _enlist(
    bound_filter: BoundFilter,
    tree: Tree,
    node: int,
    target: int,
    low: int,
    high: int,
    stride: int,
    walk: Walk,
    pool: CandidatePool,
) -> int:
    """List queries low to high, less those that cannot reach across the cut to `target`."""
    if target == node or not bound_filter.BOUNDS_EACH_COLUMN:
        for query in range(low, high):
            walk.lists[query - low] = query
        return high - low
    cut = tree.nodes[tree.nodes[node].parent]
    values, split, listed = walk.embedded + cut.column, cut.split, 0
    for query in range(low, high):
        walk.lists[listed] = query
        listed += not abs(values[query * stride] - split) > pool.states[query].reach
    return listed


@inline
def _search_batch(
    bound_filter: BoundFilter,
    dense: "Scanner",
    source: DenseSource,
    tree: Tree,
    count: int,
    walk: Walk,
    pool: CandidatePool,
    answers: Answers,
) -> None:
    # Queries low to high have done all that is under `node`, except that `target` is next.
    low = high = paused = 0
    node = target = -1
    while True:
        if target < 0:
            if high == count:
                return
            low, node = high, walk.home_cells[high]
            target = node
            while high < count and walk.home_cells[high] == node:
                high += 1
        listed = _enlist(
            bound_filter, tree, node, target, low, high, source.space.stride, walk, pool
        )
        if listed:
            _visit(bound_filter, dense, source, tree, target, listed, walk, pool, answers.stop)
        for i in range(0 if answers.retries or dense.tightens(source, pool) else listed):
            state = pool.states[walk.lists[i]]
            due = pool.wanted if state.reach == UNBOUNDED else pool.patience + pool.wanted // 2 + 1
            if state.waiting >= due:
                settle(dense, source, pool, walk.lists[i], pool.patience)
        if target != node:
            parent = tree.nodes[node].parent
            on_left, end = node == tree.nodes[parent].left, tree.nodes[parent].end
            if on_left and high < count and tree.nodes[walk.home_cells[high]].first < end:
                # Wait for the queries of the other child, to climb on with them.
                walk.paused[paused], walk.paused[paused + 1] = parent, low
                paused, target = paused + 2, -1
                continue
            if paused and walk.paused[paused - 2] == parent:
                low, paused = walk.paused[paused - 1], paused - 2
            node = parent
        target = -1 if node == 0 else ((node - 1) ^ 1) + 1  # Siblings are 2i + 1 and 2i + 2.


@inline
def query_number(queries: Queries, tree: Tree, position: int) -> int:
    return row_at(tree.rows, position) if queries.stored else position


@inline
def _repeats(tree: Tree, positions: Span, i: int) -> bool:
    """Whether the i-th of these stored rows is a copy of the one listed before it."""
    return i > 0 and (positions[i] == positions[i - 1] + 1) & (tree.rows[positions[i]] < 0)


@inline
def load_query(source: DenseSource, queries: Queries, row: int, walk: Walk, place: int) -> None:
    """Read a query into its place in the batch, both to measure and for the filter."""
    offset = place * source.space.stride
    prepared, embedded = source.queries + offset, walk.embedded + offset
    read_row(queries.rows, row, prepared)
    embed_row(source.space, prepared, queries.rows.width, embedded, COORDINATE_LIMIT)


class Scanner(Dense):
    """The steps of the walk that differ where the tree is over projected rows."""

    load_query = staticmethod(load_query)
    scan_cell = staticmethod(scan_cell)

    @staticmethod
    @inline
    def finish_loading(source: DenseSource, count: int, walk: Walk) -> None:
        """Called once the batch's `count` queries are loaded."""

    @staticmethod
    @inline
    def tightens(source: DenseSource, pool: CandidatePool) -> bool:
        """Whether `scan_cell` tightens the bounds itself, so that rows can wait to be measured."""
        return False

    @staticmethod
    @inline
    def finish_walking(
        dense: "Scanner", source: DenseSource, count: int, pool: CandidatePool
    ) -> None:
        """Called once the batch's queries have been offered all their rows."""


@kernel
def search(
    bound_filter: BoundFilter,
    dense: Scanner,
    source: DenseSource,
    tree: Tree,
    queries: Queries,
    walk: Walk,
    pool: CandidatePool,
    answers: Answers,
) -> int:
    """Answer the queries, a batch at a time. Return the number of rows written."""
    n_queries, batch = len(queries.order), len(walk.home_cells)
    rows, index, asked = spans(source), spans(tree), spans(queries)
    work, best, out = spans(walk), spans(pool), spans(answers)
    # A stored row that is a copy of the one before shares its place in the batch, and its search.
    shares = asked.stored and best.has_copies and not out.bounded
    written = 0
    for first in range(0, n_queries, batch):
        size, order = minimum(batch, n_queries - first), asked.order + first
        for i in range(first + size, minimum(first + 2 * batch, n_queries)):
            prefetch(asked.cells + asked.order[i])
            prefetch_question(out, query_number(asked, index, asked.order[i]))
            prefetch(asked.rows.data + asked.order[i] * asked.rows.row_bytes)
        count = 0
        for i in range(size):
            prefetch_row(asked.rows, order[minimum(i + 2, size - 1)])
            if not (shares and _repeats(index, order, i)):
                work.home_cells[count] = index.cells[asked.cells[order[i]]].node
                dense.load_query(rows, asked, order[i], work, count)
                start(dense, rows, best, count, out, query_number(asked, index, order[i]))
                count += 1
        dense.finish_loading(rows, count, work)
        _search_batch(bound_filter, dense, rows, index, count, work, best, out)
        if out.stop[0]:
            break
        dense.finish_walking(dense, rows, count, best)
        place = -1
        for i in range(size):
            prefetch_answer(best, out, query_number(asked, index, order[minimum(i + 6, size - 1)]))
            place += not (shares and _repeats(index, order, i))
            if best.states[place].waiting:
                settle(dense, rows, best, place, 0)
            written += deliver(best, place, out, query_number(asked, index, order[i]), written)
    return written
