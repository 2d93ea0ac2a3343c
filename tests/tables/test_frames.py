"""Frames as pandas and Polars really hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import shell
from numpy.testing import assert_array_equal

import nearkin
from nearkin import TableImputer, TableNeighbors, TableRegressor

RNG = np.random.default_rng(0)
DAYS = pd.Timestamp(2024, 1, 1) + pd.to_timedelta(RNG.integers(0, 400, 200), "D")
TYPED = pd.DataFrame({"day": DAYS, "total": RNG.uniform(0, 900, 200).round(2)})
TYPED.loc[3, "total"] = TYPED.loc[5, "day"] = None
SALES = 50 * (DAYS.day_of_week > 4) + TYPED["total"].fillna(0) / 10


def as_text(style="%Y-%m-%d"):
    total = TYPED["total"].map(str).where(TYPED["total"].notna(), " ")
    return pd.DataFrame({"day": TYPED["day"].dt.strftime(style), "total": total})


@pytest.mark.parametrize("style", ["%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y%m%dT%H%M%S"])
@pytest.mark.parametrize("k", [None, 3])
def test_dates_and_amounts_in_text_act_as_their_values(style, k, caplog):
    expected = TableRegressor(k).fit(TYPED, SALES).predict(TYPED)
    model = TableRegressor(k).fit(text := as_text(style), SALES)
    assert "Read the text in 'day', 'total' as dates or numbers" in caplog.text
    assert_array_equal(model.predict(text), expected)
    assert_array_equal(model.predict(TYPED), expected)
    assert_array_equal(model.predict(text[5:6]), expected[5:6])
    with pytest.raises(ValueError, match=r"told apart in '1/2/24' in column 'day' \(row 1\)"):
        model.predict({"day": ["2024-01-02", "1/2/24"], "total": [1, 2]})


@pytest.mark.parametrize(
    "cells",
    [
        pl.Series(["2024-01-02", "2024-01-03"] * 30, dtype=pl.Categorical),
        ["2024-01-02", "soon"] * 30,
        ["2024-01-02", "2024-13-45"] * 30,
        ["01/02/2024", "02/03/2024"] * 30,
        pl.Series(["250.01", "401.9", "38"] * 20, dtype=pl.Categorical),
        [f"0{n % 40}" for n in range(60)],
    ],
)
def test_other_text_stays_labels(cells):
    assert TableNeighbors().fit({"c": cells}).roles_.categories == ["c"]


def test_text_is_evaluated_as_its_values():
    typed, text = (
        nearkin.evaluate(table.assign(y=SALES), "y", time="day", folds=2)
        for table in (TYPED, as_text())
    )
    assert text.comparison.equals(typed.comparison)
    assert text.columns["role"].to_list() == ["date", "number"]


def test_a_gap_among_dates_in_text_is_filled_with_text():
    text = as_text().assign(sales=SALES)
    filled = TableImputer().fit_transform(text)
    assert DAYS.min() <= pd.Timestamp(filled["day"][5]) <= DAYS.max()
    assert 0 <= float(filled["total"][3]) < 50  # Its sales are those of a total of 0.
    assert filled.drop(index=[3, 5]).equals(text.drop(index=[3, 5]))


def test_the_command_line_keeps_text_that_was_declared(tmp_path):
    (path := tmp_path / "days.csv").write_text("day\n" + "2024-01-01\n2030-01-01\n" * 2)
    found = shell.records("similar", path, "--row", 0, "--as", "Day=text")
    assert [row["distance"] for row in found] == [0, 2**0.5, 2**0.5]


def test_bins_and_periods_of_pandas():
    months = pd.period_range("2020-01", periods=60, freq="M")
    table = pd.DataFrame({"month": months, "bin": pd.cut(np.arange(60), 4)})
    plain = pd.DataFrame(
        {"month": months.to_timestamp(), "bin": table["bin"].cat.rename_categories(str)}
    )
    found, expected = (TableRegressor(3).fit(t, np.arange(60) ** 2) for t in (table, plain))
    assert_array_equal(found.predict(table), expected.predict(plain))
    table.loc[7, "bin"] = table.loc[30, "month"] = None
    filled = TableImputer().fit_transform(table.assign(x=np.sqrt(np.arange(60))))
    assert filled["bin"][7] == table["bin"][6]
    assert abs((filled["month"][30] - months[30]).n) <= 3
    assert filled.dtypes[:2].equals(table.dtypes)


def test_an_index_of_text_names_the_rows():
    table = pd.DataFrame({"height": [30, 28, 12]}, pd.Index(["oak", "elm", "yew"], name="tree"))
    found = TableNeighbors(scale="none").fit(table).similar("Oak", k=1)
    assert found.rows(named=True) == [{"tree": "elm", "height": 28, "distance": 2, "row": 1}]


def test_a_path_may_start_from_home(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    TableRegressor(1).fit({"x": [1, 5]}, [2, 3]).save("~/model")
    assert nearkin.load("~/model").predict({"x": [4]}) == 3
    assert (tmp_path / "model").is_file()


@pytest.mark.parametrize(
    ("name", "used"),
    [("time", True), ("Day of year", True), ("age_months", True), ("day_id", False), ("n", False)],
)
def test_a_run_of_whole_numbers_is_an_identifier_unless_it_counts_time(name, used):
    table = {name: np.arange(1, 61), "x": np.sqrt(np.arange(60))}
    assert (name in TableNeighbors().fit(table).roles_.used) == used
