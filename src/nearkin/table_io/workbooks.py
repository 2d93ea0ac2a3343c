"""Turn one sheet of an xlsx, xls or ods workbook into a grid."""

import io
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

from nearkin.table_io.grid import Grid, text_cells
from nearkin.table_io.messages import listing, option, remark
from nearkin.table_io.names import match_column


def read_sheet(content: bytes, sheet: str | int | None, *, sheet_may_differ: bool) -> Grid:
    """Return the cells of the named sheet, or of the only one that holds a table.

    With `sheet_may_differ`, a name that this workbook lacks counts as no name.
    """
    try:
        book = load_workbook(io.BytesIO(content))
        name = None if sheet is None else _named_sheet(book.sheet_names, str(sheet))
        if name is None and sheet is not None and not sheet_may_differ:
            raise ValueError(
                f"The workbook has no sheet {sheet!r}. "
                f"Give {option('sheet')} one of {listing(book.sheet_names, 30)}."
            )
        rows = _sheet(book, name or _only_sheet(book)).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ValueError(
            f"The file is damaged, locked or not a workbook ({error}). "
            "Save it again as xlsx or CSV, without a password."
        ) from None
    numeric = {
        str(i)
        for row in rows
        for i, cell in enumerate(row)
        if isinstance(cell, float) and not cell.is_integer()
    }
    cells = text_cells([[_as_text(cell) for cell in row] for row in rows])
    return Grid(cells, pl.int_range(1, cells.height + 1, eager=True), numeric=numeric)


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _named_sheet(names: list[str], wanted: str) -> str | None:
    by_position = {str(position): name for position, name in enumerate(names, 1)}
    return match_column(wanted, names) or by_position.get(wanted)


def _only_sheet(book: CalamineWorkbook) -> str:
    sheets = [
        _sheet(book, sheet.name)
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    used = [sheet for sheet in sheets if sheet.height]
    # A cover sheet or a page of notes has one column or one row.
    tables = [sheet.name for sheet in used if sheet.height > 1 and sheet.width > 1]
    names = tables or [sheet.name for sheet in used]
    if len(names) > 1:
        raise ValueError(
            f"Several sheets hold data: {listing(names, 30)}. "
            f"Choose one, as in {option('sheet', names[0])}."
        )
    if not names:
        raise ValueError(f"No visible sheet holds data. Name a hidden one with {option('sheet')}.")
    if len(used) > 1:
        remark(f"Read the sheet {names[0]!r}, the only table. {option('sheet')} picks another.")
    return names[0]


def _as_text(cell: object) -> str:
    """Spell a cell as a clean CSV would, losing no digit."""
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:
        return str(int(cell))
    return str(cell)
