"""Lower bounds from bytes on one grid per cell, for metrics that compare column by column.

The grid covers the bulk of a cell. Values beyond it are clamped to its edge, which can only
bring two of them closer, so an outlier does not blur the others. docs/search.md has the proofs.

A block holds positions, terms, and then the rows' bytes, a word per row for each few columns.
A probe is a query coded for one cell: FACTS float32, then its bytes.
"""

import numpy as np

from nearkin.search.kernels.bounds.product_filter import FACTS, Facts
from nearkin.search.kernels.jit import Strategy, inline
from nearkin.search.kernels.rows import MetricSpace, typical_offset
from nearkin.search.kernels.simd.byte_math import (
    BLOCK,
    PARTIAL,
    multiply_add,
    sum_differences,
    widen,
)
from nearkin.search.kernels.simd.lanes import (
    Lanes,
    bits,
    column,
    convert,
    excess,
    full,
    fused,
    greatest,
    load,
    maximum,
    minimum,
    rint,
    sqrt,
    store,
    stretch,
    total,
    view,
    where,
)
from nearkin.search.kernels.simd.spans import Record, Span, cast

GAIN, BASE, REACH = range(3)
TERMS, CODES = BLOCK, 2 * BLOCK
_SHRINK, _GROW = 1 - 2.0**-20, 1 + 2.0**-20  # Cover the float32 steps of a bound.
_MISSING = 255


@inline
def outside_box(query: Span, low: Span, high: Span, c: int) -> tuple[Lanes, Lanes]:
    """Eight columns of the box's nearest point, and the query's gaps to it. NaN has no gap."""
    at = load(query + c, 8)
    nearest = minimum(load(high + c, 8), maximum(load(low + c, 8), at))
    return nearest, maximum(abs(at - nearest), 0.0)


@inline
def _on_grid(values: Lanes, origin: Span, scale: float, top: int) -> Lanes:
    return minimum(top, maximum(0, (values - load(origin, 8)) * (1 / scale)))


@inline
def _store_bytes(span: Span, whole_numbers: Lanes) -> None:
    store(cast(span, np.uint8), convert(convert(whole_numbers, np.int32), np.uint8))


@inline
def scatter(codes: Span, count: int, lane: Span) -> None:
    for step in range(count):
        lane[step * BLOCK] = codes[step]


@inline
def _lay_grid(
    cell: Record, origin: Span, box: Span, samples: Span, count: int, space: MetricSpace, top: int
) -> None:
    """Move the origin from the cell's centre to the grid's corner, and set the grid's step."""
    extents = full(0, np.float64, 8)
    for c in range(0, space.width, 8):
        extents = maximum(load(box + (space.stride + c), 8) - load(box + c, 8), extents)
    typical = typical_offset(samples, count, space.stride, origin, 0, space.width)
    side = maximum(minimum(1.3 * greatest(extents), 4 * typical if typical else np.inf), 2.0**-50)
    cell.scale = side / top
    for c in range(0, space.width, 8):  # The box is only the samples', so leave a rim around it.
        low, high = load(box + c, 8) - side * 0.1, load(box + (space.stride + c), 8) + side * 0.1
        store(origin + c, maximum(minimum(load(origin + c, 8) - side / 2, high - side), low))


@inline
def _linear_lows(sums: Lanes, block: Span, facts: Facts) -> Lanes:
    terms = load(cast(block, np.float32) + TERMS, BLOCK)
    return fused(convert(sums, np.float32), facts[GAIN], terms) + facts[BASE]


@inline
def _gaps_to_interval(block: Span, probes: tuple[Span, ...], width: int, step: int) -> Lanes:
    """How far the rows' bytes lie outside the probe's interval for each of four columns."""
    rows = view(load(block + (CODES + step * BLOCK), BLOCK), np.uint8)
    low = view(stretch(column(probes, FACTS + step), BLOCK), np.uint8)
    high = view(stretch(column(probes, FACTS + (width + 7) // 8 * 2 + step), BLOCK), np.uint8)
    return excess(low, rows) | excess(rows, high)


class Manhattan(Strategy):
    HEIGHT = 3  # Eight columns to a word make twelve registers of sums.
    DEGREE = BOUNDS_EACH_COLUMN = 1
    SMALLEST_CELL = 192

    @staticmethod
    def block_words(width: int) -> int:
        return CODES + -(-width // 8) * 2 * BLOCK

    @staticmethod
    @inline
    def open_cell(
        cell: Record, origin: Span, box: Span, samples: Span, count: int, space: MetricSpace
    ) -> None:
        _lay_grid(cell, origin, box, samples, count, space, 255)

    @staticmethod
    @inline
    def encode(
        cell: Record, origin: Span, row: Span, width: int, block: Span, lane: int, work: Span
    ) -> None:
        errors = full(0, np.float64, 8)
        for c in range(0, width, 8):
            values = _on_grid(load(row + c, 8), origin + c, cell.scale, 255)
            _store_bytes(cast(block + CODES, np.int64) + (c // 8 * BLOCK + lane), rint(values))
            errors += abs(values - rint(values)) + 2.0**-40
        cast(block, np.float32)[TERMS + lane] = -total(errors) * cell.scale * _GROW

    @staticmethod
    @inline
    def close_cell(cell: Record, blocks: Span, block_words: int) -> None:
        pass

    @staticmethod
    @inline
    def reaches(query: Span, low: Span, high: Span, width: int, reach: float) -> bool:
        gaps = full(0, np.float64, 8)
        for c in range(0, width, 8):
            gaps += outside_box(query, low, high, c)[1]
        return total(gaps) <= reach

    @staticmethod
    @inline
    def aim(
        cell: Record,
        origin: Span,
        box: Span,
        query: Span,
        space: MetricSpace,
        reach: float,
        probe: Span,
    ) -> None:
        outside = errors = full(0, np.float64, 8)
        for c in range(0, space.width, 8):
            nearest, gaps = outside_box(query, box, box + space.stride, c)
            values = _on_grid(nearest, origin + c, cell.scale, 255)
            _store_bytes(probe + (FACTS + c // 4), rint(values))
            outside += gaps
            errors += abs(values - rint(values))
        facts = cast(probe, np.float32)
        facts[GAIN] = cell.scale * _SHRINK
        facts[BASE] = total(outside) * _SHRINK - total(errors) * cell.scale * _GROW

    @staticmethod
    @inline
    def tighten(probe: Span, reach: float) -> None:
        cast(probe, np.float32)[REACH] = reach

    @staticmethod
    @inline
    def sums(block: Span, probes: tuple[Span, ...], width: int) -> Lanes:
        codes, words = cast(block + CODES, np.int64), cast(probes, np.int64)
        sums = sum_differences(load(codes, BLOCK), stretch(column(words, FACTS // 2), BLOCK))
        for step in range(1, (width + 7) >> 3):
            query = stretch(column(words, FACTS // 2 + step), BLOCK)
            sums += sum_differences(load(codes + step * BLOCK, BLOCK), query)
        return convert(sums, np.int32)

    lows = staticmethod(_linear_lows)

    @staticmethod
    @inline
    def passes(sums: Lanes, block: Span, facts: Facts) -> bool:
        return bits(_linear_lows(sums, block, facts) <= facts[REACH]) != 0


class Chebyshev(Manhattan):
    """A probe is the interval within the query's gap to the box, so far queries stay sharp."""

    HEIGHT = 4

    @staticmethod
    @inline
    def encode(
        cell: Record, origin: Span, row: Span, width: int, block: Span, lane: int, work: Span
    ) -> None:
        for c in range(0, width, 8):
            values = _on_grid(load(row + c, 8), origin + c, cell.scale, 255)
            _store_bytes(cast(work, np.uint8) + c, rint(values))
        scatter(cast(work, np.int32), (width + 3) // 4, block + (CODES + lane))
        cast(block, np.float32)[TERMS + lane] = -cell.scale * _GROW

    @staticmethod
    @inline
    def reaches(query: Span, low: Span, high: Span, width: int, reach: float) -> bool:
        return _greatest_gap(query, low, high, width) <= reach

    @staticmethod
    @inline
    def aim(
        cell: Record,
        origin: Span,
        box: Span,
        query: Span,
        space: MetricSpace,
        reach: float,
        probe: Span,
    ) -> None:
        width = space.width
        gap = _greatest_gap(query, box, box + space.stride, width)
        for c in range(0, width, 8):
            # Offsets first: near a large origin, query + gap would round by more than a step.
            offsets, ends = load(query + c, 8) - load(origin + c, 8), probe + (FACTS + c // 4)
            for sign in (-1.0, 1.0):
                end = (offsets + sign * gap * _GROW) * (1 / cell.scale)
                _store_bytes(ends, rint(minimum(255, maximum(0, end))))
                ends = ends + (width + 7) // 8 * 2
        facts = cast(probe, np.float32)
        facts[GAIN], facts[BASE] = cell.scale * _SHRINK, gap * _SHRINK

    @staticmethod
    @inline
    def sums(block: Span, probes: tuple[Span, ...], width: int) -> Lanes:
        peaks = _gaps_to_interval(block, probes, width, 0)
        for step in range(1, (width + 3) >> 2):
            peaks = maximum(_gaps_to_interval(block, probes, width, step), peaks)
        peaks = maximum(view(view(peaks, np.int32) >> 16, np.uint8), peaks)
        peaks = maximum(view(view(peaks, np.int32) >> 8, np.uint8), peaks)
        return view(peaks, np.int32) & 255


@inline
def _greatest_gap(query: Span, low: Span, high: Span, width: int) -> float:
    gaps = full(0, np.float64, 8)
    for c in range(0, width, 8):
        gaps = maximum(outside_box(query, low, high, c)[1], gaps)
    return greatest(gaps)


@inline
def _code_with_gaps(
    row: Span, origin: Span, scale: float, width: int, out: Span, gap: int
) -> float:
    """Write seven-bit codes, with `gap` for NaN. Return the length of their error."""
    errors = full(0, np.float64, 8)
    for c in range(0, width, 8):
        values = _on_grid(load(row + c, 8), origin + c, scale, 127)
        _store_bytes(out + c // 4, where(values == values, rint(values), gap))
        error = maximum(abs(values - rint(values)), 0.0) + 2.0**-40
        errors = fused(error, error, errors)
    return sqrt(total(errors)) * scale * _GROW


@inline
def _root_lows(sums: Lanes, block: Span, facts: Facts) -> Lanes:
    roots, terms = sqrt(convert(sums, np.float32)), load(cast(block, np.float32) + TERMS, BLOCK)
    return fused(roots, facts[GAIN], terms) + facts[BASE]


class SharedEuclidean(Manhattan):
    """The Euclidean distance over the columns that both rows have."""

    HEIGHT = 4
    BOUNDS_EACH_COLUMN = 0
    lows = staticmethod(_root_lows)

    @staticmethod
    @inline
    def open_cell(
        cell: Record, origin: Span, box: Span, samples: Span, count: int, space: MetricSpace
    ) -> None:
        _lay_grid(cell, origin, box, samples, count, space, 127)

    @staticmethod
    @inline
    def encode(
        cell: Record, origin: Span, row: Span, width: int, block: Span, lane: int, work: Span
    ) -> None:
        codes = cast(work, np.int32)
        error = _code_with_gaps(row, origin, cell.scale, width, codes, _MISSING)
        scatter(codes, (width + 3) // 4, block + (CODES + lane))
        cast(block, np.float32)[TERMS + lane] = -error

    @staticmethod
    @inline
    def reaches(query: Span, low: Span, high: Span, width: int, reach: float) -> bool:
        squares = full(0, np.float64, 8)
        for c in range(0, width, 8):
            gaps = outside_box(query, low, high, c)[1]
            squares = fused(gaps, gaps, squares)
        return total(squares) <= reach * reach

    @staticmethod
    @inline
    def aim(
        cell: Record,
        origin: Span,
        box: Span,
        query: Span,
        space: MetricSpace,
        reach: float,
        probe: Span,
    ) -> None:
        width, facts = space.width, cast(probe, np.float32)
        _code_with_gaps(query, origin, cell.scale, width, probe + FACTS, 0)
        highs = probe + (FACTS + (width + 7) // 8 * 2)
        facts[BASE] = -_code_with_gaps(query, origin, cell.scale, width, highs, _MISSING)
        facts[GAIN] = cell.scale * _SHRINK

    @staticmethod
    @inline
    def sums(block: Span, probes: tuple[Span, ...], width: int) -> Lanes:
        sums = zeros = stretch(column(probes, 0), BLOCK) & 0
        # Leaving columns out keeps the bound true, and the sum inside an int32.
        for step in range(minimum((width + 3) >> 2, 2**15)):
            rows = view(load(block + (CODES + step * BLOCK), BLOCK), np.uint8)
            gaps = where(rows == _MISSING, 0, _gaps_to_interval(block, probes, width, step))
            sums += widen(multiply_add(view(zeros, PARTIAL), gaps, gaps))
        return sums

    @staticmethod
    @inline
    def passes(sums: Lanes, block: Span, facts: Facts) -> bool:
        terms = load(cast(block, np.float32) + TERMS, BLOCK)
        room = (facts[REACH] - facts[BASE] - terms) * (_GROW / facts[GAIN])
        return bits(convert(sums, np.float32) <= room * abs(room)) != 0
