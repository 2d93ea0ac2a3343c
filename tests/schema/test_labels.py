"""A label is the same label in any letter case, padding or type."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import shell

import nearkin
from nearkin import TableClassifier, TableImputer, TableNeighbors, TableRegressor

DAYS = [date(2020, 1, 1), date(2021, 6, 1)]
# Two labels as the training rows have them, and as new rows do.
SPELLINGS = [
    (["north", "far east"], [" NORTH", "Far  East."]),
    (["yes", "no"], [True, False]),
    ([True, False], ["Yes", " n"]),
    ([True, False], [1, 0]),
    ([1, 0], ["yes", "No"]),
    (["01067", "04109"], [1067, 4109.0]),
    (pd.Categorical([4, 7]), ["4.0", 7.0]),
    (pd.Categorical([0.5, 7.0]), ["0.50", 7]),
    (pd.Categorical(["low", "high"], ["low", "high"], ordered=True), ["LOW", "high "]),
    (pd.Categorical(DAYS), list(pd.to_datetime(DAYS))),
    (pd.Categorical(pd.to_datetime(DAYS)), ["2020-01-01", "2021-06-01"]),
]
X = np.repeat([0.5, 9.5], 4)


def four_of_each(labels):
    return pd.Series(labels).repeat(4).reset_index(drop=True)


@pytest.mark.parametrize(("trained", "asked"), SPELLINGS)
def test_features_match(trained, asked, tmp_path, caplog):
    table = pd.DataFrame({"c": four_of_each(trained)})
    TableRegressor(1).fit(table, X).save(tmp_path / "model")
    assert nearkin.load(tmp_path / "model").predict({"c": asked}).tolist() == [0.5, 9.5]
    distances, rows = TableNeighbors().fit(table).nearest(like={"c": asked[1]}, k=1)
    assert (distances[0], rows[0]) == (0, 4)
    filled = TableImputer().fit(table.assign(x=X)).transform({"c": asked, "x": [None, None]})
    assert filled == {"c": asked, "x": [0.5, 9.5]}
    assert "not in the training rows" not in caplog.text


@pytest.mark.parametrize(("trained", "asked"), SPELLINGS)
@pytest.mark.parametrize("by_name", [True, False])
def test_targets_match_and_keep_their_spelling(trained, asked, by_name):
    table = pd.DataFrame({"x": X, "y": four_of_each(trained)})
    model = TableClassifier(1)
    model.fit(table, "y") if by_name else model.fit(table[["x"]], table["y"])
    new = {"x": [0.5, 9.5]}
    assert model.predict(new).tolist() == list(trained)
    assert model.score(new, asked) == 1
    assert model.score(new, asked[::-1]) == 0


@pytest.mark.parametrize(
    "y",
    [
        pd.Categorical([4, 4, None, 7]),
        pd.array([4, 4, None, 7]),
        pl.Series([4, 4, None, 7], dtype=pl.Int128),
        np.ma.masked_equal([4, 4, 0, 7], 0),
    ],
)
def test_whole_classes_stay_whole_beside_a_gap(y):
    classes = TableClassifier(1).fit({"x": [1, 2, 3, 9]}, y).classes_
    assert (classes.tolist(), classes.dtype.kind) == ([4, 7], "i")


@pytest.mark.parametrize("gap", [None, np.nan, np.float16("nan"), pd.NA, pd.NaT, "", " ", "n/a"])
@pytest.mark.parametrize("pair", [(1.5, 8.5), ("a", "b"), (True, False), DAYS])
def test_every_kind_of_gap_is_one(pair, gap):
    def distances(gap):
        table = {"c": [*pair, gap, *pair, gap]}
        return TableNeighbors().fit(table).nearest(row=0)[0].tolist()

    assert distances(gap) == distances(None)


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["", "a", "b"])])
def test_a_category_without_a_name_is_a_gap(dtype):
    table = pl.DataFrame({"x": [1, 2, 3, 9], "c": pl.Series(["a", "", None, "b"], dtype=dtype)})
    assert TableClassifier(1).fit(table, "c").classes_.tolist() == ["a", "b"]
    assert TableNeighbors(columns="c").fit(table).nearest(row=1, k=1)[0] == 0


def test_unseen_labels_get_one_remark_that_counts_them(caplog):
    model = TableRegressor(1).fit({"a": list("xxyy"), "b": list("pqpq")}, [1, 2, 3, 4])
    caplog.clear()
    model.predict({"a": ["X", "w", "v"], "b": ["z", "p", None]})
    (said,) = caplog.messages
    assert "'a' in 2 rows (such as 'w'), 'b' in 1 row (such as 'z')" in said


def test_a_row_is_found_by_its_date_in_any_type():
    near = TableNeighbors(id="day").fit({"day": DAYS, "x": [1.5, 2.5]})
    for name in (DAYS[0], datetime(2020, 1, 1), "2020-01-01"):
        assert near.nearest(name)[1].tolist() == [1]


def test_python_reads_new_rows_as_the_command_was_told_to(tmp_path):
    lines = [
        f"{n % 5 - 1};{n},5;{10 + n % 3};{13 + n % 9}/0{1 + n % 7}/2020;{n * n}" for n in range(30)
    ]
    (tmp_path / "old.csv").write_text("\n".join(["floor;area;zip;built;rent", *lines]))
    options = ["--na", "floor=-1", "--as", "zip=category", "-k", 3, "--weights", "distance"]
    shell.run("fit", tmp_path / "old.csv", "--target", "rent", *options, "-o", tmp_path / "first")
    nearkin.load(tmp_path / "first").save(tmp_path / "again")

    written = {"floor": [-1], "area": ["12,250"], "zip": [11.0], "built": ["02/03/2020"]}
    meant = {"floor": [None], "area": [12.25], "zip": ["11"], "built": [date(2020, 3, 2)]}
    pl.DataFrame(written).write_csv(tmp_path / "new.csv", separator=";")
    for path in (tmp_path / "first", tmp_path / "again"):
        model = nearkin.load(path)
        assert model.explain(written).equals(model.explain(meant))
        (answer,) = shell.records("predict", path, tmp_path / "new.csv")
        assert answer["prediction"] == pytest.approx(model.predict(meant)[0])


def test_shap_explains_a_frame_with_categories():
    shap = pytest.importorskip("shap")
    table = pd.DataFrame({"x": X, "zone": pd.Categorical([4, 7] * 4), "side": list("nnssnnss")})
    model = TableRegressor(1).fit(table, X + 100 * (table["zone"] == 7))
    values = shap.KernelExplainer(model.predict, table[:1]).shap_values(table[7:], silent=True)
    np.testing.assert_allclose(values, [[9, 100, 0]], atol=1e-6)
