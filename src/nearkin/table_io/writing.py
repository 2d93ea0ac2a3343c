"""Write a table, a batch of rows at a time, so that its text stays text."""

import io
import json
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import polars as pl

from nearkin.schema.parsing.labels import FORMULA_START

Batches = Iterable[pl.DataFrame]

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CHARACTERS = 1_048_575, 16_384, 32_767
_SHEET_DIGITS, _SHEET_FIRST_DAY = 15, date(1900, 3, 1)
_SHEET_STYLES = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
_ROWS_AT_ONCE = 20_000


def guarded(text: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return text.cast(pl.String).str.replace(f"^{FORMULA_START}", "'$1")


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Spell out the cells that CSV and sheets have no type for."""
    return frame.with_columns(
        pl.Series(c.name, [None if v is None else str(v) for v in c.to_list()], pl.String)
        for c in frame
        if c.dtype.is_nested() or c.dtype in (pl.Duration, pl.Binary)
    )


def write_csv(batches: Batches, file: IO[bytes], separator: str = ",") -> None:
    for number, frame in enumerate(batches):
        frame = _flat(frame)
        frame = frame.with_columns(
            guarded(c) for c in frame if c.dtype in (pl.String, pl.Categorical, pl.Enum)
        ).with_columns(
            pl.col(pl.Boolean).cast(pl.String).str.to_titlecase(),
            pl.col(pl.Datetime(time_zone="*")).dt.to_string("%Y-%m-%d %H:%M:%S%.f%:z"),
        )
        write_cells(frame, None if number else frame.columns, file, separator)


def write_cells(
    cells: pl.DataFrame, titles: Iterable[str | None] | None, file: IO[bytes], separator: str
) -> None:
    """Write cells that need no more guarding, under a header if there are `titles`."""
    if not separator.isascii():
        raise ValueError(f"Cannot write cells separated by {separator!r}. Write .tsv or .xlsx.")
    names = guarded(pl.Series([title or None for title in titles or []], dtype=pl.String))
    header = [names.to_frame().transpose()] if titles else []
    for part in [*header, *cells.iter_slices(_ROWS_AT_ONCE)]:
        text = part.write_csv(
            include_header=False,
            separator=separator,
            null_value="NA" if separator == " " or part.width == 1 else "",  # or it would vanish
            datetime_format="%Y-%m-%d %H:%M:%S%.f",
            time_format="%H:%M:%S%.f",
        )
        file.write(text.encode())


def write_json(batches: Batches, file: IO[bytes], *, lines: bool = False) -> None:
    """Write an array with one object a row or, with `lines`, JSON Lines."""
    finite = pl.col(pl.Float32, pl.Float64)
    encode = json.JSONEncoder(default=str).encode  # Its ASCII escapes cannot style a terminal.
    before, between = ("", "\n") if lines else ("[\n", ",\n")
    for frame in batches:
        for part in frame.iter_slices(_ROWS_AT_ONCE):
            rows = part.with_columns(pl.when(finite.is_finite()).then(finite)).iter_rows(named=True)
            file.write((before + between.join(map(encode, rows))).encode())
            before = between
    file.write(b"\n" if lines else b"\n]\n")


def write_parquet(batches: Batches, file: IO[bytes]) -> None:
    """The batches wait on disk, since a later one may widen a column's type."""
    with TemporaryDirectory(prefix="nearkin-") as folder:
        parts = []
        for number, frame in enumerate(batches):
            frame.write_parquet(packed := io.BytesIO(), compression="lz4")
            (path := Path(folder, str(number))).write_bytes(packed.getbuffer())
            parts.append(pl.scan_parquet(path, glob=False))
        try:
            pl.concat(parts, how="vertical_relaxed", parallel=False).sink_parquet(file)
        except pl.exceptions.ComputeError as error:  # how Polars reports a failed write
            raise OSError(str(error).partition("\n")[0]) from None


def write_xlsx(batches: Batches, file: IO[bytes]) -> None:
    """Write a workbook in which no text became a formula or a link, and no value was cut."""
    from xlsxwriter import Workbook  # slow to import, and seldom needed

    frame = _within_a_sheet(batches)
    settings = {"nan_inf_to_errors": True, "remove_timezone": True, "in_memory": True}
    with Workbook(packed := io.BytesIO(), settings) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.write_row(0, 0, frame.columns, book.add_format({"bold": True}))
        for position, column in enumerate(frame):
            style = _SHEET_STYLES.get(column.dtype.base_type())
            shown = book.add_format({"num_format": style}) if style else None
            sheet.write_column(1, position, _sheet_values(column), shown)
        sheet.freeze_panes(1, 0)
        sheet.autofit()
    file.write(packed.getbuffer())


def _within_a_sheet(batches: Batches) -> pl.DataFrame:
    frames, height = [], 0
    for frame in batches:
        frames.append(frame := _flat(frame))
        height += frame.height
        sizes = (c.cast(pl.String).str.len_chars() for c in frame if not c.dtype.is_numeric())
        too_long = any((size > _SHEET_CHARACTERS).any() for size in sizes)
        if too_long or height > _SHEET_ROWS or frame.width > _SHEET_COLUMNS:
            raise ValueError(
                f"A sheet holds {_SHEET_ROWS:,} rows, {_SHEET_COLUMNS:,} columns and "
                f"{_SHEET_CHARACTERS:,} characters a cell, and the result has more. "
                "Write .csv or .parquet."
            )
    return pl.concat(frames, how="vertical_relaxed")


def _sheet_values(column: pl.Series) -> list[Any]:
    """A column with a value that a sheet would change is written as text."""
    if column.dtype.is_integer():
        fits = (column.cast(pl.Float64).abs() < 10**_SHEET_DIGITS).all()
    elif column.dtype in (pl.Date, pl.Datetime):
        fits = (column.dt.date() >= _SHEET_FIRST_DAY).all()
    else:
        fits = True
    return (column if fits else column.cast(pl.String)).to_list()
