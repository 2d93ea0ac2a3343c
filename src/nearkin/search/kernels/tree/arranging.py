"""Order a cell's rows so that each block holds near ones, and a query has use for few blocks."""

import numpy as np

from nearkin.search.kernels.jit import inline, kernel
from nearkin.search.kernels.simd.byte_math import BLOCK
from nearkin.search.kernels.simd.lanes import (
    convert,
    full,
    fused,
    load,
    maximum,
    minimum,
    store,
    total,
)
from nearkin.search.kernels.simd.spans import Span, cast, copy, spans

_LANES = 8
_COLUMNS = 32  # The leading ones, which vary most.
_SAMPLED = 32  # Rows that choose a column.
_BISECTIONS = 16


def make_work(count: int) -> np.ndarray:
    return np.empty(2 * (count + _LANES) + 2 * (count // BLOCK + 2), np.int32)


@inline
def _widest_column(rows: Span, width: int, members: Span, count: int, spare: Span) -> int:
    step, best, most = count // _SAMPLED + 1, 0, 0.0
    for c in range(0, minimum(width, _COLUMNS), _LANES):
        origin = load(rows + (members[0] * width + c), _LANES)
        sums = squares = full(0, np.float32, _LANES)
        for i in range(0, count, step):
            offsets = load(rows + (members[i] * width + c), _LANES) - origin
            sums += offsets
            squares = fused(offsets, offsets, squares)
        store(spare, squares - sums * sums / ((count + step - 1) // step))
        for lane in range(_LANES):
            if spare[lane] > most:
                best, most = c + lane, spare[lane]
    return best


@inline
def _split_for(values: Span, count: int, low: float, high: float, wanted: int) -> float:
    """A value that `wanted` of the values reach, or about as many."""
    store(values + count, full(np.inf, np.float32, _LANES))
    for _ in range(_BISECTIONS):
        middle, below = (low + high) / 2, full(0, np.int32, _LANES)
        for i in range(0, count, _LANES):
            below += convert(load(values + i, _LANES) <= middle, np.int32)
        if total(below) == wanted:
            break
        low, high = (middle, high) if total(below) < wanted else (low, middle)
    return middle


@kernel
def arrange(projected: Span, members: Span, work: Span) -> None:
    """Halve the members, in whole blocks, again and again. Identical rows keep their order."""
    rows, width, size = spans(projected), projected.shape[1], len(members)
    values, later = cast(spans(work), np.float32), spans(work) + (size + _LANES)
    stack, depth = later + (size + _LANES), 2
    stack[0], stack[1] = 0, size
    while depth:
        depth -= 2
        first, count = stack[depth] + 0, stack[depth + 1] + 0
        own = spans(members) + first
        if count <= BLOCK:
            continue
        column, low, high = _widest_column(rows, width, own, count, values), np.inf, -np.inf
        for i in range(count):
            values[i] = rows[own[i] * width + column]
            low, high = minimum(values[i], low), maximum(values[i], high)
        wanted = (count + 2 * BLOCK - 1) // (2 * BLOCK) * BLOCK
        split, left = _split_for(values, count, low, high, wanted), 0
        for i in range(count):
            own[left] = later[i - left] = own[i]
            left += values[i] <= np.float32(split)
        copy(own + left, later, count - left)
        stack[depth], stack[depth + 1] = first, wanted
        stack[depth + 2], stack[depth + 3] = first + wanted, count - wanted
        depth += 4
