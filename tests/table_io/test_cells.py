"""What a column's cells mean."""

import io
from datetime import UTC, date, datetime, time

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin import read_table
from nearkin.table_io.writing import write_csv, write_xlsx

DAYS = [date(2024, 3, 5), date(2023, 12, 25)]


def written(write, frame):
    write([frame], file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "-2", "+3"], [1, -2, 3]),
        (["1e3", ".5", "2."], [1000, 0.5, 2]),
        (["1,5", "1.234,5"], [1.5, 1234.5]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1,234,567", "2,000"], [1234567, 2000]),
        (["1.234.567", "2.000"], [1234567, 2000]),
        (["0,232", "1,234"], [0.232, 1.234]),
        (["1\u202f234,5", "12 000"], [1234.5, 12000]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["$1,234", "-$5", "$(2,000)", "($7)", "$-"], [1234, -5, -2000, -7, 0]),
        (["1,50 €", "-2 €"], [1.5, -2]),
        (["12%", "3.5 %"], [12, 3.5]),
        (["\u22125", "7-"], [-5, -7]),
        (["5 kg", "7.5 kg"], [5, 7.5]),
        (["1", "NA", "n/a", "?", " ", "-", "..", "NaN", "#DIV/0!"], [1] + [None] * 8),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["inf", "1"], [float("inf"), 1]),
        (["007", "120"], ["007", "120"]),
        (["12345678901234567890123", "1"], ["12345678901234567890123", "1"]),
        (["1A", "2A"], ["1A", "2A"]),
        (["2013-2014", "2014-2015"], ["2013-2014", "2014-2015"]),
        (["1.2.3", "10.0.1"], ["1.2.3", "10.0.1"]),
        (["1", "2", "3+", "3+", "3+", "1"], ["1", "2", "3+", "3+", "3+", "1"]),
        (["TRUE", "false", "Unknown", ""], [True, False, None, None]),
        (["Yes", "no", "Y"], [True, False, True]),
        (["t", "f"], [True, False]),
        (["F", "F"], ["F", "F"]),
        (["yes", "none"], ["yes", "none"]),
        (["yes", "no", "maybe"], ["yes", "no", "maybe"]),
        (["NA", "DE", "NO"], ["NA", "DE", "NO"]),
        (["NA", "Peru", "None", "Na", "?"], [None, "Peru", "None", "Na", None]),
        (["red", " Red ", "RED", "red", "dark  red"], ["red"] * 4 + ["dark  red"]),
        (["2024-03-05", "2023/12/25"], DAYS),
        (["5.3.2024", "25.12.2023"], DAYS),
        (["3/5/24", "12/25/23"], DAYS),
        (["5 March 2024", "25-Dec-23"], DAYS),
        (["Mar 5, 2024", "Monday, December 25th, 2023"], DAYS),
        (["01/02/2024", "03/04/2024"], ["01/02/2024", "03/04/2024"]),
        (["2024-03-05 14:30", "2024-03-06"], [datetime(2024, 3, 5, 14, 30), datetime(2024, 3, 6)]),
        (["3/25/2024 12:05:01 AM"], [datetime(2024, 3, 25, 0, 5, 1)]),
        (["2024-03-05T10:00:00+05:30"], [datetime(2024, 3, 5, 4, 30, tzinfo=UTC)]),
        (["9:30", "18:00:05"], [time(9, 30), time(18, 0, 5)]),
        (["9:30", "34:12"], ["9:30", "34:12"]),
    ],
)
def test_spellings(column, cells, values):
    assert column(*cells) == values


@pytest.mark.parametrize(
    ("cells", "message", "options", "values"),
    [
        (["1,234", "5,678"], "'1,234' in column 'x'.*decimal=", {"decimal": "."}, [1234, 5678]),
        (["1,234", "5,678"], "decimal=','", {"decimal": ","}, [1.234, 5.678]),
        (["1", "tbd", "3"], "'tbd' at line 3.*na=", {"na": {"x": "tbd"}}, [1, None, 3]),
        (["1", "tbd", "3"], "types=", {"types": {"x": "text"}}, ["1", "tbd", "3"]),
        (["$1", "€2"], "currencies", {"types": {"x": "category"}}, ["$1", "€2"]),
        (["1.5", "2.5", "3,5"], "'3,5' at line 4", {"na": "3,5"}, [1.5, 2.5, None]),
        (["2024-03-05", "2023-12-25", "2023-02-30"], "line 4", {"na": "2023-02-30"}, [*DAYS, None]),
    ],
)
def test_the_message_names_the_option_that_settles_it(column, cells, message, options, values):
    with pytest.raises(ValueError, match=message):
        column(*cells)
    assert column(*cells, **options) == values


def test_other_columns_show_the_convention(read, caplog):
    assert read("a;b\n1.234;0,5\n").rows() == [(1234, 0.5)]
    assert read('a,b\n"1,234",0.5\n').rows() == [(1234, 0.5)]
    assert read("a,b\n01/02/2024,25/12/2024\n")["a"][0] == date(2024, 2, 1)
    assert len(caplog.records) == 3


def test_three_decimals_are_in_doubt_only_beside_semicolons(read):
    assert read("a,b\n1.234,1\n").rows() == [(1.234, 1)]
    with pytest.raises(ValueError, match="decimal="):
        read("a;b\n1.234;1\n")


def test_dates_in_doubt(column, caplog):
    assert column("01/02/2024") == ["01/02/2024"]
    assert "dates='dmy'" in caplog.text
    assert column("01/02/2024", dates="mdy") == [date(2024, 1, 2)]


def test_declared_gaps_match_by_value(read):
    table = read("a,b\n0,0\n0.0,1\n2,3\n", na={"A": 0})
    assert table.rows() == [(None, 0), (None, 1), (2, 3)]
    assert read("a,b,c\n0,0,0\n1,1,1\n", na={"a, b": 0}).row(0) == (None, None, 0)
    with pytest.raises(ValueError, match="no column 'c'"):
        read("a,b\n1,2\n", na={"c": 0})


def test_a_first_row_of_gaps_is_not_taken_for_units(read):
    assert read("a,b,c\nx,later,later\ny,1,2\n", na="later").rows() == [
        ("x", None, None),
        ("y", 1, 2),
    ]


def test_json_values_of_mixed_types(read):
    lines = '{"a": NaN, "b": 1, "c": [1]}\n{"a": 1.234, "b": "n/a", "d": true}\n'
    assert read(lines).rows() == [(None, 1, "[1]", None), (1.234, None, None, True)]


def test_every_row_decides_the_type(read):
    assert read("a,b\n" + "1,1\n" * 5000 + "2.5,1\n")["a"][-1] == 2.5


def test_new_rows_follow_the_training_table(read):
    train = read("zip,land,ok,size,kind\n01067,NA,yes,1.5,Flat\n80331,DE,no,2,House\n")
    new = read("Size,zip,land,ok,kind\n,80331,NA,1,FLAT\n", like=train)
    assert new.row(0, named=True) == {
        "size": None, "zip": "80331", "land": "NA", "ok": True, "kind": "Flat"
    }  # fmt: skip
    assert new.schema["size"].is_numeric()
    with pytest.raises(ValueError, match="'big' at line 2"):
        read("size,zip\nbig,1\n", like=train)
    with pytest.raises(ValueError, match="'maybe' at line 2"):
        read("ok,zip\nmaybe,1\n", like=train)


def test_new_rows_under_a_headerless_table(read):
    train = read("1,a\n2,b\n3,a\n")
    assert read("?,b\n", like=train).rows() == [(None, "b")]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(-(10**11), 10**11), st.integers(0, 99)), min_size=1, max_size=6),
    st.sampled_from([(".", ","), (",", "."), (",", " "), (".", "'"), (",", ""), (".", "")]),
    st.sampled_from(["{}", "${}", "{} €", "{}%"]),
)
def test_any_number_survives_any_locale(parts, marks, dress):
    plain = [f"{whole:,}.{cents:02}" for whole, cents in parts]
    cells = [dress.format(text.translate({46: marks[0], 44: marks[1]})) for text in plain]
    table = read_table(io.StringIO("k;x\n" + "".join(f"r;{cell}\n" for cell in cells)))
    assert table["x"].to_list() == [float(text.replace(",", "")) for text in plain]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(
        st.text("ab=+-@'\",;| \t\né", max_size=6).map(lambda s: f"{s}z".strip()),
        min_size=1,
        max_size=8,
    )
)
def test_text_survives_a_round_trip(texts):
    frame = pl.DataFrame({"n": range(len(texts)), "text": texts, "x": -1.5})
    assert read_table(io.BytesIO(written(write_csv, frame)), types={"text": "text"}).equals(frame)


def test_formulas_stay_text(read):
    frame = pl.DataFrame({"=name": ["=1+1", "@cmd", "{=2}"], "x": [-1, 2, 3]})
    assert written(write_csv, frame) == b"'=name,x\n'=1+1,-1\n'@cmd,2\n{=2},3\n"
    assert read(written(write_csv, frame)).equals(frame)
    assert read(written(write_xlsx, frame)).equals(frame)


def test_a_sheet_changes_no_value(read):
    frame = pl.DataFrame({"big": [2**53 + 1, 1], "old": [date(1850, 1, 2), date(2000, 3, 4)]})
    assert read(written(write_xlsx, frame)).equals(frame)
    with pytest.raises(ValueError, match="32,767 characters"):
        written(write_xlsx, pl.DataFrame({"essay": ["a" * 40_000]}))
