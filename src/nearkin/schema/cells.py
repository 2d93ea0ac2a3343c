"""Turn a column of the matrix back into cells that a person can read."""

import numpy as np
import polars as pl

from nearkin.schema.columns import ANY_ZONE, COMPOSITE_KINDS, GAP_LABEL, Column, label_text
from nearkin.schema.composites import Composite
from nearkin.schema.parsing.labels import blanked
from nearkin.schema.parsing.lists import BRACKETS
from nearkin.schema.table import in_words

_MILLISECONDS_A_DAY = 86_400e3
_LARGEST_WHOLE = 2**53


def cells_of(values: np.ndarray, column: Column, rows: pl.Series) -> pl.Series:
    """Return the cells of some rows. All `values` decide the type, so each batch has the same."""
    if column.kind in COMPOSITE_KINDS:
        return _composite_cells(values, column).gather(rows)
    chosen = pl.Series(values, nan_to_null=True).gather(rows)
    return _decoded(chosen, values, column).rename(column.name)


def cells_as_read(values: np.ndarray, column: Column, given: pl.Series) -> pl.Series:
    """Return new rows' cells as the model took them. An unseen label stays as given."""
    if column.kind == "number":
        return pl.Series(column.name, values, nan_to_null=True)
    if column.labels is None or column.kind in COMPOSITE_KINDS:
        return cells_of(values, column, pl.int_range(len(values), eager=True))
    is_unseen = values == len(column.labels)
    rows = pl.int_range(len(values), eager=True).set(pl.Series(is_unseen), None)
    known = cells_of(values, column, rows).cast(pl.String)
    return label_text(given).zip_with(pl.Series(is_unseen), known).rename(column.name)


def _composite_cells(values: np.ndarray, column: Column) -> pl.Series:
    """Tags are text, in the order of the alphabet, and embeddings are lists."""
    cells = Composite(column).cells(values[:, None], 0)
    if column.kind == "embedding":
        return blanked(pl.Series(column.name, cells).arr.to_list(), pl.Series(np.isnan(values)))
    if column.kind == "tags":
        return cells.list.join("|" if column.separator in (None, BRACKETS) else column.separator)
    return cells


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
