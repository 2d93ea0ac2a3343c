"""Take in any data frame or array as a Polars frame."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from nearkin.messages import listing, suggestion
from nearkin.schema.names import match_column
from nearkin.table_io.limits import check_columns

_PANDAS_RANGES = ("Interval", "Period")


def as_frame(table: Any, names: Sequence[str] | None = None) -> pl.DataFrame:
    """Return `table` with NaN as a gap. An array's columns get `names`, or column_1, ..."""
    if isinstance(table, pl.LazyFrame):
        table = table.collect()
    if hasattr(type(table), "__dask_graph__"):
        raise ValueError(
            "This is a Dask collection. Predict over it with nearkin.distributed.predict(model, "
            "frame), or bring it into memory with .compute()."
        )
    if hasattr(type(table), "toarray"):
        raise ValueError(
            "Table models do not take sparse input. Convert it with .toarray(), or use "
            "nearkin.KNeighborsClassifier and its kin."
        )
    if isinstance(table, dict) or (
        isinstance(table, list) and table and isinstance(table[0], dict)
    ):
        table = _from_mapping(table)
    if isinstance(table, pl.DataFrame):
        check_columns(table.width)
    else:
        import narwhals as nw  # the command line never needs it

        frame = nw.from_native(table, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            check_columns(len(frame.columns))
            table = pl.DataFrame([_from_narwhals(c) for c in frame.iter_columns()])
            declared = [str(n) for n, t in frame.schema.items() if t in (nw.Categorical, nw.Enum)]
            if declared:
                table = table.with_columns(pl.col(declared).cast(pl.String).cast(pl.Categorical))
        else:
            table = _from_array(table, names)
    return table.with_columns(pl.col(pl.Float32, pl.Float64).fill_nan(None))


def index_names(table: Any) -> pl.Series | None:
    """Return the index of a pandas frame if it is text, and so names the rows."""
    index: Any = getattr(table, "index", None)
    if getattr(index, "inferred_type", None) != "string":
        return None
    return _from_values(index.to_numpy(object)).rename(str(index.name or "index"))


def as_target(values: Any, n_rows: int) -> pl.Series:
    """Return the targets as one series, with NaN as a gap."""
    if values is None:
        raise ValueError("This model requires y to be passed, but the target y is None.")
    if not isinstance(values, pl.Series):
        import narwhals as nw

        series = nw.from_native(values, series_only=True, pass_through=True)
        if isinstance(series, nw.Series):
            values = _from_narwhals(series)
        else:
            array = _as_array(values)
            if array.ndim == 0 or array.size != len(array):
                raise ValueError(f"y has shape {array.shape}. Give one target for each row.")
            if array.ndim > 1:
                _warn_of_column_vector()
            values = _from_values(array.ravel())
    if len(values) != n_rows:
        raise ValueError(f"y has {len(values)} values for {n_rows} rows. Give one for each row.")
    return values.fill_nan(None) if values.dtype.is_float() else values


def as_masses(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return each row's weight."""
    if sample_weight is None:
        return np.ones(n_rows)
    masses = np.asarray(sample_weight, dtype=np.float64)
    if masses.shape not in ((), (n_rows,)):
        raise ValueError(
            f"sample_weight has shape {masses.shape} for {n_rows} rows. Give one for each row."
        )
    if not (sound := np.isfinite(masses) & (masses >= 0)).all():
        raise ValueError(f"sample_weight holds {masses[~sound][0]}. Use finite weights from 0 up.")
    return np.ones(n_rows) * masses


def select_by_name(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Return the named columns of new rows, in that order."""
    given, wanted = frame.columns, set(names)
    if given == list(names):
        return frame
    others = [name for name in given if name not in wanted]
    exact = wanted.intersection(given)
    found = {name: name if name in exact else match_column(name, others) for name in names}
    if lacking := [name for name, match in found.items() if match is None]:
        raise ValueError(
            f"The new rows lack {listing(lacking)}, which the distance uses."
            f"{suggestion(lacking[0], others)} Add what is missing, or leave it out of training."
        )
    return pl.DataFrame({name: frame[match] for name, match in found.items() if match is not None})


def _as_array(values: Any) -> np.ndarray:
    # NumPy would turn the numbers in a list that also holds text into text.
    return (
        np.array(values, dtype=object) if isinstance(values, list | tuple) else np.asarray(values)
    )


def _warn_of_column_vector() -> None:
    from sklearn.exceptions import DataConversionWarning  # `similar` never needs scikit-learn

    message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
    warnings.warn(message, DataConversionWarning, stacklevel=4)


def _from_mapping(table: dict[str, Any] | list[dict[str, Any]]) -> pl.DataFrame:
    check_columns(len(table if isinstance(table, dict) else table[0]))
    try:
        return pl.DataFrame(table, strict=False, infer_schema_length=None)
    except pl.exceptions.ShapeError as error:
        raise ValueError(f"The columns differ in length ({error}). Fill gaps with None.") from None


def _from_array(table: Any, names: Sequence[str] | None) -> pl.DataFrame:
    array = _as_array(table)
    if array.ndim != 2:
        raise ValueError(
            f"Expected a data frame or a 2-D array, but got {type(table).__name__} of shape "
            f"{array.shape}. Reshape your data, by wrapping a single row in a list, or read a file "
            "with nearkin.read_table."
        )
    if not array.shape[1]:
        raise ValueError(
            f"The array has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    check_columns(array.shape[1])
    if names is None:
        names = [f"column_{position + 1}" for position in range(array.shape[1])]
    if len(names) != array.shape[1]:
        raise ValueError(
            f"X has {array.shape[1]} features, but nearkin is expecting {len(names)} features as "
            "input. Give the training table's columns in the same order, or a data frame."
        )
    return pl.DataFrame({name: _from_values(c) for name, c in zip(names, array.T, strict=True)})


def _from_values(values: np.ndarray) -> pl.Series:
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported. Give its real and imaginary parts apart.")
    if values.dtype != object:
        return pl.Series(values)
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in values]
    return pl.Series([None if cell != cell else cell for cell in cells], strict=False)


def _from_narwhals(column: Any) -> pl.Series:
    """Copy a column by way of NumPy, which needs no PyArrow."""
    import narwhals as nw

    if (dtype := column.dtype).is_numeric() or dtype == nw.Boolean:
        # Whole numbers with gaps would come as floats, and so lose their type.
        plain = column.to_numpy()
        if plain.dtype.kind in ("f" if dtype.is_float() else "iub"):
            return pl.Series(str(column.name), plain.copy())
    gaps = column.is_null().to_numpy()
    known = column.drop_nulls()
    zoned = dtype == nw.Datetime and dtype.time_zone is not None
    if zoned:
        known = known.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    array = known.to_numpy()
    if array.dtype == object and len(array) and type(array[0]).__name__ in _PANDAS_RANGES:
        # What pandas.cut makes is a label, and a month or a quarter is the moment that it starts.
        if hasattr(array[0], "start_time"):
            array = np.array([period.start_time for period in array], "M8[us]")
        else:
            array = array.astype(str)
    if array.dtype.kind in "mM":
        array = array.astype(f"{array.dtype.kind}8[us]")
    values = _from_values(array).rename(str(column.name))
    if not gaps.any():
        return values
    return values.gather(pl.Series(np.cumsum(~gaps) - 1).set(pl.Series(gaps), None))
