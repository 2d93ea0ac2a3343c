"""Read a table from a file of any supported format."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import polars as pl

from nearkin.schema.columns import Schema
from nearkin.schema.frames import as_frame
from nearkin.schema.parsing.centuries import pivot_around
from nearkin.schema.parsing.columns import IsUnused
from nearkin.schema.polars_threads import check_polars_runs
from nearkin.schema.table import Table
from nearkin.table_io.column_types import Typing
from nearkin.table_io.formats.detection import find_layout
from nearkin.table_io.layout.found import Layout
from nearkin.table_io.options import ReadOptions, gap_values
from nearkin.table_io.row_names import with_row_names_marked
from nearkin.table_io.sources import Source, opened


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
    """Read delimited text, a workbook, Parquet, Feather, JSON, ARFF or LIBSVM, gzipped or not.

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
    types : a mapping from column to "number", "category", "date", "text", "words" or "tags";
        a frame cannot keep the last two, so give them to the model's own `types`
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
    return load_table(source, options, None if like is None else _schema_of(like)).frame


def _schema_of(like: pl.DataFrame) -> Schema:
    training = as_frame(like)
    schema = Schema.of(training).with_labels(training)
    dated = (column for column in schema.columns.values() if column.kind == "date")
    return schema.with_columns(replace(c, pivot=pivot_around(training[c.name])) for c in dated)


def load_table(
    source: Source,
    options: ReadOptions,
    like: Schema | None = None,
    is_unused: IsUnused = lambda name: False,
) -> Table:
    """Like `read_table`, but keep the file's conventions, and forgive faults in unused columns."""
    check_polars_runs()
    with opened(source) as file:
        layout = find_layout(file, options, like.names if like else ())
        return typed_table(layout, options, like, is_unused)


def typed_table(
    layout: Layout, options: ReadOptions, like: Schema | None, is_unused: IsUnused
) -> Table:
    """Type all the rows of a layout at once."""
    bodies = list(layout.bodies())
    lines = [body.lines for body in bodies if body.lines is not None]
    whole = replace(
        bodies[0],
        cells=pl.concat(body.cells for body in bodies),
        lines=pl.concat(lines) if lines else None,
    )
    typing = Typing(whole.cells.columns, layout, options, like)
    table = typing.read(typing.prepare(whole), is_unused)
    if like is not None:
        return table
    table = with_row_names_marked(table, layout, typing.kinds)
    if layout.is_typed:  # Its text stays text here, and a model types it as a frame's.
        text = (c.name for c in table.schema.columns.values() if c.kind == "labels")
        table = replace(table, untyped=[name for name in text if name not in typing.kinds])
    return table
