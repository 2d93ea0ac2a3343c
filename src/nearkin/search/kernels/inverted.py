"""Search sparse rows: an inverted index bounds every distance, and the nearest are measured.

A pair is measured by the dense formula, on just the columns that either row has. Each column
keeps its lane and its order, and zeros add nothing, so the bits are those of the dense rows.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.jit import Strategy, inline, inner, kernel
from nearkin.search.kernels.rows import MetricSpace, prepare_row, reach_in
from nearkin.search.kernels.select.selection import (
    Answers,
    CandidatePool,
    deliver,
    offer,
    settle,
    start,
)
from nearkin.search.kernels.simd.lanes import (
    Lanes,
    bits,
    convert,
    full,
    lane_numbers,
    load,
    maximum,
    minimum,
    popcount,
    sqrt,
    store,
    view,
    where,
)
from nearkin.search.kernels.simd.spans import Span, call, spans

# What a column that two rows share says about their distance.
SQUARES, ANGLES, PRODUCTS, ABSOLUTES = range(4)
_UNTOUCHED = -(2**63)  # The bits of -0.0, which no sum that includes +0.0 has.


class Csr(NamedTuple):
    starts: Span
    columns: Span
    values: Span


class SparseSource(NamedTuple):
    points: Csr
    space: MetricSpace
    queries: Csr
    current: Span  # The one query in play, then a count for each lane.
    buffers: Span
    buffer_size: int


class Postings(NamedTuple):
    """Rows and queries in the filter's coordinates."""

    by_column: Csr
    sizes: Span  # Each row's sum of squares, or of absolute values, padded with zeros.
    queries: Csr  # Columns are numbered as in `by_column`.
    query_sizes: Span
    form: int
    slack: float
    n_rows: int


@inner
def _measure_pair(source: SparseSource, row: int, out: Span) -> None:
    a, b, space, filled = source.queries, source.points, source.space, source.current + 1
    first, second = source.buffers, source.buffers + source.buffer_size
    i, i_end = a.starts[source.current[0]], a.starts[source.current[0] + 1]
    j, j_end, width = b.starts[row], b.starts[row + 1], 0
    store(filled, lane_numbers(np.int64, 8))
    while i < i_end or j < j_end:
        left = a.columns[i] if i < i_end else 2**62
        right = b.columns[j] if j < j_end else 2**62
        column = minimum(left, right)
        at = filled[column & 7]
        filled[column & 7] = at + 8
        if at >= width:
            store(first + width, full(0, np.float64, 8))
            store(second + width, full(0, np.float64, 8))
            width += 8
        if left == column:
            first[at], i = a.values[i], i + 1
        if right == column:
            second[at], j = b.values[j], j + 1
    prepare_row(space, first, width)
    prepare_row(space, second, width)
    call(space.distance, space.settings, first, second, 1, width, out)


class Sparse(Strategy):
    """Measures sparse rows for the selection."""

    @staticmethod
    @inline
    def measure(source: SparseSource, query: int, positions: Span, count: int, out: Span) -> None:
        for i in range(count):
            _measure_pair(source, positions[i], out + i)

    @staticmethod
    @inline
    def reach(source: SparseSource, query: int, distance: float) -> float:
        return reach_in(source.space, source.buffers, 0, distance)

    @staticmethod
    @inline
    def touches_few(postings: Postings, query: int) -> bool:
        """Whether the query's lists are so short that `offer_touched` beats a sweep of all rows."""
        return False

    @staticmethod
    @inline
    def offer_touched(
        measurer: "Sparse",
        source: SparseSource,
        postings: Postings,
        sums: Span,
        pool: CandidatePool,
    ) -> None:
        """Offer the rows whose sums the query in play has touched, and clear those."""


@inline
def _accumulate(postings: Postings, query: int, sums: Span) -> None:
    asked, lists = postings.queries, postings.by_column
    for entry in range(asked.starts[query], asked.starts[query + 1]):
        column, value = asked.columns[entry], asked.values[entry]
        if postings.form == ABSOLUTES:
            for i in range(lists.starts[column], lists.starts[column + 1]):
                other = lists.values[i]
                sums[lists.columns[i]] += (abs(value) + abs(other) - abs(value - other)) / 2
        else:
            for i in range(lists.starts[column], lists.starts[column + 1]):
                sums[lists.columns[i]] += value * lists.values[i] + 0.0


@inline
def _lows(postings: Postings, shared: Lanes, sizes: Lanes, query_size: float) -> Lanes:
    if postings.form == PRODUCTS:
        lows = -shared - sqrt(sizes) * (sqrt(query_size) * postings.slack)
    else:
        lows = (sizes + query_size) * (1 - postings.slack) - shared * 2
    # A sum that overflowed bounds nothing.
    lows = where(abs(lows) < np.inf, lows, -np.inf)
    if postings.form <= ANGLES:
        return sqrt(convert(minimum(maximum(lows, 0.0), 2.0**125), np.float32))
    return convert(minimum(maximum(lows, -(2.0**125)), 2.0**125), np.float32)


class SparseAngles(Sparse):
    """For cosine, whose short texts share a column with few rows."""

    @staticmethod
    @inline
    def touches_few(postings: Postings, query: int) -> bool:
        asked, starts = postings.queries, postings.by_column.starts
        entries = 0
        for entry in range(asked.starts[query], asked.starts[query + 1]):
            entries += starts[asked.columns[entry] + 1] - starts[asked.columns[entry]]
        return entries < postings.n_rows // 2

    @staticmethod
    @inline
    def offer_touched(
        measurer: Sparse, source: SparseSource, postings: Postings, sums: Span, pool: CandidatePool
    ) -> None:
        asked, lists = postings.queries, postings.by_column
        query, state = source.current[0], pool.states[0]
        query_size = postings.query_sizes[query]
        least = _least_shared(postings, query_size, state.reach)
        for entry in range(asked.starts[query], asked.starts[query + 1]):
            column = asked.columns[entry]
            for i in range(lists.starts[column], lists.starts[column + 1]):
                row = lists.columns[i]
                shared = sums[row]
                sums[row] = -0.0  # So a row that is in several lists is offered once.
                if shared >= least and view(shared, np.int64) != _UNTOUCHED:
                    size = postings.sizes[row]
                    lows = _lows(
                        postings, full(shared, np.float64, 8), full(size, np.float64, 8), query_size
                    )
                    only_first = where(lane_numbers(np.int32, 8) == 0, lows, np.inf)
                    offer(pool, 0, only_first, full(row, np.int32, 8))
                    if state.waiting > pool.crowded:
                        settle(measurer, source, pool, 0, pool.patience)
                        least = _least_shared(postings, query_size, state.reach)


@inline
def _least_shared(postings: Postings, query_size: float, reach: float) -> float:
    """A unit row that shares less than this with the query is beyond reach."""
    return ((1 + query_size) * (1 - 2 * postings.slack) - reach * reach) / 2


@kernel
def search(
    measurer: Sparse,
    source: SparseSource,
    postings: Postings,
    order: Span,
    sums: Span,
    pool: CandidatePool,
    answers: Answers,
) -> int:
    """Answer these queries. `sums` comes as -0.0, padded. Return the number of rows written."""
    rows, index, best, out = spans(source), spans(postings), spans(pool), spans(answers)
    shared, state, written = spans(sums), spans(pool.states)[0], 0
    for i in range(len(order)):
        if out.stop[0]:
            break
        query = rows.current[0] = spans(order)[i]
        start(measurer, rows, best, 0, out, query)
        _accumulate(index, query, shared)
        # Rows that share no column tie in these two forms, so only the first k of them matter.
        tie = (index.form == ANGLES or index.form == PRODUCTS) and not best.row_filter.kinds
        strangers = best.k if tie and not out.counting else index.n_rows + 8
        few = measurer.touches_few(index, query)
        for row in range(0, index.n_rows, 8):
            if few and strangers <= 0:
                measurer.offer_touched(measurer, rows, index, shared, best)
                break
            found, positions = load(shared + row, 8), lane_numbers(np.int32, 8) + row
            store(shared + row, full(-0.0, np.float64, 8))
            untouched = view(found, np.int64) == _UNTOUCHED
            if strangers <= 0 and bits(untouched) == 255:
                continue
            lows = _lows(index, found, load(index.sizes + row, 8), index.query_sizes[query])
            if strangers <= 0:
                lows = where(untouched, np.inf, lows)
            strangers -= popcount(bits(untouched))
            if bits(lows <= state.reach):
                offer(best, 0, where(positions < index.n_rows, lows, np.inf), positions)
                if state.waiting > best.crowded:
                    settle(measurer, rows, best, 0, best.patience)
        settle(measurer, rows, best, 0, 0)
        written += deliver(best, 0, out, query, written)
    return written


@kernel
def measure_all(source: SparseSource, first: int, last: int, out: Span) -> None:
    """Fill out[first:last] with those queries' distances to every row."""
    rows, result, count = spans(source), spans(out), out.shape[1]
    for query in range(first, last):
        rows.current[0] = query
        for row in range(count):
            _measure_pair(rows, row, result + (query * count + row))
