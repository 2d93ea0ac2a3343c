"""Read a stored row as its metric sees it, and as its filter sees it."""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.jit import Strategy, inline, inner, kernel
from nearkin.search.kernels.simd.lanes import (
    Lanes,
    convert,
    full,
    greatest,
    load,
    maximum,
    minimum,
    store,
    view,
    where,
)
from nearkin.search.kernels.simd.spans import Span, call, cast, copy, prefetch, spans

STORED_TYPES = tuple(map(np.dtype, (np.float64, np.float32, np.float16, np.uint8, np.int8)))
# Filter coordinates are clamped to this, so their squares fit a float32. Clamping only ever
# brings rows closer, which keeps every lower bound true.
COORDINATE_LIMIT = 2.0**48


class Rows(NamedTuple):
    """Rows in any stored type, so that no kernel is compiled once per type."""

    data: Span  # Bytes. Only `pack` writes to them.
    stored_type: int
    width: int
    row_bytes: int


class MetricSpace(NamedTuple):
    """A metric. Its functions are addresses, or 0 where there is nothing to do."""

    settings: Span
    prepare: int
    distance: int
    embed: int
    reach: int
    width: int  # Of the filter's coordinates.
    stride: int  # Room for a padded row in either form.
    unit: float  # The power of two that brings filter coordinates near 1.
    reach_unit: float  # What that does to the filter's distances.


@inline
def _from_half(halves: Lanes) -> Lanes:
    """Decode float16 by its bits: not every CPU has an instruction for it."""
    wide = convert(halves, np.int64)
    size = wide & 0x7FFF
    finite = view(size << 42, np.float64) * 2.0**1008
    special = view((size << 42) | (0x7FF << 52), np.float64)
    magnitude = view(where(size < 0x7C00, finite, special), np.int64)
    return view(magnitude | ((wide >> 15) << 63), np.float64)


@inner
def _read_narrow_type(row: Span, stored_type: int, width: int, out: Span) -> None:
    whole = width & -8
    if stored_type == 2:
        for c in range(0, whole, 8):
            store(out + c, _from_half(load(cast(row, np.uint16) + c, 8)))
        if whole < width:
            store(out + whole, _from_half(load(cast(row, np.uint16) + whole, 8, width - whole)))
        return
    sign = 128 * (stored_type == 4)
    for c in range(0, whole, 8):
        store(out + c, convert((convert(load(row + c, 8), np.int32) ^ sign) - sign, np.float64))
    if whole < width:
        tail = convert(load(row + whole, 8, width - whole), np.int32)
        store(out + whole, convert((tail ^ sign) - sign, np.float64))


@inline
def read_row(rows: Rows, number: int, out: Span) -> None:
    """Fill `out` with the row as float64, padded with zeros to a multiple of eight."""
    row, width = rows.data + number * rows.row_bytes, rows.width
    last = (width - 1) & -8
    if rows.stored_type == 0:
        for c in range(0, last, 8):
            store(out + c, load(cast(row, np.float64) + c, 8))
        store(out + last, load(cast(row, np.float64) + last, 8, width - last))
    elif rows.stored_type == 1:
        for c in range(0, last, 8):
            store(out + c, convert(load(cast(row, np.float32) + c, 8), np.float64))
        store(out + last, convert(load(cast(row, np.float32) + last, 8, width - last), np.float64))
    else:
        _read_narrow_type(row, rows.stored_type, width, out)


@inline
def prefetch_row(rows: Rows, number: int) -> None:
    row = rows.data + number * rows.row_bytes
    prefetch(row + (rows.row_bytes - 1))
    prefetch(row)
    if rows.row_bytes > 64:
        for at in range(64, minimum(rows.row_bytes, 4096), 64):
            prefetch(row + at)


@inline
def prepare_row(space: MetricSpace, row: Span, width: int) -> None:
    if space.prepare:
        call(space.prepare, space.settings, row, row, width)


@inline
def clamped(values: Lanes, limit: float) -> Lanes:
    return minimum(limit, maximum(-limit, values))  # In this order, NaN stays NaN.


@inline
def embed_row(space: MetricSpace, row: Span, width: int, out: Span, limit: float) -> None:
    """Prepare `row` in place, and write its filter coordinates to `out`."""
    prepare_row(space, row, width)
    if space.embed:
        store(out + ((space.width - 1) & -8), full(0, np.float64, 8))
        call(space.embed, space.settings, row, out, width)
        row = out
    for c in range(0, space.width, 8):
        store(out + c, clamped(load(row + c, 8) * space.unit, limit))


@inline
def with_margin(reach: float, reach_unit: float) -> float:
    """A metric's reach in the filter's unit, with room for the exact formula's own rounding."""
    reach = (reach + 1e-307) * reach_unit  # Subnormal distances round coarsely.
    return reach + abs(reach) * 2.0**-20 + 2.0**-50


@inline
def reach_in(space: MetricSpace, query: Span, width: int, distance: float) -> float:
    """How far the filter must look for rows at this distance from a prepared query."""
    if space.reach:
        distance = call(space.reach, space.settings, query, distance, width)
    return with_margin(distance, space.reach_unit)


@inner
def typical_offset(
    rows: Span, count: int, step: int, origins: Span, origin_step: int, width: int
) -> float:
    """Roughly the geometric mean of each row's largest offset from its origin, zeros aside."""
    exponents = counted = 0
    for i in range(count):
        peaks = full(0, np.float64, 8)
        for c in range(0, width, 8):
            offsets = load(rows + (i * step + c), 8) - load(origins + (i * origin_step + c), 8)
            peaks = maximum(abs(offsets), peaks)
        peak = greatest(peaks)
        if 0 < peak < np.inf:
            exponents += view(peak, np.int64) >> 32
            counted += 1
    return view(exponents // counted << 32, np.float64) if counted else 0.0


@inline
def group_size(stride: int) -> int:
    """How many rows are measured in one call: as many as stay in the first-level cache."""
    return 32 if stride <= 32 else 8 if stride <= 256 else 2


class DenseSource(NamedTuple):
    points: Rows
    space: MetricSpace
    queries: Span  # Prepared, one per stride.
    buffer: Span


class Dense(Strategy):
    """Measures dense rows for the selection."""

    @staticmethod
    @inline
    def measure(source: DenseSource, query: int, positions: Span, count: int, out: Span) -> None:
        points, space = source.points, source.space
        prepared, stride = source.queries + query * space.stride, (points.width + 7) & -8
        group = group_size(space.stride)
        for i in range(minimum(group, count)):
            prefetch_row(points, positions[i])
        for first in range(0, count, group):
            size = minimum(group, count - first)
            for i in range(first + group, minimum(first + 2 * group, count)):
                prefetch_row(points, positions[i])
            for i in range(size):
                read_row(points, positions[first + i], source.buffer + i * stride)
            if space.prepare:
                for i in range(size):
                    prepare_row(space, source.buffer + i * stride, points.width)
            call(
                space.distance,
                space.settings,
                prepared,
                source.buffer,
                size,
                points.width,
                out + first,
            )

    @staticmethod
    @inline
    def reach(source: DenseSource, query: int, distance: float) -> float:
        prepared = source.queries + query * source.space.stride
        return reach_in(source.space, prepared, source.points.width, distance)


@inner
def _copy_prepared(rows: Span, count: int, space: MetricSpace, out: Span) -> None:
    for i in range(count):
        row = out + i * space.stride
        store(row + (space.stride - 8), full(0, np.float64, 8))
        copy(row, rows + i * space.width, space.width)
        prepare_row(space, row, space.width)


@kernel
def measure_all(a: Span, b: Span, space: MetricSpace, work: Span, out: Span, step: int) -> None:
    """Write the distances from each row of `a` to those of `b`, `step` places apart in `out`.

    The rows are float64: a first run waits for this kernel, which other types would make twice as
    slow to compile. `work` is room for two blocks of padded rows.
    """
    metric, block = spans(space), len(work) // 2
    ours, theirs = spans(work), spans(work) + block * metric.stride
    for i in range(0, len(a), block):
        height = minimum(block, len(a) - i)
        _copy_prepared(spans(a) + i * metric.width, height, metric, ours)
        for j in range(0, len(b), block):
            size = minimum(block, len(b) - j)
            _copy_prepared(spans(b) + j * metric.width, size, metric, theirs)
            for query in range(height):
                row, at = ours + query * metric.stride, spans(out) + ((i + query) * step + j)
                call(metric.distance, metric.settings, row, theirs, size, metric.width, at)
