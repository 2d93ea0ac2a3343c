"""One column of each type that pandas, Polars, NumPy and plain Python can hold."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl

N_ROWS = 24
CODES = [row % 3 for row in range(N_ROWS)]
GAP_ROW = 4

Colour = Enum("Colour", ["RED", "GREEN", "BLUE"])


def repeated(*values, gap=None):
    """Three values in turn, with one gap."""
    return [gap if row == GAP_ROW else values[code] for row, code in enumerate(CODES)]


WHOLE = repeated(1, 2, 5)
FRACTIONS = repeated(0.5, 1.5, 4.25)
WORDS = repeated("a", "b", "c")
FLAGS = repeated(True, False, True)
DAYS = repeated(date(2020, 1, 1), date(2021, 6, 1), date(2024, 2, 29))
MOMENTS = repeated(datetime(2020, 1, 1, 8), datetime(2021, 6, 1, 9), datetime(2024, 2, 29, 23))
TIMES = repeated(time(1), time(8, 30), time(23, 59))
SPANS = repeated(timedelta(1), timedelta(hours=5), timedelta(-3))
DECIMALS = repeated(Decimal("0.5"), Decimal("1.25"), Decimal(7))
BYTES = repeated(b"a", b"\xff", b"")
LISTS = repeated([1], [2, 3], [])
RECORDS = repeated({"a": 1}, {"a": 2}, {"a": 3})

OBJECTS = {
    "whole": WHOLE,
    "fractions": FRACTIONS,
    "words": WORDS,
    "flags": FLAGS,
    "days": DAYS,
    "moments": MOMENTS,
    "times": TIMES,
    "spans": SPANS,
    "decimals": DECIMALS,
    "bytes": BYTES,
    "lists": LISTS,
    "records": RECORDS,
    "nothing": [None] * N_ROWS,
    "blanks": repeated("", " ", "\t"),
    "huge": repeated(2**70, -(2**64), 10**400),
    "infinite": repeated(1.0, float("inf"), 2.0),
    "long decimals": repeated(Decimal("1e-50"), Decimal("1e60"), Decimal(1)),
    "ratios": repeated(Fraction(1, 3), Fraction(1, 2), 2),
    "number and word": repeated(1, "b", 2.5),
    "number and flag": repeated(True, 2, 0.5),
    "date and number": repeated(date(2020, 1, 1), 3, time(4)),
    "date and moment": repeated(
        date(2020, 1, 1), datetime(2021, 1, 1, 5), pd.Timestamp(2022, 1, 1)
    ),
    "far dates": repeated(date.min, date.max, date(2000, 1, 1)),
    "far moments": repeated(
        datetime.min.replace(tzinfo=timezone(timedelta(hours=5))),
        datetime.max.replace(tzinfo=UTC),
        datetime(2000, 1, 1, tzinfo=UTC),
    ),
    "far spans": repeated(timedelta.max, timedelta.min, timedelta(0)),
    "some zones": repeated(*MOMENTS[:2], datetime(2020, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo"))),
    "zoned times": repeated(time(1, tzinfo=UTC), time(2), time(3)),
    "bytes and words": repeated(b"a", "b", 1),
    "broken text": repeated("a\ud800", "b", "c\0"),
    "tuples": repeated((1, 2), (3,), ()),
    "sets": repeated({1}, {2}, frozenset()),
    "arrays": repeated(np.ones(2), np.zeros(2), np.ones(3)),
    "things": repeated(object(), int, len),
    "enums": repeated(*Colour),
    "uuids": repeated(UUID(int=1), UUID(int=2), UUID(int=3)),
    "numpy scalars": repeated(np.int8(1), np.float16(2.5), np.uint64(7), gap=pd.NA),
    "complex": repeated(1j, 2j, 3),
}

POLARS = {
    str(dtype): pl.Series(cells, dtype=dtype)
    for cells, dtypes in [
        (WHOLE, [pl.Int8, pl.UInt8, pl.Int64, pl.UInt64, pl.Int128, pl.UInt128]),
        (FRACTIONS, [pl.Float16, pl.Float32, pl.Float64]),
        (WORDS, [pl.String, pl.Categorical, pl.Enum(["c", "", "b", "a"]), pl.Object]),
        (FLAGS, [pl.Boolean]),
        (DAYS, [pl.Date]),
        (MOMENTS, [pl.Datetime("ms"), pl.Datetime("ns"), pl.Datetime("us", "Asia/Tokyo")]),
        (TIMES, [pl.Time]),
        (SPANS, [pl.Duration("ms"), pl.Duration("ns")]),
        (DECIMALS, [pl.Decimal(10, 2)]),
        (BYTES, [pl.Binary]),
        (LISTS, [pl.List(pl.Int64)]),
        (repeated([1], [2], [3]), [pl.Array(pl.Int64, 1)]),
        (RECORDS, [pl.Struct({"a": pl.Int64})]),
        ([None] * N_ROWS, [pl.Null, pl.Enum([]), pl.Int16]),
    ]
    for dtype in dtypes
} | {
    "beyond the calendar": pl.Series(repeated(2**31 - 1, -(2**31), 0), dtype=pl.Int32).cast(
        pl.Date
    ),
}

NUMPY = {
    dtype: np.array(CODES).astype(dtype)
    for dtype in [
        *("?", "i1", "u8", ">i4", "f2", ">f8", "longdouble", "c16", "U3", "S3", "T", "V8"),
        *("M8[Y]", "M8[s]", "M8[ns]", "M8[as]", "m8[M]", "m8[D]", "m8[ns]"),
    ]
} | {
    "masked": np.ma.masked_equal(CODES, 2),
    "masked words": np.ma.masked_equal(np.array(CODES).astype(str), "2"),
    "no times": np.full(N_ROWS, np.datetime64("NaT", "s")),
    "far times": (np.array(CODES) * 10**6).astype("M8[Y]"),
}

PANDAS = {
    dtype: pd.Series(cells, dtype=dtype)
    for cells, dtypes in [
        (WHOLE, ["Int8", "UInt64", "float16", "Sparse[float]"]),
        (FRACTIONS, ["Float32", "Float64"]),
        (WORDS, ["str", "string[python]", "category"]),
        (FLAGS, ["boolean"]),
        (MOMENTS, ["datetime64[s]", "datetime64[ns, Europe/Oslo]", "datetime64[us, +05:30]"]),
        (MOMENTS, ["period[M]"]),
        (SPANS, ["timedelta64[s]"]),
    ]
    for dtype in dtypes
} | {
    "intervals": pd.Series(pd.cut(CODES, 3)).astype("interval[float64, right]"),
    "bins": pd.Series(pd.cut(CODES, 3)),
    "no categories": pd.Series(pd.Categorical([None] * N_ROWS)),
    "no ordered categories": pd.Series(pd.Categorical([None] * N_ROWS, ordered=True)),
}
PANDAS |= {
    f"{'ordered ' * ordered}category of {name}": pd.Series(
        pd.Categorical.from_codes(repeated(0, 1, 0, gap=-1), labels, ordered)
    )
    for ordered in (False, True)
    for name, labels in {
        "whole": [4, 7],
        "flags": [True, False],
        "moments": MOMENTS[:2],
        "spans": SPANS[:2],
        "bytes": BYTES[:2],
        "tuples": pd.Index([(1, 2), (3, 4)], tupleize_cols=False),
        "twins": [1, "1"],
        "blanks": ["", "a"],
    }.items()
}


def arrow_columns():
    import pyarrow as pa

    typed = [
        (WHOLE, [pa.int8(), pa.uint64(), pa.float16()]),
        (FRACTIONS, [pa.float32()]),
        (WORDS, [pa.string(), pa.large_string(), pa.string_view()]),
        (WORDS, [pa.dictionary(pa.int8(), pa.string(), ordered) for ordered in (False, True)]),
        (WHOLE, [pa.dictionary(pa.int8(), pa.int64())]),
        (WHOLE, [pa.run_end_encoded(pa.int32(), pa.int64())]),
        (FLAGS, [pa.bool_()]),
        (DAYS, [pa.date32(), pa.date64()]),
        (MOMENTS, [pa.timestamp("s"), pa.timestamp("ns", "+05:30"), pa.timestamp("ms", "UTC")]),
        (TIMES, [pa.time32("s"), pa.time64("ns")]),
        (SPANS, [pa.duration("s")]),
        (DECIMALS, [pa.decimal128(9, 2), pa.decimal256(60, 2)]),
        (BYTES, [pa.binary()]),
        (LISTS, [pa.list_(pa.int8()), pa.list_view(pa.int8())]),
        (RECORDS, [pa.struct({"a": pa.int8()}), pa.map_(pa.string(), pa.int8())]),
        (repeated((1, 2, 3), (0, 0, 1), (4, 0, 0)), [pa.month_day_nano_interval()]),
        (repeated(b"a" * 16, b"b" * 16, b"c" * 16), [pa.uuid()]),
        ([None] * N_ROWS, [pa.null()]),
    ]
    return {str(dtype): pa.array(cells, dtype) for cells, dtypes in typed for dtype in dtypes}
