"""Lower bounds on Euclidean distances and inner products, from products of int8 codes.

Measured from its cell's origin, a row is x = s * code + error. With the query coded likewise,
one integer product gives the distance between the two rounded points, and the triangle
inequality takes the errors off. Each row has its own s, so an outlier blurs only itself.
docs/search.md has the proofs, rounding included.

A block holds positions, terms, each row's s, and then for every four columns a word per row.
A probe is a query coded for one cell: FACTS float32, its code words, and a word per chunk.
"""

from collections.abc import Callable

import numpy as np

from nearkin.search.kernels.jit import Strategy, inline, inner
from nearkin.search.kernels.rows import COORDINATE_LIMIT, MetricSpace
from nearkin.search.kernels.select.selection import UNBOUNDED
from nearkin.search.kernels.simd.byte_math import (
    BLOCK,
    PARTIAL,
    REGISTER,
    VNNI,
    multiply_add,
    sum_words,
    widen,
)
from nearkin.search.kernels.simd.lanes import (
    Lanes,
    bits,
    column,
    convert,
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
    swap,
    total,
    view,
)
from nearkin.search.kernels.simd.spans import Record, Span, cast

Facts = tuple[float, ...]
FACTS = 8
GAIN, BIAS, BASE, QUERY_ERROR, ROW_ERROR, SCREEN_BIAS, SCREEN_LIMIT = range(7)
TERMS, SCALES, CODES = BLOCK, 2 * BLOCK, 3 * BLOCK
# Without VNNI, an int16 sums 32 of a chunk's 64 products. Those 32 values are scaled to at most
# CHUNK_LENGTH, and rounding adds under 3, so by Cauchy-Schwarz the sum is below 181**2 < 2**15.
CHUNK = 2**30 if VNNI else 64
CHUNK_LENGTH = 178.0
_SMALLEST_SCALE = 2.0**-50


@inline
def facts_of(probe: Span) -> Facts:
    """A probe's facts as a tuple, which stays in registers."""
    facts = cast(probe, np.float32)
    return facts[0], facts[1], facts[2], facts[3], facts[4], facts[5], facts[6]


@inline
def _slack(width: int) -> float:
    """Exceeds the relative error of any float32 sum here, with the steps that follow it."""
    return (width + 128) * 2.0**-26


def _quantiser(lanes: int) -> Callable[..., tuple[float, ...]]:
    """`_quantise`, on 8 or 16 columns at a time. Its last bits depend on which."""

    @inline
    def offsets_at(row: Span, origin: Span, c: int, width: int) -> Lanes:
        if lanes > 8 and c + 8 >= width:  # Rows are padded to a multiple of 8 only.
            return convert(load(row + c, lanes, 8) - load(origin + c, lanes, 8), np.float32)
        return convert(load(row + c, lanes) - load(origin + c, lanes), np.float32)

    @inline
    def quantise(
        row: Span, origin: Span, width: int, paired: bool, work: Span
    ) -> tuple[float, ...]:
        """Code row - origin over the start of `work`, as int8.

        Returns s and, in units of s, a bound on the error and the squared lengths of the code and
        of what it stands for. If `paired`, two neighbouring codes have at most 128 between them.
        """
        offsets, codes = cast(work, np.float32), cast(work, np.int8)
        peaks = longest = full(0, np.float32, lanes)
        for start in range(0, width, CHUNK):
            squares = full(0, np.float32, lanes)
            for c in range(start, minimum(start + CHUNK, width), lanes):
                values = offsets_at(row, origin, c, width)
                store(offsets + c, values)
                peaks = maximum(
                    abs(values) + swap(abs(values), 1) if paired else abs(values), peaks
                )
                squares = fused(values, values, squares)
            squares += swap(squares, 1)
            longest = maximum(squares + swap(squares, 4), longest)
        # The whole product must fit an int32 too, which matters beyond 100,000 columns.
        peaks = peaks * (1 / 127 if width < 100_000 else sqrt(width * 1.0) / 40_000)
        if not VNNI and width > 4:
            peaks = maximum(sqrt(longest) * (1 / CHUNK_LENGTH), peaks)
        scale = maximum(greatest(peaks), np.float32(_SMALLEST_SCALE))
        inverse = np.float32(1) / scale
        errors = lengths = sizes = full(0, np.float32, lanes)
        for c in range(0, width, lanes):
            values = load(offsets + c, lanes) * inverse
            rounded = rint(values)
            store(codes + c, convert(convert(rounded, np.int32), np.int8))
            errors = fused(values - rounded, values - rounded, errors)
            lengths, sizes = fused(rounded, rounded, lengths), fused(values, values, sizes)
        # The last term covers the three roundings on the way to `values`.
        error = sqrt(total(errors)) * (1 + _slack(width)) + sqrt(np.float32(width)) * 2.0**-15
        return np.float64(scale), error, np.float64(total(lengths)), np.float64(total(sizes))

    return quantise


_quantise = _quantiser(8)
_quantise_wide = _quantiser(16)  # For queries alone, since saved files have the other's last bits.
_WIDE = 128  # Columns, from which it is the quicker one.


@inline
def _chunk_words(probe: Span, width: int) -> Span:
    return probe + (FACTS + (width + 7) // 8 * 2)


@inline
def _code_query(query: Span, origin: Span, width: int, probe: Span) -> tuple[float, ...]:
    """Fill the probe's codes, and the words that take off the 128 added to the rows' codes."""
    if VNNI and width >= _WIDE:
        coded = _quantise_wide(query, origin, width, False, probe + FACTS)
    else:
        coded = _quantise(query, origin, width, not VNNI, probe + FACTS)
    steps, shift = (width + 3) // 4, full(-0x7F7F7F80, np.int32, REGISTER)
    for chunk in range((width + CHUNK - 1) // CHUNK):
        sums = view(full(0, np.int32, REGISTER), PARTIAL)
        step, end = chunk * (CHUNK // 4), minimum((chunk + 1) * (CHUNK // 4), steps)
        if end - step >= REGISTER:
            while end - step >= REGISTER:
                sums = multiply_add(sums, shift, load(probe + (FACTS + step), REGISTER))
                step += REGISTER
            sums = sum_words(sums)
        for last in range(step, end):
            sums = multiply_add(sums, shift, column((probe,), FACTS + last))
        store(_chunk_words(probe, width) + chunk, view(-sums, np.int32))
    return coded


@inline
def _chunk_products(block: Span, probes: tuple[Span, ...], width: int, chunk: int) -> Lanes:
    start = column(probes, FACTS + (width + 7) // 8 * 2 + chunk)
    sums, step = view(stretch(start, BLOCK), PARTIAL), chunk * (CHUNK // 4)
    end = minimum(step + CHUNK // 4, (width + 3) >> 2)
    while True:
        rows = load(block + (CODES + step * BLOCK), BLOCK)
        sums = multiply_add(sums, rows, column(probes, FACTS + step))
        step += 1
        if step >= end:
            return widen(sums)


@inline
def _varying_part(products: Lanes, block: Span, gain: float, bias: float) -> Lanes:
    """term - s * (gain * product + bias): the part of the bound that depends on the row."""
    floats = cast(block, np.float32)
    pull = fused(convert(products, np.float32), gain, bias)
    return fused(-load(floats + SCALES, BLOCK), pull, load(floats + TERMS, BLOCK))


class Euclidean(Strategy):
    HEIGHT = 6  # Queries in a tile: twelve registers of sums.
    DEGREE = 1  # The power of `unit` in the filter's distances.
    BOUNDS_EACH_COLUMN = 1  # No distance is less than the gap in one column.
    SMALLEST_CELL = 256

    @staticmethod
    def block_words(width: int) -> int:
        return CODES + -(-width // 4) * BLOCK

    @staticmethod
    @inline
    def open_cell(
        cell: Record, origin: Span, box: Span, samples: Span, count: int, space: MetricSpace
    ) -> None:
        cell.scale = cell.error = cell.length = 0.0

    @staticmethod
    @inline
    def encode(
        cell: Record, origin: Span, row: Span, width: int, block: Span, lane: int, work: Span
    ) -> None:
        scale, error, length, _ = _quantise(row, origin, width, False, cast(work, np.int32))
        for step in range((width + 3) // 4):
            block[CODES + step * BLOCK + lane] = cast(work, np.int32)[step] ^ -0x7F7F7F80
        cast(block, np.float32)[TERMS + lane] = scale * scale * length * (1 - _slack(width))
        cast(block, np.float32)[SCALES + lane] = scale
        cell.scale += scale / cell.distinct
        cell.error = maximum(error, cell.error)
        cell.length = maximum(length * (1 + 2 * _slack(width)), cell.length)

    @staticmethod
    @inline
    def close_cell(cell: Record, blocks: Span, block_words: int) -> None:
        cell.length = sqrt(cell.length)
        for block in range((cell.distinct + BLOCK - 1) // BLOCK):
            floats = cast(blocks + block * block_words, np.float32)
            errors = load(floats + SCALES, BLOCK) * (cell.error * (1 + 2.0**-20))
            store(floats + TERMS, load(floats + TERMS, BLOCK) - errors * errors)

    @staticmethod
    @inline
    def reaches(query: Span, low: Span, high: Span, width: int, reach: float) -> bool:
        squares = full(0, np.float64, 4)
        for c in range(0, width, 4):
            at = load(query + c, 4)
            gaps = at - minimum(maximum(at, load(low + c, 4)), load(high + c, 4))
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
        scale, error, length, size = _code_query(query, origin, space.width, probe)
        facts, margin = cast(probe, np.float32), _slack(space.width)
        spread = cell.scale * cell.length
        # The query's error costs itself, or itself times spread / distance. Take the smaller.
        near = reach < spread or (reach == UNBOUNDED and scale * scale * size < 4 * spread * spread)
        facts[GAIN], facts[ROW_ERROR] = 2 * scale, cell.error * (1 + margin)
        facts[BASE] = scale * scale * (length if near else size) * (1 - margin)
        facts[QUERY_ERROR] = scale * error * (1 + margin) if near else 0.0
        facts[BIAS] = 0.0 if near else 2 * scale * error * cell.length * (1 + margin)

    @staticmethod
    @inline
    def tighten(probe: Span, reach: float) -> None:
        facts = cast(probe, np.float32)
        radius = (minimum(reach, 2.0**62) + facts[QUERY_ERROR]) * (1 + 2.0**-20)
        facts[SCREEN_BIAS] = facts[BIAS] + 2 * radius * facts[ROW_ERROR]
        facts[SCREEN_LIMIT] = radius * radius - facts[BASE]

    @staticmethod
    @inline
    def sums(block: Span, probes: tuple[Span, ...], width: int) -> Lanes:
        products = _chunk_products(block, probes, width, 0)
        if width > CHUNK:
            for chunk in range(1, (width + CHUNK - 1) // CHUNK):
                products += _chunk_products(block, probes, width, chunk)
        return products

    @staticmethod
    @inline
    def passes(sums: Lanes, block: Span, facts: Facts) -> bool:
        varying = _varying_part(sums, block, facts[GAIN], facts[SCREEN_BIAS])
        return bits(varying <= facts[SCREEN_LIMIT]) != 0

    @staticmethod
    @inline
    def passes_each(sums: Lanes, block: Span, facts: Facts, reaches: Lanes) -> bool:
        """As `passes`, with a reach for each of the block's rows. It needs no `tighten`."""
        squares = facts[BASE] + _varying_part(sums, block, facts[GAIN], facts[BIAS])
        scales = load(cast(block, np.float32) + SCALES, BLOCK)
        radii = fused(scales, facts[ROW_ERROR], reaches + facts[QUERY_ERROR])
        return bits(squares <= radii * radii * (1 + 2.0**-20)) != 0

    @staticmethod
    @inline
    def lows(sums: Lanes, block: Span, facts: Facts) -> Lanes:
        squares = facts[BASE] + _varying_part(sums, block, facts[GAIN], facts[BIAS])
        scales = load(cast(block, np.float32) + SCALES, BLOCK)
        errors = fused(scales, facts[ROW_ERROR], facts[QUERY_ERROR])
        return sqrt(maximum(squares, 0.0)) - errors


@inner
def _greatest_product(query: Span, low: Span, high: Span, width: int) -> float:
    """At least the inner product, however rounded, of the query with any point of a box."""
    products = sizes = peaks = full(0, np.float64, 8)
    for c in range(0, width, 8):
        at, least, most = load(query + c, 8), load(low + c, 8), load(high + c, 8)
        products += maximum(at * least, at * most)
        sizes = fused(abs(at), maximum(-least, most), sizes)
        peaks = maximum(maximum(abs(at), maximum(-least, most)), peaks)
    if greatest(peaks) >= COORDINATE_LIMIT:  # Clamping says nothing about products.
        return 2.0**125
    return total(products) + total(sizes) * (width + 16) * 2.0**-51


class InnerProduct(Euclidean):
    """The same codes, with queries measured from zero."""

    DEGREE = 2
    BOUNDS_EACH_COLUMN = 0

    @staticmethod
    @inline
    def close_cell(cell: Record, blocks: Span, block_words: int) -> None:
        cell.length = sqrt(cell.length)
        for i in range(cell.distinct):
            cast(blocks + i // BLOCK * block_words, np.float32)[TERMS + i % BLOCK] = 0.0

    @staticmethod
    @inline
    def reaches(query: Span, low: Span, high: Span, width: int, reach: float) -> bool:
        return -_greatest_product(query, low, high, width) <= reach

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
        width, zeros = space.width, cast(probe + (FACTS + space.stride), np.float64)
        for c in range(0, width, 8):
            store(zeros + c, full(0, np.float64, 8))
        scale, error, _, size = _code_query(query, zeros, width, probe)
        facts, margin, length = cast(probe, np.float32), _slack(width), sqrt(size)
        facts[GAIN] = scale
        facts[BIAS] = (
            scale * (length * cell.error + (error + length * margin) * cell.length) * (1 + margin)
        )
        base = _greatest_product(query, origin, origin, width)
        if _greatest_product(query, box, box + space.stride, width) == 2.0**125:
            base = 2.0**125
        facts[BASE] = -base - abs(base) * 2.0**-20

    @staticmethod
    @inline
    def tighten(probe: Span, reach: float) -> None:
        facts = cast(probe, np.float32)
        facts[SCREEN_BIAS], facts[SCREEN_LIMIT] = facts[BIAS], reach - facts[BASE]

    @staticmethod
    @inline
    def passes_each(sums: Lanes, block: Span, facts: Facts, reaches: Lanes) -> bool:
        lows = facts[BASE] + _varying_part(sums, block, facts[GAIN], facts[BIAS])
        return bits(lows <= reaches) != 0

    @staticmethod
    @inline
    def lows(sums: Lanes, block: Span, facts: Facts) -> Lanes:
        return facts[BASE] + _varying_part(sums, block, facts[GAIN], facts[BIAS])
