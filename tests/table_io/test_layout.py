"""However a file is saved or dressed, the same table comes out."""

import gzip
import json

import pytest

from nearkin import read_table
from nearkin.messages import OptionError

NAMES = ["town", "rent", "rooms"]
ROWS = [("Besançon", 640.5, 2), ("Le Mans", 1210.25, 4), ("Nîmes", 580.0, 1), ("Pau", 700.75, 3)]
CLEAN = "town,rent,rooms\n" + "".join(f"{a},{b},{c}\n" for a, b, c in ROWS)
HEADER, _, DATA = CLEAN.partition("\n")
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]

SAME = {
    **{name: CLEAN.encode(name) for name in ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"]},
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no final newline": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "padded": CLEAN.replace(",", " ,  "),
    "continental": CLEAN.replace(",", ";").replace(".", ","),
    "aligned": "".join(f"{a:<12}{b:>9}{c:>7}\n" for a, b, c in [NAMES, *ROWS]),
    "aligned, decimal comma": "".join(
        f"{a:<12}{b:>9}{c:>7}\n".replace(".", ",") for a, b, c in [NAMES, *ROWS]
    ),
    "single spaces": CLEAN.replace(",", " ").replace("Le Mans", '"Le Mans"'),
    "quote after space": CLEAN.replace(",1210.25", ', "1,210.25"'),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Rents\n\n" + CLEAN,
    "title with commas": "Rents, by town, in euros\n\n" + CLEAN,
    "export details": "Exported,2024-05-01\nRows,4\n\n" + CLEAN,
    "export details, no blank line": "Exported,2024-05-01\nRows,4\n" + CLEAN,
    "comment": "# rents; monthly\n" + CLEAN,
    "group names": "place,flat,flat\n" + CLEAN,
    "units": f"{HEADER}\n,EUR,count\n{DATA}",
    "one unit": f"{HEADER}\n,€,-\n{DATA}",
    "notes": CLEAN + "\nSource: the town halls, 2024\nProvisional\n",
    "note in the last line": CLEAN + "* rents exclude heating\n",
    "stray cell below": CLEAN + "\n\n,,,,check these\n",
    "total": CLEAN + "Total,3131.5,10\n",
    "empty rows": CLEAN.replace("\nNî", "\n,,\n  \nNî") + ",,\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "decomposed accents": CLEAN.replace("î", "i\u0302"),
    "repeated header": CLEAN.replace("Nîmes", f"{HEADER}\nNîmes"),
    "joined files": "Rents\n" + CLEAN.replace("Nîmes", f"\nRents\n\ufeff{HEADER}\nNîmes"),
    "joined files with units": f"{HEADER}\n,EUR,-\n"
    + DATA.replace("Pau", f"{HEADER}\n,EUR,-\nPau"),
    "questions": f"{HEADER}\nWhere?,What do you pay?,How many rooms?\n{DATA}",
    "types and roles": f"{HEADER}\nstring,continuous,d\nmeta,,\n{DATA}",
    "dashes": f"{HEADER}\n----,-,\u2014\n{DATA}",
    "markdown": "".join(
        f"| {x.replace(',', ' | ')} |\n" for x in [HEADER, ":--,--:,---", *DATA.splitlines()]
    ),
    "doubled tabs": CLEAN.replace(",", "\t").replace("Pau\t", "Pau\t\t"),
    "doubled tab in the header": CLEAN.replace(",", "\t").replace("rent\t", "rent\t\t"),
    "aligned with tabs": CLEAN.replace(",", "\t\t").replace("Mans\t", "Mans"),
    "single quotes": "".join(f"'{line}'\n".replace(",", "','") for line in CLEAN.splitlines()),
    "some single quotes": CLEAN.replace("Le Mans", "'Le Mans'").replace("1210.25", "'1,210.25'"),
    "single quotes and spaces": CLEAN.replace(",", " ")
    .replace("Le Mans", "'Le Mans'")
    .replace("Pau", "'Pau'"),
    "indented notes": CLEAN + "Checked,,\n,by us,in May\n",
    "notes in every column": CLEAN + "Note,rents are,provisional\nSource:,the town halls,2024\n",
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "json array": json.dumps(RECORDS, indent=1),
}


@pytest.mark.parametrize("name", SAME)
def test_same_table(read, name):
    table = read(SAME[name])
    assert (table.columns, table.rows()) == (NAMES, ROWS)


@pytest.mark.parametrize("name", ["title", "units", "notes", "total", "repeated header", "dashes"])
def test_skipped_lines_get_a_remark(read, caplog, name):
    read(SAME[name])
    assert "Skipped" in caplog.text


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        (DATA, ["column_1", "column_2", "column_3"], ROWS),
        ("a,a,a_2\n1,2,3\n", ["a", "a_3", "a_2"], [(1, 2, 3)]),
        (",x\n0,5.5\n1,6.5\n", ["", "x"], [(0, 5.5), (1, 6.5)]),
        (",x\nA,5.5\nB,6.5\n", ["column_1", "x"], [("A", 5.5), ("B", 6.5)]),
        ("land,2019,2020\nPeru,5,6\n", ["land", "2019", "2020"], [("Peru", 5, 6)]),
        ("0,1,2\n5,6,7\n8,1,1\n", ["0", "1", "2"], [(5, 6, 7), (8, 1, 1)]),
        ("id,400,410\n1,5,6\n2,7,8\n", ["id", "400", "410"], [(1, 5, 6), (2, 7, 8)]),
        (
            "2019,a\n2020,b\n2021,a\n",
            ["column_1", "column_2"],
            [(2019, "a"), (2020, "b"), (2021, "a")],
        ),
        ("name\nAnn Lee\nBo Chan\n", ["name"], [("Ann Lee",), ("Bo Chan",)]),
        (
            "street\n12 High St\n3 Low Rd\n4 Elm Rd\n",
            ["street"],
            [("12 High St",), ("3 Low Rd",), ("4 Elm Rd",)],
        ),
        ("*,^a$\n1,2\n", ["*_", "^a$_"], [(1, 2)]),
        ("a;b\nx,y\0;1\nz;2;\n", ["a", "b"], [("x,y", 1), ("z", 2)]),
        ("x\n1\n2\n", ["x"], [(1,), (2,)]),
        ("a,b\nx,y\nx,z\n", ["a", "b"], [("x", "y"), ("x", "z")]),
        ("p,q\np,r\ns,q\n", ["column_1", "column_2"], [("p", "q"), ("p", "r"), ("s", "q")]),
        (
            "a,b,c\nx,1,2\ny,3,4\nz,,\n",
            ["a", "b", "c"],
            [("x", 1, 2), ("y", 3, 4), ("z", None, None)],
        ),
        ("a,b\nx,1\n\ny,3\nz,\n", ["a", "b"], [("x", 1), ("y", 3), ("z", None)]),
        ("a,b\nx,1\nthe end of the road,\n", ["a", "b"], [("x", 1), ("the end of the road", None)]),
        ("a,b\nShell,1\nTotal,7\n", ["a", "b"], [("Shell", 1), ("Total", 7)]),
        (
            "a,b\nx,u\ny,v\nthe end of the road,w\n",
            ["a", "b"],
            [("x", "u"), ("y", "v"), ("the end of the road", "w")],
        ),
        (
            'a,b\n5" nail,1\nx,2\n6" nail,3\n',
            ["a", "b"],
            [('5" nail', 1), ("x", 2), ('6" nail', 3)],
        ),
        ('a,b\n"two\nlines",1\n"say ""hi""",2\n', ["a", "b"], [("two\nlines", 1), ('say "hi"', 2)]),
        ("a,b\nx;y;z,1\nu;v;w,2\n", ["a", "b"], [("x;y;z", 1), ("u;v;w", 2)]),
        ("a;b\n1,5;2,5\n3,5;4,5\n", ["a", "b"], [(1.5, 2.5), (3.5, 4.5)]),
        ("1,5;2,5\n3,5;4,5\n", ["column_1", "column_2"], [(1.5, 2.5), (3.5, 4.5)]),
        ("a, m;b, kg\n1,5;2,5\n3,5;4,5\n", ["a, m", "b, kg"], [(1.5, 2.5), (3.5, 4.5)]),
        ("a\tb\n1,5\t2,5\n3,5\t4,5\n", ["a", "b"], [(1.5, 2.5), (3.5, 4.5)]),
        ("x^2,y\n1,2\n", ["x^2", "y"], [(1, 2)]),
        ("a\tb\nx\t1\t2\ny\t3\t4\n", ["column_1", "a", "b"], [("x", 1, 2), ("y", 3, 4)]),
        ('"a" "b"\n"1" "x" "u"\n"2" "y" "v"\n', ["", "a", "b"], [(1, "x", "u"), (2, "y", "v")]),
        ("a\tb\tc\n1\t\t3\n4\t5\t\n", ["a", "b", "c"], [(1, None, 3), (4, 5, None)]),
        (
            "0,1,2\n5,6,7\n0,1,2\n8,1,1\n9,3,3\n",
            ["0", "1", "2"],
            [(5, 6, 7), (0, 1, 2), (8, 1, 1), (9, 3, 3)],
        ),
        (
            "a,b\n'90s,5\nO'Neil,6\n'Til,7\nLovin',8\n",
            ["a", "b"],
            [("'90s", 5), ("O'Neil", 6), ("'Til", 7), ("Lovin'", 8)],
        ),
        ("a,b\nx,1\n,-\n", ["a", "b"], [("x", 1), (None, None)]),
    ],
)
def test_header_and_rows(read, text, names, rows):
    table = read(text)
    assert (table.columns, table.rows()) == (names, rows)


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("id,Marks,,Age\n,maths,art,Response", ["id", "Marks maths", "Marks art", "Age"]),
        (",2023,,2024\nid,H1,H2,H1", ["id", "2023 H1", "2023 H2", "2024 H1"]),
        ("id,Rent,,Pay\n,2023,2024,2023", ["id", "Rent 2023", "Rent 2024", "Pay 2023"]),
        ("id,Rent,Rent,Pay\nid,low,high,low", ["id", "Rent low", "Rent high", "Pay low"]),
        (",x,x,y\n,min,max,min\nid,,,", ["id", "x min", "x max", "y min"]),
        ("id,Size,,Age\n,width,height,\n,cm,cm,years", ["id", "Size width", "Size height", "Age"]),
        (",Marks,,\nid,maths,art,age", ["id", "maths", "art", "age"]),
        ("id,a,b,c\nTicker,X,X,X", ["id", "a", "b", "c"]),
        ("Rows,6\nid,a,a,b", ["id", "a", "a_2", "b"]),
    ],
)
def test_headings_are_joined_where_one_row_is_not_enough(read, header, names):
    rows = [(f"r{i}", i, 2 * i, 30 + i) for i in range(6)]
    text = header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
    table = read(text)
    assert (table.columns, table.rows()) == (names, rows)
    assert read(text, like=table).equals(table)


def test_a_table_of_words_under_a_repeated_or_described_header(read):
    rows = [(f"person {i}", ["Ulm", "Pau"][i % 2]) for i in range(8)]
    lines = [f"{name}\t{town}\n" for name, town in rows]
    assert read("".join(["who\ttown\n", *lines[:4], "who\ttown\n", *lines[4:]])).rows() == rows
    assert read("".join(["who\ttown\ns\tPau Ulm\nmeta\tclass\n", *lines])).rows() == rows


@pytest.mark.parametrize(
    "captions",
    [",Response,Response", "Id,Which town?,Which pet?\n{a},{b},{c}", "id,Town,Which pet?"],
)
def test_the_captions_of_a_survey_without_numbers(read, captions):
    rows = [(f"r{i}", ["Ulm", "Pau"][i % 2], "cat") for i in range(6)]
    table = read("\n".join(["id,Q1,Q2", captions, *map(",".join, rows)]))
    assert (table.columns, table.rows()) == (["id", "Q1", "Q2"], rows)


def test_questions_that_are_data_stay(read):
    assert read("q,next\n" + "".join(f"Why {c}?,How {c}?\n" for c in "abcde")).height == 5


def test_dates_named_under_two_headings(read):
    table = read("Price,Close,Volume\nTicker,X,X\nDate,,\n" + "2024-01-13,1.5,7\n" * 4)
    assert (table.columns, table.height) == (["Date", "Close", "Volume"], 4)


def test_a_tab_that_is_doubled_far_down(read):
    assert read("1\t2\t3\n" * 500 + "4\t\t5\t6\n").row(-1) == (4, 5, 6)


def test_rows_saved_as_single_cells_get_a_remark(read, caplog):
    assert read('"a,b,c"\n"x,1,2"\n"y,3,4"\n').width == 1
    assert "Text to Columns" in caplog.text


def test_options_override_the_reader(read):
    assert read("7,8\n1,2\n", header=1).columns == ["7", "8"]
    assert read("a,b\nc,d\n", header="none").rows() == [("a", "b"), ("c", "d")]
    assert read("x,y\n\nu,v\n1,2\n", header=3).columns == ["u", "v"]
    assert read("a:b\n1:2\n", separator=":").rows() == [(1, 2)]
    assert read("a,b\nŁódź,1\n".encode("cp1250"), encoding="cp1250").rows() == [("Łódź", 1)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (" \n,,\n", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3"),
        ("a,b\n" + "1,2\n" * 500 + "3,4,5\n", "Line 502"),
        ("name,price\nx,1,50\ny,3,25\n", "starts with its name"),
        ("name age\nAnn Lee 5\nBo Chan 7\n", "Line 2"),
        ("a\tb\tc\n1\t\t3\n4\t5\t6\n7\t\t\t9\n", "Line 4"),
        ('a,b\n1,"x\n2,y\n3,z\n', "Line 2 opens a quote"),
        ("a   b   c\n1   2   3\n4       6\n7   8   9\n", "Line 3"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "encoding"),
        (b"PK\x03\x04 broken", "damaged"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged"),
        ('{"a": 1}\n{"a": \n', "JSON"),
    ],
)
def test_bad_files_name_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    "options",
    [
        {"header": 0},
        {"decimal": ";"},
        {"separator": "ab"},
        {"encoding": "x"},
        {"types": {"a": "int"}},
    ],
)
def test_bad_options(read, options):
    with pytest.raises(OptionError, match=next(iter(options))):
        read(CLEAN, **options)


def test_a_missing_file_suggests_its_neighbour(tmp_path):
    (tmp_path / "rents.csv").write_text("a\n1\n")
    with pytest.raises(FileNotFoundError, match=r"Did you mean 'rents\.csv'"):
        read_table(tmp_path / "rent.csv")


PLAYERS = "".join(f"p{i},{20 + i},{i}.5\n" for i in range(8))


@pytest.mark.parametrize("copy", ["FULL NAME,AGE,PTS", "Full_Name , Age , Pts"])
def test_a_header_repeated_in_another_spelling(read, copy):
    table = read(f"full name,age,pts\n{PLAYERS}{copy}\nq,40,1\n")
    assert table["age"].to_list() == [*range(20, 28), 40]


def test_among_words_another_letter_case_is_data(read):
    assert read("a,b\nx,y\nz,w\nA,B\nq,r\ns,t\nu,v\n").height == 6


def test_a_page_title_goes_with_its_header(read):
    table = read(f"Page 1\nname,age,pts\n{PLAYERS}\nPage 2\nname,age,pts\nq,40,1\n")
    assert table["age"].to_list() == [*range(20, 28), 40]


def test_a_mean_below_the_table_is_skipped_but_a_rating_is_not(read):
    assert read(f"name,age,pts\n{PLAYERS}Total,188,32\nAverage,23.5,4\n").height == 8
    assert read("rating,age\n" + "Good,20\nPoor,40\n" * 5 + "Average,30\n").height == 11


def test_last_texts_without_a_label_are_rows_and_no_notes(read):
    labelled = "".join(f"the parcel number {n} has not come yet,post\n" for n in range(8))
    unlabelled = (
        "Updated my phone and now nothing works,\nWhere is the refund that you promised?,\n"
    )
    for note in "", "Source: our help desk,\n", "\nAll of these tickets were made up,\n", "```\n":
        table = read("text,queue\n" + labelled + unlabelled + note)
        assert table["queue"].to_list() == ["post"] * 8 + [None] * 2
