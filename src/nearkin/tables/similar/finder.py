"""Search a table for the rows most like one row, like each row, or like none."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from nearkin.messages import OptionError, listing, option, remark
from nearkin.schema.frames import as_frame
from nearkin.schema.matrix import UnseenLabels
from nearkin.schema.names import append_column, find_column
from nearkin.schema.roles import Roles, assign_roles, named_columns
from nearkin.schema.table import Table
from nearkin.search import without_own
from nearkin.search.runtime.context import Progress
from nearkin.tables.settings import Settings, check_k
from nearkin.tables.similar.contrasts import Contrasts
from nearkin.tables.similar.lookup import find_row, name_columns
from nearkin.tables.similar.space import TableSpace


@dataclass(frozen=True)
class Found:
    """One query's neighbours, nearest first."""

    space: TableSpace
    query: pl.DataFrame  # as it was written
    matrix: np.ndarray  # and as it was read
    distances: np.ndarray
    rows: np.ndarray


class RowFinder:
    """What `TableNeighbors` and the commands share. Its methods are described there."""

    def __init__(self, table: Table, settings: Settings) -> None:
        self.table = table
        self.settings = settings
        self.roles = assign_roles(table.frame, settings.selection)
        self.space = TableSpace(table, self.roles, settings)
        chosen = named_columns(settings.id, table.frame.columns, "id")
        self.name_columns = chosen or name_columns(table.frame, self.roles.identifiers)

    def find(
        self, name: object, k: int | None, row: int | None, like: Mapping[str, Any] | None
    ) -> Found:
        if sum(choice is not None for choice in (name, row, like)) != 1:
            raise OptionError(f"Give exactly one of a name, {option('row')} and {option('like')}.")
        if like is not None:
            return self._like(like, k)
        written = self.table.as_written
        if row is None:
            row = find_row(written, self.name_columns, name)
        if not isinstance(row, Integral) or not 0 <= row < written.height:
            raise ValueError(
                f"{option('row', row)} is not in the table. "
                f"Rows count from 0 to {written.height - 1}."
            )
        matrix = self.space.read(self.table.frame.slice(row, 1))
        is_indexed = row in self.space.rows
        k = check_k(k, len(self.space.rows) - is_indexed)
        distances, rows = self.space.nearest(matrix, k + is_indexed)
        if is_indexed:
            distances, rows = without_own((distances, rows), np.array([row]))
        return Found(self.space, written.slice(row, 1), matrix, distances[0], rows[0])

    def describe(self, found: Found, explain: bool) -> pl.DataFrame:
        result = self._with_distances(found.rows, found.distances)
        if not explain:
            return result
        contrasts = Contrasts(self.table, found.space)
        asked = np.zeros_like(found.rows)
        reasons = contrasts.of_pairs(found.query, found.matrix, asked, found.rows)
        return reduce(append_column, reasons, result)

    def all_pairs(self, k: int | None, explain: bool, progress: Progress | None) -> pl.DataFrame:
        distances, found = self._search_all(k, progress)
        written = self.table.as_written
        queries = np.repeat(self.space.rows, found.shape[1])
        rows = found.ravel()
        leading = [pl.Series("query", queries)]
        for name in [n for n in self.name_columns if n and n in self.roles.identifiers][:1]:
            leading.append(written[name].gather(queries).rename(f"query_{name}"))
        result = self._with_distances(rows, distances.ravel())
        if explain:
            matrix = self.space.read(self.table.frame)
            reasons = Contrasts(self.table, self.space).of_pairs(written, matrix, queries, rows)
            result = reduce(append_column, reasons, result)
        return _led_by([*leading, pl.Series("row", rows)], result)

    def outliers(self, top: int, k: int | None, progress: Progress | None) -> pl.DataFrame:
        if not isinstance(top, Integral) or top < 1:
            raise OptionError(f"{option('top', top)} is not a count of rows. Use 1 or more.")
        distances, found = self._search_all(k, progress)
        means = distances.mean(axis=1)
        order = np.argsort(-means, kind="stable")[:top]
        rows = self.space.rows[order]
        why = Contrasts(self.table, self.space).of_outliers(rows, found[order])
        result = append_column(self._with_distances(rows, means[order]), why)
        return _led_by([pl.Series("row", rows)], result)

    def _like(self, like: Mapping[str, Any], k: int | None) -> Found:
        """Measure only the columns that `like` gives."""
        known = self.table.frame.columns
        query = as_frame({find_column(name, known, "like"): [cell] for name, cell in like.items()})
        unused = [name for name in query.columns if name not in self.roles.used]
        if unused or not query.width:
            cause = (
                f"names {listing(unused)}, which the distance leaves out" if unused else "is empty"
            )
            raise ValueError(f"{option('like')} {cause}. Give some of {listing(self.roles.used)}.")
        roles = Roles(
            [name for name in self.roles.numbers if name in query],
            [name for name in self.roles.categories if name in query],
        )
        space = self.space
        if roles.used != self.roles.used:
            remark(f"Measured distance on {listing(roles.used)} alone.")
            space = TableSpace(self.table, roles, self.settings)
        matrix = space.read(query, unseen := UnseenLabels())
        for name, label in unseen.examples.items():
            remark(f"No row has {label!r} in {name!r}, so all rows are equally far on it.")
        distances, rows = space.nearest(matrix, check_k(k, len(space.rows)))
        return Found(space, query, matrix, distances[0], rows[0])

    def _search_all(
        self, k: int | None, progress: Progress | None
    ) -> tuple[np.ndarray, np.ndarray]:
        k = check_k(k, len(self.space.rows) - 1)
        distances, found = self.space.index.search(k=k, progress=progress)
        return distances, self.space.rows[found]

    def _with_distances(self, rows: np.ndarray, distances: np.ndarray) -> pl.DataFrame:
        return append_column(self.table.as_written[rows], pl.Series("distance", distances))


def _led_by(columns: list[pl.Series], result: pl.DataFrame) -> pl.DataFrame:
    joined = reduce(append_column, columns, result)
    return joined[joined.columns[result.width :] + result.columns]
