from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import shell
from sklearn.impute import KNNImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from nearkin import TableImputer


def test_it_beats_the_usual_imputers():
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 600))
    numbers = np.column_stack([a, b, a * b, a + b, noise])
    numbers /= numbers.std(axis=0)
    labels = np.array(["low", "mid", "high"])[np.digitize(a, [-0.5, 0.5])]
    hidden = rng.random((600, 6)) < 0.1
    gappy = np.where(hidden[:, :5], np.nan, numbers)
    table = pl.DataFrame(gappy, orient="row").with_columns(
        label=pl.Series(labels).set(pl.Series(hidden[:, 5]), None)
    )
    filled = TableImputer().fit_transform(table)
    ours, theirs = filled[:, :5].to_numpy(), KNNImputer().fit_transform(gappy)
    assert ((ours - numbers) ** 2).sum() < 0.8 * ((theirs - numbers) ** 2).sum()
    np.testing.assert_array_equal(ours[~hidden[:, :5]], numbers[~hidden[:, :5]])
    assert np.mean((filled["label"].to_numpy() == labels)[hidden[:, 5]]) > 0.85


@pytest.mark.parametrize(("n_rows", "n_tables"), [(40, 8), (130, 1)])  # 40 gaps are a noisy test.
def test_it_beats_knn_on_small_noisy_tables(n_rows, n_tables):
    errors = np.zeros(2)
    for rng in map(np.random.default_rng, range(n_tables)):
        numbers = rng.normal(size=(n_rows, 2)) @ rng.normal(size=(2, 10))
        numbers += rng.normal(size=(n_rows, 10))
        numbers /= numbers.std(axis=0)
        gappy = np.where(rng.random(numbers.shape) < 0.1, np.nan, numbers)
        for place, imputer in enumerate([TableImputer(), KNNImputer()]):
            errors[place] += ((imputer.fit_transform(gappy) - numbers) ** 2).sum()
    ours, theirs = errors
    assert ours < theirs


def twins(first, second):
    """Two groups of equal rows, each with a gap."""
    return [first, first, None, second, second, None]


def whole(first, second):
    return [first] * 3 + [second] * 3


@pytest.mark.parametrize(
    ("pair", "dtype"),
    [
        ((1.5, 8.5), pl.Float32),
        (("a", "b"), pl.Categorical),
        (("a", "b"), pl.Enum(["b", "a"])),
        ((True, False), pl.Boolean),
        ((date(2020, 1, 1), date(2024, 5, 5)), pl.Date),
        ((7, 7), pl.Int64),
    ],
)
def test_polars_types_are_kept(pair, dtype):
    table = pl.DataFrame({"x": whole(0.5, 9.5), "v": pl.Series(twins(*pair), dtype=dtype)})
    filled = TableImputer().fit_transform(table)["v"]
    assert (filled.to_list(), filled.dtype) == (whole(*pair), dtype)


@pytest.mark.parametrize(
    ("pair", "dtype", "result"),
    [
        ((1.5, 8.5), "float32", "float32"),
        ((1, 8), "Int64", "Int64"),
        (("a", "b"), "str", "str"),
        ((3, 4), "category", "category"),
        ((True, False), "category", "category"),
        ((True, False), "boolean", "boolean"),
        (("2020-01-01", "2024-05-05"), "datetime64[s, Asia/Tokyo]", "datetime64[s, Asia/Tokyo]"),
    ],
)
def test_pandas_keeps_its_index_and_types(pair, dtype, result):
    def frame(cells, dtype):
        return pd.DataFrame({0: whole(0.5, 9.5), 1: pd.Series(cells, dtype=dtype)}).set_axis(
            list("uuvwxy")
        )

    table = frame(twins(*pair), dtype)
    pd.testing.assert_frame_equal(TableImputer().fit_transform(table), frame(whole(*pair), result))
    assert table[1].isna().sum() == 2


def test_new_rows_are_filled_from_the_training_rows_alone(caplog):
    train = {"id": list("abcdef"), "x": whole(0.5, 9.5), "v": whole(1, 8), "none": [None] * 6}
    new = {"V": [None, 500], "x": [9.5, 9.5], "id": [None, "z"], "none": [None, None]}
    assert TableImputer().fit(train).transform(new) == new | {"V": [8, 500]}
    assert "Left the gaps in 'none'" in caplog.text


def test_a_lone_column_gets_its_mean_or_commonest_value():
    assert TableImputer().fit_transform({"x": [1.5, None, 4.1]}) == {"x": [1.5, 2.8, 4.1]}
    assert TableImputer().fit_transform({"c": ["b", "a", "b", None]})["c"][3] == "b"


def test_a_wide_array_in_a_pipeline():
    x = np.random.default_rng(0).normal(size=(150, 50))
    x[:, 0] = x[:, 49]
    gappy = x.copy()
    gappy[:5, 0] = np.nan
    pipeline = make_pipeline(TableImputer(), LinearRegression()).fit(gappy, x[:, 1])
    np.testing.assert_allclose(pipeline[0].transform(gappy), x, atol=0.05)


MIXED = [7, None, 7, "b", " B", "b"]
NOTES = [np.nan, (1, 2), pd.NA, "x", 2.5, None]


def assert_same_objects(found, expected):
    assert list(map(repr, found)) == list(map(repr, expected))


@pytest.mark.parametrize("kind", ["dict", "records", "array", "pandas"])
def test_other_cells_stay_the_objects_that_they_were(kind):
    columns = {"x": [1, 1.0, 1, 9.5, 9.5, 9.5], "c": MIXED, "notes": NOTES}
    frame = pd.DataFrame(columns, dtype=object)
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    table = {"dict": columns, "records": records, "array": frame.to_numpy(), "pandas": frame}[kind]
    ignored = "column_3" if kind == "array" else "notes"
    filled = pd.DataFrame(TableImputer(ignore=ignored).fit_transform(table), dtype=object)
    expected = columns | {"c": [7, 7, *MIXED[2:]]}
    for (_, found), cells in zip(filled.items(), expected.values(), strict=True):
        assert_same_objects(found, cells)


def test_polars_keeps_the_columns_that_are_not_filled():
    table = pl.DataFrame({"x": whole(0.5, 9.5), "v": twins(1.5, 8.5), "z": [np.nan] * 6})
    table = table.cast(pl.Float16)
    filled = TableImputer(ignore="z").fit_transform(table)
    assert filled.schema == table.schema
    assert filled["v"].to_list() == whole(1.5, 8.5)
    assert filled["z"].is_nan().sum() == 6


def test_an_arrow_table_comes_back_as_one():
    schema = pa.schema({"x": pa.float32(), "v": pa.dictionary(pa.int8(), pa.string())})
    filled = TableImputer().fit_transform(
        pa.table([whole(0.5, 9.5), twins("a", "b")], schema=schema)
    )
    assert (filled.schema, filled["v"].to_pylist()) == (schema, whole("a", "b"))


@pytest.mark.parametrize(
    ("pair", "dtype"),
    [
        ((1.5, 8.5), "Sparse[float]"),
        ((date(2020, 1, 1), date(2024, 5, 5)), "date32[pyarrow]"),
        (("2020-01-01", "2024-05-05"), "datetime64[us, +05:30]"),
    ],
)
def test_rarer_types_of_pandas_are_kept(pair, dtype):
    table = pd.DataFrame({"x": whole(0.5, 9.5), "v": pd.Series(twins(*pair), dtype=dtype)})
    expected = pd.Series(whole(*pair), dtype=dtype, name="v")
    pd.testing.assert_series_equal(TableImputer().fit_transform(table)["v"], expected)


@pytest.mark.parametrize("pair", [("Yes", "no"), ("$1.5", "$8.5"), ("25.03.2021", "01.11.2019")])
def test_a_new_column_of_gaps_is_spelled_as_in_training(pair):
    imputer = TableImputer().fit({"x": whole(0.5, 9.5), "v": whole(*pair)})
    assert imputer.transform({"x": [0.5, 9.5], "v": [None, None]})["v"] == list(pair)


@pytest.mark.parametrize("container", ["pandas", "polars"])
@pytest.mark.parametrize("build", [dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
def test_set_output_has_the_training_order(container, build):
    imputer = TableImputer().fit({"x": whole(0.5, 9.5), "v": whole("a", "b"), "id": list("pqrstu")})
    imputer.set_output(transform=container)
    filled = imputer.transform(build({"id": ["y", "z"], "V": ["a", None], "x": [0.5, 9.5]}))
    assert type(filled).__module__.startswith(container)
    assert list(filled.columns) == ["x", "v", "id"]
    assert filled.to_numpy().tolist() == [[0.5, "a", "y"], [9.5, "b", "z"]]
    with pytest.raises(ValueError, match="lack 'id', and set_output"):
        imputer.transform(build({"v": ["a"], "x": [0.5]}))


def test_python_fills_as_the_command_does(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    table = pd.DataFrame(
        {"x": x.round(2), "code": 1 + (x > 0), "lift": np.where(x > 0.5, "yes", "no")}
    )
    table.mask(rng.random(table.shape) < 0.1).to_csv(tmp_path / "gaps.csv", index=False)
    shell.run("fill", tmp_path / "gaps.csv", "-o", tmp_path / "filled.csv")
    filled = TableImputer().fit_transform(pd.read_csv(tmp_path / "gaps.csv"))
    pd.testing.assert_frame_equal(filled, pd.read_csv(tmp_path / "filled.csv"))
    assert set(filled["code"]) == {1, 2}


@pytest.mark.parametrize("new", [pd.Categorical([4, None]), [4, None], [np.nan, np.nan]])
def test_a_category_of_numbers_is_filled_with_numbers(new):
    imputer = TableImputer().fit(
        pd.DataFrame({"x": whole(0.5, 9.5), "v": pd.Categorical(whole(4, 7))})
    )
    assert imputer.transform(pd.DataFrame({"x": [0.5, 9.5], "v": new}))["v"].tolist() == [4, 7]


def test_an_array_of_objects_keeps_every_digit():
    table = np.array([whole(2**60 + 1, 7), twins(1.5, 8.5)], dtype=object).T
    assert TableImputer().fit_transform(table)[2].tolist() == [2**60 + 1, 1.5]


@pytest.mark.parametrize("dtype", [pl.Time, pl.Duration("ms"), pl.Duration("ns")])
@pytest.mark.parametrize("step", [60, 1])
def test_times_and_durations_are_as_fine_as_their_column(dtype, step):
    steps = np.random.default_rng(0).integers(1, 1000, 30)
    known = pl.Series("t", [*(steps[1:] * step * 10**9), None]).cast(
        pl.Time if dtype == pl.Time else pl.Duration("ns")
    )
    table = pl.DataFrame({"t": known.cast(dtype), "x": np.sqrt(np.roll(steps, -1))})
    new = TableImputer().fit_transform(table)["t"].cast(pl.Duration("ns")).to_physical()[-1]
    assert new % (step * 10**9) == 0
    assert steps.min() <= new // (step * 10**9) <= steps.max()
