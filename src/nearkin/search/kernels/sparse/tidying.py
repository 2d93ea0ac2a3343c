"""Put the entries of sparse rows in order, and identical rows side by side."""

import numpy as np

from nearkin.search.kernels.jit import inline, kernel
from nearkin.search.kernels.select.sorting import RUN, SPARE, sort
from nearkin.search.kernels.simd.lanes import convert, full, lane_numbers, load, store, total, where
from nearkin.search.kernels.simd.spans import Span, cast, copy, spans
from nearkin.search.kernels.sparse.pairs import Csr

_MIXER = 0x2545F4914F6CDD1D  # Odd, with bits that look random.


def make_sorting_room(longest: int) -> np.ndarray:
    return np.empty((2 + SPARE, longest + 2 * RUN), np.int64)


@inline
def _is_in_order(columns: Span, start: int, end: int) -> bool:
    faults = 0
    for entry in range(start + 1, end):
        faults |= columns[entry - 1] >= columns[entry]
    return not faults


@inline
def _sort_short(columns: Span, values: Span, count: int, spare: Span) -> bool:
    """Sort up to RUN entries by counting the lesser columns. False, and no change, on a repeat."""
    keys = load(columns, RUN, count)
    ranks = full(0, np.int64, RUN)
    for i in range(count):
        ranks += convert(columns[i] < keys, np.int64)
    if total(where(lane_numbers(np.int64, RUN) < count, ranks, 0)) != count * (count - 1) // 2:
        return False
    store(spare, ranks)
    store(spare + RUN, keys)
    store(spare + 2 * RUN, load(values, RUN, count))
    for i in range(count):
        columns[spare[i]] = spare[RUN + i]
        values[spare[i]] = spare[2 * RUN + i]
    return True


@inline
def _sort_long(columns: Span, values: Span, count: int, room: Span, size: int) -> None:
    keys, places, spare = room, room + size, room + 2 * size
    for i in range(count):
        keys[i] = columns[i]
        places[i] = i
    sort(keys, places, count, spare)
    for i in range(count):
        spare[i] = values[places[i]]
    copy(columns, keys, count)
    copy(values, spare, count)


@kernel
def sort_entries(rows: Csr, first: int, last: int, room: Span) -> bool:
    """Order these rows' entries by column, in place. Return whether no row repeats a column."""
    starts, columns, values = spans(rows)
    words = cast(values, np.int64)
    are_distinct = True
    for row in range(first, last):
        start, end = starts[row], starts[row + 1]
        count = end - start
        if count <= RUN and _sort_short(columns + start, words + start, count, spans(room)):
            continue
        if not _is_in_order(columns, start, end):
            _sort_long(columns + start, words + start, count, spans(room), room.shape[1])
            are_distinct &= _is_in_order(columns, start, end)
    return are_distinct


@inline
def row_hash(rows: Csr, row: int) -> int:
    words = cast(rows.values, np.int64)
    digest = 0
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        mixed = (words[entry] + rows.columns[entry] * _MIXER) * _MIXER
        digest += (mixed ^ (mixed >> 29)) * _MIXER
    return digest >> 30


@inline
def _are_equal(rows: Csr, row: int, other: int) -> bool:
    starts, columns, values = rows
    shift = starts[other] - starts[row]
    if starts[other + 1] - starts[row + 1] != shift:
        return False
    for entry in range(starts[row], starts[row + 1]):
        if columns[entry] != columns[entry + shift] or values[entry] != values[entry + shift]:
            return False
    return True


@kernel
def _chain_copies(points: Csr, hashes: Span, latest: Span, following: Span, order: Span) -> None:
    """`latest` is a hash table of a row for each set of copies. It and `following` come as -1."""
    rows, digests, table = spans(points), spans(hashes), spans(latest)
    next_copy, ordered = spans(following), spans(order)
    n_rows, mask = len(following), len(latest) - 1
    for row in range(n_rows - 1, -1, -1):
        bucket = digests[row] & mask
        while table[bucket] >= 0:
            other = table[bucket]
            if digests[other] == digests[row] and _are_equal(rows, row, other):
                break
            bucket = (bucket + 1) & mask
        next_copy[row] = table[bucket]
        table[bucket] = row
    position = 0
    for row in range(n_rows):
        member, inverted = row, 0
        while member >= 0 and next_copy[member] < n_rows:
            ordered[position] = member ^ inverted
            position += 1
            inverted = -1
            later = next_copy[member]
            next_copy[member] = n_rows  # It has its position.
            member = later


def order_with_copies(points: Csr, hashes: np.ndarray) -> np.ndarray:
    """The row numbers, rising, but each followed by its copies, inverted (~). Then one 0."""
    n_rows = len(points.starts) - 1
    latest = np.full(2 ** (2 * n_rows).bit_length(), -1, np.int32)
    order = np.zeros(n_rows + 1, np.int32)
    _chain_copies(points, hashes, latest, np.full(n_rows, -1, np.int32), order)
    return order
