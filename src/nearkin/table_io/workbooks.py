"""Turn one sheet of an xlsx, xls or ods workbook into a grid."""

import io
import zipfile
from datetime import timedelta

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
    load_workbook,
)

from nearkin.messages import listing, option, remark
from nearkin.schema.names import match_column
from nearkin.table_io.grid import grid_of
from nearkin.table_io.limits import check_expansion

_ZIP_START = b"PK\x03\x04"
WORKBOOK_STARTS = (_ZIP_START, b"\xd0\xcf\x11\xe0")


def read_sheet(
    content: bytes, sheet: str | int | None, *, sheet_may_differ: bool
) -> tuple[pl.DataFrame, set[str]]:
    """Return a sheet's grid, and the columns in which it stores fractions as numbers.

    Without a name it is the only sheet that holds a table. With `sheet_may_differ`, a name that
    this workbook lacks counts as no name.
    """
    try:
        if content.startswith(_ZIP_START):
            parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
            check_expansion(len(content), sum(part.file_size for part in parts))
        book = load_workbook(io.BytesIO(content))
        name = None if sheet is None else _named_sheet(book.sheet_names, str(sheet))
        if name is None and sheet is not None and not sheet_may_differ:
            raise ValueError(
                f"The workbook has no sheet {sheet!r}. "
                f"Give {option('sheet')} one of {listing(book.sheet_names, 30)}."
            )
        found = _only_sheet(book) if name is None else _sheet(book, name)
    except (CalamineError, zipfile.BadZipFile, NotImplementedError) as error:
        if "limit" in str(error):
            raise ValueError(
                f"A sheet spans too many cells ({error}). Delete any stray cell far from the "
                "table, or save the sheet as CSV."
            ) from None
        raise ValueError(
            f"The file is damaged, locked or not a workbook ({error}). "
            "Unpack it if it is a zip file, or save it again as xlsx or CSV without a password."
        ) from None
    lines = enumerate(found.to_python(), (found.start or (0, 0))[0] + 1)
    rows = {line: row for line, row in lines if row.count("") < len(row)}
    numeric = {
        str(i)
        for row in rows.values()
        for i, cell in enumerate(row)
        if isinstance(cell, float) and not cell.is_integer()
    }
    return grid_of([[_as_text(cell) for cell in row] for row in rows.values()], rows), numeric


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _named_sheet(names: list[str], wanted: str) -> str | None:
    by_position = {str(position): name for position, name in enumerate(names, 1)}
    return match_column(wanted, names) or by_position.get(wanted)


def _only_sheet(book: CalamineWorkbook) -> CalamineSheet:
    sheets = [
        _sheet(book, sheet.name)
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    used = [sheet for sheet in sheets if sheet.height]
    # A cover sheet or a page of notes has one column or one row.
    tables = [sheet for sheet in used if sheet.height > 1 and sheet.width > 1] or used
    names = [sheet.name for sheet in tables]
    if len(names) > 1:
        raise ValueError(
            f"Several sheets hold data: {listing(names, 30)}. "
            f"Choose one, as in {option('sheet', names[0])}."
        )
    if not names:
        raise ValueError(f"No visible sheet holds data. Name a hidden one with {option('sheet')}.")
    if len(used) > 1:
        remark(f"Read the sheet {names[0]!r}, the only table. {option('sheet')} picks another.")
    return tables[0]


def _as_text(cell: object) -> str:
    """Spell a cell as a clean CSV would, losing no digit."""
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:
        return str(int(cell))
    return str(cell)
