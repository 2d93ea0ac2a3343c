"""Put values into a table's gaps, and give back the kind of table that came in."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.schema.columns import CATEGORY_TYPES, kind_of, label_text
from nearkin.schema.frames import as_array, as_series, frame_of, is_arrow, is_pandas, is_records
from nearkin.schema.parsing.labels import known_spellings

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

PlacedFills = dict[int, tuple[np.ndarray, pl.Series]]  # by each column's position
_TEXT_TYPES = (pl.String, *CATEGORY_TYPES)


class _Patch(NamedTuple):
    """One column, as `as_frame` reads it, before and after its gaps were filled."""

    before: pl.Series
    after: pl.Series
    rows: np.ndarray
    values: pl.Series  # for those rows, before they took the column's type

    @property
    def keeps_type(self) -> bool:
        return self.after.dtype == self.before.dtype

    def new_cells(self, cells: Sequence[object] | np.ndarray) -> list[object]:
        """Return the gaps' values. A label is the object that stands for it among the `cells`."""
        values = self.after.gather(self.rows).to_list()
        if self.before.dtype not in _TEXT_TYPES:
            return values
        firsts = self.before.arg_unique()
        row_of = dict(zip(self.before.gather(firsts), firsts, strict=True))
        return [cells[row_of[value]] if value in row_of else value for value in values]


def with_gaps_filled(table: Any, frame: pl.DataFrame, fills: PlacedFills) -> Any:
    """`frame` is `as_frame(table)`. Neither is changed, and nor is any cell but the gaps."""
    columns = frame.get_columns()
    patches = {}
    for position, (rows, values) in fills.items():
        before = columns[position]
        columns[position] = filled_column(before, rows, values)
        patches[position] = _Patch(before, columns[position], rows, values)

    if is_pandas(table, "DataFrame"):
        return _in_pandas(table, patches)
    if isinstance(table, pl.DataFrame):
        return _in_polars(table, patches)
    if is_arrow(table, "Table", "RecordBatch"):
        return _in_arrow(table, patches)
    if isinstance(table, Mapping):
        return _in_mapping(table, patches)
    if is_records(table):
        return _in_records(table, patches)
    filled = frame_of(columns)
    if not isinstance(table, np.ndarray | list | tuple):
        return filled
    holds_objects = isinstance(table, np.ndarray) and table.dtype == object
    if not holds_objects and all(t.is_float() or t.is_integer() for t in filled.dtypes):
        return filled.to_numpy(writable=True)
    return _in_array(as_array(table), patches)


def filled_column(column: pl.Series, rows: np.ndarray, values: pl.Series) -> pl.Series:
    """Keep the column's own type, as far as it can hold the values."""
    column, values = _in_common_type(column, values)
    return pl.concat([column, values]).gather(_places(len(column), rows)).rename(column.name)


def _places(n_rows: int, rows: np.ndarray) -> np.ndarray:
    """Number each row's cell in a column to which the new values of `rows` were appended."""
    places = np.arange(n_rows)
    places[rows] = n_rows + np.arange(len(rows))
    return places


def _in_common_type(column: pl.Series, values: pl.Series) -> tuple[pl.Series, pl.Series]:
    is_empty = not column.count()
    # An empty column has these types for want of any other.
    if not (is_empty and column.dtype in (pl.Null, pl.Float64)):
        fitted = _in_type_of(column, values)
        if fitted is not None and not fitted.has_nulls():
            return column, fitted
    if is_empty:
        return values.clear(len(column)).rename(column.name), values
    if column.dtype.is_numeric() and values.dtype.is_numeric():
        return column.cast(pl.Float64), values.cast(pl.Float64)
    return label_text(column), label_text(values)


def _in_type_of(column: pl.Series, values: pl.Series) -> pl.Series | None:
    """Return None, or some nulls, where the column's type cannot hold the values."""
    dtype = column.dtype
    if dtype in _TEXT_TYPES or values.dtype in _TEXT_TYPES:
        return _as_labels_of(column, values)
    kinds = {kind_of(dtype), kind_of(values.dtype)}
    if kinds <= {"number", "flag"}:
        numbers = values.cast(pl.Int8) if values.dtype == pl.Boolean else values
        fitted = numbers.cast(dtype, strict=False)
        is_exact = fitted.cast(pl.Float64).equals(values.cast(pl.Float64))
        return fitted if is_exact or dtype.is_float() else None
    if isinstance(dtype, pl.Datetime) and kinds == {"date"}:
        zone = getattr(values.dtype, "time_zone", None)
        if (zone is None) != (dtype.time_zone is None):  # Both are local times.
            moments = values.cast(pl.Datetime("us", zone))
            values = moments.dt.replace_time_zone(
                dtype.time_zone, ambiguous="earliest", non_existent="null"
            )
    if kinds == {"date"} or dtype.base_type() == values.dtype.base_type():
        return values.cast(dtype, strict=False)
    return None


def _as_labels_of(column: pl.Series, values: pl.Series) -> pl.Series | None:
    """Labels take the spelling that the column has for them, which may be of another type."""
    if kind_of(column.dtype) == "other":
        return None
    own = column.drop_nulls().unique(maintain_order=True)
    known = label_text(own)
    text = label_text(values)
    text = text.replace(known_spellings(text, known))
    if text.is_in(known.implode()).all():
        return own.gather(text.replace_strict(known, np.arange(len(known))))
    can_parse = column.dtype in _TEXT_TYPES or column.dtype.is_numeric()
    return text.cast(column.dtype, strict=False) if can_parse else None


def _in_polars(table: pl.DataFrame, patches: Mapping[int, _Patch]) -> pl.DataFrame:
    columns = table.get_columns()
    for position, patch in patches.items():
        was_narrow = columns[position].dtype == pl.Float16 and patch.keeps_type
        columns[position] = patch.after.cast(pl.Float16) if was_narrow else patch.after
    filled = pl.DataFrame({str(position): column for position, column in enumerate(columns)})
    filled.columns = table.columns  # Polars takes some names for patterns anywhere else.
    return filled


def _in_arrow(table: "pa.Table", patches: Mapping[int, _Patch]) -> "pa.Table":
    import pyarrow as pa

    for position, patch in patches.items():
        field = table.field(position)
        cells = patch.after.rechunk().to_arrow()
        if patch.keeps_type:
            with suppress(pa.ArrowException):  # The values may not fit, as words among codes.
                cells = cells.cast(field.type, safe=False)
        table = table.set_column(position, field.with_type(cells.type), cells)
    return table


def _in_mapping(table: Mapping, patches: Mapping[int, _Patch]) -> dict[object, list[object]]:
    filled = {}
    for position, (title, column) in enumerate(table.items()):
        is_plain = isinstance(column, list | tuple)
        cells = list(column) if is_plain else as_series(column).to_list()
        if patch := patches.get(position):
            for row, cell in zip(patch.rows, patch.new_cells(cells), strict=True):
                cells[row] = cell
        filled[title] = cells
    return filled


def _in_records(table: Sequence[Mapping], patches: Mapping[int, _Patch]) -> list[dict]:
    titles = dict.fromkeys(title for row in table for title in row)
    columns = _in_mapping({title: [row.get(title) for row in table] for title in titles}, patches)
    return [dict(zip(titles, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _in_array(table: np.ndarray, patches: Mapping[int, _Patch]) -> np.ndarray:
    if table.dtype.names:
        columns = _in_mapping({name: table[name] for name in table.dtype.names}, patches)
        return np.array(list(columns.values()), dtype=object).T
    if not patches:
        return table.copy()
    # Objects hold any value, and any length of text.
    filled = _in_mapping(dict(enumerate(map(list, table.T))), patches)
    cells = np.empty(table.shape, object)
    for position, column in enumerate(filled.values()):
        cells[:, position] = np.fromiter(column, object, len(table))
    return cells


def _in_pandas(table: "pd.DataFrame", patches: Mapping[int, _Patch]) -> "pd.DataFrame":
    """Keep the index, the names and each column's own type, as far as it can hold the values."""
    table = table.copy()
    for position, patch in patches.items():
        table.isetitem(position, _in_series(table.iloc[:, position], patch))
    return table


def _category_cells(labels: "pd.Index", patch: _Patch) -> list[object]:
    """Return the gaps' values as `labels` of a pandas category, or as new ones of their type."""
    own = dict(zip(as_series(labels.astype("category")), labels, strict=True))
    text = patch.after.gather(patch.rows)
    new = text if labels.dtype.kind == "O" else patch.values
    return [own.get(spelled, value) for spelled, value in zip(text, new, strict=True)]


def _in_series(column: "pd.Series", patch: _Patch) -> "pd.Series":
    import pandas as pd

    cells = pd.Series(patch.new_cells(column.array), dtype=object)
    if isinstance(column.dtype, pd.CategoricalDtype):
        labels = column.cat.categories
        cells = pd.Series(_category_cells(labels, patch), dtype=object)
        if new_labels := [cell for cell in cells.unique() if cell not in labels]:
            column = column.cat.add_categories(new_labels)
    elif not patch.keeps_type:
        is_whole = column.dtype.kind in "iu" and patch.after.dtype.is_float()
        column = column.astype("Float64" if is_whole else object)
    elif isinstance(column.dtype, pd.DatetimeTZDtype):
        cells = pd.to_datetime(cells, utc=True)
    try:
        cells = cells.astype(column.dtype)
    except (NotImplementedError, ValueError):  # pandas cannot write every type of Arrow's.
        column = pd.Series(list(column), column.index, dtype=object)
    joined = pd.concat([column, cells], ignore_index=True)
    filled = joined.take(_places(len(column), patch.rows)).set_axis(column.index)
    was_empty = len(patch.rows) == len(column) and column.dtype == object
    return filled.infer_objects() if was_empty else filled
