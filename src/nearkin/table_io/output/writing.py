"""Write CSV, JSON or Parquet, a batch of rows at a time, so that every value stays what it is."""

from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import polars as pl
from polars.io.plugins import register_io_source

from nearkin.schema.parsing.labels import FORMULA_START
from nearkin.schema.parsing.lists import is_list, item_type
from nearkin.table_io.dialect import Dialect
from nearkin.table_io.output.spelling import moments_as_text
from nearkin.table_io.shelf import temporary_shelf
from nearkin.table_io.values import as_json

Batches = Iterable[pl.DataFrame]

_ROWS_AT_ONCE = 20_000

# These start as a formula does, but hold nothing to run.
_SIGNS = r"[-+ ]+"
_NUMBER = r"[-+][0-9.,]+(?:[eE][-+]?[0-9]+)?%?"
_TELEPHONE = r"\+(?:[ ()./-]{0,3}[0-9]){7,}(?: ?(?:x|ext\.?) ?[0-9]+)?"
_HARMLESS = rf"^\s*(?:{_SIGNS}|{_NUMBER}|{_TELEPHONE})\s*$"


def guarded(text: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    text = text.cast(pl.String)
    with_apostrophe = text.str.replace(f"^{FORMULA_START}", "'$1")
    return text.zip_with(text.str.contains(_HARMLESS), with_apostrophe)


def spelled_out(column: pl.Series) -> pl.Series:
    """Turn the types that CSV and sheets lack into text, which is read back as it was."""
    if is_list(column.dtype) and item_type(column.dtype).is_float():  # in their fewest digits
        numbers = column.cast(pl.List(item_type(column.dtype))).cast(pl.List(pl.String))
        text = numbers.list.eval(pl.element().fill_null("nan")).list.join(", ")
        return ("[" + text + "]").rename(column.name)
    if column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Binary):
        cells = [None if value is None else str(value) for value in column.to_list()]
        return pl.Series(column.name, cells, pl.String)
    return column


def write_csv(batches: Batches, file: IO[bytes], separator: str = ",") -> None:
    for number, frame in enumerate(batches):
        names = guarded(pl.Series(frame.columns, dtype=pl.String)).replace("", None)
        header = [] if number else [names.to_list()]
        cells = pl.DataFrame({c.name: _csv_cells(c) for c in frame.iter_columns()})
        write_cells(cells, header, file, Dialect(separator))


def _csv_cells(column: pl.Series) -> pl.Series:
    column = spelled_out(column)
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return guarded(column)
    if column.dtype == pl.Boolean:
        return column.cast(pl.String).str.to_titlecase()
    return moments_as_text(column)


def write_cells(
    cells: pl.DataFrame,
    header: Sequence[Sequence[str | None]],
    file: IO[bytes],
    dialect: Dialect,
    *,
    are_quoted: bool = False,
) -> None:
    """Write the rows of a header and cells, none of which needs more guarding."""
    separator = dialect.separator
    if not separator.isascii():
        raise ValueError(f"Cannot write cells separated by {separator!r}. Write .tsv or .xlsx.")
    # Between spaces or alone on its line, an empty cell would vanish.
    gap = "NA" if separator == " " or cells.width == 1 else ""
    titles = pl.DataFrame(header, dict.fromkeys(cells.columns, pl.String), orient="row")
    for part in [titles, *cells.iter_slices(_ROWS_AT_ONCE)]:
        text = part.write_csv(
            include_header=False,
            separator=separator,
            line_terminator=dialect.line_end,
            quote_style="never" if are_quoted else "necessary",
            null_value='""' if part is titles and gap else gap,
        )
        file.write(text.encode())


def write_json(batches: Batches, file: IO[bytes], *, lines: bool = False) -> None:
    """Write an array with one object a row or, with `lines`, JSON Lines."""
    parts = (part for frame in batches for part in frame.iter_slices(_ROWS_AT_ONCE))
    write_objects(map(_json_objects, parts), file, lines=lines)


def write_objects(parts: Iterable[Iterable[str]], file: IO[bytes], *, lines: bool) -> None:
    """Write JSON objects that have been spelled, several at a time."""
    if lines:
        for part in parts:
            file.write(("\n".join(part) + "\n").encode())
        return
    has_begun = False  # Nothing is written before the first rows, which may yet fail.
    for part in parts:
        file.write(((",\n" if has_begun else "[\n") + ",\n".join(part)).encode())
        has_begun = True
    file.write(b"\n]\n" if has_begun else b"[]\n")


def _json_objects(frame: pl.DataFrame) -> list[str]:
    members = pl.DataFrame(
        {
            str(position): f"{as_json(column.name)}: " + _json_values(column)
            for position, column in enumerate(frame.iter_columns())
        }
    )
    return members.select("{" + pl.concat_str(pl.all(), separator=", ") + "}").to_series().to_list()


def _json_values(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        column = column.set(~column.is_finite().fill_null(True), None)
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column.cast(pl.String).fill_null("null")
    return pl.Series(map(as_json, moments_as_text(column).to_list()), dtype=pl.String)


def write_parquet(batches: Batches, file: IO[bytes]) -> None:
    """The batches wait on disk, since a later one may widen a column's type."""
    with temporary_shelf() as shelf:
        shelved = [(frame.clear(), shelf.put(frame)) for frame in batches]
        schema = pl.concat([empty for empty, _ in shelved], how="vertical_relaxed").schema

        def widened(*_: object) -> Iterator[pl.DataFrame]:
            for _empty, load in shelved:
                yield pl.DataFrame({c.name: c.cast(schema[c.name]) for c in load()})

        try:
            register_io_source(widened, schema=schema).sink_parquet(file)
        except pl.exceptions.ComputeError as error:  # how Polars reports a failed write
            raise OSError(str(error).partition("\n")[0]) from None
