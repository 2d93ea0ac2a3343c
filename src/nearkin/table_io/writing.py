"""Write a table, a batch of rows at a time, so that every value stays what it is."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from typing import IO, Any

import polars as pl
from polars.io.plugins import register_io_source

from nearkin.schema.parsing.labels import FORMULA_START
from nearkin.table_io.dialect import Dialect
from nearkin.table_io.shelf import temporary_shelf
from nearkin.table_io.spelling import moments_as_text
from nearkin.table_io.values import Formatted, as_json, objects_as_text

Batches = Iterable[pl.DataFrame]

_ROWS_AT_ONCE = 20_000

# These start as a formula does, but hold nothing to run.
_SIGNS = r"[-+ ]+"
_NUMBER = r"[-+][0-9.,]+(?:[eE][-+]?[0-9]+)?%?"
_TELEPHONE = r"\+(?:[ ()./-]{0,3}[0-9]){7,}(?: ?(?:x|ext\.?) ?[0-9]+)?"
_HARMLESS = rf"^\s*(?:{_SIGNS}|{_NUMBER}|{_TELEPHONE})\s*$"

_SHEET_ROWS = 1_048_575
_SHEET_COLUMNS = 16_384
_SHEET_CHARACTERS = 32_767
_SHEET_DIGITS = 15
_SHEET_FIRST_DAY = date(1900, 3, 1)
_SHEET_FORMATS = {
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


def guarded(text: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    text = text.cast(pl.String)
    with_apostrophe = text.str.replace(f"^{FORMULA_START}", "'$1")
    return text.zip_with(text.str.contains(_HARMLESS), with_apostrophe)


def _spelled_out(column: pl.Series) -> pl.Series:
    """Turn the types that CSV and sheets lack into text."""
    if column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Binary):
        cells = [None if value is None else str(value) for value in column.to_list()]
        return pl.Series(column.name, cells, pl.String)
    return column


def write_csv(batches: Batches, file: IO[bytes], separator: str = ",") -> None:
    for number, frame in enumerate(batches):
        names = guarded(pl.Series(frame.columns, dtype=pl.String)).replace("", None)
        header = [] if number else [names.to_list()]
        cells = pl.DataFrame(list(map(_csv_cells, frame.iter_columns())))
        write_cells(cells, header, file, Dialect(separator))


def _csv_cells(column: pl.Series) -> pl.Series:
    column = _spelled_out(column)
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return guarded(column)
    if column.dtype == pl.Boolean:
        return column.cast(pl.String).str.to_titlecase()
    return moments_as_text(column)


def write_cells(
    cells: pl.DataFrame, header: Sequence[Sequence[str | None]], file: IO[bytes], dialect: Dialect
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
            null_value='""' if part is titles and gap else gap,
        )
        file.write(text.encode())


def write_json(batches: Batches, file: IO[bytes], *, lines: bool = False) -> None:
    """Write an array with one object a row or, with `lines`, JSON Lines."""
    parts = (part for frame in batches for part in frame.iter_slices(_ROWS_AT_ONCE))
    if lines:
        for part in parts:
            file.write(("\n".join(_json_objects(part)) + "\n").encode())
        return
    has_begun = False  # Nothing is written before the first rows, which may yet fail.
    for part in parts:
        file.write(((",\n" if has_begun else "[\n") + ",\n".join(_json_objects(part))).encode())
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
                yield pl.DataFrame([column.cast(schema[column.name]) for column in load()])

        try:
            register_io_source(widened, schema=schema).sink_parquet(file)
        except pl.exceptions.ComputeError as error:  # how Polars reports a failed write
            raise OSError(str(error).partition("\n")[0]) from None


def write_xlsx(batches: Batches, file: IO[bytes]) -> None:
    """Write a workbook in which no text became a formula or a link, and no value was cut."""
    from xlsxwriter import Workbook  # slow to import, and seldom needed

    frame = _within_a_sheet(batches)
    with Workbook(packed := io.BytesIO(), {"nan_inf_to_errors": True, "in_memory": True}) as book:
        sheet = book.add_worksheet()
        style: Callable[[str], Any] = cache(lambda shown: book.add_format({"num_format": shown}))

        def write(row: int, column: int, value: object) -> None:
            if isinstance(value, str):
                sheet.write_string(row, column, value)
            elif isinstance(value, Formatted):
                sheet.write_number(row, column, value.number, style(value.number_format))
            elif number_format := _SHEET_FORMATS.get(type(value)):
                sheet.write_datetime(row, column, value, style(number_format))
            else:
                sheet.write(row, column, value)

        bold = book.add_format({"bold": True})
        for position, column in enumerate(frame.iter_columns()):
            sheet.write_string(0, position, column.name, bold)
            for row, value in enumerate(_sheet_values(column), 1):
                write(row, position, value)
        sheet.freeze_panes(1, 0)
        sheet.autofit()
    file.write(packed.getbuffer())


def _within_a_sheet(batches: Batches) -> pl.DataFrame:
    frames = []
    height = 0
    for batch in batches:
        frames.append(frame := pl.DataFrame(list(map(_spelled_out, batch.iter_columns()))))
        height += frame.height
        words = (objects_as_text(c).cast(pl.String) for c in frame if not c.dtype.is_numeric())
        too_long = any((text.str.len_chars() > _SHEET_CHARACTERS).any() for text in words)
        if too_long or height > _SHEET_ROWS or frame.width > _SHEET_COLUMNS:
            raise ValueError(
                f"A sheet holds {_SHEET_ROWS:,} rows, {_SHEET_COLUMNS:,} columns and "
                f"{_SHEET_CHARACTERS:,} characters a cell, and the result has more. "
                "Write .csv or .parquet."
            )
    return pl.concat(frames, how="vertical_relaxed")


def _sheet_values(column: pl.Series) -> list[object]:
    """A column with a value that a sheet would change is written as text."""
    dtype = column.dtype
    if dtype == pl.Object:
        return [value if _fits_a_sheet(value) else as_json(value) for value in column]
    if dtype.is_integer() or dtype.is_decimal():
        fits = all(map(_fits_a_sheet, column))
    elif dtype in (pl.Date, pl.Datetime):
        has_zone = isinstance(dtype, pl.Datetime) and dtype.time_zone is not None
        fits = not has_zone and (column.dt.date() >= _SHEET_FIRST_DAY).all()
    else:
        fits = True
    return (column if fits else moments_as_text(column).cast(pl.String)).to_list()


def _fits_a_sheet(value: object) -> bool:
    if isinstance(value, int):
        return abs(value) < 10**_SHEET_DIGITS
    if isinstance(value, Decimal):
        return abs(value) < 10**_SHEET_DIGITS and Decimal(repr(float(value))) == value
    return not isinstance(value, list | dict)
