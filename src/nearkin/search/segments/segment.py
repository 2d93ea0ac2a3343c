"""An index is a run of segments: rows that were built together, each with its lasting number.

Invariant: numbers rise within a segment and from one to the next, so an engine's order among
tied rows is the index's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.search.arrays import Matrix, Neighbours
from nearkin.search.engines.protocol import Engine
from nearkin.search.engines.radius import RadiusGraph
from nearkin.search.kernels.select.row_filter import GROUPS, MASK, NO_ROW_FILTER, RowFilter
from nearkin.search.kernels.select.selection import NO_ROW
from nearkin.search.runtime.context import RunContext
from nearkin.search.segments.filters import Groups
from nearkin.search.segments.merging import join_graphs, merge_nearest

_PLACES_AT_ONCE = 2**22  # Of the second answer that is held for merging.


class Segment(NamedTuple):
    engine: Engine
    numbers: range | np.ndarray  # Of each of the engine's rows.
    size: int  # How many of them are eligible,
    eligible: np.ndarray | None = None  # and which, unless all are.
    mapped: bool = False  # Its rows are in a file.
    cached: bool = False  # Its codes came from a file, and could make a search miss rows.

    def rows(self) -> np.ndarray:
        """The numbers of the eligible rows."""
        if self.eligible is not None:
            return self.renumbered(np.flatnonzero(self.eligible))
        numbers = self.numbers
        return np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers

    def points(self) -> Matrix:
        """A copy of the eligible rows."""
        return self.engine.points(None if self.eligible is None else np.flatnonzero(self.eligible))

    def own_part(self, values: np.ndarray) -> np.ndarray:
        """Of values by row number, those of the engine's rows."""
        numbers = self.numbers
        return values[slice(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers]

    def places(self, rows: np.ndarray) -> np.ndarray:
        """Where the engine has the rows with these numbers, or -1 for any that is not eligible."""
        numbers = self.numbers
        if isinstance(numbers, range):
            places = rows - numbers.start
            known = (places >= 0) & (places < len(numbers))
        else:
            places = numbers.searchsorted(rows)
            known = numbers.take(places, mode="clip") == rows
        if self.eligible is not None:
            known &= self.eligible.take(places, mode="clip")
        return np.where(known, places, -1)

    def narrowed(self, keep: np.ndarray) -> "Segment":
        """The segment with only those of its eligible rows that a mask keeps."""
        eligible = keep.copy() if self.eligible is None else keep & self.eligible
        size = int(np.count_nonzero(eligible))
        return self if size == self.size else self._replace(size=size, eligible=eligible)

    def renumbered(self, places: np.ndarray) -> np.ndarray:
        """The row numbers at the engine's places, which it may overwrite."""
        if isinstance(self.numbers, range):
            return np.add(places, self.numbers.start, out=places) if self.numbers.start else places
        rows = self.numbers.take(places, mode="clip")
        if places.max(initial=0) >= NO_ROW:
            rows[places >= NO_ROW] = NO_ROW
        return rows

    def row_filter(self, groups: Groups | None, signals: np.ndarray) -> RowFilter:
        row_filter = NO_ROW_FILTER._replace(signals=signals)
        if self.eligible is not None:
            row_filter = row_filter._replace(kinds=MASK, allowed=self.eligible.view(np.uint8))
        if groups is None:
            return row_filter
        return row_filter._replace(
            kinds=row_filter.kinds | GROUPS,
            groups=self.own_part(groups.of_rows),
            query_groups=groups.of_queries,
        )


Segments = tuple[Segment, ...]


def compact_numbers(rows: np.ndarray) -> range | np.ndarray:
    """Rising row numbers, as a range if they have no gaps."""
    return range(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows


def nearest_among(
    segments: Sequence[Segment],
    queries: Matrix,
    k: int,
    groups: Groups | None,
    signals: np.ndarray,
    context: RunContext,
) -> Neighbours:
    """Each query's k nearest eligible rows, with NO_ROW in the places that none is left for."""
    count = queries.shape[0]
    total = sum(segment.size for segment in segments)
    largest, *others = sorted(segments, key=lambda segment: -segment.size)
    row_filter = largest.row_filter(groups, signals)
    share = context.share(largest.size / total)
    if row_filter.kinds or k > largest.size:
        distances, places = largest.engine.on_cpu().search(queries, count, k, share, row_filter)
    else:
        distances, places = largest.engine.search(queries, count, k, share)
    rows = largest.renumbered(places)
    step = _PLACES_AT_ONCE // k + 1
    for segment in others:  # Each need only look as far as the k-th row found so far.
        row_filter = segment.row_filter(groups, signals)
        share = context.share(segment.size / total)
        for first in range(0, count, step):
            part = slice(first, first + step)
            bounds = distances[part, -1].copy()
            part_filter = row_filter._replace(query_groups=row_filter.query_groups[part])
            nearer, places = segment.engine.on_cpu().search(
                queries[part], len(bounds), k, share, part_filter, bounds
            )
            new = nearer, segment.renumbered(places)
            merge_nearest((distances[part], rows[part]), new, context.threads)
    return distances, rows


def within_among(
    segments: Sequence[Segment],
    queries: Matrix,
    radii: np.ndarray,
    shape: tuple[int, int],
    by_row: bool,
    groups: Groups | None,
    signals: np.ndarray,
    context: RunContext,
) -> RadiusGraph:
    """The graph, of this shape, from each query to the eligible rows within its radius."""
    total = sum(segment.size for segment in segments)
    graphs = []
    for segment in segments:
        share = context.share(segment.size / total)
        row_filter = segment.row_filter(groups, signals)
        graph = segment.engine.on_cpu().within(queries, radii, by_row, share, row_filter)
        rows = segment.renumbered(graph.indices.astype(np.int64))
        graphs.append(graph._replace(indices=rows, shape=shape))
    return join_graphs(graphs, by_row) if graphs else RadiusGraph.empty(shape)
