"""Find what a sheet's values leave out: number formats, merged cells and formulas.

The library that reads the values knows no formats, so the XML of xlsx and ods is searched for
them. openpyxl knows them, but takes several times as long.
"""

import io
import re
from dataclasses import dataclass, field
from functools import cache
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

from python_calamine import CalamineWorkbook

from nearkin.table_io.values import changes_value

ZIP_START = b"PK\x03\x04"

Place = tuple[int, int]  # row and column, from 0
Span = tuple[Place, Place]  # first and last cell

_XLSX_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
_XLSX_FORMULA = re.compile(rb"f>(?<=[/:]f>)")  # its closing tag; the order makes the search quick
_XLSX_NO_VALUE = re.compile(_XLSX_FORMULA.pattern + rb"(?!<v>[^<])")
_ODS_DETAILS = re.compile(rb'value-type="percentage"|-spanned=')
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"


@dataclass
class Details:
    number_formats: dict[Place, str] = field(default_factory=dict)  # those that change the value
    merged: list[Span] = field(default_factory=list)
    formulas: list[Place] = field(default_factory=list)  # at least those that may lack a value
    may_have_formulas: bool = True
    awaits_calculation: bool = False  # the workbook asks to be calculated when it is opened


def sheet_details(content: bytes, book: CalamineWorkbook, sheet: str) -> Details:
    if not content.startswith(ZIP_START):
        return Details(_xls_formats(content, sheet), _merged(book, sheet))
    archive = ZipFile(io.BytesIO(content))
    try:
        if "content.xml" in archive.namelist():
            return _ods_details(archive.read("content.xml"), sheet)
        if "xl/workbook.xml" in archive.namelist():
            return _xlsx_details(archive, book, sheet)
    except (ValueError, LookupError, ElementTree.ParseError, expat.ExpatError) as error:
        raise _unreadable_formats(error) from None
    return Details()  # xlsb


def _merged(book: CalamineWorkbook, sheet: str) -> list[Span]:
    return book.get_sheet_by_name(sheet, load_merged_cells=True).merged_cell_ranges


def _xlsx_details(archive: ZipFile, book: CalamineWorkbook, sheet: str) -> Details:
    workbook = _xlsx_part(archive, "workbook.xml")
    link = next(
        value
        for entry in workbook.iterfind("{*}sheets/*")
        for key, value in entry.items()
        if entry.get("name") == sheet and key.endswith("}id")
    )
    links = _xlsx_part(archive, "_rels/workbook.xml.rels")
    cells = _xlsx_bytes(archive, {entry.get("Id"): entry.attrib["Target"] for entry in links}[link])

    details = Details(merged=_merged(book, sheet) if b"mergeCell " in cells else [])
    details.awaits_calculation = any(
        entry.get("fullCalcOnLoad") in ("1", "true") for entry in workbook.iterfind("{*}calcPr")
    )
    details.may_have_formulas = _XLSX_FORMULA.search(cells) is not None
    formats = _xlsx_formats(_xlsx_part(archive, "styles.xml"))
    if formats or (_XLSX_FORMULA if details.awaits_calculation else _XLSX_NO_VALUE).search(cells):
        parser = expat.ParserCreate()
        parser.StartElementHandler = _XlsxCells(details, formats).start
        parser.Parse(cells, True)
    return details


def _xlsx_bytes(archive: ZipFile, path: str) -> bytes:
    """Return a part of the workbook, or nothing. Its path may be in any letter case."""
    wanted = "xl/" + path.lower().removeprefix("/").removeprefix("xl/")
    return b"".join(archive.read(name) for name in archive.namelist() if name.lower() == wanted)


def _xlsx_part(archive: ZipFile, path: str) -> ElementTree.Element:
    return ElementTree.fromstring(_xlsx_bytes(archive, path) or b"<absent/>")


def _xlsx_formats(styles: ElementTree.Element) -> dict[str, str]:
    """Return the number formats that change a value, by the number of their style."""
    own = {f.attrib["numFmtId"]: f.get("formatCode", "") for f in styles.iterfind("{*}numFmts/*")}
    codes = _XLSX_BUILT_IN_FORMATS | own
    formats = (codes.get(xf.get("numFmtId", ""), "") for xf in styles.iterfind("{*}cellXfs/*"))
    return {str(style): code for style, code in enumerate(formats) if changes_value(code)}


class _XlsxCells:
    """Notes the formats and formulas of a sheet's cells, as their tags go by."""

    def __init__(self, details: Details, formats: dict[str, str]) -> None:
        self._details = details
        self._formats = formats
        self._row = self._column = -1  # A row or a cell without an address follows the last.
        self._type: str | None = None

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if ":" in tag:
            tag = tag.partition(":")[2]
        if tag == "c":
            address = attributes.get("r")
            self._column = _column_of(address.rstrip("0123456789")) if address else self._column + 1
            self._type = attributes.get("t")
            if number_format := self._formats.get(attributes.get("s", "0")):
                self._details.number_formats[self._row, self._column] = number_format
        elif tag == "row":
            self._row = int(attributes["r"]) - 1 if "r" in attributes else self._row + 1
            self._column = -1
        elif tag == "extLst":  # Its formulas are rules, and belong to no cell.
            self._type = "str"
        elif tag == "f" and self._type not in ("str", "e"):  # Empty text and errors are results.
            self._details.formulas.append((self._row, self._column))


@cache
def _column_of(letters: str) -> int:
    """A is 0, and AA is 26."""
    return sum(26**power * (ord(letter) - 64) for power, letter in enumerate(letters[::-1])) - 1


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
    details = Details(may_have_formulas=b"table:formula=" in content)
    if not _ODS_DETAILS.search(content):
        return details
    tables = ElementTree.fromstring(content).iter(f"{_TABLE}table")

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
