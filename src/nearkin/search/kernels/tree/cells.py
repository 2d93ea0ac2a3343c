"""Pack each cell: copy its rows, measure its box, and code each distinct row for the filter.

Identical rows are stored side by side in row order, and only the first is coded.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.bounds.protocol import BoundFilter
from nearkin.search.kernels.jit import inline, inner, kernel
from nearkin.search.kernels.rows import (
    COORDINATE_LIMIT,
    MetricSpace,
    Rows,
    embed_row,
    prefetch_row,
    read_row,
)
from nearkin.search.kernels.simd.byte_math import BLOCK
from nearkin.search.kernels.simd.lanes import (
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
from nearkin.search.kernels.simd.spans import Record, Span, aligned, cast, copy, spans
from nearkin.search.kernels.tree.kdtree import Tree

ORIGIN_SAMPLES = 27  # Rows that settle a cell's origin: a median of medians of medians of three.
_SPARSENESS = 8  # Slots of the hash table for each row. Collisions cost a mispredicted branch.
_GOLDEN = 0x61C8864680B583EB


class Scratch(NamedTuple):
    """Working memory for packing cells."""

    table: Span  # Open addressing on the hashes: a member + 1, or 0.
    members: Span  # Row numbers.
    hashes: Span
    leaders: Span  # The first member that equals this one.
    places: Span
    values: Span  # Rows of one stride: two buffers, the samples, and their medians.


def make_scratch(largest_cell: int, stride: int) -> Scratch:
    members, hashes, leaders, places = np.empty((4, largest_cell), np.int32)
    values = aligned((2 + ORIGIN_SAMPLES + ORIGIN_SAMPLES // 2) * stride)
    return Scratch(
        np.empty(_SPARSENESS * 2 * largest_cell + 1, np.int32),
        members,
        hashes,
        leaders,
        places,
        values,
    )


@inline
def _copy_and_hash(target: Span, source: Span, size: int) -> int:
    mixed, done = 0, size & -64
    if done:
        lanes = view(lane_numbers(np.int32, 16), np.uint32)
        for at in range(0, done, 64):
            piece = load(source + at, 64)
            store(target + at, piece)
            lanes = (lanes ^ view(piece, np.uint32)) * 0x85EBCA6B
            lanes = lanes ^ (lanes >> 15)
        mixed = total(view(lanes * (2 * view(lane_numbers(np.int32, 16), np.uint32) + 1), np.int64))
    while done < size:
        if size >= 8:  # The last word may overlap the one before.
            done = minimum(done, size - 8)
            eight = load(source + done, 8)
            store(target + done, eight)
            word, done = total(view(eight, np.int64)), done + 8
        else:
            target[done] = source[done]
            word, done = source[done] + 0, done + 1
        mixed = (mixed ^ word ^ (word >> 32)) * _GOLDEN
        mixed ^= mixed >> 29
    return (mixed * _GOLDEN) >> 33 & 0x7FFFFFFF


@inline
def _identical(a: Span, b: Span, size: int) -> bool:
    differ, whole = 0, size & -16
    for at in range(0, whole, 16):
        differ |= bits(load(a + at, 16) != load(b + at, 16))
    for at in range(whole, size):
        differ |= a[at] != b[at]
    return differ == 0


@inner
def _gather(points: Rows, target: Span, count: int, scratch: Scratch) -> int:
    """Copy the members, and find each one's leader. Return the number of leaders."""
    size, slots, distinct = points.row_bytes, 1, 0
    ahead = 24 if size <= 128 else 4
    for i in range(count):
        prefetch_row(points, scratch.members[minimum(i + ahead, count - 1)])
        source = points.data + scratch.members[i] * size
        scratch.hashes[i] = _copy_and_hash(target + i * size, source, size)
    while slots < _SPARSENESS * count:
        slots *= 2
    for slot in range(slots):
        scratch.table[slot] = 0
    for i in range(count):
        slot = scratch.hashes[i] & (slots - 1)
        while True:
            other = scratch.table[slot] - 1
            if other < 0:
                break
            alike = scratch.hashes[other] == scratch.hashes[i]
            if alike and _identical(target + i * size, target + other * size, size):
                break
            slot = (slot + 1) & (slots - 1)
        scratch.leaders[i] = i if other < 0 else other
        scratch.table[slot] = scratch.leaders[i] + 1
        distinct += other < 0
    return distinct


@inline
def _group_copies(points: Rows, stored: Rows, rows: Span, cell: Record, scratch: Scratch) -> None:
    """Store the members again, each behind its leader. Put the leaders' positions in `leaders`."""
    for i in range(cell.size):
        scratch.places[i] = 0
        scratch.places[scratch.leaders[i]] += 1
    end, coded, size = cell.start, 0, points.row_bytes
    for i in range(cell.size):
        leader, row = scratch.leaders[i], scratch.members[i]
        if leader == i:
            copies = scratch.places[i]
            scratch.places[i] = scratch.leaders[coded] = end
            end, coded = end + copies, coded + 1
        position = scratch.places[leader]
        scratch.places[leader] += 1
        rows[position] = row if leader == i else ~row
        copy(stored.data + position * size, points.data + row * size, size)


@inner
def _embed_into_box(
    rows: Rows, position: int, space: MetricSpace, buffer: Span, out: Span, box: Span
) -> None:
    read_row(rows, position, buffer)
    embed_row(space, buffer, rows.width, out, COORDINATE_LIMIT)
    for c in range(0, space.width, 8):
        # A NaN could be anywhere. Adding zero keeps LLVM from masked stores, which AMD runs slowly.
        values, high = load(out + c, 8), box + (space.stride + c)
        store(box + c, minimum(maximum(values, -COORDINATE_LIMIT), load(box + c, 8)) + 0.0)
        store(high, maximum(minimum(values, COORDINATE_LIMIT), load(high, 8)) + 0.0)


@inline
def _find_origin(space: MetricSpace, samples: Span, origin: Span) -> None:
    """A centre that no outlier can drag away."""
    stride, count = space.stride, ORIGIN_SAMPLES + ORIGIN_SAMPLES // 2
    for i in range(ORIGIN_SAMPLES, count):
        three = samples + 3 * (i - ORIGIN_SAMPLES) * stride
        for c in range(0, space.width, 8):
            a, b = load(three + c, 8), load(three + (stride + c), 8)
            median = maximum(
                minimum(a, b), minimum(maximum(a, b), load(three + (2 * stride + c), 8))
            )
            median = where(median == median, median, where(a == a, a, b))
            store(samples + (i * stride + c), median)
    for c in range(0, space.width, 8):
        median = load(samples + ((count - 1) * stride + c), 8)
        store(origin + c, where(median == median, median, 0.0))


@inline
def _code_cell(
    bound_filter: BoundFilter,
    rows: Rows,
    space: MetricSpace,
    tree: Tree,
    number: int,
    work: Scratch,
) -> None:
    """Measure a cell's box, and code its distinct rows, which are those of `rows` at `leaders`."""
    stride, cell = space.stride, tree.cells[number]
    row, embedded, samples = work.values, work.values + stride, work.values + 2 * stride
    origin, box = tree.origins + number * stride, tree.boxes + cell.node * 2 * stride
    blocks = tree.blocks + cell.block * tree.block_words
    for c in range(stride):
        box[c], box[stride + c] = np.inf, -np.inf
    for i in range(ORIGIN_SAMPLES):
        position = work.leaders[(i * 10 % ORIGIN_SAMPLES) * cell.distinct // ORIGIN_SAMPLES]
        _embed_into_box(rows, position, space, row, samples + i * stride, box)
    _find_origin(space, samples, origin)
    bound_filter.open_cell(cell, origin, box, samples, ORIGIN_SAMPLES, space)
    for i in range(cell.distinct):
        slot = blocks + (i // BLOCK * tree.block_words)
        if i % BLOCK == 0:  # Lanes that no row fills are infinitely far.
            store(cast(slot + BLOCK, np.float32), full(np.inf, np.float32, BLOCK))
        slot[i % BLOCK] = work.leaders[i]
        _embed_into_box(rows, work.leaders[i], space, row, embedded, box)
        bound_filter.encode(cell, origin, embedded, space.width, slot, i % BLOCK, row)
    bound_filter.close_cell(cell, blocks, tree.block_words)


@kernel
def pack(
    bound_filter: BoundFilter,
    points: Rows,
    stored: Rows,
    space: MetricSpace,
    tree: Tree,
    first: int,
    last: int,
    scratch: Scratch,
) -> int:
    """Pack cells first to last, whose members are in tree.rows. Return their distinct rows."""
    source, target, index, work = spans(points), spans(stored), spans(tree), spans(scratch)
    distinct = 0
    for number in range(first, last):
        cell = index.cells[number]
        copy(work.members, index.rows + cell.start, cell.size)
        cell.distinct = _gather(
            source, target.data + cell.start * target.row_bytes, cell.size, work
        )
        distinct += cell.distinct
        if cell.distinct < cell.size:
            _group_copies(source, target, index.rows, cell, work)
        else:
            for i in range(cell.size):
                work.leaders[i] = cell.start + i
        _code_cell(bound_filter, target, spans(space), index, number, work)
    return distinct


@kernel
def pack_screen(
    bound_filter: BoundFilter,
    projected: Rows,
    space: MetricSpace,
    screen: Tree,
    first: int,
    last: int,
    scratch: Scratch,
) -> None:
    """Code the projections of cells first to last, lane for lane as `pack` coded their rows."""
    index, work = spans(screen), spans(scratch)
    for number in range(first, last):
        cell, count = index.cells[number], 0
        for position in range(cell.start, cell.start + cell.size):
            if index.rows[position] >= 0:
                work.leaders[count] = index.rows[position]
                prefetch_row(spans(projected), index.rows[position])
                count += 1
        _code_cell(bound_filter, spans(projected), spans(space), index, number, work)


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
