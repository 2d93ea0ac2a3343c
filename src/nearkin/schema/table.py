"""A table together with its schema, from a file or from a frame."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.forks import cached_property
from nearkin.messages import OptionError, check_choice, frame_spelling, listing, option, remark
from nearkin.schema.columns import STATED_KINDS, Column, Schema
from nearkin.schema.frames import as_frame, is_pandas
from nearkin.schema.names import find_column
from nearkin.schema.parsing.body import Body, trimmed
from nearkin.schema.parsing.columns import ColumnReader
from nearkin.schema.values import category_values

Types = Mapping[str, str] | None  # a kind, from STATED_KINDS, for some columns

_GLIMPSE = 20  # rows, which are enough to rule most columns out


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame  # Each column has its type.
    schema: Schema
    given: pl.DataFrame | None = None  # the caller's own frame; None for a file
    untyped: Collection[str] = ()  # the text columns that `as_table` has yet to type

    @cached_property
    def as_written(self) -> pl.DataFrame:
        """The cells to show: a frame's own, or a file's values with its words for yes and no."""
        if self.given is not None:
            return self.given
        worded = (column for column in self.schema.columns.values() if column.words)
        return self.frame.with_columns(in_words(self.frame[c.name], c) for c in worded)

    def renamed(self, old: str, new: str) -> "Table":
        columns = (
            replace(c, name=new) if c.name == old else c for c in self.schema.columns.values()
        )
        schema = replace(self.schema, columns={column.name: column for column in columns})
        return Table(self.frame.rename({old: new}), schema)

    def with_target(self, values: pl.Series) -> "Table":
        """Put a target's values, which have been read, in place of its cells."""
        given = None if self.given is None else self.given.with_columns(values)
        untyped = [name for name in self.untyped if name != values.name]
        return Table(self.frame.with_columns(values), self.schema, given, untyped)

    def select(self, names: list[str]) -> "Table":
        schema = replace(self.schema, columns={name: self.schema[name] for name in names})
        given = None if self.given is None else self.given[names]
        return Table(self.frame[names], schema, given, [n for n in self.untyped if n in names])

    def take(self, rows: np.ndarray | slice) -> "Table":
        frame = self.frame[rows]
        if self.given is None or self.given is self.frame:
            return replace(self, frame=frame, given=None if self.given is None else frame)
        return replace(self, frame=frame, given=self.given[rows])


def in_words(flags: pl.Series, column: Column) -> pl.Series:
    """Write yes and no, or the like, where the table did."""
    if flags.dtype != pl.Boolean or {w.lower() for w in column.words.values()} <= {"true", "false"}:
        return flags
    words = {True: "True", False: "False", **column.words}
    return flags.replace_strict(words, default=None, return_dtype=pl.String)


def as_table(
    table: Any,
    to_type: Callable[[pl.DataFrame], Collection[str]] | None = None,
    types: Types = None,
) -> Table:
    """Type a frame's text, or a Parquet file's, as the text of any other file is typed.

    `to_type` names the columns that may be measured. The others' text stays as it is for now.
    `types` has the kinds that the user states.
    """
    if not isinstance(table, Table):
        table = _as_given(table)
    if types:
        table = _with_stated_kinds(table, types)
    if not table.untyped:
        return table
    offered = set(to_type(table.frame) if to_type else table.untyped)
    text = [name for name in table.untyped if name in offered]
    left = [name for name in table.untyped if name not in offered]
    schema = table.schema
    if not text:
        return table

    # Had the frame's reader taken commas for decimal marks, it would have left no 1,234 as text.
    decimal = schema.decimal or ("." if _has_fractions(table.frame) else None)
    body = Body(trimmed(table.frame[text]))
    codes = _codes_in_text(body.cells) if any(t.is_numeric() for t in table.frame.dtypes) else []
    if codes:
        remark(
            f"Kept the digits in {listing(codes)} as labels, since the table has them as text. "
            "If they are amounts, give them a numeric type."
        )
    reader = ColumnReader(body, dates=schema.dates, fallback_decimal=decimal)
    with frame_spelling():
        typed, found = reader.read(dict.fromkeys(codes, "labels"))
    if values := [c.name for c in found.columns.values() if c.kind in ("number", "date", "time")]:
        remark(
            f"Read the text in {listing(values)} as dates or numbers. "
            "A column of the type category stays labels."
        )
    schema = _with_found(schema, found)
    return Table(table.frame.with_columns(typed.get_columns()), schema, table.as_written, left)


def check_types(types: Types) -> None:
    if types is not None and not isinstance(types, Mapping):
        raise OptionError(
            f"{option('types', types)} is not a mapping, such as {{'notes': 'words'}}."
        )
    for kind in (types or {}).values():
        check_choice("types", kind, STATED_KINDS)


def _with_stated_kinds(table: Table, types: Mapping[str, str]) -> Table:
    kinds = {find_column(name, table.frame.columns, "types"): kind for name, kind in types.items()}
    schema = table.schema
    body = Body(trimmed(table.frame[list(kinds)]))
    reader = ColumnReader(body, dates=schema.dates, fallback_decimal=schema.decimal)
    typed, found = reader.read(kinds)
    return Table(
        table.frame.with_columns(typed.get_columns()),
        _with_found(schema, found),
        table.as_written,
        [name for name in table.untyped if name not in kinds],
    )


def _with_found(schema: Schema, found: Schema) -> Schema:
    """Take over what was `found` in the text of some columns, and keep their markers of gaps."""
    columns = (replace(c, gaps=schema[name].gaps + c.gaps) for name, c in found.columns.items())
    dates = found.dates or schema.dates
    return replace(schema.with_columns(columns), decimal=found.decimal, dates=dates)


def _as_given(table: Any) -> Table:
    frame = as_frame(table)
    schema = Schema.of(frame)
    if is_pandas(table, "DataFrame"):
        schema = schema.with_columns(
            replace(schema[name], values=category_values(dtype))
            for name, dtype in zip(frame.columns, table.dtypes, strict=True)
            if is_pandas(dtype, "CategoricalDtype")
        )
    text = [column.name for column in schema.columns.values() if column.kind == "labels"]
    return Table(frame, schema, frame, untyped=text)


def _codes_in_text(text: pl.DataFrame) -> list[str]:
    """Name the columns of bare digits that repeat, such as shop numbers.

    Beside numeric columns, they are text by choice: any reader would have made them numbers too.
    """
    digits = r"^-?[0-9]+$"
    likely = (column for column in text if column.head(_GLIMPSE).str.contains(digits).all())
    return [c.name for c in likely if c.str.contains(digits).all() and 2 * c.n_unique() <= len(c)]


def _has_fractions(frame: pl.DataFrame) -> bool:
    floats = (column for column in frame.iter_columns() if column.dtype.is_float())
    return any((column != column.floor()).any() for column in floats)
