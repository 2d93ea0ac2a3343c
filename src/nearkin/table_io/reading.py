"""Read a table from a file of any supported format."""

import gzip
import os
import sys
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, Literal

import polars as pl

from nearkin.table_io.columns import ColumnReader, Table
from nearkin.table_io.delimited import decode, split_text
from nearkin.table_io.grid import trimmed
from nearkin.table_io.labels import blanked
from nearkin.table_io.layout import Body, find_table
from nearkin.table_io.messages import suggestion
from nearkin.table_io.names import find_column, match_column
from nearkin.table_io.options import ReadOptions, gap_values
from nearkin.table_io.records import is_json, is_parquet, read_json, read_parquet
from nearkin.table_io.workbooks import read_sheet

Source = str | os.PathLike[str] | IO[bytes] | IO[str]

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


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
    is_unused: Callable[[str], bool] = lambda name: False,
) -> Table:
    """Like `read_table`, but keep the file's conventions, and forgive faults in unused columns."""
    content = _content(source)
    known = [] if like is None else like.frame.columns
    separator, keep_text = None, False
    if is_parquet(content):
        body, keep_text = read_parquet(content), True
    elif content.startswith(_WORKBOOK_STARTS):
        grid = read_sheet(content, options.sheet, sheet_may_differ=like is not None)
        body = find_table(grid, options, known)
    elif is_json(text := decode(content, options.encoding)):
        body = read_json(text)
    else:
        del content
        grid = split_text(text, options)
        del text
        body, separator = find_table(grid, options, known), grid.separator
    return _type_body(body, options, like, is_unused, separator=separator, keep_text=keep_text)


def _type_body(
    body: Body,
    options: ReadOptions,
    like: Table | None,
    is_unused: Callable[[str], bool] = lambda name: False,
    *,
    separator: str | None = None,
    keep_text: bool = False,
) -> Table:
    """Apply the options for gaps and types to cells whose table has been found."""
    if like is not None:
        _adopt_names(body, like.frame.columns)
    names = body.cells.columns
    # Options are given once for both files, so they may name a column that only one has.
    allowed = dict.fromkeys(names + ([] if like is None else like.frame.columns))
    markers = {name: list(options.na.get(None, [])) for name in allowed}
    for column, values in options.na.items():
        if column is not None:
            markers[find_column(column, allowed, "na")] += values

    def with_gaps(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns(_without(c, markers[c.name]) for c in frame if markers[c.name])

    body.cells = with_gaps(body.cells)
    kinds = {find_column(name, allowed, "types"): kind for name, kind in options.types.items()}
    if keep_text and like is None:
        kinds = {c.name: "labels" for c in body.cells if c.dtype == pl.String} | kinds
    table = ColumnReader(body, options, separator, like).read(kinds, is_unused)
    table.frame = with_gaps(table.frame)  # again, now that "0.0" and "$0" are numbers
    return table


def type_values(values: Mapping[str, Any], options: ReadOptions, like: Table) -> pl.DataFrame:
    """Read the values of one row, typed in or given in Python, by the column types of `like`."""
    row = {find_column(name, like.frame.columns, "like"): [value] for name, value in values.items()}
    return _type_body(Body(trimmed(pl.DataFrame(row))), options, like).frame


def _content(source: Source) -> bytes:
    if not isinstance(source, str | os.PathLike):
        read = source.read()
        content = read.encode() if isinstance(read, str) else read
    elif source == "-":
        content = sys.stdin.buffer.read()
    else:
        content = _file_content(Path(source).expanduser())
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as error:
            raise ValueError(f"The gzip file is damaged ({error}). Copy it again.") from None
    if not content:
        raise ValueError("The file is empty. Export or save it again.")
    return content


def _file_content(path: Path) -> bytes:
    if path.is_dir():
        raise IsADirectoryError(f"{str(path)!r} is a folder. Name a file inside it.")
    try:
        return path.read_bytes()
    except FileNotFoundError:
        beside = os.listdir(path.parent) if path.parent.is_dir() else []
        hint = suggestion(path.name, beside) or " Check the name and the folder."
        raise FileNotFoundError(f"There is no file {str(path)!r}.{hint}") from None


def _adopt_names(body: Body, known: list[str]) -> None:
    """Respell column names that differ from the training table's only in case or spacing."""
    unknown = [name for name in body.cells.columns if name not in known]
    lacking = [name for name in known if name not in body.cells.columns]
    renames = {found: name for name in lacking if (found := match_column(name, unknown))}
    body.cells = body.cells.rename(renames)
    body.numeric = {renames.get(name, name) for name in body.numeric}


def _without(column: pl.Series, markers: list[str]) -> pl.Series:
    """Turn the user's markers into gaps: by value among numbers, else by spelling."""
    if column.dtype.is_numeric():
        values = pl.Series(markers).cast(pl.Float64, strict=False)
        return blanked(column, column.cast(pl.Float64).is_in(values.drop_nulls().implode()))
    if column.dtype == pl.String:
        return blanked(column, column.str.to_lowercase().is_in([m.lower() for m in markers]))
    return column
