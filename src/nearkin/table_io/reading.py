"""Read a table from a file of any supported format."""

from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any, Literal

import polars as pl

from nearkin.schema.names import find_column, match_column
from nearkin.schema.parsing.columns import ColumnReader, Table
from nearkin.schema.parsing.labels import blanked
from nearkin.table_io.decoding import text_blocks
from nearkin.table_io.delimited import split_text
from nearkin.table_io.grid import Pages, trimmed
from nearkin.table_io.layout import Body, Layout, find_table
from nearkin.table_io.options import ReadOptions, gap_values
from nearkin.table_io.records import is_json, is_parquet, read_json, read_parquet
from nearkin.table_io.sources import Source, opened, peek
from nearkin.table_io.workbooks import WORKBOOK_STARTS, read_sheet

IsUnused = Callable[[str], bool]  # a fault in such a column leaves it as text

# pandas and R write their row numbers under this name, and it stays theirs.
ROW_NUMBERS = ""


def read_table(
    source: Source,
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    header: int | Literal["none"] | None = None,
    na: Any = None,
    types: Mapping[str, str] | None = None,
    like: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """Read delimited text, a workbook, Parquet or JSON Lines, gzipped or not.

    What is decided for you is logged as a warning of the `nearkin` logger. A file that
    could mean two things raises a ValueError that names the keyword to settle it.

    Parameters
    ----------
    source : a path, "-" for standard input, or an open file
    sheet : a sheet's name, or its position from 1
    encoding : needed for text that is not UTF-8, UTF-16 or cp1252
    separator : one character, "tab" or "space"
    decimal : "." or ","
    dates : "dmy" or "mdy"
    header : the header's line, counted from 1, or "none"
    na : more gap markers: a value, a list, or a mapping from column to either
    types : a mapping from column to "number", "category", "date" or "text"
    like : a table whose column names, types and labels these rows are to follow

    Examples
    --------
    >>> import io
    >>> read_table(io.StringIO("town;rent\\nUlm;1.250,50 €\\nGera;n/a\\n")).rows()
    [('Ulm', 1250.5), ('Gera', None)]
    """
    options = ReadOptions(
        sheet, encoding, separator, decimal, dates, header, gap_values(na), types or {}
    )
    return load_table(source, options, None if like is None else Table(like)).frame


def load_table(
    source: Source,
    options: ReadOptions,
    like: Table | None = None,
    is_unused: IsUnused = lambda name: False,
) -> Table:
    """Like `read_table`, but keep the file's conventions, and forgive faults in unused columns."""
    return load_with_cells(source, options, like, is_unused)[0]


def load_with_cells(
    source: Source, options: ReadOptions, like: Table | None, is_unused: IsUnused
) -> tuple[Table, pl.DataFrame, Layout]:
    """Return the table, its cells as they are written, and how they are laid out."""
    with opened(source) as file:
        layout = find_layout(file, options, like)
        bodies = list(layout.bodies())
    lines = [body.lines for body in bodies if body.lines is not None]
    whole = replace(
        bodies[0],
        cells=pl.concat(body.cells for body in bodies),
        lines=pl.concat(lines) if lines else None,
    )
    typing = Typing(whole.cells.columns, layout, options, like)
    table = typing.read(typing.prepare(whole), is_unused)
    first = table.frame.to_series()
    counts_rows = first.dtype.is_integer() and not first.has_nulls() and _is_untitled(layout)
    if like is None and counts_rows and first.n_unique() == len(first) > 1:
        table.frame = table.frame.rename({first.name: ROW_NUMBERS})
    return table, whole.cells, layout


def find_layout(
    file: IO[bytes], options: ReadOptions, like: Table | None, shelf: Path | None = None
) -> Layout:
    """Find the table in a file of any format. See `Pages` for `shelf`."""
    known = [] if like is None else like.frame.columns
    start = peek(file, 1000)
    if is_parquet(start):
        return read_parquet(file)
    if start.startswith(WORKBOOK_STARTS):
        grid, numeric = read_sheet(file.read(), options.sheet, sheet_may_differ=like is not None)
        return find_table(Pages([grid]), options, known, numeric=numeric)
    blocks = text_blocks(file, options.encoding)
    first = next(blocks, "")
    blocks = chain([first], blocks)
    if is_json(first):
        return read_json(blocks, shelf)
    separator, grids = split_text(blocks, options.separator)
    layout = find_table(Pages(grids, shelf), options, known, separator=separator)
    return replace(layout, has_byte_order_mark=start.startswith(BOM_UTF8))


def type_values(values: Mapping[str, Any], options: ReadOptions, like: Table) -> pl.DataFrame:
    """Read the values of one row, typed in or given in Python, by the column types of `like`."""
    row = {find_column(name, like.frame.columns, "like"): [value] for name, value in values.items()}
    body = Body(trimmed(pl.DataFrame(row)))
    typing = Typing(list(row), Layout(lambda: iter([body]), 1, list(row)), options, like)
    return typing.read(typing.prepare(body), lambda name: False).frame


class Typing:
    """The options for names, gaps and types, matched with the columns of one file."""

    def __init__(
        self, names: list[str], layout: Layout, options: ReadOptions, like: Table | None
    ) -> None:
        self.layout, self.options, self.like = layout, options, like
        known = [] if like is None else like.frame.columns
        self.renames = _adopted_names(names, known)
        if ROW_NUMBERS in known and _is_untitled(layout):
            self.renames[names[0]] = ROW_NUMBERS
        # Options are given once for both files, so they may name a column that only one has.
        allowed = dict.fromkeys([*(self.renames.get(name, name) for name in names), *known])
        self.markers = {name: list(options.na.get(None, [])) for name in allowed}
        for column, values in options.na.items():
            for name in [] if column is None else _named(column, allowed, "na"):
                self.markers[name] += values
        self.kinds = {
            name: kind
            for column, kind in options.types.items()
            for name in _named(column, allowed, "types")
        }

    def prepare(self, body: Body) -> Body:
        """Give the columns the training table's names, and blank the user's gap markers."""
        numeric = {self.renames.get(name, name) for name in body.numeric}
        cells = self._with_gaps(body.cells.rename(self.renames))
        return replace(body, cells=cells, numeric=numeric)

    def read(self, body: Body, is_unused: IsUnused) -> Table:
        kinds = self.kinds
        if self.layout.is_typed:
            trained = {*self.like.frame.columns} if self.like else set()
            text = (c.name for c in body.cells if c.dtype == pl.String and c.name not in trained)
            kinds = dict.fromkeys(text, "labels") | kinds
        reader = ColumnReader(body, self.options, self.layout.separator, self.like)
        table = reader.read(kinds, is_unused)
        table.frame = self._with_gaps(table.frame)  # again, now that "0.0" and "$0" are numbers
        return table

    def _with_gaps(self, frame: pl.DataFrame) -> pl.DataFrame:
        marked = (name for name in frame.columns if self.markers[name])
        return frame.with_columns(_without(frame[name], self.markers[name]) for name in marked)


def _named(wanted: str, names: Collection[str], asked_by: str) -> list[str]:
    """Resolve one column's name, or several with commas between."""
    parts = [wanted] if match_column(str(wanted), names) else str(wanted).split(",")
    return [find_column(part, names, asked_by) for part in parts]


def _is_untitled(layout: Layout) -> bool:
    """Tell whether the file has a header that leaves the first column without a name."""
    return layout.titles is not None and not any(layout.titles[:1])


def _adopted_names(names: list[str], known: Iterable[str]) -> dict[str, str]:
    """Respell column names that differ from the training table's only in case or spacing."""
    shared = set(names).intersection(known)
    unknown = [name for name in names if name not in shared]
    lacking = [name for name in known if name not in shared]
    return {found: name for name in lacking if (found := match_column(name, unknown))}


def _without(column: pl.Series, markers: list[str]) -> pl.Series:
    """Turn the user's markers into gaps: by value among numbers, else by spelling."""
    if column.dtype.is_numeric():
        values = pl.Series(markers).cast(pl.Float64, strict=False)
        return blanked(column, column.cast(pl.Float64).is_in(values.drop_nulls().implode()))
    if column.dtype == pl.String:
        return blanked(column, column.str.to_lowercase().is_in([m.lower() for m in markers]))
    return column
