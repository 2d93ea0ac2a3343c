"""The schema: what each column of a table is, so that new rows are read as that table was."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Literal, Self, get_args

import numpy as np
import polars as pl

Kind = Literal[
    "number",
    "date",  # with or without a time of day
    "time",  # a time of day, or a duration
    "flag",  # true or false
    "labels",  # text whose spellings were merged
    "text",  # text that was kept as it came
    "category",  # labels by declaration, which are never taken for values or identifiers
    "ordered",  # a category whose labels have an order
    "words",  # sentences, titles, names or addresses
    "tags",  # a list of labels in each cell
    "embedding",  # a list of numbers in each cell, all of one length
    "empty",
    "other",  # such as bytes, and lists until they are given a role
]
CompositeKind = Literal["words", "tags", "embedding"]
KINDS: tuple[Kind, ...] = get_args(Kind)
QUANTITY_KINDS = ("number", "date", "time", "ordered")
LABEL_KINDS = ("flag", "labels", "text", "category")
COMPOSITE_KINDS: tuple[CompositeKind, ...] = get_args(CompositeKind)
STATED_KINDS = ("number", "category", "date", "text", "words", "tags")  # that a user may name
GAP_LABEL = ""  # Among labels, a gap is a value of its own.
ANY_ZONE = "*"  # for dates that may or may not have had a time zone
CATEGORY_TYPES = (pl.Categorical, pl.Enum)

_EPOCH = date(1970, 1, 1)
_FIRST_DAY = (date.min - _EPOCH).days
_LAST_DAY = (date.max - _EPOCH).days
_MOST_DAYS = 100_000_000  # whose microseconds fit in 64 bits
_TICKS_A_DAY = {None: 1, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    gaps: tuple[str, ...] = ()  # markers beyond the usual ones
    words: Mapping[bool, str] = field(default_factory=dict)  # how a flag was written
    unit: str | None = None  # or the currency, that its numbers were written with
    zero: str | None = None  # a word, such as "none", that stood for 0 among its numbers
    zone: str | None = None  # of a date
    pivot: int | None = None  # A date's two-digit years are 19xx from this one up, else 20xx.
    # Sorted, or in an ordered column's own order. None where they have not been collected.
    # Those of words and tags are the distinct cells.
    labels: pl.Series | None = field(default=None, compare=False)
    # What the labels of a pandas category stand for, if not text. They are not saved.
    values: pl.Series | None = field(default=None, compare=False)
    separator: str | None = None  # of tags that were text
    vectors: np.ndarray | None = field(default=None, compare=False)  # the distinct embeddings

    @classmethod
    def of(cls, cells: pl.Series) -> Self:
        """Describe a column that has its type."""
        dtype = cells.dtype
        is_empty = cells.null_count() == len(cells)
        return cls(
            cells.name,
            "empty" if is_empty else kind_of(dtype),
            zone=dtype.time_zone if isinstance(dtype, pl.Datetime) else None,
            labels=dtype.categories if isinstance(dtype, pl.Enum) and not is_empty else None,
        )


@dataclass(frozen=True)
class Schema:
    """A table's columns, and the conventions that its text followed."""

    columns: Mapping[str, Column]
    decimal: str | None = None  # "." or ","
    dates: str | None = None  # "dmy" or "mdy"

    @classmethod
    def of(cls, frame: pl.DataFrame) -> Self:
        """Describe a frame whose columns have their types."""
        return cls({cells.name: Column.of(cells) for cells in frame.iter_columns()})

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def with_columns(self, columns: Iterable[Column]) -> Self:
        """Add columns, or replace those of the same names."""
        return replace(self, columns={**self.columns, **{c.name: c for c in columns}})

    def with_labels(self, frame: pl.DataFrame, names: Collection[str] | None = None) -> Self:
        """Collect the labels that the rows of `frame` have in these columns, or else in all."""
        wanted = (self[name] for name in (self.columns if names is None else names))
        return self.with_columns(
            replace(c, labels=label_text(frame[c.name].unique()).fill_null(GAP_LABEL).sort())
            for c in wanted
            if c.kind in LABEL_KINDS
        )

    def labels(self, name: str) -> pl.Series:
        labels = self[name].labels
        return pl.Series(dtype=pl.String) if labels is None else labels


def kind_of(dtype: pl.DataType) -> Kind:
    if dtype.is_numeric():
        return "number"
    if dtype.is_temporal():
        return "date" if dtype in (pl.Date, pl.Datetime) else "time"
    kinds: dict[object, Kind] = {
        pl.String: "labels",
        pl.Boolean: "flag",
        pl.Categorical: "category",
        pl.Enum: "ordered",
        pl.Null: "empty",
    }
    return kinds.get(dtype.base_type(), "other")


def check_calendar(cells: pl.Series) -> None:
    """Refuse dates that neither Polars nor Python can write, such as a database's "infinity"."""
    if cells.dtype not in (pl.Date, pl.Datetime, pl.Duration) or not cells.count():
        return
    ticks = cells.to_physical().drop_nulls().to_numpy()
    ticks_a_day = _TICKS_A_DAY[getattr(cells.dtype, "time_unit", None)]
    first, last = ticks.min() // ticks_a_day, ticks.max() // ticks_a_day
    if cells.dtype == pl.Duration and max(-first, last) > _MOST_DAYS:
        fault = f"a duration of over {_MOST_DAYS:,} days"
    elif cells.dtype != pl.Duration and (first < _FIRST_DAY or last > _LAST_DAY):
        fault = "a date outside the years 1 to 9999"
    else:
        return
    holder = f"Column {cells.name!r}" if cells.name else "A column"
    raise ValueError(f"{holder} holds {fault}. Correct it, or make it a gap.")


def label_text(cells: pl.Series) -> pl.Series:
    """Spell cells of any plain type as labels, so that 1 and 1.0 are one."""
    check_calendar(cells)
    if cells.dtype == pl.Duration:
        cells = cells.dt.to_string("iso")
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text
