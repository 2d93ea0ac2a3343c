"""One table gives one model, whichever file or frame holds it."""

import csv
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import xlsxwriter
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import nearkin

N_TRAIN, N_NEW = 40, 6
SPELLINGS = [str, str, str.upper, str.title, " {} ".format]
DATE_STYLES = [None, "%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %B %Y"]  # None keeps them dates
FLAG_WORDS = [(True, False), ("yes", "no"), ("Y", "N"), ("TRUE", "false")]
AMOUNT_STYLES = [float, "{:,.2f}".format, "${:,.2f}".format]


@st.composite
def tables(draw):
    """Return columns as someone wrote them, and the plain values that they stand for."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    n_rows = N_TRAIN + N_NEW
    values = {
        "amount": rng.uniform(5, 3000, n_rows).round(2).tolist(),
        "count": rng.integers(0, 9, n_rows).tolist(),
        "day": [date(2020, 1, 13) + timedelta(int(n)) for n in rng.integers(0, 900, n_rows)],
        "flag": (rng.random(n_rows) < 0.5).tolist(),
        "side": rng.choice(["north", "south", "far east"], n_rows).tolist(),
    }
    gap_share = draw(st.sampled_from([0.15, 0]))
    for cells in values.values():
        for row in np.flatnonzero(rng.random(n_rows) < gap_share):
            cells[row] = None

    date_style = draw(st.sampled_from(DATE_STYLES))
    true, false = draw(st.sampled_from(FLAG_WORDS))
    spellers = {
        "amount": draw(st.sampled_from(AMOUNT_STYLES)),
        "count": int,
        "day": lambda day: day.strftime(date_style) if date_style else day,
        "flag": lambda flag: true if flag else false,
        "side": lambda side: SPELLINGS[rng.integers(len(SPELLINGS))](side),
    }
    marker = draw(st.sampled_from([None, "", "NA", "n/a"]))
    written = {}
    for name, cells in values.items():
        spelled = [None if cell is None else spellers[name](cell) for cell in cells]
        is_text = any(isinstance(cell, str) for cell in spelled)
        written[name] = [marker if cell is None and is_text else cell for cell in spelled]
    return written, values, rng.normal(size=N_TRAIN)


def write_files(columns, folder):
    lines = [list(columns), *zip(*columns.values(), strict=True)]
    with (folder / "t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(lines)
    with xlsxwriter.Workbook(folder / "t.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for number, line in enumerate(lines):
            sheet.write_row(number, 0, line)
    pl.DataFrame(columns).write_parquet(folder / "t.parquet")


def from_each_source(columns, rows, folder, like=None):
    columns = {name: cells[rows] for name, cells in columns.items()}
    write_files(columns, folder)
    sources = {
        form: nearkin.read_table(folder / f"t.{form}", like=like)
        for form in ("csv", "xlsx", "parquet")
    }
    return sources | {
        "pandas": pd.DataFrame(columns),
        "pandas from csv": pd.read_csv(folder / "t.csv"),
        "polars": pl.DataFrame(columns),
    }


@settings(max_examples=6, phases=[Phase.generate])
@given(tables())
def test_any_source_trains_and_any_source_asks(tmp_path_factory, table):
    written, values, target = table
    folder = tmp_path_factory.mktemp("sources")
    plain = pl.DataFrame(values)
    reference = nearkin.TableRegressor(3, weights="distance").fit(plain[:N_TRAIN], target)
    expected = reference.predict(plain[N_TRAIN:])

    training = from_each_source(written, slice(N_TRAIN), folder)
    new_rows = from_each_source(written, slice(N_TRAIN, None), folder, like=training["csv"])
    for trained_on, train in training.items():
        model = nearkin.TableRegressor(3, weights="distance").fit(train, target)
        assert model.roles_ == reference.roles_, trained_on
        for asked_with, new in new_rows.items():
            assert_allclose(model.predict(new), expected, err_msg=f"{trained_on}, {asked_with}")
