"""Link the rows of a table without names, by the textbook distance."""

import numpy as np
import polars as pl

from nearkin.messages import counted, option, remark
from nearkin.search.runtime.context import Progress
from nearkin.tables.duplicates.links import NEIGHBOURS, Links, neighbour_pairs, round_cut
from nearkin.tables.records.cells import first_equals
from nearkin.tables.similar.finder import RowFinder
from nearkin.voting.ties import distinct_rows

_GAP = 4  # Hardly a pair lies between the cut and so many times the cut.
_STRAGGLERS = 0.05  # that may, for each pair within the cut
_NEARER_THAN_USUAL = 0.1  # The cut is at most this share of the way to a row's farthest neighbour.
_CHANCE_SHARE = 0.05  # of the copies that chance must explain, for them all to be in doubt
_ROUNDING = 1e-9  # Rows so near are copies but for their last bits.
_COLUMNS_AN_EMBEDDING = 8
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
        self.copies_are_clear = not self._repeat_by_chance()
        if within is None and not self.copies_are_clear and space.roles.identifiers:
            self.cut = self.cut if self.cut > _ROUNDING else 0.0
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

    def _n_jittered(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Count the columns that differ, but not as serial numbers do: by 1, or alone and whole."""
        counts, n_whole = np.zeros((2, len(first)), np.int64)
        for values in np.asarray(self._matrix).T:
            apart = abs(values[first] / 2 - values[second] / 2) * 2
            counts += (apart > 0) & (apart != 1)
            n_whole += (apart > 1) & (apart == np.floor(apart))
        counts[(counts == 1) & (n_whole == 1)] = 0
        roles = self._space.roles
        for name in roles.embeddings:  # Its column numbers the vectors, which differ everywhere.
            vectors = np.asarray(self._matrix)[:, roles.used.index(name)]
            counts += _COLUMNS_AN_EMBEDDING * (vectors[first] != vectors[second])
        return counts

    def _picked_cut(self, distances: np.ndarray) -> float:
        """Look for pairs that are far nearer than all others. Without any, only copies count."""
        if not distances.size:
            return 0.0
        links = self.links.take(self.links.are_clear)
        links = links.take(np.argsort(links.distances, kind="stable"))
        lengths = links.distances
        n_short = int(lengths.searchsorted(_NEARER_THAN_USUAL * np.median(distances[:, -1])))
        n_within = np.arange(1, n_short + 1)
        # The distance that ends the gap after each pair, if a few stragglers are let be.
        ends = lengths[(n_within * (1 + _STRAGGLERS)).astype(np.int64).clip(max=len(lengths) - 1)]
        with np.errstate(divide="ignore", invalid="ignore"):
            gaps = np.log(ends / lengths[:n_short])
        # Among evenly spread rows, a pair is g times nearer with a chance of 1/g for each column.
        n_columns = self._n_jittered(links.first[:n_short], links.second[:n_short]).cumsum()
        is_gap = (gaps >= np.log(_GAP)) & (n_columns * gaps >= -np.log(_BY_LUCK))
        if not is_gap.any():
            return 0.0
        last = np.flatnonzero(is_gap)[-1]
        return round_cut(float(lengths[last]), float(lengths[last + 1]))

    def _repeat_by_chance(self) -> bool:
        """Where many rows are just a few steps apart, some will agree in every column."""
        copies = np.bincount(self.distinct)
        if not (n_repeated := np.count_nonzero(copies > 1)):
            return False
        links = self.links.take(self.links.distances > self.cut)
        chances = np.ones(len(links.first))  # that the pair might have agreed
        for values in np.asarray(self._matrix).T:
            distinct, ranks = np.unique(values, return_inverse=True)
            n_steps = abs(ranks[links.first] - ranks[links.second])
            share_repeated = 1 - len(distinct) / copies.sum()
            chances *= np.where(n_steps > 0, share_repeated / (1 + n_steps), 1)
        return bool(chances.sum() >= _CHANCE_SHARE * n_repeated)

    def _leave_copies_apart(self, identifiers: pl.DataFrame) -> None:
        """Of each row's copies, keep the largest set that has the same identifiers too."""
        twins = first_equals(pl.DataFrame([self.distinct, first_equals(identifiers)]))
        sizes = np.bincount(twins)[twins]
        by_size = np.lexsort((-sizes, self.distinct))
        largest = twins[by_size[np.diff(self.distinct[by_size], prepend=-1) > 0]]
        is_kept = twins == largest[self.distinct]
        self.rows, self.distinct = self.rows[is_kept], self.distinct[is_kept]
        self.copies_are_clear = True
        if n_apart := int(np.count_nonzero(~is_kept)):
            remark(
                f"Kept apart {counted(n_apart, 'row')} with another {identifiers.columns[0]!r}, "
                f"whose other cells may repeat by chance. {option('within', 0)} groups them too."
            )
