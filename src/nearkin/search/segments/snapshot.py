"""The rows of an index at one moment, and when their segments are built anew.

A change makes a new snapshot, so a search under way keeps the one it began with. A snapshot's
segments are only ever replaced by others that give the same answers.

Searching many segments, or past rows that are not eligible, wastes time. Once the waste would
have paid for a new build, the snapshot makes one. It does not wait for that where many changes can
share the cost, and searches are much the slower for them.
"""

from collections.abc import Callable
from threading import Lock
from typing import TypeVar

import numpy as np

from nearkin.forks import cached_property, fork_safe_lock
from nearkin.search import frames, inputs
from nearkin.search.arrays import Matrix
from nearkin.search.kernels.select.row_filter import BUDGET, make_signals
from nearkin.search.numbering import compact_numbers
from nearkin.search.runtime.context import RunContext
from nearkin.search.runtime.jobs import NEIGHBOUR_COST, OverBudget
from nearkin.search.runtime.threads import Threads
from nearkin.search.segments.catalog import Catalog
from nearkin.search.segments.segment import Segment, Segments
from nearkin.search.segments.spec import IndexSpec
from nearkin.search.whole_numbers import check_whole_numbers

Result = TypeVar("Result")
Ask = Callable[[Segments, np.ndarray, RunContext], Result]  # The array is a row filter's signals.

_CALL_COST = 6e4  # Rough nanoseconds to call an engine,
SINGLE_CALL_COST = 4e3  # to ask it one query in the short way,
REJECTION_COST = 10  # and to turn down a row.
# With a recall, a build takes several times as long, and a search wastes several times less.
_CLUSTERING_COST = 32
_MOST_REMOVED = 1 / 6  # Of a segment.
_MANY_CHANGES = 1 / 8  # Of the rows.
_MUCH_SLOWER = 1 / 8  # Of a search's time.
_MOST_MAPPED_VALUES = 2**24  # No more than this is ever copied from a file into memory.


class Snapshot:
    def __init__(
        self,
        spec: IndexSpec,
        segments: Segments,
        issued: int,
        catalog: Catalog,
        waste: float = 0,
        changed: int = 0,
    ) -> None:
        """`issued` row numbers have been given out, and `changed` rows have come or gone."""
        self.spec = spec
        self.issued = issued
        self.catalog = catalog
        self._waste = waste
        self._changed = changed
        self.segments = tuple([segment for segment in segments if segment.size])
        self.size = sum([segment.size for segment in segments])
        self._last_view: tuple[np.ndarray, Snapshot] | None = None

    def plain_segment(self) -> Segment | None:
        """The segment whose engine answers for the snapshot with no filter, if one does."""
        if len(segments := self.segments) != 1 or segments[0].eligible is not None:
            return None
        # The GPU may answer with tensors, which cannot be renumbered.
        return segments[0] if self.spec.device == "cpu" or self.size == self.issued else None

    def rows(self) -> np.ndarray:
        return np.concatenate([np.empty(0, np.int64), *(part.rows() for part in self.segments)])

    def rows_spanned(self) -> int:
        """One more than the highest row number in use."""
        if not self.segments:
            return 0
        last = self.segments[-1]
        highest = -1 if last.eligible is None else -1 - int(last.eligible[::-1].argmax())
        return int(last.numbers[highest]) + 1

    def points(self) -> Matrix:
        parts = [segment.points() for segment in self.segments]
        return self.spec.stacked(parts, self.catalog.stored_type)

    def points_of(self, rows: np.ndarray) -> Matrix:
        """A copy of the rows with these distinct, rising numbers."""
        parts = []
        for segment in self.segments:
            low, high = rows.searchsorted([segment.numbers[0], segment.numbers[-1] + 1])
            if low < high:
                parts.append(segment.points_of(rows[low:high]))
        return self.spec.stacked(parts, self.catalog.stored_type)

    def holds(self, rows: np.ndarray) -> np.ndarray:
        """For each number, whether its row is here."""
        held = np.zeros(len(rows), bool)
        for segment in self.segments:
            held |= segment.places(rows) >= 0
        return held

    def why_absent(self, row: int) -> str:
        cause = "was removed already" if 0 <= row < self.issued else "was never in the index"
        return f"Row {row} {cause}"

    def as_queries(self, data: object, name: str = "queries") -> Matrix:
        """The user's rows as a matrix with the columns of these."""
        data = frames.in_order(data, self.catalog.columns, name)
        matrix = inputs.as_queries(data, self.spec.width, name)
        check_whole_numbers(data, matrix, name, self.spec.metric)
        return matrix

    def with_added(self, matrix: Matrix, catalog: Catalog, threads: Threads) -> "Snapshot":
        """With these checked rows too, which the catalog knows already.

        Segments stay at least twice as large as the next, so each row is built log n times.
        The latest few rows wait for their tree, since they are quicker to scan than to build.
        """
        spec = self.spec
        count = matrix.shape[0]
        kept = list(self.segments)
        if self.size + count > inputs.MOST_ROWS and not any(part.mapped for part in kept):
            raise ValueError(f"An index in memory holds {inputs.MOST_ROWS:,} rows. Split the rows.")
        issued = self.issued + count
        changed = self._changed + count
        if kept and (extended := kept[-1].extended(matrix, self.issued)):
            # No build can spare the next search a look at the rows that came after it.
            waste = max(self._waste - SINGLE_CALL_COST, 0)
            return Snapshot(spec, (*kept[:-1], extended), issued, catalog, waste, changed)
        # The new segment takes in the last ones.
        rows = [np.arange(self.issued, issued)]
        matrices = [matrix]
        size = count
        while kept and kept[-1].is_merged_into(size):
            last = kept.pop()
            rows.insert(0, last.rows())
            matrices.insert(0, last.points())
            size += last.size
        new = spec.build(spec.stacked(matrices), compact_numbers(np.concatenate(rows)), threads)
        waste = self._waste if kept else 0
        return Snapshot(spec, (*kept, new), issued, catalog, waste, changed)

    def without(self, rows: np.ndarray, threads: Threads) -> "Snapshot":
        """A segment is built anew, which frees their memory, once enough of its rows are gone."""
        segments = []
        unknown = np.ones(len(rows), bool)
        waste = self._waste
        for segment in self.segments:
            places = segment.places(rows)
            if (own := places >= 0).any():
                unknown &= ~own
                keep = np.ones(len(segment.numbers), bool)
                keep[places[own]] = False
                segment = segment.narrowed(keep)
                if 0 < segment.size <= (1 - _MOST_REMOVED) * len(keep) and not segment.mapped:
                    segment = self.spec.rebuilt([segment], threads)
                    waste = 0
            segments.append(segment)
        if unknown.any():
            cause = self.why_absent(rows[unknown][0])
            raise ValueError(f"{cause}, so none was removed. Give numbers in index.rows.")
        changed = self._changed + len(rows)
        return Snapshot(self.spec, tuple(segments), self.issued, self.catalog, waste, changed)

    def narrowed(self, mask: np.ndarray) -> "Snapshot":
        """A view of the rows that a mask, by row number, allows."""
        segments = tuple(part.narrowed(part.own_part(mask)) for part in self.segments)
        return Snapshot(self.spec, segments, self.issued, self.catalog)

    def indexed_apart(self, rows: np.ndarray, threads: Threads) -> "Snapshot":
        """A view of a few rising rows, with a small exact index of its own."""
        spec = self.spec._replace(device="cpu", recall=None)
        segment = spec.build(self.points_of(rows), rows, threads)
        return Snapshot(spec, (segment,), self.issued, self.catalog)

    def allowing(self, mask: np.ndarray) -> "Snapshot":
        """As `narrowed`. The last view is kept, since a mask is often used again."""
        last = self._last_view
        if last is None or not np.array_equal(last[0], mask):
            view = self.narrowed(mask)
            if view.size == self.size:
                return self
            last = self._last_view = mask.copy(), view
        return last[1]

    def run_search(
        self,
        ask: Ask[Result],
        count: int,
        k: int,
        grouped: bool,
        context: RunContext,
    ) -> Result:
        """Return ask(segments, signals, context), for `count` queries that want about k rows each.

        A mask can stand in the way of queries far more than its share of the rows suggests. So
        the search is given a budget for rows that it turns down, and starts again if that runs out.
        """
        kept, fragmented = self._split(self.segments)
        if not fragmented:
            return ask(self.segments, make_signals(), context)
        size = sum(part.size for part in fragmented)
        waste = self._expected_waste(fragmented, count, k)
        if self.spec.approximates(sum(len(part.numbers) for part in fragmented)):
            # New cells give other answers, so the request alone decides, and they are not kept.
            segments = self.segments
            if waste > _CLUSTERING_COST * self.spec.build_cost(size) and not context.exact:
                segments = (*kept, self.spec.rebuilt(fragmented, context.threads))
            return ask(segments, make_signals(), context)
        self._waste += waste
        allowance = self.spec.build_cost(size)
        needed = _CALL_COST + count * (self.spec.search_cost(size) + NEIGHBOUR_COST * k)
        overdue = self._changed > _MANY_CHANGES * size and waste > _MUCH_SLOWER * needed
        if self._waste < allowance and not overdue and self.spec.device == "cpu":
            # Rows of a query's own group have to be turned down, however the segments are built.
            signals = make_signals(np.inf if grouped else allowance / REJECTION_COST)
            budget = signals[BUDGET]
            told: list[float] = []  # Progress, to take back if the search starts again.
            try:
                result = ask(self.segments, signals, _recorded(context, told))
            except OverBudget:
                if context.advance:
                    context.advance(-sum(told))
            else:
                self._waste += 0 if grouped else float(budget - signals[BUDGET]) * REJECTION_COST
                return result
        self._compact(context.threads)
        return ask(self.segments, make_signals(), context)

    def note_waste(self, waste: float, threads: Threads) -> None:
        """For a search that ran by itself: build anew once the waste would have paid for that."""
        self._waste += waste
        if self._waste > self.spec.build_cost(self.size):
            self._compact(threads)
            self._waste = 0

    def _split(self, segments: Segments) -> tuple[Segments, Segments]:
        """The segments that stay as they are, and those that one new segment would improve on."""
        mapped = tuple(segment for segment in segments if segment.mapped)  # These come first.
        values = sum(segment.size for segment in mapped) * (self.spec.width + 16)
        kept = mapped if values > _MOST_MAPPED_VALUES else ()
        rest = segments[len(kept) :]
        return (segments, ()) if len(rest) == 1 and rest[0].eligible is None else (kept, rest)

    def _expected_waste(self, segments: Segments, count: int, k: int) -> float:
        """How much longer the search takes than it would in one segment of the eligible rows."""
        size = sum(part.size for part in segments)
        each = -self.spec.search_cost(size) - NEIGHBOUR_COST * k
        for segment in segments:
            built = len(segment.numbers)
            each += self.spec.search_cost(built) + NEIGHBOUR_COST * k
            if segment.eligible is not None:  # Every row that is met has to be looked up.
                each += NEIGHBOUR_COST * min(k / segment.size, 1) * built
        return count * each + _CALL_COST * (len(segments) - 0.5)

    @cached_property
    def _building(self) -> "Lock":
        """Few snapshots need it. Two threads that each make one only do the same work twice."""
        return fork_safe_lock()

    def _compact(self, threads: Threads) -> None:
        if not self._building.acquire(blocking=False):
            return  # Another thread is at it, and the old segments give the same answers.
        try:
            kept, fragmented = self._split(self.segments)
            if fragmented:
                self.segments = (*kept, self.spec.rebuilt(fragmented, threads))
                self._waste = self._changed = 0
        finally:
            self._building.release()


def _recorded(context: RunContext, told: list[float]) -> RunContext:
    if (advance := context.advance) is None:
        return context

    def record(more: float) -> None:
        told.append(more)
        advance(more)

    return context._replace(advance=record)
