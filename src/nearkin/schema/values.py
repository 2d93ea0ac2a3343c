"""Turn one column of NumPy, pandas, Arrow or plain Python values into a Polars series.

Every kind of gap becomes null: None, NaN, NaT, `pd.NA`, a category without a name, and whatever
lies under a mask.
"""

import sys
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import chain
from numbers import Complex, Real
from pathlib import PurePath
from types import NoneType
from typing import TYPE_CHECKING
from uuid import UUID

import numpy as np
import polars as pl

from nearkin.schema.columns import CATEGORY_TYPES, GAP_LABEL, kind_of, label_text
from nearkin.schema.names import valid_text
from nearkin.schema.parsing.labels import blanked

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_ONE_TYPE: dict[type, type[pl.DataType]] = {
    str: pl.String,
    bool: pl.Boolean,
    float: pl.Float64,
    date: pl.Date,
    time: pl.Time,
    timedelta: pl.Duration,
    bytes: pl.Binary,
}
_NUMBERS = {bool, int, float, Decimal}
_SCALARS = {str, date, datetime, time, timedelta, *_NUMBERS}
_LISTS = (list, tuple, set, frozenset, np.ndarray)
_COMPLEX = "Complex data not supported. Give its real and imaginary parts apart."


def from_polars(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Object:
        return from_objects(cells.to_list())
    cells = cells.rename("")  # Polars takes some names for patterns.
    if cells.dtype == pl.Float16:
        cells = cells.cast(pl.Float32)
    if cells.dtype in CATEGORY_TYPES:
        return blanked(cells, cells.cast(pl.String) == GAP_LABEL)
    return cells.fill_nan(None) if cells.dtype.is_float() else cells


def from_numpy(values: np.ndarray) -> pl.Series:
    """The values are copied, since their owner may change them later."""
    if isinstance(values, np.ma.MaskedArray):
        gaps = np.ma.getmaskarray(values)
        return _with_gaps(from_numpy(values.data[~gaps]), gaps)
    kind = values.dtype.kind
    if kind == "c":
        raise ValueError(_COMPLEX)
    if kind in "mM":
        is_day = kind == "M" and np.datetime_data(values.dtype)[0] in ("Y", "M", "W", "D")
        return pl.Series(values.astype(f"{kind}8[{'D' if is_day else 'us'}]"))
    if kind == "f":
        floats = values.astype(np.float32 if values.itemsize <= 4 else np.float64)
        return pl.Series(floats, nan_to_null=True)
    if kind in "iub":
        return pl.Series(values.astype(values.dtype.newbyteorder("=")))
    return from_objects(values.tolist())


def from_pandas(column: "pd.Series") -> pl.Series:
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return from_numpy(column.to_numpy())
    if isinstance(dtype, pd.CategoricalDtype):
        codes = pl.Series(column.cat.codes.to_numpy())
        labels = from_pandas(dtype.categories.to_series())
        labels = _as_text(dtype.categories) if labels.dtype.is_nested() else labels
        return _category(labels, blanked(codes, codes < 0), dtype.ordered)
    if isinstance(column.array, pd.arrays.ArrowExtensionArray):  # as text is by default
        return from_arrow(column.array.__arrow_array__())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return _in_zone(from_numpy(column.dt.tz_convert(None).to_numpy()), str(dtype.tz))
    if isinstance(dtype, pd.PeriodDtype):
        return from_numpy(column.dt.start_time.to_numpy())
    if dtype.kind in "iufb" and hasattr(dtype, "numpy_dtype"):  # nullable numbers
        gaps = column.isna().to_numpy()
        return _with_gaps(from_numpy(column.array[~gaps].to_numpy(dtype.numpy_dtype)), gaps)
    return from_objects(column.to_numpy(object).tolist())


def from_arrow(cells: "pa.Array | pa.ChunkedArray") -> pl.Series:
    import pyarrow as pa

    dtype = cells.type
    if pa.types.is_dictionary(dtype):
        whole = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        return _category(from_arrow(whole.dictionary), pl.Series(whole.indices), dtype.ordered)
    if pa.types.is_timestamp(dtype) and dtype.tz:
        return _in_zone(from_arrow(cells.cast(pa.timestamp(dtype.unit))), dtype.tz)
    # Polars lacks some of the rarer types, and panics at others.
    is_plain = pa.types.is_primitive(dtype) and not pa.types.is_interval(dtype)
    is_list = isinstance(dtype, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    has_vectors = is_list and dtype.value_type in (pa.float32(), pa.float64())
    if is_plain or has_vectors or dtype in (pa.string(), pa.large_string(), pa.string_view()):
        return from_polars(pl.Series(cells))
    return from_objects(cells.to_pylist())


def category_values(dtype: "pd.CategoricalDtype") -> pl.Series | None:
    """Return the labels of a pandas category, if they are numbers, flags or dates."""
    labels = from_pandas(dtype.categories.to_series())
    return labels if kind_of(labels.dtype) in ("number", "flag", "date", "time") else None


def in_own_type(cells: pl.Series, values: pl.Series | None) -> pl.Series:
    """Turn a category's labels back into its `category_values`, so that 4 is not given as "4"."""
    if values is None or cells.dtype not in CATEGORY_TYPES:
        return cells
    own = cells.cast(pl.String).replace_strict(label_text(values), values, default=None)
    return own if own.null_count() == cells.null_count() else cells


def from_objects(cells: Sequence[object]) -> pl.Series:
    """Cells of mixed types become text, which is then read as a file's would be."""
    types = set(map(type, cells)) - {NoneType}
    if types not in ({str}, {bool}, {int}, {float}):
        cells = [cell if type(cell) is str else _plain(cell) for cell in cells]
        types = set(map(type, cells)) - {NoneType}
    if not types:
        return pl.Series(cells, dtype=pl.Null)
    if len(types) == 1 and (dtype := _ONE_TYPE.get(next(iter(types)))):
        return _of_one_type(cells, dtype)
    if all(issubclass(each, _LISTS) for each in types) and (lists := _lists(cells)) is not None:
        return lists
    if not types <= _SCALARS:
        # Polars goes by the first cell, even when it is given a type.
        return pl.Series([object(), *cells], dtype=pl.Object).slice(1)
    if types <= _NUMBERS and (numbers := _numbers(cells, types)) is not None:
        return numbers
    if types <= {date, datetime} and (moments := _moments(cells)) is not None:
        return moments
    return _as_text(cells)


def _lists(cells: Sequence) -> pl.Series | None:
    """Return None unless the cells hold only numbers or only text."""
    gaps = np.array([cell is None for cell in cells])
    known = [cell for cell in cells if cell is not None]
    if any(isinstance(cell, np.ndarray) and cell.ndim != 1 for cell in known):
        return None
    if all(type(cell) is np.ndarray and cell.dtype.kind in "fiu" for cell in known):
        items = from_numpy(np.concatenate(known))
    else:
        ordered = (sorted(c, key=str) if isinstance(c, set | frozenset) else c for c in known)
        flat = list(chain.from_iterable(ordered))
        if any(issubclass(each, _LISTS) for each in set(map(type, flat))):
            return None
        items = from_objects(flat)
    if not items.dtype.is_numeric() and items.dtype not in (pl.String, pl.Boolean, pl.Null):
        return None
    lengths = np.array([len(cell) for cell in known])
    if lengths.min() == lengths.max() > 0:
        return _with_gaps(items.reshape((len(known), -1)).arr.to_list(), gaps)
    owners = pl.DataFrame({"cell": np.repeat(np.arange(len(known)), lengths), "item": items})
    filled = owners.group_by("cell", maintain_order=True).agg("item")["item"]
    lists = _with_gaps(filled, lengths == 0).fill_null([])
    return _with_gaps(lists.rename(""), gaps)


def _of_one_type(cells: Sequence[object], dtype: type[pl.DataType]) -> pl.Series:
    try:
        return from_polars(pl.Series(cells, dtype=dtype))
    except UnicodeEncodeError:
        return _as_text(cells)
    except pl.exceptions.InvalidOperationError:  # spans beyond 290,000 years
        return pl.Series(cells, dtype=pl.Duration("ms"))


def _as_text(cells: Iterable[object]) -> pl.Series:
    text = [None if cell is None else valid_text(str(cell)) for cell in cells]
    return pl.Series(text, dtype=pl.String)


def _category(labels: pl.Series, codes: pl.Series, is_ordered: bool) -> pl.Series:
    """`codes` holds each cell's position among the `labels`."""
    text = _as_text(labels) if kind_of(labels.dtype) == "other" else label_text(labels)
    text = blanked(text, text == GAP_LABEL)
    dtype = pl.Enum(text.drop_nulls().unique(maintain_order=True)) if is_ordered else pl.Categorical
    return text.cast(dtype).gather(codes)


def _plain(cell: object) -> object:
    """Return a built-in value where the cell stands for one."""
    pandas = sys.modules.get("pandas")
    if cell is np.ma.masked or (pandas and (cell is pandas.NA or cell is pandas.NaT)):
        return None
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return from_numpy(np.array([cell]))[0]
    if isinstance(cell, np.generic) and not isinstance(cell, np.inexact):
        return cell.item()
    if pandas and isinstance(cell, pandas.Period):
        cell = cell.start_time
    if pandas and isinstance(cell, pandas.Timestamp):
        return cell.to_pydatetime(warn=False)
    if pandas and isinstance(cell, pandas.Timedelta):
        return cell.to_pytimedelta()
    if isinstance(cell, Enum):
        return _plain(cell.value)
    if isinstance(cell, str | UUID | PurePath) or (pandas and isinstance(cell, pandas.Interval)):
        return str(cell)
    if isinstance(cell, Decimal):
        return None if cell.is_nan() else cell if cell.is_finite() else float(cell)
    if isinstance(cell, Real) and not isinstance(cell, int):
        return None if cell != cell else float(cell)
    if isinstance(cell, Complex) and not isinstance(cell, int):
        raise ValueError(_COMPLEX)
    return cell


def _numbers(cells: Sequence, types: set[type]) -> pl.Series | None:
    """Return None for whole numbers that no numeric type holds, which are codes."""
    if types <= {bool, int}:
        for dtype in (pl.Int64, pl.UInt64):
            whole = pl.Series(cells, dtype=dtype, strict=False)
            if whole.null_count() == cells.count(None):
                return whole
        return None
    if types == {Decimal}:
        decimals = pl.Series([None if c is None else f"{c:f}" for c in cells], dtype=pl.String)
        places = decimals.str.extract(r"\.([0-9]*)").str.len_bytes().fill_null(0).to_numpy().max()
        if decimals.str.len_bytes().fill_null(0).to_numpy().max() + places <= 38:
            return decimals.cast(pl.Decimal(38, int(places)))
    try:
        return pl.Series([None if c is None else float(c) for c in cells], dtype=pl.Float64)
    except OverflowError:
        return None


def _moments(cells: Sequence) -> pl.Series | None:
    """Return None where only some have a time zone."""
    moments = [datetime.combine(c, time()) if type(c) is date else c for c in cells]
    zones = {moment.tzinfo for moment in moments if moment is not None}
    if zones == {None}:
        return pl.Series(moments, dtype=pl.Datetime("us"))
    if None in zones:
        return None
    clock_times = pl.Series(
        [m and m.replace(tzinfo=None) for m in moments], dtype=pl.Datetime("us")
    )
    offsets = pl.Series([m and m.utcoffset() for m in moments], dtype=pl.Duration("us"))
    zone = str(zones.pop()) if len(zones) == 1 else "UTC"
    return _in_zone(clock_times - offsets, zone)


def _in_zone(in_utc: pl.Series, zone: str) -> pl.Series:
    moments = in_utc.dt.replace_time_zone("UTC")
    try:
        return moments.dt.convert_time_zone(zone)
    except pl.exceptions.PolarsError:  # A bare offset has no name, and becomes UTC as in a file.
        return moments


def _with_gaps(known: pl.Series, gaps: np.ndarray) -> pl.Series:
    """Spread the known values over the places that are no gaps."""
    if gaps.all():
        return known.clear(len(gaps))
    return known.gather(blanked(pl.Series(np.cumsum(~gaps) - 1), pl.Series(gaps)))
