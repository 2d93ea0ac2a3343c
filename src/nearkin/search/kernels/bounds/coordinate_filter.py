"""Lower bounds on Euclidean distances from float32 coordinates, for rows of very few columns.

There, bytes save little memory, and a query spends its time choosing among rows, not scanning
them. Bounds that are nearly exact leave it the fewest to measure.

A block holds positions, and then each column's offsets from the cell's origin.
A probe is FACTS float32, then the query's offsets.
"""

import numpy as np

from nearkin.search.kernels.bounds.product_filter import FACTS, Euclidean, Facts
from nearkin.search.kernels.jit import inline
from nearkin.search.kernels.rows import MetricSpace
from nearkin.search.kernels.simd.byte_math import BLOCK
from nearkin.search.kernels.simd.lanes import (
    Lanes,
    column,
    convert,
    fused,
    load,
    sqrt,
    store,
    total,
    view,
)
from nearkin.search.kernels.simd.spans import Record, Span, cast

MOST_COLUMNS = 4


class Coordinates(Euclidean):
    HEIGHT = 1
    SMALLEST_CELL = 192

    @staticmethod
    def block_words(width: int) -> int:
        return (1 + width) * BLOCK

    @staticmethod
    @inline
    def encode(
        cell: Record, origin: Span, row: Span, width: int, block: Span, lane: int, work: Span
    ) -> None:
        for c in range(width):
            cast(block, np.float32)[(1 + c) * BLOCK + lane] = row[c] - origin[c]

    @staticmethod
    @inline
    def close_cell(cell: Record, blocks: Span, block_words: int) -> None:
        pass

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
        offsets = convert(load(query, 4) - load(origin, 4), np.float32)
        facts = cast(probe, np.float32)
        store(facts + FACTS, offsets)
        # A row is at most its distance further from the origin than the query, so the rounding of
        # both is covered by this and by a share of the distance.
        facts[0] = total(abs(offsets)) * -(2.0**-21)

    @staticmethod
    @inline
    def tighten(probe: Span, reach: float) -> None:
        pass

    @staticmethod
    @inline
    def sums(block: Span, probes: tuple[Span, ...], width: int) -> Lanes:
        rows, queries = cast(block + BLOCK, np.float32), cast(probes, np.float32)
        gaps = load(rows, BLOCK) - column(queries, FACTS)
        squares = gaps * gaps
        for c in range(1, width):
            gaps = load(rows + c * BLOCK, BLOCK) - column(queries, FACTS + c)
            squares = fused(gaps, gaps, squares)
        return view(squares, np.int32)

    @staticmethod
    @inline
    def passes(sums: Lanes, block: Span, facts: Facts) -> bool:
        return True  # Too many blocks would pass for the test to be predicted.

    @staticmethod
    @inline
    def lows(sums: Lanes, block: Span, facts: Facts) -> Lanes:
        return fused(sqrt(view(sums, np.float32)), 1 - 2.0**-20, facts[0])
