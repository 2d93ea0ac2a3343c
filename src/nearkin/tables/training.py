"""From a user's table and target to a fitted table model."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
import polars as pl

from nearkin.messages import counted, option, remark
from nearkin.schema.matrix import MatrixColumns, to_matrix
from nearkin.schema.names import find_column
from nearkin.schema.roles import assign_roles
from nearkin.schema.table import Table, as_table
from nearkin.schema.target import Target, labelled_rows, target_values
from nearkin.tables.fitting import STAGES, TrainingRows, fit_knn
from nearkin.tables.model import TableModel
from nearkin.tables.settings import Settings

Progress = Callable[[int, int], object]  # is called with (steps done, all steps)

_LIGHTEST = 1e-30  # A smaller share of the largest sample weight counts as 0.


def fit_model(
    X: Any,
    y: Any,
    settings: Settings,
    *,
    classify: bool,
    sample_weight: Any = None,
    progress: Progress | None = None,
) -> TableModel:
    """`X` is any table, and `y` its targets or the name of the column that holds them."""
    table, target_name = typed_table(X, y, settings)
    values = target_values(table, y if target_name is None else target_name, classify)
    weights = as_sample_weight(sample_weight, len(values))
    counts = weights > weights.max(initial=0) * _LIGHTEST
    rows = np.flatnonzero(labelled_rows(values, counts))
    if not len(rows):
        raise ValueError("Every row with a target has a sample_weight of zero. Raise some.")

    frame = table.frame if len(rows) == len(values) else table.frame[rows]
    barred = [] if target_name is None else [target_name]
    roles = assign_roles(frame, settings.selection, values.gather(rows), barred)
    frame, eligible = eligible_rows(frame[roles.used], settings.missing)
    rows = rows[eligible]
    schema = table.schema.with_labels(frame, roles.categories)
    values = values.gather(rows)
    target = Target.fit(values, classify)

    training = TrainingRows(
        to_matrix(frame, schema, roles),
        MatrixColumns.of(schema, roles),
        target.encode_known(values),
        target.n_classes,
        weights[rows],
    )
    stages = count(1)
    knn = fit_knn(training, settings, lambda: progress and progress(next(stages), STAGES))
    if progress:
        progress(STAGES, STAGES)
    names = _row_names(table, roles.identifiers[0], rows) if roles.identifiers else None
    return TableModel(settings, schema, roles, target_name, target, knn, rows, names)


def as_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return each row's weight."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(
            f"sample_weight has shape {weights.shape} for {n_rows} rows. Give one for each row."
        )
    if not (sound := np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"sample_weight holds {weights[~sound][0]}. Use finite weights from 0 up.")
    return np.ones(n_rows) * weights


def find_target(target: object, frame: pl.DataFrame) -> str:
    name = find_column(target, frame.columns, "target")
    if frame.width == 1:
        raise ValueError(
            f"The table has no column but {name!r} to predict it from. "
            f"If its columns were not told apart, use {option('separator')}."
        )
    return name


def eligible_rows(frame: pl.DataFrame, missing: str) -> tuple[pl.DataFrame, np.ndarray]:
    """Return the rows that may be neighbours, and their numbers."""
    if missing != "drop":
        return frame, np.arange(frame.height)
    rows = frame.select(pl.all_horizontal(pl.all().is_not_null())).to_series().arg_true()
    if rows.is_empty():
        worst = max(frame, key=pl.Series.null_count).name
        raise ValueError(
            f"Every row has a gap, so {option('missing', 'drop')} leaves none. Use "
            f"{option('missing', 'mean')}, or {option('ignore', worst)}, which has the most."
        )
    if len(rows) < frame.height:
        remark(
            f"Dropped {counted(frame.height - len(rows), 'row')} with gaps; {len(rows):,} remain."
        )
    return frame[rows], rows.to_numpy().astype(np.int64)


def typed_table(X: Any, y: Any, settings: Settings) -> tuple[Table, str | None]:
    """Type the columns that may be measured. The target's text is read by its task."""

    def offered(frame: pl.DataFrame) -> list[str]:
        names = settings.selection.offered(frame.columns)
        target = find_target(y, frame) if isinstance(y, str) else None
        return [name for name in names if name != target]

    table = as_table(X, offered)
    return table, find_target(y, table.frame) if isinstance(y, str) else None


def _row_names(table: Table, identifier: str, rows: np.ndarray) -> pl.Series:
    names = table.as_written[identifier].gather(rows)
    return names.cast(pl.String) if names.dtype in (pl.Categorical, pl.Enum) else names
