"""The rows of a table most like a given row, or least like any. Imports no scikit-learn."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl

from nearkin.messages import OptionError, option, quietly
from nearkin.schema.places import PlaceChoice
from nearkin.schema.roles import ColumnNames, Roles
from nearkin.schema.table import Types, as_table
from nearkin.search.runtime.context import Progress
from nearkin.tables.descriptions import with_search_parameters, with_settings
from nearkin.tables.filters.eligibility import Filter
from nearkin.tables.matching.columns import On
from nearkin.tables.matching.matcher import matcher_for
from nearkin.tables.settings import Settings
from nearkin.tables.similar.finder import RowFinder
from nearkin.tables.similar.results import with_labels
from nearkin.tables.similar.weights import Weigh


@with_settings(
    metric='"euclidean", "manhattan", "cosine" and others.', scale='"z" for z-scores, or "none".'
)
class TableNeighbors:
    """Find similar rows in a table with numbers, text, dates and gaps, or match another to it.

    >>> trees = {"tree": ["oak", "elm", "yew"], "height": [30, 28, 12]}
    >>> TableNeighbors(scale="none").fit(trees).similar("Oak", k=1).rows(named=True)
    [{'tree': 'elm', 'height': 28, 'distance': 2.0, 'row': 1}]
    """

    roles_: Roles

    def __init__(
        self,
        *,
        columns: ColumnNames = None,
        ignore: ColumnNames = None,
        id: str | None = None,
        types: Types = None,
        weigh: Weigh = None,
        place: PlaceChoice = None,
        metric: str = "euclidean",
        scale: str = "z",
        missing: str = "mean",
        device: str = "cpu",
    ) -> None:
        self.columns = columns
        self.ignore = ignore
        self.id = id
        self.types = types
        self.weigh = weigh
        self.place = place
        self.metric = metric
        self.scale = scale
        self.missing = missing
        self.device = device

    def fit(self, table: Any) -> Self:
        """Learn the encoding of a `table` or an array. The first search indexes the rows."""
        frame, labels, index_name = with_labels(table)
        settings = Settings(
            metric=self.metric,
            scale=self.scale,
            missing=self.missing,
            columns=self.columns,
            ignore=self.ignore,
            id=index_name if self.id is None else self.id,
            types=self.types,
            place=self.place,
            device=self.device,
        )
        typed = as_table(
            frame, lambda frame: settings.selection.offered(frame.columns), settings.types
        )
        self._finder = RowFinder(typed, settings, self.weigh, labels)
        self.roles_ = self._finder.roles
        return self

    @with_search_parameters()
    def similar(
        self,
        name: object = None,
        k: int | None = None,
        *,
        row: int | list[int] | None = None,
        like: Any = None,
        where: str | None = None,
        same: ColumnNames = None,
        different: ColumnNames = None,
        explain: bool = False,
    ) -> pl.DataFrame:
        """Return the k rows most like one row, nearest first, with their `distance` and `row`."""
        finder = self._fitted()
        found = finder.find(name, k, row, like, Filter(where, same, different))
        return finder.describe(found, finder.reasons(found) if explain else None)

    @with_search_parameters()
    def nearest(
        self,
        name: object = None,
        k: int | None = None,
        *,
        row: int | list[int] | None = None,
        like: Any = None,
        where: str | None = None,
        same: ColumnNames = None,
        different: ColumnNames = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Like `similar`, but return the distances and the row numbers."""
        found = self._fitted().find(name, k, row, like, Filter(where, same, different))
        return found.distances, found.rows

    @with_search_parameters()
    def similar_all(
        self,
        k: int | None = None,
        *,
        where: str | None = None,
        same: ColumnNames = None,
        different: ColumnNames = None,
        explain: bool = False,
        progress: Progress | None = None,
    ) -> pl.DataFrame:
        """Return every row's k neighbours: `query` and `row` numbers, their columns, `distance`."""
        return self._fitted().all_pairs(k, Filter(where, same, different), explain, progress)

    @with_search_parameters(
        k="How many matches each row gets.",
        within="The largest distance of a match.",
        one_to_one="Use no row twice. As many matches as can be are made, at the least total\n"
        "distance.",
    )
    def match(
        self,
        other: Any,
        k: int = 1,
        *,
        on: On = None,
        within: float | None = None,
        one_to_one: bool = False,
        same: ColumnNames = None,
        where: str | None = None,
        progress: Progress | None = None,
    ) -> pl.DataFrame:
        """Give each row of `other` its k nearest rows, on the columns that both tables have.

        After the `query` and `row` numbers and the `distance` come the columns of both. A row with
        no match stays, with gaps.

        Names that both tables have are measured by their spelling. Distances then run from 0 to 1,
        and a `verdict` says whether each match is "clear" or "doubtful".

        >>> shops = TableNeighbors(scale="none").fit({"shop": ["A", "B"], "mile": [2, 9]})
        >>> shops.match({"mile": [3, 4]}, one_to_one=True)["query", "shop", "distance"].rows()
        [(0, 'A', 1.0), (1, 'B', 5.0)]
        """
        matcher, labels = matcher_for(self._fitted(), other, on, Filter(where, same))
        return matcher.describe(matcher.match(k, within, one_to_one, progress), labels)

    @with_search_parameters(matches="What `match` returned for `other`.")
    def balance(self, other: Any, matches: pl.DataFrame, *, on: On = None) -> pl.DataFrame:
        """Return each column's standardised mean difference, `before` and `after` matching.

        A category has a line for each `label`.
        """
        with quietly():
            matcher, _ = matcher_for(self._fitted(), other, on, Filter())
        queries, rows = matches[:, :2].drop_nulls()
        return matcher.balance(queries.to_numpy(), rows.to_numpy())

    @with_search_parameters(
        within="The largest distance. By default it is picked from the data, with a remark."
    )
    def duplicates(
        self, within: float | None = None, *, progress: Progress | None = None
    ) -> pl.DataFrame:
        """Return the rows that are the same thing written differently, with their `group`.

        After `group` and `row` come the `distance` to the group's first line, the `verdict`, which
        is "clear" or "doubtful", and the table's columns. A row that has no duplicate is not
        listed.

        >>> firms = {"firm": ["Globex Trading Ltd", "Acme Tools", "GLOBEX TRADING", "Initech"]}
        >>> TableNeighbors().fit(firms).duplicates()["group", "row"].rows()
        [(0, 0), (0, 2)]
        """
        from nearkin.tables.duplicates.finding import find_duplicates  # It loads SciPy.

        finder = self._fitted()
        return find_duplicates(finder, within, progress).describe(finder.labels)

    @with_search_parameters(
        top="How many rows to return.",
        target="The column whose wrong values are sought.",
        task='"classify" or "regress". By default the target\'s values decide.',
    )
    def outliers(
        self,
        top: int = 10,
        k: int | None = None,
        *,
        target: str | None = None,
        task: str | None = None,
        progress: Progress | None = None,
    ) -> pl.DataFrame:
        """Return the `top` rows least like any other, strangest first.

        After the `row` number and the row's own columns come its mean `distance` to its k nearest
        rows and `why`: the columns that part it most from them, with its value and theirs.

        With a `target`, they are the rows in which that disagrees most with what the others
        predict, and the columns are `prediction`, `disagreement` and `neighbours`. The automatic
        model predicts, unless k, or another metric or scale, asks for the textbook kNN.

        >>> nails = {"mm": [30, 31, 33, 32, 320], "grams": [2, 3, 3, 2, 3]}
        >>> TableNeighbors().fit(nails).outliers(1, k=2)["row", "why"].rows()
        [(4, 'mm (320 vs 31)')]
        """
        finder = self._fitted()
        if target is None:
            if task is not None:
                raise OptionError(f"{option('task')} goes with {option('target')}. Give both.")
            return finder.outliers(top, k, progress)[0]
        from nearkin.tables.similar.wrong_targets import wrong_targets  # It loads the models.

        settings = replace(finder.settings, k=k)
        if (settings.metric, settings.scale) == ("euclidean", "z"):
            settings = replace(settings, metric=None, scale=None)
        return wrong_targets(
            finder.table, target, settings, self.weigh, top, task, finder.labels, progress
        )[0]

    def _fitted(self) -> RowFinder:
        if not hasattr(self, "_finder"):
            raise ValueError("This TableNeighbors has no table yet. Call fit(table) first.")
        return self._finder
