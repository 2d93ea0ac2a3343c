"""Link the rows of a table without names, by the textbook distance."""

import numpy as np
import polars as pl

from nearkin.messages import listing, option, remark
from nearkin.search.runtime.context import Progress
from nearkin.tables.duplicates.links import NEIGHBOURS, Links, neighbour_pairs, round_cut
from nearkin.tables.records.cells import first_equals
from nearkin.tables.similar.finder import RowFinder
from nearkin.voting.ties import distinct_rows

_GAP = 4  # Hardly a pair lies between the cut and so many times the cut.
_STRAGGLERS = 0.05  # that may, for each pair within the cut
_NEARER_THAN_USUAL = 0.1  # The cut is at most this share of the way to a row's farthest neighbour.
_BY_LUCK = 1e-4  # the chance of such a gap among evenly spread rows, at most


class ValueLinker:
    """A `Linker`."""

    def __init__(self, finder: RowFinder, within: float | None, progress: Progress | None) -> None:
        self._space = space = finder.space
        self.measured = space.roles.used
        known = np.flatnonzero(~space.gaps(space.matrix).all(axis=1))
        self.rows = space.rows[known]
        firsts, self.distinct = distinct_rows(space.matrix[known])
        self._matrix = space.matrix[known[firsts]]
        self._gaps = np.packbits(space.gaps(self._matrix), axis=1)
        self._index = space.encoder.index(self._matrix, space.settings)

        distances, found = np.empty((len(firsts), 0)), np.empty((len(firsts), 0), np.int64)
        if k := min(NEIGHBOURS, len(firsts) - 1):
            distances, found = space.search(self._index, None, k, progress=progress)
        self.links = self._links(*neighbour_pairs(distances, found, np.inf))
        self.cut = self._picked_cut(distances) if within is None else within
        self.copies_are_clear = not self._repeat_by_chance(distances, found)
        if within is None and not self.copies_are_clear and space.roles.identifiers:
            self._leave_copies_apart(finder.table.frame[space.roles.identifiers][self.rows])

    def around(self, centres: np.ndarray) -> Links:
        """The search's own distances are never longer than those that users see."""
        space = self._space
        graph = self._index.within(space.points(self._matrix[centres]), self.cut)
        first = centres.repeat(np.diff(graph.indptr))
        distances = space.encoder.reported(graph.data, self._index.metric)
        links = self._links(first, graph.indices, distances)
        return links.take((links.distances <= self.cut) & (links.first != links.second))

    def _links(self, first: np.ndarray, second: np.ndarray, distances: np.ndarray) -> Links:
        """A gap sits at the mean, which says nothing of whether two rows are the same."""
        have_same_gaps = (self._gaps[first] == self._gaps[second]).all(axis=1)
        return Links(first, second, distances, have_same_gaps, np.zeros(len(first), bool))

    def _n_differing(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        counts = np.zeros(len(first), np.int64)
        for values in self._matrix.T:
            a, b = values[first], values[second]
            counts += (a != b) & ~(np.isnan(a) & np.isnan(b))
        return counts

    def _picked_cut(self, distances: np.ndarray) -> float:
        """Look for pairs that are far nearer than all others. Without any, only copies count."""
        if not distances.size:
            return 0.0
        links = self.links.take(np.argsort(self.links.distances, kind="stable"))
        lengths = links.distances
        n_short = int(lengths.searchsorted(_NEARER_THAN_USUAL * np.median(distances[:, -1])))
        n_within = np.arange(1, n_short + 1)
        # The distance that ends the gap after each pair, if a few stragglers are let be.
        ends = lengths[(n_within * (1 + _STRAGGLERS)).astype(np.int64).clip(max=len(lengths) - 1)]
        with np.errstate(divide="ignore", invalid="ignore"):
            gaps = np.log(ends / lengths[:n_short])
        # Among evenly spread rows, a pair is g times nearer with a chance of 1/g for each column.
        n_columns = self._n_differing(links.first[:n_short], links.second[:n_short]).cumsum()
        is_gap = (gaps >= np.log(_GAP)) & (n_columns * gaps >= -np.log(_BY_LUCK))
        if not is_gap.any():
            return 0.0
        last = np.flatnonzero(is_gap)[-1]
        return round_cut(float(lengths[last]), float(lengths[last + 1]))

    def _repeat_by_chance(self, distances: np.ndarray, found: np.ndarray) -> bool:
        """Where rows often differ in just one column, some will differ in none."""
        repeated = np.flatnonzero(np.bincount(self.distinct) > 1)
        if not len(repeated) or not found.size:
            return False
        rows = np.flatnonzero(distances[:, 0] > self.cut)
        n_near_misses = np.count_nonzero(self._n_differing(rows, found[rows, 0]) <= 1)
        return bool(n_near_misses >= len(repeated))

    def _leave_copies_apart(self, identifiers: pl.DataFrame) -> None:
        """Keep the first of each distinct row, and the copies that have its identifiers too."""
        names = first_equals(identifiers)
        originals = np.unique(self.distinct, return_index=True)[1][self.distinct]
        is_kept = names == names[originals]
        if not is_kept.all():
            self.rows, self.distinct = self.rows[is_kept], self.distinct[is_kept]
            self.copies_are_clear = True
            remark(
                f"Took rows that differ in {listing(identifiers.columns)} alone for different "
                f"things, as the other columns often agree by chance. "
                f"{option('within', 0)} groups them."
            )
