"""Search a table for the rows most like one row, like each row, or like none."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from nearkin.forks import cached_property
from nearkin.messages import OptionError, counted, listing, option, quietly, remark, remark_all
from nearkin.schema.choosing import assign_roles
from nearkin.schema.matrix import UnseenLabels
from nearkin.schema.places import find_place
from nearkin.schema.recognition import has_names
from nearkin.schema.roles import Roles, named_columns
from nearkin.schema.table import Table
from nearkin.search.runtime.context import Progress
from nearkin.tables.filters.eligibility import Eligibility, Filter, KeyColumns
from nearkin.tables.settings import Settings, check_k
from nearkin.tables.similar import queries
from nearkin.tables.similar.contrasts import Contrasts, Reasons
from nearkin.tables.similar.isolation import most_isolated
from nearkin.tables.similar.lookup import find_row, name_columns
from nearkin.tables.similar.results import RowLabels, joined
from nearkin.tables.similar.space import NO_ROW, TableSpace
from nearkin.tables.similar.weights import Weigh, column_weights
from nearkin.tables.textbook import bar_to_words, report_place


@dataclass(frozen=True)
class Found:
    """One query's neighbours, nearest first."""

    space: TableSpace
    chosen: np.ndarray  # the table's rows that the search started from; none for `like`
    query: pl.DataFrame  # those rows or values, as they were written
    matrix: np.ndarray  # and as they were read
    distances: np.ndarray
    positions: np.ndarray  # in the space

    @property
    def rows(self) -> np.ndarray:
        return self.space.rows[self.positions]

    def sides(self) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
        """Return what the neighbours are compared with, as written and as read, and each one's."""
        if len(self.matrix) == 1:
            return self.query, self.matrix, np.zeros_like(self.positions)
        sides = queries.nearest_sides(self.query, self.matrix, self.positions, self.space)
        return *sides, np.arange(len(self.positions))


class RowFinder:
    """What `TableNeighbors` and the commands share. Its methods are described there."""

    def __init__(
        self, table: Table, settings: Settings, weigh: Weigh = None, labels: RowLabels | None = None
    ) -> None:
        self.table = table
        self.settings = settings
        self.labels = labels or RowLabels()
        with quietly() as self._unsaid:
            self.roles = assign_roles(
                table.frame,
                settings.selection,
                schema=table.schema,
                purpose="likeness",
                bar_to_words=bar_to_words(settings),
            )
            self.roles.place = find_place(table.frame, self.roles.numbers, settings.place)
            report_place(self.roles)
        chosen = named_columns(settings.id, table.frame.columns, "id")
        # `match` and `duplicates` measure names, in a space of their own.
        names = [name for name in self.roles.identifiers if has_names(table.frame[name])]
        self.weights = column_weights(weigh, table.frame.columns, self.roles.as_words(names))
        if not names and not self.roles.words:
            self.space = self._new_space(self.roles)
        self.name_columns = chosen or name_columns(table.frame, self.roles.identifiers)
        self._last_filter: tuple[str, KeyColumns, Eligibility] | None = None
        self._last_space: TableSpace | None = None

    @cached_property
    def space(self) -> TableSpace:
        return self._new_space(self.roles)

    def report_roles(self) -> None:
        """Say what is measured and what is left out, once.

        That waits for a search that goes by the roles, which one by names does not.
        """
        unsaid, self._unsaid = self._unsaid, []
        remark_all(unsaid)

    def space_of(self, roles: Roles) -> TableSpace:
        """The last is kept, as it often recurs and text is slow to encode."""
        if roles.used == self.roles.used:
            return self.space
        last = self._last_space
        if last is None or last.roles != roles:
            last = self._last_space = self._new_space(roles)
        return last

    def _new_space(self, roles: Roles) -> TableSpace:
        # This refuses the weight of a name, which no such space measures.
        column_weights(self.weights, self.table.frame.columns, self.roles)
        return TableSpace(self.table, roles, self.settings, self.weights)

    def filtering(self, chosen: Filter) -> tuple[KeyColumns, Eligibility]:
        """Evaluate a filter on all the table's rows. The last is kept, as it often recurs."""
        last = self._last_filter
        if last is None or last[0] != repr(chosen):
            columns = KeyColumns(self.table, chosen)
            last = repr(chosen), columns, Eligibility.of(self.table, chosen, columns)
            self._last_filter = last
        return last[1:]

    def find(self, name: object, k: int | None, row: object, like: Any, chosen: Filter) -> Found:
        if sum(choice is not None for choice in (name, row, like)) != 1:
            raise OptionError(f"Give exactly one of a name, {option('row')} and {option('like')}.")
        self.report_roles()
        columns, eligibility = self.filtering(chosen)
        if like is None:
            rows = self._chosen_rows(name, row)
            space, query = self.space, self.table.as_written[rows]
            matrix = space.read(self.table.frame[rows])
            keys = eligibility.keys[rows]
        else:
            rows = np.empty(0, np.int64)
            useful = list(dict.fromkeys(self.roles.used + columns.names))
            query = queries.like_frame(like, self.table.frame.columns, useful)
            space, matrix = self._read_values(query)
            keys = columns.read(query)
        if space.roles.is_only_place and space.gaps(matrix).all():
            raise ValueError(
                f"The row to start from has no place. Fill in {listing(space.roles.used)}."
            )

        if len(matrix) > 1:
            space = space.with_indicators
            matrix = queries.with_mean_numbers(matrix, space)
            point = np.asarray(space.points(matrix).mean(axis=0))
        else:
            point = space.points(matrix)
        allowed = eligibility.allowed(keys)
        if allowed is not None and len(space.rows) < len(allowed):
            allowed = allowed[space.rows]
        distances, positions = _nearest(space, point, k, space.positions(rows), allowed, chosen)
        return Found(space, rows, query, matrix, distances, positions)

    def reasons(self, found: Found) -> Reasons:
        return Contrasts(self.table, found.space).of_pairs(*found.sides(), found.positions)

    def describe(self, found: Found, reasons: Reasons | None) -> pl.DataFrame:
        rows = found.rows
        added = [pl.Series("distance", found.distances), *(reasons.texts if reasons else [])]
        added.append(pl.Series("row", rows))
        return joined([], self.table.as_written[rows], added, self.labels.of(rows))

    def all_pairs(
        self, k: int | None, chosen: Filter, explain: bool, progress: Progress | None
    ) -> pl.DataFrame:
        self.report_roles()
        space, written = self.space, self.table.as_written
        k = check_k(k, len(space.rows) - 1)
        eligibility = self.filtering(chosen)[1].take(space.rows) if chosen else None
        distances, found = space.nearest_others(k, eligibility, progress)
        if n_short := int(np.count_nonzero(found[:, -1] == NO_ROW)):
            remark(f"With {chosen}, {counted(n_short, 'row')} got fewer neighbours than {k}.")
        is_found = found != NO_ROW
        asked, positions = np.nonzero(is_found)[0], found[is_found]
        askers, rows = space.rows[asked], space.rows[positions]

        leading = [pl.Series("query", askers)]
        for name in [n for n in self.name_columns if n and n in self.roles.identifiers][:1]:
            leading.append(written[name].gather(askers).rename(f"query_{name}"))
        labels = [*self.labels.of(askers, "query_"), *self.labels.of(rows)]
        leading.append(pl.Series("row", rows))
        added = [pl.Series("distance", distances[is_found])]
        if explain:
            contrasts = Contrasts(self.table, space)
            added += contrasts.of_pairs(written[space.rows], space.matrix, asked, positions).texts
        return joined(leading, written[rows], added, labels)

    def outliers(
        self, top: int, k: int | None, progress: Progress | None
    ) -> tuple[pl.DataFrame, Reasons]:
        self.report_roles()
        k = check_k(k, len(self.space.rows) - 1)
        positions, means, neighbours = most_isolated(self.space, check_top(top), k, progress)
        rows = self.space.rows[positions]
        reasons = Contrasts(self.table, self.space).of_outliers(positions, neighbours)
        added = [pl.Series("distance", means), *reasons.texts]
        own = self.table.as_written[rows]
        return joined([pl.Series("row", rows)], own, added, self.labels.of(rows)), reasons

    def _chosen_rows(self, name: object, row: object) -> np.ndarray:
        written = self.table.as_written
        if name is None:
            given = queries.one_or_several(row)
            rows = [queries.checked_row(each, written.height, self.labels) for each in given]
        else:
            given = queries.one_or_several(name)
            rows = [find_row(written, self.name_columns, self.labels, each) for each in given]
        return np.array(list(dict.fromkeys(rows)))

    def _read_values(self, query: pl.DataFrame) -> tuple[TableSpace, np.ndarray]:
        """Measure only the columns that `like` gives."""
        roles = self.roles.only(query.columns)
        if not roles.used or not query.height:
            raise ValueError(f"{option('like')} is empty. Give some of {listing(self.roles.used)}.")
        if roles.used != self.roles.used:
            unit = ", in kilometres" if roles.is_only_place else ""
            remark(f"Measured distance on {listing(roles.used)} alone{unit}.")
        space = self.space_of(roles)
        matrix = space.read(query, unseen := UnseenLabels())
        for name, label in unseen.examples.items():
            remark(f"No row has {label!r} in {name!r}, so all rows are equally far on it.")
        return space, matrix


def check_top(top: object) -> int:
    if not isinstance(top, Integral) or int(top) < 1:
        raise OptionError(f"{option('top', top)} is not a count of rows. Use 1 or more.")
    return int(top)


def _nearest(
    space: TableSpace,
    point: np.ndarray,
    k: int | None,
    own: np.ndarray,
    allowed: np.ndarray | None,
    chosen: Filter,
) -> tuple[np.ndarray, np.ndarray]:
    """Return up to k allowed rows that are none of the query's `own`."""
    available = len(space.rows) - len(own)
    k = check_k(k, max(available, k) if chosen and isinstance(k, Integral) else available)
    if allowed is not None:
        own = own[allowed[own]]
        available = int(np.count_nonzero(allowed)) - len(own)
        if available < k:
            passing = f"only {counted(available, 'row')}" if available else "no row"
            remark(f"With {chosen}, {passing} can be listed.")
    if not available:
        return np.empty(0), np.empty(0, np.int64)
    k = min(k, available)
    distances, found = space.search(space.index, point, k + len(own), allowed=allowed)
    is_other = ~np.isin(found[0], own)
    return distances[0, is_other][:k], found[0, is_other][:k]
