"""Write a workbook in which no text became a formula or a link, and no value was cut."""

import io
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from typing import IO, Any

import polars as pl

from nearkin.table_io.output.spelling import moments_as_text
from nearkin.table_io.output.writing import Batches, spelled_out
from nearkin.table_io.values import Formatted, as_json, objects_as_text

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


def write_xlsx(batches: Batches, file: IO[bytes]) -> None:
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
        frame = pl.DataFrame({c.name: spelled_out(c) for c in batch.iter_columns()})
        frames.append(frame)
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
