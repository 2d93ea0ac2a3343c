"""Fill a table's gaps from similar rows."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import check_is_fitted

from nearkin.messages import listing
from nearkin.schema.columns import label_text
from nearkin.schema.frames import as_frame, is_pandas, matching_names
from nearkin.schema.names import valid_text
from nearkin.schema.roles import ColumnNames, Roles
from nearkin.schema.table import Types, as_table
from nearkin.schema.values import in_own_type
from nearkin.search.runtime.context import Progress
from nearkin.table_io.output.spelling import spelled_like
from nearkin.tables.descriptions import with_settings
from nearkin.tables.impute.filler import GapFiller
from nearkin.tables.impute.filling import with_gaps_filled
from nearkin.tables.settings import Settings

if TYPE_CHECKING:
    import pandas as pd


@with_settings(
    columns="The only columns to use and fill.", seed="The same seed gives the same values."
)
class TableImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill gaps in numbers, dates and categories from the most similar rows that have a value.

    Each column is predicted from the others by the automatic table model, which is fitted when
    that column first has a gap to fill. Identifiers and ignored columns keep their gaps.

    >>> pets = {"kg": [4, 4, 30, 30, None], "kind": ["cat", None, "dog", "dog", "dog"]}
    >>> TableImputer().fit_transform(pets)
    {'kg': [4, 4, 30, 30, 30], 'kind': ['cat', 'cat', 'dog', 'dog', 'dog']}
    """

    roles_: Roles
    feature_names_in_: np.ndarray
    n_features_in_: int

    def __init__(
        self,
        *,
        columns: ColumnNames = None,
        ignore: ColumnNames = None,
        id: str | None = None,
        types: Types = None,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        self.columns = columns
        self.ignore = ignore
        self.id = id
        self.types = types
        self.seed = seed
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the rows of `X`, which gaps will be filled from. `y` is not used."""
        settings = Settings(
            columns=self.columns,
            ignore=self.ignore,
            id=self.id,
            types=self.types,
            seed=self.seed,
            device=self.device,
        )
        table = as_table(X, lambda frame: settings.selection.offered(frame.columns), settings.types)
        self._filler = GapFiller(table, settings)
        self.roles_ = self._filler.roles
        titles = [valid_text(str(t)) for t in X.columns] if is_pandas(X, "DataFrame") else []
        are_distinct = len(set(titles)) == table.frame.width
        self.feature_names_in_ = np.array(titles if are_distinct else table.frame.columns, object)
        self.n_features_in_ = table.frame.width
        return self

    def transform(self, X: Any, *, progress: Progress | None = None) -> Any:
        """Return a table of the same kind as `X`, with every other cell as it was.

        A code is filled with a code, and any other number as finely as its column is written.
        `progress` is called with (columns filled, columns to fill).
        """
        check_is_fitted(self, "_filler")
        names = self._filler.table.frame.columns
        table = X.collect() if isinstance(X, pl.LazyFrame) else X
        frame = as_frame(table, names)
        positions = _positions(names, frame)
        fills = {}
        for name, (rows, values) in self._filler.fills(frame, progress).items():
            position = positions[name]
            fills[position] = rows, self._for_column(frame.to_series(position), name, values)
        filled = with_gaps_filled(table, frame, fills)
        container = _get_output_config("transform", self)["dense"]
        return filled if container == "default" else _for_set_output(filled, names, container)

    def _for_column(self, cells: pl.Series, name: str, values: pl.Series) -> pl.Series:
        """Give the values as the training table had its own, and as text where `cells` are."""
        table = self._filler.table
        typed, written = table.frame[name], table.as_written[name]
        was_text = written.dtype == pl.String
        is_text = cells.dtype == pl.String or (was_text and not cells.count())
        if not is_text:
            return in_own_type(values, table.schema[name].values)
        if not was_text or typed.dtype == pl.String:
            return label_text(values)
        known = typed.is_not_null()
        return spelled_like(
            values.rename(name), typed.filter(known), written.filter(known), table.schema
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.categorical = True
        return tags


def _positions(names: list[str], frame: pl.DataFrame) -> dict[str, int]:
    """Find the training table's columns among those of new rows, which may lack some."""
    places = {name: place for place, name in enumerate(frame.columns)}
    return {name: places[own] for name, own in matching_names(names, frame.columns).items()}


def _for_set_output(filled: Any, names: list[str], container: str) -> "pl.DataFrame | pd.DataFrame":
    """scikit-learn names the columns by position, so they must be in the training order."""
    frame = as_frame(filled, names)
    positions = _positions(names, frame)
    if lacking := [name for name in names if name not in positions]:
        raise ValueError(
            f"The new rows lack {listing(lacking)}, and set_output returns every column of the "
            "training table. Add what is missing, or drop it before fitting."
        )
    if container == "pandas" and is_pandas(filled, "DataFrame"):
        return filled.iloc[:, list(positions.values())]
    columns = {name: frame.to_series(position) for name, position in positions.items()}
    if container == "polars":
        return pl.DataFrame(columns)
    import pandas as pd

    return pd.DataFrame({name: _for_pandas(cells) for name, cells in columns.items()})


def _for_pandas(cells: pl.Series) -> "pd.Series | list[object]":
    lacks_type = cells.dtype in (pl.Int128, pl.UInt128, pl.Time, pl.Object)
    return cells.to_list() if lacks_type else cells.to_pandas()
