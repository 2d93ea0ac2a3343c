"""Project rows onto a few axes, so that no distance grows by more than a known error.

With v a row's offset from the centre and P the axes, the row becomes (Pv, sqrt(|v|² - |Pv|²)).
Invariant: |Pv|² is at most (1 - DAMPING) |v|² for every v. docs/search.md has the proof.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.jit import inner, kernel
from nearkin.search.kernels.rows import (
    COORDINATE_LIMIT,
    MetricSpace,
    Rows,
    embed_row,
    prefetch_row,
    read_row,
)
from nearkin.search.kernels.simd.lanes import (
    bits,
    convert,
    full,
    fused,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    total,
)
from nearkin.search.kernels.simd.matrices import PANEL, RUN, Factor, multiply
from nearkin.search.kernels.simd.spans import Span, aligned, spans

DAMPING = 2.0**-7  # It keeps the last coordinate from zero, where a root would magnify errors.
TOGETHER = 48  # Rows that are projected at a time.


class Projection(NamedTuple):
    centre: Span  # One stride of the filter's coordinates.
    axes: Span  # float32, flat: for each of those coordinates, `padded(width)` weights.
    width: int  # Of a projected row: a multiple of 8, and one more than there are axes.
    stretch: float  # A reach is multiplied by this,
    drift: float  # and grows by this times the query's length.


class Projecting(NamedTuple):
    """Working memory for TOGETHER rows."""

    offsets: Span  # float32, a stride each.
    squares: Span  # Their squared lengths.
    projected: Span  # float32, `padded(width)` each.
    row: Span  # Two strides.


def padded(width: int) -> int:
    return -(-width // PANEL) * PANEL


def relative_error(n_columns: int, width: int) -> float:
    """How far a projected row can be from its true place, as a share of its length."""
    roundings = RUN + n_columns // RUN + 5
    return 25 * width**0.5 * roundings * 2.0**-24


def make_projecting(stride: int, width: int) -> Projecting:
    return Projecting(
        aligned(TOGETHER * stride, np.float32),
        np.empty(TOGETHER),
        aligned(TOGETHER * padded(width), np.float32),
        aligned(2 * stride),
    )


@inner
def take_offsets(
    projection: Projection, space: MetricSpace, embedded: Span, place: int, work: Projecting
) -> None:
    """Make an embedded row the next to be projected."""
    squares = full(0, np.float64, 8)
    for c in range(0, space.width, 8):
        offsets = load(embedded + c, 8) - load(projection.centre + c, 8)
        store(work.offsets + (place * space.stride + c), convert(offsets, np.float32))
        squares = fused(offsets, offsets, squares)
    work.squares[place] = total(squares)


@inner
def project_taken(projection: Projection, space: MetricSpace, count: int, work: Projecting) -> int:
    """Project the rows whose offsets were taken. Return the step from one result to the next."""
    step = (projection.width + PANEL - 1) & -PANEL
    offsets = Factor(work.offsets, space.stride, 1, space.width)
    multiply(offsets, 0, count, projection.axes, step, work.projected)
    for i in range(count):
        projected, kept = work.projected + i * step, full(0, np.float64, 8)
        for c in range(0, projection.width, 8):
            values = convert(load(projected + c, 8), np.float64)
            kept = fused(values, values, kept)
        projected[projection.width - 1] = sqrt(maximum(work.squares[i] - total(kept), 0.0))
    return step


@inner
def take_rows(
    rows: Rows, space: MetricSpace, projection: Projection, first: int, count: int, work: Projecting
) -> bool:
    """Take the offsets of up to TOGETHER rows. Return whether their values are finite."""
    embedded, checks = work.row + space.stride, full(0, np.float64, 8)
    for i in range(count):
        if i + 1 < count:
            prefetch_row(rows, first + i + 1)
        read_row(rows, first + i, work.row)
        for c in range(0, rows.width, 8):
            checks += load(work.row + c, 8) * 0.0
        embed_row(space, work.row, rows.width, embedded, COORDINATE_LIMIT)
        take_offsets(projection, space, embedded, i, work)
    return bits(checks != 0.0) == 0


@kernel
def project(
    rows: Rows,
    space: MetricSpace,
    projection: Projection,
    first: int,
    last: int,
    memory: Projecting,
    out: Span,
) -> bool:
    """Fill `out`, of float32, for rows first to last. Return whether their values are finite."""
    metric, onto, work = spans(space), spans(projection), spans(memory)
    finite = True
    for start in range(first, last, TOGETHER):
        count = minimum(TOGETHER, last - start)
        finite &= take_rows(spans(rows), metric, onto, start, count, work)
        step = project_taken(onto, metric, count, work)
        for i in range(count):
            target = spans(out) + (start + i) * onto.width
            for c in range(0, onto.width, 8):
                store(target + c, load(work.projected + (i * step + c), 8))
    return finite
