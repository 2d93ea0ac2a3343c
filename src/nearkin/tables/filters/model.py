"""A table model that predicts from the training rows that pass a filter."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from nearkin.forks import cached_property
from nearkin.messages import cell_text, counted, listing, option, remark
from nearkin.schema.cells import cells_of
from nearkin.schema.composites import with_cells_of
from nearkin.schema.frames import as_frame, frame_of, select_by_name
from nearkin.schema.matrix import MatrixColumns
from nearkin.schema.table import Table
from nearkin.tables.auto import LearnedEncoder
from nearkin.tables.explain.importance import ColumnEffects
from nearkin.tables.filters.eligibility import Eligibility, Filter, KeyColumns
from nearkin.tables.filters.knn import FilteredKnn
from nearkin.tables.knn import FittedKnn
from nearkin.tables.model import Novelties, TableModel
from nearkin.tables.refits import refit
from nearkin.tables.rows.training import TrainingRows


@dataclass(kw_only=True)
class FilteredModel(TableModel):
    knn: FilteredKnn
    whole: TableModel
    chosen: Filter
    key_columns: KeyColumns

    @cached_property
    def effects(self) -> ColumnEffects:
        return self.whole.effects

    def read(self, X: Any, novelties: Novelties | None = None) -> np.ndarray:
        """Add each row's keys to the matrix. A row with no neighbour at all is refused."""
        frame = as_frame(X, self.feature_names)
        matrix = super().read(frame, novelties)
        keys = self.key_columns.read(frame)
        counts = self.knn.counts_eligible(keys)
        if len(lonely := np.flatnonzero(counts == 0)):
            cells = select_by_name(frame, self.key_columns.names)
            values = ", ".join(f"{c.name} {cell_text(c[int(lonely[0])]) or 'empty'}" for c in cells)
            example = values and f", such as one with {values}"
            raise ValueError(
                f"With {self.chosen}, no training row is left for "
                f"{counted(len(lonely), 'new row')}{example}. "
                "Loosen the filter, or predict those rows without it."
            )
        if n_short := int(np.count_nonzero(counts < self.knn.k)):
            remark(
                f"With {self.chosen}, {counted(n_short, 'row')} got fewer neighbours than "
                f"{self.knn.k}; the fewest was {counts.min()}."
            )
        return with_cells_of(np.hstack([matrix, keys]), matrix)


def filtered(model: TableModel, chosen: Filter) -> TableModel:
    """Return the model under this filter, which leaves its encoding and distances as they are."""
    if not chosen:
        return model
    knn = model.knn
    if knn.matrix is None:
        raise ValueError(
            f"A model saved by nearkin 0.1 has no values for {chosen} to go by. Fit it again."
        )
    if model.table is not None and knn.counts is None:
        table, rows = model.table, model.rows
    else:
        table, rows = _measured_values(model, knn.matrix, chosen), np.arange(len(knn.targets))
    columns = KeyColumns(table, chosen)
    eligibility = Eligibility.of(table, chosen, columns).take(rows)
    # The automatic model has seen the targets, so its errors need fits without the rows.
    has_seen_targets = isinstance(knn.encoder, LearnedEncoder) and knn.counts is None
    fit_again = partial(_refit, model) if has_seen_targets else None
    parts = {field.name: getattr(model, field.name) for field in fields(TableModel)}
    parts["knn"] = FilteredKnn.of(knn, eligibility, fit_again)
    return FilteredModel(**parts, whole=model, chosen=chosen, key_columns=columns)


def _measured_values(model: TableModel, matrix: np.ndarray, chosen: Filter) -> Table:
    """Return the kNN's own rows as a table, if that has all that the filter reads."""
    everyone = pl.Series(np.arange(len(matrix)))
    for name in chosen.columns(model.schema.names):
        if name not in model.roles.used:
            raise ValueError(_not_held(model, name, chosen))
    cells = []
    for name, values in zip(model.roles.used, matrix.T, strict=True):
        column = replace(model.schema[name], words={})
        own = cells_of(values, column, everyone)
        cells.append(
            own.cast(pl.Enum(model.schema.labels(name))) if column.kind == "ordered" else own
        )
    return Table(frame_of(cells), model.schema)


def _not_held(model: TableModel, name: str, chosen: Filter) -> str:
    if model.knn.counts is None:
        cause, remedy = "A saved model holds", "Predict from the training table"
    else:
        cause = "This model pools its many equal rows, and so holds"
        remedy = "Fit it to just the rows that you want"
    return (
        f"{cause} only the values of {listing(model.roles.used)}, so {chosen} cannot go by "
        f"{name!r}. {remedy}, or measure that column too with {option('columns')}."
    )


def _refit(model: TableModel, rows: np.ndarray) -> tuple[FittedKnn, np.ndarray]:
    knn = model.knn
    assert knn.matrix is not None
    columns = MatrixColumns.of(model.schema, model.roles)
    training = TrainingRows(
        knn.matrix, columns, knn.targets, knn.n_classes, knn.sample_weight, knn.groups
    )
    return refit(training, model.settings, rows)
