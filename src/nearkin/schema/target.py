"""The target: its values as a column, and as the numbers that a model works with."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from nearkin.messages import check_choice, counted, frame_spelling, option, remark
from nearkin.schema.columns import CATEGORY_TYPES, Column, check_calendar, kind_of, label_text
from nearkin.schema.frames import as_array, as_series, is_column, is_pandas
from nearkin.schema.matrix import label_codes
from nearkin.schema.names import distinct_names
from nearkin.schema.parsing.body import Body, trimmed
from nearkin.schema.parsing.columns import ColumnReader
from nearkin.schema.parsing.labels import are_flags, without_markers
from nearkin.schema.table import Table
from nearkin.schema.units import binary_unit
from nearkin.schema.values import category_values, in_own_type

MOST_CLASSES = 100_000
_MOST_CODES, _ROWS_A_CODE = 10, 3
_MOST_FRACTIONAL_CLASSES = 50


@dataclass(frozen=True)
class Target:
    """Encodes a class as its position in `classes`, and a number as a multiple of `unit`."""

    classes: pl.Series | None  # sorted, and spelled as the training rows had them
    unit: float = 1.0  # a power of two, which keeps squares from overflowing

    @classmethod
    def fit(cls, values: pl.Series, classify: bool) -> Self:
        """`values` come from `target_values`."""
        known = values.drop_nulls()
        if not classify:
            return cls(None, float(binary_unit(_finite(known))))
        _check_classes(known)
        return cls.of_classes(known)

    @classmethod
    def of_classes(cls, values: pl.Series) -> Self:
        return cls(values.drop_nulls().unique().sort())

    @property
    def n_classes(self) -> int:
        """0 in regression."""
        return 0 if self.classes is None else len(self.classes)

    def encode(self, values: pl.Series) -> np.ndarray:
        """Return floats, with NaN for a gap. A class that training lacked gets `n_classes`."""
        if self.classes is None:
            return _finite(values) / self.unit
        if values.dtype.is_temporal() and self.classes.dtype.is_temporal():
            values = values.cast(self.classes.dtype, strict=False)
        return label_codes(values, Column(values.name, "labels", labels=label_text(self.classes)))

    def encode_known(self, values: pl.Series) -> np.ndarray:
        """Like `encode` for values without gaps, but class numbers are whole."""
        return self.encode(values).astype(np.int64 if self.n_classes else np.float64, copy=False)

    def decode(self, encoded: np.ndarray) -> pl.Series:
        if self.classes is not None:
            return self.classes.gather(encoded.astype(np.int64))
        return pl.Series(encoded * self.unit)


def target_values(table: Table, y: Any, classify: bool, like: str | None = None) -> pl.Series:
    """Return the targets, with every gap as null. `y` holds them, or names the table's column.

    Text is read as a file's column is: as numbers, or as labels in their own spelling. The gap
    markers are those of the column that `like` names.
    """
    if not isinstance(y, str):
        cells = _as_series(y, table.frame.height)
    elif classify:
        cells = table.as_written[y]
        if y in table.schema.columns:
            cells = in_own_type(cells, table.schema[y].values)
    else:
        cells = table.frame[y]
    if like is not None:
        cells = without_markers(cells, table.schema[like].gaps)
    is_verbatim = isinstance(y, str) and table.given is None and cells.dtype == pl.String
    return cells if classify and is_verbatim else _read(cells, classify, table.schema.decimal)


def _as_series(y: Any, n_rows: int) -> pl.Series:
    """Return the targets as one series, with every gap as null."""
    if y is None:
        raise ValueError("This model requires y to be passed, but the target y is None.")
    if is_pandas(y, "DataFrame") and y.shape[1] == 1:
        _warn_of_column_vector()
        y = y.iloc[:, 0]
    name = str(getattr(y, "name", None) or "target")
    if not is_column(y):
        y = as_array(y)
        if y.ndim == 0 or y.size != len(y):
            raise ValueError(
                f"y has shape {y.shape}. Give one target for each row, or a column's name as text."
            )
        if y.ndim > 1:
            _warn_of_column_vector()
        y = y.ravel()
    values = as_series(y)
    if is_pandas(getattr(y, "dtype", None), "CategoricalDtype"):
        values = in_own_type(values, category_values(y.dtype))
    if len(values) != n_rows:
        raise ValueError(f"y has {len(values)} values for {n_rows} rows. Give one for each row.")
    return pl.DataFrame({distinct_names([name])[0]: values}).to_series()


def _read(cells: pl.Series, classify: bool, decimal: str | None) -> pl.Series:
    if kind_of(cells.dtype) == "other":
        raise ValueError(f"The target holds {cells.dtype}. Give one number or label for each row.")
    check_calendar(cells)
    if classify and cells.dtype in (pl.Int128, pl.UInt128):  # NumPy has no such classes.
        narrow = cells.cast(pl.Int64, strict=False)
        return narrow if narrow.null_count() == cells.null_count() else cells.cast(pl.String)
    if classify and cells.dtype != pl.String:
        return cells.cast(pl.String) if cells.dtype in CATEGORY_TYPES else cells
    if cells.dtype in (pl.String, *CATEGORY_TYPES):
        cells = _typed(cells.cast(pl.String), classify, decimal)
    if not classify and kind_of(cells.dtype) not in ("number", "flag") and cells.count():
        raise ValueError(
            f"The target holds values such as {cells.drop_nulls()[0]!r}, which have no mean. "
            "Predict it as classes, or make it a number."
        )
    return cells


def labelled_rows(target: pl.Series, among: np.ndarray | bool = True) -> np.ndarray:
    """Mark the rows that have a target, and say how many of those `among` do not."""
    if target.null_count() == len(target):
        raise ValueError("No row has a target to learn from. Fill some in, or use another column.")
    has_target = target.is_not_null().to_numpy()
    if skipped := np.count_nonzero(among & ~has_target):
        remark(f"Skipped {counted(int(skipped), 'row')} without a target.")
    return has_target & among


def choose_task(target: pl.Series, task: str | None) -> str:
    """Return "classify" or "regress", and say so where the values could mean either."""
    check_choice("task", task, ("classify", "regress"))
    if task is not None:
        return task
    if not target.dtype.is_numeric():
        return "classify"
    known = target.drop_nulls().cast(pl.Float64)
    if are_codes(known):
        remark(
            f"Took {target.name!r} as classes, since it has only "
            f"{counted(known.n_unique(), 'value')}. {option('task', 'regress')} predicts a number."
        )
        return "classify"
    if _are_few_and_whole(known):
        remark(f"Took {target.name!r} as a number. {option('task', 'classify')} predicts classes.")
    return "regress"


def are_codes(known: pl.Series) -> bool:
    """Tell whether floats stand for classes: a few whole numbers that repeat, or 0 and 1."""
    distinct = known.n_unique()
    is_binary = distinct == 2 and known.is_in([0.0, 1.0]).all()
    return _are_few_and_whole(known) and (len(known) >= _ROWS_A_CODE * distinct or is_binary)


def _are_few_and_whole(known: pl.Series) -> bool:
    return bool((known == known.floor()).all()) and known.n_unique() <= _MOST_CODES


def _typed(text: pl.Series, classify: bool, decimal: str | None) -> pl.Series:
    body = Body(trimmed(text.to_frame()))
    is_flag = are_flags(body.cells.to_series().drop_nulls().unique())
    kinds = {text.name: "labels"} if classify and not is_flag else {}
    reader = ColumnReader(body, fallback_decimal=decimal)
    with frame_spelling():
        frame, schema = reader.read(kinds)
    cells, words = frame.to_series(), schema[text.name].words
    if classify and words:
        return cells.replace_strict(words, default=None, return_dtype=pl.String)
    return cells


def _finite(values: pl.Series) -> np.ndarray:
    numbers = values.cast(pl.Float64).to_numpy()
    if np.isinf(numbers).any():
        raise ValueError("The target holds infinity. Correct it, or make it a gap.")
    return numbers


def _check_classes(labels: pl.Series) -> None:
    """Refuse labels that are really measurements. A few that repeat, like half stars, are not."""
    count = labels.n_unique()
    if labels.dtype.is_float():
        values = _finite(labels)
        fractions = values[values != np.floor(values)]
        if len(fractions) and count > min(len(labels) / 2, _MOST_FRACTIONAL_CLASSES):
            raise ValueError(
                f"The target is continuous, with values such as {fractions[0]}, so it has no "
                "classes. Predict it as a number, or make it text."
            )
    if count > MOST_CLASSES:
        raise ValueError(
            f"The target has {count:,} classes, and the limit is {MOST_CLASSES:,}. "
            "Group them, or predict it as a number."
        )


def _warn_of_column_vector() -> None:
    from sklearn.exceptions import DataConversionWarning  # `predict` never needs scikit-learn

    message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
    warnings.warn(message, DataConversionWarning, stacklevel=5)
