"""Match the rows of another table to those of a fitted one."""

from dataclasses import replace
from numbers import Real

import numpy as np
import polars as pl

from nearkin.messages import OptionError, listing, option, remark
from nearkin.schema.matrix import UnseenLabels
from nearkin.schema.names import free_name
from nearkin.schema.roles import named_columns
from nearkin.schema.table import Table
from nearkin.search.runtime.context import Progress
from nearkin.tables.filters.eligibility import Eligibility, Filter
from nearkin.tables.matching.balance import balance, report_distances
from nearkin.tables.matching.columns import On, paired_columns
from nearkin.tables.settings import check_k
from nearkin.tables.similar.finder import RowFinder
from nearkin.tables.similar.results import RowLabels, joined
from nearkin.tables.similar.space import NO_ROW, Neighbours
from nearkin.voting.ties import distinct_rows


class Matcher:
    """Reads the `other` table's rows, the queries, by the columns that both tables have."""

    def __init__(self, finder: RowFinder, other: Table, on: On, chosen: Filter) -> None:
        if other.frame.is_empty():
            raise ValueError("The table to find matches for has no rows. Give it at least one.")
        self.finder = finder
        self.other = other
        known = finder.table.frame.columns
        self.pairs = paired_columns(other.frame, known, on, finder.roles.place)
        frame = pl.DataFrame({name: other.frame[given] for name, given in self.pairs.items()})
        columns, eligibility = finder.filtering(chosen)
        self.keys = columns.read(frame) if columns.names else np.empty((other.frame.height, 0))
        self.space = finder.space_of(finder.roles.only(self._measured(on, columns.same)))
        self.matrix = self.space.read(frame, unseen := UnseenLabels())
        for name, label in unseen.examples.items():
            remark(f"Some labels in {name!r}, such as {label[:40]!r}, are in one table alone.")

        # A row of nothing but gaps would sit at the mean, and be near for no reason.
        self.queries = np.flatnonzero(~self.space.gaps(self.matrix).all(axis=1))
        self.eligibility = eligibility.take(self.space.rows)
        is_blank: np.ndarray = np.all(self.space.gaps(self.space.matrix), axis=1)
        if is_blank.any():
            passes = self.eligibility.passes
            passes = ~is_blank if passes is None else passes & ~is_blank
            self.eligibility = replace(self.eligibility, passes=passes)

    def match(
        self, k: int | None, within: float | None, one_to_one: bool, progress: Progress | None
    ) -> Neighbours:
        """Return each query's distances and positions in the space, and remark on them."""
        k = check_k(1 if k is None else k, len(self.space.rows))
        if within is not None and not (isinstance(within, Real) and float(within) >= 0):
            raise OptionError(f"{option('within', within)} is no distance. Use a number from 0 up.")
        reach = np.inf if within is None else float(within)
        distances = np.full((len(self.matrix), k), np.inf)
        found = np.full((len(self.matrix), k), NO_ROW)
        some = self.queries if len(self.queries) < len(self.matrix) else slice(None)
        matrix, keys = self.matrix[some], self.keys[some]
        if one_to_one:
            pair = self._one_to_one(matrix, keys, self.eligibility, k, reach, progress)
        else:
            pair = self.space.nearest(matrix, k, self.eligibility, keys, progress)
        distances[some], found[some] = pair
        is_far = distances > reach
        distances[is_far], found[is_far] = np.inf, NO_ROW
        report_distances(distances, " in km" if self.space.roles.is_only_place else "")
        return distances, found

    def describe(self, matches: Neighbours, labels: RowLabels) -> pl.DataFrame:
        """The other table's columns get `query_` before a name that the fitted table has too."""
        distances, found = matches
        is_listed = found != NO_ROW
        is_listed[:, 0] = True
        queries, positions = np.nonzero(is_listed)[0], found[is_listed]
        lacking = np.flatnonzero(positions == NO_ROW)
        rows = pl.Series("row", self.space.rows[positions]).scatter(lacking, None)
        leading = [
            pl.Series("query", queries),
            rows,
            pl.Series("distance", distances[is_listed]).scatter(lacking, None),
        ]
        theirs = self.finder.table.as_written.select(pl.all().gather(rows))
        ours = self.other.as_written if found.shape[1] == 1 else self.other.as_written[queries]
        own = pl.DataFrame([*ours.rename(self.query_names()), *theirs])
        return joined(
            leading, own, [], [*labels.of(queries, "query_"), *self.finder.labels.of(rows)]
        )

    def query_names(self) -> dict[str, str]:
        """Map the other table's names to those that they have in a result."""
        theirs = set(self.finder.table.frame.columns)
        taken = theirs | set(self.other.frame.columns)
        return {
            name: free_name(f"query_{name}", taken) if name in theirs else name
            for name in self.other.frame.columns
        }

    def balance(self, queries: np.ndarray, rows: np.ndarray) -> pl.DataFrame:
        return balance(self.space, self.matrix, queries, self.space.positions(rows))

    def _measured(self, on: On, same: list[str]) -> list[str]:
        """A column of `same` adds nothing to any distance, so a place can be in km beside it."""
        used = self.finder.roles.used
        asked = named_columns(
            self.finder.settings.columns, self.finder.table.frame.columns, "columns"
        )
        if lacking := [
            name
            for name in used
            if name not in self.pairs and name in {*asked, *self.finder.weights}
        ]:
            raise ValueError(
                f"The table to find matches for lacks {listing(lacking)}. Pair it with one of "
                f"{listing(self.other.frame.columns)} by {option('on')}."
            )
        shared = [name for name in used if name in self.pairs]
        if not shared:
            raise ValueError(
                f"The tables share no column that is measured. With {option('on')}, pair some of "
                f"{listing(self.other.frame.columns)} with some of {listing(used)}."
            )
        named = {str(name) for pair in (on or {}).items() for name in pair}
        if idle := [name for name in self.pairs if name in named and name not in used + same]:
            remark(f"{option('on')} pairs {listing(idle)}, which the distance leaves out.")
        measured = [name for name in shared if name not in same] or shared
        if not asked:
            remark(f"Matched on {listing(measured)}. {option('columns')} chooses the columns.")
        return measured

    def _one_to_one(
        self,
        matrix: np.ndarray,
        keys: np.ndarray,
        eligibility: Eligibility,
        k: int,
        within: float,
        progress: Progress | None,
    ) -> Neighbours:
        """A query that wants k rows stands in line k times."""
        distances = np.full((len(matrix), k), np.inf)
        found = np.full((len(matrix), k), NO_ROW)
        done = 0
        for queries, positions in eligibility.strata(keys):
            if len(positions):
                lengths, places = self._assign(matrix[queries.repeat(k)], positions, within)
                distances[queries] = lengths.reshape(-1, k)
                found[queries] = np.where(places == NO_ROW, NO_ROW, positions[places]).reshape(
                    -1, k
                )
            if progress:
                progress(done := done + len(queries), len(matrix))
        order = np.lexsort((found, distances))
        return np.take_along_axis(distances, order, 1), np.take_along_axis(found, order, 1)

    def _assign(self, matrix: np.ndarray, positions: np.ndarray, within: float) -> Neighbours:
        """The smaller side searches the larger, since it is the one that can be used up."""
        from nearkin.tables.matching.assignment import best_pairs  # SciPy is slow to import.

        space = self.space
        is_reversed = len(matrix) > len(positions)
        asking = space.matrix[positions] if is_reversed else matrix
        index = (
            space.encoder.index(matrix, space.settings)
            if is_reversed
            else space.index_of(positions)
        )
        points = space.points(asking)
        firsts, twins = distinct_rows(asking)
        lengths, places = best_pairs(
            lambda queries, k: space.search(index, points[queries], k),
            firsts[twins],
            len(index),
            within,
        )
        if not is_reversed:
            return lengths, places
        distances, found = np.full(len(matrix), np.inf), np.full(len(matrix), NO_ROW)
        matched = np.flatnonzero(places != NO_ROW)
        distances[places[matched]] = lengths[matched]
        found[places[matched]] = matched
        return distances, found
