"""Match the rows of another table to those of a fitted one."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import polars as pl

from nearkin.messages import counted, listing, option, remark
from nearkin.schema.frames import frame_of
from nearkin.schema.names import free_name
from nearkin.schema.roles import named_columns
from nearkin.schema.table import Table, as_table
from nearkin.search.runtime.context import Progress
from nearkin.tables.filters.eligibility import Eligibility, Filter
from nearkin.tables.matching import balance
from nearkin.tables.matching.by_values import ByValues
from nearkin.tables.matching.columns import On, paired_columns
from nearkin.tables.records.fields import columns_of, record_fields
from nearkin.tables.records.reporting import check_within, verdict_column
from nearkin.tables.settings import check_k
from nearkin.tables.similar.finder import RowFinder
from nearkin.tables.similar.results import RowLabels, joined, with_labels
from nearkin.tables.similar.space import NO_ROW, Neighbours, TableSpace

if TYPE_CHECKING:
    from nearkin.tables.matching.by_names import ByNames


class Measure(Protocol):
    """The distances from the queries, given by number, to the rows that are searched."""

    rows: np.ndarray  # the table's number of the row at each position
    blank_rows: np.ndarray  # These two mark those that have nothing to measure.
    blank_queries: np.ndarray
    unit: str

    def nearest(
        self,
        queries: np.ndarray,
        k: int,
        eligibility: Eligibility,
        keys: np.ndarray,
        progress: Progress | None,
    ) -> Neighbours:
        """Return up to k eligible positions for each query."""

    def assign(self, queries: np.ndarray, positions: np.ndarray, within: float) -> Neighbours:
        """Give each query a place of its own among the `positions`."""


@dataclass(frozen=True)
class Matches:
    """Each is (queries, k)."""

    distances: np.ndarray
    positions: np.ndarray
    are_clear: np.ndarray | None = None  # if names were measured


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
        self._frame = frame
        columns, eligibility = finder.filtering(chosen)
        self.keys = columns.read(frame) if columns.names else np.empty((other.frame.height, 0))
        self._check_asked_columns()

        named = {str(name) for pair in (on or {}).items() for name in pair}
        free = [name for name in self.pairs if name not in columns.same]
        fields = record_fields(finder.table, finder.settings, finder.weights, free, named)
        self._names = None
        if fields:
            from nearkin.tables.matching.by_names import ByNames  # SciPy is slow to import.

            self.measured = columns_of(fields)
            self._names = ByNames(finder, fields, frame)
        else:
            self.measured = self._measured_values(columns.same)
            if {*finder.roles.composites} <= {*self.measured}:  # Else it would name the others.
                finder.report_roles()
        self._report_columns(named, columns.same)
        self.measure: Measure = self._names or self._values()

        # A row of nothing but gaps would sit at the mean, and be near for no reason.
        self.queries = np.flatnonzero(~self.measure.blank_queries)
        self.eligibility = eligibility.take(self.measure.rows)
        if (is_blank := self.measure.blank_rows).any():
            passes = self.eligibility.passes
            passes = ~is_blank if passes is None else passes & ~is_blank
            self.eligibility = replace(self.eligibility, passes=passes)

    @property
    def has_names(self) -> bool:
        return self._names is not None

    def match(
        self, k: int | None, within: float | None, one_to_one: bool, progress: Progress | None
    ) -> Matches:
        """Find each query's matches, and remark on them."""
        k = check_k(1 if k is None else k, len(self.measure.rows))
        reach = check_within(within)
        if self._names:
            return self._match_names(self._names, k, reach, one_to_one, progress)
        found = self._one_to_one(k, reach, progress) if one_to_one else self._nearest(k, progress)
        return self._within(found, reach)

    def describe(self, matches: Matches, labels: RowLabels) -> pl.DataFrame:
        """The other table's columns get `query_` before a name that the fitted table has too."""
        distances, found = matches.distances, matches.positions
        is_listed = found != NO_ROW
        is_listed[:, 0] = True
        queries, positions = np.nonzero(is_listed)[0], found[is_listed]
        lacking = np.flatnonzero(positions == NO_ROW)
        rows = pl.Series("row", self.measure.rows[positions]).scatter(lacking, None)
        leading = [
            pl.Series("query", queries),
            rows,
            pl.Series("distance", distances[is_listed]).scatter(lacking, None),
        ]
        if matches.are_clear is not None:
            leading.append(verdict_column(matches.are_clear[is_listed]).scatter(lacking, None))
        theirs = self.finder.table.as_written.select(pl.all().gather(rows))
        ours = self.other.as_written if found.shape[1] == 1 else self.other.as_written[queries]
        own = frame_of([*ours.rename(self.query_names()), *theirs])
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

    def column_names(self) -> list[str]:
        """Return the columns of both tables, as a result names them."""
        return [*self.query_names().values(), *self.finder.table.frame.columns]

    def balance(self, queries: np.ndarray, rows: np.ndarray) -> pl.DataFrame:
        if isinstance(self.measure, ByValues):
            return self.measure.balance(queries, rows)
        finder = self.finder
        roles = finder.roles.only(self.measured)
        if not roles.used:  # Names have no mean.
            return pl.DataFrame(schema=balance.SCHEMA)
        space = TableSpace(finder.table, roles, finder.settings, weights={})
        return ByValues(space, self._frame).balance(queries, rows)

    def _match_names(
        self, names: "ByNames", k: int, reach: float, one_to_one: bool, progress: Progress | None
    ) -> Matches:
        """Whether a match is clear depends on the next best, so two are always sought."""
        names.check_reach(reach)
        if one_to_one:
            found = self._one_to_one(k, reach, progress)
            nearest = self._nearest(2, progress)
        else:
            nearest = self._nearest(max(k, 2), progress)
            found = nearest[0][:, :k].copy(), nearest[1][:, :k].copy()
        matches = self._within(found, reach)
        return replace(matches, are_clear=names.verdicts(matches.positions, nearest))

    def _within(self, found: Neighbours, reach: float) -> Matches:
        """Drop the far matches, in place, and remark on the others."""
        distances, positions = found
        is_far = distances > reach
        distances[is_far], positions[is_far] = np.inf, NO_ROW
        _report_distances(distances, self.measure.unit)
        return Matches(distances, positions)

    def _values(self) -> ByValues:
        return ByValues(self.finder.space_of(self.finder.roles.only(self.measured)), self._frame)

    def _check_asked_columns(self) -> None:
        finder = self.finder
        known = finder.table.frame.columns
        asked = {*named_columns(finder.settings.columns, known, "columns"), *finder.weights}
        measured = {*finder.roles.used, *finder.weights}
        if lacking := [name for name in known if name in asked & measured - set(self.pairs)]:
            raise ValueError(
                f"The table to find matches for lacks {listing(lacking)}. Pair it with one of "
                f"{listing(self.other.frame.columns)} by {option('on')}."
            )

    def _measured_values(self, same: list[str]) -> list[str]:
        """A column of `same` adds nothing to any distance, so a place can be in km beside it."""
        used = self.finder.roles.used
        shared = [name for name in used if name in self.pairs]
        if not shared:
            offered = list(dict.fromkeys(used + self.finder.name_columns[:1]))
            raise ValueError(
                f"The tables share no column that is measured. With {option('on')}, pair some of "
                f"{listing(self.other.frame.columns)} with some of {listing(offered)}."
            )
        return [name for name in shared if name not in same] or shared

    def _report_columns(self, named: set[str], same: list[str]) -> None:
        if idle := [n for n in self.pairs if n in named and n not in self.measured + same]:
            remark(f"{option('on')} pairs {listing(idle)}, which the distance leaves out.")
        if self.finder.settings.columns is None:
            remark(f"Matched on {listing(self.measured)}. {option('columns')} chooses the columns.")

    def _no_matches(self, k: int) -> Neighbours:
        shape = self.other.frame.height, k
        return np.full(shape, np.inf), np.full(shape, NO_ROW)

    def _nearest(self, k: int, progress: Progress | None) -> Neighbours:
        distances, found = self._no_matches(k)
        some = self.queries
        pair = self.measure.nearest(some, k, self.eligibility, self.keys[some], progress)
        distances[some], found[some] = pair
        return distances, found

    def _one_to_one(self, k: int, within: float, progress: Progress | None) -> Neighbours:
        """A query that wants k rows stands in line k times."""
        distances, found = self._no_matches(k)
        done = 0
        for members, positions in self.eligibility.strata(self.keys[self.queries]):
            queries = self.queries[members]
            if len(positions):
                lengths, places = self.measure.assign(queries.repeat(k), positions, within)
                distances[queries] = lengths.reshape(-1, k)
                chosen = np.where(places == NO_ROW, NO_ROW, positions[places])
                found[queries] = chosen.reshape(-1, k)
            if progress:
                progress(done := done + len(queries), len(self.queries))
        order = np.lexsort((found, distances))
        return np.take_along_axis(distances, order, 1), np.take_along_axis(found, order, 1)


def matcher_for(finder: RowFinder, other: Any, on: On, chosen: Filter) -> tuple[Matcher, RowLabels]:
    """Take in any frame, mapping or array as the `other` table."""
    frame, labels, _ = with_labels(other, finder.table.frame.columns)
    return Matcher(finder, as_table(frame, lambda _: ()), on, chosen), labels


def _report_distances(distances: np.ndarray, unit: str) -> None:
    """`distances` is (queries, k), with infinity where a match is lacking."""
    is_matched = np.isfinite(distances)
    n_queries, k = distances.shape
    lonely = np.flatnonzero(~is_matched[:, 0])
    text = f"Matched {n_queries - len(lonely):,} of {counted(n_queries, 'row')}."
    if is_matched.any():
        least, median, most, largest = (
            f"{value:,.0f}" if 1e3 <= value < 1e13 else f"{value:.3g}"
            for value in np.quantile(distances[is_matched], [0, 0.5, 0.9, 1])
        )
        text += f" Distances{unit}: least {least}, median {median}, 90% to {most}, most {largest}."
    remark(text)
    if len(lonely):
        remark(f"No match for {'row' if len(lonely) == 1 else 'rows'} {listing(lonely.tolist())}.")
    if n_short := int(np.count_nonzero(is_matched[:, 0] & ~is_matched[:, -1])):
        remark(f"{counted(n_short, 'row')} got fewer matches than {k}.")
