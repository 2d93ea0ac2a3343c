"""The two halves of a round of k-means: rank the centres for each row, and move them to the means.

Centres are in the tree's coordinates: those of the projection if there is one, else the filter's.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.bounds.projection import (
    TOGETHER,
    Projecting,
    Projection,
    make_projecting,
    project_taken,
    take_rows,
)
from nearkin.search.kernels.jit import inline, kernel
from nearkin.search.kernels.rows import COORDINATE_LIMIT, MetricSpace, Rows, embed_row, read_row
from nearkin.search.kernels.select.selection import cut_for
from nearkin.search.kernels.select.sorting import RUN, SPARE, sort, to_key
from nearkin.search.kernels.simd.lanes import (
    bits,
    lane_numbers,
    load,
    lowest_bit,
    minimum,
    store,
    where,
)
from nearkin.search.kernels.simd.matrices import Factor, multiply, square_distances
from nearkin.search.kernels.simd.spans import Span, aligned, spans

_WORST_SCORE = 2.0**127


class Centres(NamedTuple):
    projection: Projection  # With a width of 0, rows are only measured from its centre.
    table: Span  # float32, flat: for each coordinate, `step` values.
    size: int  # How many centres there are.
    step: int  # That, padded to whole panels.
    by_product: int  # The table is negated, and the least product comes first.


class Ranked(NamedTuple):
    """For each row, its nearest centres in order. Both have shape (rows, length)."""

    cells: Span
    scores: Span  # Squared distances, or negated products, in the filter's unit.


def make_ranked(count: int, length: int) -> Ranked:
    return Ranked(np.empty((count, length), np.int32), np.empty((count, length), np.float32))


class Ranking(NamedTuple):
    """Working memory for TOGETHER rows."""

    projecting: Projecting
    scores: Span
    pairs: Span  # One row's keys and tags, and room to sort them.


def make_ranking(stride: int, centres: Centres) -> Ranking:
    return Ranking(
        make_projecting(stride, centres.projection.width),
        aligned(TOGETHER * centres.step, np.float32),
        np.empty((2 + SPARE) * (centres.step + 2 * RUN), np.int64),
    )


@inline
def _list_least(
    scores: Span, centres: Centres, pairs: Span, length: int, out: Ranked, at: int
) -> None:
    """Write the `length` least scores and their numbers, in order, from `at` on."""
    room = centres.step + 2 * RUN
    keys, tags, count = pairs, pairs + room, 0
    for c in range(0, centres.size, RUN):  # Whatever a file holds, each centre gets a score.
        is_centre = lane_numbers(np.int32, RUN) < centres.size - c
        store(scores + c, where(is_centre, minimum(load(scores + c, RUN), _WORST_SCORE), np.nan))
    cut = cut_for(scores, centres.size, length)
    for c in range(0, centres.size, RUN):
        chosen = bits(load(scores + c, RUN) <= cut)
        while chosen:
            number = c + lowest_bit(chosen)
            keys[count], tags[count] = to_key(np.float64(scores[number])), number
            count += 1
            chosen &= chosen - 1
    if count > 1:
        sort(keys, tags, count, pairs + 2 * room)
    for i in range(length):
        out.cells[at + i], out.scores[at + i] = tags[i], scores[tags[i]]


@kernel
def rank(
    rows: Rows,
    space: MetricSpace,
    centres: Centres,
    first: int,
    last: int,
    memory: Ranking,
    out: Ranked,
) -> int:
    """List the nearest centres of rows first to last. Return 1 if a value is not finite, else 0."""
    metric, known, work, length = spans(space), spans(centres), spans(memory), out.cells.shape[1]
    projection, taken = known.projection, work.projecting
    for start in range(first, last, TOGETHER):
        count = minimum(TOGETHER, last - start)
        if not take_rows(spans(rows), metric, projection, start, count, taken):
            return 1
        if projection.width:
            step = project_taken(projection, metric, count, taken)
            coordinates = Factor(taken.projected, step, 1, projection.width)
        else:
            coordinates = Factor(taken.offsets, metric.stride, 1, metric.width)
        if known.by_product:
            multiply(coordinates, 0, count, known.table, known.step, work.scores)
        else:
            square_distances(coordinates, 0, count, known.table, known.step, work.scores)
        for i in range(count):
            scores = work.scores + i * known.step
            _list_least(scores, known, work.pairs, length, spans(out), (start + i) * length)
    return 0


@kernel
def add_means(
    points: Rows, space: MetricSpace, home_cells: Span, shares: Span, means: Span, work: Span
) -> None:
    """Add each row, as the filter sees it, to its cell's mean. `shares` is 1 / cell size."""
    rows, metric, row = spans(points), spans(space), spans(work)
    for number in range(len(home_cells)):
        cell = spans(home_cells)[number]
        mean, share = spans(means) + cell * metric.stride, spans(shares)[cell]
        read_row(rows, number, row)
        embed_row(metric, row, rows.width, row + metric.stride, COORDINATE_LIMIT)
        for c in range(0, metric.width, 8):
            store(mean + c, load(mean + c, 8) + load(row + (metric.stride + c), 8) * share)
