"""Read any rows' cells as the fields of a record."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from nearkin.messages import counted, remark
from nearkin.schema.columns import Column, Schema, kind_of, label_text
from nearkin.schema.frames import frame_of
from nearkin.schema.matrix import read_columns
from nearkin.schema.parsing.dates import parse_dates
from nearkin.schema.parsing.labels import TEXT_GAPS, blanked, without_markers
from nearkin.schema.parsing.lists import is_list, split_tags
from nearkin.schema.places import check_place
from nearkin.schema.roles import Roles
from nearkin.tables.records.fields import Field
from nearkin.text import fold

_DOTTED_INITIALS = r"\b(\p{L})\.(\p{L})\b\.?"  # so that I.B.M. is one word
_FLAGS = {"true": "yes", "y": "yes", "1": "yes", "false": "no", "n": "no", "0": "no"}


@dataclass(frozen=True)
class Records:
    """Rows as text, with "" for a gap, and as floats, with NaN. Each has its own columns."""

    text: pl.DataFrame
    numbers: pl.DataFrame

    @classmethod
    def read(cls, frame: pl.DataFrame, fields: Sequence[Field], schema: Schema) -> Self:
        """`schema` is that of the fitted table."""
        text, numbers = {}, {}
        for field in fields:
            for name in field.columns:
                if field.kind in ("number", "place"):
                    numbers[name] = _numbers(frame[name], schema)
                else:
                    text[name] = _text(frame[name], field, schema[name])
            if field.kind == "place":
                degrees = pl.DataFrame({name: numbers[name] for name in field.columns})
                check_place(degrees.fill_nan(None), (field.name, field.columns[1]))
        return cls(pl.DataFrame(text), pl.DataFrame(numbers))

    def __len__(self) -> int:
        return self.text.height

    def take(self, rows: np.ndarray) -> "Records":
        return Records(self.text[rows], self.numbers[rows] if self.numbers.width else self.numbers)

    def followed_by(self, others: "Records") -> "Records":
        return Records(*map(pl.concat, [[self.text, others.text], [self.numbers, others.numbers]]))

    def originals(self) -> np.ndarray:
        """Return the first row that is written just as each is."""
        return first_equals(frame_of([*self.text, *self.numbers]))

    def values(self, field: Field) -> np.ndarray:
        """Return a number or a place as (rows, columns)."""
        return self.numbers[list(field.columns)].to_numpy()

    def folded(self, field: Field) -> pl.Series:
        """A label or a code is one word. Zeros before a number say nothing."""
        cells = self.text[field.name]
        if field.kind == "label":
            return cells.str.replace_all(r"\s+", "")
        return fold(cells).str.replace_all(r"\b0+(\d)", "$1")


def first_equals(frame: pl.DataFrame) -> np.ndarray:
    """Return the first row that equals each."""
    numbered = frame.select(pl.struct(pl.all()).alias("cells")).with_row_index("row")
    return numbered.select(pl.col("row").first().over("cells")).to_series().to_numpy()


def _text(cells: pl.Series, field: Field, column: Column) -> pl.Series:
    if is_list(cells.dtype):
        cells = split_tags(cells, None).list.join(" ")
    elif kind_of(cells.dtype) == "other":
        raise ValueError(f"Column {field.name!r} holds {cells.dtype}. Make it text.")
    text = without_markers(label_text(cells).str.strip_chars(), column.gaps)
    text = blanked(text, text.is_in(list(TEXT_GAPS))).fill_null("")
    if field.kind == "code":
        return fold(text).str.replace_all(" ", "", literal=True)
    if field.kind == "label":  # Its signs count, as in the grades A+ and A-.
        text = text.str.to_lowercase()
        return text.replace(_FLAGS) if column.kind == "flag" else text
    text = text.str.replace_all(_DOTTED_INITIALS, "$1$2")
    text = text.str.replace_all(r"(\p{L}{3})(\d)", "$1 $2")  # as in Unit12
    return text.str.replace_all(r"(\w)\+", "$1 plus ")  # Folding would make one of S9 and S9+.


def _numbers(cells: pl.Series, schema: Schema) -> np.ndarray:
    """A mistyped cell, such as 31 February, is a gap: the row's other cells can still match."""
    try:
        return read_columns(cells.to_frame(), schema, Roles([cells.name]))[:, 0]
    except ValueError:
        if cells.dtype != pl.String or (readable := _readable(cells, schema)) is None:
            raise
    n_lost = readable.null_count() - cells.null_count()
    remark(f"Took {counted(n_lost, 'unreadable cell')} in {cells.name!r} for gaps.")
    return read_columns(readable.to_frame(), schema, Roles([cells.name]))[:, 0]


def _readable(cells: pl.Series, schema: Schema) -> pl.Series | None:
    """Blank the cells that are no dates or plain numbers, unless those are most."""
    if schema[cells.name].kind == "date":
        orders = [schema.dates] if schema.dates else ["dmy", "mdy"]
        readings = [parse_dates(cells, order) for order in orders]
        values = min(readings, key=pl.Series.null_count)
    else:
        values = cells.str.strip_chars().cast(pl.Float64, strict=False)
    return blanked(cells, values.is_null()) if 2 * values.count() >= cells.count() else None
