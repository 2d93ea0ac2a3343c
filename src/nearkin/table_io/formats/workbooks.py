"""Read one sheet of an xlsx, xls or ods workbook, as a person sees it."""

import io
import zipfile

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
    load_workbook,
)

from nearkin.messages import counted, listing, option, remark
from nearkin.schema.names import match_column
from nearkin.schema.parsing.body import trimmed
from nearkin.table_io.formats.sheet_details import ZIP_START, Details, Span, sheet_details
from nearkin.table_io.layout.found import Cells
from nearkin.table_io.layout.grid import Pages, grid_of
from nearkin.table_io.limits import check_expansion
from nearkin.table_io.values import Formatted, as_text

_XLS_START = b"\xd0\xcf\x11\xe0"


def is_workbook(start: bytes) -> bool:
    return start.startswith((ZIP_START, _XLS_START))


def read_sheet(content: bytes, name: str | int | None, *, sheet_may_differ: bool) -> Cells:
    """Read the named sheet, or else the only one that holds a table.

    With `sheet_may_differ`, a name that this workbook lacks counts as no name.
    """
    try:
        if content.startswith(ZIP_START):
            parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
            check_expansion(len(content), sum(part.file_size for part in parts))
        book = load_workbook(io.BytesIO(content))
        sheet = _chosen_sheet(book, name, sheet_may_differ)
        details = sheet_details(content, book, sheet.name)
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

    rows = _SheetValues(sheet).as_shown(details)
    text = grid_of([list(map(as_text, row)) for row in rows.values()], rows)
    columns = enumerate(zip(*rows.values(), strict=True))
    numeric = {str(position) for position, values in columns if any(map(_is_fraction, values))}

    def stored_grid() -> pl.DataFrame:
        return grid_of(
            [[_stored(value) for value in row] for row in rows.values()], rows, pl.Object
        )

    uncopied = "styles or other sheets" if len(book.sheet_names) > 1 else "styles"
    if details.may_have_formulas:
        uncopied += ", and has only the values of its formulas"
    return Cells(Pages([trimmed(text)]), stored_grid, numeric=numeric, uncopied=uncopied)


def _is_fraction(value: object) -> bool:
    return isinstance(value, Formatted) or (isinstance(value, float) and not value.is_integer())


def _stored(value: object) -> object:
    """A sheet has one type for all numbers, but other formats tell 3 from 3.0."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return None if value == "" else value


class _SheetValues:
    """The values in a sheet's used range, by their row and column on the sheet."""

    def __init__(self, sheet: CalamineSheet) -> None:
        self._rows: list[list[object]] = list(map(list, sheet.to_python()))
        self._top, self._left = sheet.start or (0, 0)
        self._width = sheet.width

    def _get(self, row: int, column: int) -> object:
        is_used = 0 <= row - self._top < len(self._rows) and 0 <= column - self._left < self._width
        return self._rows[row - self._top][column - self._left] if is_used else ""

    def _set(self, row: int, column: int, value: object) -> None:
        self._rows[row - self._top][column - self._left] = value

    def as_shown(self, details: Details) -> dict[int, list[object]]:
        """Return the rows that hold something, by their line."""
        self._drop_uncalculated(details)
        for place, number_format in details.number_formats.items():
            number = self._get(*place)
            if isinstance(number, int | float) and not isinstance(number, bool):
                self._set(*place, Formatted(float(number), number_format))
        for span in details.merged:
            self._spread(span)
        lines = enumerate(self._rows, self._top + 1)
        return {line: row for line, row in lines if row.count("") < len(row)}

    def _drop_uncalculated(self, details: Details) -> None:
        """Programs that write a formula without working it out store nothing for it, or 0."""
        values = {place: self._get(*place) for place in details.formulas}
        places = [place for place, value in values.items() if value == ""]
        if details.awaits_calculation:
            calculated = {column for (_, column), value in values.items() if value != 0}
            zeros = [(row, column) for row, column in values if column not in calculated]
            for place in zeros:
                self._set(*place, "")
            places += zeros
        if places:
            remark(
                f"Read {counted(len(places), 'formula')} with no stored value as gaps, from line "
                f"{min(places)[0] + 1}. Open the workbook in a spreadsheet and save it again."
            )

    def _spread(self, span: Span) -> None:
        """Give each cell of a merged range the value of its first."""
        (top, left), (bottom, right) = span
        if (value := self._get(top, left)) == "":
            return
        is_alone = self._rows[top - self._top].count("") == self._width - 1
        is_banner = left == self._left or 2 * (right - left + 1) > self._width
        if right > left and is_alone and is_banner:
            return  # A title or a note stays one cell, which is how it is recognised.
        for row in range(top, min(bottom + 1, self._top + len(self._rows))):
            for column in range(left, min(right + 1, self._left + self._width)):
                self._set(row, column, value)


def _chosen_sheet(
    book: CalamineWorkbook, wanted: str | int | None, may_lack: bool
) -> CalamineSheet:
    if wanted is None:
        return _only_sheet(book)
    by_position = {str(position): name for position, name in enumerate(book.sheet_names, 1)}
    if name := match_column(str(wanted), book.sheet_names) or by_position.get(str(wanted)):
        return _sheet(book, name)
    if may_lack:
        return _only_sheet(book)
    raise ValueError(
        f"The workbook has no sheet {wanted!r}. "
        f"Give {option('sheet')} one of {listing(book.sheet_names, 30)}."
    )


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=False)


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
