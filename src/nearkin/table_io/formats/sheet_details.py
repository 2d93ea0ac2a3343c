"""Find what a sheet's values leave out: number formats, merged cells and formulas.

The libraries that know these are many times slower than the one that reads the values, so they
run only where a search of the file shows that they have something to tell.
"""

import io
import re
import warnings
from dataclasses import dataclass, field
from xml.etree import ElementTree
from zipfile import ZipFile

from python_calamine import CalamineWorkbook

from nearkin.table_io.values import changes_value

ZIP_START = b"PK\x03\x04"

Place = tuple[int, int]  # row and column, from 0
Span = tuple[Place, Place]  # first and last cell

_XLSX_FORMATS = re.compile(rb'numFmtId="(?:9|10)"|formatCode="(?:[^"]*%|00+")')
_XLSX_UNCALCULATED = re.compile(  # A formula whose result is empty text has the type "str".
    rb'<c (?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_XLSX_FORMULAS = re.compile(rb"</f>")
_XLSX_MERGES = re.compile(rb"mergeCell ")
_ODS_DETAILS = re.compile(rb'value-type="percentage"|-spanned=')
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"


@dataclass
class Details:
    number_formats: dict[Place, str] = field(default_factory=dict)  # those that change the value
    merged: list[Span] = field(default_factory=list)
    formulas: list[Place] = field(default_factory=list)  # only if some may lack their value
    lacks_values: bool = False  # some formula has none
    awaits_calculation: bool = False  # the workbook asks to be calculated when it is opened


def sheet_details(content: bytes, book: CalamineWorkbook, sheet: str) -> Details:
    if not content.startswith(ZIP_START):
        return Details(_xls_formats(content, sheet), _merged(book, sheet))
    archive = ZipFile(io.BytesIO(content))
    if "content.xml" in archive.namelist():
        return _ods_details(archive.read("content.xml"), sheet)

    def holds(prefix: str, pattern: re.Pattern[bytes]) -> bool:
        parts = (name for name in archive.namelist() if name.startswith(prefix))
        return any(pattern.search(archive.read(name)) for name in parts if name.endswith(".xml"))

    details = Details(awaits_calculation=holds("xl/workbook", re.compile(b'fullCalcOnLoad="[1t]')))
    if holds("xl/worksheets/", _XLSX_MERGES):
        details.merged = _merged(book, sheet)
    has_formulas = holds("xl/worksheets/", _XLSX_FORMULAS)
    details.lacks_values = has_formulas and holds("xl/worksheets/", _XLSX_UNCALCULATED)
    are_in_doubt = details.lacks_values or (has_formulas and details.awaits_calculation)
    if are_in_doubt or holds("xl/styles", _XLSX_FORMATS):
        _add_xlsx_cells(details, content, sheet)
    return details


def _merged(book: CalamineWorkbook, sheet: str) -> list[Span]:
    return book.get_sheet_by_name(sheet, load_merged_cells=True).merged_cell_ranges


def _add_xlsx_cells(details: Details, content: bytes, sheet: str) -> None:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # about features that saving would lose
        try:
            page = openpyxl.load_workbook(io.BytesIO(content), read_only=True)[sheet]
            page.reset_dimensions()  # Some programs state them wrongly.
            for cell in (cell for row in page.rows for cell in row if cell.value is not None):
                place = (cell.row - 1, cell.column - 1)
                if cell.data_type == "f":
                    details.formulas.append(place)
                if changes_value(cell.number_format):
                    details.number_formats[place] = cell.number_format
        except (ValueError, TypeError, LookupError, ElementTree.ParseError) as error:
            raise _unreadable_formats(error) from None


def _xls_formats(content: bytes, sheet: str) -> dict[Place, str]:
    import xlrd

    try:
        book = xlrd.open_workbook(
            file_contents=content,
            formatting_info=True,
            on_demand=True,
            ignore_workbook_corruption=True,
            logfile=io.StringIO(),
        )
        formats = [book.format_map[style.format_key].format_str or "" for style in book.xf_list]
        changing = {style: text for style, text in enumerate(formats) if changes_value(text)}
        if not changing:
            return {}
        page = book.sheet_by_name(sheet)
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError, AssertionError, LookupError) as error:
        raise _unreadable_formats(error) from None
    return {
        (row, column): changing[cell.xf_index]
        for row in range(page.nrows)
        for column, cell in enumerate(page.row(row))
        if cell.xf_index in changing
    }


def _ods_details(content: bytes, sheet: str) -> Details:
    details = Details()
    if not _ODS_DETAILS.search(content):
        return details
    try:
        tables = ElementTree.fromstring(content).iter(f"{_TABLE}table")
    except ElementTree.ParseError as error:
        raise _unreadable_formats(error) from None

    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    table = next(table for table in tables if table.get(f"{_TABLE}name") == sheet)
    rows = range(0)
    for row in table.iter(f"{_TABLE}table-row"):
        rows = range(rows.stop, rows.stop + count(row, "rows-repeated"))
        columns = range(0)
        for cell in row:
            columns = range(columns.stop, columns.stop + count(cell, "columns-repeated"))
            if cell.get(f"{_OFFICE}value-type") == "percentage":
                details.number_formats |= {(r, c): "0%" for r in rows for c in columns}
            first = (rows.start, columns.start)
            bottom = rows.start + count(cell, "rows-spanned") - 1
            right = columns.start + count(cell, "columns-spanned") - 1
            if (bottom, right) != first:
                details.merged.append((first, (bottom, right)))
    return details


def _unreadable_formats(error: Exception) -> ValueError:
    return ValueError(
        f"The workbook's cell formats are damaged ({error}). Save it again as xlsx or CSV."
    )
