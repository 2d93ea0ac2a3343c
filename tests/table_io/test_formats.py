"""Parquet, Feather, ARFF and LIBSVM are read, and other formats are named."""

import bz2
import io
import pickle
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nearkin


def test_parquet_keeps_its_types(read):
    frame = pl.DataFrame({"code": ["1", "2"], "x": [1.5, -9.0], "on": [date(2024, 1, 2), None]})
    frame.write_parquet(buffer := io.BytesIO())
    assert read(buffer.getvalue()).equals(frame)
    changed = read(buffer.getvalue(), na=-9, types={"code": "number"})
    assert changed["code", "x"].rows() == [(1, 1.5), (2, None)]


def parquet(frame):
    write = frame.write_parquet if isinstance(frame, pl.DataFrame) else frame.to_parquet
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def test_decimals_keep_their_digits(read):
    amounts = [Decimal("12345678901234567890.10"), Decimal("12345678901234567890.11")]
    assert read(parquet(pl.DataFrame({"x": amounts})))["x"].to_list() == amounts


def test_nan_is_a_gap_at_every_width(read):
    columns = [
        pl.Series(str(t), [1.5, np.nan]).cast(t) for t in (pl.Float16, pl.Float32, pl.Float64)
    ]
    assert read(parquet(pl.DataFrame(columns))).rows() == [(1.5,) * 3, (None,) * 3]


def test_ordered_categories_keep_their_order(read):
    order, cells = ["low", "mid", "high", "top"], ["high", None, "low"]
    in_pandas = pd.DataFrame({"x": pd.Categorical(cells, order, ordered=True)})
    for frame in (in_pandas, pl.DataFrame({"x": cells}, {"x": pl.Enum(order)})):
        column = read(parquet(frame))["x"]
        assert (column.dtype, column.to_list()) == (pl.Enum(order), cells)


def test_a_zone_without_a_name(read):
    moment = datetime(2024, 4, 13, 15, 15, tzinfo=timezone(timedelta(hours=5, minutes=30)))
    assert read(parquet(pd.DataFrame({"at": [moment]})))["at"][0] == moment.astimezone(UTC)


@pytest.mark.parametrize(
    "frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "W", "W-WED", "D", "h", "min"]
)
def test_a_period_is_the_moment_that_it_starts(read, frequency):
    periods = pd.PeriodIndex(["1961-02-17 10:30", "2024-11-03 23:59", None], freq=frequency)
    starts = read(parquet(pd.DataFrame({"p": periods})))["p"].to_list()
    assert starts == [*periods[:2].start_time, None]


@pytest.mark.parametrize("name", [None, "customer"])
def test_the_index_of_pandas_is_not_measured(read, name):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(20, 2)), rng.permutation(5000)[:20], ["a", "b"])
    table = read(parquet(frame.rename_axis(name)))
    assert table.width == 3
    assert nearkin.TableNeighbors().fit(table).roles_.used == ["a", "b"]


def test_row_numbers_that_repeat_are_left_out(read):
    part = pd.DataFrame({"a": [1.5, 2.5, 4.0]})
    assert read(parquet(pd.concat([part, part]))).columns == ["a"]


def test_named_gaps_reach_categories_and_dates(read):
    frame = pl.DataFrame(
        {
            "kind": pl.Series(["a", "Unknown"], dtype=pl.Categorical),
            "size": pl.Series(["S", "unknown"], dtype=pl.Enum(["unknown", "S"])),
            "on": [date(2024, 1, 2), date(1900, 1, 1)],
            "at": [datetime(2024, 1, 2, 3), datetime(1900, 1, 1)],
        }
    )
    assert read(parquet(frame), na=["unknown", "1900-01-01"]).rows() == [frame.row(0), (None,) * 4]


def test_feather(read):
    frame = pl.DataFrame({"code": ["1", "2"], "x": [1.5, None]})
    frame.write_ipc(buffer := io.BytesIO())
    assert read(buffer.getvalue()).equals(frame)


ARFF = """% A comment, with commas
@RELATION my pets

@ATTRIBUTE 'full name'\tSTRING
@attribute kg integer
@attribute born date "yyyy-MM-dd"
@attribute kind {cat, 'big dog'} % two so far
@attribute class{0,1}
@DATA
'O\\'Neil, Jr', 4.125, 2020-01-13, cat, 1
% between rows
Zoë,?,"2021-12-25",'big dog',0
{0 Bo, 2 2019-03-01}
"""


def test_arff(read):
    table = read(ARFF)
    assert table.columns == ["full name", "kg", "born", "kind", "class"]
    assert table.rows() == [
        ("O'Neil, Jr", 4.125, date(2020, 1, 13), "cat", "1"),
        ("Zoë", None, date(2021, 12, 25), "big dog", "0"),
        ("Bo", 0, date(2019, 3, 1), "cat", "0"),
    ]
    with pytest.raises(ValueError, match=r"ARFF.*cow"):
        read(ARFF.replace("cat, 1", "cow, 1"))


def test_libsvm(read):
    table = read("+1 1:0.5 3:2 # first\n-1 2:1e-3\n")
    assert table.columns == ["label", "feature_1", "feature_2", "feature_3"]
    assert table.rows() == [(1, 0.5, 0, 2), (-1, 0, 0.001, 0)]
    assert read("1 1:7.5\n", like=table).rows() == [(1, 7.5, 0, 0)]
    assert read("1 9:30\n2 10:45\n", separator="space").width == 2


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("\ufeff\n<!DOCTYPE html><html><table><tr><td>1", "HTML"),
        ("<TABLE border=1><tr><td>1".encode("utf-16"), "HTML"),
        (
            '<?xml version="1.0"?><Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet">',
            "2003",
        ),
        ('<?xml version="1.0"?><rows/>', "XML"),
        (bz2.compress(b"a,b\n1,2\n"), "bzip2"),
        (pickle.dumps([1, 2]), "pickle"),
        (b"$FL2@(#) SPSS DATA FILE", "SPSS"),
        (b"%PDF-1.7\n", "PDF"),
        (b"PAR1\x00 cut short", "Parquet"),
    ],
)
def test_other_formats_are_named(read, content, name):
    with pytest.raises(ValueError, match=name):
        read(content)


@pytest.mark.parametrize("write", ["write_parquet", "write_ipc"])
def test_integers_of_128_bits(read, write):
    frame = pl.DataFrame({"n": pl.Series([2**100, None], dtype=pl.Int128), "x": [1.5, 2.5]})
    getattr(frame, write)(buffer := io.BytesIO())
    assert read(buffer.getvalue()).equals(frame)


def test_old_timestamps_and_wide_decimals_keep_their_values(read):
    amount = Decimal(f"{10**45}.25")
    table = pa.table({"until": [datetime(9999, 12, 31)], "x": pa.array([amount])})
    for columns in (["until"], ["until", "x"]):
        buffer = io.BytesIO()
        pq.write_table(table.select(columns), buffer, use_deprecated_int96_timestamps=True)
        assert read(buffer.getvalue())["until"][0] == datetime(9999, 12, 31)
    assert read(buffer.getvalue())["x"][0] == str(amount)


@pytest.mark.parametrize("name", [None, "at"])
@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=20),
        pd.date_range("2020", periods=20, freq="90min", tz="Asia/Tokyo"),
        pd.period_range("2020", periods=20, freq="M"),
        pd.to_timedelta(np.arange(20), "s"),
        pd.Index(np.arange(20) / 4),
        pd.Index(np.arange(20) * 7.0),
    ],
)
def test_an_index_of_any_type_is_an_identifier(read, index, name):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), index, ["a", "b"])
    content = parquet(frame.rename_axis(name))
    table = read(content)
    roles = nearkin.TableNeighbors().fit(table).roles_
    assert (roles.used, roles.identifiers) == (["a", "b"], ["at_id" if name else ""])
    assert read(content, like=table).columns == table.columns


def test_an_index_stays_a_column_if_it_repeats_or_has_a_stated_type(read):
    days = pd.date_range("2020", periods=6, name="day")
    frame = pd.DataFrame({"shop": [1, 2] * 3, "x": 1.5}, days).set_index("shop", append=True)
    assert read(parquet(frame)).columns == ["x", "day_id", "shop"]
    assert read(parquet(frame), types={"day": "date"})["day"].to_list() == list(days)


def test_arff_rows_as_weka_allows_them(read, caplog):
    head = "@relation r\n@attribute x real\n@attribute kind {a, 'b c'}\n@data\n"
    assert read(head + "1\t'b c'\n2,a,\n3,a, {0.5}\n").rows() == [(1, "b c"), (2, "a"), (3, "a")]
    assert "weights of 1 row" in caplog.text
