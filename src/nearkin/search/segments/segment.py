"""An index is a run of segments: rows that were built together, each with its lasting number.

Invariant: numbers rise within a segment and from one to the next, so an engine's order among
tied rows is the index's.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.arrays import Matrix, Neighbours
from nearkin.search.engines.protocol import Engine
from nearkin.search.engines.radius import PairOrder, RadiusGraph
from nearkin.search.kernels.select.row_filter import GROUPS, MASK, NO_ROW_FILTER, RowFilter
from nearkin.search.kernels.select.selection import NO_ROW
from nearkin.search.numbering import Numbers, as_array, places_among
from nearkin.search.runtime.context import RunContext
from nearkin.search.segments.filters import Groups
from nearkin.search.segments.merging import join_graphs, merge_nearest

_PLACES_AT_ONCE = 2**22  # Of the second answer that is held for merging.


class Segment(NamedTuple):
    engine: Engine
    numbers: Numbers  # Of each of the engine's rows.
    size: int  # How many of them are eligible,
    eligible: np.ndarray | None = None  # and which, unless all are.
    mapped: bool = False  # Its rows are in a file.
    cached: bool = False  # Its codes came from a file, and could make a search miss rows.

    def rows(self) -> np.ndarray:
        """The numbers of the eligible rows."""
        if self.eligible is not None:
            return self.renumbered(np.flatnonzero(self.eligible))
        return as_array(self.numbers)

    def points(self) -> Matrix:
        """A copy of the eligible rows."""
        return self.engine.points(None if self.eligible is None else np.flatnonzero(self.eligible))

    def own_part(self, values: np.ndarray) -> np.ndarray:
        """Of values by row number, those of the engine's rows."""
        numbers = self.numbers
        return values[slice(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers]

    def places(self, rows: np.ndarray) -> np.ndarray:
        """Where the engine has the rows with these numbers, or -1 for any that is not eligible."""
        places = places_among(self.numbers, rows)
        return places if self.eligible is None else np.where(self.eligible[places], places, -1)

    def points_of(self, rows: np.ndarray) -> Matrix:
        """A copy of those of the rows, which are distinct and rise, that are eligible here."""
        places = self.places(rows)
        places = places[places >= 0]
        return self.points() if len(places) == self.size else self.engine.on_cpu().points(places)

    def extended(self, matrix: Matrix, first_row: int) -> "Segment | None":
        """The segment with the next rows too, if its engine can take them without a build."""
        numbers = self.numbers
        is_run = self.eligible is None and isinstance(numbers, range) and numbers.stop == first_row
        if not (is_run and (engine := self.engine.extended(matrix))):
            return None
        size = self.size + len(matrix)
        return Segment(engine, range(first_row - self.size, first_row + len(matrix)), size)

    def is_merged_into(self, n_rows: int) -> bool:
        """Whether a new segment of so many rows, which follows this one, should take it in."""
        return not self.mapped and (self.size < 2 * n_rows or self.engine.is_few)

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

    def renumbered_graph(self, graph: RadiusGraph, issued: int) -> RadiusGraph:
        """The engine's graph with a column for each of `issued` row numbers."""
        rows = self.renumbered(graph.indices.astype(np.int64))
        return graph._replace(indices=rows, shape=(graph.shape[0], issued))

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


def nearest_among(
    queries: Matrix,
    bounds: np.ndarray | None,
    groups: Groups | None,
    k: int,
    segments: Segments,
    signals: np.ndarray,
    context: RunContext,
) -> Neighbours:
    """Each query's k nearest eligible rows, with NO_ROW in the places that none is left for.

    Rows beyond a query's bound may be left out.
    """
    count = queries.shape[0]
    (largest, share), *others = sorted(_shares(segments, context), key=lambda one: -one[0].size)
    row_filter = largest.row_filter(groups, signals)
    if row_filter.kinds or k > largest.size:
        engine = largest.engine.on_cpu()
        distances, places = engine.search(queries, count, k, share, row_filter, bounds)
    else:
        distances, places = largest.engine.search(queries, count, k, share, bounds=bounds)
    rows = largest.renumbered(places)
    step = _PLACES_AT_ONCE // k + 1
    for segment, share in others:  # Each need only look as far as the k-th row found so far.
        row_filter = segment.row_filter(groups, signals)
        for first in range(0, count, step):
            part = slice(first, first + step)
            kth = distances[part, -1]
            limits = kth.copy() if bounds is None else np.fmin(kth, bounds[part])
            part_filter = row_filter.for_queries(part)
            nearer, places = segment.engine.on_cpu().search(
                queries[part], len(limits), k, share, part_filter, limits
            )
            new = nearer, segment.renumbered(places)
            merge_nearest((distances[part], rows[part]), new, context.threads)
    return distances, rows


def within_among(
    queries: Matrix,
    radii: np.ndarray,
    shape: tuple[int, int],
    order: PairOrder,
    groups: Groups | None,
    segments: Segments,
    signals: np.ndarray,
    context: RunContext,
) -> RadiusGraph:
    """The graph, of this shape, from each query to the eligible rows within its radius."""
    graphs = []
    for segment, share in _shares(segments, context):
        row_filter = segment.row_filter(groups, signals)
        graph = segment.engine.on_cpu().within(queries, radii, order, share, row_filter)
        graphs.append(segment.renumbered_graph(graph, shape[1]))
    return join_graphs(graphs, order)


def count_among(
    queries: Matrix,
    radii: np.ndarray,
    own: np.ndarray | None,
    groups: Groups | None,
    segments: Segments,
    signals: np.ndarray,
    context: RunContext,
) -> np.ndarray:
    """How many eligible rows are within each query's radius, its `own` row aside."""
    counts = np.zeros(len(radii), np.int64)
    for segment, share in _shares(segments, context):
        row_filter = segment.row_filter(groups, signals)
        own_places = None if own is None else segment.places(own)
        counts += segment.engine.on_cpu().count(queries, radii, share, row_filter, own_places)
    return counts


def _shares(segments: Segments, context: RunContext) -> list[tuple[Segment, RunContext]]:
    """Each segment, with the context for its share of the work."""
    total = sum(segment.size for segment in segments)
    return [(segment, context.share(segment.size / total)) for segment in segments]
