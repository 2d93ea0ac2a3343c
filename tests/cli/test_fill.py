"""`fill` changes the gaps and nothing else."""

import json
from datetime import date, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from shell import run

from nearkin import read_table

# In each kind of row everything is the same, so the right values are beyond doubt.
CAT = ["cat", "4,25 kg", "1.250,00 €", "01067", "ja", "Yes", "13.01.2020", "-3"]
DOG = ["dog", "30,5 kg", "980,50 €", "80331", "nein", "No", "25.12.2021", "7"]
NAMES = ["kind", "weight", "cost", "zip", "quiet", "indoor", "born", "mood"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def text_of(rows, separator):
    return "".join(separator.join(row) + "\n" for row in rows)


def with_gaps():
    rows = [list(row) for row in [DOG, CAT] * 4]
    for column, marker in enumerate(["?", "", "n/a", "NA", "", "Unknown", "", "-"]):
        rows[column][column] = marker
    return rows


@pytest.mark.parametrize("separator", [";", "\t", "|"])
@pytest.mark.parametrize("header", [[NAMES], []])
def test_gaps_are_spelled_like_their_column(separator, header):
    Path("pets.csv").write_text(text_of(header + with_gaps(), separator))
    result = run("fill", "pets.csv", "-o", "out.csv", *([] if header else ["--header", "none"]))
    before, after = (
        [line.split(separator) for line in Path(name).read_text().splitlines()]
        for name in ("pets.csv", "out.csv")
    )
    changed = [
        (i - len(header), j, cell)
        for i, (old, new) in enumerate(zip(before, after, strict=True))
        for j, cell in enumerate(new)
        if cell != old[j]
    ]
    assert [(i, j) for i, j, _ in changed] == [(i, i) for i in range(8)]
    cells = [cell for _, _, cell in changed]
    assert [cells[i] for i in (0, 3, 4, 5)] == ["dog", "01067", "nein", "Yes"]
    assert cells[1].endswith(" kg") and cells[2].endswith(" €") and "." not in cells[1] + cells[2]
    assert cells[6].count(".") == 2 and -3 <= int(cells[7]) < 2
    assert result.stderr.count("Filled 1 gap in") == 8
    again = read_table("out.csv", header=1 if header else "none")
    assert sum(again.null_count().row(0)) == 0


@pytest.mark.parametrize("extension", ["csv", "xlsx", "parquet", "json"])
def test_other_cells_keep_their_values(extension):
    Path("t.csv").write_text(
        "name,colour,n,x\n=A1,red,1,-0.1234567890123\nb,RED,,2.5\n,red,3,\nd,blue,4,1e-9\n"
    )
    result = run("fill", "t.csv", "--id", "name", "-o", f"out.{extension}")
    rows = read_table(f"out.{extension}", types={"colour": "text"}).rows()
    assert rows[0] == ("=A1", "red", 1, -0.1234567890123)
    assert rows[1][:2] == ("b", "RED") and rows[1][2] in (1, 2, 3, 4)
    assert rows[2][:3] == (None, "red", 3) and -0.13 < rows[2][3] < 2.5
    assert rows[3] == ("d", "blue", 4, 1e-9)
    assert "Gaps remain in 'name'" in result.stderr
    if extension == "csv":
        assert Path("out.csv").read_text().split("\n")[1] == "'=A1,red,1,-0.1234567890123"


def test_declared_gaps_and_none_at_all():
    Path("t.csv").write_text(",x,x\n0,5,1\n1,0,1\n2,5,1\n3,9,2\n")
    result = run("fill", "t.csv", "--format", "csv")
    assert result.stdout == Path("t.csv").read_text()
    assert "no gaps" in result.stderr
    assert run("fill", "t.csv", "--na", "x=0", "--format", "csv").stdout.split()[2] == "1,5,1"


def test_a_byte_order_mark_stays():
    Path("t.csv").write_text("é;x\n1;2\n1;\n1;2\n3;2\n", encoding="utf-8-sig")
    run("fill", "t.csv", "-o", "out.csv")
    assert Path("out.csv").read_bytes() == "é;x\n1;2\n1;2\n1;2\n3;2\n".encode("utf-8-sig")


def test_aligned_text_stays_readable():
    Path("t.data").write_text('1.5   2  "big car"\n?     2  "van"\n1.5   2  "bus"\n9.5   7  ?\n')
    run("fill", "t.data", "-o", "out.data", "--id", "column_3")
    assert read_table("out.data").rows()[:2] == [(1.5, 2, "big car"), (1.5, 2, "van")]


def test_text_keeps_padding_telephone_numbers_and_its_header():
    text = (
        " who ,phone,mark,Worth,\r\n,,,last,now\r\n"
        " Ann ,+44 20 7946 0010,+,€1M,€2M\r\n"
        "Bo,+442079460011, - ,€1M,{}\r\n"
        "'=Cy,n/a,+,€1M,€2M\r\n"
        "Di\u00a0,+1 (555) 010-0100,-,€1M ,€2M\r\n"
        "Ed,,+,€9M,€2M\r\n"
        "Flo,,-,€9M,€30M\r\n"
    )
    Path("t.csv").write_bytes(text.format("").encode())
    run("fill", "t.csv", "--ignore", "phone", "-o", "out.csv")
    new = read_table("out.csv")["Worth now"][1]
    assert 2e6 <= new <= 3e7
    assert Path("out.csv").read_bytes().decode() == text.format(f"€{new:.0f}")
    run("fill", "t.csv", "--ignore", "phone", "-o", "out.json")
    rows = json.loads(Path("out.json").read_text())
    assert [row["who"] for row in rows[:3]] == [" Ann ", "Bo", "=Cy"]


def test_json_keeps_each_cells_type_and_digits():
    row = '{{"code": "{}", "x": {}, "n": {}, '
    row += '"big": 12345678901234567890123, "more": [1.10], "on": "13.01.2020"}}\n'
    cells = [("1", "1.50", '"4"'), ("2", "1.50", '"4"'), ("3", "1.50", '"4"'), (" 4", "7", '"9"')]
    Path("t.jsonl").write_text("".join(row.format(*c) for c in [*cells, ("5", "1.50", "null")]))
    run("fill", "t.jsonl", "--columns", "x,n", "-o", "out.jsonl")
    assert Path("out.jsonl").read_text() == "".join(
        row.format(*c) for c in [*cells, ("5", "1.50", '"4"')]
    )


def test_a_sheet_keeps_each_cells_type_and_percentages():
    rows = [["code", "share", "on", "size"]]
    rows += [[code, 0.07, date(2020, 1, 13), 1] for code in ["12", 13, " x "]]
    rows += [["14", 0.5, date(2021, 2, 14), 9], ["15", None, None, 1]]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
        book.active.cell(book.active.max_row, 2).number_format = "0%"
    book.save("t.xlsx")
    run("fill", "t.xlsx", "--ignore", "code", "-o", "out.xlsx")
    before, after = (openpyxl.load_workbook(name).active for name in ("t.xlsx", "out.xlsx"))
    assert list(after.values)[:-1] == list(before.values)[:-1]
    assert 0.07 <= after["B6"].value < 0.5
    assert (after["B2"].number_format, after["B6"].number_format) == ("0%", "0%")
    assert after["C6"].is_date


def test_parquet_keeps_its_schema():
    frame = pd.DataFrame(
        {
            "order_id": [Decimal(10**20 + i) for i in range(6)],
            "price": [Decimal("1.10")] * 5 + [Decimal("9.99")],
            "size": pd.Categorical(["S"] * 5 + ["L"], ["S", "M", "L"], ordered=True),
            "kind": pd.Categorical(["a"] * 5 + ["b"]),
            "month": pd.PeriodIndex(["2020-01"] * 5 + ["2021-06"], freq="M"),
            "at": pd.date_range("2024", periods=6, tz=timezone(timedelta(hours=5, minutes=30))),
            "n": pd.array([1] * 5 + [7], "Int8"),
            " town ": [" Ulm", "ULM ", "Ulm", "Ulm", "Ulm", "Pau"],
        },
        index=[5, 3, 80, 1, 22, 9],
    )
    for position in range(1, frame.shape[1]):
        frame.iloc[2 + position % 3, position] = None
    frame.to_parquet("t.parquet")
    run("fill", "t.parquet", "-o", "out.parquet")
    assert pq.read_schema("out.parquet").equals(pq.read_schema("t.parquet"), check_metadata=True)
    after = pd.read_parquet("out.parquet")
    assert not after.isna().any(axis=None)
    pd.testing.assert_frame_equal(after.mask(frame.isna(), None), pd.read_parquet("t.parquet"))
    for extension in ("csv", "json", "xlsx"):
        run("fill", "t.parquet", "-o", f"out.{extension}")
        assert read_table(f"out.{extension}")["order_id"][1] == str(10**20 + 1)


def test_polars_types_stay():
    columns = {
        "half": (1.5, 9.5, pl.Float16),
        "small": (1, 7, pl.UInt8),
        "flag": (True, False, pl.Boolean),
        "word": ("a ", "b", pl.String),
        "kind": ("u", "v", pl.Categorical),
        "cost": ("1,50 €", "9,25 €", pl.String),
        "lift": ("Yes", "No", pl.String),
        "size": ("S", "L", pl.Enum(["S", "M", "L"])),
        "on": (date(2020, 1, 13), date(2021, 2, 14), pl.Date),
    }
    frame = pl.DataFrame(
        pl.Series(name, [usual] * (1 + i % 3) + [None] + [usual] * (3 - i % 3) + [rare]).cast(dtype)
        for i, (name, (usual, rare, dtype)) in enumerate(columns.items())
    ).with_columns(tags=pl.lit([1, 2]), nan=float("nan"))
    frame.write_parquet("t.parquet")
    run("fill", "t.parquet", "-o", "out.parquet")
    after = pl.read_parquet("out.parquet")
    assert after.schema == frame.schema
    assert after["cost"].str.ends_with(" €").all() and set(after["lift"]) == {"Yes", "No"}
    assert after[[0, 4, 5]].equals(frame[[0, 4, 5]])
    assert sum(after.null_count().row(0)) == 0


@pytest.mark.parametrize("extension", ["xlsx", "parquet", "json"])
def test_a_text_file_reads_the_same_in_another_format(extension):
    Path("pets.csv").write_text(text_of([NAMES, *with_gaps()], ";"))
    run("fill", "pets.csv", "-o", "out.csv")
    run("fill", "pets.csv", "-o", f"out.{extension}")
    as_text = {"indoor": "text"}
    assert read_table(f"out.{extension}", types=as_text).equals(
        read_table("out.csv", types=as_text)
    )


@pytest.mark.parametrize(
    ("text", "new"),
    [
        ('"kind","n"\n"a","1"\n"a","1"\n"a",{}\n"b ""x"",\ny","9"\n', '"1"'),
        ('"",kind,n\n"1","a",1\n"2",a,1\n"3","a",{}\n"4",5" b,9\n', "1"),
        ('kind; "n"\r\n"a" ; 1\r\n "a"; 1\r\n"a";{}\r\n"b;c"; 9\r\n', "1"),
        ('"" "kind" "n"\n"1" "a a" 1\n"2" "a a" 1\n"3" "a a" {}\n"4" "b" 9\n', "1"),
        ('n,kind\n1,"a,b"\n1,"a,b"\n1,{}\n9,c\n9,c\n9,c\n', '"a,b"'),
    ],
)
def test_quotes_stay_as_they_came(text, new):
    Path("t.csv").write_bytes(text.format("NA").encode())
    run("fill", "t.csv", "--columns", "kind,n", "-o", "out.csv")
    assert Path("out.csv").read_bytes().decode() == text.format(new)


def test_a_formula_is_guarded_inside_quotes_too():
    Path("t.csv").write_text('"=who",n\n"=A1",1\n "b,=A1",1\n"c",\n"d",9\n')
    run("fill", "t.csv", "--columns", "n,=who", "-o", "out.csv")
    assert Path("out.csv").read_text().startswith('"\'=who",n\n"\'=A1",1\n"b,=A1",1\n"c",')


def test_json_objects_keep_their_own_keys():
    rows = [
        {"x": 1, "n": 4},
        {"n": 4, "x": 1, "note": None},
        {"x": 1},
        {"x": 7, "n": 9, "note": "a"},
    ]
    Path("t.json").write_text(json.dumps(rows))
    run("fill", "t.json", "--ignore", "note", "-o", "out.json")
    rows[2]["n"] = 4
    assert json.dumps(json.loads(Path("out.json").read_text())) == json.dumps(rows)


def test_formulas_do_not_go_without_a_word():
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["a", "b"], [1, 2], [1, None], [1, 2], [5]]):
            sheet.write_row(number, 0, row)
        sheet.write_formula("B5", "=2*A5", value=10)
    assert "only the values of its formulas" in run("fill", "t.xlsx", "-o", "out.xlsx").stderr
    assert read_table("out.xlsx")["b"][3] == 10


def test_integers_of_128_bits_stay():
    frame = pl.DataFrame(
        {"key": [2**100 + i for i in range(4)], "x": [1, 1, 1, 7]}, {"key": pl.Int128, "x": pl.Int8}
    )
    frame.with_columns(n=pl.Series([4, 4, None, 9])).write_parquet("t.parquet")
    run("fill", "t.parquet", "--id", "key", "-o", "out.parquet")
    assert pl.read_parquet("out.parquet").equals(frame.with_columns(n=pl.Series([4, 4, 4, 9])))
