"""Turn a column of the matrix back into cells that a person can read."""

import numpy as np
import polars as pl

from nearkin.schema.columns import ANY_ZONE, GAP_LABEL, Column
from nearkin.schema.table import in_words

_MILLISECONDS_A_DAY = 86_400e3
_LARGEST_WHOLE = 2**53


def cells_of(values: np.ndarray, column: Column, rows: pl.Series) -> pl.Series:
    """Return the cells of some rows. All `values` decide the type, so each batch has the same."""
    chosen = pl.Series(values, nan_to_null=True).gather(rows)
    return _decoded(chosen, values, column).rename(column.name)


def _decoded(chosen: pl.Series, values: np.ndarray, column: Column) -> pl.Series:
    if column.labels is not None:
        labels = column.labels.replace(GAP_LABEL, None).gather(chosen.cast(pl.Int64))
        return in_words(labels == "true", column) if column.kind == "flag" else labels
    are_whole = not np.nan_to_num(values % 1).any() and not (np.abs(values) > _LARGEST_WHOLE).any()
    if column.kind == "number":
        return chosen.cast(pl.Int64) if are_whole else chosen
    milliseconds = (chosen * _MILLISECONDS_A_DAY).round().cast(pl.Int64)
    if column.kind == "time":
        return milliseconds.cast(pl.Duration("ms"))
    moments = milliseconds.cast(pl.Datetime("ms"))
    if column.zone in (None, ANY_ZONE):
        return moments.dt.date() if are_whole else moments
    return moments.dt.replace_time_zone("UTC").dt.convert_time_zone(str(column.zone))
