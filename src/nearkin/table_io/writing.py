"""Write a table so that its text stays text."""

import io
import json

import polars as pl

from nearkin.table_io.labels import FORMULA_START

_SHEET_ROWS = 1_048_575


def _guarded(text: pl.Series) -> pl.Series:
    return text.cast(pl.String).str.replace(f"^{FORMULA_START}", "'$1")


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Spell out the cells that CSV and sheets have no type for."""
    return frame.with_columns(
        pl.Series(c.name, [None if v is None else str(v) for v in c.to_list()], pl.String)
        for c in frame
        if c.dtype.is_nested() or c.dtype in (pl.Duration, pl.Binary)
    )


def to_csv(frame: pl.DataFrame, separator: str = ",") -> str:
    """Return CSV in which text that a spreadsheet would run has a leading apostrophe."""
    frame = _flat(frame)
    frame = frame.with_columns(
        _guarded(c) for c in frame if c.dtype in (pl.String, pl.Categorical, pl.Enum)
    ).with_columns(pl.col(pl.Boolean).cast(pl.String).str.to_titlecase())
    frame.columns = _guarded(pl.Series(frame.columns)).to_list()
    return frame.write_csv(separator=separator)


def to_json(frame: pl.DataFrame, *, lines: bool = False) -> str:
    """Return an array with one object a row or, with `lines`, JSON Lines."""
    finite = pl.col(pl.Float32, pl.Float64)
    rows = frame.with_columns(pl.when(finite.is_finite()).then(finite)).iter_rows(named=True)
    # ASCII escapes keep control characters from reaching a terminal.
    objects = [json.dumps(row, default=str) for row in rows]
    return "\n".join(objects) + "\n" if lines else "[\n" + ",\n".join(objects) + "\n]\n"


def to_parquet(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


def to_xlsx(frame: pl.DataFrame) -> bytes:
    """Return a workbook in which no text became a formula or a link."""
    from xlsxwriter import Workbook  # slow to import, and seldom needed

    if frame.height > _SHEET_ROWS:
        raise ValueError(f"{frame.height:,} rows do not fit in a sheet. Write .csv or .parquet.")
    buffer = io.BytesIO()
    settings = {"nan_inf_to_errors": True, "remove_timezone": True, "in_memory": True}
    with Workbook(buffer, settings) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        styles = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
        sheet.write_row(0, 0, frame.columns)
        for position, column in enumerate(_flat(frame)):
            style = next((text for dtype, text in styles.items() if column.dtype == dtype), None)
            shown = book.add_format({"num_format": style}) if style else None
            sheet.write_column(1, position, column.to_list(), shown)
        sheet.autofit()
    return buffer.getvalue()
