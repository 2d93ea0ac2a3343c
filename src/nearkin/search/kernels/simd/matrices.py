"""Products of float32 matrices, with a known order of summation, on the calling thread.

BLAS has neither: its rounding cannot be stated, and its threads would compete with the search's.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.jit import inline, inner, kernel
from nearkin.search.kernels.simd.byte_math import BLOCK
from nearkin.search.kernels.simd.lanes import (
    Lanes,
    column,
    full,
    fused,
    load,
    minimum,
    sqrt,
    store,
    store_rows,
    stretch,
    total,
)
from nearkin.search.kernels.simd.spans import Span, spans

PANEL = 32  # The right factor's columns are a multiple of this.
RUN = 128  # Products that are summed by themselves, which keeps the rounding of long sums small.
_HEIGHT = 6  # Rows in a tile.
_ROWS_AT_ONCE = 8 * _HEIGHT  # They stay in the cache from one panel to the next.


class Factor(NamedTuple):
    """The left factor of a product. Its steps are in elements, so it can be a transpose."""

    values: Span
    row_step: int
    column_step: int
    depth: int  # Its columns.


@inline
def _tile_rows(first: Span, step: int, last: int) -> tuple[Span, ...]:
    """Six rows, with row `last` in place of any after it."""
    return (
        first,
        first + minimum(1, last) * step,
        first + minimum(2, last) * step,
        first + minimum(3, last) * step,
        first + minimum(4, last) * step,
        first + minimum(5, last) * step,
    )


def _summing(add_term: Callable[[Lanes, Lanes, Lanes], Lanes]) -> Callable[..., None]:
    """A matrix product in which add_term(a, b, sums) takes the place of a * b + sums."""

    @inner
    def sum_terms(left: Factor, first: int, last: int, right: Span, width: int, out: Span) -> None:
        """Fill rows first to last of `out`. It has `width` columns, as `right` has."""
        for start in range(first, last, _ROWS_AT_ONCE):
            for panel in range(0, width, BLOCK):
                for row in range(start, minimum(start + _ROWS_AT_ONCE, last), _HEIGHT):
                    more = last - 1 - row
                    rows = _tile_rows(left.values + row * left.row_step, left.row_step, more)
                    totals = zeros = stretch(column(rows, 0), BLOCK) * 0.0
                    for run in range(0, left.depth, RUN):
                        sums = zeros
                        for c in range(run, minimum(run + RUN, left.depth)):
                            others = load(right + (c * width + panel), BLOCK)
                            sums = add_term(column(rows, c * left.column_step), others, sums)
                        totals += sums
                    store_rows(_tile_rows(out + (row * width + panel), width, more), totals)

    return sum_terms


@inline
def _add_squared_gap(a: Lanes, b: Lanes, sums: Lanes) -> Lanes:
    return fused(a - b, a - b, sums)


multiply = _summing(fused)
# From the left's rows to the right's columns. Products would cancel where both are far from zero.
square_distances = _summing(_add_squared_gap)


@kernel
def multiply_rows(left: Factor, first: int, last: int, right: Span, out: Span) -> None:
    """`multiply`, for a `right` and an `out` of two dimensions."""
    multiply(spans(left), first, last, spans(right), right.shape[1], spans(out))


@inline
def _product(a: Span, b: Span, width: int) -> float:
    sums = full(0, np.float32, PANEL)
    for c in range(0, width, PANEL):
        sums = fused(load(a + c, PANEL), load(b + c, PANEL), sums)
    return total(sums)


@kernel
def orthonormalise(vectors: Span) -> None:
    """Gram-Schmidt on rows of whole panels. One that the earlier ones span becomes zero."""
    count, width = vectors.shape
    for i in range(count):
        vector = spans(vectors) + i * width
        before = _product(vector, vector, width)
        for j in range(2 * i):  # The second pass takes off what rounding left in the first.
            earlier = spans(vectors) + j % i * width
            shared = -_product(vector, earlier, width)
            for c in range(0, width, PANEL):
                store(vector + c, fused(load(earlier + c, PANEL), shared, load(vector + c, PANEL)))
        left = _product(vector, vector, width)
        scale = 1 / sqrt(left) if left > before * 2.0**-36 + 2.0**-100 else 0.0
        for c in range(0, width, PANEL):
            store(vector + c, load(vector + c, PANEL) * scale)
