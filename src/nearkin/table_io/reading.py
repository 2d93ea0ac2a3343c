"""Read a table from a file of any supported format."""

from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any, Literal

import polars as pl

from nearkin.schema.columns import Schema
from nearkin.schema.frames import as_frame
from nearkin.schema.names import find_column, match_column, split_names
from nearkin.schema.parsing.columns import ColumnReader, IsUnused
from nearkin.schema.parsing.labels import without_markers
from nearkin.schema.table import Table
from nearkin.table_io.decoding import text_blocks
from nearkin.table_io.delimited import split_text
from nearkin.table_io.grid import Pages
from nearkin.table_io.layout import Body, Layout, find_table
from nearkin.table_io.options import ReadOptions, gap_values
from nearkin.table_io.records import is_json, is_parquet, read_json, read_parquet
from nearkin.table_io.sources import Source, opened, peek
from nearkin.table_io.workbooks import WORKBOOK_STARTS, read_sheet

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
    if like is None:
        return load_table(source, options).frame
    training = as_frame(like)
    return load_table(source, options, Schema.of(training).with_labels(training)).frame


def load_table(
    source: Source,
    options: ReadOptions,
    like: Schema | None = None,
    is_unused: IsUnused = lambda name: False,
) -> Table:
    """Like `read_table`, but keep the file's conventions, and forgive faults in unused columns."""
    return load_with_cells(source, options, like, is_unused)[0]


def load_with_cells(
    source: Source, options: ReadOptions, like: Schema | None, is_unused: IsUnused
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
        table = table.renamed(first.name, ROW_NUMBERS)
    if layout.is_typed and like is None:  # It stays text here, and a model types it as a frame's.
        text = (c.name for c in table.schema.columns.values() if c.kind == "labels")
        table = replace(table, untyped=[name for name in text if name not in typing.kinds])
    return table, whole.cells, layout


def find_layout(
    file: IO[bytes], options: ReadOptions, like: Schema | None, shelf: Path | None = None
) -> Layout:
    """Find the table in a file of any format. See `Pages` for `shelf`."""
    known = [] if like is None else like.names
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


class Typing:
    """The options for names, gaps and types, matched with the columns of one file."""

    def __init__(
        self, names: list[str], layout: Layout, options: ReadOptions, like: Schema | None
    ) -> None:
        self.layout, self.options, self.like = layout, options, like
        known = [] if like is None else like.names
        self.renames = _adopted_names(names, known)
        if ROW_NUMBERS in known and _is_untitled(layout):
            self.renames[names[0]] = ROW_NUMBERS
        # Options are given once for both files, so they may name a column that only one has.
        allowed = dict.fromkeys([*(self.renames.get(name, name) for name in names), *known])
        self.markers = {name: list(options.na.get(None, [])) for name in allowed}
        for trained in like.columns.values() if like else ():
            self.markers[trained.name] += trained.gaps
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
            trained = {*self.like.names} if self.like else set()
            text = (c.name for c in body.cells if c.dtype == pl.String and c.name not in trained)
            kinds = dict.fromkeys(text, "labels") | kinds
        reader = ColumnReader(
            body,
            like=self.like,
            decimal=self.options.decimal,
            dates=self.options.dates,
            separator=self.layout.separator,
        )
        frame, schema = reader.read(kinds, is_unused)
        marked = (c for c in schema.columns.values() if self.markers[c.name])
        schema = schema.with_columns(replace(c, gaps=tuple(self.markers[c.name])) for c in marked)
        return Table(self._with_gaps(frame), schema)  # again, now that "0.0" and "$0" are numbers

    def _with_gaps(self, frame: pl.DataFrame) -> pl.DataFrame:
        marked = (name for name in frame.columns if self.markers[name])
        return frame.with_columns(
            without_markers(frame[name], self.markers[name]) for name in marked
        )


def _named(wanted: str, names: Collection[str], asked_by: str) -> list[str]:
    """Resolve one column's name, or several with commas between."""
    return [find_column(part, names, asked_by) for part in split_names(str(wanted), names)]


def _is_untitled(layout: Layout) -> bool:
    """Tell whether the file has a header that leaves the first column without a name."""
    return layout.titles is not None and not any(layout.titles[:1])


def _adopted_names(names: list[str], known: Iterable[str]) -> dict[str, str]:
    """Respell column names that differ from the training table's only in case or spacing."""
    shared = set(names).intersection(known)
    unknown = [name for name in names if name not in shared]
    lacking = [name for name in known if name not in shared]
    return {found: name for name in lacking if (found := match_column(name, unknown))}
