"""From a user's table and target to a fitted table model."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
import polars as pl

from nearkin.messages import cell_text, option, quietly, remark, remark_all
from nearkin.schema.matrix import to_matrix
from nearkin.schema.names import find_column
from nearkin.schema.roles import Roles, named_columns
from nearkin.schema.table import Table, as_table
from nearkin.schema.target import target_values
from nearkin.search.runtime.context import Progress
from nearkin.tables.fitting import STAGES, fit_knn
from nearkin.tables.knn import FittedKnn
from nearkin.tables.model import TableModel
from nearkin.tables.rows.selection import Selected, select_rows, without_copies
from nearkin.tables.rows.typos import mistyped, suspect_rows
from nearkin.tables.settings import Settings
from nearkin.tables.threshold import class_thresholds
from nearkin.tables.uncertainty.forecast import Forecast
from nearkin.tables.uncertainty.ranges import Ranges

_MOST_NAMED = 5  # mistyped rows in a remark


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
    selected = select_rows(table, target_name, values, settings, classify, sample_weight)
    selected = without_copies(selected, table, settings)
    class_thresholds(settings.threshold, selected.target)  # A wrong one is refused before the work.

    stages = count(1)

    def advance() -> None:
        if progress:
            progress(min(next(stages), STAGES - 1), STAGES)

    if settings.is_automatic and not classify:
        selected, knn, singles = _fit_without_typos(selected, table, settings, advance)
    else:
        knn, singles = fit_knn(selected.training, settings, advance)
    if progress:
        progress(STAGES, STAGES)
    roles, rows = selected.roles, selected.rows[singles]
    return TableModel(
        settings=settings,
        schema=selected.schema,
        roles=roles,
        target_name=target_name,
        target=selected.target,
        knn=knn,
        rows=rows,
        row_names=_row_names(table, roles.identifiers[0], rows) if roles.identifiers else None,
        ranges=Ranges.fit(selected.training.matrix[:, : len(roles.numbers)]),
        forecast=_forecast(selected, table, settings),
        table=table,
    )


def find_target(target: object, frame: pl.DataFrame) -> str:
    name = find_column(target, frame.columns, "target")
    if frame.width == 1:
        raise ValueError(
            f"The table has no column but {name!r} to predict it from. "
            f"If its columns were not told apart, use {option('separator')}."
        )
    return name


def typed_table(X: Any, y: Any, settings: Settings) -> tuple[Table, str | None]:
    """Type the columns that may be measured. The target's text is read by its task."""

    def offered(frame: pl.DataFrame) -> list[str]:
        names = settings.selection.offered(frame.columns)
        target = find_target(y, frame) if isinstance(y, str) else None
        names += named_columns(settings.group, frame.columns, "group")
        names += named_columns(settings.time, frame.columns, "time")
        return [name for name in names if name != target]

    table = as_table(X, offered, settings.types)
    return table, find_target(y, table.frame) if isinstance(y, str) else None


def _fit_without_typos(
    selected: Selected, table: Table, settings: Settings, advance: Callable[[], object]
) -> tuple[Selected, FittedKnn, np.ndarray]:
    """A typo shows only beside its neighbours, so where there is one, the model is fitted twice."""
    training = selected.training
    with quietly() as said:
        knn, singles = fit_knn(training, settings, advance)
    suspects = suspect_rows(training.targets)
    typos = suspects[mistyped(knn, np.searchsorted(singles, suspects), training.matrix[suspects])]
    if not len(typos):
        remark_all(said)
        return selected, knn, singles

    def named(position: int) -> str:
        row = int(selected.rows[position])
        own = [cell_text(table.as_written[name][row]) for name in selected.roles.identifiers[:1]]
        own.append(cell_text(float(training.targets[position] * selected.target.unit)))
        return f"row {row} ({', '.join(own)})"

    more = f" and {len(typos) - _MOST_NAMED} more" if len(typos) > _MOST_NAMED else ""
    remark(
        f"Left out {', '.join(map(named, np.sort(typos)[:_MOST_NAMED]))}{more}, since a target so "
        "far from all similar rows' looks mistyped. Correct it, or keep every row with the "
        f"textbook kNN's {option('k')}."
    )
    selected = selected.take(np.delete(np.arange(len(training)), typos))
    return selected, *fit_knn(selected.training, settings, advance)


def _forecast(selected: Selected, table: Table, settings: Settings) -> Forecast | None:
    """The time is the user's column, or else the measured date that runs latest."""
    training = selected.training
    if settings.time is not None:
        name = find_column(settings.time, table.frame.columns, "time")
        times = to_matrix(table.frame, selected.schema, Roles([name]))[selected.rows, 0]
    elif dates := training.columns.dates:
        position = dates[
            np.fmax.reduce(training.matrix[:, dates], axis=0, initial=-np.inf).argmax()
        ]
        name, times = training.columns.names[position], training.matrix[:, position]
    else:
        return None
    if np.isnan(times).all():
        return None
    return Forecast(name, float(np.nanmax(times)), pending=(training, times, settings))


def _row_names(table: Table, identifier: str, rows: np.ndarray) -> pl.Series:
    names = table.as_written[identifier].gather(rows)
    return names.cast(pl.String) if names.dtype in (pl.Categorical, pl.Enum) else names
