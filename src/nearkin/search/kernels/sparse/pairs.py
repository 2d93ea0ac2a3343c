"""The exact distance between two sparse rows.

A pair is measured by the dense formula, on just the columns that either row has. Each column
keeps its lane and its order, and zeros add nothing, so the bits are those of the dense rows.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.jit import Strategy, inline, inner, kernel
from nearkin.search.kernels.rows import MetricSpace, prepare_row, reach_in
from nearkin.search.kernels.select.row_filter import row_at
from nearkin.search.kernels.simd.lanes import full, greatest, lane_numbers, load, minimum, store
from nearkin.search.kernels.simd.spans import Span, call, spans

# A metric's form: what a column that two rows share says about their distance.
SQUARES, ANGLES, PRODUCTS, ABSOLUTES = range(4)


class Csr(NamedTuple):
    starts: Span
    columns: Span
    values: Span


class SparseSource(NamedTuple):
    points: Csr
    space: MetricSpace
    queries: Csr
    next_place: Span  # In each lane.
    first: Span  # The query's side of a pair. All zeros between pairs.
    second: Span


class SparseBatch(NamedTuple):
    """A source as the selection sees it: rows by position, and queries by place in a batch."""

    source: SparseSource
    rows: Span
    numbers: Span


def make_source(points: Csr, space: MetricSpace, queries: Csr, longest_pair: int) -> SparseSource:
    size = 8 * longest_pair + 8  # At worst, all columns fall in one lane.
    return SparseSource(points, space, queries, np.empty(8, np.int64), *np.zeros((2, size)))


@inline
def _take_place(next_place: Span, column: int) -> int:
    place = next_place[column & 7]
    next_place[column & 7] = place + 8
    return place


@inner
def _measure_pair(source: SparseSource, query: int, row: int, out: Span) -> None:
    a, b = source.queries, source.points
    first, second = source.first, source.second
    i, i_end = a.starts[query], a.starts[query + 1]
    j, j_end = b.starts[row], b.starts[row + 1]
    store(source.next_place, lane_numbers(np.int64, 8))
    while i < i_end and j < j_end:  # Which row comes next cannot be predicted, so no branch asks.
        in_a = (a.columns[i] <= b.columns[j]) * 1
        in_b = (b.columns[j] <= a.columns[i]) * 1
        place = _take_place(source.next_place, minimum(a.columns[i], b.columns[j]))
        first[place] = a.values[i] * in_a
        second[place] = b.values[j] * in_b
        i += in_a
        j += in_b
    for rest in range(i, i_end):
        first[_take_place(source.next_place, a.columns[rest])] = a.values[rest]
    for rest in range(j, j_end):
        second[_take_place(source.next_place, b.columns[rest])] = b.values[rest]
    width = greatest(load(source.next_place, 8)) & -8
    prepare_row(source.space, first, width)
    prepare_row(source.space, second, width)
    call(source.space.distance, source.space.settings, first, second, 1, width, out)
    for place in range(0, width, 8):
        store(first + place, full(0, np.float64, 8))
        store(second + place, full(0, np.float64, 8))


class Sparse(Strategy):
    """Measures sparse rows for the selection."""

    @staticmethod
    @inline
    def measure(batch: SparseBatch, query: int, positions: Span, count: int, out: Span) -> None:
        for i in range(count):
            row = row_at(batch.rows, positions[i])
            _measure_pair(batch.source, batch.numbers[query], row, out + i)

    @staticmethod
    @inline
    def reach(batch: SparseBatch, query: int, distance: float) -> float:
        return reach_in(batch.source.space, batch.source.first, 0, distance)


@kernel
def measure_all(source: SparseSource, first: int, last: int, out: Span) -> None:
    """Fill out[first:last] with those queries' distances to every row."""
    rows, result, count = spans(source), spans(out), out.shape[1]
    for query in range(first, last):
        for row in range(count):
            _measure_pair(rows, query, row, result + (query * count + row))
