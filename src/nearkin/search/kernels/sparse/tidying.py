"""Put the entries of sparse rows in order, and identical rows side by side."""

import numpy as np

from nearkin.search.kernels.jit import inline, kernel
from nearkin.search.kernels.select.sorting import RUN, SPARE, sort
from nearkin.search.kernels.simd.spans import Span, cast, spans
from nearkin.search.kernels.sparse.pairs import Csr

_MIXER = 0x2545F4914F6CDD1D


def make_sorting_room(longest: int) -> np.ndarray:
    return np.empty((2 + SPARE, longest + 2 * RUN), np.int64)


@kernel
def sort_entries(rows: Csr, first: int, last: int, room: Span) -> None:
    """Order these rows' entries by column, in place. Repeated columns keep their order."""
    starts, columns, values = spans(rows)
    keys = spans(room)
    places = keys + room.shape[1]
    spare = places + room.shape[1]
    in_order = cast(spare, np.float64)
    for row in range(first, last):
        start = starts[row]
        count = starts[row + 1] - start
        for i in range(count):
            keys[i] = columns[start + i]
            places[i] = start + i
        sort(keys, places, count, spare)
        for i in range(count):
            in_order[i] = values[places[i]]
        for i in range(count):
            columns[start + i] = keys[i]
            values[start + i] = in_order[i]


@inline
def _hash(rows: Csr, row: int) -> int:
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
def _chain_copies(points: Csr, latest: Span, following: Span, order: Span) -> None:
    """`latest` is a hash table of the last row of each kind. It and `following` come as -1."""
    rows, table = spans(points), spans(latest)
    next_copy, ordered = spans(following), spans(order)
    n_rows, mask = len(following), len(latest) - 1
    for row in range(n_rows - 1, -1, -1):
        bucket = _hash(rows, row) & mask
        while table[bucket] >= 0 and not _are_equal(rows, row, table[bucket]):
            bucket = (bucket + 1) & mask
        next_copy[row] = table[bucket]
        table[bucket] = row
    position = 0
    for row in range(n_rows):
        copy, inverted = row, 0
        while copy >= 0 and next_copy[copy] < n_rows:
            ordered[position] = copy ^ inverted
            position += 1
            inverted = -1
            later = next_copy[copy]
            next_copy[copy] = n_rows  # It has its position.
            copy = later


def order_with_copies(points: Csr) -> np.ndarray:
    """The row numbers, rising, but each followed by its copies, inverted (~). Then one 0."""
    n_rows = len(points.starts) - 1
    latest = np.full(2 ** (2 * n_rows).bit_length(), -1, np.int32)
    order = np.zeros(n_rows + 1, np.int32)
    _chain_copies(points, latest, np.full(n_rows, -1, np.int32), order)
    return order
