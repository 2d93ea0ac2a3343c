"""Lower bounds on the number of columns in which two rows differ.

Equal values get equal codes, so where two codes differ, so do the values. Blocks and probes are
laid out as in grid_filter.py.
"""

import numpy as np

from nearkin.search.kernels.bounds.grid_filter import (
    BASE,
    CODES,
    GAIN,
    REACH,
    TERMS,
    Manhattan,
    outside_box,
    scatter,
)
from nearkin.search.kernels.bounds.product_filter import FACTS, Euclidean, Facts
from nearkin.search.kernels.jit import inline
from nearkin.search.kernels.rows import MetricSpace
from nearkin.search.kernels.simd.byte_math import BLOCK, PARTIAL, multiply_add, widen
from nearkin.search.kernels.simd.lanes import (
    Lanes,
    bits,
    column,
    convert,
    full,
    load,
    maximum,
    minimum,
    popcount,
    store,
    stretch,
    total,
    view,
    where,
)
from nearkin.search.kernels.simd.spans import Record, Span, cast

_ONES = REACH + 1  # Of a probe's facts: how many of the query's bits are set.


@inline
def _hash_values(row: Span, width: int, out: Span) -> None:
    for c in range(0, width, 8):
        words = view(load(row + c, 8) + 0.0, np.int64)
        mixed = convert(words ^ (words >> 32), np.int32)
        hashes = ((mixed ^ (mixed >> 16)) * 0x2C1B3C6D) >> 24
        store(cast(out, np.uint8) + c, convert(hashes, np.uint8))


@inline
def _sum_bytes(counts: Lanes, zeros: Lanes) -> Lanes:
    return widen(multiply_add(view(zeros, PARTIAL), counts, zeros + 0x01010101))


class Hashes(Manhattan):
    """A value becomes a byte."""

    HEIGHT = 4
    DEGREE = BOUNDS_EACH_COLUMN = 0
    open_cell = staticmethod(Euclidean.open_cell)

    @staticmethod
    @inline
    def encode(
        cell: Record, origin: Span, row: Span, width: int, block: Span, lane: int, work: Span
    ) -> None:
        _hash_values(row, width, work)
        scatter(cast(work, np.int32), (width + 3) // 4, block + (CODES + lane))
        cast(block, np.float32)[TERMS + lane] = 0.0

    @staticmethod
    @inline
    def reaches(query: Span, low: Span, high: Span, width: int, reach: float) -> bool:
        count = 0
        for c in range(0, width, 8):
            count += popcount(bits(outside_box(query, low, high, c)[1] > 0))
        return count <= reach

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
        _hash_values(query, space.width, probe + FACTS)
        cast(probe, np.float32)[GAIN], cast(probe, np.float32)[BASE] = 1.0, 0.0

    @staticmethod
    @inline
    def sums(block: Span, probes: tuple[Span, ...], width: int) -> Lanes:
        steps, zeros = (width + 3) >> 2, stretch(column(probes, 0), BLOCK) & 0
        same = zeros
        for start in range(0, steps, 255):  # As many as a byte can count.
            counts = view(zeros, np.uint8)
            for step in range(start, minimum(start + 255, steps)):
                rows = view(load(block + (CODES + step * BLOCK), BLOCK), np.uint8)
                query = view(stretch(column(probes, FACTS + step), BLOCK), np.uint8)
                counts += convert(rows == query, np.uint8)
            same += _sum_bytes(counts, zeros)
        return 4 * steps - same


@inline
def _pack_bits(row: Span, width: int, out: Span) -> int:
    """Return the number of words written."""
    words = (width + 31) >> 5
    for word in range(words):
        packed = 0
        for c in range(32 * word, minimum(32 * word + 32, width), 8):
            packed |= bits(load(row + c, 8) != 0) << (c & 31)
        out[word] = packed
    return words


@inline
def _differing_bits(block: Span, probes: tuple[Span, ...], words: int) -> Lanes:
    differ = zeros = stretch(column(probes, 0), BLOCK) & 0
    for start in range(0, words, 31):  # As many as a byte can count.
        counts = view(zeros, np.uint8)
        for step in range(start, minimum(start + 31, words)):
            changed = load(block + (CODES + step * BLOCK), BLOCK) ^ column(probes, FACTS + step)
            counts += popcount(view(changed, np.uint8))
        differ += _sum_bytes(counts, zeros)
    return differ


class Bits(Hashes):
    """A value becomes a bit: whether it is zero. For rows of zeros and ones that loses nothing."""

    HEIGHT = 3

    @staticmethod
    def block_words(width: int) -> int:
        return CODES + -(-width // 32) * BLOCK

    @staticmethod
    @inline
    def encode(
        cell: Record, origin: Span, row: Span, width: int, block: Span, lane: int, work: Span
    ) -> None:
        words = cast(work, np.int32)
        scatter(words, _pack_bits(row, width, words), block + (CODES + lane))
        cast(block, np.float32)[TERMS + lane] = 0.0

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
        _pack_bits(query, space.width, probe + FACTS)
        cast(probe, np.float32)[GAIN], cast(probe, np.float32)[BASE] = 1.0, 0.0

    @staticmethod
    @inline
    def sums(block: Span, probes: tuple[Span, ...], width: int) -> Lanes:
        return _differing_bits(block, probes, (width + 31) >> 5)


@inline
def _copy_bytes(row: Span, width: int, out: Span) -> int:
    """Return the number of bits that are set."""
    ones = full(0, np.int32, 8)
    for c in range(0, width, 8):
        values = convert(load(row + c, 8), np.int32)
        store(cast(out, np.uint8) + c, convert(values, np.uint8))
        ones += popcount(values)
    return total(ones)


@inline
def _encode_bytes(row: Span, width: int, block: Span, lane: int, work: Span) -> int:
    ones = _copy_bytes(row, width, work)
    scatter(cast(work, np.int32), (width + 3) >> 2, block + (CODES + lane))
    return ones


class PackedHamming(Bits):
    """The values are bytes of packed bits, and are their own codes. It needs a unit of 1.

    A byte outside a box differs in at least one bit from every byte inside it.
    """

    @staticmethod
    def block_words(width: int) -> int:
        return CODES + -(-width // 4) * BLOCK

    @staticmethod
    @inline
    def encode(
        cell: Record, origin: Span, row: Span, width: int, block: Span, lane: int, work: Span
    ) -> None:
        _encode_bytes(row, width, block, lane, work)
        cast(block, np.float32)[TERMS + lane] = 0.0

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
        facts = cast(probe, np.float32)
        facts[_ONES] = _copy_bytes(query, space.width, probe + FACTS)
        facts[GAIN], facts[BASE] = 1.0, 0.0

    @staticmethod
    @inline
    def sums(block: Span, probes: tuple[Span, ...], width: int) -> Lanes:
        return _differing_bits(block, probes, (width + 3) >> 2)


class PackedJaccard(PackedHamming):
    """Rows with a and b ones that differ in h bits are 2h / (a + b + h) apart.

    A row's term is its number of ones. The reach's own margin covers float32's rounding.
    """

    @staticmethod
    @inline
    def encode(
        cell: Record, origin: Span, row: Span, width: int, block: Span, lane: int, work: Span
    ) -> None:
        cast(block, np.float32)[TERMS + lane] = _encode_bytes(row, width, block, lane, work)

    @staticmethod
    @inline
    def reaches(query: Span, low: Span, high: Span, width: int, reach: float) -> bool:
        return True

    @staticmethod
    @inline
    def passes(sums: Lanes, block: Span, facts: Facts) -> bool:
        differ = convert(sums, np.float32)
        ones = load(cast(block, np.float32) + TERMS, BLOCK) + facts[_ONES]
        return bits(differ + differ <= (ones + differ) * facts[REACH]) != 0

    @staticmethod
    @inline
    def lows(sums: Lanes, block: Span, facts: Facts) -> Lanes:
        differ = convert(sums, np.float32)
        ones = load(cast(block, np.float32) + TERMS, BLOCK) + facts[_ONES]
        distances = (differ + differ) / maximum(ones + differ, 1.0)
        return where(ones < np.inf, distances, np.inf)  # An unfilled lane's term is inf.
