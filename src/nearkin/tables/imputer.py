"""Fill a table's gaps from similar rows."""

from collections.abc import Callable
from itertools import count
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin.messages import check_choice, check_seed, listing, quietly, remark
from nearkin.schema.names import find_column
from nearkin.tables.cells import CellReader, binary_unit
from nearkin.tables.filling import with_gaps_filled
from nearkin.tables.frames import as_frame, select_by_name
from nearkin.tables.parallel import Checkpoint, one_blas_thread, side_by_side
from nearkin.tables.predictors import TableClassifier, TableRegressor
from nearkin.tables.roles import ColumnNames, assign_roles, can_be_measured, named_columns, varies
from nearkin.tables.spelled import as_labels, spelled_values

# Each column has a model of its own, so in a wide table each uses only those most like it.
_MOST_PREDICTORS = 30
_COMPARED_ROWS = 5000
# On so few rows what is learned is shaky, and a plain kNN gives a second opinion.
_FEW_ROWS, _PLAIN_K = range(10, 500), 6
_COMPARED_COVERAGE = 0.8

Predictor = TableClassifier | TableRegressor


class TableImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill gaps in numbers, dates and categories from the most similar rows that have a value.

    Each column is predicted from the others by the automatic table model, which is fitted when
    that column first has a gap to fill. Identifiers and ignored columns keep their gaps.

    Parameters
    ----------
    columns, ignore : the only columns to use and fill, or those to leave alone
    id : a column that names the rows
    seed : the same seed gives the same values
    device : "cpu" or "cuda"

    Examples
    --------
    >>> pets = {"kg": [4, 4, 30, 30, None], "kind": ["cat", None, "dog", "dog", "dog"]}
    >>> TableImputer().fit_transform(pets)
    {'kg': [4.0, 4.0, 30.0, 30.0, 30.0], 'kind': ['cat', 'cat', 'dog', 'dog', 'dog']}
    """

    def __init__(
        self,
        *,
        columns: ColumnNames = None,
        ignore: ColumnNames = None,
        id: str | None = None,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        self.columns, self.ignore, self.id = columns, ignore, id
        self.seed, self.device = seed, device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the rows that gaps will be filled from. `y` is not used."""
        check_seed(self.seed)
        check_choice("device", self.device, ("cpu", "cuda"))
        frame = as_frame(X)
        self.roles_ = assign_roles(frame, self.columns, self.ignore, self.id)
        barred = {*named_columns(self.ignore, frame, "ignore"), *self.roles_.identifiers}
        offered = named_columns(self.columns, frame, "columns") or frame.columns
        # A constant column tells no rows apart, but its gaps can still be filled.
        self.table_ = frame[[n for n in offered if n not in barred and can_be_measured(frame[n])]]
        self.feature_names_in_ = np.array(frame.columns, dtype=object)
        self.n_features_in_ = frame.width
        self.models_: dict[str, list[Predictor]] = {}
        self.likeness_ = self._likeness() if len(self.roles_.used) > _MOST_PREDICTORS else None
        return self

    def transform(self, X: Any, *, progress: Callable[[int, int], object] | None = None) -> Any:
        """Return a table of the same kind as `X`, with every other cell as it was.

        A filled value is a mean, so a column of whole numbers with a gap becomes floats.
        `progress` is called with (columns filled, columns to fill).
        """
        check_is_fitted(self, "table_")
        frame = as_frame(X, list(self.feature_names_in_))
        own = select_by_name(frame, self.table_.columns)
        gapped = [column.name for column in own if column.has_nulls()]
        hopeless = [name for name in gapped if self.table_[name].is_null().all()]
        gapped, done = [name for name in gapped if name not in hopeless], count(1)
        values = side_by_side(
            lambda name, check: self._predict(name, own.filter(own[name].is_null()), check),
            gapped,
            self.table_.height * min(self.table_.width, _MOST_PREDICTORS),
            self.device,
            lambda: progress and progress(next(done), len(gapped)),
        )
        places = (frame.columns.index(find_column(n, frame.columns, "columns")) for n in gapped)
        fills = dict(zip(places, values, strict=True))
        if hopeless:
            remark(f"Left the gaps in {listing(hopeless)}, where no training row has a value.")
        return with_gaps_filled(X, frame, fills)

    def _predict(self, name: str, queries: pl.DataFrame, check: Checkpoint) -> pl.Series:
        column, is_quantity = self.table_[name], name in self.roles_.numbers
        known = (spelled_values(column) if is_quantity else column).drop_nulls()
        target = known.to_physical() if known.dtype.is_temporal() else known
        if name not in self.models_:
            self.models_[name] = self._fit_column(name, target, check)
        if models := self.models_[name]:
            values = pl.Series(_pooled(models, queries).tolist())
        else:
            usual = target.cast(pl.Float64).mean() if is_quantity else target.mode().sort()[0]
            values = pl.Series([usual] * queries.height)
        if known.dtype.is_temporal():
            values = values.round().cast(target.dtype).cast(known.dtype)
        return values.cast(pl.String) if column.dtype == pl.String else values

    def _fit_column(self, name: str, target: pl.Series, check: Checkpoint) -> list[Predictor]:
        """Return no models where nothing varies, in the column or beside it."""
        if target.n_unique() == 1:
            return []
        used, table = self.roles_.used, self.table_
        table = table.with_columns(spelled_values(table[n]) for n in self.roles_.numbers)
        donors = as_labels(table, self.roles_.categories).filter(table[name].is_not_null())
        if self.likeness_ is not None:
            used = [used[i] for i in np.argsort(-self.likeness_[used.index(name)], kind="stable")]
        others = [o for o in used if o != name and varies(donors[o])][:_MOST_PREDICTORS]
        if not others:
            return []
        is_quantity = name in self.roles_.numbers
        kind = TableRegressor if is_quantity else TableClassifier
        models = [kind(columns=others, seed=self.seed, device=self.device)]
        if is_quantity and len(target) in _FEW_ROWS:
            plain = {"k": _PLAIN_K, "metric": "manhattan", "weights": "distance"}
            models.append(clone(models[0]).set_params(**plain))
        with quietly():
            return [model.fit(donors[others], target, progress=check) for model in models]

    @one_blas_thread()
    def _likeness(self) -> np.ndarray:
        """Absolute correlations between the used columns, with labels in their sorted order."""
        sample = self.table_.gather_every(self.table_.height // _COMPARED_ROWS + 1)
        cells = CellReader.learn(sample, self.roles_).read(sample)
        cells /= binary_unit(cells)
        known = ~np.isnan(cells)
        cells = np.nan_to_num(cells - np.nansum(cells, axis=0) / known.sum(axis=0).clip(1))
        cells /= np.linalg.norm(cells, axis=0).clip(1e-300)
        return np.abs(cells.T @ cells)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _pooled(models: list[Predictor], queries: pl.DataFrame) -> np.ndarray:
    """Return a lone model's answers, or a mean of two that leans to the narrower interval."""
    first, *others = (model.predict(queries) for model in models)
    if not others:
        return first
    widths = np.array(
        [np.diff(m.predict_interval(queries, _COMPARED_COVERAGE))[:, 0] for m in models]
    )
    doubts = (widths / widths.max(axis=0).clip(1e-300)) ** 3 + 1e-12
    return first + (others[0] - first) * doubts[0] / doubts.sum(axis=0)
