"""Put values into a table's gaps, and give back the kind of table that came in."""

import sys
from typing import Any

import numpy as np
import polars as pl

Fills = dict[int, pl.Series]  # for a column's position, a value for each of its gaps


def with_gaps_filled(table: Any, frame: pl.DataFrame, fills: Fills) -> Any:
    """`frame` is `table` as Polars. Neither is changed."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(table, pandas.DataFrame):
        return _in_pandas(table, frame, fills)
    filled = frame.with_columns(
        _filled(frame.to_series(at), values) for at, values in fills.items()
    )
    if isinstance(table, dict):
        return filled.to_dict(as_series=False)
    if isinstance(table, list) and table and isinstance(table[0], dict):
        return filled.to_dicts()
    if isinstance(table, np.ndarray | list | tuple):
        if all(dtype.is_numeric() for dtype in filled.dtypes):
            return filled.to_numpy(writable=True)
        return np.array(filled.rows(), dtype=object).reshape(filled.shape)
    return filled


def _filled(column: pl.Series, values: pl.Series) -> pl.Series:
    gaps = column.is_null()
    places = (gaps.cum_sum().cast(pl.Int64) - 1).clip(0)
    if gaps.all() or (values.dtype.is_float() and not column.dtype.is_float()):
        column = column.cast(values.dtype)
    return column.zip_with(~gaps, values.cast(column.dtype).gather(places))


def _in_pandas(table: Any, frame: pl.DataFrame, fills: Fills) -> Any:
    """Keep the index, the names and each column's own type, as far as it can hold the values."""
    import pandas as pd

    table = table.copy()
    for position, values in fills.items():
        column, gaps = (
            table.iloc[:, position].copy(),
            frame.to_series(position).is_null().to_numpy(),
        )
        cells: Any = values.to_list()
        if isinstance(column.dtype, pd.CategoricalDtype):  # Its labels were read as text.
            known = {str(label): label for label in column.cat.categories}
            known |= {
                text.lower(): label for text, label in known.items() if text.lower() not in known
            }
            cells = [known.get(cell, cell) for cell in cells]
            column = column.cat.add_categories(sorted(set(cells) - set(known.values())))
        elif gaps.all():
            column = pd.Series(cells, index=column.index)
        elif isinstance(column.dtype, pd.PeriodDtype):
            cells = pd.array(cells, dtype=column.dtype)
        elif values.dtype.is_temporal() and column.dtype.kind in "mM":
            cells = pd.Series(cells).dt.as_unit(column.dt.unit)
            if zone := getattr(column.dtype, "tz", None):
                cells = pd.to_datetime(cells, utc=True).dt.tz_convert(zone)
            cells = cells.array
        elif values.dtype.is_float() and column.dtype.kind in "iuf":
            column = column.astype("Float64") if column.dtype.kind in "iu" else column
            cells = pd.array(cells, dtype=column.dtype)
        column[gaps] = cells
        table.isetitem(position, column)
    return table
