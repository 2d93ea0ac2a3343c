"""Cut space into cells with a kd-tree grown on a sample, and send rows to their cells.

The tree only groups rows that are near each other. No answer depends on where it cuts: what a
search skips, it skips by the boxes that `cells.py` measures on all rows.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.jit import inline, inner, kernel
from nearkin.search.kernels.rows import (
    COORDINATE_LIMIT,
    MetricSpace,
    Rows,
    clamped,
    embed_row,
    read_row,
    typical_offset,
)
from nearkin.search.kernels.simd.byte_math import BLOCK
from nearkin.search.kernels.simd.lanes import (
    bits,
    full,
    load,
    maximum,
    minimum,
    store,
    total,
    view,
    where,
)
from nearkin.search.kernels.simd.spans import Span, prefetch, spans

# The children are `left` and `left` + 1. A leaf is its own left child and splits at infinity,
# so descending needs no test. Cells are the leaves in order; a node spans [first, end) of them.
NODE = np.dtype(
    [("split", "f8"), *((name, "i4") for name in ("column", "left", "parent", "first", "end"))],
    align=True,
)
NO_SPLIT = np.nan  # Of a node whose children no column tells apart. Only their boxes count.
# A cell's rows are stored from `start`, and its `distinct` ones are coded from `block` on.
# The rest is the filter's.
CELL = np.dtype(
    [(name, "i8") for name in ("node", "start", "size", "block", "distinct")]
    + [(name, "f8") for name in ("scale", "error", "length")]
)
TOGETHER = 32  # Rows that descend side by side, to hide each other's waits for memory.
_GROWTH, _STEEPNESS = 24, 8  # How far and how fast cells grow where boxes rule out little.
_SPLIT_SAMPLES = 32  # Sample rows that choose a node's column.


class Tree(NamedTuple):
    nodes: Span
    boxes: Span  # Per node, the least and the greatest coordinates, one stride each.
    cells: Span
    origins: Span  # Per cell, the point that its codes are measured from.
    blocks: Span  # int32 words. A block starts with its rows' positions and a float32 term each.
    block_words: int
    rows: Span  # See CandidatePool.rows.


@inner
def _widest_column(
    sample: Span, members: Span, count: int, step: int, space: MetricSpace, work: Span
) -> int:
    """The column that varies most over every `step`-th member, or -1 if none varies."""
    first, best, most = sample + members[0] * space.stride, -1, 0.0
    n_sampled = (count + step - 1) // step
    for c in range(0, space.width, 8):
        origin = load(first + c, 8)
        sums = squares = full(0, np.float64, 8)
        for i in range(0, count, step):
            offsets = load(sample + (members[i] * space.stride + c), 8) - origin
            offsets = where(offsets == offsets, offsets, 0.0)
            sums += offsets
            squares += offsets * offsets
        store(work, squares - sums * sums / n_sampled)
        for lane in range(8):
            if work[lane] > most:
                best, most = c + lane, work[lane]
    return best


@inner
def _spacing(sample: Span, members: Span, count: int, space: MetricSpace) -> float:
    """The squared distance to the nearest of a few rows, as a share of the usual one.

    Near 0, rows lie in clumps or in few dimensions, and smaller boxes would rule out more. Near
    1, they would not.
    """
    step, shares = maximum(count // 24, 1), 0.0
    for i in range(4):
        own, nearest, logs, others = i * count // 4, np.inf, 0, 0
        a = sample + members[own] * space.stride
        for j in range(0, count, step):
            b, squares = sample + members[j] * space.stride, full(0, np.float64, 8)
            for c in range(0, space.width, 8):
                gaps = maximum(abs(load(a + c, 8) - load(b + c, 8)), 0.0)
                squares += gaps * gaps
            if j != own:
                nearest, others = minimum(total(squares), nearest), others + 1
                logs += view(total(squares), np.int64) >> 20
        shares += nearest / view(logs // others << 20, np.float64) if nearest else 0.0
    return shares / 4


@inline
def _mean(values: Span, members: Span, count: int, stride: int) -> float:
    added, present = 0.0, 0
    for i in range(count):
        value = values[members[i] * stride]
        added += where(value == value, value, 0.0)
        present += value == value
    return added / present


@inline
def _partition(values: Span, members: Span, count: int, stride: int, split: float) -> int:
    left = 0
    for i in range(count):
        member = members[i]
        members[i], members[left] = members[left], member
        left += not values[member * stride] > split
    return left


@kernel
def draw_sample(points: Rows, n_rows: int, space: MetricSpace, sample: Span) -> float:
    """Embed one row from each of equal stretches. Return a `unit` that suits them."""
    count, rows, metric, out = len(sample) - 1, spans(points), spans(space), spans(sample)
    buffer = out + count * metric.stride
    for i in range(count):
        low, high = i * n_rows // count, (i + 1) * n_rows // count
        read_row(rows, low + ((i * 0x61C88647) >> 8) % (high - low), buffer)
        embed_row(metric, buffer, rows.width, out + i * metric.stride, np.inf)
    step = maximum(count // 64, 1) * metric.stride
    typical = typical_offset(out + step, minimum(count, 64) - 1, step, out, step, metric.width)
    exponent = view(typical, np.int64) >> 52 if typical else 1019
    return view(minimum(maximum(2042 - exponent, 23), 2023) << 52, np.float64)


@kernel
def grow(
    sample: Span, space: MetricSpace, leaf_size: int, nodes: Span, cells: Span, work: Span
) -> int:
    """Split at the mean of the widest column down to `leaf_size` sample rows. Return the cells."""
    count, metric, values = len(sample) - 1, spans(space), spans(sample)
    tree, leaves, members = spans(nodes), spans(cells), spans(work)
    stack, depth, n_nodes, n_cells = members + count, 1, 1, 0
    for i in range(count):
        members[i] = i
    for i in range(count * metric.stride):
        values[i] = clamped(values[i] * metric.unit, COORDINATE_LIMIT)
    # Until a node is visited, first and end are its stretch of `members`.
    stack[0], tree[0].parent, tree[0].first, tree[0].end = 0, -1, 0, count
    while depth:
        depth -= 1
        number = stack[depth]
        node = tree[number]
        own, size, left = members + node.first, node.end - node.first, 0
        large = size > leaf_size
        if large and metric.width > 4 and size <= _GROWTH * leaf_size:
            large = size > leaf_size * 2.0 ** (_STEEPNESS * _spacing(values, own, size, metric) - 1)
        if large and n_nodes + 2 <= len(nodes):
            spare = values + count * metric.stride
            step = (size + _SPLIT_SAMPLES - 1) // _SPLIT_SAMPLES
            node.column = _widest_column(values, own, size, step, metric, spare)
            if node.column < 0:
                node.column = _widest_column(values, own, size, 1, metric, spare)
            if node.column >= 0:
                node.split = _mean(values + node.column, own, size, metric.stride)
                left = _partition(values + node.column, own, size, metric.stride, node.split)
        if 0 < left < size:
            low, high = tree[n_nodes], tree[n_nodes + 1]
            low.parent, low.first, low.end = number, node.first, node.first + left
            high.parent, high.first, high.end = number, low.end, node.end
            node.left, node.first = n_nodes, n_cells
            stack[depth], stack[depth + 1] = n_nodes + 1, n_nodes
            depth, n_nodes = depth + 2, n_nodes + 2
        else:
            node.split, node.column, node.left = np.inf, 0, number
            node.first, node.end, leaves[n_cells].node = n_cells, n_cells + 1, number
            n_cells += 1
    for number in range(n_nodes - 1, -1, -1):
        if tree[number].left != number:
            tree[number].end = tree[tree[number].left + 1].end
    return n_cells


@kernel
def locate(
    points: Rows,
    space: MetricSpace,
    nodes: Span,
    first: int,
    last: int,
    home_cells: Span,
    work: Span,
) -> int:
    """Find the cell of rows first to last. Return 1 if any has a NaN, plus 2 for an infinity."""
    rows, metric, tree, cells = spans(points), spans(space), spans(nodes), spans(home_cells)
    buffer = spans(work)
    embedded, faults = buffer + metric.stride, 0
    for start in range(first, last, TOGETHER):
        count = minimum(TOGETHER, last - start)
        at = cells + start
        for i in range(count):
            prefetch(rows.data + ((start + i) * rows.row_bytes + 1024))  # Masked loads do not.
            read_row(rows, start + i, buffer)
            for c in range(0, rows.width, 8):
                values = load(buffer + c, 8)
                if bits(abs(values) < np.inf) != 255:
                    faults |= (bits(values != values) > 0) + 2 * (bits(abs(values) == np.inf) > 0)
            embed_row(metric, buffer, rows.width, embedded + i * metric.stride, COORDINATE_LIMIT)
            at[i] = 0
        moved = 1
        while moved:
            moved = 0
            for i in range(count):
                node = tree[at[i]]
                child = node.left + (embedded[i * metric.stride + node.column] > node.split)
                moved |= child ^ at[i]
                at[i] = child
        for i in range(count):
            at[i] = tree[at[i]].first
    return faults


@kernel
def group(home_cells: Span, starts: Span, order: Span) -> None:
    """Sort row numbers by cell, stably. `starts` comes as zeros, two more than there are cells."""
    cell_of, edges, out = spans(home_cells), spans(starts), spans(order)
    for row in range(len(home_cells)):
        edges[cell_of[row] + 2] += 1
    for cell in range(2, len(starts)):
        edges[cell] += edges[cell - 1]
    for row in range(len(home_cells)):
        cell = cell_of[row] + 1
        out[edges[cell]] = row
        edges[cell] += 1


@kernel
def lay_out(cells: Span, starts: Span) -> tuple[int, int]:
    """Give the cells their rows and blocks. Return the number of blocks, and the largest size."""
    table, edges, blocks, largest = spans(cells), spans(starts), 0, 0
    for number in range(len(cells)):
        cell, size = table[number], edges[number + 1] - edges[number]
        cell.start, cell.size, cell.block = edges[number], size, blocks
        blocks, largest = blocks + (size + BLOCK - 1) // BLOCK, maximum(size, largest)
    return blocks, largest
