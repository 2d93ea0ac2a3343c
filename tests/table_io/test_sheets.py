"""A sheet reads as a person sees it, and as the same table does in text."""

import io
import re
import zipfile
from datetime import date

import openpyxl
import pytest
import xlsxwriter
import xlwt

NAMES = ["town", "rent", "rooms"]
ROWS = [("Besançon", 640.5, 2), ("Le Mans", 1210.25, 4), ("Nîmes", 580.0, 1), ("Pau", 700.75, 3)]


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number + 1, 1, row)
    return buffer.getvalue()


def test_workbook_cells_keep_their_values(read):
    rows = [
        (1.234, 1e-12, date(2024, 2, 1), True, "007", "1,5"),
        (2.345, 0.1234567890123, date(2024, 3, 1), False, "010", "2,5"),
    ]
    table = read(workbook(one=[["Title"], [], list("abcdef"), *rows]))
    assert table.rows() == [(*rows[0][:5], 1.5), (*rows[1][:5], 2.5)]


def test_a_late_word_in_a_workbook_is_not_lost(read):
    with pytest.raises(ValueError, match="'many' at line 1503"):
        read(workbook(one=[["a", "b"], *[[i, 1] for i in range(1500)], ["many", 1]]))


def test_sheets(read):
    book = workbook(cover=[["Rents"]], old=[["a", "b"], [1, 2]], new=[NAMES, *ROWS])
    with pytest.raises(ValueError, match=r"'old', 'new'.*sheet="):
        read(book)
    with pytest.raises(ValueError, match="no sheet 'newer'"):
        read(book, sheet="newer")
    assert read(book, sheet="New").rows() == read(book, sheet=3).rows() == ROWS
    assert read(workbook(cover=[["Rents"]], new=[NAMES, *ROWS])).rows() == ROWS


def ods(rows):
    spaces = {
        name: f"urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"
        for name in ["table", "office", "text"]
    }
    declared = " ".join(f'xmlns:{name}="{space}"' for name, space in spaces.items())
    body = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        table = f'<table:table table:name="s">{body}</table:table>'
        archive.writestr("content.xml", f"<office:body {declared}>{table}</office:body>")
    return buffer.getvalue()


def ods_cell(value, kind="float", more=""):
    if isinstance(value, str):
        text = f"<text:p>{value}</text:p>"
        return f'<table:table-cell office:value-type="string" {more}>{text}</table:table-cell>'
    return f'<table:table-cell office:value-type="{kind}" office:value="{value}" {more}/>'


def test_ods(read):
    assert read(ods(map(ods_cell, row) for row in [NAMES, *ROWS])).rows() == ROWS


SHOWN = "region,share,n\nnorth,7%,0.5\nnorth,35.5%,1\nsouth,100%,2\n"
SHARES = [(0.07, 0.5), (0.355, 1), (1, 2)]


def shown_in_xlsx():
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.merge_range(1, 1, 1, 3, "Shares by region")
        sheet.write_row(2, 1, ["region", "share", "n"])
        sheet.merge_range(3, 1, 4, 1, "north")
        sheet.write(5, 1, "south")
        for row, (share, n) in enumerate(SHARES, 3):
            sheet.write(row, 2, share, book.add_format({"num_format": "0.0%;[Red]-0.0%"}))
            sheet.write(row, 3, n, book.add_format({"num_format": '0.0"%"'}))
        sheet.merge_range(6, 1, 6, 3, "Source: our own count")
    return buffer.getvalue()


def shown_in_xls():
    book = xlwt.Workbook()
    sheet = book.add_sheet("s")
    for column, name in enumerate(["region", "share", "n"]):
        sheet.write(0, column, name)
    sheet.write_merge(1, 2, 0, 0, "north")
    sheet.write(3, 0, "south")
    for row, (share, n) in enumerate(SHARES, 1):
        sheet.write(row, 1, share, xlwt.easyxf(num_format_str="0.00%"))
        sheet.write(row, 2, n)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def shown_in_ods():
    regions = [
        ods_cell("north", more='table:number-rows-spanned="2"'),
        "<table:covered-table-cell/>",
        ods_cell("south"),
    ]
    rows = [
        [region, ods_cell(share, "percentage"), ods_cell(n)]
        for region, (share, n) in zip(regions, SHARES, strict=True)
    ]
    return ods([map(ods_cell, ["region", "share", "n"]), *rows])


@pytest.mark.parametrize("sheet", [shown_in_xlsx, shown_in_xls, shown_in_ods])
def test_percentages_and_merged_cells_read_as_in_text(read, sheet):
    assert read(sheet()).equals(read(SHOWN))


def test_merged_headings_and_codes_padded_by_their_format(read):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.merge_range(0, 0, 1, 0, "zip")
        sheet.merge_range(0, 1, 0, 2, 2023)
        sheet.merge_range(0, 3, 0, 4, 2024)
        sheet.write_row(1, 1, ["low", "high", "low", "high"])
        for row, code in enumerate([1067, 80331, 4109], 2):
            sheet.write(row, 0, code, book.add_format({"num_format": "00000"}))
            sheet.write_row(row, 1, [1, 2, 3, 4])
    table = read(buffer.getvalue())
    assert table.columns == ["zip", "2023 low", "2023 high", "2024 low", "2024 high"]
    assert table["zip"].to_list() == ["01067", "80331", "04109"]


def test_formulas_without_a_value_are_gaps_with_a_remark(read, caplog):
    rows = [["a", "twice", "b"], [1, "=2*A2", 5], [2, "=2*A3", 6]]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(without_values := io.BytesIO())
    with_zeros = workbook(one=rows)
    for content in (without_values.getvalue(), with_zeros):
        caplog.clear()
        assert read(content)["twice"].to_list() == [None, None]
        assert "2 formulas with no stored value" in caplog.text


def test_formulas_with_a_value_keep_it(read, caplog):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["a", "twice"])
        for row in (1, 2):
            sheet.write(row, 0, row - 1)
            sheet.write_formula(row, 1, f"=2*A{row + 1}", value=2 * (row - 1))
    assert read(buffer.getvalue()).rows() == [(0, 0), (1, 2)]
    assert not caplog.text


def test_percentages_on_a_later_sheet_whose_cells_have_no_addresses(read):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        book.add_worksheet("cover").write(0, 0, 0.5, share := book.add_format({"num_format": 9}))
        sheet = book.add_worksheet("data")
        sheet.write_row(0, 0, [f"c{i}" for i in range(28)])
        for row in (1, 2):
            sheet.write_row(row, 0, [0.25] * 27)
            sheet.write(row, 27, 0.25, share)
    with zipfile.ZipFile(buffer) as old, zipfile.ZipFile(bare := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb' r="\w+"', b"", old.read(name)))
    for content in (buffer, bare):
        assert read(content.getvalue(), sheet="data").rows() == [(*[0.25] * 27, 25)] * 2
