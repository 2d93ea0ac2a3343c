"""Search all rows against each other with each pair bounded once, where a scan is most of the work.

Threads never share a row: the blocks are cut into groups, which meet in rounds as in a tournament.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from nearkin.search.arrays import Neighbours
from nearkin.search.engines.dense import DenseSearcher, batch_for
from nearkin.search.engines.packing import PackedRows, draw_sample
from nearkin.search.inputs import kernel_rows
from nearkin.search.kernels.simd.byte_math import BLOCK
from nearkin.search.kernels.tree import pairs, walk
from nearkin.search.metrics import Metric
from nearkin.search.runtime.context import RunContext
from nearkin.search.runtime.jobs import WORKING_BYTES, find_nearest
from nearkin.search.runtime.threads import run_tasks, split_range, usable_threads

_LEAST_COLUMNS = 48
_LEAST_VALUES = 2**19  # Times the root of k. With fewer, the shortlists cost more than they save.
_ROWS_PER_NEIGHBOUR = 256
_MOST_K = 128
_LEAST_SCREEN = 0.4  # A screen that is narrower, as a share of the columns, saves more than half.
_LEAST_REACHED = 0.75  # Of the rows. Where boxes rule out more, the walk is as quick.
_PILOTS = 24
_LEAST_PROVEN = 0.9  # Of the pilots.
_NEAR_ROWS = 1024  # They are first bounded among themselves, which gives each its first cutoff.
_STARTED_AT_ONCE = 48  # Of those, so that their bounds stay in the cache.
_GROUP_ROWS = 16_384  # At most, so that progress moves.
_SCAN_SHARE = 0.8  # Of the progress.

# Gives each query's k nearest rows themselves, with shape (queries, k, columns).
_Search = Callable[[np.ndarray, int], np.ndarray]
_Blocks = tuple[int, int]  # The first and the end.


def shortlist_length(
    packed: PackedRows,
    metric: Metric,
    k: int,
    context: RunContext,
    search: _Search,
) -> int | None:
    """How many rows each should keep for k neighbours, or None if the walk would be as quick."""
    n_rows, width = packed.distinct, packed.space.width
    k += 1  # Each row finds itself.
    too_few = n_rows < k * _ROWS_PER_NEIGHBOUR or n_rows * width < _LEAST_VALUES * k**0.5
    if not metric.projects or width < _LEAST_COLUMNS or k > _MOST_K or too_few:
        return None
    if packed.screen and packed.screen.projection.width < _LEAST_SCREEN * width:
        return None
    if n_rows < 4 * _NEAR_ROWS * usable_threads(context.threads):
        return None
    room = max(WORKING_BYTES, packed.stored.nbytes)
    lengths = [k + more for more in (k // 2 + 8, k + 16, 2 * k + 32)]
    lengths = [one for one in lengths if 8 * pairs.capacity_for(one) * n_rows <= room]
    return _Pilot(packed, metric, k, lengths, search).shortest_length() if lengths else None


class _Pilot:
    """A few rows searched as usual, with their neighbours in the filter's coordinates."""

    def __init__(
        self,
        packed: PackedRows,
        metric: Metric,
        k: int,
        lengths: list[int],
        search: _Search,
    ) -> None:
        self._packed = packed
        self._metric = metric
        self._lengths = lengths
        rows = packed.stored[:: len(packed.stored) // _PILOTS][:_PILOTS]
        self._queries = self._embedded(rows)
        neighbours = search(rows, lengths[-1])
        self._reaches = self._distances(neighbours[:, k - 1])
        self._cutoffs = [self._distances(neighbours[:, length - 1]) for length in lengths]

    def _embedded(self, rows: np.ndarray) -> np.ndarray:
        sample = draw_sample(np.ascontiguousarray(rows), self._metric, len(rows))[1]
        return sample[:-1] * self._packed.space.unit

    def _distances(self, rows: np.ndarray) -> np.ndarray:
        others = self._embedded(rows)
        if self._metric.signed:
            return -(self._queries * others).sum(axis=1)
        return np.linalg.norm(self._queries - others, axis=1)

    def _reached_share(self) -> float:
        """The share of the rows whose cell's box a pilot reaches."""
        tree = self._packed.tree
        some = tree.cells[:: len(tree.cells) // 64 + 1]
        boxes = tree.boxes.reshape(len(tree.nodes), 2, -1)[
            some["node"], :, : self._packed.space.width
        ]
        lows, highs = boxes[:, 0], boxes[:, 1]  # (cells, columns)
        queries = self._queries[:, None, : lows.shape[1]]
        if self._metric.signed:
            nearest = -np.maximum(queries * lows, queries * highs).sum(axis=2)
        else:
            nearest = np.linalg.norm(queries - queries.clip(lows, highs), axis=2)
        reached = nearest <= self._reaches[:, None]  # (pilots, cells)
        return float(np.average(reached.mean(axis=0), weights=some["distinct"]))

    def shortest_length(self) -> int | None:
        """The first length whose cutoff is beyond nearly every reach, despite the codes' errors."""
        if not self._reached_share() >= _LEAST_REACHED:
            return None
        cells = self._packed.tree.cells
        blur = 2 * np.median(cells["scale"] * cells["error"])
        if self._metric.signed:
            blur *= np.linalg.norm(self._queries, axis=1)
        for length, cutoffs in zip(self._lengths, self._cutoffs, strict=True):
            if np.mean(cutoffs - blur > self._reaches) >= _LEAST_PROVEN:
                return length
        return None


def search_pairs_once(
    packed: PackedRows, metric: Metric, length: int, found: Neighbours, context: RunContext
) -> np.ndarray:
    """Fill in each row's neighbours. Return the positions of those that need the usual search."""
    slot_of = _slots(packed)
    slots = slot_of[packed.tree.rows[:-1] >= 0]
    lists = pairs.make_shortlists(slots, len(packed.tree.blocks) // packed.tree.block_words, length)
    _fill_shortlists(packed, slots, lists, context.share(_SCAN_SHARE))
    proven = np.empty(len(slot_of), np.uint8)

    def conclude(_: object, *arguments: Any) -> int:
        return pairs.conclude(*arguments, lists, slot_of, proven)

    job = DenseSearcher(packed, metric).own_job(conclude)
    job = job._replace(batch=1, cost=length * packed.space.width / 4)
    find_nearest(job, found, context.share(1 - _SCAN_SHARE))
    return np.flatnonzero(proven == 0).astype(np.int32)


def _slots(packed: PackedRows) -> np.ndarray:
    """For each position, the slot in which its row is coded."""
    cells = packed.tree.cells
    coded_before = cells["distinct"].cumsum() - cells["distinct"]
    shifts = np.repeat(cells["block"] * BLOCK - coded_before, cells["size"])
    return (packed.tree.rows[:-1] >= 0).cumsum() - 1 + shifts


def _meetings(groups: list[_Blocks]) -> Iterator[list[tuple[_Blocks, _Blocks]]]:
    """Rounds in which each of an even number of groups meets one other, until all have met."""
    fixed, *circle = groups
    for _ in circle:
        seats = [fixed, *circle]
        yield [(seats[i], seats[-1 - i]) for i in range(len(seats) // 2)]
        circle = circle[1:] + circle[:1]


def _fill_shortlists(
    packed: PackedRows, slots: np.ndarray, lists: pairs.Shortlists, context: RunContext
) -> None:
    space, points = packed.space, kernel_rows(packed.stored)
    threads = usable_threads(context.threads)
    stop = np.zeros(1, np.int64)
    n_groups = 2 * threads * -(-len(slots) // (2 * threads * _GROUP_ROWS))
    starts = [int(slots[first]) // BLOCK for first, _ in split_range(len(slots), n_groups)]
    groups = list(pairwise([*starts, len(lists.cutoffs) // BLOCK]))

    def compare(ours: _Blocks, theirs: _Blocks) -> None:
        first, end = slots.searchsorted(np.multiply(ours, BLOCK))
        starting = ours == theirs
        batch = _STARTED_AT_ONCE if starting else batch_for(space.width)
        table = np.full((batch, starting * (ours[1] - ours[0]) * BLOCK), np.nan, np.float32)
        memory = walk.make_walk(batch, space.width, space.stride, 0)
        index = packed.bound_filter, points, space, packed.tree
        pairs.compare(*index, slots[first:end], theirs, table, memory, lists, stop)

    def compare_within(group: _Blocks) -> None:
        first, end = group
        parts = split_range(end - first, (end - first) * BLOCK // _NEAR_ROWS)
        parts = [(first + low, first + high) for low, high in parts]
        for part in parts:
            compare(part, part)
        for part in parts[:-1]:
            compare(part, (part[1], end))

    def tell(weight: int) -> Callable[[object], None]:
        share = weight * len(packed.stored) / n_groups**2
        return lambda _: context.advance and context.advance(share)

    run_tasks(compare_within, groups, threads, stop, tell(1))
    for meetings in _meetings(groups):
        run_tasks(lambda meeting: compare(*meeting), meetings, threads, stop, tell(2))
