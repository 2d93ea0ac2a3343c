"""The rows of a table most like a given row, or least like any. Imports no scikit-learn."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl

from nearkin.schema.frames import as_frame, index_names
from nearkin.schema.roles import ColumnNames, Roles
from nearkin.schema.table import as_table
from nearkin.search.runtime.context import Progress
from nearkin.tables.settings import Settings
from nearkin.tables.similar.finder import RowFinder


class TableNeighbors:
    """Find similar rows in a table with numbers, text, dates and gaps.

    Parameters
    ----------
    columns, ignore : the only columns to measure, or those to leave out
    id : the column that names the rows; it never enters the distance
    metric : "euclidean", "manhattan", "cosine" and others
    scale : "z" for z-scores, or "none"
    missing : "mean" puts a gap at the mean; "drop" keeps rows with gaps from being neighbours
    device : "cpu", "cuda" or a GPU's number, as in "cuda:1"

    Examples
    --------
    >>> trees = {"tree": ["oak", "elm", "yew"], "height": [30, 28, 12]}
    >>> TableNeighbors(scale="none").fit(trees).similar("Oak", k=1).rows()
    [('elm', 28, 2.0)]
    """

    roles_: Roles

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
        self.columns = columns
        self.ignore = ignore
        self.id = id
        self.metric = metric
        self.scale = scale
        self.missing = missing
        self.device = device

    def fit(self, table: Any) -> Self:
        """Learn the encoding and index the rows of a pandas or Polars frame, or an array."""
        settings = Settings(
            metric=self.metric,
            scale=self.scale,
            missing=self.missing,
            columns=self.columns,
            ignore=self.ignore,
            id=self.id,
            device=self.device,
        )
        frame = as_frame(table)
        if (names := index_names(table)) is not None and names.name not in frame:
            frame = frame.select(names, pl.all())
            settings = replace(settings, id=self.id or names.name)
        typed = as_table(frame, lambda frame: settings.selection.offered(frame.columns))
        self._finder = RowFinder(typed, settings)
        self.roles_ = self._finder.roles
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
        finder = self._fitted()
        return finder.describe(finder.find(name, k, row, like), explain)

    def nearest(
        self,
        name: object = None,
        k: int | None = None,
        *,
        row: int | None = None,
        like: Mapping[str, Any] | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Like `similar`, but return the distances and the row numbers."""
        found = self._fitted().find(name, k, row, like)
        return found.distances, found.rows

    def similar_all(
        self, k: int | None = None, *, explain: bool = False, progress: Progress | None = None
    ) -> pl.DataFrame:
        """Return every row's k neighbours: `query` and `row` numbers, their columns, `distance`."""
        return self._fitted().all_pairs(k, explain, progress)

    def outliers(
        self, top: int = 10, k: int | None = None, *, progress: Progress | None = None
    ) -> pl.DataFrame:
        """Return the `top` rows least like any other, strangest first.

        After the `row` number and the row's own columns come its mean `distance` to its k nearest
        rows and `why`: the columns that part it most from them, with its value and theirs.

        >>> nails = {"mm": [30, 31, 33, 32, 320], "grams": [2, 3, 3, 2, 3]}
        >>> TableNeighbors().fit(nails).outliers(1, k=2)["row", "why"].rows()
        [(4, 'mm (320 vs 31)')]
        """
        return self._fitted().outliers(top, k, progress)

    def _fitted(self) -> RowFinder:
        if not hasattr(self, "_finder"):
            raise ValueError("This TableNeighbors has no table yet. Call fit(table) first.")
        return self._finder
