"""Put values into a table's gaps, and give back the kind of table that came in."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from nearkin.schema.columns import kind_of, label_text
from nearkin.schema.frames import as_series, is_pandas, is_records
from nearkin.schema.parsing.labels import known_spellings

if TYPE_CHECKING:
    import pandas as pd

PlacedFills = dict[int, tuple[np.ndarray, pl.Series]]  # by each column's position


def with_gaps_filled(table: Any, frame: pl.DataFrame, fills: PlacedFills) -> Any:
    """`frame` is `as_frame(table)`. Neither is changed, and nor is any cell but the gaps."""
    if is_pandas(table, "DataFrame"):
        return _in_pandas(table, frame, fills)
    columns = frame.get_columns()
    for position, (rows, values) in fills.items():
        columns[position] = filled_column(columns[position], rows, values)
    if isinstance(table, Mapping):
        return {title: column.to_list() for title, column in zip(table, columns, strict=True)}
    filled = pl.DataFrame({column.name: column for column in columns})
    if is_records(table):
        titles = dict.fromkeys(title for row in table for title in row)
        return [dict(zip(titles, row, strict=True)) for row in filled.rows()]
    if isinstance(table, np.ndarray | list | tuple):
        if all(dtype.is_numeric() for dtype in filled.dtypes):
            return filled.to_numpy(writable=True)
        return np.array(filled.rows(), dtype=object).reshape(filled.shape)
    if isinstance(table, pl.DataFrame):
        filled.columns = table.columns
    return filled


def filled_column(column: pl.Series, rows: np.ndarray, values: pl.Series) -> pl.Series:
    """Keep the column's own type, as far as it can hold the values."""
    dtype = _common_type(column, rows, values)
    places = np.arange(len(column))
    places[rows] = len(column) + np.arange(len(rows))
    joined = pl.concat([column.cast(dtype, strict=False), _cast(values, dtype, column)])
    return joined.gather(places).rename(column.name)


def _common_type(column: pl.Series, rows: np.ndarray, values: pl.Series) -> pl.DataType:
    if column.null_count() == len(column) and column.dtype in (pl.Null, pl.Float64):
        return values.dtype
    if column.dtype.is_float() and values.dtype.is_numeric():
        return column.dtype
    kept = _cast(values, column.dtype, column)
    if column.dtype.is_numeric() and values.dtype.is_numeric():
        return (
            column.dtype if kept.cast(pl.Float64).equals(values.cast(pl.Float64)) else pl.Float64()
        )
    return pl.String() if kept.has_nulls() else column.dtype


def _cast(values: pl.Series, dtype: pl.DataType, column: pl.Series) -> pl.Series:
    """Labels take the spelling that the column has for them, which may be of another type."""
    if kind_of(values.dtype) not in ("number", "date", "time") or dtype in (
        pl.Categorical,
        pl.Enum,
    ):
        own = column.drop_nulls().unique(maintain_order=True).cast(dtype, strict=False)
        text, known = label_text(values), label_text(own)
        text = text.replace(known_spellings(text, known))
        if text.is_in(known.implode()).all():
            return own.gather(text.replace_strict(known, np.arange(len(known))))
        if dtype != pl.Boolean:
            values = text
        elif values.dtype != pl.Boolean:
            return values.clear(len(values)).cast(dtype)
    if isinstance(dtype, pl.Datetime) and values.dtype == pl.Datetime:
        own_zone = getattr(values.dtype, "time_zone", None)
        if (own_zone is None) != (dtype.time_zone is None):  # Both are local times.
            values = values.dt.replace_time_zone(dtype.time_zone, ambiguous="earliest")
    return values.cast(dtype, strict=False)


def _in_pandas(table: "pd.DataFrame", frame: pl.DataFrame, fills: PlacedFills) -> "pd.DataFrame":
    """Keep the index, the names and each column's own type, as far as it can hold the values."""
    import pandas as pd

    table = table.copy()
    for position, (rows, values) in fills.items():
        column = table.iloc[:, position].copy()
        values = filled_column(frame.to_series(position), rows, values).gather(rows)
        cells = values.to_list()
        if isinstance(column.dtype, pd.CategoricalDtype):  # Its labels were read as text.
            labels = column.cat.categories
            own = dict(zip(label_text(as_series(labels)), labels, strict=True))
            cells = [own.get(cell, cell) for cell in cells]
            column = column.cat.add_categories(sorted(set(cells).difference(labels)))
        elif values.dtype != frame.dtypes[position]:
            is_whole = column.dtype.kind in "iu" and values.dtype.is_float()
            column = column.astype("Float64" if is_whole else object)
        if column.dtype.kind in "mM":
            cells = pd.Series(cells).dt.as_unit(column.dt.unit).array
        column.iloc[rows] = pd.array(cells, dtype=column.dtype)
        was_empty = len(rows) == len(column) and column.dtype == object
        table.isetitem(position, column.infer_objects() if was_empty else column)
    return table
