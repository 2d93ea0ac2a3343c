"""What is written is what was there, and text stays text."""

import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin import read_table
from nearkin.table_io.output.writing import write_csv, write_json, write_parquet
from nearkin.table_io.output.xlsx import write_xlsx


def written(write, frame):
    write([frame], file := io.BytesIO())
    return file.getvalue()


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


@pytest.mark.parametrize("text", ["+44 20 7946 0010", "+1 (555) 010-0100", "+", "-", "--", "-3.5"])
def test_what_is_no_formula_gets_no_apostrophe(text):
    assert written(write_csv, pl.DataFrame({"a": [text], "b": 1})).decode() == f"a,b\n{text},1\n"


@pytest.mark.parametrize("text", ["+1+1", "-2+3", "+A1", "-x", " =1", "+4420794600+A1", "=-"])
def test_a_formula_gets_one(text):
    assert written(write_csv, pl.DataFrame({"a": [text], "b": 1})).decode() == f"a,b\n'{text},1\n"


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_times_keep_their_offset(read, unit):
    moments = pl.Series([datetime(2024, 11, 3, hour, 30, tzinfo=UTC) for hour in (5, 6)])
    frame = pl.DataFrame({"at": moments.dt.cast_time_unit(unit).dt.convert_time_zone("US/Eastern")})
    assert (
        written(write_csv, frame) == b"at\n2024-11-03 01:30:00-04:00\n2024-11-03 01:30:00-05:00\n"
    )
    assert read(written(write_xlsx, frame))["at"].to_list() == moments.to_list()


def test_json_is_valid_and_loses_no_digit():
    def refuse(constant):
        raise AssertionError(constant)

    frame = pl.DataFrame(
        {
            "at": pl.Series([123456789], dtype=pl.Datetime("ns")),
            "amount": [Decimal("12345678901234567890.10")],
            "half": pl.Series([float("inf")]).cast(pl.Float16),
            "*": [[{"x": float("nan")}]],
            'a "b"': ["é\x1b"],
        }
    )
    rows = json.loads(written(write_json, frame), parse_float=Decimal, parse_constant=refuse)
    at = "1970-01-01 00:00:00.123456789"
    values = [at, Decimal("12345678901234567890.10"), None, [{"x": None}], "é\x1b"]
    assert rows == [dict(zip(frame.columns, values, strict=True))]
    assert json.loads(written(write_json, frame.clear())) == []


def test_a_later_batch_may_widen_a_parquet_column():
    write_parquet([pl.DataFrame({"x": [1]}), pl.DataFrame({"x": [2.5]})], file := io.BytesIO())
    assert pl.read_parquet(file.getvalue())["x"].to_list() == [1, 2.5]


@pytest.mark.parametrize("write", [write_csv, write_json, write_parquet, write_xlsx])
def test_row_numbers_keep_their_empty_name(read, write):
    frame = pl.DataFrame({"": [0, 1, 2], "column_0": [1.5, 2.5, 4.0]})
    assert read(written(write, frame)).equals(frame)
