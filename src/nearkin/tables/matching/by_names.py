"""Match rows with names, and tell the clear matches from the doubtful."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from nearkin.messages import option, remark
from nearkin.search import Index
from nearkin.search.runtime.context import Progress
from nearkin.tables.filters.eligibility import Eligibility
from nearkin.tables.matching.assignment import best_pairs, turned_round
from nearkin.tables.records.cells import Records
from nearkin.tables.records.differences import compare
from nearkin.tables.records.fields import Field, columns_of
from nearkin.tables.records.reporting import check_for_names
from nearkin.tables.records.space import RecordSpace, are_blank, index_of, reported
from nearkin.tables.rows.gaps import eligible_rows
from nearkin.tables.similar.finder import RowFinder
from nearkin.tables.similar.space import NO_ROW, Neighbours

_FARTHEST_CLEAR = 0.5
_CLEAR_RATIO = 0.7  # of a clear match's distance to that of the next best row, at most
_FARTHEST_ASSIGNED = 0.7  # Rows that are left over and hardly alike are not paired off.

# A fitted table's last space, which a service that matches row by row needs again and again.
_last_spaces = WeakKeyDictionary[RowFinder, tuple[RecordSpace, np.ndarray]]()


class ByNames:
    """A `Measure` from the rows of `frame` to those of the fitted table."""

    unit = ""

    def __init__(self, finder: RowFinder, fields: Sequence[Field], frame: pl.DataFrame) -> None:
        self.settings = finder.settings
        self.space, self.rows = _space_of(finder, fields)
        self.records = Records.read(frame, fields, finder.table.schema)
        self.points = self.space.transform(self.records)
        self.blank_rows = are_blank(self.space.points)
        self.blank_queries = are_blank(self.points)
        self._name = next(field.name for field in fields if field.is_name)

    def check_reach(self, within: float) -> None:
        check_for_names(within, self._name, self.settings)

    def nearest(
        self,
        queries: np.ndarray,
        k: int,
        eligibility: Eligibility,
        keys: np.ndarray,
        progress: Progress | None,
    ) -> Neighbours:
        """A query that shares nothing with any row gets none."""
        distances = np.full((len(queries), k), np.inf)
        found = np.full((len(queries), k), NO_ROW)
        done = 0
        for members, positions in eligibility.strata(keys):
            if count := min(k, len(positions)):
                points = self.points[queries[members]]
                own_progress = progress if len(members) == len(queries) else None
                lengths, places = self._index(positions).search(
                    points, count, progress=own_progress
                )
                distances[members, :count] = reported(lengths)
                found[members, :count] = positions[places]
            if progress:
                progress(done := done + len(members), len(queries))
        is_alien = distances[:, 0] >= 1
        distances[is_alien], found[is_alien] = np.inf, NO_ROW
        return distances, found

    def assign(self, queries: np.ndarray, positions: np.ndarray, within: float) -> Neighbours:
        """A row left without a match counts as `within`, so no good pair is broken for two bad."""
        within = within if within <= 1 else _FARTHEST_ASSIGNED
        is_reversed = len(queries) > len(positions)
        if is_reversed:
            asking, index = self.space.points[positions], index_of(self.points[queries])
            originals = self.space.records.take(positions).originals()
        else:
            asking, index = self.points[queries], self._index(positions)
            originals = self.records.take(queries).originals()
        pairs = best_pairs(
            lambda some, k: _search(index, asking[some], k),
            originals,
            len(index),
            within,
            forfeit=within + 1e-9,
        )
        return turned_round(pairs, len(queries)) if is_reversed else pairs

    def verdicts(self, found: np.ndarray, nearest: Neighbours) -> np.ndarray:
        """Mark the matches that are near, have no close rival, and differ only as spellings do."""
        distances, best = nearest[0], nearest[1][:, 0]
        stands_out = distances[:, 0] < _CLEAR_RATIO * distances[:, 1]
        is_best = (found[:, 0] == best) & (best != NO_ROW)
        queries = np.flatnonzero(is_best & stands_out & (distances[:, 0] <= _FARTHEST_CLEAR))
        both = self.records.take(queries).followed_by(self.space.records.take(best[queries]))
        pairs = np.arange(len(queries))
        are_clear = np.zeros(found.shape, bool)
        are_clear[queries, 0] = compare(self.space, both, pairs, pairs + len(pairs)).are_plausible
        self._report(int(are_clear.sum()), int(np.count_nonzero(found[:, 0] != NO_ROW)))
        return are_clear

    def _index(self, positions: np.ndarray) -> Index:
        if len(positions) == len(self.rows):
            return self.space.index
        return index_of(self.space.points[positions])

    def _report(self, n_clear: int, n_matched: int) -> None:
        if not n_matched:
            return
        text = f"Of those matches, {n_clear:,} clear and {n_matched - n_clear:,} doubtful."
        if not n_clear and len(self.space.fields) > 1:
            text += f" If the names are not meant to agree, use {option('ignore', self._name)}."
        remark(text)


def _search(index: Index, points: csr_array, k: int) -> Neighbours:
    distances, found = index.search(points, k)
    return reported(distances), found


def _space_of(finder: RowFinder, fields: Sequence[Field]) -> tuple[RecordSpace, np.ndarray]:
    last = _last_spaces.get(finder)
    if last is None or last[0].fields != fields:
        table = finder.table
        frame, rows = eligible_rows(table.frame[columns_of(fields)], finder.settings.missing)
        last = RecordSpace(Records.read(frame, fields, table.schema), fields), rows
        _last_spaces[finder] = last
    return last
