"""Two lower bounds on a sparse row's distance: a rough one for every row, and a tight one.

Both take what two rows share off what each has by itself. The rough one reads the inverted
index, and compares float32 `lows` with a `limit`. The tight one reads the row, in float64.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.jit import inline
from nearkin.search.kernels.select.sorting import RUN
from nearkin.search.kernels.simd.lanes import (
    Lanes,
    convert,
    full,
    fused,
    greatest,
    least,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    where,
)
from nearkin.search.kernels.simd.spans import Record, Span
from nearkin.search.kernels.sparse.inverted import (
    ONE,
    STRIP,
    Embedding,
    Inverted,
    shrinkage,
    size_of,
)
from nearkin.search.kernels.sparse.pairs import ABSOLUTES, ANGLES, PRODUCTS, Csr
from nearkin.search.kernels.sparse.sums import Workspace, allowance

HALF_STRIP = STRIP // 2
_UNDERFLOW = 2.0**-60
_ANY_SUM = -(2**15)
# How a row stands to a query. OPPOSED rows share columns, but their product is surely negative.
UNRELATED, OPPOSED, RELATED = range(3)


class RoughBound(NamedTuple):
    """For one query, a row's low is weight * size - gain * norm * (sum + allowance) - numbers."""

    weight: float
    gain: float
    allowance: float
    floor: int  # Rows whose sum is no greater are not RELATED, and are left for later.
    n_numbers: int
    number_slots: Span
    number_values: Span


@inline
def _shared(form: int, a: Lanes, b: Lanes) -> Lanes:
    """Half of what a shared column takes off the two rows' sizes."""
    return (abs(a) + abs(b) - abs(a - b)) * 0.5 if form == ABSOLUTES else a * b


@inline
def _rough_slack(index: Inverted) -> float:
    """For float32's rounding, as a share of the two rows' sizes."""
    return (index.n_numbers + 32) * 2.0**-22


@inline
def rough_bound(index: Inverted, work: Workspace, query: int) -> RoughBound:
    plan, slack = work.plans[query], _rough_slack(index)
    skipped = allowance(work, query)
    sums_tell_all = plan.n_numbers == 0 and skipped == 0
    return RoughBound(
        -slack * sqrt(plan.size) if index.embedding.form == PRODUCTS else (1 - slack) / 2,
        plan.norm / ONE,
        skipped,
        0 if sums_tell_all else _ANY_SUM,
        plan.n_numbers,
        work.number_slots + query * index.n_numbers,
        work.number_values + query * index.n_numbers,
    )


@inline
def _as_size(form: int, reach: float) -> float:
    return reach if form == ABSOLUTES else reach * reach


@inline
def rough_limit(index: Inverted, plan: Record, reach: float) -> float:
    """The greatest low that a row within reach can have. It is finite."""
    form = index.embedding.form
    if form == ANGLES:  # Centred numbers no longer dwarf the rounding of a row's length.
        reach += 2.0**-20
    if form != PRODUCTS:
        reach = (_as_size(form, reach) - plan.centred_size * (1 - _rough_slack(index))) / 2
    return minimum(reach + _UNDERFLOW, 2.0**126)


@inline
def least_unrelated_low(index: Inverted, bound: RoughBound) -> float:
    return minimum(bound.weight * index.least_size, bound.weight * index.greatest_size)


@inline
def least_cosine(index: Inverted, bound: RoughBound, plan: Record, reach: float) -> float:
    """About the least cosine with the query's direction that a row within reach can have."""
    form = index.embedding.form
    cosine = 0.0
    if form != PRODUCTS:  # Whatever the row's norm.
        cosine = sqrt(maximum(1 - _as_size(form, reach) / (plan.norm * plan.norm), 0.0))
    if bound.n_numbers:
        return cosine
    needed = least_unrelated_low(index, bound) - rough_limit(index, plan, reach)
    return maximum(needed / (plan.norm * index.greatest_norm), cosine)


@inline
def _alike_lows(index: Inverted, bound: RoughBound, sums: Lanes) -> Lanes:
    """Lows from the extremes of all sizes and norms, for a query without numbers."""
    shared = maximum(sums + bound.allowance, 0.0) * (bound.gain * index.greatest_norm)
    return where(sums > bound.floor, least_unrelated_low(index, bound) - shared, np.inf)


@inline
def _own_lows(index: Inverted, bound: RoughBound, sums: Lanes, row: int) -> Lanes:
    shared = (sums + bound.allowance) * bound.gain * load(index.norms + row, HALF_STRIP)
    for i in range(bound.n_numbers):
        column = index.numbers + (bound.number_slots[i] * index.stride + row)
        asked = full(bound.number_values[i], np.float32, HALF_STRIP)
        shared += _shared(index.embedding.form, asked, load(column, HALF_STRIP))
    lows = fused(load(index.sizes + row, HALF_STRIP), bound.weight, -shared)
    return where(sums > bound.floor, lows, np.inf)


@inline
def rough_lows(index: Inverted, bound: RoughBound, sums: Span, row: int) -> Lanes:
    """The lows of half a strip from `row` on, whose sums start at `sums`."""
    found = convert(load(sums, HALF_STRIP), np.float32)
    if index.are_alike:
        return _alike_lows(index, bound, found)
    return _own_lows(index, bound, found, row)


@inline
def bound_strips(
    index: Inverted, bound: RoughBound, sums: Span, first: int, n_strips: int, out: Span
) -> None:
    """Write, for each strip of a block, a value that none of its rows' lows is below."""
    if index.are_alike:
        for strip in range(n_strips):
            out[strip] = greatest(load(sums + strip * STRIP, STRIP))
        for strip in range(0, n_strips, RUN):
            store(out + strip, _alike_lows(index, bound, load(out + strip, RUN, n_strips - strip)))
        return
    for strip in range(n_strips):
        lows = full(np.inf, np.float32, HALF_STRIP)
        for at in range(strip * STRIP, (strip + 1) * STRIP, HALF_STRIP):
            found = convert(load(sums + at, HALF_STRIP), np.float32)
            lows = minimum(_own_lows(index, bound, found, first + at), lows)
        out[strip] = least(lows)


@inline
def spread_query(embedding: Embedding, queries: Csr, number: int, shrink: float, out: Span) -> None:
    """Write the query's values by term. None is zero, even if it underflows."""
    for entry in range(queries.starts[number], queries.starts[number + 1]):
        value = queries.values[entry] * embedding.unit * shrink
        out[queries.columns[entry]] = value if value else 2.0**-1000


@inline
def clear_query(queries: Csr, number: int, out: Span) -> None:
    for entry in range(queries.starts[number], queries.starts[number + 1]):
        out[queries.columns[entry]] = 0.0


@inline
def tight_low(
    embedding: Embedding, rows: Csr, location: Record, query: Span, query_size: float, slack: float
) -> tuple[float, int]:
    """A lower bound for the selection, and how the row stands to the query that is spread out."""
    form = embedding.form
    size = shared = magnitude = 0.0
    n_shared = 0
    for entry in range(location.start, location.end):
        asked = query[rows.columns[entry]]
        value = rows.values[entry] * embedding.unit
        part = _shared(form, asked, value)
        size += size_of(form, value)
        shared += part
        magnitude += abs(part)
        n_shared += asked != 0
    is_opposed = shared < -(magnitude * n_shared * 2.0**-44 + 2.0**-600)
    standing = UNRELATED if n_shared == 0 else OPPOSED if is_opposed else RELATED
    if form == PRODUCTS:
        return -shared - sqrt(size * query_size) * slack, standing
    shrink = shrinkage(form, size)
    low = (size * shrink * shrink + query_size) * (1 - slack) - 2 * shared * shrink
    return low if form == ABSOLUTES else sqrt(maximum(low, 0.0)), standing
