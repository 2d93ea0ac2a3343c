"""What a column's cells mean."""

import io
from datetime import UTC, date, datetime, time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin import read_table
from nearkin.table_io.options import ReadOptions
from nearkin.table_io.reading import load_table

DAYS = [date(2024, 3, 5), date(2023, 12, 25)]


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
        (["74 bhp", "0", "88.5 BHP", "bhp", "null bhp", "90bhp"], [74, 0, 88.5, None, None, 90]),
        (["1 year", "3 years"], [1, 3]),
        (["$1.1m", "$2bn", "($565K)", "$0"], [1_100_000, 2e9, -565_000, 0]),
        (["1,5 Mio. €", "800 €"], [1_500_000, 800]),
        (["1.2M", "350K", "900"], [1_200_000, 350_000, 900]),
        (["4K", "8K"], ["4K", "8K"]),
        (["1B", "2B", "3B"], ["1B", "2B", "3B"]),
        (["4.5 e", ": c", ":", "7 bp", "-2", "3*", "9[1]"], [4.5, None, None, 7, -2, 3, 9]),
        ([":", ": z"], [None, None]),
        (["3*", "4*"], ["3*", "4*"]),
        (["none", "1", "2", "NIL"], [0, 1, 2, 0]),
        (["none", "0", "2"], [None, 0, 2]),
        (["None", "1", "2"], [None, 1, 2]),
        (["1.250", "980", "12.075"], [1250, 980, 12075]),
        (["1,412", "980"], [1412, 980]),
        (["1.125", "2", "3.375"], [1.125, 2, 3.375]),
        (["123.456", "250"], [123.456, 250]),
        (["+442079460010", "+15550100123"], ["+442079460010", "+15550100123"]),
        (["+1 555 010 012", "+1 555 010 013"], ["+1 555 010 012", "+1 555 010 013"]),
        (["a", "7"], ["a", "7"]),
        (["NA", "Europe", "APAC"], ["NA", "Europe", "APAC"]),
        (["NA", "Europe", "North America"], [None, "Europe", "North America"]),
        (
            ["1960-01", "2021M03", "Apr 2022", "05/2023"],
            [date(1960, 1, 1), date(2021, 3, 1), date(2022, 4, 1), date(2023, 5, 1)],
        ),
        (["2021-Q2", "Q4 2022"], [date(2021, 4, 1), date(2022, 10, 1)]),
        (["2010-11", "2011-12"], ["2010-11", "2011-12"]),
        (
            ["25.03.45", "17.08.72", "13.01.04"],
            [date(1945, 3, 25), date(1972, 8, 17), date(2004, 1, 13)],
        ),
        (["25.03.45", "17.08.24"], [date(2045, 3, 25), date(2024, 8, 17)]),
        (["2024/04/13 3:15:20 p.m. GMT+5:30"], [datetime(2024, 4, 13, 9, 45, 20, tzinfo=UTC)]),
        (["2024/04/13 3:15:20 PM EDT"], [datetime(2024, 4, 13, 19, 15, 20, tzinfo=UTC)]),
        (["Sat Apr 13 15:15:20 -0100 2024"], [datetime(2024, 4, 13, 16, 15, 20, tzinfo=UTC)]),
        (["9999-12-31 23:59:59.9999999"], [datetime.max]),
        (["9999-12-31 23:59:59 -05:00"], [datetime.max.replace(tzinfo=UTC)]),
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


@pytest.mark.parametrize(
    "cells",
    [
        ["5 kg", "7 lb", "9 kg"],
        ["1 year", "5 years", "10+ years"],
        ["<5", "<10", "7.5"],
        ["2021-W05", "2021-W06"],
        ["Jan-21", "Feb-21"],
        ["3 mars 2021", "5 avril 2021"],
        ["2024-04-13 15:15 IST", "2024-04-14 09:00 IST"],
        ["Jan 2020", "Mar 2021", "May 2022", "Present"],
        ["NA", "RETAIL", "GOV"],
        ["none", "2.5", "70"],
        ["25.03.45", "17.08.72"],
        ["2024-03-05 10:00+01:00", "2024-03-05 11:00"],
    ],
)
def test_a_doubtful_column_gets_a_remark(column, caplog, cells):
    column(*cells)
    assert "'x'" in caplog.text


def test_plain_labels_get_no_remark(column, caplog):
    column("18-29", "30-44", "A12", "Room 5", "12 High St")
    assert not caplog.text


def test_new_rows_keep_the_century_the_zero_and_the_thousands_of_training():
    text = "born\tkids\trent\n25.03.45\tnone\t1.250\n17.08.72\t2\t980\n"
    training = load_table(io.StringIO(text), ReadOptions())
    new = io.StringIO("born\tkids\trent\n26.04.50\tnone\t2.125\n")
    assert load_table(new, ReadOptions(), training.schema).frame.rows() == [
        (date(1950, 4, 26), 0, 2125)
    ]
    assert read_table(io.StringIO("born\n26.04.50\n"), like=training.frame).item().year == 1950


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
    with pytest.raises(ValueError, match="'3 or' at line 4"):
        read("size,zip\n1,1\n2,1\n3 or,1\n", like=train)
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


def test_births_are_in_the_past_in_new_rows_too(read):
    table = read("Date of birth,kg\n25.03.45,70\n17.08.05,81\n30.01.12,65\n")
    assert table["Date of birth"].dt.year().to_list() == [1945, 2005, 2012]
    assert read("Date of birth,kg\n14.02.38,70\n", like=table).row(0)[0].year == 1938
