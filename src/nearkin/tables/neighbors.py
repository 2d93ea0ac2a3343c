"""The rows of a table most like a given row, or least like any. Imports no scikit-learn."""

from collections.abc import Callable, Mapping
from functools import reduce
from numbers import Integral
from typing import Any, Self

import numpy as np
import polars as pl

from nearkin.messages import OptionError, listing, option, remark
from nearkin.schema.names import append_column
from nearkin.schema.parsing.columns import Table
from nearkin.table_io.options import ReadOptions
from nearkin.table_io.reading import type_values
from nearkin.tables.contrasts import Contrasts
from nearkin.tables.frames import as_frame, index_names
from nearkin.tables.lookup import find_row, name_columns
from nearkin.tables.roles import ColumnNames, Roles, assign_roles, named_columns
from nearkin.tables.space import TableSpace, check_k

Progress = Callable[[int, int], object] | None  # is called with (rows done, all rows)


class TableNeighbors:
    """Find similar rows in a table with numbers, text, dates and gaps.

    Parameters
    ----------
    columns, ignore : the only columns to measure, or those to leave out
    id : the column that names the rows; it never enters the distance
    metric : "euclidean", "manhattan", "cosine" and others
    scale : "z" for z-scores, or "none"
    missing : "mean" puts a gap at the mean; "drop" keeps rows with gaps from being neighbours
    device : "cpu" or "cuda"

    Examples
    --------
    >>> trees = {"tree": ["oak", "elm", "yew"], "height": [30, 28, 12]}
    >>> TableNeighbors(scale="none").fit(trees).similar("Oak", k=1).rows()
    [('elm', 28, 2.0)]
    """

    def __init__(
        self,
        *,
        columns: ColumnNames = None,
        ignore: ColumnNames = None,
        id: str | None = None,
        metric: str = "euclidean",
        scale: str = "z",
        missing: str = "mean",
        device: str = "cpu",
    ) -> None:
        self.columns, self.ignore, self.id = columns, ignore, id
        self.metric, self.scale, self.missing, self.device = metric, scale, missing, device

    def fit(self, table: Any) -> Self:
        """Learn the encoding and index the rows of a pandas or Polars frame, or an array."""
        frame, id = as_frame(table), self.id
        if (names := index_names(table)) is not None and names.name not in frame:
            frame, id = frame.select(names, pl.all()), id or names.name
        roles = assign_roles(frame, self.columns, self.ignore, id)
        self.space_ = self._space(frame, roles)
        self.table_, self.roles_ = frame, roles
        self.name_columns_ = named_columns(id, frame, "id") or name_columns(
            frame, roles.identifiers
        )
        return self

    def similar(
        self,
        name: object = None,
        k: int | None = None,
        *,
        row: int | None = None,
        like: Mapping[str, Any] | None = None,
        explain: bool = False,
    ) -> pl.DataFrame:
        """Return the k rows most like one row, nearest first, with their `distance`.

        Give the row's `name`, its number from 0, or values for some columns in `like`, which are
        then the only ones measured. By default k is 5, or all the other rows if they are fewer.
        `explain` adds the columns in which each row is most `alike`, and in which it `differs`.
        """
        return self.numbered(name, k, row=row, like=like, explain=explain)[1]

    def numbered(
        self,
        name: object = None,
        k: int | None = None,
        *,
        row: int | None = None,
        like: Mapping[str, Any] | None = None,
        explain: bool = False,
    ) -> tuple[np.ndarray, pl.DataFrame]:
        """Return the neighbours' row numbers, and then what `similar` returns."""
        space, query, distances, rows = self._search(name, k, row, like)
        result = self._describe(distances, rows)
        if explain:
            reasons = Contrasts(self.table_, space).of_pairs(query, np.zeros_like(rows), rows)
            result = reduce(append_column, reasons, result)
        return rows, result

    def nearest(
        self,
        name: object = None,
        k: int | None = None,
        *,
        row: int | None = None,
        like: Mapping[str, Any] | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Like `similar`, but return the distances and the row numbers."""
        return self._search(name, k, row, like)[2:]

    def similar_all(
        self, k: int | None = None, *, explain: bool = False, progress: Progress = None
    ) -> pl.DataFrame:
        """Return every row's k neighbours: `query` and `row` numbers, their columns, `distance`."""
        distances, found = self._search_all(k, progress)
        queries, rows = np.repeat(self.space_.rows, found.shape[1]), found.ravel()
        leading = [pl.Series("query", queries)]
        for name in [n for n in self.name_columns_ if n and n in self.roles_.identifiers][:1]:
            leading.append(self.table_[name].gather(queries).rename(f"query_{name}"))
        result = self._describe(distances.ravel(), rows)
        if explain:
            reasons = Contrasts(self.table_, self.space_).of_pairs(self.table_, queries, rows)
            result = reduce(append_column, reasons, result)
        return _led_by([*leading, pl.Series("row", rows)], result)

    def outliers(
        self, top: int = 10, k: int | None = None, *, progress: Progress = None
    ) -> pl.DataFrame:
        """Return the `top` rows least like any other, strangest first.

        After the `row` number and the row's own columns come its mean `distance` to its k nearest
        rows and `why`: the columns that part it most from them, with its value and theirs.

        >>> nails = {"mm": [30, 31, 33, 32, 320], "grams": [2, 3, 3, 2, 3]}
        >>> TableNeighbors().fit(nails).outliers(1, k=2)["row", "why"].rows()
        [(4, 'mm (320 vs 31)')]
        """
        if not isinstance(top, Integral) or top < 1:
            raise OptionError(f"{option('top', top)} is not a count of rows. Use 1 or more.")
        distances, found = self._search_all(k, progress)
        means = distances.mean(axis=1)
        order = np.argsort(-means, kind="stable")[:top]
        rows = self.space_.rows[order]
        why = Contrasts(self.table_, self.space_).of_outliers(rows, found[order])
        result = append_column(self._describe(means[order], rows), why)
        return _led_by([pl.Series("row", rows)], result)

    def _search(
        self, name: object, k: int | None, row: int | None, like: Mapping[str, Any] | None
    ) -> tuple[TableSpace, pl.DataFrame, np.ndarray, np.ndarray]:
        """Return what was searched and for which row, then the distances and row numbers."""
        self._check_fitted()
        if sum(choice is not None for choice in (name, row, like)) != 1:
            raise OptionError(f"Give exactly one of a name, {option('row')} and {option('like')}.")
        if like is not None:
            space, query = self._space_for(like)
            distances, rows = space.nearest(query, check_k(k, len(space.rows)))
            return space, query, distances[0], rows[0]
        if row is None:
            row = find_row(self.table_, self.name_columns_, name)
        if not isinstance(row, Integral) or not 0 <= row < self.table_.height:
            raise ValueError(
                f"{option('row', row)} is not in the table. "
                f"Rows count from 0 to {self.table_.height - 1}."
            )
        space, query = self.space_, self.table_.slice(row, 1)
        indexed = row in space.rows
        k = check_k(k, len(space.rows) - indexed)
        distances, rows = space.nearest(query, k + indexed)
        others = rows != row
        return space, query, distances[others][:k], rows[others][:k]

    def _search_all(self, k: int | None, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
        self._check_fitted()
        k = check_k(k, len(self.space_.rows) - 1)
        distances, found = self.space_.index.search(k=k, progress=progress)
        return distances, self.space_.rows[found]

    def _describe(self, distances: np.ndarray, rows: np.ndarray) -> pl.DataFrame:
        return append_column(self.table_[rows], pl.Series("distance", distances))

    def _check_fitted(self) -> None:
        if not hasattr(self, "space_"):
            raise ValueError("This TableNeighbors has no table yet. Call fit(table) first.")

    def _space(self, frame: pl.DataFrame, roles: Roles) -> TableSpace:
        return TableSpace(
            frame,
            roles,
            metric=self.metric,
            scale=self.scale,
            missing=self.missing,
            device=self.device,
        )

    def _space_for(self, like: Mapping[str, Any]) -> tuple[TableSpace, pl.DataFrame]:
        """Return the space of the columns that `like` gives, and those values as a row."""
        query = as_frame(type_values(like, ReadOptions(), Table(self.table_)))
        values = query.columns
        if not values or (unused := [name for name in values if name not in self.roles_.used]):
            cause = (
                f"names {listing(unused)}, which the distance leaves out" if values else "is empty"
            )
            raise ValueError(f"{option('like')} {cause}. Give some of {listing(self.roles_.used)}.")
        roles = Roles(
            [name for name in self.roles_.numbers if name in values],
            [name for name in self.roles_.categories if name in values],
        )
        for name in roles.categories:
            label = query[name].cast(pl.String)[0]
            if label is not None and label not in self.table_[name].cast(pl.String):
                remark(f"No row has {label!r} in {name!r}, so all rows are equally far on it.")
        space = self.space_
        if roles.used != self.roles_.used:
            remark(f"Measured distance on {listing(roles.used)} alone.")
            space = self._space(self.table_, roles)
        return space, query


def _led_by(columns: list[pl.Series], result: pl.DataFrame) -> pl.DataFrame:
    joined = reduce(append_column, columns, result)
    return joined[joined.columns[result.width :] + result.columns]
