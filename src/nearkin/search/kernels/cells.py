"""Pack each cell: copy its rows, measure its box, and code each distinct row for the filter.

Identical rows are stored side by side in row order, and only the first is coded.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.search.kernels.byte_math import BLOCK
from nearkin.search.kernels.jit import inline, inner, kernel
from nearkin.search.kernels.lanes import (
    bits,
    full,
    lane_numbers,
    load,
    maximum,
    minimum,
    store,
    total,
    view,
    where,
)
from nearkin.search.kernels.rows import (
    COORDINATE_LIMIT,
    Rows,
    Space,
    embed_row,
    prefetch_row,
    read_row,
)
from nearkin.search.kernels.spans import Record, Span, cast, copy, spans
from nearkin.search.kernels.tree import Tree

WITNESSES = 27  # Rows that settle a cell's origin: a median of medians of medians of three.


class Bench(NamedTuple):
    """Working memory for packing cells."""

    table: Span  # Open addressing: (hash, member + 1).
    members: Span
    leaders: Span  # The first member that equals this one.
    places: Span
    values: Span  # Rows of one stride: two buffers, the witnesses, and their medians.


def make_bench(largest_cell: int, stride: int) -> Bench:
    members, leaders, places = np.empty((3, largest_cell), np.int32)
    values = np.empty((2 + WITNESSES + WITNESSES // 2) * stride)
    return Bench(np.empty(8 * largest_cell + 8, np.int32), members, leaders, places, values)


@inline
def _hash(row: Span, width: int) -> int:
    mixed = view(lane_numbers(np.int32, 16), np.uint32) * 0x9E3779B1
    for c in range(0, width, 8):
        mixed = (mixed ^ view(load(row + c, 8), np.uint32)) * 0x85EBCA6B
        mixed = mixed ^ (mixed >> 15)
    return ((total(mixed * mixed + mixed * 0x2C1B3C6D) * 0x61C8864680B583EB) >> 33) & 0x7FFFFFFF


@inline
def _identical(a: Span, b: Span, width: int) -> bool:
    differ = 0
    for c in range(0, width, 8):
        differ |= bits(load(cast(a, np.int64) + c, 8) != load(cast(b, np.int64) + c, 8))
    return differ == 0


@inner
def _survey(points: Rows, space: Space, size: int, box: Span, bench: Bench) -> int:
    """Find each member's leader and each leader's number of copies, and the box of them all."""
    row, other, slots, distinct = bench.values, bench.values + space.stride, 2, 0
    while slots < 2 * size:
        slots *= 2
    for slot in range(2 * slots):
        bench.table[slot] = 0
    for c in range(space.stride):
        box[c], box[space.stride + c] = np.inf, -np.inf
    for i in range(size):
        prefetch_row(points, bench.members[minimum(i + 8, size - 1)])
        read_row(points, bench.members[i], row)
        mark = _hash(row, points.width)
        slot = mark & (slots - 1)
        while bench.table[2 * slot + 1]:
            if bench.table[2 * slot] == mark:
                read_row(points, bench.members[bench.table[2 * slot + 1] - 1], other)
                if _identical(row, other, points.width):
                    break
            slot = (slot + 1) & (slots - 1)
        if not bench.table[2 * slot + 1]:
            bench.table[2 * slot], bench.table[2 * slot + 1], bench.places[i] = mark, i + 1, 0
            distinct += 1
            embed_row(space, row, points.width, other, COORDINATE_LIMIT)
            for c in range(0, space.width, 8):  # A gap could be anywhere.
                values, high = load(other + c, 8), box + (space.stride + c)
                known = values == values
                store(box + c, minimum(where(known, values, -COORDINATE_LIMIT), load(box + c, 8)))
                store(high, maximum(where(known, values, COORDINATE_LIMIT), load(high, 8)))
        leader = bench.table[2 * slot + 1] - 1
        bench.leaders[i] = leader
        bench.places[leader] += 1
    return distinct


@inline
def _store_rows(points: Rows, stored: Rows, rows: Span, cell: Record, bench: Bench) -> None:
    """Copy the members into place, and leave the leaders' positions in `bench.leaders`."""
    end, coded = cell.start, 0
    for i in range(cell.size):
        leader, row = bench.leaders[i], bench.members[i]
        if leader == i:
            copies = bench.places[i]
            bench.places[i] = bench.leaders[coded] = end
            end, coded = end + copies, coded + 1
        position = bench.places[leader]
        bench.places[leader] += 1
        rows[position] = row if leader == i else ~row
        size = points.row_bytes
        copy(stored.data + position * size, points.data + row * size, size)


@inline
def _find_origin(space: Space, witnesses: Span, origin: Span) -> None:
    """A centre that no outlier can drag away."""
    stride, count = space.stride, WITNESSES + WITNESSES // 2
    for i in range(WITNESSES, count):
        three = witnesses + 3 * (i - WITNESSES) * stride
        for c in range(0, space.width, 8):
            a, b = load(three + c, 8), load(three + (stride + c), 8)
            median = maximum(
                minimum(a, b), minimum(maximum(a, b), load(three + (2 * stride + c), 8))
            )
            median = where(median == median, median, where(a == a, a, b))
            store(witnesses + (i * stride + c), median)
    for c in range(0, space.width, 8):
        median = load(witnesses + ((count - 1) * stride + c), 8)
        store(origin + c, where(median == median, median, 0.0))


@kernel
def pack(
    kit: Any,
    points: Rows,
    stored: Rows,
    space: Space,
    tree: Tree,
    first: int,
    last: int,
    bench: Bench,
) -> int:
    """Pack cells first to last, whose members are in tree.rows. Return their distinct rows."""
    source, target, metric, index, work = (
        spans(points), spans(stored), spans(space), spans(tree), spans(bench),
    )  # fmt: skip
    stride, distinct = metric.stride, 0
    row, embedded, witnesses = work.values, work.values + stride, work.values + 2 * stride
    for number in range(first, last):
        cell, origin = index.cells[number], index.origins + number * stride
        box, blocks = (
            index.boxes + cell.node * 2 * stride,
            index.blocks + cell.block * index.block_words,
        )
        copy(work.members, index.rows + cell.start, cell.size)
        cell.distinct = _survey(source, metric, cell.size, box, work)
        distinct += cell.distinct
        if cell.size == 0:
            continue
        _store_rows(source, target, index.rows, cell, work)
        for i in range(WITNESSES):
            read_row(target, work.leaders[(i * 10 % WITNESSES) * cell.distinct // WITNESSES], row)
            embed_row(metric, row, target.width, witnesses + i * stride, COORDINATE_LIMIT)
        _find_origin(metric, witnesses, origin)
        kit.open_cell(cell, origin, box, witnesses, WITNESSES, metric)
        for i in range(cell.distinct):
            slot = blocks + (i // BLOCK * index.block_words)
            if i % BLOCK == 0:  # Lanes that no row fills are infinitely far.
                store(cast(slot + BLOCK, np.float32), full(np.inf, np.float32, BLOCK))
            slot[i % BLOCK] = work.leaders[i]
            read_row(target, work.leaders[i], row)
            embed_row(metric, row, target.width, embedded, COORDINATE_LIMIT)
            kit.encode(cell, origin, embedded, metric.width, slot, i % BLOCK, row)
        kit.close_cell(cell, blocks, index.block_words)
    return distinct


@kernel
def join_boxes(tree: Tree, stride: int) -> None:
    """Give each inner node the box around its children's."""
    nodes, boxes = spans(tree.nodes), spans(tree.boxes)
    for number in range(len(tree.nodes) - 1, -1, -1):
        if nodes[number].left != number:
            box, left = boxes + number * 2 * stride, boxes + nodes[number].left * 2 * stride
            for c in range(0, 2 * stride, 8):
                a, b = load(left + c, 8), load(left + (2 * stride + c), 8)
                store(box + c, minimum(a, b) if c < stride else maximum(a, b))
