"""Search listed cells, nearest centre first, in rounds, and stop before the tree's walk would.

Invariant: a query's answer is the exact one among the cells that it visited, and where it stops
depends on those exact answers alone. So neither the batch nor the threads can change it.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.bounds.protocol import BoundFilter
from nearkin.search.kernels.jit import inline, kernel
from nearkin.search.kernels.rows import DenseSource, prefetch_row
from nearkin.search.kernels.select.delivery import deliver
from nearkin.search.kernels.select.selection import Answers, CandidatePool, settle, start
from nearkin.search.kernels.select.sorting import LAST_KEY, to_key
from nearkin.search.kernels.simd.lanes import full, fused, load, minimum, sqrt, total
from nearkin.search.kernels.simd.spans import Span, spans
from nearkin.search.kernels.tree.kdtree import Tree
from nearkin.search.kernels.tree.walk import Queries, Scanner, Walk, query_number


class Route(NamedTuple):
    """Which cells the queries visit, and when they stop."""

    cells: Span  # For each of `Queries.order`, `length` cells, nearest centre first.
    scores: Span  # Of those centres.
    length: int
    ends: Span  # How many of them are visited by the end of each round.
    planned: int  # No query stops before it has visited so many, or without k rows,
    confirms: int  # or, if this is set, after a round that brought its k-th row nearer,
    limits: Span  # or, if it is, with that row beyond the query's limit,
    clearance: float  # or with less than this of what `_is_clear` measures.
    stopped: Span  # Tells for each query whether it did stop.


class Visits(NamedTuple):
    """Working memory: a linked list, for each cell, of a round's visits to it."""

    heads: Span  # By cell, a visit or -1.
    links: Span  # By visit, the cell's next one or -1. A visit is rank * batch + query.
    bounds: Span  # By query, its bound after the last round.


@inline
def _visit_ranks(
    bound_filter: BoundFilter,
    dense: Scanner,
    source: DenseSource,
    tree: Tree,
    route: Route,
    queries: tuple[int, int],
    ranks: tuple[int, int],
    visits: Visits,
    walk: Walk,
    pool: CandidatePool,
) -> None:
    """Scan each cell once, for all of the (first, count) queries that rank it in this range."""
    first, count = queries
    cells = route.cells + first * route.length
    for query in range(count):
        for rank in range(ranks[0], ranks[0] if route.stopped[first + query] else ranks[1]):
            cell, visit = cells[query * route.length + rank], rank * count + query
            visits.links[visit] = visits.heads[cell]
            visits.heads[cell] = visit
    for rank in range(ranks[0], ranks[1]):
        for query in range(count):
            cell = cells[query * route.length + rank]
            listed = 0
            while visits.heads[cell] >= 0:
                walk.lists[listed] = visits.heads[cell] % count
                visits.heads[cell] = visits.links[visits.heads[cell]]
                listed += 1
            if listed:
                node = tree.cells[cell].node
                dense.scan_cell(bound_filter, dense, source, tree, node, listed, walk, pool)


@inline
def _is_clear(
    bound_filter: BoundFilter,
    scores: tuple[float, float],
    query: Span,
    width: int,
    reach: float,
    clearance: float,
) -> bool:
    """Whether the last centre is far enough behind, given the scores of the (first, last) visited.

    If it is not, the order of the centres says little about where the query's neighbours are.
    """
    first, last = scores
    if bound_filter.DEGREE == 1:
        return last - first >= clearance * reach * reach
    squares = full(0, np.float64, 8)
    for c in range(0, width, 8):
        squares = fused(load(query + c, 8), load(query + c, 8), squares)
    return last - reach >= clearance * sqrt(total(squares))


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
    route: Route,
    visits: Visits,
) -> int:
    """As `walk.search`, among the cells of the route. Return -1 if a query needs a longer one."""
    n_queries, batch = len(queries.order), len(walk.home_cells)
    rows, index, asked = spans(source), spans(tree), spans(queries)
    work, best, out = spans(walk), spans(pool), spans(answers)
    way, lists = spans(route), spans(visits)
    written, all_stopped = 0, 1
    for first in range(0, n_queries, batch):
        count = minimum(batch, n_queries - first)
        order = asked.order + first
        for query in range(count):
            prefetch_row(asked.rows, order[minimum(query + 2, count - 1)])
            dense.load_query(rows, asked, order[query], work, query)
            start(dense, rows, best, query, out, query_number(asked, index, order[query]))
            lists.bounds[query] = LAST_KEY
            way.stopped[first + query] = 0
        dense.finish_loading(rows, count, work)
        visited = 0
        for number in range(len(route.ends)):
            if out.stop[0]:
                return written
            ranks = visited, way.ends[number]
            _visit_ranks(
                bound_filter, dense, rows, index, way, (first, count), ranks, lists, work, best
            )
            visited = way.ends[number]
            may_stop = visited >= minimum(way.planned, way.length)
            for query in range(count):
                state = best.states[query]
                if may_stop or way.confirms:
                    settle(dense, rows, best, query, 0)
                elif state.bound == LAST_KEY:
                    settle(dense, rows, best, query, best.patience)
                stops = may_stop and state.bound < LAST_KEY
                if stops and way.confirms:
                    limit = to_key(way.limits[first + query])
                    stops = state.bound == lists.bounds[query] and state.bound <= limit
                    scores = way.scores + (first + query) * way.length
                    embedded = work.embedded + query * rows.space.stride
                    stops &= _is_clear(
                        bound_filter,
                        (scores[0], scores[visited - 1]),
                        embedded,
                        rows.space.width,
                        state.reach,
                        way.clearance,
                    )
                way.stopped[first + query] |= stops
                lists.bounds[query] = state.bound
        for query in range(count):  # The last round left no row waiting.
            written += deliver(best, query, out, query_number(asked, index, order[query]), written)
            all_stopped &= way.stopped[first + query]
    return written if all_stopped or way.length == len(tree.cells) else -1
