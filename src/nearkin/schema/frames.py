"""Take in any data frame, mapping or array as a Polars frame. No text is interpreted here."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl

from nearkin.messages import listing, suggestion
from nearkin.schema.columns import CATEGORY_TYPES, kind_of
from nearkin.schema.names import distinct_names, match_column
from nearkin.schema.polars_threads import check_polars_runs
from nearkin.schema.values import from_arrow, from_numpy, from_objects, from_pandas, from_polars

MOST_COLUMNS = 100_000
_RECAST = (pl.Object, pl.Float16, *CATEGORY_TYPES)
_PANDAS_COLUMNS = ("Series", "Index", "api.extensions.ExtensionArray")
_ARROW_COLUMNS = ("Array", "ChunkedArray")


def check_columns(count: int) -> None:
    if count > MOST_COLUMNS:
        raise ValueError(
            f"The table has {count:,} columns, and the limit is {MOST_COLUMNS:,}. "
            "Check that its rows are on separate lines, or keep fewer columns."
        )


def as_frame(table: Any, names: Sequence[str] | None = None) -> pl.DataFrame:
    """Return `table` with every gap as null. An array's columns get `names`, or column_1, ..."""
    check_polars_runs()
    if isinstance(table, pl.LazyFrame):
        table = table.collect()
    if isinstance(table, pl.DataFrame):
        return _from_polars(table)
    _refuse_other_collections(table)
    if is_pandas(table, "DataFrame"):
        check_columns(table.shape[1])
        return _joined(table.columns, (from_pandas(column) for _, column in table.items()))
    if is_arrow(table, "Table", "RecordBatch"):
        check_columns(table.num_columns)
        return _joined(table.column_names, map(from_arrow, table.columns))
    if isinstance(table, Mapping):
        check_columns(len(table))
        return _joined(table, map(as_series, table.values()))
    if is_records(table):
        keys = dict.fromkeys(key for row in table for key in row)
        check_columns(len(keys))
        return _joined(keys, (from_objects([row.get(key) for row in table]) for key in keys))
    if isinstance(table, np.ndarray) and table.dtype.names and table.ndim == 1:
        return as_frame({name: table[name] for name in table.dtype.names})
    if not isinstance(table, np.ndarray | list | tuple):
        import narwhals as nw  # slow to import, and only other libraries' frames need it

        frame = nw.from_native(table, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return _from_polars(frame.to_polars())
    return _from_array(as_array(table), type(table).__name__, names)


def frame_of(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Given a list, Polars would rename a column whose name is empty, as that of row numbers is."""
    return pl.DataFrame({column.name: column for column in columns})


def as_series(values: Any) -> pl.Series:
    """Return one column. A lone value is a column of one row."""
    if isinstance(values, pl.Series):
        return from_polars(values)
    if is_pandas(values, "Series"):
        return from_pandas(values)
    if is_pandas(values, *_PANDAS_COLUMNS):
        return from_pandas(sys.modules["pandas"].Series(values))
    if is_arrow(values, *_ARROW_COLUMNS):
        return from_arrow(values)
    if isinstance(values, np.ndarray) and values.ndim == 1:
        return from_numpy(values)
    if hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        return from_polars(pl.Series(values))
    if isinstance(values, np.ndarray) and not values.ndim:
        return from_numpy(values.ravel())
    is_lone = isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable)
    return from_objects([values] if is_lone else list(values))


def as_array(values: Any) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        return values
    if not isinstance(values, list | tuple):
        return np.asarray(values)
    if any(isinstance(row, np.ma.MaskedArray) for row in values):
        return np.ma.array(values)
    return np.array(values, dtype=object)  # NumPy would turn numbers beside text into text.


def is_pandas(value: object, *class_names: str) -> bool:
    return _is_instance(value, "pandas", class_names)


def is_arrow(value: object, *class_names: str) -> bool:
    return _is_instance(value, "pyarrow", class_names)


def _is_instance(value: object, module_name: str, class_names: Iterable[str]) -> bool:
    module = sys.modules.get(module_name)  # It is not imported unless the caller has done so.
    return module is not None and any(
        isinstance(value, attrgetter(name)(module)) for name in class_names
    )


def is_column(values: object) -> bool:
    """Tell whether values are one column of a data frame library, with a type of its own."""
    return (
        isinstance(values, pl.Series)
        or is_pandas(values, *_PANDAS_COLUMNS)
        or is_arrow(values, *_ARROW_COLUMNS)
    )


def is_records(table: object) -> bool:
    """Tell whether a table is a list with a mapping for each row."""
    return (
        isinstance(table, list | tuple)
        and bool(table)
        and all(isinstance(row, Mapping) for row in table)
    )


def index_labels(table: Any) -> pl.Series | None:
    """Return the index of a pandas frame. The levels of a MultiIndex are joined, as text."""
    if not is_pandas(table, "DataFrame"):
        return None
    labels = as_series(table.index.to_flat_index())
    if kind_of(labels.dtype) == "other":
        labels = as_series(list(map(index_label, table.index)))
    return labels.rename(distinct_names([table.index.name or "index"])[0])


def index_label(key: object) -> str:
    return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def matching_names(names: Sequence[str], given: Sequence[str]) -> dict[str, str]:
    """Map each name to the one of `given` that stands for it and for no other, if there is one."""
    exact = set(names).intersection(given)
    others = [name for name in given if name not in exact]
    found = {name: name if name in exact else match_column(name, others) for name in names}
    uses = Counter(found.values())
    return {name: match for name, match in found.items() if match is not None and uses[match] == 1}


def select_by_name(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Return the named columns of new rows, in that order and under those names."""
    given = frame.columns
    if given == list(names):
        return frame
    found = matching_names(names, given)
    if lacking := [name for name in names if name not in found]:
        others = [name for name in given if name not in found]
        raise ValueError(
            f"The new rows lack {listing(lacking)}, which the distance uses."
            f"{suggestion(lacking[0], others)} Add what is missing, or leave it out of training."
        )
    return pl.DataFrame({name: frame[match] for name, match in found.items()})


def _refuse_other_collections(table: object) -> None:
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


def _from_polars(frame: pl.DataFrame) -> pl.DataFrame:
    check_columns(frame.width)
    is_plain = not any(dtype in _RECAST for dtype in set(frame.dtypes))
    if is_plain and distinct_names(frame.columns) == frame.columns:
        return frame.with_columns(pl.col(pl.Float32, pl.Float64).fill_nan(None))
    return _joined(frame.columns, map(from_polars, frame.get_columns()))


def _from_array(array: np.ndarray, given: str, names: Sequence[str] | None) -> pl.DataFrame:
    if array.ndim != 2:
        raise ValueError(
            f"Expected a data frame or a 2-D array, but got {given} of shape {array.shape}. "
            "Reshape your data, by wrapping a single row in a list, or read a file "
            "with nearkin.read_table."
        )
    width = array.shape[1]
    if not width:
        raise ValueError(
            f"The array has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    check_columns(width)
    if names is None:
        names = [f"column_{position + 1}" for position in range(width)]
    if len(names) != width:
        raise ValueError(
            f"X has {width} features, but nearkin is expecting {len(names)} features as "
            "input. Give the training table's columns in the same order, or a data frame."
        )
    return _joined(names, map(from_numpy, array.T))


def _joined(titles: Iterable[object], columns: Iterable[pl.Series]) -> pl.DataFrame:
    named = dict(zip(distinct_names(titles), columns, strict=True))
    lengths = {len(column): name for name, column in named.items()}
    if len(lengths) > 1:
        found = listing(f"{name}: {length}" for length, name in lengths.items())
        raise ValueError(f"The columns differ in length ({found}). Fill gaps with None.")
    return pl.DataFrame(named)
